package heal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lakesink/lakesink/internal/backoff"
	"github.com/lakesink/lakesink/internal/signals"
	"github.com/lakesink/lakesink/processor"
	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink/batch"
)

const (
	// silentAfter is when Debezium's silence is reported, and resendAfter when it is first asked again. Signals queue up.
	silentAfter = 45 * time.Second
	resendAfter = 15 * time.Minute
	// settleTime is how long a snapshot's last rows get to reach their partitions, and maxSettle the same if some are missing.
	settleTime, maxSettle = time.Second, 20 * time.Second
	// quietTime is how long a snapshot that Debezium says nothing of must have sent no row to be taken for over.
	quietTime = 5 * time.Second
	// maxFollowUps is how often the rows are asked for that a snapshot has left out.
	maxFollowUps = 3
)

var (
	errSilent   = errors.New("Debezium has been silent for long")
	errFiltered = errors.New("a filter may drop rows on their way to the topic, so none was removed; set heal.source")
)

// request is one source table's part in an attempt by signal.
type request struct {
	ask
	job     *job
	id      string
	source  schema.Source // zero stands for any
	channel signals.Channel
	reader  *signals.Reader
	audit   *processor.Audit
	idle    func()

	snapshot *signals.Snapshot
	tally    tally
	scanned  []int64            // the offsets up to which events have been seen
	see      func(*batch.Event) // takes those
	lastRead time.Time          // when a snapshot's row was last among them
}

func channelOf(c Connector, f feed) signals.Channel {
	heal := f.topic.Heal
	return signals.Channel{Cluster: c.Kafka(), Signals: heal.SignalTopic, Notifications: heal.NotificationTopic, Format: f.topic.Format}
}

// send makes a request, unless an earlier owner has.
func (r *request) send(ctx context.Context, id, filter string) error {
	request := signals.Request{ID: id, Table: r.Table, Filter: filter}
	r.snapshot, r.lastRead = signals.Follow(request), time.Time{}
	if err := r.listen(ctx); err != nil || r.snapshot.Sent {
		return err
	}
	return signals.Send(ctx, r.channel.Cluster, r.channel.Signals, request)
}

func (r *request) listen(ctx context.Context) error {
	messages, err := r.reader.Read(ctx)
	r.snapshot.See(messages...)
	return err
}

// scan sees the events that have been applied since it was last called.
func (r *request) scan(ctx context.Context) error {
	applied, _ := r.job.ward(r.Topic).Applied()
	return r.scanTo(ctx, applied)
}

func (r *request) scanTo(ctx context.Context, offsets []int64) error {
	to := slices.Clone(offsets)
	for i := range min(len(to), len(r.scanned)) {
		to[i] = max(to[i], r.scanned[i])
	}
	if len(to) < len(r.scanned) || slices.Equal(to, r.scanned) {
		return nil
	}
	read := false
	_, err := r.audit.Scan(ctx, r.scanned, to, func(e *batch.Event) (bool, error) {
		if *e.Source == r.source || r.source == (schema.Source{}) || e.Op == schema.Tombstone {
			r.see(e)
			read = read || e.Op == schema.Read || e.Upsert
		}
		return true, nil
	})
	if r.scanned = to; read {
		r.lastRead = time.Now()
	}
	return err
}

// reported reports whether Debezium says how its snapshots go.
func (r *request) reported() bool { return r.snapshot.Heard > 0 }

