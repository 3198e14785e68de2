//go:build !real

package e2e

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/lakesink/lakesink/internal/testing/debezium"
)

func TestWhatCannotTakeTheDataIsRefusedBeforeAnyWrite(t *testing.T) {
	for name, c := range map[string]struct {
		table    string
		settings settings
		columns  string
		words    []string
	}{
		"a view":                 {"CREATE VIEW $t AS SELECT 1 AS id", nil, "", []string{"is a VIEW"}},
		"a column that is empty": {"CREATE TABLE $t (id INT, owner STRING NOT NULL) USING DELTA", nil, "", []string{"owner", "NOT NULL"}},
		"an impossible type":     {"CREATE TABLE $t (id INT, v BINARY) USING DELTA", nil, "", []string{"column v", "BINARY", "column.types"}},
		"no evolution": {"CREATE TABLE $t (id INT) USING DELTA", settings{"schema.evolution": "none"}, "",
			[]string{"UNRESOLVED_COLUMN", "no column v"}},
		"a feature that is not allowed": {"CREATE TABLE $t (id INT) USING DELTA", nil, "id int32, v int64 io.debezium.time.MicroTimestamp",
			[]string{"column v", "timestampNtz", "table.features.allow"}},
		"names that differ in case": {"", nil, "Aa int32, aA int32", []string{"Aa and aA"}},
		"a mode's column":           {"", settings{"table.mode": "soft-delete"}, "id int32, _deleted int32", []string{"_deleted", "column.name"}},
		"a key that is left out":    {"", settings{"column.exclude": "ID"}, "", []string{"column id", "column.hash"}},
		"a key that is redacted":    {"", settings{"column.redact": "id"}, "", []string{"key column id is redacted"}},
		"a key that is not there":   {"", settings{"table.keys": "sku"}, "", []string{"sku", "table.keys"}},
		"a later format": {"CREATE TABLE $t (id INT) USING DELTA TBLPROPERTIES ('lakesink.format' = '2')", nil, "",
			[]string{"format 2", "upgrade"}},
		"another mode": {"CREATE TABLE $t (id INT) USING DELTA TBLPROPERTIES ('lakesink.mode' = 'history')", nil, "",
			[]string{"history mode", "table.mode is mirror"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			if c.table != "" {
				f.sql(c.table)
			}
			if c.columns == "" {
				c.columns = "id int32, v int32"
			}
			s := f.source("t", 1, c.columns)
			s.Insert(1, 2)
			f.stops(f.config(merged(f.tolerant(), c.settings)), s, c.words...)
			if sent := f.statements(""); len(sent) > 0 || f.committed(s.Topic) > 0 {
				t.Errorf("sent %q", sent)
			}
		})
	}
}

func TestWhereTheKeyComesFrom(t *testing.T) {
	keyless := func(f *fixture) *debezium.Table {
		s := f.source("t", 1, "id int32, v string")
		s.Key = nil
		s.Insert(1, "a")
		s.Update(1, "b")
		return s
	}
	t.Run("nowhere", func(t *testing.T) {
		t.Parallel()
		f := newFixture(t)
		f.stops(f.config(nil), keyless(f), "has no key", "REPLICA IDENTITY FULL", "table.keys")
		f.runOnce(f.config(settings{"table.keys": "id"}))
		f.expect("SELECT id, v FROM $t", "1 | b")
	})
	t.Run("the table's primary key", func(t *testing.T) {
		t.Parallel()
		f := newFixture(t)
		f.sql("CREATE TABLE $t (id INT NOT NULL, v STRING, CONSTRAINT mine PRIMARY KEY (id)) USING DELTA")
		f.sync(f.config(nil), keyless(f))
		f.expect("SELECT * FROM $t", "1 | b")
	})
	t.Run("table.keys", func(t *testing.T) {
		t.Parallel()
		f := newFixture(t)
		s := f.source("t", 1, "id int32, sku string")
		config := f.config(settings{"table.keys": "SKU"})
		s.Insert(1, "a")
		s.Emit(s.Next("u", row{1, "a"}, row{1, "b"}))
		f.sync(config, s)
		f.expect("SELECT * FROM $t", "1 | b")
		s.Update(1, "c")
		f.marks(config, s, "found no row") // without a before-image, the old row is left
	})
}

func TestATableInTheHiveMetastore(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 1, "id int32")
	config := f.config(settings{"databricks.catalog": "hive_metastore", "staging": "dbfs"})
	s.Insert(1)
	f.sync(config, s)
	s.Columns = debezium.Columns("id int32, v string?")
	s.Insert(2, "b")
	f.sync(config, s)
	f.expect("SELECT * FROM hive_metastore."+f.name+".t", "1 | NULL", "2 | b")
}

