package diff

import (
	"bufio"
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/lakesink/lakesink/internal/policy"
	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink/batch"
)

// folded takes events as "op key value", where the value ? is unchanged and ! is rejected. The ops [ and ] are the rows
// that open and close a snapshot. It returns the rows, with ? after those that are uncertain.
func folded(t *testing.T, transaction []byte, script string) string {
	file, err := newSpillStore(t.TempDir()).createFile()
	if err != nil {
		t.Fatal(err)
	}
	defer removeFile(file)
	f := &fold{link: &link{topic: &policy.Topic{}}, sweeps: true, rows: map[[2]uint64]place{}, opened: map[int32]int64{}}
	f.seeds[0], f.seeds[1], f.file, f.writer = newSpillStore("").seed, newSpillStore("").seed, file, bufio.NewWriter(file)
	f.project = func(_ context.Context, e *event) (batch.Projection, error) {
		cells := e.Row.Cells(nil)
		if string(cells[1].Value) == "!" && e.Op != schema.Delete {
			return batch.Projection{}, batch.ErrBadRecord
		}
		return batch.Projection{Columns: []schema.Column{{Name: "id"}, {Name: "v"}}, Key: []int{0}, Cells: cells}, nil
	}
	ops := map[string]schema.Op{"c": schema.Insert, "u": schema.Update, "d": schema.Delete, "t": schema.Truncate}
	for line := range strings.SplitSeq(script, ", ") {
		words, e := strings.Fields(line), &event{}
		e.Source, e.Transaction, e.Op = &schema.Source{}, transaction, ops[words[0]]
		e.Row = schema.Row(nil).Append([]byte(words[1]))
		if words[2] == "?" {
			e.Row = e.Row.AppendState(schema.Unchanged)
		} else {
			e.Row = e.Row.Append([]byte(words[2]))
		}
		switch words[0] {
		case "[":
			e.Op, e.Marker = schema.Insert, schema.SnapshotStart
		case "]":
			e.Op, e.Marker = schema.Insert, schema.SnapshotEnd
		}
		if err := f.take(t.Context(), e, nil); err != nil {
			t.Fatal(err)
		}
	}
	var rows []string
	for mark, uncertain := range map[string]bool{"": false, "?": true} {
		err := f.each(t.Context(), uncertain, func(cells []schema.Cell) error {
			rows = append(rows, string(cells[0].Value)+string(cells[1].Value)+mark)
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	slices.Sort(rows)
	return strings.Join(rows, " ")
}

func TestFold(t *testing.T) {
	for script, want := range map[string]string{
		"c 1 a, c 2 b, u 1 c, d 2 b": "1c",
		"c 1 a, u 1 ?":               "1a",
		"c 1 a, t 0 -, c 2 b":        "2b",
		"c 1 a, u 1 !":               "1!?",
		"c 1 a, u 1 !, u 1 b":        "1b",
		"c 1 a, c 2 b, [ 2 c, ] 3 d": "1a? 2c 3d",
	} {
		if got := folded(t, nil, script); got != want {
			t.Errorf("%s: got %s, want %s", script, got, want)
		}
	}
}

func TestAShiftOfKeysDeletesTheRowThatTheEventDescribes(t *testing.T) {
	// Row b has key 2 when row a moves onto it.
	if got := folded(t, []byte("tx"), "u 1 a, u 2 b, d 1 a, c 2 a, d 2 b, c 3 b"); got != "2a 3b" {
		t.Errorf("got %s", got)
	}
}
