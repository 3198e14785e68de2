package sink

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/databricks"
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
)

// routerField opens the name of the key field that Debezium's topic routers add.
const routerField = "__dbz__"

// target is a table as the building side knows it.
type target struct {
	name     databricks.Name
	found    *databricks.Table // as it was when last read; nil if it did not exist
	sources  []schema.Source   // those seen since Begin
	layout   *layout
	mappings map[mappingKey]*mapping // of layout
	written  bool                    // a batch has had rows for it since Begin

	tag         string // see digest
	read        snapshotRead
	readTag     string // see readDigest
	warnedOfKey bool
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
		t = &target{name: name, layout: &layout{}}
		if err := f.look(ctx, t); err != nil {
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

// namesBySource reports whether the topic can feed more than one table.
func (f *Feed) namesBySource() bool {
	return strings.Contains(strings.Join(f.topic.Target[:], "."), "{source.")
}

// look reads the table, and refuses one that this topic must not write to.
func (f *Feed) look(ctx context.Context, t *target) (err error) {
	if t.found, err = f.sink.client.Table(ctx, t.name); err != nil {
		return classify(err)
	}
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
		if id := property(t.found, propTopicID); kafkaID(id) != kafkaID(f.opts.TopicID) && !f.topic.SkipGaps {
			return fmt.Errorf("%s was filled from an earlier topic of this name, which has been deleted and created again; "+
				"changes may have been lost with it. Set offsets.lost=continue to go on, then take a new snapshot", t.name)
		}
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
	if !f.namesBySource() || f.topic.Shareable || hasRouterField(e.KeyShape) || property(t.found, propShared) == "true" {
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
	return key != nil && slices.ContainsFunc(key.Columns, func(c schema.Column) bool { return strings.HasPrefix(c.Name, routerField) })
}
