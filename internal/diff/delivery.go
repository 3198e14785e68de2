package diff

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/lakesink/lakesink/internal/backoff"
	"github.com/lakesink/lakesink/schema"
)

const (
	deliveryPoll = time.Second
	// binlogLookBack is how old the last record of another table's topic may be, to serve as a place to read the binlog from.
	binlogLookBack = time.Hour
)

// changeLog is a database whose log Debezium reads.
type changeLog interface {
	// logEnd returns a point that no transaction which has committed so far is past.
	logEnd(ctx context.Context) (logPoint, error)
}

// slottedLog is a changeLog that knows how far its readers have got.
type slottedLog interface {
	// confirmed reports whether there are readers, and all have delivered the log up to a point.
	confirmed(ctx context.Context, until logPoint) (bool, error)
	// lastChange finds a table's last change before a point, among those that some reader has not confirmed.
	lastChange(ctx context.Context, table *relation, until logPoint) (logChange, error)
}

// logPoint is a position in a database's log.
type logPoint struct {
	clock   time.Time // the database's own
	lsn     uint64    // in PostgreSQL
	replica bool      // its rows may be older than those that Debezium has sent
}

// precedes reports whether a change is sure to have been committed at or after the point.
func (p logPoint) precedes(e *event) bool {
	return e.SourceTime >= p.clock.UnixMicro() || p.lsn > 0 && lsnOf(e) >= p.lsn
}

// logChange is an entry of a log. The zero logChange is none.
type logChange struct {
	lsn  uint64
	rows int64
}

// delivery finds out whether Kafka has every change of a table that its database had at some point. Until it does,
// the source is ahead of any right copy. Only positive evidence counts: a Debezium that is paused stays connected,
// and one that is behind still sends heartbeats.
type delivery struct {
	link  *link
	table *relation
	log   changeLog // nil if it can give no evidence
	point logPoint
	last  logChange // which the topic must come to hold, if inspect found one

	done   bool
	stored bool   // Kafka is known to have stored all of it, and not only its last record
	behind bool   // the log had a change of the table that the topic lacked
	why    string // why it is not done, and what to do about that
}

// newDelivery begins a delivery that covers all that has been read of the source. It is nil unless the source is a
// database whose changes reach the target through a topic.
func newDelivery(ctx context.Context, c *comparison) (*delivery, error) {
	if c.link == nil || c.source.fold != nil {
		return nil, nil
	}
	d := &delivery{link: c.link, table: c.source.relation}
	log, ok := c.source.db.(changeLog)
	if !ok {
		d.why = "a workspace cannot say how far Debezium has got. Give the database itself as the source"
		return d, nil
	}
	var err error
	d.point, err = log.logEnd(ctx)
	if err != nil {
		d.why = fmt.Sprintf("the source does not say where its log ends (%v). Repair from the topic", err)
		return d, ctx.Err()
	}
	if d.point.replica {
		d.why = "the source is a read-only replica, which may be behind the topic. Give the primary as the source"
		return d, nil
	}
	d.log, d.why = log, "Debezium has sent no change that is later than the reading. "+adviceOnLag
	lsn, err := d.newest(ctx)
	if err != nil {
		return nil, err
	}
	return d, d.checkServer(ctx, lsn)
}

const adviceOnLag = "See that Debezium runs, and repair again. In a quiet database, change any captured row while the repair waits, " +
	"or set Debezium's heartbeat.action.query to do so"

// poll looks for the evidence that costs little, and needs no privilege.
func (d *delivery) poll(ctx context.Context) (err error) {
	if d.done || d.log == nil {
		return nil
	}
	if slots, ok := d.log.(slottedLog); ok {
		d.done, err = slots.confirmed(ctx, d.point)
		d.stored = d.done
		if d.done || err != nil {
			return err
		}
	}
	if d.last.rows > 0 {
		d.done, err = d.topicHasLast(ctx)
		if d.done || err != nil {
			return err
		}
	}
	if log, ok := d.log.(*mySQL); ok && d.behind {
		if err := d.inspectBinlog(ctx, log); d.done || err != nil {
			return err
		}
	}
	// A connector sends its database's transactions in order, whatever their tables.
	var later uint64
	err = d.link.audit.Latest(ctx, d.prefix(), d.point.clock, func(e *event) bool {
		if d.point.lsn == 0 {
			d.done = e.SourceTime > d.point.clock.UnixMicro()
		} else {
			later = lsnOf(e)
			d.done = later >= d.point.lsn
		}
		return !d.done
	})
	if err != nil || !d.done {
		return err
	}
	return d.checkServer(ctx, later)
}

// prefix returns the topic prefix of the table's Debezium connector.
func (d *delivery) prefix() string {
	prefix, _, _ := strings.Cut(d.link.topic.Name, ".")
	return cmp.Or(d.link.origin.Name, prefix)
}

