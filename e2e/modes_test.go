package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/lakesink/lakesink/internal/testing/debezium"
)

func TestSoftDeleteAndHistoryHaveTheCurrentRows(t *testing.T) {
	haveCurrentRows(t, modeRecordings)
}

func haveCurrentRows(t *testing.T, recordings []string) {
	for mode, current := range map[string]string{"soft-delete": "NOT _deleted", "history": "_valid_to IS NULL"} {
		for _, name := range recordings {
			t.Run(mode+"/"+name, func(t *testing.T) {
				t.Parallel()
				f := newFixture(t)
				r := f.replay(name)
				f.runOnce(f.config(settings{"table.mode": mode}))
				f.must(f.compare(r, current))
				for _, table := range r.Tables {
					if mode == "history" {
						f.expect(fmt.Sprintf("SELECT count(*) FROM (SELECT _valid_from, _valid_to, lead(_valid_from) OVER (PARTITION BY %s "+
							"ORDER BY _offset) AS following FROM $%s) AS v WHERE _valid_to < _valid_from OR following < _valid_to "+
							"OR (following IS NOT NULL AND _valid_to IS NULL)", strings.Join(table.Key, ", "), table.Name), "0")
					}
				}
			})
		}
	}
}

// story is a history with every kind of event, one millisecond apart from the epoch on.
func story(s *debezium.Table) {
	s.Now = time.Unix(0, 0)
	s.Snapshot(row{1, "a", "big"}, row{2, "b", "large"})
	s.Update(1, "c", unchanged)
	s.Move(row{2}, row{3, "b", unchanged})
	s.Delete(1)
	s.Truncate()
	s.Insert(4, "d", nil)
}

func TestWhatEachModeKeeps(t *testing.T) {
	const ms = "CAST(floor(unix_micros(%s) / 1000) AS INT)"
	for mode, c := range map[string]struct {
		columns string
		rows    []string
	}{
		"soft-delete": {"_deleted, " + fmt.Sprintf(ms, "_op_time"), []string{
			"1 | c | big | d | true | 4", "2 | b | large | d | true | 3", "3 | b | large | c | true | 5", "4 | d | NULL | c | false | 6",
		}},
		"history": {fmt.Sprintf(ms+", "+ms, "_valid_from", "_valid_to"), []string{
			"1 | a | big | r | 1 | 2", "1 | c | big | u | 2 | 4", "2 | b | large | r | 1 | 3", "3 | b | large | c | 3 | 5", "4 | d | NULL | c | 6 | NULL",
		}},
		"append": {"_op, _offset, " + fmt.Sprintf(ms, "_op_time"), []string{
			"1 | a | big | r | SNAPSHOT | 0 | 1", "2 | b | large | r | SNAPSHOT | 1 | 1", "1 | c | NULL | u | UPDATE | 2 | 2",
			"2 |  | NULL | d | DELETE | 3 | 3", "3 | b | NULL | c | INSERT | 5 | 3", "1 |  | NULL | d | DELETE | 6 | 4",
			"NULL | NULL | NULL | t | TRUNCATE | 8 | 5", "4 | d | NULL | c | INSERT | 9 | 6",
		}},
	} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			s := f.source("t", 1, "id int32, name string, doc string?")
			story(s)
			config := f.config(settings{"table.mode": mode, "column.add": "op:letter"})
			f.sync(config, s)
			query := "SELECT id, name, doc, letter, " + c.columns + " FROM $t"
			f.expect(query, c.rows...)
			if mode != "soft-delete" {
				f.setOffsets("connect-"+f.name, s.Topic, 0)
				f.runOnce(config)
				f.expect(query, c.rows...)
			}
		})
	}
}
