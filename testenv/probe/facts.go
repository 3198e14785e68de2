package probe

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/internal/databricks"
)

// facts are what lakesink relies on and Databricks' documentation leaves open.
var facts = []check{
	{"fact/files", "An upload makes its folders and replaces; what is missing lists as empty and deletes as done", (*probe).files},
	{"fact/counts", "A write names its counts of inserted, updated and deleted rows", onTable(counts)},
	{"fact/strings", "Quotes, backslashes, ${...} and control characters survive in a literal", onTable(literals)},
	{"fact/errors", "Failed statements carry the error classes that lakesink acts on", onTable(errorClasses)},
	{"fact/catalog", "Unity Catalog shows a table's key, columns and properties as soon as they change", onTable(catalog)},
	{"fact/principal", "The principal's name can be asked, and its grants and tables listed", onTable(principal)},
	{"fact/features", "Properties turn on TIMESTAMP_NTZ, VARIANT, widening and column mapping in an existing table", onTable(features)},
	{"fact/migrate", "A key column can be renamed, and a table replaced by a copy of itself that keeps its id", onTable(migrate)},
	{"fact/old-dates", "Dates and times that travel as numbers keep their values, back to year 1", onTable(oldDates)},
	{"fact/results", "Results arrive through links, as Arrow, with every value exact", (*probe).results},
	{"fact/chunks", "A result under a limit, in several chunks, arrives with just its rows", (*probe).chunks},
	{"fact/redaction", "A property of lakesink's is read back whatever words it has, from the catalog and the log", onTable(redaction)},
	{"fact/constraints", "Unity Catalog shows a CHECK constraint, and a row that breaks it fails with its class", onTable(constraints)},
	{"fact/changes", "A table shows its id, its versions, its past and its change feed (export)", onTable(changes)},
}

func (p *probe) put(ctx context.Context, path, content string) error {
	return p.client.Volumes.Put(ctx, path, io.NewSectionReader(strings.NewReader(content), 0, int64(len(content))))
}

func (p *probe) files(ctx context.Context) (string, error) {
	dir := p.path("a/t-shop.public.orders")
	lists := func(want ...string) error {
		names, err := p.client.Volumes.List(ctx, dir)
		if err == nil && !slices.Equal(names, want) {
			err = fmt.Errorf("the folder lists %q, not %q", names, want)
		}
		return err
	}
	file := dir + "/one"
	err := errors.Join(lists(), p.put(ctx, file, "1"), p.put(ctx, file, "2"), lists("one"),
		p.client.Volumes.Delete(ctx, file), lists(), p.client.Volumes.Delete(ctx, file))
	// That is how lakesink learns that its volume has been dropped.
	if refusal := p.put(ctx, strings.Replace(file, "/files/a/", "/absent/a/", 1), "1"); !databricks.NotFound(refusal) {
		err = errors.Join(err, errors.New("an upload to a missing volume is not answered with Not Found"), refusal)
	}
	return "", err
}

func counts(ctx context.Context, t table) (string, error) {
	for _, write := range []struct {
		sql  string
		want map[string]int64
	}{
		{"INSERT INTO $t VALUES (2, 'b'), (3, 'c')", map[string]int64{"num_inserted_rows": 2}},
		{"MERGE INTO $t AS t USING (SELECT * FROM (VALUES (1), (2), (3), (4), (5), (6)) AS v (id)) AS s ON t.id = s.id " +
			"WHEN MATCHED AND s.id = 1 THEN DELETE WHEN MATCHED THEN UPDATE SET v = 'new' WHEN NOT MATCHED THEN INSERT (id) VALUES (s.id)",
			map[string]int64{"num_deleted_rows": 1, "num_updated_rows": 2, "num_inserted_rows": 3}},
		{"INSERT OVERWRITE $t (id, v) SELECT 7, 'g'", map[string]int64{"num_inserted_rows": 1}},
	} {
		result, err := t.run(ctx, write.sql)
		if err != nil {
			return "", err
		}
		for column, want := range write.want {
			if got, ok := result.Count(column); got != want {
				return "", fmt.Errorf("%.20s: %s is %d (present: %t), not %d; the columns are %q", write.sql, column, got, ok, want, result.Columns)
			}
		}
	}
	return "", t.expect(ctx, "SELECT id FROM $t", "7")
}

