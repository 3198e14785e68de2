package recording_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/lakesink/lakesink/testenv/recording"
	"github.com/lakesink/lakesink/testenv/workspace"
)

// The oracle is only worth something if it sees the smallest error.
func TestCompareFindsEveryDifference(t *testing.T) {
	ws, err := workspace.Start(workspace.Options{ChunkRows: 1})
	if err != nil {
		t.Fatal(err)
	}
	defer ws.Close()
	oracle := recording.Table{Schema: "default", Name: "t", Key: []string{"id"}}
	var row []*string
	for _, c := range [][3]string{
		{"id", "int", "9007199254740993"}, {"amount", "decimal", "1.5"}, {"ratio", "float", "-0"}, {"note", "string", "NULL"},
		{"data", "bytes", "00ff"}, {"seen", "instant", "infinity"}, {"wall", "timestamp", "2024-01-01T00:00:00.000000"}, {"doc", "json", `{"b": 1.0, "a": 9007199254740993}`},
	} {
		oracle.Columns, row = append(oracle.Columns, recording.Column{Name: c[0], Kind: c[1]}), append(row, &c[2])
	}
	oracle.Rows = [][]*string{row}
	const create = `CREATE OR REPLACE TABLE t AS SELECT 9007199254740993 AS id, CAST(1.5 AS DECIMAL(38,18)) AS amount, CAST('-0.0' AS DOUBLE) AS ratio,
		'NULL' AS note, X'00FF' AS data, TIMESTAMP'9999-12-31 23:59:59.999999Z' AS seen, TIMESTAMP_NTZ'2024-01-01 00:00:00' AS wall,
		'{"a":9007199254740993,"b":1}' AS doc, false AS _deleted`

	for _, c := range []struct{ change, where, want string }{
		{"SELECT 1", "", ""},
		{"UPDATE t SET amount = 1.500000000000000001", "", "amount"},
		{strings.Replace(create, "-0.0", "0.0", 1), "", "ratio"},
		{"UPDATE t SET note = NULL", "", "note"},
		{"UPDATE t SET data = X'00'", "", "data"},
		{"UPDATE t SET seen = TIMESTAMP'9999-12-31 23:59:59.999998Z'", "", "seen"},
		{"UPDATE t SET wall = TIMESTAMP_NTZ'2024-01-01 00:00:00.000001'", "", "wall"},
		{`UPDATE t SET doc = '{"a":9007199254740992,"b":1}'`, "", "doc"},
		{"UPDATE t SET id = id - 1", "", "row: want 0, got 1"},
		{"DELETE FROM t", "", "row: want 1, got 0"},
		{"INSERT INTO t SELECT * FROM t", "", "row: want 1, got 2"},
		{"INSERT INTO t (id, _deleted) VALUES (1, true)", "NOT _deleted", ""},
	} {
		for _, sql := range []string{create, c.change} {
			if _, err := ws.Query(t.Context(), sql); err != nil {
				t.Fatal(err)
			}
		}
		got, err := oracle.Compare(t.Context(), recording.Target{URL: ws.URL, Token: ws.Token, WarehouseID: ws.WarehouseID, Where: c.where})
		if err != nil || (len(got) == 0) != (c.want == "") || c.want != "" && !strings.Contains(fmt.Sprint(got), "] "+c.want) {
			t.Errorf("after %s: got %v, %v; want %q", c.change, got, err, c.want)
		}
	}
}

func TestLoadTakesANameOrAFolder(t *testing.T) {
	for _, name := range []string{"pg-types", "data/pg-types"} {
		if r, err := recording.Load(name); err != nil || len(r.Records) != 623 || len(r.Tables[0].Rows) != 176 {
			t.Errorf("%s did not load whole: %v", name, err)
		}
	}
	if _, err := recording.Load("pg-shoop"); err == nil || !strings.Contains(err.Error(), "pg-shop") {
		t.Errorf("got %v, want an error that lists the recordings", err)
	}
}
