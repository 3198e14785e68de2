package export

import (
	"context"
	"fmt"

	"github.com/lakesink/lakesink/internal/databricks"
)

// feedColumns is how many columns the change data feed adds at the end of a row: type, version and time.
const feedColumns = 3

// planChanges plans the versions after one. A part is whole versions, so it never splits a commit.
func (s *source) planChanges(ctx context.Context, after int64) (bool, error) {
	p := &s.plan
	p.Kind = changesKind
	const glance = 100
	s.statements.Add(1)
	oldest, latest, err := s.client.Versions(ctx, s.spec.Table, glance)
	if err == nil && oldest > after+1 {
		s.statements.Add(1)
		oldest, latest, err = s.client.Versions(ctx, s.spec.Table, 2*(latest-after)+glance)
	}
	switch {
	case err != nil || latest == after:
		return false, err
	case latest < after:
		return false, fmt.Errorf("its saved position is version %d, but its latest is %d, so it is not the same table: %s", after, latest, s.resetAdvice())
	case oldest > after+1:
		return false, errLogGone
	}

	p.Version = &latest
	var inPart int64
	counts := "SELECT _commit_version, count(*) FROM " + s.feed(after+1, latest) + s.where() + " GROUP BY 1 ORDER BY 1"
	err = s.scan(ctx, counts, func(row []string, _ int64) {
		rows := number(row[1])
		if inPart > 0 && inPart+rows > int64(s.opts.QueryRows) && len(p.Bounds) < maxParts {
			p.Bounds, inPart = append(p.Bounds, row[0]), 0
		}
		inPart, p.Expected = inPart+rows, p.Expected+rows
	})
	return p.Expected > 0, err
}

func (s *source) feed(first, last int64) string {
	return fmt.Sprintf("table_changes(%s, %d, %d)", databricks.Quote(s.spec.Table.SQL()), first, last)
}

// changesSQL puts what a commit removed of a key just before what it added.
func (s *source) changesSQL(after int64, i int) string {
	first, last := after+1, *s.plan.Version
	if i > 0 {
		first = number(s.plan.Bounds[i-1])
	}
	if i < len(s.plan.Bounds) {
		last = number(s.plan.Bounds[i]) - 1
	}
	selected, order := s.selected, "_commit_version"
	if selected != "*" {
		selected += ", _change_type, _commit_version, _commit_timestamp"
	}
	for _, key := range s.keys {
		order += ", " + databricks.Ident(key).String()
	}
	return fmt.Sprintf("SELECT %s FROM %s%s ORDER BY %s, _change_type IN ('insert', 'update_postimage')", selected, s.feed(first, last), s.where(), order)
}
