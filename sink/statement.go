package sink

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/databricks"
)

// statement writes the SQL for a staged part. In it, t is the table, b the staged rows, o the stored row that a
// key change takes values from, and s the source of the MERGE.
type statement struct {
	*part
	added   *config.Columns // the names of the mode's columns
	topicID string
	start   map[int32]int64

	filter  []string // confines b to one piece
	clears  bool
	inserts bool // every key is new, so the table need not be read
}

func (b *Batch) statement(p *part) statement {
	return statement{part: p, added: &b.feed.topic.Columns, topicID: databricks.Quote(b.feed.opts.TopicID), start: b.start}
}

// writePiece returns the statement for one piece of the rows. The first to be sent does the part's clearing.
func (s statement) writePiece(piece int, first bool) string {
	if s.clears = s.cleared && first; s.pieces > 1 {
		s.filter = []string{fmt.Sprintf("b.piece %% %d = %d", s.pieces, piece)}
	}
	s.inserts = !s.mayExist && !s.cleared
	switch {
	case s.clears && s.mode == config.Mirror && s.only == nil && len(s.layout.columns) > 0:
		return s.overwrite()
	case s.rows == 0:
		return s.mergeInto(s.source(nil, nil), []string{"s.act < 0"}, s.removal(s.clearedAt))
	case s.mode == config.Append:
		return s.mergeEvents()
	case s.mode == config.History:
		return s.mergeVersions()
	default:
		return s.mergeRows()
	}
}

func (s statement) overwrite() string {
	var names, values []string
	for _, i := range s.written() {
		names, values = append(names, s.layout.columns[i].ident().String()), append(values, s.staged(i))
	}
	return fmt.Sprintf("INSERT OVERWRITE %s (%s)\nSELECT %s\nFROM %s AS b\nWHERE %s",
		s.name.SQL(), commas(names), commas(values), s.relation, and(append(s.filter, "b.act = 0")...))
}

// mergeRows keeps one row for each key: mirror and soft-delete.
func (s statement) mergeRows() string {
	var selects, joins []string
	var update, insert, mark assignments
	for _, i := range s.written() {
		name, value := s.layout.columns[i].ident(), fmt.Sprint("s.c", i)
		insert.set(name, value)
		if s.layout.columns[i].added && !s.layout.isKey(i) {
			mark.set(name, value)
		}
		switch {
		case !s.gaps[i]:
			selects = append(selects, fmt.Sprintf("%s AS c%d", s.staged(i), i))
		case s.carries():
			selects = append(selects, fmt.Sprintf("CASE WHEN b.f%d IS NULL THEN %s ELSE o.v%[1]d END AS c%[1]d", i, s.staged(i)),
				fmt.Sprintf("b.f%d IS NOT NULL AND o.found IS NULL AS keep%[1]d", i))
		default:
			selects = append(selects, fmt.Sprintf("%s AS c%d", s.staged(i), i), fmt.Sprintf("b.f%d IS NOT NULL AS keep%[1]d", i))
		}
		if s.gaps[i] {
			value = fmt.Sprintf("CASE WHEN s.keep%d THEN %s ELSE %s END", i, s.stored(i), value)
		}
		// An UPDATE must set something, so a table of nothing but its key sets that.
		if !s.layout.isKey(i) || len(s.written()) == len(s.layout.keys) {
			update.set(name, value)
		}
	}
	if s.carries() {
		joins = append(joins, s.joinOrigin())
	}

	arms := []string{"WHEN MATCHED AND s.act = 1 THEN DELETE"}
	if s.mode == config.SoftDelete {
		selects = append(selects, "timestamp_micros(b.began) AS began")
		for _, a := range []*assignments{&update, &insert, &mark} {
			a.set(databricks.Ident(s.added.Deleted), "s.act <> 0")
			a.set(databricks.Ident(s.added.OpTime), "s.began")
		}
		arms[0] = fmt.Sprintf("WHEN MATCHED AND %s THEN %s", and(append([]string{"s.act = 1"}, s.current()...)...), mark.update())
	}
	if s.inserts {
		return fmt.Sprintf("INSERT INTO %s (%s)\nSELECT %s\nFROM %s AS s", s.name.SQL(), commas(insert.names), commas(insert.values), s.source(selects, joins))
	}
	if s.upserts > 0 {
		arms = append(arms, "WHEN MATCHED AND s.act <> 1 THEN "+update.update(), "WHEN NOT MATCHED AND s.act <> 1 THEN "+insert.insert())
	}
	return s.mergeInto(s.source(selects, joins), s.onKey(), s.withClearing(arms)...)
}

