package processor

import (
	"hash/fnv"
	"slices"
	"strconv"
	"time"

	"github.com/lakesink/lakesink/schema"
)

// This file tells the sink how far an event can be trusted to be new and in its turn, from what came before it.

// maxRuns bounds the runs of Debezium that a topic remembers. It has more than one if several connectors write to it.
const maxRuns = 3

// provenance is what a topic remembers of where its events have come from. It is stored with partition 0.
type provenance struct {
	Runs    []uint32 `json:"runs,omitempty"`   // digests of the latest
	Latest  moment   `json:"latest,omitzero"`  // the newest streamed change
	Resent  int64    `json:"resent,omitempty"` // changes up to this source time may be repeats that cannot be recognised
	Read    int64    `json:"read,omitempty"`   // changes up to this source time may be in a snapshot already
	Opening opening  `json:"opening,omitzero"`

	run string // the last that was found in Runs
}

// opening is the latest snapshot that was not in the middle of a run.
type opening struct {
	Began int64  `json:"began"`           // the emit time of its first row
	Rows  uint32 `json:"rows,omitempty"`  // a digest of the run and the position that its rows share, until streaming begins
	Ended uint32 `json:"ended,omitempty"` // a digest of the last source table that it has finished
	// Proven says that it opened its run, and First that the topic had nothing before it.
	Proven bool `json:"proven,omitempty"`
	First  bool `json:"first,omitempty"`
}

// judge sets what the sink is told of an event that is about to be added.
func (c *checkpoint) judge(e *event) {
	p := &c.partitions[e.Partition]
	e.Again = e.Offset < p.Seen
	e.Doubled = e.Emitted <= p.Newest
	e.Suspect = e.Again && c.Guessed
	e.Outdated = e.Emitted < c.Opening.Began && e.SourceTime <= c.Read && e.Op != schema.Tombstone && e.Op != schema.Read
	switch {
	case e.Op == schema.Read && e.Marker != schema.Incremental:
		o, part := c.openingOf(e)
		e.OpensRun, e.InRun, e.Initial = part && o.Proven, !part && e.Run != "", part && o.First
		e.Outdated = !part && e.Emitted < c.Opening.Began
	case isChange(e):
		c.noticeResend(e)
		order, ok := e.Position.Compare(p.Last.Position)
		inTurn := !ok || order > 0 || order == 0 && len(p.Last.Digests) < maxTies
		e.Suspect = e.Suspect || e.SourceTime <= c.Resent || !inTurn && e.SourceTime <= p.Last.Time && (order < 0 || e.Run != p.Last.Run)
		e.Sure = isStreamed(e) && inTurn && !e.Again && !e.Suspect && e.Offset >= p.Blind && e.SourceTime > c.Read && c.DeadLetters == 0
		if order, ok := e.Position.Compare(c.Latest.Position); ok {
			e.Behind = order < 0 && e.SourceTime <= c.Latest.Time
		}
		e.Initial = p.Newest == 0 && c.untouched()
	}
	if e.Marker == schema.SnapshotStart || e.Op == schema.Truncate {
		e.AfterLoss = false
		for i := range c.partitions {
			e.AfterLoss = e.AfterLoss || int32(i) != e.Partition && c.partitions[i].Cut > e.Emitted
		}
	}
}

func isChange(e *event) bool {
	return e.Op == schema.Insert || e.Op == schema.Update || e.Op == schema.Delete
}

func (c *checkpoint) untouched() bool {
	return !slices.ContainsFunc(c.partitions, func(p partitionState) bool { return p.Newest != 0 })
}

// noticeResend looks for a Debezium that has gone back, where the partitions' own positions cannot drop what it sends
// again: the records have no key, or the positions are missing or from another server.
func (c *checkpoint) noticeResend(e *event) {
	if e.SourceTime > c.Latest.Time || e.Key != nil && !c.isNew(e.Run) {
		return
	}
	order, ok := compareStreamed(e.Position, c.Latest.Position)
	restarted := c.isNew(e.Run)
	if !ok && restarted || ok && e.Key == nil && (restarted && order <= 0 || e.Run == "" && order < 0) {
		c.Resent = c.Latest.Time
	}
}