func TestALoadedTableCanTakeOnAMode(t *testing.T) {
	for mode, current := range map[string]string{"soft-delete": "NOT _deleted", "history": "_valid_to IS NULL"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			s := f.source("t", 1, "id int32, doc string?")
			f.sql("CREATE TABLE $t (id INT, doc STRING) USING DELTA", "INSERT INTO $t VALUES (1, 'a'), (2, 'b'), (3, 'c')")
			s.Update(1, unchanged)
			s.Delete(2)
			f.sync(f.config(settings{"table.mode": mode}), s)
			f.expect("SELECT id, doc FROM $t WHERE "+current, "1 | a", "3 | c")
			f.expect("SELECT doc FROM $t WHERE id = 2", "b")
		})
	}
}

func TestSchemaChangeNeverDropsData(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 1, "id int32, n int64?, old string?")
	s.Columns[1].Default = 7
	config := f.config(nil)
	s.Insert(1, nil, "kept")
	f.sync(config, s)

	s.Columns = debezium.Columns("id int32, n int32?")
	s.Insert(2, 2)
	f.mentions(f.sync(config, s), "no longer fills old")
	f.expect("SELECT * FROM $t", "1 | NULL | kept", "2 | 2 | NULL")
	f.mentions(strings.Join(f.query("DESCRIBE TABLE "+f.table("t")), "\n"), "n | int")

	s.Columns = debezium.Columns("id int32, n boolean?")
	s.Insert(3, true)
	f.marks(config, s, "changed column n from INT to BOOLEAN")
	f.expect("SELECT id, n, n_as_int FROM $t", "1 | NULL | NULL", "2 | NULL | 2", "3 | true | NULL")

	s.Insert(4, false)
	f.marks(f.config(settings{"column.rename": "n:flag"}), s, "send n to column flag")
	f.expect("SELECT id, flag FROM $t WHERE id > 2", "3 | NULL", "4 | false")
}

func TestProtectedValuesNeverLeaveTheProcess(t *testing.T) {
	hash := func(text string) string {
		mac := hmac.New(sha256.New, []byte("pepper"))
		mac.Write([]byte(text))
		return fmt.Sprintf("%x", mac.Sum(nil))
	}
	// Literals show every byte that is written; a staged file is compressed.
	for _, route := range []string{"none", "volume"} {
		t.Run(route, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			s := f.source("t", 1, "email string, card string?, notes string?, name string?, n int32")
			var mu sync.Mutex
			var sent strings.Builder
			config := f.config(f.through(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				mu.Lock()
				defer mu.Unlock()
				r.Body = io.NopCloser(io.TeeReader(r.Body, &sent))
				next.ServeHTTP(w, r)
			}, settings{
				"staging": route, "column.hash": "Email, n", "column.hash.key": "pepper", "column.redact": "card", "column.exclude": "notes",
				"column.rename": "email:who, name:label",
			}), settings{"log.level": "debug"})
			s.Insert("private@a", "private card", "private notes", "Ann", 1)
			s.Insert("private@b", "private card", "private notes", "Bob", 2)
			log := f.sync(config, s)
			s.Move(row{"private@a"}, row{"private@c", unchanged, unchanged, unchanged, 1})
			s.Delete("private@b")
			log += f.sync(config, s)
			f.expect("SELECT * FROM $t", hash("private@c")+" | NULL | Ann | "+hash("1"))
			mu.Lock()
			defer mu.Unlock()
			if all := log + sent.String(); strings.Contains(all, "private") || strings.Contains(all, "pepper") || !strings.Contains(all, "Ann") {
				t.Errorf("what left the process:\n%s", all)
			}
		})
	}
}

func TestConnectTransformsAndChosenOperations(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 1, "id int32, pin int32?, word string?, junk string?")
	const class = "org.apache.kafka.connect.transforms."
	config := f.config(settings{
		"operations": "insert, update", "column.add": "source.position:pos, source.transaction:tx, source.table:origin",
		"transforms":             "unwrap, route, fields, mask, hide, mark",
		"transforms.unwrap.type": "io.debezium.transforms.ExtractNewRecordState",
		"transforms.route.type":  class + "RegexRouter", "transforms.route.regex": `.*\.(.*)`, "transforms.route.replacement": "$1_copy",
		"transforms.fields.type": class + "ReplaceField$Value", "transforms.fields.exclude": "junk", "transforms.fields.renames": "word:text",
		"transforms.mask.type": class + "MaskField$Value", "transforms.mask.fields": "pin",
		"transforms.hide.type": class + "MaskField$Value", "transforms.hide.fields": "text", "transforms.hide.replacement": "***",
		"transforms.mark.type": class + "InsertField$Value", "transforms.mark.offset.field": "at", "transforms.mark.static.field": "site",
		"transforms.mark.static.value": "it's here",
	})
	s.Insert(1, 1234, "secret", "x")
	s.Insert(2, nil, nil, "x")
	s.Delete(1)
	s.Truncate()
	f.sync(config, s)
	f.expect("SELECT id, pin, `text`, `at`, site, tx, origin, pos IS NOT NULL FROM $t_copy",
		"1 | 0 | *** | 0 | it's here | 1050 | t | true", "2 | NULL | NULL | 1 | it's here | 1150 | t | true")
}
