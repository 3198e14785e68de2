package signals

import (
	"fmt"
	"strings"
	"testing"
)

func asks(id string, data signalData) Message {
	return Message{connector: "p", signal: &signal{ID: id, Type: executeSnapshot, Data: data}}
}

func asksFor(id, table string) Message { return asks(id, signalData{Collections: []string{table}}) }

// says returns a notification. Its data is keys and values in turn.
func says(aggregate, id, kind string, data ...string) Message {
	n := &notification{ID: id, Aggregate: aggregate, Type: kind, Data: map[string]string{}}
	for i := 0; i < len(data); i += 2 {
		n.Data[data[i]] = data[i+1]
	}
	return Message{connector: "p", notification: n}
}

func started(id, queue string) Message {
	return says(incrementalAggregate, id, "STARTED", "data_collections", queue)
}

func scanned(id, queue, status string, rows int) Message {
	table, _, _ := strings.Cut(queue, ",")
	return says(incrementalAggregate, id, "TABLE_SCAN_COMPLETED", "data_collections", queue, "scanned_collection", table,
		"status", status, "total_rows_scanned", fmt.Sprint(rows))
}

func stateOf(s *Snapshot) string {
	switch {
	case s.Err != nil:
		return s.Err.Error()
	case s.Finished:
		return fmt.Sprintf("finished with %d", s.Rows)
	case s.Taken:
		return "taken"
	default:
		return "waiting"
	}
}

type story struct {
	messages []Message
	want     string // a part of its state
}

func follow(t *testing.T, blocking bool, stories map[string]story) {
	t.Helper()
	for name, c := range stories {
		s := Follow(Request{ID: "us", Table: Table{"p", []string{"s", "t"}}, Blocking: blocking})
		if s.See(c.messages...); !strings.Contains(stateOf(s), c.want) {
			t.Errorf("%s: got %q, want %q", name, stateOf(s), c.want)
		}
	}
}

func TestAnIncrementalSnapshotFinishesOnlyWithItsOwnWholeScan(t *testing.T) {
	us, begun, done := asksFor("us", "s.t"), started("us", "s.t"), scanned("us", "s.t", "SUCCEEDED", 7)
	elsewhere := done
	elsewhere.connector = "q"
	part := asks("them", signalData{Collections: []string{`s\..*`}, Conditions: []condition{{Filter: "id = 1"}}})
	stop := func(queue string) Message {
		return says(incrementalAggregate, "stop", "ABORTED", "data_collections", queue)
	}
	follow(t, false, map[string]story{
		"served":            {[]Message{us, begun, done}, "finished with 7"},
		"empty":             {[]Message{us, begun, scanned("us", "s.t", "EMPTY", 0)}, "finished with 0"},
		"another connector": {[]Message{us, begun, elsewhere}, "taken"},
		"an earlier scan":   {[]Message{asksFor("them", "s.t"), us, scanned("them", "s.t", "SUCCEEDED", 1)}, "waiting"},
		"behind an earlier scan": {
			[]Message{us, started("them", "s.t"), scanned("us", "s.t,s.t", "SUCCEEDED", 1)}, "taken"},
		"after an earlier scan": {
			[]Message{us, started("them", "s.t"), scanned("us", "s.t,s.t", "SUCCEEDED", 1), done}, "finished with 7"},
		"under a later signal's id": {
			[]Message{us, asksFor("them", "s.u"), scanned("them", "s.t,s.u", "SUCCEEDED", 7)}, "finished with 7"},
		"after another table's failure": {
			[]Message{us, scanned("us", "s.u,s.t", "SQL_EXCEPTION", 3), done}, "finished with 4"},
		"asked for again": {
			[]Message{us, begun, asksFor("them", "s.t"), scanned("them", "s.t,s.t", "SUCCEEDED", 7)}, "taken"},
		"a name that holds ours":  {[]Message{us, asksFor("them", "s.tt"), started("them", "s.tt")}, "dropped the request"},
		"a part of it":            {[]Message{us, begun, part}, "a part of the table"},
		"a part of it, earlier":   {[]Message{part, us, begun, done}, "finished with 7"},
		"through another channel": {[]Message{us, begun, started("unseen", "s.t,s.t")}, "another channel"},
		"stopped":                 {[]Message{us, begun, stop("s.t")}, "stopped the snapshot"},
		"another is stopped":      {[]Message{us, begun, stop("s.u")}, "taken"},
		"a blocking one":          {[]Message{us, begun, says(blockingAggregate, "x", "ABORTED")}, "taken"},
		"unknown":                 {[]Message{us, scanned("us", "s.t", "UNKNOWN_SCHEMA", 0)}, ErrUnknownTable.Error()},
		"no key":                  {[]Message{us, scanned("us", "s.t", "NO_PRIMARY_KEY", 0)}, ErrNoKey.Error()},
		"unreadable":              {[]Message{us, scanned("us", "s.t", "SQL_EXCEPTION", 0), done}, "could not read s.t (SQL_EXCEPTION)"},
	})
}

