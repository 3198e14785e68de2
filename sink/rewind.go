package sink

import (
	"encoding/json"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/internal/mark"
	"github.com/lakesink/lakesink/schema"
)

// This file is what differs when events are applied again, to a table that is already past them.

// maxReapplied bounds the keys that are followed through a rewind, to about 30 MiB.
const maxReapplied = 1 << 19

// reapplied says which rows a rewind has written anew. The others are as the latest events left them, so a key change
// that is applied again must not copy from one.
type reapplied struct {
	keys map[keyID]bool // true if all the row's values are from the events
	all  bool           // the table was empty since
	lost bool           // there were keys that it does not have
}

func (r *reapplied) begin(empty, midway bool) { *r = reapplied{all: empty, lost: midway} }

func (r *reapplied) note(id keyID, whole bool) {
	if r.all {
		return
	}
	if r.keys == nil {
		r.keys = map[keyID]bool{}
	}
	if _, known := r.keys[id]; known || len(r.keys) < maxReapplied {
		r.keys[id] = whole
	} else {
		r.lost = true
	}
}

// follow takes note of a row that is applied again.
func (t *target) follow(p *part, r *row) {
	id := p.identify(r.cells)
	t.reapplied.note(id, roleOf(r.op) == writesRow && (!r.hasPlaceholders() || t.reapplied.keys[id]))
}

// carriesAgain decides whether a key change that may have been applied takes its unchanged values from the old key.
// If not, the new key keeps those that it has. It also reports whether they are then all from the events.
func (t *target) carriesAgain(p *part, from, to *row) (carries, whole bool) {
	if p.mode != config.Mirror && p.mode != config.SoftDelete || !to.hasPlaceholders() {
		return true, true
	}
	r := &t.reapplied
	_, touched := r.keys[p.identify(to.cells)]
	switch {
	case to.again && (r.all || r.keys[p.identify(from.cells)]):
		return true, true
	case to.again && !to.suspect && !r.lost && !touched:
		return false, false
	}
	t.doubt(mark.New(mark.Repeats, nil, "a key change that left large values out may have been applied twice, and have copied those of a later row"))
	return true, false
}

// lastTruncate is the latest truncate that a table has taken. Its JSON is stored data.
type lastTruncate struct {
	Time    int64 `json:"time"`
	Emitted int64 `json:"emitted"`
}

func storedTruncate(table *databricks.Table) (t lastTruncate) {
	if json.Unmarshal([]byte(property(table, propTruncated)), &t) != nil {
		return lastTruncate{}
	}
	return t
}

// covers reports whether the event is that truncate, or from before it.
func (t lastTruncate) covers(e *Event) bool {
	return t != lastTruncate{} && e.Emitted <= t.Emitted && (e.SourceTime <= t.Time || e.Op == schema.Tombstone)
}
