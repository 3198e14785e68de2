package heal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lakesink/lakesink/internal/mark"
	"github.com/lakesink/lakesink/internal/signals"
	"github.com/lakesink/lakesink/processor/stream"
	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink"
	"github.com/lakesink/lakesink/sink/batch"
)

// snapshots is the way by signal: an incremental snapshot of each of the table's sources.
//
// Once a snapshot of a whole table has finished, every row that the source has was written after it was asked for. The
// table's other rows are those that the source has deleted.
type snapshots struct {
	job        *job
	requests   []*request
	letters    []*stream.Event // whose keys alone are asked for
	filter     string
	unprepared error
}

// askForAll sends requests that nobody follows.
func askForAll(ctx context.Context, p *patient) error {
	for _, f := range p.feeds {
		request := signals.Request{ID: "lakesink-" + batch.NewID(), Table: f.table}
		if err := signals.Send(ctx, p.connector.Kafka(), f.topic.Heal.SignalTopic, request); err != nil {
			return err
		}
	}
	return nil
}

func (s *snapshots) prepare(ctx context.Context, held keepers, a *Attempt) {
	if s.unprepared = s.plan(ctx, held, a); s.unprepared != nil {
		a.Asks = nil
	}
}

func (s *snapshots) plan(ctx context.Context, held keepers, a *Attempt) error {
	j := s.job
	for _, f := range j.feeds {
		reader, err := channelOf(j.connector, f).Open()
		if err != nil {
			return err
		}
		from, err := reader.End(ctx)
		reader.Close()
		if err != nil {
			return err
		}
		_, ends := held[f.topic.Name].Offsets()
		a.Asks = append(a.Asks, ask{Topic: f.topic.Name, Table: f.table, Offsets: ends, From: from})
	}
	// Only a record's own key, in a topic with one table, says which row a letter was for.
	if a.Number > 1 || !slices.Equal(causesOf(j.marks), []mark.Cause{mark.DeadLetters}) ||
		j.shared || j.topic.NamesBySource() || len(j.topic.Keys) > 0 || j.feeds[0].source.Table == "" {
		return nil
	}
	letters, err := held[j.topic.Name].Letters(ctx, maxKeys)
	var keys []key
	for _, l := range letters {
		keys = append(keys, keyOf(&l.Event))
	}
	s.filter, a.Keyed = filterFor(keys, isMySQL(j.feeds[0].source))
	s.letters = letters
	return err
}

func (s *snapshots) close() {
	for _, r := range s.requests {
		r.reader.Close()
	}
}

func (s *snapshots) try(ctx context.Context, idle func()) outcome {
	if s.unprepared != nil {
		return fellShort(waiting, s.unprepared)
	}
	if err := s.send(ctx, idle); err != nil {
		return s.shortOf(err)
	}
	if s.job.attempt.Keyed {
		return s.healKeys(ctx, s.requests[0])
	}
	for uncovered := false; ; uncovered = true {
		for _, r := range s.requests {
			if err := s.follow(ctx, r); uncovered && errors.Is(err, errSilent) {
				return fellShort(unable, s.unreported())
			} else if err != nil {
				return s.shortOf(err)
			}
		}
		o := s.sweep(ctx)
		if !errors.Is(o.err, errUncovered) {
			return o
		}
		idle() // the snapshot may only have paused
		s.job.trouble(s.unreported())
	}
}

// follow waits for a request's rows. In a shared table, a source that is gone has none.
func (s *snapshots) follow(ctx context.Context, r *request) error {
	err := r.await(ctx)
	if errors.Is(err, signals.ErrUnknownTable) && s.job.shared &&
		slices.ContainsFunc(s.requests, func(other *request) bool { return other.snapshot.Err == nil }) {
		return nil
	}
	if err != nil {
		return err
	}
	return r.complete(ctx)
}

func (s *snapshots) send(ctx context.Context, idle func()) error {
	j := s.job
	changed := fmt.Errorf("%w: the table's sources have changed", signals.ErrSpoilt)
	if len(j.feeds) != len(j.attempt.Asks) {
		return changed
	}
	for i, ask := range j.attempt.Asks {
		at := slices.IndexFunc(j.feeds, func(f feed) bool { return f.topic.Name == ask.Topic && f.table.String() == ask.Table.String() })
		if at < 0 {
			return changed
		}
		r := &request{
			ask: ask, job: j, id: fmt.Sprintf("lakesink-%s-%d", j.attempt.ID, i), source: j.feeds[at].source, idle: idle,
			channel: channelOf(j.connector, j.feeds[at]), scanned: ask.Offsets,
		}
		r.see = r.tally.count
		var err error
		if r.audit, err = j.connector.Processor.Audit(ask.Topic); err != nil {
			return err
		}
		if r.reader, err = r.channel.Open(); err != nil {
			return err
		}
		r.reader.At, s.requests = ask.From, append(s.requests, r)
		if err := r.send(ctx, r.id, s.filter); err != nil {
			return err
		}
	}
	return nil
}

func (s *snapshots) shortOf(err error) outcome {
	j := s.job
	switch {
	// These connectors read a table's schema from the database if they lack it, and have said that this one was dropped.
	case errors.Is(err, signals.ErrUnknownTable) && j.marks.Has(mark.Recreated) && batch.SourceConnector(j.found) != "":
		return orphaned()
	case errors.Is(err, signals.ErrNoKey):
		return fellShort(unable, fmt.Errorf("%w; set heal.source", err))
	case errors.Is(err, errSilent), errors.Is(err, signals.ErrSpoilt):
		return fellShort(waiting, err)
	default:
		return shortOf(err)
	}
}

