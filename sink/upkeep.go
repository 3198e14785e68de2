package sink

import (
	"context"
	"time"
)

// optimizeAfterRows is the size from which a snapshot is worth an OPTIMIZE of its own.
const optimizeAfterRows = 100_000

// upkeep decides when a table gets an OPTIMIZE, without which its clustering is worth little. One only ever follows
// a write, so that it wakes no warehouse.
type upkeep struct {
	selfOptimizing bool
	lastWrite      time.Time
	loaded         int64 // rows of the snapshot in progress
	due            bool
}

func (f *Feed) noteWrite(p *part) {
	u, now, interval := &f.state(p.name).upkeep, time.Now(), f.topic.OptimizeInterval
	if p.bulk {
		u.loaded += p.rows
	}
	// The first write of each interval is followed by one, so that restarts do not put it off for ever.
	scheduled := !p.bulk && !u.lastWrite.IsZero() && now.Truncate(interval).After(u.lastWrite)
	u.due = interval > 0 && !u.selfOptimizing && (scheduled || p.ends && u.loaded >= optimizeAfterRows)
	if u.lastWrite = now; p.ends {
		u.loaded = 0
	}
}

// Optimize runs OPTIMIZE on the tables that the last batch has made due. Call it once that batch is committed.
// A failure loses nothing, so it is only reported.
func (f *Feed) Optimize(ctx context.Context) {
	for name, state := range f.tables {
		if !state.due {
			continue
		}
		state.due = false
		unlock, err := f.sink.lock(ctx, name)
		if err != nil {
			return
		}
		_, err = f.exec(ctx, name, "OPTIMIZE "+name.SQL())
		unlock()
		switch {
		case err == nil:
			f.log.Info("optimized", "table", name.String())
			f.withdraw(name, "optimize")
		case ctx.Err() == nil:
			f.warn(name, "optimize", "OPTIMIZE failed: %v. Run it yourself, and set table.optimize.interval=off", err)
		}
	}
}
