package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/lakesink/lakesink/testenv/workspace"
)

func TestTheOracleSeesAChangeInAnyColumn(t *testing.T) {
	ws, err := workspace.Start(workspace.Options{Dir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	defer ws.Close()
	s := newSource(3)
	o := newOracle(withSchemas, s.rows)

	// relation spells the source's rows, with one column of one row off by a little.
	relation := func(wrongID, wrongColumn int) string {
		var rows []string
		for id := range s.rows {
			var r row
			if r.fill(id, 0); id == wrongID {
				v := &r[wrongColumn]
				*v = value{n: v.n ^ 1, text: append(v.text, 'x')}
			}
			var cells []string
			for i, f := range columns {
				switch {
				case r[i].null:
					cells = append(cells, "NULL AS "+f.name)
				case f.isText(withSchemas):
					cells = append(cells, fmt.Sprintf("'%s' AS %s", strings.ReplaceAll(string(r[i].text), "'", `\'`), f.name))
				default:
					f, name := f, f.name
					f.name = fmt.Sprint(r[i].n)
					cells = append(cells, "("+f.fromNumber()+") AS "+name)
				}
			}
			rows = append(rows, "SELECT "+strings.Join(cells, ", "))
		}
		return "(" + strings.Join(rows, " UNION ALL ") + ") AS r"
	}

	if err := o.check(t.Context(), ws, relation(-1, 0)); err != nil {
		t.Fatal(err)
	}
	for i, f := range columns {
		if err := o.check(t.Context(), ws, relation(1, i)); err == nil || !strings.Contains(err.Error(), "differs") {
			t.Errorf("with a wrong %s: %v", f.name, err)
		}
	}
}