// await returns once the snapshot has finished and the table has its rows; or, if Debezium reports nothing, once rows have
// come and have stopped coming.
func (r *request) await(ctx context.Context) error {
	j, s, since := r.job, r.snapshot, time.Now()
	news := since
	for !s.Ended() {
		heard := s.Heard
		if err := errors.Join(r.listen(ctx), r.scan(ctx)); processor.IsTransient(err) {
			j.trouble(err)
		} else if err != nil {
			return err
		}
		if s.Heard > heard || r.lastRead.After(news) {
			news = time.Now()
			j.display.trouble("")
		}
		r.show()
		switch silence := time.Since(news); {
		case s.Ended():
			continue
		case !r.reported() && r.lastRead.After(since) && silence > quietTime+j.topic.FlushInterval:
			return nil
		case len(j.retry) > 0, silence > r.patience():
			return fmt.Errorf("%w. %s", errSilent, s.Silence(r.channel))
		case silence > silentAfter && r.lastRead.IsZero(), silence > silentAfter && r.reported():
			r.idle()
			j.trouble(errors.New(s.Silence(r.channel)))
		}
		if !backoff.Sleep(ctx, min(lookInterval+time.Since(news)/10, 5*time.Second)) {
			return ctx.Err()
		}
	}
	if s.Err != nil {
		return s.Err
	}
	if len(j.feeds) == 1 { // Debezium is free for the next table
		r.idle()
	}
	return r.settle(ctx)
}

// patience returns for how long Debezium may be silent before the attempt ends.
func (r *request) patience() time.Duration {
	if j := r.job; len(j.usable) > 1 && !r.snapshot.Taken && j.attempt.Waits[BySignal] == 0 {
		return silentAfter
	}
	return resendAfter << min(r.job.attempt.Waits[BySignal], 6)
}

func (r *request) show() {
	s, reads := r.snapshot, r.tally.reads
	switch {
	case s.Share > 0 && reads > 0:
		r.job.display.phase("taking a snapshot", reads, max(reads, int64(float64(reads)/s.Share)))
	case s.Reading || reads > 0:
		r.job.display.phase("taking a snapshot", reads, 0)
	case s.Taken:
		r.job.display.phase("waiting in Debezium's queue", 0, 0)
	default:
		r.job.display.phase("waiting for Debezium", 0, 0)
	}
}

// settle waits for the rows that were sent before the snapshot's end, as each partition's arrive in their own time.
func (r *request) settle(ctx context.Context) error {
	for deadline := time.Now().Add(maxSettle); ; {
		r.job.display.phase("applying the snapshot", min(r.tally.reads, r.snapshot.Rows), r.snapshot.Rows)
		if !backoff.Sleep(ctx, settleTime) {
			return ctx.Err()
		}
		last := time.Now().After(deadline)
		if err := r.job.ward(r.Topic).CatchUp(ctx); err != nil {
			return err
		}
		if err := r.scan(ctx); err != nil || r.tally.accountsFor(r.snapshot.Rows) {
			return err
		}
		if last {
			return fmt.Errorf("Debezium has read %d rows of %s, but the topic has had only %d records since: %w",
				r.snapshot.Rows, r.Table, r.tally.reads+r.tally.changes, errFiltered)
		}
	}
}

// complete asks again for the rows that the snapshot has left without some of their values.
func (r *request) complete(ctx context.Context) error {
	if len(r.tally.suspects) == 0 {
		return nil
	}
	first, until := *r, r.scanned
	defer func() { r.snapshot, r.see = first.snapshot, first.see }()
	r.see, r.scanned = r.tally.clear, r.Offsets
	if err := r.scanTo(ctx, until); err != nil {
		return err
	}
	r.tally.moved = false // a move that the first pass saw has made a suspect of its new key
	for round := 0; ; round++ {
		stale := r.tally.stale()
		filter, named := filterFor(stale, isMySQL(r.source))
		switch {
		case len(stale) == 0 && !r.tally.moved:
			return nil
		case !named || round == maxFollowUps || r.tally.moved:
			return fmt.Errorf("%d rows kept changing during the snapshot, by updates that left large values out", max(1, len(stale)))
		}
		if err := r.send(ctx, r.id+"-"+batch.NewID()[:6], filter); err != nil {
			return err
		}
		if err := r.await(ctx); err != nil {
			return err
		}
	}
}

// isMySQL goes by the events: all other sources have schemas.
func isMySQL(source schema.Source) bool { return source.Database != "" && source.Schema == "" }
