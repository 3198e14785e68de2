package batch

import "github.com/lakesink/lakesink/schema"

// maxRewritten bounds the keys that are followed through a rewind, to about 30 MiB.
const maxRewritten = 1 << 19

// rewrittenRows says which rows a rewind has written anew. The others are as the latest events left them, so a key change
// that is applied again must not copy from one.
type rewrittenRows struct {
	keys    map[keyID]bool // true if all the row's values are from the events
	all     bool           // the table has been empty since
	partial bool           // some were rewritten that are not in keys
}

func (r *rewrittenRows) note(id keyID, whole bool) {
	if r.all {
		return
	}
	if r.keys == nil {
		r.keys = map[keyID]bool{}
	}
	if _, known := r.keys[id]; known || len(r.keys) < maxRewritten {
		r.keys[id] = whole
	} else {
		r.partial = true
	}
}

// valueSource is where a key change takes the values that it left out.
type valueSource uint8

const (
	carryOldValues      valueSource = iota // from the row of the old key
	keepNewValues                          // from the row that the new key has, as the change has been applied before
	carryDoubtfulValues                    // from the row of the old key, which may be a later one
)

// valuesFor decides for a key change that may have been applied already.
func (r *rewrittenRows) valuesFor(from, to keyID, row *Row) valueSource {
	_, touched := r.keys[to]
	switch {
	case row.reread && (r.all || r.keys[from]):
		return carryOldValues
	case row.reread && !row.maybeApplied && !r.partial && !touched:
		return keepNewValues
	default:
		return carryDoubtfulValues
	}
}

// lastTruncate is the latest truncate that a table has taken. Its JSON is stored data.
type lastTruncate struct {
	Time    int64 `json:"time"`
	Emitted int64 `json:"emitted"`
}

// covers reports whether the event is that truncate, or from before it.
func (t lastTruncate) covers(e *Event) bool {
	return t != lastTruncate{} && e.Emitted <= t.Emitted && (e.SourceTime <= t.Time || e.Op == schema.Tombstone)
}
