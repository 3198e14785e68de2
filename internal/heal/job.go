package heal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"time"

	"github.com/lakesink/lakesink/internal/backoff"
	"github.com/lakesink/lakesink/internal/catalog"
	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/internal/mark"
	"github.com/lakesink/lakesink/processor"
	"github.com/lakesink/lakesink/sink"
	"github.com/lakesink/lakesink/sink/batch"
)

const (
	// waitsBeforeOtherWay is how often an attempt waits for what is away, if the table has another way.
	waitsBeforeOtherWay = 3
	// maxWait is the longest between two tries of one attempt, and maxReconnect the same while those cost nothing.
	maxWait, maxReconnect = 30 * time.Minute, 30 * time.Second
	lookInterval          = 250 * time.Millisecond
)

// job heals one table, for as long as that is marked and ours.
type job struct {
	patient
	healer   *Healer
	log      *slog.Logger
	display  *display
	relapses *relapses
	cancel   context.CancelFunc
	retry    chan struct{} // an operator has asked to begin anew

	attempt   Attempt
	seen      mark.List // the table's marks as its topic had them when they were last acted on
	usable    []Way
	anew      bool      // the attempts so far do not count
	notBefore time.Time // for the first attempt
	summons   int       // requests for a table that is not there
}

// way carries out attempts.
type way interface {
	// prepare completes an attempt that is about to be stored. If it cannot, try says why.
	prepare(ctx context.Context, held keepers, a *Attempt)
	// try may be called again after it has had to wait. It calls idle while it needs no slot.
	try(ctx context.Context, idle func()) outcome
	close()
}

func (j *job) run(ctx context.Context) {
	defer j.display.remove()
	pause := backoff.Backoff{Min: time.Second, Max: 5 * time.Minute}
	for ctx.Err() == nil {
		done, err := j.round(ctx)
		switch {
		case done || ctx.Err() != nil:
			return
		case err != nil:
			j.trouble(err)
			j.seen = j.reasons()
			j.sleep(ctx, pause.Next())
		default:
			pause.Reset()
		}
	}
}

// round makes one attempt, or waits for its time. An error is one that could not be stored with the table.
func (j *job) round(ctx context.Context) (done bool, _ error) {
	select {
	case <-j.retry:
		j.anew = true
	default:
	}
	j.display.change(func(h *processor.Healing) { h.Causes, h.GivenUp = causesOf(j.reasons()), false })
	j.display.phase("waiting for the topic to catch up", 0, 0)
	if err := j.ward(j.topic.Name).CatchUp(ctx); err != nil {
		return false, err
	}
	j.seen = j.reasons()
	if err := j.examine(ctx); err != nil {
		return false, err
	}
	if j.found != nil && len(j.marks) == 0 { // the topic has yet to notice
		j.sleep(ctx, time.Second)
		return true, nil
	}
	ways, refusal := j.ways()
	if j.found == nil {
		return false, j.summon(ctx, ways, refusal)
	}
	stored, _ := catalog.Decode[Attempt](j.found, catalog.PropHeal)
	if j.attempt = stored.given(j.marks); j.anew {
		j.attempt, j.notBefore = Attempt{}, time.Now()
	} else if j.notBefore.IsZero() {
		j.notBefore = j.relapses.next(j.marks, j.firstDelay(), time.Now())
	}
	j.usable = j.attempt.usable(ways)
	next := j.attempt.next(ways, j.firstDelay())
	j.display.change(func(h *processor.Healing) {
		h.Way, h.Causes, h.Attempt, h.Error = string(next.way), causesOf(j.marks), j.attempt.Number, j.attempt.Error
	})
	if j.notBefore.After(next.at) {
		next.at = j.notBefore
	}
	switch {
	case next.way == "":
		j.giveUp(ctx, refusal)
		return false, nil
	case !next.resume && time.Now().Before(next.at):
		j.display.phase("waiting until "+next.at.UTC().Format(time.TimeOnly)+" UTC for the next attempt", 0, 0)
		j.sleep(ctx, time.Until(next.at))
		return false, nil
	}
	err := j.make(ctx, next)
	return err == nil && len(j.marks) == 0, err
}

