package processor

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/lakesink/lakesink/schema"
)

const (
	// holdBack is how long an event waits at the live end, so that its neighbours on other partitions can arrive.
	holdBack = 200 * time.Millisecond
	// Half of a key change waits for its partner until its record is partnerAge old, and at least partnerWait.
	partnerAge  = 2 * time.Minute
	partnerWait = 10 * time.Second
	// endMarkerWait is how long a snapshot's last row waits for the rest on other partitions.
	endMarkerWait = 3 * time.Second

	noLimit = math.MaxInt64
)

// lane is one partition's queue of decoded events.
type lane struct {
	events  []*event
	fetched int64 // the offset after the last that has arrived
	limit   int64 // events from here on are out of sight
	end     int64 // the last stable offset, when last asked
	settled int64 // the same, at least holdBack earlier
	newest  int64 // the time of the last record that has arrived, in microseconds since 1970
}

func (l *lane) at(i int) *event {
	if i < len(l.events) && l.events[i].Offset < l.limit {
		return l.events[i]
	}
	return nil
}

// caughtUp reports whether all that the partition is known to hold has arrived.
func (l *lane) caughtUp() bool {
	if l.limit != noLimit {
		return l.fetched >= l.limit
	}
	return l.fetched >= l.end
}

// merge reads a topic's partitions as one stream, in the order that Debezium emitted them. It compares only the
// heads of its lanes, so no clock ever reorders one partition.
type merge struct {
	lanes []lane
	state *checkpoint

	// replaying says that the lanes end where an earlier batch did. What that batch lacked must not be waited for.
	replaying bool
	// The topic's settings: a bad record stops it, truncates apply, and its table keeps every event.
	halts, truncates, appends bool

	observed     bool
	waitingFor   *event
	waitingSince time.Time
}

// unit is what goes into a batch together: one event, or the two halves of a key change.
type unit struct {
	event   *event
	partner *event // the Insert, if event is the Delete of a key change
}

// observe takes the partitions' last stable offsets. Calls must be holdBack apart.
func (m *merge) observe(ends []int64) {
	m.observed = true
	for i := range min(len(ends), len(m.lanes)) {
		m.lanes[i].settled, m.lanes[i].end = m.lanes[i].end, ends[i]
	}
}

// next returns the next unit without taking it, or false if it must wait.
func (m *merge) next(now time.Time) (unit, bool) {
	var first *event
	someEmpty := false
	for i := range m.lanes {
		l := &m.lanes[i]
		switch head := l.at(0); {
		case head == nil && !l.caughtUp():
			return unit{}, false
		case head == nil:
			someEmpty = someEmpty || l.limit == noLimit
		case first == nil || m.precedes(head, first):
			first = head
		}
	}
	if first == nil || someEmpty && first.Offset >= m.lanes[first.Partition].settled {
		return unit{}, false
	}
	if first.Marker == schema.SnapshotEnd && someEmpty && m.waited(first, now) < endMarkerWait {
		return unit{}, false
	}
	return m.join(first, now)
}

// precedes reports whether the head of one lane goes before that of another.
func (m *merge) precedes(a, b *event) bool {
	if compareEvents(a, b) < 0 {
		return !m.steppedBack(b, a)
	}
	return m.steppedBack(a, b)
}

// steppedBack reports whether an event that has the later emit time was emitted first, before Debezium's clock stepped
// back. Only its position can say so. One that is sent again looks the same, and must not overtake a truncate.
func (m *merge) steppedBack(early, late *event) bool {
	order, ok := late.Position.Compare(early.Position)
	if early.Op == schema.Truncate {
		order, ok = late.Position.CompareToTruncate(early.Position)
	}
	if !ok || order <= 0 || !isStreamed(late) || !isStreamed(early) && early.Op != schema.Truncate {
		return false
	}
	if early.Run == late.Run && early.Run != "" || early.Op == schema.Truncate && m.state.ranBefore(early.Run, late.Run) {
		return true
	}
	return early.Op != schema.Truncate && early.SourceTime <= late.SourceTime && !m.repeats(early) && !slices.ContainsFunc(m.lanes, func(l lane) bool {
		return slices.ContainsFunc(l.events, func(e *event) bool { return e.Op == schema.Truncate && e.Emitted <= early.Emitted })
	})
}

func compareEvents(a, b *event) int {
	if a.Emitted != b.Emitted {
		return cmp.Compare(a.Emitted, b.Emitted)
	}
	order, ok := a.Position.Compare(b.Position)
	if !ok && (a.Op == schema.Truncate || b.Op == schema.Truncate) {
		order, _ = a.Position.CompareToTruncate(b.Position)
	}
	return cmp.Or(order, tieRank(a)-tieRank(b))
}

func tieRank(e *event) int {
	switch {
	case e.Op == schema.Ignore, e.Op == schema.Tombstone:
		return -2
	case e.Op == schema.Delete, e.Marker == schema.SnapshotStart:
		return -1
	case e.Marker == schema.SnapshotEnd:
		return 1
	default:
		return 0
	}
}

// join returns the unit that begins with e. If e is half of a key change, that can be an event which has to be
// taken before its partner can be reached.
func (m *merge) join(e *event, now time.Time) (unit, bool) {
	// Key changes of two connectors can stand in each other's way, so the search is bounded.
	for range len(m.lanes) + 1 {
		if !m.isHalf(e) {
			break
		}
		found := m.seekPartner(e)
		switch {
		case m.truncateIntervenes(e, cmp.Or(found.partner, found.first)):
		case found.partner != nil && e.Op == schema.Delete:
			return unit{e, found.partner}, true
		case found.partner != nil:
			return unit{found.partner, e}, true
		case found.first != nil:
			e = found.first
			continue
		case found.fetching, found.mayCome && !m.givesUp(e, now):
			return unit{}, false
		}
		break
	}
	return unit{event: e}, true
}

