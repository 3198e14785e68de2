package export

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/internal/databricks"
)

func (s *source) checkKeys() error {
	switch {
	case len(s.keys) > 0:
	case s.spec.Mode == Changes:
		return fmt.Errorf("it has no primary key, and changes need one: name its columns in %s", s.option("key"))
	default:
		s.warn("it has no primary key, so its records have no keys; name some in %s", s.option("key"))
	}
	return nil
}

// checkUnique stops a plan whose key, which Databricks does not enforce, has several rows. Whoever reads the topic by
// key would keep one of them, and lose that too when another is deleted.
func (s *source) checkUnique(ctx context.Context, from Position) error {
	unknown := slices.ContainsFunc(s.keys, func(name string) bool { _, ok := s.column(name); return !ok })
	if len(s.keys) == 0 || unknown && s.plain && s.spec.Query == "" { // which is refused at the first record
		return nil
	}
	names := make([]string, len(s.keys))
	for i, name := range s.keys {
		names[i] = databricks.Ident(name).String()
	}
	keys, selected := strings.Join(names, ", "), s.selected // a key can be one of its expressions
	if s.plain {
		selected = keys
	}
	rows := fmt.Sprintf("(SELECT %s FROM %s%s) AS e", selected, s.from(s.plan.Version), s.where())
	sql := fmt.Sprintf("SELECT count(*) FROM (SELECT 1 AS one FROM %s GROUP BY %s HAVING count(*) > 1) AS repeated", rows, keys)
	problem, way := "has", ""
	if s.plan.Kind == changesKind {
		// Each changed key's rows are counted at every version, backwards from the last, since a repeat that has been
		// mended is still in the feed.
		feed := fmt.Sprintf("(SELECT %s, _change_type AS _kind, _commit_version AS _version FROM %s%s) AS f", selected, s.feed(*from.Version+1, *s.plan.Version), s.where())
		sql = fmt.Sprintf("SELECT count(*) FROM (SELECT 1 AS one FROM (SELECT %s, sum(_rows) OVER (PARTITION BY %[1]s ORDER BY _at DESC) AS _copies FROM ("+
			"SELECT %[1]s, CAST(%[2]d AS BIGINT) AS _at, 1 AS _rows FROM %[3]s WHERE %[4]s IS NULL OR %[4]s IN (SELECT %[4]s FROM %[5]s) UNION ALL "+
			"SELECT %[1]s, _version - 1, CASE WHEN _kind IN ('insert', 'update_postimage') THEN -1 ELSE 1 END FROM %[5]s"+
			") AS u) AS w WHERE _copies > 1 GROUP BY %[1]s) AS repeated", keys, *s.plan.Version, rows, names[0], feed)
		problem, way = fmt.Sprintf("has had, since version %d,", *from.Version), "; then "+s.resetAdvice()
	}
	var repeated int64
	if err := s.scan(ctx, sql, func(row []string, _ int64) { repeated = number(row[0]) }); err != nil {
		return fmt.Errorf("check that the key (%s) is unique: %w", strings.Join(s.keys, ", "), err)
	}
	if repeated > 0 {
		return fmt.Errorf("it %s several rows for %d of the values of its key (%s), and a topic keeps one row for a key. Nothing was sent: "+
			"remove the repeats, or name columns that are unique together in %s%s", problem, repeated, strings.Join(s.keys, ", "), s.option("key"), way)
	}
	return nil
}
