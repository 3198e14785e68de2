package sink

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/schema"
)

// maxOpenSnapshots keeps the stored state small. One that is forgotten counts as having had no start marker.
const maxOpenSnapshots = 4

// Snapshot is a snapshot whose end has not been seen. Its JSON is stored data.
type Snapshot struct {
	Table    string `json:"table"`              // a digest of the table's name
	Replaces bool   `json:"replaces,omitempty"` // the table had rows that the snapshot is still to replace
	Keys     string `json:"keys,omitempty"`     // the newest of its key files
	Doubt    string `json:"doubt,omitempty"`    // why it may not be whole
	// Began and Run are the emit time and the connector run of its first row. Rows from before that, or from another
	// run, are another snapshot's.
	Began int64  `json:"began,omitempty"`
	Run   string `json:"run,omitempty"`
	// Fresh is set while the table has no rows but this snapshot's, each once. It is a digest of the position and the
	// connector run that all its rows share.
	Fresh string `json:"fresh,omitempty"`
	Rows  int64  `json:"rows,omitempty"` // so far
	// InRun says that Debezium has streamed up to it without a break, so that it stands in for no lost deletes.
	InRun bool `json:"inRun,omitempty"`
	// Again says that it is being read again, so that it is no news of the table.
	Again bool `json:"again,omitempty"`
}

// The reasons to doubt a snapshot, as they are stored.
const (
	doubtRun      = "run"
	doubtNoStart  = "start"
	doubtStreamed = "streamed"
	doubtOrder    = "order"
	doubtSkipped  = "skipped"
	doubtLoss     = "loss"
	doubtShared   = "shared"
	doubtLiterals = "literals"
)

var doubts = map[string]string{
	doubtRun:      "it is not known to be the snapshot that opened a run of Debezium, and any other may be filtered",
	doubtNoStart:  "its start marker was not seen in its turn",
	doubtStreamed: "a streamed change came before its end marker",
	doubtOrder:    "its markers were out of step with the events of another partition",
	doubtSkipped:  "one of its records was set aside",
	doubtLoss:     "some of its records may have expired",
	doubtShared:   "other sources feed this table (see its lakesink.* properties)",
	doubtLiterals: "staging=none has no place for its keys",
}

// listable are the doubts despite which the rows that a snapshot lacks can be counted, from the least to the gravest.
var listable = []string{"", doubtRun, doubtNoStart, doubtStreamed}

func (s *Snapshot) doubt(reason string) {
	if was, now := slices.Index(listable, s.Doubt), slices.Index(listable, reason); was >= 0 && (now < 0 || now > was) {
		s.Doubt = reason
	}
}

// counts reports whether the snapshot's keys are kept, to find the rows that it lacks. The rest of one that has ended, or
// one that broke off, says nothing of those unless Debezium began anew with it.
func (s *Snapshot) counts() bool {
	return s.Replaces && slices.Contains(listable, s.Doubt) && (!s.InRun || s.Doubt == doubtRun)
}

// inSnapshot reports whether the event is a row of a snapshot that has a start and an end.
func inSnapshot(e *Event) bool {
	return e.Op == schema.Read && e.Marker != schema.Incremental && e.Marker != schema.Streamed
}

func (t *target) digest() string {
	if t.tag == "" {
		t.tag = fmt.Sprintf("%.8x", sha256.Sum256([]byte(t.name.String())))
	}
	return t.tag
}

// readDigest stands for the snapshot that a row was read in.
func (t *target) readDigest(e *Event) string {
	if read := (snapshotRead{e.Position, e.Run}); read != t.read || t.readTag == "" {
		position, _ := e.Position.MarshalText()
		t.read, t.readTag = read, fmt.Sprintf("%.8x", sha256.Sum256(append(position, e.Run...)))
	}
	return t.readTag
}

type snapshotRead struct {
	position schema.Position
	run      string
}

func (f *Feed) openSnapshot(t *target) *Snapshot {
	for i := range f.snapshots {
		if f.snapshots[i].Table == t.digest() {
			return &f.snapshots[i]
		}
	}
	return nil
}

// Skip tells the batch that a record was set aside. It may have been a row of any open snapshot.
func (b *Batch) Skip() {
	for i := range b.feed.snapshots {
		b.feed.snapshots[i].doubt(doubtSkipped)
	}
}