func literals(ctx context.Context, t table) (string, error) {
	const text = "it's ''two'' \\ \\n \\% ${x} $${y} :name \x00 1\r\n\t é 😀 /* -- ;"
	return "", t.expect(ctx, "SELECT hex("+databricks.Quote(text)+")", fmt.Sprintf("%X", text))
}

func errorClasses(ctx context.Context, t table) (_ string, failures error) {
	kinds := map[string]databricks.Kind{
		"INSERT INTO $t VALUES (NULL, 'no key')":                              databricks.BadData,
		"INSERT INTO $t SELECT 2, to_json(parse_json('{'))":                   databricks.BadData,
		"UPDATE $t SET v = absent":                                            databricks.StaleSchema,
		"ALTER TABLE $t ADD COLUMNS (v STRING)":                               databricks.StaleSchema,
		"DELETE FROM " + strings.TrimSuffix(t.name.SQL(), "`") + "_absent`":   databricks.StaleSchema,
		"SELECT 1 FROM " + strings.Replace(t.name.SQL(), "_probe_", "_x_", 1): databricks.StaleSchema,
	}
	for _, sql := range slices.Sorted(maps.Keys(kinds)) {
		_, err := t.run(ctx, sql)
		if err := failsAs(err, kinds[sql]); err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", sql, err))
		}
	}
	return "", failures
}

func catalog(ctx context.Context, t table) (string, error) {
	if err := t.exec(ctx, "ALTER TABLE $t SET TBLPROPERTIES ('lakesink.fence' = 'x')", "ALTER TABLE $t ADD COLUMNS (`Price` DECIMAL(10,2))"); err != nil {
		return "", err
	}
	shown, err := t.client.Table(ctx, t.name)
	if shown == nil {
		return "", errors.Join(errors.New("the table is not shown"), err)
	}
	got := fmt.Sprintf("%s key %v fence %q", shown.Format, shown.PrimaryKey, shown.Properties["lakesink.fence"])
	for _, c := range shown.Columns {
		got += fmt.Sprintf(", %s %s null %t", c.Name, strings.ToLower(c.Type), c.Nullable)
	}
	if want := `DELTA key [id] fence "x", id int null false, v string null true, Price decimal(10,2) null true`; got != want {
		return "", fmt.Errorf("it shows  %s\nand not  %s", got, want)
	}
	t.name.Table += "_absent"
	if absent, err := t.client.Table(ctx, t.name); absent != nil || err != nil {
		return "", errors.Join(errors.New("a missing table is not answered with Not Found"), err)
	}
	return "", nil
}

func principal(ctx context.Context, t table) (string, error) {
	me, err := t.client.Me(ctx)
	if err != nil {
		return "", err
	}
	if config := t.client.Config(); me.Name == "" || config.Auth == databricks.AuthOAuth && me.Name != config.ClientID {
		return "", errors.New("its name is missing, or is not its application id")
	}
	if _, err := t.client.Catalog.Privileges(ctx, "table", t.name.String(), me.Name); err != nil {
		return "", err
	}
	tables, err := t.client.Catalog.Tables(ctx, t.name.Catalog, t.name.Schema)
	if err == nil && !slices.ContainsFunc(tables, func(l databricks.Listed) bool { return l.Name == t.name.Table }) {
		err = errors.New("a new table is not listed")
	}
	return "", err
}

