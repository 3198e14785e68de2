package diff

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/lakesink/lakesink/internal/rows"
)

// shownRunes is how much of a value the text report shows.
const shownRunes = 60

// listCounts lists the counts that are not zero, as in "2 missing, 1 extra". Each format has one %s.
func listCounts(formats []string, counts ...int64) string {
	var parts []string
	for i, n := range counts {
		if n > 0 {
			parts = append(parts, fmt.Sprintf(formats[i], humanize.Comma(n)))
		}
	}
	return commas(parts)
}

// Plan says what a repair is to do.
func (r *Repair) Plan() string {
	if r.Refusal != "" {
		return "refused, as " + r.Refusal
	}
	formats := []string{"insert %s", "update %s", "delete %s", "rewrite %s duplicated"}
	return cmp.Or(listCounts(formats, r.Insert, r.Update, r.Delete, r.Rewrite), "nothing can be written")
}

// Outcome says how a repair went. It is empty if none was begun.
func (r *Repair) Outcome() string {
	if r.Error != "" && r.Refusal == "" {
		return "stopped: " + r.Error
	}
	formats := []string{"%s repaired", "%s equal by now", "%s left to changes on their way", "%s not repaired"}
	return strings.Join(append([]string{listCounts(formats, r.Repaired, r.AlreadyEqual, r.Pending, r.Left)}, r.Reasons...), "; ")
}

// WriteText writes the report for a terminal, with up to limit rows of each table.
func (r *Report) WriteText(w io.Writer, limit int) error {
	out := bufio.NewWriter(w)
	line := func(format string, args ...any) { fmt.Fprintln(out, rows.Printable(fmt.Sprintf(format, args...))) }
	for i, t := range r.Tables {
		if i > 0 {
			line("")
		}
		t.writeText(line, limit)
	}
	for _, why := range r.Skipped {
		line("skipped %s", why)
	}
	for _, topic := range r.Empty {
		line("no rows  %s", topic)
	}
	return out.Flush()
}

func (t *Table) writeText(line func(string, ...any), limit int) {
	line("%s -> %s: %s", t.Source, t.Target, t.Verdict)
	if t.Error != "" {
		line("  error    %s", t.Error)
		return
	}
	for _, d := range t.Schema {
		line("  schema   %s", d)
	}
	line("  against  %s", t.Against)
	if len(t.Omitted) > 0 {
		line("  omitted  %s", strings.Join(t.Omitted, "; "))
	}
	by := "the key " + commas(t.Key)
	if t.keyless {
		by = "no key"
	}
	line("  rows     %s in the source, %s in the target; by %s, with %s",
		humanize.Comma(t.SourceRows), humanize.Comma(t.TargetRows), t.Method, by)
	formats := []string{"%s missing", "%s extra", "%s changed", "%s duplicated", "%s unsettled", "%s unchecked"}
	if found := listCounts(formats, t.Missing, t.Extra, t.Changed, t.Duplicated, t.Unsettled, t.Unchecked); found != "" {
		line("  found    %s", found)
	}
	if t.Changed > 0 {
		line("  columns  %s", byColumn(t))
	}
	for _, reason := range t.Incomplete {
		line("  marked   incomplete: %s", reason)
	}
	for _, doubt := range t.Doubts {
		line("  doubt    %s", doubt)
	}
	for _, note := range t.Notes {
		line("  note     %s", note)
	}
	if t.Repair != nil {
		line("  plan     %s", t.Repair.Plan())
		if outcome := t.Repair.Outcome(); outcome != "" {
			line("  repair   %s", outcome)
		}
	}
	sample := t.Rows[:min(limit, len(t.Rows))]
	if len(sample) > 0 {
		line("")
	}
	more := t.Differences() - int64(len(sample))
	for _, row := range sample {
		if t.keyless {
			more -= max(row.SourceRows-row.TargetRows, row.TargetRows-row.SourceRows) - 1
		}
		key := commas(mapped(t.Key, func(name string) string { return name + "=" + shown(row.Key[name], 0) }))
		if row.SourceRows+row.TargetRows > 1 {
			key += fmt.Sprintf(": %d in the source, %d in the target", row.SourceRows, row.TargetRows)
		}
		line("  %-8s %s", row.Kind, key)
		for _, name := range row.Changed {
			from := commonRunes(row.Source[name], row.Target[name])
			line("             %s: %s -> %s", name, shown(row.Source[name], from), shown(row.Target[name], from))
		}
	}
	if more > 0 {
		line("  and %s more: see --limit, or --format csv for all", humanize.Comma(more))
	}
}

// byColumn lists the columns that have changed, each with in how many rows.
func byColumn(t *Table) string {
	changed := slices.DeleteFunc(slices.Clone(t.Columns), func(c ComparedColumn) bool { return c.Changed == 0 })
	return commas(mapped(changed, func(c ComparedColumn) string { return c.Name + " " + humanize.Comma(c.Changed) }))
}

var bareValue = regexp.MustCompile(`^-?\d[\d.:TZe+-]*$|^true$|^false$`)

// shown formats a value so that NULL, blanks and unseen characters show. Of a long one it keeps what is around a place.
func shown(value *string, around int) string {
	if value == nil {
		return "NULL"
	}
	runes := []rune(*value)
	if len(runes) <= shownRunes && bareValue.MatchString(*value) {
		return *value
	} else if len(runes) <= shownRunes {
		return strconv.Quote(*value)
	}
	from := max(0, min(around-shownRunes/2, len(runes)-shownRunes))
	text := strconv.Quote(string(runes[from : from+shownRunes]))
	if from > 0 {
		text = "..." + text
	}
	if from+shownRunes < len(runes) {
		text += "..."
	}
	return text
}

// commonRunes returns how many characters two values begin alike with.
func commonRunes(a, b *string) (n int) {
	if a == nil || b == nil {
		return 0
	}
	for x, y := []rune(*a), []rune(*b); n < min(len(x), len(y)) && x[n] == y[n]; {
		n++
	}
	return n
}
