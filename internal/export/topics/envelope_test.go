package topics

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/internal/export"
	"github.com/lakesink/lakesink/internal/rows"
	"github.com/lakesink/lakesink/schema"
)

// records sends each row, given as id, v, change type and version, in a batch of its own, and sums up the records.
func records(t *testing.T, plan export.Plan, before int64, lines ...string) (got []string) {
	shape := arrow.NewSchema([]arrow.Field{
		{Name: "id", Type: arrow.PrimitiveTypes.Int64}, {Name: "v", Type: arrow.BinaryTypes.String},
		{Name: "type", Type: arrow.BinaryTypes.String}, {Name: "version", Type: arrow.PrimitiveTypes.Int64},
		{Name: "at", Type: arrow.FixedWidthTypes.Timestamp_us},
	}, nil)
	e := &envelopes{
		table: &export.Table{Spec: export.Spec{Mode: export.Changes}, Keys: []string{"ID"}}, plan: plan,
		part: export.Part{Columns: []rows.Column{{Name: "id"}, {Name: "v"}, {}, {}, {}}, Count: int64(len(lines)), Before: before},
	}
	e.send = func(key, value []byte) error {
		var k, v struct {
			Payload struct {
				ID            int
				Op            string
				Before, After struct{ V string }
				Source        struct{ Snapshot string }
			}
		}
		if value != nil {
			if err := json.Unmarshal(value, &v); err != nil {
				return err
			}
		}
		err, p := json.Unmarshal(key, &k), v.Payload
		got = append(got, fmt.Sprintf("%s%d %s>%s %s", p.Op, k.Payload.ID, p.Before.V, p.After.V, p.Source.Snapshot))
		return err
	}
	for _, line := range lines {
		f := strings.Fields(line)
		row := fmt.Sprintf(`[{"id": %s, "v": %q, "type": %q, "version": %s, "at": 0}]`, f[0], f[1], f[2], f[3])
		batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, shape, strings.NewReader(row))
		if err == nil {
			err = e.Write(batch)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if err := e.Close(); err != nil {
		t.Fatal(err)
	}
	return got
}

func TestARemovalAndAnAdditionOfOneKeyInOneCommitAreAnUpdate(t *testing.T) {
	got := records(t, export.Plan{Kind: export.KindChanges}, 0,
		"1 a delete 1", "1 b insert 1", // an overwrite
		"2 c update_preimage 1", "3 c update_postimage 1", // a change of key
		"4 d delete 1", "4 e insert 2", "5 f delete 2")
	want := []string{"u1 a>b false", "d2 c> false", "2 > ", "c3 >c false", "d4 d> false", "4 > ", "c4 >e false", "d5 f> false", "5 > "}
	if !slices.Equal(got, want) {
		t.Errorf("got %q\nwant %q", got, want)
	}
}

func TestOnlyTheEndsOfAWholeSnapshotAreMarked(t *testing.T) {
	for _, c := range []struct {
		plan   export.Plan
		before int64
		want   string
	}{
		{export.Plan{Kind: export.KindSnapshot}, 0, "r1 >a first, r2 >b last"},
		{export.Plan{Kind: export.KindSnapshot, Bounds: []string{"9"}}, 0, "r1 >a first, r2 >b true"},
		{export.Plan{Kind: export.KindFull}, 5, "r1 >a true, r2 >b last"},
		{export.Plan{Kind: export.KindRows}, 0, "r1 >a incremental, r2 >b incremental"},
	} {
		if got := strings.Join(records(t, c.plan, c.before, "1 a insert 1", "2 b insert 1"), ", "); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
}

func TestADecimalIsAsShortAsJavaWritesIt(t *testing.T) {
	a, _, err := array.FromJSON(memory.DefaultAllocator, &arrow.Decimal128Type{Precision: 9}, strings.NewReader(`["0", "128", "-128"]`))
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []string{`"AA=="`, `"AIA="`, `"gA=="`} {
		if got := connectJSON(a, schema.Type{})(nil, i); string(got) != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestEachTableNeedsAValidTopicOfItsOwn(t *testing.T) {
	specs := []export.Spec{{Table: databricks.Name{Schema: "a", Table: "t"}}, {Table: databricks.Name{Schema: "b", Table: "t"}}}
	for pattern, ok := range map[string]bool{"x.{schema}.{table}": true, "x.{table}": false, "x y.{schema}": false} {
		if err := (Options{Pattern: pattern}).Check(specs); (err == nil) != ok {
			t.Errorf("%s: %v", pattern, err)
		}
	}
}