var errUncovered = errors.New("the table has rows that have not been sent again")

func (s *snapshots) unreported() error {
	return errors.New("Debezium has sent rows, but does not say when a snapshot has finished, so it is not known that the table has " +
		"all the source's rows and no others. " + s.requests[0].channel.NotificationAdvice())
}

// sweep compares the table's keys with those that have been written, and removes the other rows if they are known to be deleted.
func (s *snapshots) sweep(ctx context.Context) (o outcome) {
	j := s.job
	finished := !slices.ContainsFunc(s.requests, func(r *request) bool { return !r.reported() })
	if finished && !j.rules().Replaces() { // the table keeps the rows that its source lacks
		return outcome{disproves: j.snapshotDisproves}
	}
	// Changes alone can make up the number of a small table's rows.
	dropsReads := slices.ContainsFunc(s.requests, func(r *request) bool { return r.snapshot.Rows > 0 && r.tally.reads == 0 })
	j.display.phase("looking for deleted rows", 0, 0)
	err := j.between(ctx, func(held keepers) error {
		if j.attempt.missesRecords(j.marks) {
			return nil
		}
		removes := finished && !j.shared && !dropsReads
		unwritten, err := s.unwritten(ctx, held, removes)
		switch {
		case errors.Is(err, sink.ErrTooManyKeys) && finished:
			o = outcome{disproves: mark.Cause.AboutValues, setback: unable,
				err: fmt.Errorf("%w, so deleted rows cannot be found; set heal.source", err)}
		case err != nil:
			return err
		case !finished && unwritten == 0:
			o = outcome{disproves: mark.Cause.AboutValues}
			if slices.ContainsFunc(j.marks, func(r mark.Reason) bool { return !r.Cause.AboutValues() }) {
				o.setback, o.err = unable, s.unreported()
			}
		case !finished:
			o = fellShort(waiting, errUncovered)
		case removes || unwritten == 0:
			o = outcome{disproves: j.snapshotDisproves}
		case j.shared:
			o = fellShort(unable, fmt.Errorf("the table has %d rows that none of its known sources has. They may be another's, so they "+
				"were not removed", unwritten))
		default:
			o = fellShort(failed, fmt.Errorf("the topic has had none of the snapshot's rows: %w", errFiltered))
		}
		return nil
	})
	if err != nil {
		return shortOf(err)
	}
	return o
}

// unwritten returns how many of the table's rows no topic has written since it was asked for them.
func (s *snapshots) unwritten(ctx context.Context, held keepers, remove bool) (int64, error) {
	var live, written int64
	for topic, k := range held {
		i := slices.IndexFunc(s.requests, func(r *request) bool { return r.Topic == topic })
		if i < 0 {
			continue
		}
		rows, others, err := k.Unwritten(ctx, s.job.name, s.requests[i].Offsets, remove)
		if err != nil {
			return 0, err
		}
		live, written = rows, written+rows-others
	}
	if written > live {
		return 0, errors.New("two of the table's sources have the same key; put a column from column.add in table.keys")
	}
	return live - written, nil
}

// healKeys follows a snapshot of the dead letters' keys. A key that has had no event since is one that the source has deleted.
func (s *snapshots) healKeys(ctx context.Context, r *request) (o outcome) {
	j, absent := s.job, map[string]*stream.Event{}
	for _, l := range s.letters {
		absent[string(l.Key)] = l
	}
	asked, partial := len(absent), map[string]bool{}
	r.see = func(e *batch.Event) {
		r.tally.count(e)
		if id := string(e.Key); absent[id] != nil || partial[id] {
			partial[id] = isPartial(e)
			delete(absent, id)
		}
	}
	if err := r.await(ctx); err != nil {
		return s.shortOf(err)
	}
	err := j.between(ctx, func(held keepers) error {
		k := held[j.topic.Name]
		applied, _ := k.Offsets()
		if err := r.scanTo(ctx, applied); err != nil || j.attempt.missesRecords(j.marks) {
			return err
		}
		var gone []*stream.Event
		for _, l := range absent {
			gone = append(gone, l)
		}
		// Unless some row came, the filter may not say what the keys do, as with a date that is sent as a number.
		trusted := r.reported() && (r.tally.reads > 0 && len(gone) < asked ||
			!slices.ContainsFunc(gone, func(l *stream.Event) bool { return l.Op != schema.Delete }))
		for _, stale := range partial {
			if stale {
				return errors.New("a row changed during the snapshot, by an update that left large values out")
			}
		}
		switch {
		case len(gone) > 0 && !trusted:
			return errors.New("Debezium sent no row for some keys, and it is not known that the source has deleted them")
		case len(gone) > 0 && j.rules().Applies(schema.Delete):
			if err := k.Delete(ctx, gone); err != nil {
				return err
			}
		}
		o = outcome{disproves: func(c mark.Cause) bool { return c == mark.DeadLetters }}
		return nil
	})
	if err != nil {
		return shortOf(cmp.Or(ctx.Err(), err))
	}
	return o
}
