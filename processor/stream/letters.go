package stream

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink/batch"
)

// Letter is a dead letter that is being replayed. If its Err is set, it must be left.
type Letter struct {
	*Event
	Superseded bool // a later change of its key has been applied

	found  bool // it is still in its topic, so whatever followed it is too
	partly bool // superseded, by changes that left out some values
}

// LetterCheck finds the dead letters that can still be applied. A table does not say how new a row is, so it is shown the
// records that were applied after them.
type LetterCheck struct {
	letters    []*Letter
	byPlace    map[Place]*Letter
	byKey      map[string][]*Letter
	setAside   map[Place]bool
	appends    bool
	at         Checkpoint
	partitions []Partition // as far as See has come
}

// NewLetterCheck is for a topic that is at a checkpoint. setAside has the places of all its dead letters, settled or not.
func NewLetterCheck(at Checkpoint, letters []*Letter, setAside map[Place]bool, appends bool) *LetterCheck {
	c := &LetterCheck{
		letters: letters, byPlace: map[Place]*Letter{}, byKey: map[string][]*Letter{}, setAside: setAside, appends: appends,
		at: at, partitions: make([]Partition, len(at.Partitions)),
	}
	for _, l := range letters {
		c.byPlace[l.Place()], c.byKey[string(l.Key)] = l, append(c.byKey[string(l.Key)], l)
	}
	return c
}

// See takes the next record of a partition.
func (c *LetterCheck) See(e *Event) {
	p := &c.partitions[e.Partition]
	repeated := p.repeats(e)
	p.advance(e, repeated)
	earlier := c.byKey[string(e.Key)]
	if e.Op == schema.Truncate || e.Err != nil {
		earlier = c.letters
	}
	switch l := c.byPlace[e.Place()]; {
	case l != nil:
		l.found = bytes.Equal(l.Key, e.Key) && bytes.Equal(l.Row, e.Row)
		l.Superseded = l.Superseded || repeated
	case !c.appends && !repeated && !c.setAside[e.Place()]:
		for _, l := range earlier {
			l.followedBy(e)
		}
	}
}

// followedBy takes note of a record that may have changed the letter's row, if it came later.
func (l *Letter) followedBy(e *Event) {
	later := e.Partition == l.Partition && e.Offset > l.Offset || e.Partition != l.Partition && e.Emitted > l.Emitted
	switch {
	case !later, l.Err != nil, l.Superseded:
	case e.Err != nil && e.Partition == l.Partition:
		l.Err = fmt.Errorf("the record at %s can no longer be read, and may be a later change of its row", e.Place())
	case e.Op == schema.Ignore, e.Op == schema.Truncate && *e.Source != *l.Source:
	case e.Op == schema.Update && slices.ContainsFunc(e.Row.Cells(nil), batch.IsGap):
		l.partly = true
	default:
		l.Superseded = true
	}
}

// Finish returns the letters to apply. Each of the others is superseded, or has the reason why it must be left.
func (c *LetterCheck) Finish() (apply []*Letter) {
	const wayOut = "; run lakesink diff --repair"
	for _, l := range c.letters {
		switch {
		case l.Superseded, !c.appends && l.Err == nil && c.at.Truncates.cover(l.Event):
			l.Superseded, l.Err = true, nil
		case l.Err != nil:
		case !l.found:
			l.Err = errors.New("its topic no longer has it, so later changes of its row cannot be ruled out" + wayOut)
		case !c.appends && l.partly:
			l.Err = errors.New("its row has changed since, by an update that left out some values" + wayOut)
		case !c.appends && (l.Op == schema.Truncate || l.Key == nil && l.Op != schema.Ignore):
			l.Err = errors.New("it has no key by which later changes could be found" + wayOut)
		default:
			apply = append(apply, l)
		}
	}
	return apply
}

// SettleLetters records, after a replay, that only the letters which were left need be looked at again.
func (c *Checkpoint) SettleLetters(letters []*Letter) {
	pending, bequest := c.Incomplete, c.Bequest
	c.MarkComplete()
	c.Bequest = bequest
	for _, l := range letters {
		if p := &c.Partitions[l.Partition]; l.Err != nil {
			c.DeadLetters, p.SettledTo = c.DeadLetters+1, min(p.SettledTo, l.Offset)
		}
	}
	if pending != incompleteLetters || c.DeadLetters > 0 {
		c.Incomplete = pending
	}
}
