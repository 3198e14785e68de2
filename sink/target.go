package sink

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/internal/mark"
	"github.com/lakesink/lakesink/schema"
)

// The table properties that we keep. They are stored data: tableFormat is their version, and the columns'.
const (
	tableFormat = "1"

	propFormat  = "lakesink.format"
	propCreated = "lakesink.created" // we made the table, so we may turn on Delta features
	propMode    = "lakesink.mode"
	propTopic   = "lakesink.topic" // the first topic that wrote to it
	propTopicID = "lakesink.topic.id"
	propSource  = "lakesink.source" // the first source table that wrote to it
	propShared  = "lakesink.shared" // another has written since
	propCluster = "lakesink.cluster.by"
	propFence   = "lakesink.fence"

	propOwner     = "lakesink.owner"     // a digest of the consumer group that writes propTopic to it
	propConnector = "lakesink.connector" // that group's connector, for people
	propSchema    = "lakesink.schema"    // a sourceSchema
	propHidden    = "lakesink.hidden"    // a hiddenColumns
	propPurge     = "lakesink.purge"     // the columns that were hidden after rows had them in clear
	propVerified  = "lakesink.verified"  // a baseline
	propTruncated = "lakesink.truncated" // a lastTruncate
)

// target is a table as the building side knows it.
type target struct {
	name     databricks.Name
	found    *databricks.Table // as it was when last read; nil if it did not exist
	sources  []schema.Source   // those seen since Begin
	layout   *layout
	mappings map[mappingKey]*mapping // of layout
	written  bool                    // a batch has had rows for it since Begin

	schema     *sourceSchema
	remembered *sourceSchema // as the table had it
	marks      mark.List     // those that it had, and those raised here since
	pending    changes       // for the part that takes the next row
	// unconfirmed holds the defaults of zero that older rows were given, until an event shows that one is real.
	unconfirmed    map[string][]byte
	checked        *schema.Shape // the last that checkRules has passed
	listsUnchanged bool          // it has unchangedColumn
	reapplied      reapplied
	truncated      lastTruncate
	routerValues   map[schema.Source]string // of the key field that a topic router adds

	tag     string // see digest
	read    snapshotRead
	readTag string // see readDigest
}

func newTarget(name databricks.Name, found *databricks.Table, topic *config.Topic) *target {
	t := &target{
		name: name, found: found, layout: &layout{}, schema: schemaOf(found, topic), truncated: storedTruncate(found),
		unconfirmed: map[string][]byte{}, routerValues: map[schema.Source]string{},
	}
	if t.remembered = t.schema; found != nil {
		t.marks = mark.Read(found.Properties)
	}
	doubted, _ := t.marks.Find(mark.Default)
	for _, name := range doubted.Columns {
		if c := t.schema.filling(name); c.current() {
			t.unconfirmed[name] = c.Fill
		}
	}
	return t
}

// migrate takes on what a migration has planned.
func (t *target) migrate(g *migration) {
	if g.next != nil {
		t.schema, t.mappings = g.next, nil
	}
	t.pending.fills = append(t.pending.fills, g.fills...)
	t.doubt(g.doubts...)
	for name, value := range g.unconfirmed {
		t.unconfirmed[name] = value
		t.pending.doubts = t.pending.doubts.With(mark.New(mark.Default, []string{name},
			"older rows were given column %s's default of zero or empty, which is also how a sequence or a function arrives", name))
	}
}

// doubt has the table marked before the next row is written to it.
func (t *target) doubt(reasons ...mark.Reason) {
	t.marks, t.pending.doubts = t.marks.With(reasons...), t.pending.doubts.With(reasons...)
}

// confirm looks in a row for the defaults that are still in doubt.
func (t *target) confirm(p *part, r *row) {
	for name, value := range t.unconfirmed {
		if i := p.layout.index(name); i >= 0 && r.cells[i].State == schema.Present && bytes.Equal(r.cells[i].Value, value) {
			delete(t.unconfirmed, name)
			p.confirms = len(t.unconfirmed) == 0
		}
	}
}

// doubts reports whether the table is marked for a column's values.
func (t *target) doubts(column string) bool {
	return slices.ContainsFunc(t.marks, func(r mark.Reason) bool { return r.Cause != mark.Default && containsName(r.Columns, column) })
}

