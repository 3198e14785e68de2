package sink

import (
	"context"
	"fmt"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/internal/mark"
	"github.com/lakesink/lakesink/schema"
)

// This file holds a table against what the events say of it. An update or a delete speaks of a row that is there, and
// an insert of a key that is free, so the counts of a MERGE show a table that has drifted, at no cost.

// presence is what the events prove of a key's row, just before a change.
type presence uint8

const (
	unknown presence = iota
	present
	absent
)

// presenceBefore is unknown wherever a setting, or a repeat, could explain a table that differs.
func (f planner) presenceBefore(t *target, e *Event) presence {
	switch {
	case e.Op == schema.Read && e.Initial && e.Run != "" && !e.Doubled && !e.Again && t.created() && f.shared(t):
		return absent // the source's first snapshot, so another's row would be overwritten
	case !e.Sure || e.Upsert || !f.appliesAll:
		return unknown
	case e.Op == schema.Update, e.Op == schema.Delete:
		return present
	case e.Op == schema.Insert:
		return f.presenceOfNewKey()
	default:
		return unknown
	}
}

func (f planner) presenceOfNewKey() presence {
	if f.topic.Replace == "off" {
		return unknown // rows that the source lacks are kept on purpose
	}
	return absent
}

// expect counts a key that is new to the batch.
func (t *tally) expect(p presence) {
	switch p {
	case present:
		t.mustFind++
	case unknown:
		t.mayFind++
	}
}

// counts is what statements say they did.
type counts struct {
	inserted, updated, deleted int64
	unknown                    bool // the warehouse no longer had a result
}

func (c *counts) add(r *databricks.Result) {
	inserted, ok := r.Count("num_inserted_rows")
	updated, _ := r.Count("num_updated_rows")
	deleted, _ := r.Count("num_deleted_rows")
	*c = counts{c.inserted + inserted, c.updated + updated, c.deleted + deleted, c.unknown || !ok}
}

// check compares what was written with what was staged, and adds to the part's doubts. repeated says that the rows may
// have been applied before. A file can be read as empty without any error.
func (b *Batch) check(ctx context.Context, p *part, c counts, repeated bool) error {
	f := b.feed
	// Where rows are added by offset, a repeat adds none, so the staged count is only an upper bound.
	byOffset, found := p.mode == config.Append || p.mode == config.History, c.updated+c.deleted
	switch {
	case c.unknown:
	case c.inserted > p.upserts, !byOffset && c.inserted+c.updated < p.upserts:
		return fmt.Errorf("%d rows were staged, but the warehouse inserted %d and updated %d, so the offsets stay where they are. "+
			"Check for a row filter on the table, and that the warehouse can read the staging area", p.upserts, c.inserted, c.updated)
	case byOffset && c.inserted < p.upserts:
		f.log.Info("some events were in the table already", "table", p.name.String(), "events", p.upserts-c.inserted)
	case p.cleared && p.onlyIsGuess && found == 0 && !repeated:
		p.doubt(mark.New(mark.Unswept, nil, "a truncate found no rows where %s, so its source's rows may be left", and(p.only...)))
	case p.cleared || p.mode == config.Append:
	case !byOffset && c.inserted+found > p.rows:
		p.doubt(mark.New(mark.Duplicates, nil, "some keys have more than one row"))
	case repeated:
	case found < p.mustFind:
		p.doubt(missingRows(p.mustFind - found))
	case found > p.mustFind+p.mayFind && p.mode != config.SoftDelete: // there a new row can take the place of a deleted one
		p.doubt(overwrittenRows(found - p.mustFind - p.mayFind))
	}

	// A placeholder can only be lost where a row that the events speak of was not found, so look only then. After a
	// repeat the rows are there either way, but PostgreSQL's placeholder never stands for NULL.
	if !p.placeholders || !p.mayLose || !c.unknown && found == p.stored && (!repeated || !p.neverNull) {
		return nil
	}
	s := b.statement(p)
	result, err := f.query(ctx, p.name, s.countUnresolved())
	if err != nil {
		return err
	}
	for _, i := range s.written() {
		if n, _ := result.Count(fmt.Sprint("lost", i)); n > 0 {
			p.doubt(lostValues(p.layout.columns[i].name))
		}
	}
	return nil
}

// findings are the doubts that the part's own events raise.
func (p *part) findings() (doubts []mark.Reason) {
	if p.orphans > 0 {
		doubts = append(doubts, missingRows(p.orphans))
	}
	if p.overwritten > 0 {
		doubts = append(doubts, overwrittenRows(p.overwritten))
	}
	if p.tangled {
		doubts = append(doubts, mark.New(mark.Shifted, nil, "a transaction changed a row while another had its key, and the events do not say which is which"))
	}
	for i, lost := range p.unresolved {
		if lost && p.mayLose {
			doubts = append(doubts, lostValues(p.layout.columns[i].name))
		}
	}
	return doubts
}

func missingRows(n int64) mark.Reason {
	return mark.New(mark.Missing, nil, "%d updates or deletes found no row, so other rows may be missing or left over: the topic may not begin "+
		"with a snapshot, as when the source's table is renamed, or someone may have removed rows", n)
}

func overwrittenRows(n int64) mark.Reason {
	return mark.New(mark.Overwritten, nil, "%d inserts found a row under their key, so the table may have rows that the source does not: "+
		"the source's table may have been dropped and made again, or emptied without a truncate event, or the key may not be unique", n)
}

func lostValues(column string) mark.Reason {
	return mark.New(mark.Unchanged, []string{column},
		"a change left column %s out as unchanged, but the table had no row to take its value from, so it is NULL", column)
}
