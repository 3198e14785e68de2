package batch_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/lakesink/lakesink/internal/mark"
	"github.com/lakesink/lakesink/internal/testing/debezium"
	"github.com/lakesink/lakesink/sink/batch"
)

const columns = "id int32, name string?, doc string?"

func TestFold(t *testing.T) {
	for name, c := range map[string]struct {
		mode    string
		changes func(*fixture)
		want    []string
		marks   mark.Cause
	}{
		"the last change of a key wins, with earlier large values": {
			"mirror", func(f *fixture) { f.Update(1, "b", "x"); f.Update(1, "c", unchanged) }, []string{"write 1 c x"}, "",
		},
		"an unchanged value is left to the stored row": {
			"mirror", func(f *fixture) { f.Update(1, "b", unchanged) }, []string{"write 1 b ~"}, "",
		},
		"a chain of key changes points at the first stored row": {
			"mirror", func(f *fixture) { f.Move(row{1}, row{2, "a", unchanged}); f.Move(row{2}, row{3, "a", unchanged}) },
			[]string{"remove 1", "remove 2", "write 3 a ~ from 1"}, "",
		},
		"a shift of keys loses no row": {
			"mirror", func(f *fixture) {
				f.Emit(debezium.Together(slices.Concat(f.Halves(row{1, "a", "x"}, row{2, "a", "x"}), f.Halves(row{2, "b", "y"}, row{3, "b", "y"}))...)...)
			}, []string{"remove 1", "write 2 a x", "write 3 b y"}, "",
		},
		"an update after a delete contradicts it": {
			"mirror", func(f *fixture) { f.Delete(1); f.Update(1, "b", "x") }, []string{"write 1 b x"}, mark.Missing,
		},
		"two inserts of a key contradict each other": {
			"mirror", func(f *fixture) { f.Insert(2, "b", "x"); f.Insert(2, "c", "y") }, []string{"write 2 c y"}, mark.Overwritten,
		},
		"a placeholder after a truncate has nothing to take": {
			"mirror", func(f *fixture) { f.Truncate(); f.Insert(2, "b", unchanged) }, []string{"write 2 b NULL"}, mark.Unchanged,
		},
		"a soft delete keeps the batch's last values": {
			"soft-delete", func(f *fixture) { f.Update(1, "b", "x"); f.Delete(1) }, []string{"write-deleted 1 b x"}, "",
		},
		"history closes each version but the last": {
			"history", func(f *fixture) { f.Update(1, "b", "x"); f.Update(1, "c", unchanged) },
			[]string{"remove 1", "write 1 b x closed", "write 1 c x"}, "",
		},
		"append lists what an event left out": {
			"append", func(f *fixture) { f.Update(1, "b", unchanged) }, []string{`write 1 b NULL ["doc"]`}, "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFilled(t, "table.mode: "+c.mode, columns, 1, "a", "x")
			c.changes(f)
			if p := f.expectRows(c.want...); causes(p.Marks) != string(c.marks) {
				t.Errorf("it is marked for %q", causes(p.Marks))
			}
		})
	}
}

func TestAKeyThatGaveItsValuesAwayStartsANewBatch(t *testing.T) {
	f := newFilled(t, "", columns, 1, "a", "x")
	f.Move(row{1}, row{2, "a", unchanged})
	f.Insert(1, "b", "y")
	f.expectRows("remove 1", "write 2 a ~ from 1")
	f.expectRows("write 1 b y")
}

func TestBoundsCoverEveryKeyThatIsRead(t *testing.T) {
	f := newFilled(t, "operations: 'insert,update'", columns, 1, "a", "x")
	f.Move(row{-5}, row{2, "a", unchanged})
	f.Insert(7, "b", nil)
	b := f.expectRows("write 2 a ~ from -5", "write 7 b NULL").Rows.Bounds[0]
	if !b.Known || b.Null || batch.IntOf(b.Low) != -5 || batch.IntOf(b.High) != 7 {
		t.Errorf("the bound is %+v", b)
	}
}

type memoryFile struct {
	bytes.Buffer
	closed bool
}

func (m *memoryFile) ReadAt(p []byte, at int64) (int, error) {
	return bytes.NewReader(m.Bytes()).ReadAt(p, at)
}

func (m *memoryFile) Close() error {
	m.closed = true
	return nil
}

func TestRowsThatOutgrowMemoryAreFoldedFromTheirFile(t *testing.T) {
	f, file, doc := newFixture(t, "", columns), &memoryFile{}, strings.Repeat("x", 10_000)
	f.options.Scratch = func() (batch.Scratch, error) { return file, nil }
	var want []string
	for id := range 20 {
		f.Insert(id, "a", doc)
	}
	for id := range 20 {
		f.Update(id, "b", unchanged)
		want = append(want, fmt.Sprintf("write %d b %s", id, doc))
	}
	if f.expectRows(want...).Rows.Discard(); file.Len() < 20*len(doc) || !file.closed {
		t.Errorf("the file has %d bytes, and closed is %t", file.Len(), file.closed)
	}

	f.options.Scratch = func() (batch.Scratch, error) { return nil, errors.New("the disk is full") }
	for id := range 20 {
		f.Update(id, "c", doc)
	}
	if _, err := f.build(); !errors.Is(err, batch.ErrStale) || !strings.Contains(err.Error(), "spool.dir") {
		t.Errorf("without a file it gives %v", err)
	}
}

func TestCheckCounts(t *testing.T) {
	for name, c := range map[string]struct {
		counts batch.Counts
		marks  mark.Cause
		fails  bool
	}{
		"as the events say":          {counts: batch.Counts{Inserted: 1, Updated: 1}},
		"an update found no row":     {counts: batch.Counts{Inserted: 2}, marks: mark.Missing},
		"an insert found a row":      {counts: batch.Counts{Updated: 2}, marks: mark.Overwritten},
		"so it does in a repeat":     {counts: batch.Counts{Updated: 2, Repeated: true}},
		"a key had two rows":         {counts: batch.Counts{Inserted: 1, Updated: 2}, marks: mark.Duplicates},
		"the file was read as empty": {fails: true},
		"the numbers are gone":       {counts: batch.Counts{Unknown: true}},
	} {
		f := newFilled(t, "", columns, 1, "a", "x")
		f.Update(1, "b", "x")
		f.Insert(2, "c", "y")
		p := f.part()
		if err := p.CheckCounts(c.counts); (err != nil) != c.fails || causes(p.Marks) != string(c.marks) {
			t.Errorf("%s: %v, marked for %q", name, err, causes(p.Marks))
		}
	}
}