// isNew reports whether the topic has had no event of a run.
func (c *checkpoint) isNew(run string) bool {
	return run != "" && run != c.run && !slices.Contains(c.Runs, digest32(run)) &&
		!slices.ContainsFunc(c.partitions, func(p partitionState) bool { return p.Last.Run == run })
}

// ranBefore reports whether one run of Debezium had events here before another did.
func (c *checkpoint) ranBefore(run, other string) bool {
	first, second := slices.Index(c.Runs, digest32(run)), slices.Index(c.Runs, digest32(other))
	return run != "" && other != "" && first >= 0 && (second < 0 || first < second)
}

// openingOf returns the opening snapshot as it is with the row, and whether the row is a part of it.
func (c *checkpoint) openingOf(e *event) (opening, bool) {
	o := c.Opening
	if c.rows.run != e.Run || c.rows.position != e.Position || c.rows.digest == 0 {
		position, _ := e.Position.MarshalText()
		c.rows = snapshotRows{e.Run, e.Position, digest32(e.Run + string(position))}
	}
	switch {
	case o.Rows == c.rows.digest && (o.Ended == 0 || o.Ended != uint32(sourceDigest(e.Source))):
		o.Began = min(o.Began, e.Emitted)
		return o, true
	case e.Run != "" && !c.isNew(e.Run), e.Emitted < o.Began && !c.isNew(e.Run):
		return o, false
	default:
		first := c.Latest.Time == 0 && o.Began == 0 && (e.Again || c.untouched())
		return opening{Began: e.Emitted, Rows: c.rows.digest, Proven: e.Run != "" && opensItsRun(e), First: first}, true
	}
}

// snapshotRows caches the digest that the rows of one snapshot share.
type snapshotRows struct {
	run      string
	position schema.Position
	digest   uint32
}

// runStartup is how long after its start a run may take to read its first row.
const runStartup = time.Minute

// opensItsRun reports whether a snapshot row, the topic's first event of its run, is of that run's own snapshot. A quiet
// table's first event may as well be of a blocking one, days later.
func opensItsRun(e *event) bool {
	if e.Position.InPostgreSQL() {
		return e.Position.BeforeStream()
	}
	// A run's id is a UUID of version 7, which begins with its time.
	if id := e.Run; len(id) == 36 && id[14] == '7' {
		millis, err := strconv.ParseInt(id[:8]+id[9:13], 16, 64)
		return err == nil && time.Unix(0, e.Emitted).Sub(time.UnixMilli(millis)) < runStartup
	}
	return true
}

// pass records that the topic is past the event.
func (c *checkpoint) pass(e *event, repeated bool) {
	if e.Op == schema.Read {
		c.Read = max(c.Read, e.SourceTime, e.Emitted/1e3)
	}
	if e.Op == schema.Read && e.Marker != schema.Incremental {
		if o, part := c.openingOf(e); part {
			if c.Opening = o; e.Marker == schema.SnapshotEnd {
				c.Opening.Ended = uint32(sourceDigest(e.Source))
			}
		}
	}
	if isChange(e) && !repeated {
		if e.Emitted > c.Opening.Began {
			c.Opening.Rows, c.Opening.Ended = 0, 0
		}
		if order, ok := e.Position.Compare(c.Latest.Position); e.SourceTime > c.Latest.Time || ok && order > 0 {
			c.Latest = moment{e.Position, max(c.Latest.Time, e.SourceTime)}
		}
	}
	// The halves of a key change can be taken ahead of their turn, with the repeats between them.
	if e.Run != c.run && e.Run != "" && e.Op != schema.Ignore && e.Op != schema.Tombstone && !e.Half && !repeated {
		if c.run = e.Run; !slices.Contains(c.Runs, digest32(e.Run)) {
			c.Runs = append(slices.Clone(c.Runs[max(0, len(c.Runs)+1-maxRuns):]), digest32(e.Run))
		}
	}
	c.partitions[e.Partition].note(e, repeated)
}

func digest32(text string) uint32 {
	h := fnv.New32a()
	h.Write([]byte(text))
	return h.Sum32()
}
