package warehouse

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/lakesink/lakesink/internal/catalog"
	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/sink/batch"
)

// The classes of error for a row that breaks a constraint.
const (
	breaksCheck   = "DELTA_VIOLATE_CONSTRAINT_WITH_VALUES"
	breaksNotNull = "DELTA_NOT_NULL_CONSTRAINT_VIOLATED"
)

// rule is a condition that a table has for each row.
type rule struct {
	Condition string // SQL
	Gaps      []int  // the columns that it may read, and in which some row has a gap
	broken    error
}

// blame adds to a constraint's refusal the records that break one, as Delta names only some values of the first. If they
// cannot be found, the caller can still narrow them down by halves.
func (l *load) blame(ctx context.Context, refusal error) error {
	e, ok := errors.AsType[*databricks.Error](refusal)
	if rows, _ := l.part.Rows.Count(); !ok || e.Class != breaksCheck && e.Class != breaksNotNull || rows < 2 || l.part.Topic.Repair {
		return refusal
	}
	rows, err := l.findRejected(ctx)
	if err != nil {
		l.store.warehouse.options.Log.Debug("the rows that break a constraint are not known", "table", l.part.Table.String(), "error", err)
	}
	return &batch.Rejection{Err: refusal, Rows: rows}
}

func (l *load) findRejected(ctx context.Context) (rows []batch.RejectedRow, _ error) {
	table, err := l.store.Describe(ctx, l.part.Table)
	if table == nil {
		return nil, err
	}
	l.placed, l.relation = true, ""
	if _, err := l.Stage(ctx); err != nil {
		return nil, err
	}
	s := l.statement()
	if s.Rules = s.rulesOf(table); len(s.Rules) == 0 {
		return nil, nil
	}
	result, err := l.store.run(ctx, reads, l.part.Table, s.render("find rejected"))
	if err != nil {
		return nil, err
	}
	for _, cells := range result.Rows {
		var n [3]int64 // the partition, the offset and the rule
		for i := range n {
			if i >= len(cells) || cells[i] == nil {
				return nil, errors.New("the warehouse returned no place for a row")
			}
			if n[i], err = strconv.ParseInt(*cells[i], 10, 64); err != nil {
				return nil, err
			}
		}
		rows = append(rows, batch.RejectedRow{Partition: int32(n[0]), Offset: n[1], Err: s.Rules[n[2]].broken})
	}
	return rows, nil
}

// rulesOf returns a table's constraints, but for those that may read a column which the part does not set.
func (s *statement) rulesOf(table *catalog.Table) (rules []rule) {
	add := func(condition string, reads func(column string) bool, class, constraint string) {
		r := rule{Condition: condition, broken: fmt.Errorf("%s: [%s] the row breaks %s", s.part.Table, class, constraint)}
		for _, stored := range table.Columns {
			i := slices.IndexFunc(s.Columns, func(c column) bool { return strings.EqualFold(string(c.Name), stored.Name) })
			switch {
			case !reads(stored.Name):
			case i < 0:
				return
			case s.Columns[i].Gaps:
				r.Gaps = append(r.Gaps, s.Columns[i].N)
			}
		}
		rules = append(rules, r)
	}
	for _, c := range table.Columns {
		if !c.Nullable {
			add(databricks.Ident(c.Name).String()+" IS NOT NULL", func(name string) bool { return name == c.Name },
				breaksNotNull, "the NOT NULL constraint of column "+c.Name)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(table.Properties)) {
		condition := table.Properties[key]
		if name, ok := strings.CutPrefix(key, "delta.constraints."); ok && !catalog.IsRedacted(condition) {
			add(condition, func(column string) bool { return mentions(condition, column) },
				breaksCheck, fmt.Sprintf("the CHECK constraint %s (%s)", name, condition))
		}
	}
	return rules
}

// mentions reports whether SQL may name a column.
func mentions(sql, column string) bool {
	name := regexp.QuoteMeta(strings.ReplaceAll(column, "`", "``"))
	return regexp.MustCompile(`(?i)(^|\W)` + name + `(\W|$)`).MatchString(sql)
}
