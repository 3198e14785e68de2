package processor

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink"
)

// metadataFormat is the version of the JSON that goes with each committed offset. That JSON is stored data,
// and a broker takes at most 4 KiB of it, so every list in it is bounded.
const metadataFormat = 1

// checkpoint is a place between two batches of a topic, with all that must be remembered there.
type checkpoint struct {
	topicID    string
	partitions []partitionState // by number
	topicState

	rows snapshotRows
}

type partitionState struct {
	offset int64 // of the next record
	epoch  int32 // the leader epoch of the record before it, or -1

	// Intent is set while a batch may have been applied whose offsets are not committed.
	Intent *intent `json:"intent,omitempty"`

	Last     streamed `json:"last,omitzero"`      // the last keyed change from the source's log
	Newest   int64    `json:"newest,omitempty"`   // the latest emit time of any change
	Unplaced int64    `json:"unplaced,omitempty"` // the same of those with no place in the log, such as snapshot rows
	Deleted  []uint64 `json:"deleted,omitempty"`  // digests of the keys whose tombstones are still to come

	Seen    int64 `json:"seen,omitempty"`    // the records before this offset had been applied when the topic was rewound
	Settled int64 `json:"settled,omitempty"` // the dead letters from before this offset need no replay
	Blind   int64 `json:"blind,omitempty"`   // the records before this offset may find the table otherwise than their source was
	Cut     int64 `json:"cut,omitempty"`     // when records were found to be lost, in nanoseconds, if none has been read since
}

type intent struct {
	End int64 `json:"end"`
	// Until is the end of an earlier, longer batch, if this one is only a part of it.
	Until int64  `json:"until,omitempty"`
	Table string `json:"table,omitempty"` // the first, for people: the next owner fences every table that it writes to
	File  string `json:"file,omitempty"`
}

// moment is when a change happened at its source.
type moment struct {
	Position schema.Position `json:"position,omitzero"`
	Time     int64           `json:"time,omitempty"`
}

type streamed struct {
	moment
	Run     string `json:"run,omitempty"`
	Emitted int64  `json:"emitted,omitempty"`
	// Digests tells apart the changes at this place in the log. If they are Many, they are not stored, but read again From
	// the offset of the first.
	Digests []uint64 `json:"digests,omitempty"`
	Many    bool     `json:"many,omitempty"`
	From    int64    `json:"from,omitempty"`
	// Restart is set in place of all that when changes emitted before this time are going to be sent again.
	Restart int64 `json:"restart,omitempty"`
}

// topicState is kept with partition 0.
type topicState struct {
	// Unfenced says that nothing has been written since the offsets were moved, or since others may have written.
	Unfenced  bool      `json:"unfenced,omitempty"`
	LastWrite time.Time `json:"lastWrite,omitzero"`
	// Era counts the times that the log was cut short and its offsets used again.
	Era         int             `json:"era,omitempty"`
	Floors      []floor         `json:"floors,omitempty"`
	Snapshots   []sink.Snapshot `json:"snapshots,omitempty"`
	Incomplete  string          `json:"incomplete,omitempty"` // a reason that the tables are still to get
	DeadLetters int64           `json:"deadLetters,omitempty"`

	Began    int64  `json:"began,omitempty"`    // when the topic's tables were empty, in seconds since 1970; 0 is long ago
	Shifting string `json:"shifting,omitempty"` // see sink.Sealed
	// Guessed says that the partitions' Seen is not where they had been, which is not known, but no earlier.
	Guessed bool `json:"guessed,omitempty"`
	sink.Memory
	provenance
}

// floor is one of the latest truncates.
type floor struct {
	Source uint64 `json:"source"` // a digest
	moment
	Emitted int64 `json:"emitted"`
	// Intended marks the truncate of the open intent. The batch dropped whatever came late from before it, and so
	// must its replay, which meets those changes first.
	Intended bool `json:"intended,omitempty"`
}

type metadata struct {
	Format  int    `json:"lakesink"`
	TopicID string `json:"topicId"`
	partitionState
	Topic topicState `json:"topic,omitzero"`
}

// committed is a partition's entry in the consumer group's offsets. A negative offset means that it has none.
type committed struct {
	offset   int64
	epoch    int32
	metadata string
}

func (c checkpoint) encode() ([]committed, error) {
	entries := make([]committed, len(c.partitions))
	for i, p := range c.partitions {
		m := metadata{Format: metadataFormat, TopicID: c.topicID, partitionState: p}
		if m.Last.Many {
			m.Last.Digests = nil
		}
		if i == 0 {
			m.Topic = c.topicState
		}
		text, err := json.Marshal(m)
		if err != nil {
			return nil, err
		}
		entries[i] = committed{p.offset, p.epoch, string(text)}
	}
	return entries, nil
}