// mergeEvents adds the events that an append table does not have yet.
func (s statement) mergeEvents() string {
	var selects []string
	var insert assignments
	for _, i := range s.written() {
		selects = append(selects, fmt.Sprintf("%s AS c%d", s.staged(i), i))
		insert.set(s.layout.columns[i].ident(), fmt.Sprint("s.c", i))
	}
	selects = append(selects, "b.op", "timestamp_micros(b.began) AS began", "b.part", "b.pos")
	insert.set(databricks.Ident(s.added.Op), "s.op")
	insert.set(databricks.Ident(s.added.OpTime), "s.began")
	s.setPlace(&insert)
	return s.mergeInto(s.source(selects, nil), []string{s.samePlace(), s.sinceStart(s.last)}, "WHEN NOT MATCHED THEN "+insert.insert())
}

// mergeVersions closes the versions from before the batch, and adds those that a history table does not have yet.
// A key's new versions begin no earlier than its stored ones end, whatever the source's clock said.
func (s statement) mergeVersions() string {
	var selects []string
	var insert assignments
	for _, i := range s.written() {
		value := s.staged(i)
		switch {
		case s.gaps[i] && s.carries():
			value = fmt.Sprintf("CASE WHEN b.f%d IS NULL THEN %s WHEN o.found IS NOT NULL THEN o.v%[1]d ELSE own.v%[1]d END", i, value)
		case s.gaps[i]:
			value = fmt.Sprintf("CASE WHEN b.f%d IS NULL THEN %s ELSE own.v%[1]d END", i, value)
		}
		selects = append(selects, fmt.Sprintf("%s AS c%d", value, i))
		insert.set(s.layout.columns[i].ident(), fmt.Sprint("s.c", i))
	}
	from, to := databricks.Ident(s.added.ValidFrom), databricks.Ident(s.added.ValidTo)
	selects = append(selects, "greatest(timestamp_micros(b.began), past.reach) AS began",
		"CASE WHEN b.ended IS NOT NULL THEN greatest(timestamp_micros(b.ended), past.reach) END AS ended", "b.part", "b.pos")
	insert.set(from, "s.began")
	insert.set(to, "s.ended")
	s.setPlace(&insert)

	var keys []string
	for _, i := range s.layout.keys {
		keys = append(keys, s.stored(i))
	}
	joins := []string{fmt.Sprintf("LEFT JOIN (SELECT %s, max(coalesce(t.%s, t.%s)) AS reach FROM %s AS t WHERE %s GROUP BY %s) AS past ON %s",
		commas(s.storedKeys()), to, from, s.name.SQL(), and(append(s.keyBounds(), s.beforeBatch())...), commas(keys), s.joinKey("past", false))}
	if slices.Contains(s.gaps, true) {
		joins = append(joins, fmt.Sprintf("LEFT JOIN %s AS own ON %s", s.currentRows(), s.joinKey("own", false)))
	}
	if s.carries() {
		joins = append(joins, s.joinOrigin())
	}

	closeAt := "s.began"
	if s.cleared {
		closeAt = fmt.Sprintf("greatest(%s, t.%s)", instant(s.clearedAt), from)
	}
	on := append(s.onKey(), fmt.Sprintf("((s.act = 1 AND %s) OR (s.act = 0 AND %s))", and(s.current()...), s.samePlace()))
	arms := []string{fmt.Sprintf("WHEN MATCHED AND s.act = 1 THEN UPDATE SET %s = %s", to, closeAt)}
	if s.upserts > 0 {
		// After a rewind, a version that is there already may be one that this batch goes on to end.
		arms = append(arms,
			fmt.Sprintf("WHEN MATCHED AND t.%s IS NULL AND s.ended IS NOT NULL THEN UPDATE SET %[1]s = greatest(s.ended, t.%s)", to, from),
			"WHEN NOT MATCHED AND s.act = 0 THEN "+insert.insert())
	}
	return s.mergeInto(s.source(selects, joins), on, s.withClearing(arms)...)
}

