package sink

import (
	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/internal/mark"
	"github.com/lakesink/lakesink/schema"
)

// part is one table's share of a batch.
type part struct {
	fold
	name   databricks.Name
	source string
	shared bool
	last   map[int32]int64 // the last offset of each partition
	chars  int             // about the length of its rows as literals
	closed bool            // it takes no more events

	// mayExist is false only while each row is sure to have a key that the table lacks.
	mayExist bool

	clearedAt int64
	only      []string // conditions that confine the clearing to one source's rows
	// onlyIsGuess says that no event has shown those conditions to be right.
	onlyIsGuess bool
	truncate    *truncation

	schema   *sourceSchema
	changes        // to the table, before the rows
	rebuilds bool  // it begins to apply all the records that its topic ever had
	mixed    bool  // it has rows from before those changes
	emitted  int64 // when its first event was
	confirms bool  // its events show that the defaults which older rows were given are real
	// mayLose says that a placeholder with no row behind it is a lost value, and neverNull that none stands for NULL.
	mayLose, neverNull bool

	bulk                    bool // it opens with a snapshot row
	hooksBefore, hooksAfter []string
	assumesNew              bool   // it was built for a table that did not exist
	ends                    bool   // it has the last row of a snapshot
	keyFile                 string // where its keys go, for a later sweep
	ended                   *endedSnapshot

	file       string // the staged rows
	relation   string // how a statement reads them; empty until they are staged
	keysStaged bool
	pieces     int
	sent       bool // a statement for its rows may have committed
	done       bool
}

// partFor returns the table's part, with room for r and with the layout that r was shaped for.
func (b *Batch) partFor(t *target, e *Event, r *row) (*part, error) {
	p := b.find(t.name)
	if p == nil {
		p = &part{name: t.name, last: map[int32]int64{}, pieces: 1, bulk: inSnapshot(e), clearedAt: noTime, mayExist: b.repeat, emitted: e.Emitted}
		p.mode, p.spool.dir = b.feed.topic.Mode, b.feed.sink.spoolDir
		b.parts = append(b.parts, p)
	}
	if p.ends && b.repeat {
		b.reopen(p)
	}
	// A new column is filled in the stored rows, so those from before it must be stored first.
	if p.closed || p.spool.count > 0 && (len(t.pending.fills) > 0 || p.layout != t.layout && !t.layout.extends(p.layout)) {
		return nil, ErrCut
	}
	if b.feed.sink.area == nil {
		chars := literalLength(t.layout, r)
		if p.spool.count > 0 && (int(p.spool.count) >= b.feed.sink.connector.LiteralRows || p.chars+chars > maxLiteralChars) {
			return nil, ErrCut
		}
		p.chars += chars
	}
	if p.layout != t.layout {
		p.setLayout(t.layout)
	}
	return p, nil
}

func (b *Batch) find(table databricks.Name) *part {
	for _, p := range b.parts {
		if p.name == table {
			return p
		}
	}
	return nil
}

func (p *part) empty() bool { return p.spool.count == 0 && !p.cleared }

func (p *part) doubt(reasons ...mark.Reason) {
	p.doubts = p.doubts.With(withRemedy(p.mode, reasons)...)
}

// literalLength is at least about the length of a row as literals.
func literalLength(l *layout, r *row) int {
	n := 0
	for i, c := range r.cells {
		if n += len(", NULL, NULL"); c.State == schema.Present {
			n += len(literal(stagedType(l.columns[i].typ), c.Value))
		}
	}
	return n
}