// decodeCheckpoint reads a topic's offsets. If any comes from another program, or from a reset, then what we
// remembered no longer describes them: the checkpoint has the offsets alone, and no topic id.
func decodeCheckpoint(entries []committed) (checkpoint, error) {
	c := checkpoint{partitions: make([]partitionState, len(entries))}
	foreign := false
	for i, entry := range entries {
		var version struct {
			Format int `json:"lakesink"`
		}
		var m metadata
		switch {
		case entry.offset < 0:
		case json.Unmarshal([]byte(entry.metadata), &version) != nil || version.Format < 1:
			foreign = true
		case version.Format > metadataFormat:
			return c, fmt.Errorf("partition %d: its offset was committed by a later lakesink, in format %d; upgrade this worker", i, version.Format)
		default:
			if err := json.Unmarshal([]byte(entry.metadata), &m); err != nil {
				return c, fmt.Errorf("partition %d: the metadata of its offset is damaged: %w; reset the topic's offsets to where they are", i, err)
			}
			if c.topicID = m.TopicID; i == 0 {
				c.topicState = m.Topic
			}
		}
		c.partitions[i] = m.partitionState
		c.partitions[i].offset, c.partitions[i].epoch = entry.offset, entry.epoch
	}
	if foreign {
		c = checkpoint{partitions: c.partitions}
		for i, p := range c.partitions {
			c.partitions[i] = partitionState{offset: p.offset, epoch: p.epoch}
		}
	}
	return c, nil
}

func (c checkpoint) clone() checkpoint {
	c.partitions = slices.Clone(c.partitions)
	for i := range c.partitions {
		c.partitions[i] = c.partitions[i].clone()
	}
	c.Floors, c.Snapshots = slices.Clone(c.Floors), slices.Clone(c.Snapshots)
	return c
}

func (p *partitionState) clone() partitionState {
	c := *p
	c.Deleted, c.Last.Digests = slices.Clone(p.Deleted), slices.Clone(p.Last.Digests)
	return c
}

// notPlain matches what would take more than a byte in JSON.
var notPlain = regexp.MustCompile(`[^\w.-]`)

// intending returns c with the intent to apply the records up to those of end. An intent that is open already
// is not forgotten: its records may be in a table.
func (c checkpoint) intending(end checkpoint, table, file string) checkpoint {
	c, table = c.clone(), fmt.Sprintf("%.40s", notPlain.ReplaceAllString(table, "_"))
	for i := range c.partitions {
		p := &c.partitions[i]
		next := intent{End: end.partitions[i].offset, Table: table, File: file}
		if until := p.furthestEnd(); until > next.End {
			next.Until = until
		}
		p.Intent = &next
	}
	before := c.Floors
	c.Floors = slices.Clone(end.Floors)
	for i, f := range c.Floors {
		c.Floors[i].Intended = f.Intended || !slices.Contains(before, f)
	}
	return c
}

// settle closes the open intent if the offsets have reached its end, and opens the longer one behind it, if any.
func (c *checkpoint) settle() {
	if c.short() {
		return
	}
	longer := slices.ContainsFunc(c.partitions, func(p partitionState) bool { return p.furthestEnd() > p.offset })
	for i := range c.partitions {
		p := &c.partitions[i]
		end := p.furthestEnd()
		if p.Intent = nil; longer {
			p.Intent = &intent{End: end}
		}
	}
}

func (p *partitionState) furthestEnd() int64 {
	if p.Intent == nil {
		return p.offset
	}
	return max(p.intendedEnd(), p.Intent.Until)
}

func (p *partitionState) intendedEnd() int64 {
	if p.Intent == nil {
		return p.offset
	}
	return max(p.offset, p.Intent.End)
}

func (c checkpoint) hasIntent() bool {
	return slices.ContainsFunc(c.partitions, func(p partitionState) bool { return p.Intent != nil })
}

// rewinding reports whether some records are still to be read again.
func (c checkpoint) rewinding() bool {
	return slices.ContainsFunc(c.partitions, func(p partitionState) bool { return p.offset < p.Seen })
}

// short reports whether some partition has yet to reach the end of the open intent.
func (c checkpoint) short() bool {
	return slices.ContainsFunc(c.partitions, func(p partitionState) bool { return p.offset < p.intendedEnd() })
}

func (c checkpoint) offsets() map[int32]int64 {
	offsets := make(map[int32]int64, len(c.partitions))
	for i, p := range c.partitions {
		offsets[int32(i)] = p.offset
	}
	return offsets
}

func (c checkpoint) offsetList() []int64 {
	offsets := make([]int64, len(c.partitions))
	for i, p := range c.partitions {
		offsets[i] = p.offset
	}
	return offsets
}

// eventsID is what append and history tables record as the topic's id. An offset names one event within it.
func (c checkpoint) eventsID() string {
	if c.Era == 0 {
		return c.topicID
	}
	return fmt.Sprintf("%s.%d", c.topicID, c.Era)
}
