package fingerprint

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/internal/mark"
	"github.com/lakesink/lakesink/internal/policy"
	"github.com/lakesink/lakesink/schema"
)

// Step is a table's source from one look to the next.
type Step struct {
	Was   *Fingerprint
	Now   *Look    // nil if the table is gone
	Clock int64    // the database's, in microseconds, after the look
	Known []string // the source's columns as the table last saw them
	// Former are those that it saw earlier, as the events may be ahead of the looks.
	Former []string
	// OnlyEmptyFiles says that all that has changed in the files is that some were added, which are empty.
	OnlyEmptyFiles bool
}

// Take returns the fingerprint to store, and the reasons to mark the table with in the same statement.
func (s Step) Take() (*Fingerprint, []mark.Reason) {
	if s.Now == nil {
		next := *s.Was
		next.Gone = true
		if s.Was.Gone {
			return &next, nil
		}
		return &next, []mark.Reason{mark.New(mark.Recreated, nil, "the source no longer has its table, which was dropped or renamed")}
	}
	next := s.next()
	if s.Was.Gone {
		return next, []mark.Reason{mark.New(mark.Recreated, nil, "the source has a table of this name again")}
	}
	if change := s.silentChange(); change != "" {
		return next, []mark.Reason{mark.New(mark.Altered, nil, "%s, which sends no events", change)}
	}
	return next, nil
}

// remade reports whether PostgreSQL's table is another one, whose numbers of columns say nothing.
func (s Step) remade() bool { return s.Now.Engine == "postgres" && s.Was.ID != s.Now.ID }

// earlier returns what a column was at the look before, or nil.
func (s Step) earlier(a Attribute) *Column {
	if a.Number == 0 || s.remade() {
		return s.Was.named(a.Name)
	}
	return find(s.Was.Columns, func(c Column) bool { return c.Number == a.Number })
}

func (s Step) next() *Fingerprint {
	was, next := s.Was, Of(s.Now)
	if next.Files == "" {
		next.Files, next.Newest = was.Files, was.Newest
	}
	next.Changed, next.Rekeyed = was.Changed, was.Rekeyed || !slices.Equal(was.Key, next.Key) && !s.sameKeyRenamed()
	// Without numbers, a new column may be one that the events leave out on purpose, under another name.
	hiddenIsGone := false
	for _, c := range was.Columns {
		if next.named(c.Name) == nil {
			hiddenIsGone = hiddenIsGone || !s.sent(&c) && (c.Number == 0 || s.remade())
			next.Dropped = append(next.Dropped, c.Name)
		}
	}
	next.Dropped = slices.DeleteFunc(append(next.Dropped, was.Dropped...), func(name string) bool {
		return next.named(name) != nil || !policy.ContainsName(s.Known, name)
	})
	for i, a := range s.Now.Columns {
		c, before := &next.Columns[i], s.earlier(a)
		if before == nil {
			c.New = !a.Generated && !hiddenIsGone && !s.filtered()
			continue
		}
		c.New, c.Former = before.New, before.Former
		c.Retyped = before.Retyped || !s.Now.deltaType(before.Type).Equal(s.Now.deltaType(a.Type))
		if before.Name != a.Name {
			c.New = s.sent(before)
			if c.Former == "" || policy.ContainsName(s.Known, before.Name) {
				c.Former = before.Name
			}
		}
	}
	if len(was.Columns) == 0 { // it was gone from the first look on
		return next.Followed()
	}
	if !s.sameColumns() {
		next.Changed = s.Clock
	}
	return next
}

// filtered reports whether Debezium leaves out some of the table's columns, so that it may be meant to leave out a new one too.
func (s Step) filtered() bool {
	return slices.ContainsFunc(s.Now.Columns, func(a Attribute) bool {
		before := s.earlier(a)
		return before != nil && !a.Generated && !s.sent(before) && !policy.ContainsName(s.Known, a.Name)
	})
}

// sent reports whether the events have had a column, or are expected to.
func (s Step) sent(c *Column) bool {
	return c.New || policy.ContainsName(s.Known, c.Name) || policy.ContainsName(s.Former, c.Name)
}

func (s Step) sameKeyRenamed() bool {
	return slices.EqualFunc(s.Was.Key, s.Now.Key, func(was, now string) bool {
		a := s.Now.named(now)
		return a != nil && s.earlier(*a) != nil && s.earlier(*a).Name == was
	})
}

func (s Step) sameColumns() bool {
	return slices.Equal(s.Was.Key, s.Now.Key) && slices.EqualFunc(s.Was.Columns, s.Now.Columns, func(c Column, a Attribute) bool {
		return c.Name == a.Name && c.Type == a.Type
	})
}

// silentChange describes what has happened that can change rows without events, if anything has.
func (s Step) silentChange() string {
	if s.remade() {
		return "the source table was made again, or another took its name"
	}
	furthest := -1
	for _, a := range s.Now.Columns {
		before, namesake := s.earlier(a), s.Was.named(a.Name)
		place := slices.IndexFunc(s.Was.Columns, func(c Column) bool { return before != nil && c.Name == before.Name })
		switch {
		case before != nil && before.Type != a.Type:
			return fmt.Sprintf("the source changed column %s from %s to %s", a.Name, before.Type, a.Type)
		case namesake != nil && namesake != before && (before == nil || before.Name != a.Name),
			policy.ContainsName(s.Was.Dropped, a.Name) && policy.ContainsName(s.Known, a.Name),
			before != nil && place < furthest:
			return fmt.Sprintf("the source's column %s has moved, or has taken the place of another", a.Name)
		case before == nil && a.Misleading:
			return fmt.Sprintf("the source added column %s, and gave older rows something other than its default", a.Name)
		}
		furthest = max(furthest, place)
	}
	files := digest(s.Now.Files)
	refiled := files != s.Was.Files && !s.OnlyEmptyFiles
	switch {
	case s.Now.Engine == "postgres" && refiled:
		return "the source table was rewritten or truncated, or a partition came or went"
	// In MySQL an ordinary change of columns may rebuild the table.
	case s.Now.Engine != "postgres" && s.sameColumns() && (s.Was.ID != s.Now.ID || refiled && files != "" && s.Was.Files != ""):
		return "the source table was made again, truncated, or altered in a way that its columns do not show"
	default:
		return ""
	}
}

func (l *Look) deltaType(name string) schema.Type {
	return schema.DefaultType(schema.DatabaseType{Engine: l.Engine, Name: name})
}

func (l *Look) column(a Attribute) schema.Column {
	return schema.Column{Name: a.Name, Type: l.deltaType(cmp.Or(a.Base, a.Type)), Optional: a.Optional}
}

// IsSignalTable reports whether a table has the columns of the one through which Debezium takes signals.
func IsSignalTable(columns []schema.Column) bool {
	return slices.EqualFunc(columns, []string{"id", "type", "data"}, func(c schema.Column, name string) bool {
		return strings.EqualFold(c.Name, name) && c.Type.Kind == schema.String
	})
}
