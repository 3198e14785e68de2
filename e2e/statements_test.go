//go:build !real

package e2e

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"
)

var update = flag.Bool("update", false, "rewrite testdata/statements")

var modeNames = []string{"mirror", "soft-delete", "append", "history"}

// The files show a reviewer what is sent for a story that has every kind of event.
func TestStatementsAreThoseOnFile(t *testing.T) {
	random := regexp.MustCompile(`\b[a-z2-7]{26}\b|\b[0-9a-f]{12}\b|\b[0-9a-f]{16}\b|\bpk_t_[0-9a-f]{8}\b`)
	for _, mode := range modeNames {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			s := f.source("t", 1, "id int32, name string, doc string?")
			story(s)
			s.Restart()
			s.Snapshot(row{5, "e", nil}, row{6, "f", nil})
			f.sync(f.config(settings{"table.mode": mode, "snapshot.sweep.limit": "50%", "flush.interval": "1000h"}), s)

			got := strings.Join(f.statements(""), ";\n\n") + ";\n"
			got = random.ReplaceAllString(strings.NewReplacer(f.topicID(s.Topic), "TOPIC-ID", f.name, "shop").Replace(got), "ID")
			path := "testdata/statements/" + mode + ".sql"
			if *update {
				f.must(os.WriteFile(path, []byte(got), 0o600))
			}
			if want, err := os.ReadFile(path); err != nil || got != string(want) {
				t.Errorf("%s differs (%v); to accept this, run go test ./e2e -run OnFile -update:\n%s", path, err, got)
			}
		})
	}
}

func (f *fixture) topicID(topic string) string {
	topics, err := f.admin().ListTopics(f.Context(), topic)
	f.must(err)
	id := topics[topic].ID
	return base64.RawURLEncoding.EncodeToString(id[:])
}

// The fixture is what table format 1 stores. It must never change.
func TestTablesOfFormat1CarryOn(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	script, err := os.ReadFile("testdata/tables-v1.sql")
	f.must(err)
	overrides := settings{"overrides": modeNames}
	for _, mode := range modeNames {
		name := strings.ReplaceAll(mode, "-", "_")
		s := f.source(name, 1, "id int32, doc string?")
		s.Update(1, unchanged)
		f.send(s)
		overrides["overrides."+mode+".topics"], overrides["overrides."+mode+".table.mode"] = ".*"+name, mode
		script = bytes.ReplaceAll(script, []byte("ID-OF-"+name), []byte(f.topicID(s.Topic)))
	}
	f.sql(strings.Split(strings.TrimSuffix(strings.ReplaceAll(string(script), "PREFIX-", f.prefix), ";\n"), ";\n")...)
	if log := f.runOnce(f.config(overrides)); strings.Contains(log, "WARN") || len(f.statements("COLUMN")) > 1 {
		t.Errorf("they were not taken as they are:\n%s", log)
	}
	f.expect("SELECT * FROM $mirror", "1 | kept")
	f.expect("SELECT id, doc, _deleted FROM $soft_delete", "1 | kept | false", "2 | gone | true")
	f.expect("SELECT id, doc, _op, _unchanged FROM $append", "1 | kept | INSERT | NULL", `1 | NULL | UPDATE | ["doc"]`)
	f.expect("SELECT id, doc, _valid_to IS NULL FROM $history", "1 | kept | false", "1 | kept | true")
}

// This fixture has every optional property that format 1 has gained. It must never change either.
func TestATableOfFormat1CarriesOnWithAllItsProperties(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	script, err := os.ReadFile("testdata/table-v1-whole.sql")
	f.must(err)
	s := f.source("t", 1, "id int32, email string?, state string?")
	s.Now, s.Columns[2].Default = time.UnixMicro(1000), "new"
	s.Insert(7, "from before the truncate", nil)
	s.Now = time.Now()
	s.Update(1, "b@b", nil)
	owner := fmt.Sprintf("%.8x", sha256.Sum256([]byte("connect-"+f.name)))
	f.sql(strings.Split(strings.NewReplacer("PREFIX-", f.prefix, "TOPIC-ID", f.topicID(s.Topic), "OWNER", owner).Replace(string(script)), ";\n")[:2]...)
	log := f.marks(f.config(hashing("email")), s, "2 rows that a snapshot lacked", "older rows lack state")
	f.mentions(log, "no longer fills old", "stored values of email")
	f.expect("SELECT * FROM $t", "1 | "+hashed("b@b")+" | NULL | NULL", "2 | "+hashed("a@a")+" | kept | new")
	if changes := f.statements("lakesink.schema"); len(changes) > 0 {
		t.Errorf("it was not taken as it is: %q", changes)
	}
}
