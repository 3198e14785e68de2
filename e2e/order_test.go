//go:build !real

package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/lakesink/lakesink/internal/testing/debezium"
	"github.com/lakesink/lakesink/testenv/recording"
)

func TestTheTableIsTheSameWhereverBatchesAreCut(t *testing.T) {
	cases := map[string]struct {
		history func(s *debezium.Table)
		rows    []string
	}{
		"a key that is deleted and inserted at one time": {func(s *debezium.Table) {
			first := s.Next("c", nil, row{1, "a"})
			deleted, again := s.Next("d", row{1}, nil), s.Next("c", nil, row{1, "b"})
			deleted.At, again.At = first.At, first.At
			s.Emit(first, deleted, again)
		}, []string{"1 | b"}},
		"changes sent again with newer envelope times": {func(s *debezium.Table) {
			s.Insert(1, "a")
			changes := []debezium.Change{s.Next("d", row{1}, nil), s.Next("c", nil, row{1, "b"})}
			s.Emit(changes...)
			s.Emit(changes...)
		}, []string{"1 | b"}},
		"positions of overlapping transactions": {func(s *debezium.Table) {
			first, second := s.Next("c", nil, row{1, "a"}), s.Next("c", nil, row{2, "b"})
			first.LSN, second.LSN = 200, 150
			s.Emit(first)
			s.Run = "restarted"
			s.Emit(second)
		}, []string{"1 | a", "2 | b"}},
		"deletes with and without tombstones, and a tombstone alone": {func(s *debezium.Table) {
			for id := range 4 {
				s.Insert(id, "a")
			}
			s.Delete(0)
			s.Delete(1)
			s.Records = s.Records[:len(s.Records)-1]
			s.Delete(2)
			s.Records = slices.Delete(s.Records, len(s.Records)-2, len(s.Records)-1)
		}, []string{"3 | a"}},
		"a key change": {func(s *debezium.Table) {
			s.Insert(1, "a")
			s.Move(row{1}, row{2, unchanged})
		}, []string{"2 | a"}},
		"an update whose key differs from its before-image": {func(s *debezium.Table) {
			s.Insert(1, "a")
			s.Emit(s.Next("u", row{1, "a"}, row{2, unchanged}))
		}, []string{"2 | a"}},
		"a placeholder": {func(s *debezium.Table) {
			s.Insert(1, "a")
			s.Update(1, unchanged)
		}, []string{"1 | a"}},
		"a NULL key": {func(s *debezium.Table) {
			s.Insert(nil, "a")
			s.Insert(1, "a")
			s.Update(nil, "b")
			s.Move(row{nil}, row{2, unchanged})
			s.Insert(nil, "c")
			s.Delete(nil)
		}, []string{"1 | a", "2 | b"}},
		"a truncate": {func(s *debezium.Table) {
			s.Insert(1, "a")
			s.Insert(3, "a")
			s.Truncate()
			s.Insert(2, "b")
			s.Insert(4, "b")
		}, []string{"2 | b", "4 | b"}},
		"a truncate with nothing after it": {func(s *debezium.Table) {
			s.Insert(1, "a")
			s.Truncate()
		}, nil},
		"changes stamped before the snapshot row that they replace": {func(s *debezium.Table) {
			changes := []debezium.Change{s.Next("d", row{1}, nil), s.Next("c", nil, row{1, "510"})}
			s.Now = s.Now.Add(2 * time.Hour)
			s.Snapshot(row{1, "70"}, row{2, "b"})
			s.Emit(changes...)
		}, []string{"1 | 510", "2 | b"}},
	}
	for name, c := range cases {
		for _, rows := range []int{1, 2, 1000} {
			t.Run(fmt.Sprint(name, "/", rows), func(t *testing.T) {
				t.Parallel()
				f := newFixture(t)
				s := f.source("t", 3, "id int32?, v string?")
				c.history(s)
				f.sync(f.config(settings{"flush.rows": rows}), s)
				f.expect("SELECT * FROM $t", c.rows...)
			})
		}
	}
}

// The topic is produced a partition at a time, and fetched through small buffers.
func TestRecordingsWithOnePartitionFarAhead(t *testing.T) {
	for _, name := range []string{"pg-key-moves", "pg-truncate", "pg-restart"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			r := f.load(name)
			slices.SortStableFunc(r.Records, func(a, b recording.Record) int { return int(b.Partition - a.Partition) })
			f.must(env.Replay(f.Context(), r))
			f.runOnce(f.config(settings{"flush.rows": 200, "snapshot.file.rows": 70}, settings{"buffer.bytes": "1MiB"}))
			f.must(f.compare(r, ""))
		})
	}
}

// split returns the records of one partition, and the others.
func split(records []recording.Record, partition int32) (of, others []recording.Record) {
	for _, r := range records {
		if r.Partition == partition {
			of = append(of, r)
		} else {
			others = append(others, r)
		}
	}
	return of, others
}

func TestHalfOfAKeyChangeWaitsForItsPartner(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 2, "id int32, doc string")
	config := f.config(nil)
	s.Insert(1, "big")
	f.sync(config, s)

	s.Move(row{1}, row{4, unchanged})
	late, early := split(s.Records, s.Records[2].Partition)
	if len(early) == 0 {
		t.Fatal("the halves share a partition")
	}
	f.produce(early...)
	f.mentions(f.runOnce(config), "no partner yet")
	f.expect("SELECT * FROM $t", "1 | big")
	f.produce(late...)
	f.runOnce(config)
	f.expect("SELECT * FROM $t", "4 | big")
}

func TestAPlaceholderWithNoRowBehindItIsReported(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 1, "id int32, doc string?")
	config := f.config(nil)
	s.Insert(1, "big")
	f.sync(config, s)
	s.Update(1, unchanged)
	s.Update(2, unchanged)
	f.marks(config, s, "left column doc out as unchanged", "backfill")
	f.expect("SELECT * FROM $t", "1 | big", "2 | NULL")
}

func TestATruncateFromALatePartition(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 2, "id int32, v string")
	config := f.config(nil)
	for id := range 8 {
		s.Insert(id, "before")
	}
	s.Truncate()
	truncated := s.Records[len(s.Records)-1].Partition
	for id := 2; id < 6; id++ {
		s.Insert(id, "after")
	}
	late, early := split(s.Take(), truncated)
	f.produce(early...)
	f.marks(config, s, "inserts found a row")
	f.produce(late...)
	f.mentions(f.runOnce(config), "a truncate arrived late")
	f.expectCauses("t")
	f.expect("SELECT * FROM $t", "2 | after", "3 | after", "4 | after", "5 | after")
}

func TestChangesFromBeforeATruncateThatArriveLateAreDropped(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	s := f.source("t", 2, "id int32, v string")
	config := f.config(nil)
	for id := range 8 {
		s.Insert(id, "before")
	}
	s.Truncate()
	truncated := s.Records[len(s.Records)-1].Partition
	s.Insert(1, "after")
	s.Insert(4, "after")
	early, late := split(s.Take(), truncated)
	f.produce(early...)
	f.runOnce(config)
	f.produce(late...)
	f.runOnce(config)
	f.expect("SELECT * FROM $t", "1 | after", "4 | after")
}
