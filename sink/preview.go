package sink

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/schema"
)

// Preview is what would happen to one table before its first write.
type Preview struct {
	Table   databricks.Name // zero if the settings and the records give no valid name
	Exists  bool
	Keys    []string // the columns that identify a row; none in append mode, or if no event had a row
	Columns []PreviewColumn
	DDL     []string // in order
	Refusal error    // why the topic would stop here
}

// PreviewColumn is a column that the topic would fill.
type PreviewColumn struct {
	Name     string
	Type     schema.Type
	Required bool // NOT NULL
}

// Preview plans some of a topic's events as a batch would, and returns each table that they lead to. It calls
// rejected for each bad record. It stages, deletes and writes nothing, and sends no statement other than those
// that describe a table in hive_metastore. Call it in place of Begin, on a Feed that is used for nothing else.
func (f *Feed) Preview(ctx context.Context, events []*Event, rejected func(*Event, error)) []Preview {
	f.targets, f.routes = map[databricks.Name]*target{}, map[schema.Source]*target{}
	refused := map[databricks.Name]error{}
	if !f.topic.NamesBySource() {
		// The table is known, and can be unfit, before the topic has any row.
		name, err := f.tableName(&schema.Source{})
		if err != nil {
			return []Preview{{Refusal: err}}
		}
		if _, err := f.route(ctx, &Event{Change: schema.Change{Source: &schema.Source{}}}); err != nil {
			return []Preview{{Table: name, Refusal: err}}
		}
	}
	for _, e := range events {
		name, err := f.tableName(e.Source)
		if err != nil {
			name = databricks.Name{}
		}
		if refused[name] != nil {
			continue
		}
		if err := f.rehearse(ctx, *e); errors.Is(err, ErrBadRecord) {
			rejected(e, err)
		} else if err != nil {
			refused[name] = err
		}
	}

	previews := map[databricks.Name]Preview{}
	for name, t := range f.targets {
		previews[name] = f.previewOf(t)
	}
	for name, err := range refused {
		previews[name] = Preview{Table: name, Exists: previews[name].Exists, Refusal: err}
	}
	return slices.SortedFunc(maps.Values(previews), func(a, b Preview) int { return strings.Compare(a.Table.String(), b.Table.String()) })
}

// rehearse adds an event to a batch of its own, which it throws away.
func (f *Feed) rehearse(ctx context.Context, e Event) error {
	e.Marker = schema.Streamed // a sample has only pieces of a snapshot, which would look broken
	if t, err := f.route(ctx, &e); err == nil && t.remembered.Revision > 0 && t.remembered.follows(&e) {
		return nil // it has been applied, under the columns of its time
	}
	b := &Batch{feed: f}
	err := b.Add(ctx, &e)
	for _, p := range b.parts {
		p.spool.discard()
	}
	return err
}

func (f *Feed) previewOf(t *target) Preview {
	v := Preview{Table: t.name, Exists: t.found != nil}
	for _, r := range t.marks {
		f.warn(t.name, "mark "+string(r.Cause), "it is, or would be, marked incomplete: %s", r)
	}
	if !t.written {
		return v
	}
	for _, i := range t.layout.keys {
		v.Keys = append(v.Keys, t.layout.columns[i].name)
	}
	for _, c := range slices.Concat(t.layout.columns, modeColumns(f.topic)) {
		v.Columns = append(v.Columns, PreviewColumn{c.name, c.typ, c.required})
	}
	p := &part{name: t.name, source: t.source(), shared: f.shared(t), schema: t.schema, emitted: t.schema.Emitted}
	p.mode, p.layout = f.topic.Mode, t.layout
	if v.Exists {
		v.DDL, v.Refusal = preparer{f}.alterations(p, t.found, nil)
	} else {
		v.DDL = []string{preparer{f}.createTable(p)}
	}
	return v
}
