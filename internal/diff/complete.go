package diff

import (
	"context"
	"errors"
	"slices"

	"github.com/lakesink/lakesink/internal/mark"
)

// MarkComplete clears the marks and the dead letters of each topic whose tables have all been proven equal to their
// database. The report says what became of each: a failure takes nothing from the comparison.
func (r *Result) MarkComplete(ctx context.Context, steering Steering) {
	done := map[*link]bool{}
	for _, c := range r.comparisons {
		t, l := c.report, c.link
		// What a repair has mended may be in the table's history, where it would be found later.
		if l == nil || len(t.Incomplete) == 0 && l.first.DeadLetters == 0 && t.Verdict != Repaired || !t.fromOrigin {
			continue
		}
		marked := len(t.Incomplete) > 0 || l.first.DeadLetters > 0
		ofTopic := slices.DeleteFunc(slices.Clone(r.comparisons), func(other *comparison) bool { return other.report.Topic != t.Topic })
		if slices.ContainsFunc(ofTopic, func(other *comparison) bool { return !other.proves() }) {
			if marked {
				c.note("The table stays marked: clearing that takes every row and column of all its topic's tables to be equal to the database's.")
			}
			continue
		}
		var err error
		if !done[ofTopic[0].link] {
			err = complete(ctx, c, steering)
		}
		switch done[ofTopic[0].link] = err == nil; {
		case err != nil:
			c.note("The table could not be marked complete: %v. Run lakesink mark-complete, if nothing has happened to it since.", err)
		case marked:
			c.note("The table is now marked complete.")
		}
	}
}

// proves reports whether the target is known to lack nothing that its topic should have brought, whatever its marks say.
func (c *comparison) proves() bool {
	t := c.report
	return t.ProvenEqual && (c.opts.WholeConnector() || c.link.sole) &&
		!slices.ContainsFunc(t.Incomplete, func(r mark.Reason) bool { return r.Since.After(t.Began) || r.Cause == mark.Rewinding })
}

func complete(ctx context.Context, c *comparison, steering Steering) error {
	l := c.link
	switch now, err := c.progress(ctx); {
	case err != nil:
		return err
	case now.DeadLetters != l.first.DeadLetters || now.Incomplete != l.first.Incomplete && now.Incomplete != "":
		return errors.New("records were lost or set aside meanwhile")
	case now.Running:
		return steering.MarkComplete(ctx, l.connector.Name, l.topic.Name)
	default:
		return l.audit.MarkComplete(ctx)
	}
}
