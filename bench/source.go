package main

import "iter"

// The workload at scale 1.
const (
	tableRows   = 2_000_000
	backlogSize = 600_000
	batchSize   = 200_000
	partitions  = 4
)

// change is one event of the source.
type change struct {
	op       byte // Debezium's c, u, d or r
	id       int
	version  int32  // the change's number, or 0 for a row as it was before all changes
	snapshot string // the marker of a snapshot's row
}

const deleted = -1

// source is the source table. It makes up changes, and knows the rows that they leave.
type source struct {
	versions []int32 // by id
	last     int32
	window   int // if not 0, updates and deletes fall on so many of the newest ids
	random   random
}

// newSource returns a table with the ids from 0 to rows-1, which is changed at uniformly chosen keys.
func newSource(rows int) *source { return &source{versions: make([]int32, rows)} }

// newRecentSource returns a table where only the newest twentieth is changed.
func newRecentSource(rows int) *source {
	s := newSource(rows)
	s.window = max(rows/20, 1)
	return s
}

// changes makes the next n: 70% updates, 20% inserts and 10% deletes.
func (s *source) changes(n int) iter.Seq[change] {
	return func(yield func(change) bool) {
		for range n {
			if !yield(s.next()) {
				return
			}
		}
	}
}

func (s *source) next() change {
	s.last++
	if dice := s.random.below(10); dice >= 2 {
		// A tiny table can run out of rows, and then gets an insert.
		for range 100 {
			among := len(s.versions)
			if s.window > 0 {
				among = s.window
			}
			switch id := len(s.versions) - 1 - s.random.below(among); {
			case s.versions[id] == deleted:
			case dice == 2:
				s.versions[id] = deleted
				return change{op: 'd', id: id, version: s.last}
			default:
				s.versions[id] = s.last
				return change{op: 'u', id: id, version: s.last}
			}
		}
	}
	s.versions = append(s.versions, s.last)
	return change{op: 'c', id: len(s.versions) - 1, version: s.last}
}

// snapshot reads the whole table, which must not have changed yet.
func (s *source) snapshot(yield func(change) bool) {
	for id := range s.versions {
		c := change{op: 'r', id: id, snapshot: "true"}
		switch id {
		case len(s.versions) - 1:
			c.snapshot = "last"
		case 0:
			c.snapshot = "first"
		}
		if !yield(c) {
			return
		}
	}
}

// rows yields the id and version of every row.
func (s *source) rows(yield func(int, int32) bool) {
	for id, version := range s.versions {
		if version != deleted && !yield(id, version) {
			return
		}
	}
}

// changedRows yields the rows that the changes alone leave in a table that began empty.
func (s *source) changedRows(yield func(int, int32) bool) {
	for id, version := range s.rows {
		if version > 0 && !yield(id, version) {
			return
		}
	}
}