// stop returns the error that comes before a doubtful write, or nil if an operator has accepted its cause.
func (t *target) stop(reason mark.Reason, advice string) error {
	if t.marks.Accepts(reason.Cause) {
		t.doubt(reason)
		return nil
	}
	return &Stop{Table: t.name, Reason: reason, Advice: advice}
}

// column returns a column as it is in a layout that is being planned, or else in the table.
func (t *target) column(l *layout, name string) (column, bool) {
	if i := l.index(name); i >= 0 {
		return l.columns[i], true
	}
	c, _, ok := storedColumn(t.found, name)
	return c, ok
}

// route returns the table that an event belongs in.
func (f *Feed) route(ctx context.Context, e *Event) (*target, error) {
	if t := f.routes[*e.Source]; t != nil {
		return t, nil
	}
	name, err := f.tableName(e.Source)
	if err != nil {
		return nil, err
	}
	t := f.targets[name]
	if t == nil {
		found, err := f.sink.client.Table(ctx, name)
		if err != nil {
			return nil, classify(err)
		}
		t = newTarget(name, found, f.topic)
		t.reapplied.begin(found == nil, f.midRewind)
		if err := f.admitTable(t); err != nil {
			return nil, err
		}
		f.targets[name] = t
	}
	if e.Source.Table != "" {
		if err := f.admitSource(t, e); err != nil {
			return nil, err
		}
		t.sources = append(t.sources, *e.Source)
	}
	f.routes[*e.Source] = t
	return t, nil
}

func (f *Feed) tableName(s *schema.Source) (databricks.Name, error) {
	parts := f.topic.Target
	for _, field := range []string{"source.name", "source.db", "source.schema", "source.table"} {
		value := sourceField(s, field)
		for i, part := range f.topic.Target {
			if strings.Contains(part, "{"+field+"}") && value == "" {
				return databricks.Name{}, badRecord("table.name uses {%s}, which this record lacks; name the table after the topic instead", field)
			}
			parts[i] = strings.ReplaceAll(parts[i], "{"+field+"}", value)
		}
	}
	name := databricks.Name{Catalog: strings.ToLower(parts[0]), Schema: strings.ToLower(parts[1]), Table: strings.ToLower(parts[2])}
	if err := name.Check(); err != nil {
		return name, fmt.Errorf("%w; set table.name for this topic", err)
	}
	return name, nil
}

// look reads the table again.
func (f *Feed) look(ctx context.Context, t *target) (err error) {
	if t.found, err = f.sink.client.Table(ctx, t.name); err != nil {
		return classify(err)
	}
	return f.admitTable(t)
}

// admitTable refuses a table that this topic must not write to.
func (f *Feed) admitTable(t *target) error {
	if t.found != nil {
		if err := f.checkKind(t.name, t.found); err != nil {
			return err
		}
	}
	if f.mends {
		return nil
	}
	owner := property(t.found, propTopic)
	if owner == f.topic.Name {
		if kafkaID(property(t.found, propTopicID)) == kafkaID(f.opts.TopicID) {
			return f.checkOwner(t.name, t.found)
		}
		reason := mark.New(mark.Lost, nil, "the table was filled from an earlier topic of this name, which has been deleted and created again, "+
			"and changes may have been lost with it")
		if !f.topic.SkipGaps {
			return t.stop(reason, "To go on past every such loss, set offsets.lost=continue")
		}
		t.doubt(reason)
		return nil
	}
	rivals := f.opts.Rivals()
	if owner != "" && !slices.Contains(rivals, owner) {
		rivals = append(rivals, owner)
	}
	if len(rivals) > 0 && !f.topic.Shareable {
		return fmt.Errorf("topics %s and %s both lead to table %s. Give each its own with table.name, or set table.shared=true "+
			"if they are meant to share it; if the other topic is gone for good, set the table's property %s to this one",
			f.topic.Name, strings.Join(rivals, ", "), t.name, propTopic)
	}
	return nil
}

func kafkaID(topicID string) string {
	id, _, _ := strings.Cut(topicID, ".")
	return id
}

