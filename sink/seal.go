package sink

import (
	"slices"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/mark"
)

// Doubt has every table of the topic marked before the batch's offsets are committed, those that it makes too.
func (b *Batch) Doubt(reason mark.Reason) { b.doubts = b.doubts.With(reason) }

// Rewinding says that the topic is behind where it has been. Call it before Add.
func (b *Batch) Rewinding() { b.rewinding = true }

// CaughtUp says that the batch takes the topic back to where it had been.
func (b *Batch) CaughtUp() { b.caughtUp = true }

// Sealed is what a batch means for its topic.
type Sealed struct {
	Tables []string   // those that it writes to; none if there is nothing to write
	Open   []Snapshot // the snapshots that are open after it, to be stored with its offsets
	// Shifting is the transaction that it ends in, if that may have two rows on one key. Store it too.
	Shifting string
}

// Seal ends the building.
func (b *Batch) Seal() Sealed {
	f := b.feed
	if b.Shifting() {
		f.shifting = string(b.txn)
	} else if b.streamed > 0 && string(b.txn) != f.shifting {
		f.shifting = ""
	}
	b.parts = slices.DeleteFunc(b.parts, (*part).empty)
	var tables []string
	for _, p := range b.parts {
		t := f.targets[p.name]
		p.source, p.shared = t.source(), f.shared(t)
		p.rebuilds = b.fromStart() && t.found != nil && !p.shared
		p.enter(nil)
		p.doubt(slices.Concat(p.findings(), b.doubts)...)
		p.doubts = slices.DeleteFunc(p.doubts, func(r mark.Reason) bool { return r.Cause == mark.Default && len(t.unconfirmed) == 0 })
		if b.rewinding && !b.caughtUp && p.mode != config.Append {
			p.doubt(mark.New(mark.Rewinding, nil, "the topic is being read again, so rows may be as they were earlier"))
		}
		p.latest, p.carried = nil, nil
		if s := f.openSnapshot(t); s != nil && s.counts() {
			p.keyFile = s.nextKeyFile()
		}
		tables = append(tables, p.name.String())
	}
	for _, t := range f.targets { // for what was left out, or came to no row
		if len(t.pending.doubts) > 0 && len(t.pending.fills) == 0 && !t.empty() {
			b.unwritten = append(b.unwritten, tableDoubts{t.name, t.pending.doubts})
			t.pending.doubts = nil
		}
	}
	return Sealed{Tables: tables, Open: slices.Clone(f.snapshots), Shifting: f.shifting}
}
