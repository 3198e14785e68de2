package diff

import (
	"context"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/processor"
	"github.com/lakesink/lakesink/schema"
)

// propCreated is set on a table that has had no rows but those of its topics.
const propCreated = "lakesink.created"

// witness asks a topic about keys in which a database and its copy differ.
type witness struct{ *comparison }

// agrees reports whether the applied part of the topic leaves every one of some keys as the source has it. The target
// alone is then wrong, and a repair writes just what the next changes expect to find, however late they come.
func (w witness) agrees(ctx context.Context, states *pile, at *processor.Progress) (bool, error) {
	f, err := newFold(w.link, w.store)
	if err != nil {
		return false, err
	}
	defer removeFile(f.file)
	if err := f.advance(ctx, at, w.meter); err != nil {
		return false, ctx.Err() // a topic that cannot be folded is no witness
	}
	rows := w.store.pile()
	defer rows.discard()
	places := mapped(w.pairs, func(p pair) int {
		return slices.IndexFunc(f.columns, func(c schema.Column) bool { return strings.EqualFold(c.Name, p.target.Name) })
	})
	var row schema.Row
	for _, doubted := range []bool{false, true} {
		err := f.each(ctx, doubted, func(cells []schema.Cell) error {
			key, known := w.keyOf(f.columns, cells)
			if row = row[:0]; !known {
				return nil
			}
			for i, at := range places {
				cell := f.unsentAt(at)
				if doubted {
					cell.State = schema.Unchanged
				} else if at >= 0 && at < len(cells) && cells[at].State != schema.Absent {
					cell = cells[at]
				}
				cell.Value = asStored(cell.Value, w.pairs[i].target.kind)
				row = appendCell(row, cell)
			}
			return rows.add(key, row)
		})
		if err != nil {
			return false, err
		}
	}

	// That a key has no row takes a topic that has seen every key.
	seenAll := slices.Max(at.Starts) == 0 && f.bad == 0 && (f.whole || w.target.lake.Properties[propCreated] == "true")
	agreed := true
	err = join(ctx, []*pile{states, rows}, func(_ []byte, m []match) error {
		if m[0].count > 0 {
			source := decodeState(m[0].value).source
			agreed = agreed && source.count == m[1].count && (source.count > 0 || seenAll) && w.sameRow(source.value, m[1].value)
		}
		return nil
	})
	return agreed, err
}

func (w witness) sameRow(source, topic schema.Row) bool {
	theirs := topic.Cells(nil)
	for i, cell := range source.Cells(nil) {
		if !w.pairs[i].equal(cell, theirs[i], Tolerance{}) {
			return false
		}
	}
	return true
}