// firstDelay goes by how fresh the table is meant to be, and so by how readily its warehouse is woken.
func (j *job) firstDelay() time.Duration {
	return min(max(j.topic.FlushInterval, 100*time.Millisecond), 30*time.Second)
}

// reasons returns the table's marks as its topic last saw them. It sends no request.
func (j *job) reasons() mark.List { return j.ward(j.topic.Name).Marks(j.name.String()) }

func (j *job) marksChanged() bool { return !reflect.DeepEqual(j.seen, j.reasons()) }

// sleep ends early if the table's marks change, or an operator asks.
func (j *job) sleep(ctx context.Context, d time.Duration) {
	for over := time.After(d); !j.marksChanged(); {
		select {
		case <-ctx.Done():
			return
		case <-over:
			return
		case <-j.retry:
			j.anew = true
			return
		case <-time.After(lookInterval):
		}
	}
}

func (j *job) trouble(err error) {
	if changed := j.display.trouble(err.Error()); changed {
		j.log.Warn("healing is held up", "error", err)
	}
}

func (j *job) giveUp(ctx context.Context, refusal error) {
	why := j.attempt.Error
	if refusal != nil && why != "" {
		why += "; and " + refusal.Error()
	} else if refusal != nil {
		why = refusal.Error()
	}
	why += ". To begin anew, run lakesink retry " + j.connector.Name + " " + j.topic.Name
	j.display.change(func(h *processor.Healing) { h.Phase, h.Done, h.Total, h.Error, h.GivenUp = "given up", 0, 0, why, true })
	j.log.Warn("the table cannot heal by itself", "error", why)
	j.sleep(ctx, 365*24*time.Hour)
}

// summon is for a table that is not there, and so cannot hold an attempt. The rows that Debezium sends make it, marked.
func (j *job) summon(ctx context.Context, ways []Way, refusal error) error {
	if j.anew {
		j.anew, j.summons = false, 0
	}
	if !slices.Contains(ways, BySignal) || j.summons == maxFailures {
		j.giveUp(ctx, cmp.Or(refusal, errors.New("the table is not there, and heals once its topic has a row to make it from")))
		return nil
	}
	if err := askForAll(ctx, &j.patient); err != nil {
		return err
	}
	j.summons++
	j.display.change(func(h *processor.Healing) { h.Way, h.Attempt, h.Error = string(BySignal), j.summons, "" })
	j.display.phase("waiting for rows to make the table from", 0, 0)
	j.sleep(ctx, resendAfter<<(j.summons-1))
	return nil
}

// make takes an attempt from its beginning, or from where it was left, to its end.
func (j *job) make(ctx context.Context, next step) error {
	var w way = &comparison{job: j}
	if next.way == BySignal {
		w = &snapshots{job: j}
	}
	defer w.close()
	begun, pause := next.resume, backoff.Backoff{Min: time.Second, Max: maxWait}
	for waits := 0; ; waits++ {
		var o outcome
		err := j.inSlot(ctx, next.way, func(idle func()) (err error) {
			if !begun {
				err = j.begin(ctx, w, next.way)
			}
			if begun = err == nil; begun && len(j.marks) > 0 {
				o = w.try(ctx, idle)
			}
			return cmp.Or(ctx.Err(), err)
		})
		switch {
		case err != nil || len(j.marks) == 0:
			return err
		case o.setback != waiting, next.way == BySignal, len(j.usable) > 1 && waits+1 >= waitsBeforeOtherWay:
			return j.end(ctx, o)
		}
		j.trouble(o.err)
		j.display.phase("waiting to compare again", 0, 0)
		if errors.Is(o.err, errUnreachable) {
			j.seen = j.reasons()
			j.sleep(ctx, min(pause.Next(), maxReconnect))
		} else {
			j.sleep(ctx, pause.Next())
			begun = !j.marksChanged() // so that one comparison does for the new marks too
		}
		if j.anew {
			return nil
		}
	}
}