// truncateIntervenes reports whether a restarted Debezium sent a truncate from before a half, which its first run had
// lost, ahead of the event that the half needs next. That event must not overtake the truncate; and the half can go
// alone, as it will be sent again after it.
func (m *merge) truncateIntervenes(half, next *event) bool {
	if next == nil || next.Run == half.Run {
		return false
	}
	for i := range m.lanes {
		for _, e := range m.lanes[i].events {
			if e.Emitted > next.Emitted {
				break
			}
			if e.Op != schema.Truncate || *e.Source != *half.Source || m.spent(e) {
				continue
			}
			if order, ok := half.Position.CompareToTruncate(e.Position); ok && order > 0 {
				return true
			}
		}
	}
	return false
}

func (m *merge) isHalf(e *event) bool {
	return e.Half && (e.Op == schema.Insert || e.Op == schema.Delete) && e.err == nil && !m.repeats(e)
}

func (m *merge) repeats(e *event) bool {
	return m.state.partitions[e.Partition].repeats(e) || m.spent(e)
}

// spent reports whether e is a truncate that will have no effect.
func (m *merge) spent(e *event) bool {
	return e.Op == schema.Truncate && (!m.truncates || m.state.isFloor(e) || !m.appends && m.state.belowFloor(e))
}

type search struct {
	partner  *event
	first    *event // must be taken before the search can go on
	fetching bool   // the partner may be among records that are on their way
	mayCome  bool   // some partition is not past the half's place yet
}

func (m *merge) seekPartner(half *event) search {
	var s search
	partnerTaken := false
	for i := range m.lanes {
		l, last := &m.lanes[i], m.state.partitions[i].Last.Position
		own := int32(i) == half.Partition
		e := l.at(0)
		if own {
			e = m.afterOwnHead(l)
		}
		partnerTaken = partnerTaken || last == half.Position && !last.IsZero()
		switch {
		case e == nil:
			order, ok := last.Compare(half.Position)
			s.fetching = s.fetching || !l.caughtUp()
			s.mayCome = s.mayCome || !ok || order < 0 || order == 0 && last != half.Position
		case m.isHalf(e) && e.Op != half.Op && e.Position == half.Position && *e.Source == *half.Source:
			return search{partner: e}
		case e.err != nil && m.halts, !own && m.mayPrecede(e, half):
			// A bad record may be the partner, so the half is not applied without it.
			s.first = e
		}
	}
	s.mayCome = s.mayCome && !partnerTaken
	return s
}

// afterOwnHead returns the first event behind a lane's head that has any effect. If Debezium crashed between the
// halves of a key change, what it sent again lies between them.
func (m *merge) afterOwnHead(l *lane) *event {
	head := l.events[0]
	p := m.state.partitions[head.Partition].clone()
	p.note(head, false)
	for i := 1; ; i++ {
		e := l.at(i)
		if e == nil || e.err != nil || e.Op != schema.Ignore && !p.repeats(e) && !m.spent(e) {
			return e
		}
		p.note(e, true)
	}
}

// mayPrecede reports whether the half's partner can still be behind e, on e's partition.
func (m *merge) mayPrecede(e, half *event) bool {
	if e.Op == schema.Ignore || e.Op == schema.Tombstone || e.Source.Name != half.Source.Name || m.repeats(e) {
		return true
	}
	order, ok := e.Position.Compare(half.Position)
	return ok && order < 0 || (!ok || order == 0 && e.Position != half.Position) && e.Emitted <= half.Emitted
}

func (m *merge) givesUp(half *event, now time.Time) bool {
	if m.replaying {
		return true
	}
	old := now.Sub(time.UnixMicro(half.Timestamp)) >= partnerAge
	if m.lanes[half.Partition].limit != noLimit {
		return old // no more will come in this run
	}
	waited := m.waited(half, now)
	return waited >= partnerAge || old && waited >= partnerWait
}

func (m *merge) waited(e *event, now time.Time) time.Duration {
	if m.waitingFor != e {
		m.waitingFor, m.waitingSince = e, now
	}
	return now.Sub(m.waitingSince)
}

// take moves the stream past e, and past whatever was before it in its lane. It returns the bytes that frees.
func (m *merge) take(e *event) (freed int) {
	l, p := &m.lanes[e.Partition], &m.state.partitions[e.Partition]
	for len(l.events) > 0 && l.events[0].Offset <= e.Offset {
		head := l.events[0]
		m.state.pass(head, p.repeats(head))
		freed += head.size
		l.events[0], l.events = nil, l.events[1:]
	}
	return freed
}

// progress reports whether every lane is caught up, and whether none has an event in sight as well.
func (m *merge) progress() (arrived, drained bool) {
	arrived, drained = true, true
	for i := range m.lanes {
		arrived = arrived && m.lanes[i].caughtUp()
		drained = drained && m.lanes[i].at(0) == nil
	}
	return arrived, arrived && drained
}

// starves reports whether a lane needs more events however many bytes it holds: its head is half of a key change,
// whose partner may come next.
func (m *merge) starves(partition int) bool {
	l := &m.lanes[partition]
	return l.at(0) != nil && m.isHalf(l.at(0)) && l.fetched < l.limit && m.afterOwnHead(l) == nil
}