// countUnresolved counts, for each column, the rows that were written with NULL where their event had a placeholder.
func (s statement) countUnresolved() string {
	var selects, lost []string
	for _, i := range s.written() {
		if s.layout.isKey(i) {
			selects = append(selects, fmt.Sprintf("%s AS c%d", s.staged(i), i))
		} else if s.gaps[i] {
			selects = append(selects, fmt.Sprint("b.f", i))
			lost = append(lost, fmt.Sprintf("count(CASE WHEN s.f%d = %d AND %s IS NULL THEN 1 END) AS lost%[1]d", i, flagPlaceholder, s.stored(i)))
		}
	}
	on := s.onKey()
	if s.mode == config.History {
		selects, on = append(selects, "b.part", "b.pos"), append(on, s.samePlace())
	}
	return fmt.Sprintf("SELECT %s\nFROM %s AS t\nJOIN %s AS s ON %s", commas(lost), s.name.SQL(), s.source(selects, nil), and(on...))
}

// fillColumn gives a new column its value in the stored rows. It reads the part's file only so that a fence stops it:
// landing late, it would fill the rows in which the source has put NULL since.
func (s statement) fillColumn(f fill) string {
	on, value := append([]string{"s.n >= 0"}, s.live()...), cellSQL(f.column.typ, f.value)
	if f.from != "" {
		on, value = on[:1], "t."+databricks.Ident(f.from).String()
	}
	if !f.overwrite {
		on = append(on, fmt.Sprintf("t.%s IS NULL", f.column.ident()))
	}
	return s.mergeInto("(SELECT count(*) AS n FROM "+s.relation+" AS b)", on, fmt.Sprintf("WHEN MATCHED THEN UPDATE SET %s = %s", f.column.ident(), value))
}

func (s statement) withClearing(arms []string) []string {
	if s.clears {
		return append(arms, s.removal(s.clearedAt))
	}
	return arms
}

// removal is the arm that ends the current rows which the source does not have.
func (s statement) removal(at int64) string {
	then := "DELETE"
	switch s.mode {
	case config.SoftDelete:
		then = fmt.Sprintf("UPDATE SET %s = true, %s = %s", databricks.Ident(s.added.Deleted), databricks.Ident(s.added.OpTime), instant(at))
	case config.History:
		then = fmt.Sprintf("UPDATE SET %s = greatest(%s, t.%s)", databricks.Ident(s.added.ValidTo), instant(at), databricks.Ident(s.added.ValidFrom))
	}
	return "WHEN NOT MATCHED BY SOURCE" + clause(" AND ", append(s.current(), s.only...)) + " THEN " + then
}

func (s statement) mergeInto(source string, on []string, arms ...string) string {
	return fmt.Sprintf("MERGE INTO %s AS t\nUSING %s AS s\nON %s\n%s", s.name.SQL(), source, and(on...), strings.Join(arms, "\n"))
}

func (s statement) source(selects, joins []string) string {
	lines := append([]string{"SELECT " + commas(append([]string{"b.act"}, selects...)), "FROM " + s.relation + " AS b"}, joins...)
	return "(\n  " + strings.Join(lines, "\n  ") + clause("\n  WHERE ", s.filter) + "\n)"
}

func (s statement) stored(i int) string { return "t." + s.layout.columns[i].ident().String() }

func (s statement) staged(i int) string {
	return unstage(fmt.Sprint("b.c", i), s.layout.columns[i].typ)
}

// onKey matches the table with the source by key, within the batch's bounds.
func (s statement) onKey() []string {
	var on []string
	for j, i := range s.layout.keys {
		on = append(on, fmt.Sprintf("%s %s s.c%d", s.stored(i), s.bounds[j].equals(), i))
	}
	return append(on, s.keyBounds()...)
}

func (s statement) keyBounds() []string {
	var conditions []string
	for j, i := range s.layout.keys {
		conditions = append(conditions, s.bounds[j].conditions(s.stored(i), s.layout.columns[i].typ)...)
	}
	return conditions
}

