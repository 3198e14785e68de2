package heal

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink/batch"
)

// This file reads what a topic has had since a snapshot was asked for. It does no I/O.

// key is that of a record, with its columns.
type key struct {
	shape *schema.Shape
	row   schema.Row
}

func keyOf(e *batch.Event) key { return key{e.KeyShape, e.Key} }

// tally counts one source table's events.
//
// Debezium leaves a row out of a snapshot if it has streamed a change of it meanwhile. If that change left a large value
// out, the row has not been written whole. Such keys are few, so a first pass finds the suspects, and a second clears them.
type tally struct {
	reads, changes int64
	suspects       map[string]*suspect
	moved          bool // a suspect's values have gone to another key
}

type suspect struct {
	key
	whole bool
}

func isPartial(e *batch.Event) bool {
	return (e.Op == schema.Update || e.Op == schema.Insert) &&
		slices.ContainsFunc(e.Row.Cells(nil), func(c schema.Cell) bool { return c.State == schema.Unchanged })
}

// count is the first pass.
func (t *tally) count(e *batch.Event) {
	switch {
	case e.Op == schema.Read, e.Upsert: // flattened records do not say which they are
		t.reads++
	case e.Op != schema.Truncate:
		t.changes++
	}
	if t.suspects == nil {
		t.suspects = map[string]*suspect{}
	}
	if isPartial(e) {
		t.suspects[string(e.Key)] = &suspect{key: keyOf(e)}
	} else {
		delete(t.suspects, string(e.Key))
	}
}

// clear is the second pass, and goes on over later events.
func (t *tally) clear(e *batch.Event) {
	s := t.suspects[string(e.Key)]
	switch {
	case s == nil:
	case e.Op == schema.Delete && e.Half:
		t.moved, s.whole = t.moved || !s.whole, true
	case !isPartial(e):
		s.whole = true
	case e.Op == schema.Insert: // it takes its values from the row of another key
		s.whole = false
	}
}

// stale returns the suspects that have not been written whole.
func (t *tally) stale() (keys []key) {
	for _, s := range t.suspects {
		if !s.whole {
			keys = append(keys, s.key)
		}
	}
	return keys
}

// accountsFor reports whether the topic can hold a snapshot of so many rows. Each is in it, or gave way to a change.
func (t *tally) accountsFor(rows int64) bool { return t.reads+t.changes >= rows }

// maxKeys is how many are asked for by name. Debezium repeats the filter in the offset of each record.
const maxKeys = 300

var (
	safeName    = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	safeInteger = regexp.MustCompile(`^-?[0-9]{1,20}$`)
	safeText    = regexp.MustCompile(`^[A-Za-z0-9_.:@-]{1,100}$`)
	wholeKinds  = []schema.Kind{schema.TinyInt, schema.SmallInt, schema.Int, schema.BigInt}
)

// filterFor returns a condition in the source's SQL for the rows of some keys, or false if there is no safe one. Debezium runs
// it as it is, so nothing gets in but integers, and names and text that need no escaping.
func filterFor(keys []key, mysql bool) (string, bool) {
	if len(keys) == 0 || len(keys) > maxKeys {
		return "", false
	}
	quote := `"`
	if mysql {
		quote = "`"
	}
	var rows []string
	for _, k := range keys {
		if k.shape == nil || len(k.shape.Columns) == 0 {
			return "", false
		}
		var terms []string
		for i, cell := range k.row.Cells(nil) {
			column := k.shape.Columns[i]
			literal, safe := literalOf(column, cell)
			if !safe || !safeName.MatchString(column.Name) || strings.HasPrefix(column.Name, "__dbz__") {
				return "", false
			}
			terms = append(terms, fmt.Sprintf("%s%s%[1]s = %[3]s", quote, column.Name, literal))
		}
		rows = append(rows, strings.Join(terms, " AND "))
	}
	slices.Sort(rows)
	return "(" + strings.Join(slices.Compact(rows), " OR ") + ")", true
}

func literalOf(column schema.Column, cell schema.Cell) (_ string, safe bool) {
	toText, err := schema.Converter(column, schema.Type{Kind: schema.String})
	if err != nil || cell.State != schema.Present {
		return "", false
	}
	text, err := toText(nil, cell.Value)
	if slices.Contains(wholeKinds, column.Type.Kind) {
		return string(text), err == nil && safeInteger.Match(text)
	}
	return "'" + string(text) + "'", err == nil && column.Type.Kind == schema.String && safeText.Match(text)
}