// lsnOf returns where an event is in PostgreSQL's log, which is the last part of its position.
func lsnOf(e *event) uint64 {
	position := e.Position.String()
	lsn, _ := strconv.ParseUint(position[strings.LastIndexByte(position, '/')+1:], 10, 64) // or 0, for none
	return lsn
}

// checkServer withdraws all evidence from a log that does not reach as far as an event. A restored copy has the names
// of the database that Debezium reads, and none of its later changes.
func (d *delivery) checkServer(ctx context.Context, lsn uint64) error {
	if d.point.lsn == 0 {
		return nil
	}
	now, err := d.log.logEnd(ctx)
	if err != nil {
		d.done = false
	} else if lsn > now.lsn {
		d.log, d.done = nil, false
		d.why = fmt.Sprintf("Kafka has a change at LSN %d, past the end of the source's log. "+
			"Give the server that Debezium reads as the source", lsn)
	}
	return err
}

// newest returns the LSN of the topic's last event that has one, or 0.
func (d *delivery) newest(ctx context.Context) (lsn uint64, err error) {
	var emitted int64
	err = d.scanTail(ctx, 8, func(e *event) bool {
		if lsnOf(e) > 0 && e.Emitted >= emitted {
			lsn, emitted = lsnOf(e), e.Emitted
		}
		return true
	})
	return lsn, err
}

// scanTail visits up to so many of each partition's last records, until visit returns false.
func (d *delivery) scanTail(ctx context.Context, records int64, visit func(*event) bool) error {
	at, err := d.link.audit.Progress(ctx)
	if err != nil {
		return err
	}
	from := mapped(at.Ends, func(end int64) int64 { return max(0, end-records) })
	_, err = d.link.audit.Scan(ctx, from, at.Ends, func(e *event) (bool, error) { return visit(e), nil })
	return err
}

// inspect also reads the log itself. That is what settles it in a quiet database, where no later change comes and
// Debezium never confirms the last.
func (d *delivery) inspect(ctx context.Context) error {
	err := d.poll(ctx)
	if log, ok := d.log.(*mySQL); ok && err == nil && !d.done {
		return d.inspectBinlog(ctx, log)
	}
	slots, ok := d.log.(slottedLog)
	if err != nil || d.done || !ok {
		return err
	}
	last, err := slots.lastChange(ctx, d.table, d.point)
	switch {
	case err != nil:
		d.why = fmt.Sprintf("the source's log cannot be read (%v). %s", err, adviceOnLag)
		return ctx.Err()
	case last.rows == 0:
		d.done, d.stored = true, true
		return nil
	default:
		d.last, d.behind = last, true
		d.why = fmt.Sprintf("Debezium has not sent the table's change at LSN %d. See that it runs and is not paused, then repair again",
			last.lsn)
		return d.poll(ctx)
	}
}

// inspectBinlog is inspect for MySQL, where nothing records how far Debezium has got but its events in Kafka.
func (d *delivery) inspectBinlog(ctx context.Context, log *mySQL) error {
	var last binlogPlace
	note := func(e *event) bool {
		if e.Op != schema.Read || e.Marker == schema.SnapshotEnd {
			last = last.later(binlogPlaceOf(e))
		}
		return true
	}
	err := errors.Join(d.scanTail(ctx, 8, note), d.link.audit.Latest(ctx, d.prefix(), d.point.clock.Add(-binlogLookBack), note))
	if err != nil || last == (binlogPlace{}) {
		return err
	}
	switch changed, err := log.changedSince(ctx, d.table, last); {
	case err != nil:
		d.why = fmt.Sprintf("the source's binlog cannot be read (%v). %s", err, adviceOnLag)
	case changed:
		d.behind, d.why = true, "Debezium has not sent the table's last change. See that it runs and is not paused, then repair again"
	default:
		d.done = true
	}
	return ctx.Err()
}

// await polls until there is evidence, or for so long.
func (d *delivery) await(ctx context.Context, limit time.Duration) error {
	for deadline, pause := time.Now().Add(limit), progressPoll; d.log != nil && !d.done && time.Now().Before(deadline); {
		backoff.Sleep(ctx, min(pause, limit))
		pause = min(2*pause, deliveryPoll)
		if err := cmp.Or(ctx.Err(), d.poll(ctx)); err != nil {
			return err
		}
	}
	return nil
}

// linger follows evidence that rests on one record, as one partition's records can reach Kafka after another's later ones.
func (d *delivery) linger(ctx context.Context, settle time.Duration) error {
	if d.done && !d.stored {
		backoff.Sleep(ctx, settle)
	}
	return ctx.Err()
}

// topicHasLast looks among the topic's last records. Were the change further back, there would be later ones.
func (d *delivery) topicHasLast(ctx context.Context) (bool, error) {
	var rows int64
	err := d.scanTail(ctx, 1000+3*d.last.rows, func(e *event) bool {
		if lsnOf(e) == d.last.lsn {
			rows++
		}
		return rows < d.last.rows
	})
	return rows >= d.last.rows, err
}