func changes(ctx context.Context, t table) (string, error) {
	if err := t.exec(ctx, "ALTER TABLE $t SET TBLPROPERTIES ('delta.enableChangeDataFeed' = 'true')"); err != nil {
		return "", err
	}
	before, err := t.client.Version(ctx, t.name)
	if err = errors.Join(err, t.exec(ctx, "UPDATE $t SET v = 'new'")); err != nil {
		return "", err
	}
	detail, err := t.run(ctx, "DESCRIBE DETAIL $t")
	if err == nil && detail.Text("id") == "" {
		err = errors.New("DESCRIBE DETAIL shows no id")
	}
	feed := fmt.Sprintf("SELECT _change_type, v FROM table_changes(%s, %d) ORDER BY v", databricks.Quote(t.name.SQL()), before+1)
	return "", errors.Join(err,
		t.expect(ctx, fmt.Sprint("SELECT v FROM $t VERSION AS OF ", before), "one"),
		t.expect(ctx, feed, "update_postimage", "new", "update_preimage", "one"))
}

func features(ctx context.Context, t table) (string, error) {
	err := t.exec(ctx,
		"ALTER TABLE $t SET TBLPROPERTIES ('delta.columnMapping.mode' = 'name', 'delta.enableTypeWidening' = 'true', "+
			"'delta.feature.timestampNtz' = 'supported', 'delta.feature.variantType-preview' = 'supported')",
		"ALTER TABLE $t ADD COLUMNS (`local time` TIMESTAMP_NTZ, doc VARIANT)",
		"ALTER TABLE $t ALTER COLUMN id TYPE BIGINT",
		`INSERT INTO $t SELECT 9007199254740993, 'b', TIMESTAMP_NTZ'2026-03-08 02:30:00.123456', parse_json('{"a":1}')`)
	if err != nil {
		return "", err
	}
	return "", t.expect(ctx, "SELECT id, CAST(`local time` AS STRING), to_json(doc) FROM $t ORDER BY id",
		"1", "NULL", "NULL", "9007199254740993", "2026-03-08 02:30:00.123456", `{"a":1}`)
}

func oldDates(ctx context.Context, t table) (string, error) {
	err := t.exec(ctx, "ALTER TABLE $t ADD COLUMNS (d DATE, at TIMESTAMP)",
		"UPDATE $t SET d = date_from_unix_date(-719162), at = timestamp_micros(-62135596799999999)")
	if err != nil {
		return "", err
	}
	local := func(micros string) string {
		return "CAST(TIMESTAMP_NTZ'1970-01-01 00:00:00' + INTERVAL 1 MICROSECOND * " + micros + " AS STRING)"
	}
	return "", errors.Join(
		t.expect(ctx, "SELECT CAST(d AS STRING), unix_micros(at) FROM $t", "0001-01-01", "-62135596799999999"),
		t.expect(ctx, "SELECT "+local("unix_micros(at)")+", "+local("1772937000123456")+" FROM $t",
			"0001-01-01 00:00:00.000001", "2026-03-08 02:30:00.123456"))
}

func (p *probe) chunks(ctx context.Context) (string, error) {
	for limit := int64(30_001); limit < 1e8; limit = 8*limit + 1 {
		rows, err := p.client.Open(ctx, databricks.Statement{
			SQL: fmt.Sprintf("SELECT id, md5(CAST(id AS STRING)) AS v FROM range(%d) AS r (id)", 2*limit), RowLimit: limit,
		})
		if err != nil {
			return "", err
		}
		read := func() (n int64, _ error) {
			for batch, err := range rows.Batches(ctx, nil) {
				if err != nil {
					return n, err
				}
				n += batch.NumRows()
			}
			return n, nil
		}
		if n, err := read(); n != limit || err != nil {
			return "", errors.Join(fmt.Errorf("%d rows of %d arrived", n, limit), err)
		}
		if rows.Chunks > 2 {
			_, err := read()
			return fmt.Sprintf("It had %d chunks. They could be read again after the last: %t.", rows.Chunks, err == nil), nil
		}
	}
	return "", errors.New("not settled: no result had several chunks")
}