// inSlot calls do with one of the worker's slots, which do may give back early.
func (j *job) inSlot(ctx context.Context, way Way, do func(idle func()) error) error {
	j.display.phase("waiting for its turn", 0, 0)
	slots, taken := j.healer.slots(way, &j.patient), true
	select {
	case slots <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	free := func() {
		if taken {
			taken = false
			<-slots
		}
	}
	defer free()
	return do(free)
}

// begin stamps the table's reasons.
func (j *job) begin(ctx context.Context, w way, name Way) error {
	j.display.phase("waiting for the topic to catch up", 0, 0)
	if err := j.catchUp(ctx); err != nil { // what is on its way may mark the table again
		return err
	}
	return j.between(ctx, func(held keepers) error {
		if len(j.marks) == 0 {
			return nil
		}
		a := j.attempt.begin(batch.NewID(), name, j.marks, time.Now())
		w.prepare(ctx, held, &a)
		if err := held[j.topic.Name].Stamp(ctx, j.name, a.ID, map[string]string{catalog.PropHeal: a.property()}); err != nil {
			return err
		}
		for _, k := range held {
			if err := k.HandOver(ctx); err != nil {
				return err
			}
		}
		j.attempt, j.anew, j.seen = a, false, j.reasons()
		j.display.change(func(h *processor.Healing) { h.Causes, h.Attempt, h.Error = causesOf(j.marks), a.Number, a.Error })
		j.log.Info("healing", "way", name, "attempt", a.Number, "reason", j.marks.String())
		return nil
	})
}

// end clears what the outcome disproves, and stores how the attempt went.
func (j *job) end(ctx context.Context, o outcome) error {
	j.display.phase("ending", 0, 0)
	return j.between(ctx, func(held keepers) error {
		if j.found == nil {
			return fmt.Errorf("%s: %w", j.name, sink.ErrNoTable)
		}
		now, ward := time.Now(), j.ward(j.topic.Name)
		cleared, a := j.attempt.end(o, j.marks, now)
		left := slices.DeleteFunc(slices.Clone(j.marks), func(r mark.Reason) bool { return slices.Contains(cleared, r.Cause) })
		properties := map[string]string{catalog.PropHeal: a.property()}
		if len(left) == 0 {
			properties[catalog.PropHeal] = ""
		}
		switch {
		case o.orphaned && len(left) == 0:
			properties[catalog.PropOrphaned] = cmp.Or(j.found.Property(catalog.PropOrphaned), now.UTC().Format(time.RFC3339))
		case !o.orphaned && len(cleared) > 0:
			properties[catalog.PropOrphaned] = ""
		}
		for _, k := range held {
			if err := k.Settle(ctx, j.name, cleared); err != nil {
				return err
			}
		}
		// The marks that go end this job, which must not cut the statement short.
		clearing, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
		defer cancel()
		if err := held[j.topic.Name].Clear(clearing, j.name, cleared, properties); err != nil {
			return err
		}
		j.marks = left
		if len(cleared) > 0 {
			ward.Count(true)
			j.relapses.healed = now
			j.log.Info("healed", "way", a.Way, "cleared", cleared, "took", now.Sub(a.Began).Round(time.Second), "orphaned", o.orphaned)
		} else if len(left) > 0 {
			ward.Count(false)
			j.log.Warn("an attempt to heal has fallen short", "way", a.Way, "attempt", a.Number, "error", a.Error)
		}
		return nil
	})
}

// shortOf says what an error means for an attempt.
func shortOf(err error) outcome {
	kind := databricks.KindOf(err)
	if processor.IsTransient(err) || kind == databricks.Transient || kind == databricks.Conflict {
		return fellShort(waiting, err)
	}
	return fellShort(failed, err)
}