func (f *Feed) checkKind(name databricks.Name, table *databricks.Table) error {
	if table.Type != "MANAGED" && table.Type != "EXTERNAL" {
		return fmt.Errorf("%s is a %s, which cannot be written to; set table.name to a Delta table", name, table.Type)
	}
	if !strings.EqualFold(table.Format, "delta") {
		return fmt.Errorf("%s is stored as %s; convert it to Delta, or set table.name", name, table.Format)
	}
	if format := table.Properties[propFormat]; format != "" && format != tableFormat {
		return fmt.Errorf("%s has format %s, from a later lakesink; upgrade this worker", name, format)
	}
	// A mirror can take on the columns of soft-delete or history. Any other change would misread the rows.
	was, now := config.Mode(table.Properties[propMode]), f.topic.Mode
	if was != "" && was != now && (was != config.Mirror || now == config.Append) {
		return fmt.Errorf("%s is kept in %s mode, but table.mode is %s; set it back, or name a new table", name, was, now)
	}
	return nil
}

// admitSource refuses a source table that reaches another's target only because their names run together.
func (f *Feed) admitSource(t *target, e *Event) error {
	if f.topic.Shared || hasRouterField(e.KeyShape) {
		return nil
	}
	// Debezium puts an underscore in a topic's name for each character that Kafka does not allow.
	name := sourceName(*e.Source)
	for _, other := range append(t.sourceNames(), property(t.found, propSource)) {
		if other != name && plain(other) == plain(name) {
			return fmt.Errorf("source tables %q and %q both reach this topic, and so table %s, where they would overwrite each other. "+
				"Give one of them its own topic with Debezium's topic.naming.strategy, or tell their rows apart: "+
				"set column.add=source.table:source_table, put that column in table.keys, and set table.shared=true", other, name, t.name)
		}
	}
	if !f.topic.NamesBySource() || f.topic.Shareable || property(t.found, propShared) == "true" {
		return nil
	}
	other := property(t.found, propSource)
	if len(t.sources) > 0 {
		other = sourceName(t.sources[0])
	}
	if other != "" && other != sourceName(*e.Source) {
		return fmt.Errorf("source tables %s and %s both lead to table %s. Tell them apart in table.name, or set table.shared=true",
			other, sourceName(*e.Source), t.name)
	}
	return nil
}

// shared reports whether the table may hold rows of more than one source table.
func (f *Feed) shared(t *target) bool {
	return len(t.sources) > 1 || t.layout.routerKey() >= 0 || f.sharedByRecord(t.found, t.source())
}

// sharedByRecord is the part of shared that settings and the table's own properties can tell.
func (f *Feed) sharedByRecord(table *databricks.Table, source string) bool {
	differs := func(key, ours string) bool {
		theirs := property(table, key)
		return theirs != "" && ours != "" && theirs != ours
	}
	return f.topic.Shared || f.topic.Shareable && len(f.opts.Rivals()) > 0 || property(table, propShared) == "true" ||
		differs(propTopic, f.topic.Name) || differs(propSource, source) ||
		storedRouterColumn(table) != ""
}

func (t *target) source() string {
	if len(t.sources) == 0 {
		return ""
	}
	return sourceName(t.sources[0])
}

func (t *target) sourceNames() []string {
	var names []string
	for _, s := range t.sources {
		names = append(names, sourceName(s))
	}
	return names
}

// created reports whether all the table's rows are from topics.
func (t *target) created() bool { return t.found == nil || property(t.found, propCreated) == "true" }

// empty reports whether the table is sure to have no rows.
func (t *target) empty() bool { return t.found == nil && !t.written }

func property(table *databricks.Table, key string) string {
	if table == nil {
		return ""
	}
	return table.Properties[key]
}

func sourceName(s schema.Source) string {
	parts := []string{s.Name, s.Database, s.Schema, s.Table}
	return strings.Join(slices.DeleteFunc(parts, func(p string) bool { return p == "" }), ".")
}

func hasRouterField(key *schema.Shape) bool {
	return key != nil && slices.ContainsFunc(key.Columns, func(c schema.Column) bool { return strings.HasPrefix(c.Name, config.RouterField) })
}
