package processor

import (
	"fmt"
	"maps"
	"slices"

	"github.com/lakesink/lakesink/testenv/debezium"
	"github.com/lakesink/lakesink/testenv/recording"
)

// chooser returns a number from 0 up to n, exclusive. Every choice of a history comes from it.
type chooser func(n int, label string) int

func (c chooser) oneIn(n int, label string) bool { return c(n, label) == n-1 }

// modelRow is a row of the source. Its version is unique, and its doc is a large value that updates may leave out.
type modelRow struct {
	version int
	doc     string
}

// modelSource is a database with a random history, and the Debezium connector that reads it.
type modelSource struct {
	choose chooser
	table  *debezium.Table
	keys   int

	rows     map[int]modelRow
	timeline map[int][]modelRow // every state of each key, where the zero row is none
	events   []string           // what an append table should end up with
	versions int

	unflushed [][]debezium.Change // what a restart may send again
	sentFrom  []int               // where each of those begins in table.Records
	unseen    map[int]bool        // keys that were ever deleted without an event
	restarts  int

	lostTruncate bool // one reached the topic only when it was sent again
}

func newModelSource(choose chooser, topic string, partitions int32) *modelSource {
	s := &modelSource{
		choose: choose, table: debezium.NewTable(topic, partitions, "id int32, version int32, doc string?"), keys: 2 + choose(6, "keys"),
		rows: map[int]modelRow{}, timeline: map[int][]modelRow{}, unseen: map[int]bool{},
	}
	for id := range s.keys {
		s.timeline[id] = []modelRow{{}}
	}
	if choose.oneIn(2, "initial snapshot") {
		s.snapshot()
	}
	calm := []int{24, 8}[choose(2, "turbulence")]
	for range 5 + choose(calm+6, "changes") {
		switch choose(calm, "kind") {
		case 1:
			s.truncate()
		case 2, 3:
			s.restart()
		case 4:
			s.snapshot()
		default:
			s.change()
		}
	}
	return s
}

func (s *modelSource) set(id int, r modelRow) {
	if s.rows[id] = r; r == (modelRow{}) {
		delete(s.rows, id)
	}
	s.timeline[id] = append(s.timeline[id], r)
}

// write gives a key a new version, and returns the row as an event has it. An empty doc means a new one.
func (s *modelSource) write(id int, doc string) debezium.Row {
	s.versions++
	sent := debezium.Unchanged
	if doc == "" {
		doc = fmt.Sprint("doc-", s.versions)
		sent = doc
	}
	s.set(id, modelRow{s.versions, doc})
	return debezium.Row{id, s.versions, sent}
}

func (s *modelSource) change() {
	t, id, other := s.table, s.choose(s.keys, "key"), s.choose(s.keys, "other key")
	old, exists := s.rows[id]
	_, taken := s.rows[other]
	if s.choose.oneIn(4, "new doc") {
		old.doc = ""
	}
	switch kind := s.choose(5, "change"); {
	case !exists:
		s.send(t.Next("c", nil, s.write(id, "")))
	case kind < 3 && !taken:
		s.set(id, modelRow{})
		s.send(t.Halves(debezium.Row{id}, s.write(other, old.doc))...)
	case kind == 4:
		s.set(id, modelRow{})
		s.send(t.Next("d", debezium.Row{id}, nil))
	default:
		s.send(t.Next("u", nil, s.write(id, old.doc)))
	}
}

func (s *modelSource) truncate() {
	for id := range s.keys {
		s.set(id, modelRow{})
	}
	s.send(s.table.Next("t", nil, nil))
}

func (s *modelSource) send(changes ...debezium.Change) {
	s.unflushed, s.sentFrom = append(s.unflushed, changes), append(s.sentFrom, len(s.table.Records))
	s.table.Emit(changes...)
	for _, c := range changes {
		switch c.Op {
		case "t":
			s.events = append(s.events, "TRUNCATE")
		case "d":
			s.events = append(s.events, fmt.Sprint("DELETE ", c.Before[0]))
		default:
			name := map[string]string{"c": "INSERT", "u": "UPDATE", "r": "SNAPSHOT"}[c.Op]
			s.events = append(s.events, fmt.Sprint(name, " ", c.After[0], " ", c.After[1]))
		}
	}
}

// restart crashes Debezium: each partition loses some of what was not flushed, and all of that is sent again.
func (s *modelSource) restart() {
	if len(s.unflushed) == 0 {
		return
	}
	from := len(s.unflushed) - 1 - s.choose(min(8, len(s.unflushed)), "sent again")
	again, start := s.unflushed[from:], s.sentFrom[from]
	lostFrom := make([]int, s.table.Partitions)
	for p := range lostFrom {
		lostFrom[p] = len(s.table.Records)
		if s.choose.oneIn(3, "loses records") {
			lostFrom[p] = start + s.choose(len(s.table.Records)-start, "lost from")
		}
	}
	var kept []recording.Record
	for i, r := range s.table.Records {
		if i < lostFrom[r.Partition] {
			kept = append(kept, r)
		} else if r.Key == nil {
			s.lostTruncate = true
		}
	}
	s.table.Records = kept
	s.newRun()
	for _, changes := range again {
		s.unflushed, s.sentFrom = append(s.unflushed, changes), append(s.sentFrom, len(s.table.Records))
		s.table.Emit(changes...)
	}
}

func (s *modelSource) newRun() {
	s.restarts++
	s.table.Run, s.unflushed, s.sentFrom = fmt.Sprint("run-", s.restarts), nil, nil
}

// snapshot changes the table while Debezium is away, and then reads it whole.
func (s *modelSource) snapshot() {
	for id := range s.keys {
		switch s.choose(4, "meanwhile") {
		case 0:
			s.set(id, modelRow{})
			s.unseen[id] = true
		case 1:
			s.write(id, "")
		}
	}
	for id := 0; len(s.rows) < 2; id++ { // a snapshot of fewer rows lacks a marker
		s.write(id, "")
	}
	var rows []debezium.Row
	for _, id := range slices.Sorted(maps.Keys(s.rows)) {
		rows = append(rows, debezium.Row{id, s.rows[id].version, s.rows[id].doc})
	}
	s.newRun()
	s.send(s.table.Reads(rows...)...)
	s.unflushed, s.sentFrom = nil, nil
}