func redaction(ctx context.Context, t table) (string, error) {
	const key, value = "lakesink.topic", "shop.public.users_token"
	properties := databricks.PropertyList(map[string]string{key: value, "plain": value})
	if err := t.exec(ctx, "ALTER TABLE $t SET TBLPROPERTIES "+properties); err != nil {
		return "", err
	}
	shown, err := t.client.Table(ctx, t.name)
	logged, logErr := t.client.TableFromLog(ctx, t.name)
	if err = errors.Join(err, logErr); err == nil && (shown.Property(key) != value || logged.Property(key) != value) {
		err = fmt.Errorf("the catalog gives %q and the log %q", shown.Property(key), logged.Property(key))
	}
	return fmt.Sprintf("With no escaped copy, the catalog gives %q and the log %q.", shown.Property("plain"), logged.Property("plain")), err
}

func migrate(ctx context.Context, t table) (string, error) {
	before, err := t.client.Table(ctx, t.name)
	if before == nil {
		return "", errors.Join(errors.New("the table is not shown"), err)
	}
	err = t.exec(ctx, "ALTER TABLE $t SET TBLPROPERTIES ('delta.columnMapping.mode' = 'name')", "ALTER TABLE $t RENAME COLUMN id TO code",
		"CREATE OR REPLACE TABLE $t USING DELTA TBLPROPERTIES ('delta.columnMapping.mode' = 'name') "+
			"AS SELECT concat('n', CAST(code AS STRING)) AS code, v FROM $t",
		"ALTER TABLE $t ALTER COLUMN code SET NOT NULL", "ALTER TABLE $t ADD "+databricks.KeyConstraint(t.name, []string{"code"}))
	if err != nil {
		return "", err
	}
	if after, err := t.client.Table(ctx, t.name); after == nil || after.ID != before.ID {
		return "", errors.Join(errors.New("the copy has another id, so it may have lost its grants"), err)
	}
	return "", t.expect(ctx, "SELECT code FROM $t", "n1")
}

func constraints(ctx context.Context, t table) (string, error) {
	if err := t.exec(ctx, "ALTER TABLE $t ADD CONSTRAINT positive CHECK (id > 0)"); err != nil {
		return "", err
	}
	shown, err := t.client.Table(ctx, t.name)
	if err == nil && shown.Property("delta.constraints.positive") == "" {
		err = errors.New("the catalog does not show it, so the rows that break it are looked for by halves")
	}
	_, refusal := t.run(ctx, "INSERT INTO $t VALUES (0, 'zero')")
	if !strings.Contains(classOf(refusal), "DELTA_VIOLATE_CONSTRAINT_WITH_VALUES") {
		err = errors.Join(err, errors.New("the row did not fail with that class"), refusal)
	}
	return "", err
}

// results goes through the query command, as export and diff read a result in the same way.
func (p *probe) results(ctx context.Context) (string, error) {
	got, err := p.lakesink(ctx, "query", "--format", "jsonl", "--param", "empty=", `SELECT 9007199254740993 AS n, CAST('-0.10' AS DECIMAL(38,2)) AS d, `+
		`CAST('NaN' AS DOUBLE) AS f, X'00ff' AS b, DATE'0001-01-01' AS day, timestamp_micros(1) AS at, `+
		`TIMESTAMP_NTZ'2026-03-08 02:30:00.123456' AS local, from_json('[1,null]', 'ARRAY<INT>') AS list, parse_json('{"a":1}') AS doc, :empty AS text`)
	const want = `{"n":9007199254740993,"d":"-0.10","f":"NaN","b":"AP8=","day":"0001-01-01","at":"1970-01-01T00:00:00.000001Z",` +
		`"local":"2026-03-08T02:30:00.123456","list":[1,null],"doc":{"a":1},"text":""}`
	if got = strings.TrimSpace(got); err == nil && got != want {
		err = fmt.Errorf("it printed  %s\nand not  %s", got, want)
	}
	return "", err
}