func (s statement) storedKeys() []string {
	var keys []string
	for j, i := range s.layout.keys {
		keys = append(keys, fmt.Sprintf("%s AS k%d", s.stored(i), j))
	}
	return keys
}

// currentRows is the subquery of the stored values that gaps can take.
func (s statement) currentRows() string {
	selects := append([]string{"1 AS found"}, s.storedKeys()...)
	for _, i := range s.written() {
		if s.gaps[i] {
			selects = append(selects, fmt.Sprintf("%s AS v%d", s.stored(i), i))
		}
	}
	return fmt.Sprintf("(SELECT %s FROM %s AS t%s)", commas(selects), s.name.SQL(), clause(" WHERE ", append(s.keyBounds(), s.current()...)))
}

func (s statement) joinOrigin() string {
	return fmt.Sprintf("LEFT JOIN %s AS o ON b.carried = 1 AND %s", s.currentRows(), s.joinKey("o", true))
}

// joinKey matches a subquery of storedKeys with the staged rows, by their own keys or by their origins.
func (s statement) joinKey(alias string, origin bool) string {
	var on []string
	for j, i := range s.layout.keys {
		value := s.staged(i)
		if origin {
			value = unstage(fmt.Sprint("b.o", j), s.layout.columns[i].typ)
		}
		on = append(on, fmt.Sprintf("%s.k%d %s %s", alias, j, s.bounds[j].equals(), value))
	}
	return and(on...)
}

// live holds for the stored rows that the source has. The mode's columns are NULL in rows that the table had before
// we took it on.
func (s statement) live() []string {
	switch s.mode {
	case config.SoftDelete:
		return []string{fmt.Sprintf("NOT coalesce(t.%s, false)", databricks.Ident(s.added.Deleted))}
	case config.History:
		return []string{fmt.Sprintf("t.%s IS NULL", databricks.Ident(s.added.ValidTo))}
	default:
		return nil
	}
}

// current holds for the live rows that this batch may end or take values from: in history, not its own.
func (s statement) current() []string {
	if s.mode == config.History {
		return append(s.live(), s.beforeBatch())
	}
	return s.live()
}

func (s statement) beforeBatch() string {
	return fmt.Sprintf("NOT coalesce(t.%s = %s AND %s, false)", databricks.Ident(s.added.TopicID), s.topicID, s.sinceStart(s.start))
}

// sinceStart holds for the rows of the given partitions that came from this batch's offsets or later ones.
func (s statement) sinceStart(partitions map[int32]int64) string {
	var each []string
	for _, partition := range slices.Sorted(maps.Keys(partitions)) {
		each = append(each, fmt.Sprintf("(t.%s = %d AND t.%s >= %d)",
			databricks.Ident(s.added.Partition), partition, databricks.Ident(s.added.Offset), s.start[partition]))
	}
	return "(" + strings.Join(each, " OR ") + ")"
}

func (s statement) samePlace() string {
	return fmt.Sprintf("t.%s = %s AND t.%s = s.part AND t.%s = s.pos",
		databricks.Ident(s.added.TopicID), s.topicID, databricks.Ident(s.added.Partition), databricks.Ident(s.added.Offset))
}

func (s statement) setPlace(a *assignments) {
	a.set(databricks.Ident(s.added.TopicID), s.topicID)
	a.set(databricks.Ident(s.added.Partition), "s.part")
	a.set(databricks.Ident(s.added.Offset), "s.pos")
}

// assignments is the columns and values of an UPDATE or an INSERT.
type assignments struct{ names, values []string }

func (a *assignments) set(name databricks.Ident, value string) {
	a.names, a.values = append(a.names, name.String()), append(a.values, value)
}

func (a *assignments) update() string {
	var each []string
	for i, name := range a.names {
		each = append(each, name+" = "+a.values[i])
	}
	return "UPDATE SET " + commas(each)
}

func (a *assignments) insert() string {
	return fmt.Sprintf("INSERT (%s) VALUES (%s)", commas(a.names), commas(a.values))
}

// clause joins conditions after a keyword, or is empty if there are none.
func clause(keyword string, conditions []string) string {
	if len(conditions) == 0 {
		return ""
	}
	return keyword + and(conditions...)
}