// beforeRow opens or abandons the table's snapshot, as the event that is about to be added to p demands.
func (b *Batch) beforeRow(ctx context.Context, t *target, p *part, e *Event) error {
	f := b.feed
	bulk, open := inSnapshot(e), f.openSnapshot(t)
	starts := bulk && (open == nil || e.Marker == schema.SnapshotStart)
	if !starts && (bulk || open == nil) {
		return nil
	}
	if bulk && open != nil && e.Late && open.Doubt == doubtNoStart && open.Run == e.Run {
		open.Began = min(open.Began, e.Emitted) // the start of the snapshot whose rows have overtaken it
		return nil
	}
	// A repeat is cut only where its first attempt was, which had these events together: some of them came late.
	mustLead := p.spool.count > 0 && (f.topic.Hooks != config.Hooks{} || bulk && f.replaces() && (e.Marker == schema.SnapshotStart || !e.InRun))
	if mustLead && !b.repeat {
		return ErrCut
	}
	if !bulk {
		open.doubt(doubtStreamed)
		b.closeSnapshot(t, p, e)
		p.hooksBefore = append(p.hooksBefore, f.topic.Hooks.AfterSnapshot)
		return nil
	}

	s := Snapshot{Table: t.digest(), Began: e.Emitted, Run: e.Run, InRun: e.InRun, Again: e.Again}
	switch {
	case e.Marker != schema.SnapshotStart:
		s.doubt(doubtNoStart)
	case e.Late || open != nil && open.Doubt == doubtNoStart && open.Run == e.Run:
		s.doubt(doubtOrder)
	case f.replaces():
		// Another connector may have begun to write here.
		if err := f.look(ctx, t); err != nil {
			return err
		}
	}
	if mustLead {
		s.doubt(doubtOrder)
	}
	if e.AfterLoss {
		s.doubt(doubtLoss)
	}
	noRows := t.empty() || p.cleared && p.spool.count == 0
	// A topic's first snapshot has no earlier rows of its own to replace, nor has one that a rewind begins with or runs through.
	spares := e.Initial && (f.shared(t) || e.Again && (!e.Suspect || b.fromStart())) || e.Again && e.InRun
	s.Replaces = f.replaces() && !noRows && !spares
	switch {
	case f.shared(t):
		s.doubt(doubtShared)
	case !s.Replaces || s.Doubt != "":
	case f.topic.Replace == "truncate" && !e.Again: // a rewind empties no table, so it sweeps instead
		p.cleared, p.clearedAt, s.Replaces, noRows = true, e.SourceTime, false, true
	}
	// Outside a mirror, a table that was cleared still has its keys.
	if s.Doubt == "" && (t.empty() || noRows && p.mode == config.Mirror) && !e.Position.IsZero() {
		s.Fresh, p.assumesNew = t.readDigest(e), t.empty()
	}
	if !e.OpensRun && f.topic.Replace != "truncate" { // that setting is the user's word that snapshots are whole
		s.doubt(doubtRun)
	}
	if s.Replaces && f.sink.area == nil {
		s.doubt(doubtLiterals)
	}

	if open != nil {
		s.InRun = s.InRun && (open.InRun || !open.Replaces) // it stands in for whatever the other did
		b.forget(*open)                                     // it was interrupted, and the source has begun again
	} else if len(f.snapshots) == maxOpenSnapshots {
		b.forget(f.snapshots[0])
	}
	f.snapshots = append(f.snapshots, s)
	p.hooksBefore = append(p.hooksBefore, f.topic.Hooks.BeforeSnapshot)
	return nil
}

// fromStart reports whether the batch begins with the first records that its topic ever had.
func (b *Batch) fromStart() bool {
	return !slices.ContainsFunc(slices.Collect(maps.Values(b.start)), func(offset int64) bool { return offset > 0 })
}

// afterRow follows the table's snapshot past the event that was added to p, and ends it at its last row.
func (b *Batch) afterRow(t *target, p *part, m *mapping, e *Event) {
	if !inSnapshot(e) {
		return
	}
	s := b.feed.openSnapshot(t)
	if s.Rows++; e.Emitted < s.Began || e.Run != s.Run {
		s.doubt(doubtOrder)
	}
	if s.Fresh == "" || e.Doubled || e.Key == nil || m.ownKey || s.Fresh != t.readDigest(e) {
		s.Fresh, p.mayExist = "", true
	}
	if e.Marker != schema.SnapshotEnd {
		return
	}
	p.closed, p.ends = true, true
	p.hooksAfter = append(p.hooksAfter, b.feed.topic.Hooks.AfterSnapshot)
	b.closeSnapshot(t, p, e)
}

// reopen lets a repeat go on past the end of a snapshot. Its first attempt did, as the end marker came late, and to
// stop there now would take rows back in time.
func (b *Batch) reopen(p *part) {
	p.ended.doubt(doubtStreamed)
	p.closed, p.ends = false, false
}

// closeSnapshot has the part finish the table's snapshot, at the event that ends it or breaks it off.
func (b *Batch) closeSnapshot(t *target, p *part, e *Event) {
	s := *b.feed.openSnapshot(t)
	if m := t.mappings[mappingKey{e.Shape, e.KeyShape, roleOf(e.Op), true}]; m != nil {
		s.doubt(doubtOrder) // the part has other keys than the snapshot's
	}
	if p.ended != nil && p.ended.Replaces {
		s.Replaces, s.InRun = true, s.InRun && p.ended.InRun
		s.doubt(doubtOrder)
	}
	p.ended = &endedSnapshot{Snapshot: s, at: e.SourceTime}
	b.forget(s)
}

func (b *Batch) forget(s Snapshot) {
	if s.Keys != "" {
		b.spentKeys = append(b.spentKeys, s.Keys)
	}
	b.feed.snapshots = slices.DeleteFunc(b.feed.snapshots, func(o Snapshot) bool { return o.Table == s.Table })
}

// replaces reports whether a whole snapshot removes the rows that it lacks. A table that is spared deletes or
// truncates is meant to outlast its source's rows.
func (f *Feed) replaces() bool {
	return f.topic.Replace != "off" && f.topic.Mode != config.Append && f.applies(schema.Delete) && f.applies(schema.Truncate)
}