func TestABlockingSnapshotFinishesWithARunThatBeganAfterIt(t *testing.T) {
	run := func(kind string, data ...string) Message { return says(blockingAggregate, "random", kind, data...) }
	us, them := asks("us", signalData{Type: "BLOCKING"}), asks("them", signalData{Type: "blocking"})
	begin, end := run("STARTED"), run("COMPLETED")
	reading := run("IN_PROGRESS", "current_collection_in_progress", "s.t")
	other := run("IN_PROGRESS", "current_collection_in_progress", "s.u")
	read := run("TABLE_SCAN_COMPLETED", "scanned_collection", "s.t", "status", "SUCCEEDED", "total_rows_scanned", "7")
	follow(t, true, map[string]story{
		"served":             {[]Message{us, begin, reading, read, end}, "finished with 7"},
		"not ended":          {[]Message{us, begin, reading, read}, "taken"},
		"begun before it":    {[]Message{begin, us, reading, read, end}, "waiting"},
		"behind another":     {[]Message{us, begin, other, end, begin, reading, read, end}, "finished with 7"},
		"unknown":            {[]Message{us, begin, end}, ErrUnknownTable.Error()},
		"another is unknown": {[]Message{them, us, begin, end}, "waiting"},
		"both are unknown":   {[]Message{them, us, begin, end, begin, end}, ErrUnknownTable.Error()},
		"aborted":            {[]Message{us, begin, reading, run("ABORTED")}, "given the snapshot up"},
		"another is aborted": {[]Message{us, begin, other, run("ABORTED")}, "waiting"},
		"a restart":          {[]Message{us, begin, reading, begin}, "restarted"},
		"an incremental one": {[]Message{us, started("us", "s.t"), scanned("us", "s.t", "SUCCEEDED", 1)}, "waiting"},
		"unreadable": {
			[]Message{us, begin, run("TABLE_SCAN_COMPLETED", "scanned_collection", "s.t", "status", "SQL_EXCEPTION")}, "could not read"},
	})
}

func TestTheShareGoesByAKeyThatIsANumber(t *testing.T) {
	s := Follow(Request{ID: "us", Table: Table{"p", []string{"s", "t"}}})
	s.See(asksFor("us", "s.t"))
	for _, c := range []struct {
		last, maximum string
		want          float64
	}{{"a", "z", 0}, {"1000,x", "1400,y", 0}, {"1100,x", "1400,y", 0.25}, {"1500", "1400", 1}} {
		s.See(says(incrementalAggregate, "us", "IN_PROGRESS", "data_collections", "s.t", "current_collection_in_progress", "s.t",
			"last_processed_key", c.last, "maximum_key", c.maximum))
		if s.Share != c.want || !s.Reading {
			t.Errorf("at %s of %s: got %+v, want a share of %v", c.last, c.maximum, s, c.want)
		}
	}
}
