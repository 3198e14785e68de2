package model

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/lakesink/lakesink/internal/testing/debezium"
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

	full  bool           // it sends whole before-images, and no placeholders, and its key is deferrable
	extra map[int]string // by key, a column that comes and goes; nil while it is not there

	unflushed []sent // what a restart may send again
	sentFrom  []int  // where each of those begins in table.Records

	lostTruncate bool // one reached the topic only when it was sent again
	reordered    bool // rows have changed keys and kept their versions
	// doubtful says that the history has something which may leave a right table marked.
	doubtful bool
}

// sent is changes as they were emitted together.
type sent struct {
	columns []debezium.Column
	changes []debezium.Change
}

const modelColumns = "id int32, version int32, doc string?"

func newModelSource(choose chooser, topic string, partitions int32) *modelSource {
	s := &modelSource{
		choose: choose, table: debezium.NewTable(topic, partitions, modelColumns), keys: 2 + choose(6, "keys"),
		rows: map[int]modelRow{}, timeline: map[int][]modelRow{},
	}
	for id := range s.keys {
		s.timeline[id] = []modelRow{{}}
	}
	if s.full = choose.oneIn(3, "whole before-images"); choose.oneIn(4, "no runId") {
		s.table.Run = ""
	}
	if choose.oneIn(2, "initial snapshot") {
		s.snapshot()
	}
	calm := []int{24, 10}[choose(2, "turbulence")]
	for range 5 + choose(calm+6, "changes") {
		switch choose(calm, "kind") {
		case 1:
			s.truncate()
		case 2, 3:
			s.restart()
		case 4:
			s.snapshot()
		case 5:
			s.migrate()
		case 6, 7:
			s.shift()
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
	if doc == "" || s.full {
		doc = cmp.Or(doc, fmt.Sprint("doc-", s.versions))
		sent = doc
	}
	if s.set(id, modelRow{s.versions, doc}); s.extra != nil {
		s.extra[id] = []string{"", "a", "b"}[s.versions%3]
	}
	row := s.image(id)
	row[2] = sent
	return row
}

// image returns a key's whole row.
func (s *modelSource) image(id int) debezium.Row {
	row := debezium.Row{id, s.rows[id].version, s.rows[id].doc}
	if value, ok := s.extra[id]; ok && value != "" {
		row = append(row, value)
	}
	return row
}

// before returns a key's row as a delete has it.
func (s *modelSource) before(id int) debezium.Row {
	if s.full {
		return s.image(id)
	}
	return debezium.Row{id}
}

// migrate adds the extra column, with a default or without, or drops it. Only an event can tell of that.
func (s *modelSource) migrate() {
	if s.table.Columns = debezium.Columns(modelColumns); s.extra != nil {
		s.extra = nil
	} else {
		column := debezium.Column{Name: "extra", Type: "string", Optional: true}
		byDefault := []string{"", fmt.Sprint("default-", s.versions)}[s.choose(2, "default")]
		if s.extra = map[int]string{}; byDefault != "" {
			column.Default = byDefault
		}
		for id := range s.rows {
			s.extra[id] = byDefault
		}
		s.table.Columns = append(s.table.Columns, column)
	}
	s.change()
}

// shift moves every row to the next key in one transaction, so that keys have two rows for a moment.
func (s *modelSource) shift() {
	if !s.full || len(s.rows) == 0 {
		s.change()
		return
	}
	rows, extra, keepsVersions := maps.Clone(s.rows), maps.Clone(s.extra), s.choose.oneIn(2, "keeps versions")
	s.reordered = s.reordered || keepsVersions
	before := map[int]debezium.Row{}
	for id := range rows {
		before[id] = s.image(id)
	}
	s.set(0, modelRow{}) // its row leaves before the last one comes round
	var changes []debezium.Change
	for id := range s.keys {
		next := (id + 1) % s.keys
		row, exists := rows[id]
		if exists && !keepsVersions {
			s.versions++
			row.version = s.versions
		}
		if s.set(next, row); extra != nil {
			s.extra[next] = extra[id]
		}
		if exists {
			changes = append(changes, s.table.Halves(before[id], s.image(next))...)
		}
	}
	for halves := range slices.Chunk(debezium.Together(changes...), 2) {
		s.send(halves...)
	}
}

func (s *modelSource) change() {
	t, id, other := s.table, s.choose(s.keys, "key"), s.choose(s.keys, "other key")
	old, exists := s.rows[id]
	_, taken := s.rows[other]
	if s.choose.oneIn(4, "new doc") {
		old.doc = ""
	}
	before := s.before(id)
	switch kind := s.choose(5, "change"); {
	case !exists:
		s.send(t.Next("c", nil, s.write(id, "")))
	case kind < 3 && !taken:
		s.set(id, modelRow{})
		s.send(t.Halves(before, s.write(other, old.doc))...)
	case kind == 4:
		s.set(id, modelRow{})
		s.send(t.Next("d", before, nil))
	case s.full:
		s.send(t.Next("u", before, s.write(id, old.doc)))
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
	s.emit(sent{s.table.Columns, changes})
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

func (s *modelSource) emit(what sent) {
	s.unflushed, s.sentFrom = append(s.unflushed, what), append(s.sentFrom, len(s.table.Records))
	s.table.Columns = what.columns
	s.table.Emit(what.changes...)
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
			s.doubtful = true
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
	for _, what := range again {
		s.emit(what)
	}
}

func (s *modelSource) newRun() {
	if s.unflushed, s.sentFrom = nil, nil; s.table.Run != "" {
		s.table.Restart()
	}
}

// snapshot changes the table while Debezium is away, and then reads it whole.
func (s *modelSource) snapshot() {
	for id := range s.keys {
		switch s.choose(4, "meanwhile") {
		case 0:
			s.set(id, modelRow{})
		case 1:
			s.write(id, "")
		}
	}
	for id := 0; len(s.rows) < 2; id++ { // a snapshot of fewer rows lacks a marker
		s.write(id, "")
	}
	var rows []debezium.Row
	for _, id := range slices.Sorted(maps.Keys(s.rows)) {
		rows = append(rows, s.image(id))
	}
	s.doubtful = s.doubtful || s.table.Run == "" // it cannot be swept
	s.newRun()
	s.send(s.table.Reads(rows...)...)
	s.unflushed, s.sentFrom = nil, nil
}
