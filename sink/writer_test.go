package sink_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/lakesink/lakesink/internal/catalog"
	"github.com/lakesink/lakesink/internal/mark"
	"github.com/lakesink/lakesink/internal/testing/debezium"
	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink"
	"github.com/lakesink/lakesink/sink/batch"
	"github.com/lakesink/lakesink/sink/storetest"
)

// filled returns a topic whose table has the rows 1 and 2.
func filled(t *testing.T, settings string) (*storetest.Topic, *storetest.Memory) {
	store := storetest.NewMemory()
	s := storetest.NewTopic(t, store, settings)
	s.Insert(1, "a", nil)
	s.Insert(2, "b", nil)
	s.Sync()
	return s, store
}

func failOnce(call string, kinds ...error) func(string) error {
	return func(c string) error {
		if c != call {
			return nil
		}
		call = ""
		return batch.WithKind(errors.New("injected"), kinds...)
	}
}

func TestOnlyAWriteThatMayStillCommitIsFenced(t *testing.T) {
	for _, unsettled := range []bool{true, false} {
		s, store := filled(t, "")
		if store.Before = failOnce("Apply", sink.ErrTransient); unsettled {
			store.Before, store.After = nil, failOnce("Apply", sink.ErrTransient, sink.ErrUnsettled)
		}
		s.Insert(3, "c", nil)
		sealed, _ := s.Build(s.Events(), false)
		write := s.Writer.Write(sealed)
		if err := s.Attempt(write); !errors.Is(err, sink.ErrTransient) {
			t.Fatalf("the first attempt gives %v", err)
		}
		s.Must(s.Attempt(write))
		if fenced := s.Describe().Property(catalog.PropFence) != ""; fenced != unsettled {
			t.Errorf("unsettled %t, fenced %t", unsettled, fenced)
		}
		s.Expect("id", "1", "2", "3")
		s.ExpectMarks()
	}
}

func TestASteadyBatchIsOneWrite(t *testing.T) {
	s, store := filled(t, "")
	var calls []string
	store.Before = func(call string) error {
		calls = append(calls, call)
		return nil
	}
	s.Update(1, "c", nil)
	if s.Sync(); !slices.Equal(calls, []string{"Apply"}) || store.Files() > 0 {
		t.Errorf("it took %q, and left %d files", calls, store.Files())
	}
}

func TestATableThatWasDroppedIsMarkedUntilAnOperatorClearsIt(t *testing.T) {
	s, store := filled(t, "")
	store.Drop(s.Target)
	if s.Must(s.Writer.Monitor().Watch(t.Context(), nil)); !strings.Contains(s.Report.Summary().Incomplete, "the table was missing") {
		t.Errorf("the report has %+v", s.Report.Summary())
	}
	s.TakeOver("", false)
	s.Insert(3, "c", nil)
	s.Sync()
	s.ExpectMarks(mark.Replaced)

	exists, err := s.Writer.Monitor().MarkComplete(t.Context(), nil)
	if s.ExpectMarks(); !exists || err != nil || s.Report.Summary().Incomplete != "" {
		t.Errorf("marking it complete gives %t, %v, %+v", exists, err, s.Report.Summary())
	}
}

func TestADropOfTheSourceMarksOnlyItsOwnTable(t *testing.T) {
	s := storetest.NewTopic(t, storetest.NewMemory(), "")
	s.Server = 1 // MySQL
	s.Insert(1, "a", nil)
	s.Sync()
	monitor, later := s.Writer.Monitor(), s.Now.UnixNano()+1
	if got := monitor.SourceConnectors(); !slices.Equal(got, []string{"db"}) {
		t.Fatalf("it asks for the changes of %q", got)
	}
	s.Must(monitor.Watch(t.Context(), []sink.SilentChange{
		{Source: schema.Source{Name: "db", Database: "db", Table: "other"}, Emitted: later},
		{Source: schema.Source{Name: "db", Database: "db", Table: s.Name}, Emitted: 1},
	}))
	s.ExpectMarks()
	s.Must(monitor.Watch(t.Context(), []sink.SilentChange{{Source: schema.Source{Name: "db", Database: "db"}, Emitted: later, Cause: mark.Recreated}}))
	s.ExpectMarks(mark.Recreated)
}

func TestASweepOverTheLimitWaitsForAnOperatorAndSparesLaterRows(t *testing.T) {
	for _, keep := range []bool{false, true} {
		s, store := filled(t, "")
		s.Restart()
		s.Snapshot(debezium.Row{2, "b", nil}, debezium.Row{3, "c", nil})
		s.Insert(4, "d", nil)
		records := s.Records
		s.Sync()
		s.ExpectMarks(mark.Unswept)
		s.TakeOver("", false)

		s.Records = records
		removed, err := s.Writer.Sweep(t.Context(), s.Planner, sink.SweepRequest{
			Keep: keep, Intend: func(context.Context) error { return nil },
			Since: func(_ context.Context, _ map[int32]int64, visit func(*batch.Event) error) (err error) {
				for _, e := range s.Events() {
					err = errors.Join(err, visit(e))
				}
				return err
			},
		})
		s.Must(err)
		s.Expect("id", []string{"1", "2", "3", "4"}[removed:]...)
		s.ExpectMarks()
		if s.TakeOver("", false); (removed == 0) != keep || store.Files() > 0 {
			t.Errorf("with keep %t it removed %d, and left %d files", keep, removed, store.Files())
		}
	}
}

func TestAWholeSnapshotClearsTheMarkForMissingRows(t *testing.T) {
	s, _ := filled(t, "")
	s.Update(3, "c", nil)
	s.Sync()
	s.ExpectMarks(mark.Missing)
	s.Restart()
	s.Snapshot(debezium.Row{1, "a", nil}, debezium.Row{2, "b", nil}, debezium.Row{3, "c", nil})
	s.Sync()
	s.ExpectMarks()
}

func TestHooksRunAroundSnapshotsAndStreams(t *testing.T) {
	store := storetest.NewMemory()
	s := storetest.NewTopic(t, store, "sql.before.snapshot: SELECT 1, sql.after.snapshot: SELECT 2, sql.before.stream: SELECT 3, sql.after.stream: SELECT 4")
	s.Snapshot(debezium.Row{1, "a", nil}, debezium.Row{2, "b", nil})
	s.Insert(3, "c", nil)
	s.Sync()
	s.Insert(4, "d", nil)
	s.Sync()
	if s.Must(s.Writer.End(t.Context())); !slices.Equal(store.Hooks, []string{"SELECT 1", "SELECT 2", "SELECT 3", "SELECT 4"}) {
		t.Errorf("it ran %q", store.Hooks)
	}
}

func TestAPreviewChangesNothing(t *testing.T) {
	s, store := filled(t, "")
	store.Before = func(call string) error { return errors.New(call + " was called") }
	s.Columns = debezium.Columns("id int32, name string?, doc string?, note string?")
	s.Insert(3, "c", nil, nil)
	previews := s.Writer.Preview(t.Context(), s.Writer.Planner(), s.Events(), func(_ *batch.Event, err error) { t.Error(err) })
	if len(previews) != 1 {
		t.Fatalf("there are %d previews", len(previews))
	}
	if p := previews[0]; p.Table != s.Target || !p.Exists || p.Refusal != nil || len(p.DDL[0].Add) != 1 || p.DDL[0].Add[0].Name != "note" {
		t.Errorf("it is %+v", p)
	}
}
