package sink

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/schema"
)

// The table properties that turn on Delta features.
const (
	featureWidening = "delta.enableTypeWidening"
	featureMapping  = "delta.columnMapping.mode"
	featureNTZ      = "delta.feature.timestampNtz"
	featureVariant  = "delta.feature.variantType-preview"
)

const (
	maxClusterColumns = 4
	columnsWithStats  = 32
	maxNameLength     = 255
)

// prepare makes the table ready for the part's rows: it exists, it has their columns, and no statement of an
// earlier attempt can still commit.
func (f *Feed) prepare(ctx context.Context, p *part) error {
	client, state := f.sink.client, f.state(p.name)
	if state.ready == p.layout && state.shared == p.shared && !state.mustFence && !p.cleared {
		return nil
	}
	if state.mustFence && f.sink.area == nil {
		// With no file to delete, this is all that can stop a statement which is still queued.
		if err := client.CancelMatching(ctx, f.signature); err != nil {
			return err
		}
	}
	table, err := client.Table(ctx, p.name)
	if err != nil {
		return err
	}
	if table == nil {
		if table, err = f.create(ctx, p); err != nil {
			return err
		}
		// The old files were deleted while there was no table, so nothing can be running on it.
		state.mustFence, state.created = false, true
	}
	if p.assumesNew && !state.created {
		return kindError{errors.New("the table was created by another while its first load was built"), ErrStale}
	}
	if err := f.checkKind(p.name, table); err != nil {
		return err
	}
	if p.cleared && p.only == nil && f.sharedByRecord(table, p.source) {
		return kindError{errors.New("another source began to feed the table before it could be truncated"), ErrStale}
	}
	statements, err := f.alterations(p, table, state.mustFence)
	if err != nil {
		return err
	}
	for _, sql := range statements {
		if _, err := f.exec(ctx, p.name, sql); err != nil {
			return err
		}
	}
	state.mustFence, state.ready, state.shared, state.selfOptimizing = false, p.layout, p.shared, table.SelfOptimizing
	return nil
}

func (f *Feed) create(ctx context.Context, p *part) (*databricks.Table, error) {
	client := f.sink.client
	if err := client.EnsureSchema(ctx, p.name); err != nil {
		return nil, err
	}
	if _, err := f.exec(ctx, p.name, f.createTable(p)); err != nil {
		return nil, err
	}
	f.log.Info("created the table", "table", p.name.String())
	if !f.lastWrite.IsZero() && !f.namesBySource() {
		f.warn(p.name, "created", "the table was missing although the topic has been read before, so it lacks the earlier rows. "+
			"Run lakesink backfill, or reset the consumer group's offsets for this topic")
	}
	table, err := client.Table(ctx, p.name)
	if table == nil && err == nil {
		err = kindError{errors.New("the table was created, but the catalog does not show it yet"), ErrPassing}
	}
	return table, err
}

// createTable returns the statement that makes the part's table.
func (f *Feed) createTable(p *part) string {
	columns := slices.Concat(p.layout.columns, modeColumns(f.topic))
	key := p.layout.keys
	if p.mode == config.Append || p.mode == config.History {
		key = []int{len(columns) - 3, len(columns) - 2, len(columns) - 1} // the record's place
		for _, i := range key {
			columns[i].required = true
		}
	}

	properties := f.properties(p, nil)
	properties[propCreated] = "true"
	if _, set := properties["delta.enableDeletionVectors"]; !set {
		properties["delta.enableDeletionVectors"] = "true"
	}
	var lines, primary []string
	for _, c := range columns {
		lines = append(lines, definition(c))
		if needsMapping(c) {
			properties[featureMapping] = "name"
		}
	}
	for _, i := range key {
		if columns[i].required {
			primary = append(primary, columns[i].name)
		}
	}
	if len(key) > 0 && len(primary) == len(key) && !databricks.InHiveMetastore(p.name.Catalog) {
		name := []rune("pk_" + p.name.Table)
		lines = append(lines, fmt.Sprintf("CONSTRAINT %s PRIMARY KEY (%s)", databricks.Ident(name[:min(len(name), maxNameLength)]), idents(primary)))
	}

	sql := fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (\n  %s\n) USING DELTA", p.name.SQL(), strings.Join(lines, ",\n  "))
	if cluster := f.clusterColumns(p.layout); len(cluster) > 0 {
		sql += "\nCLUSTER BY (" + idents(cluster) + ")"
		if slices.ContainsFunc(columns[min(len(columns), columnsWithStats):], func(c column) bool { return containsName(cluster, c.name) }) {
			properties["delta.dataSkippingStatsColumns"] = idents(cluster)
		}
	}
	return sql + "\nTBLPROPERTIES " + propertyList(properties)
}

// clusterColumns returns table.cluster.by, or else the columns by which statements find rows.
func (f *Feed) clusterColumns(l *layout) []string {
	if f.topic.ClusterBy != nil {
		return f.topic.ClusterBy
	}
	if f.topic.Mode == config.Append {
		return []string{f.topic.Columns.Partition, f.topic.Columns.Offset}
	}
	var names []string
	for _, i := range l.keys {
		if isOrdered(l.columns[i].typ.Kind) && len(names) < maxClusterColumns {
			names = append(names, l.columns[i].name)
		}
	}
	return names
}

// properties returns those that the table should have and lacks. The table may be nil.
func (f *Feed) properties(p *part, table *databricks.Table) map[string]string {
	if f.mends {
		return map[string]string{}
	}
	want := map[string]string{propFormat: tableFormat, propMode: string(p.mode)}
	if owner := property(table, propTopic); owner == "" || owner == f.topic.Name {
		want[propTopic], want[propTopicID] = f.topic.Name, f.opts.TopicID
	}
	if property(table, propSource) == "" {
		want[propSource] = p.source
	}
	if p.shared || f.sharedByRecord(table, p.source) {
		want[propShared] = "true"
	}
	if table == nil && f.topic.ClusterBy != nil {
		want[propCluster] = clusterList(f.topic.ClusterBy)
	}
	maps.Copy(want, f.topic.Properties)
	maps.DeleteFunc(want, func(key, value string) bool { return property(table, key) == value })
	return want
}

// alterations returns the statements that bring the table up to the part's layout, in order. None drops data.
func (f *Feed) alterations(p *part, table *databricks.Table, fence bool) ([]string, error) {
	alter := "ALTER TABLE " + p.name.SQL() + " "
	properties := f.properties(p, table)
	if fence {
		// The second half of the fence: any change of a property fails the writes that are running.
		properties[propFence] = newID()
	}
	var changes, added, definitions []string
	for _, c := range slices.Concat(p.layout.columns, modeColumns(f.topic)) {
		stored, text, ok := storedColumn(table, c.name)
		features := featuresOf(c)
		switch {
		case !ok && !f.topic.Evolve:
			return nil, unresolvedColumn(p.name, c.name)
		case !ok:
			if definitions = append(definitions, definition(column{name: c.name, typ: c.typ})); !isModeColumn(f.topic, c.name) {
				added = append(added, c.name)
			}
		case stored.typ.Equal(c.typ), schema.Widens(c.typ, stored.typ):
			continue
		case isModeColumn(f.topic, c.name):
			return nil, fmt.Errorf("column %s is %s, but %s mode needs it as %s; choose another name with its column.name setting", c.name, text, p.mode, c.typ)
		case schema.Widens(stored.typ, c.typ) && f.mayWiden(table):
			features[featureWidening] = "true"
			changes = append(changes, fmt.Sprintf("%sALTER COLUMN %s TYPE %s", alter, stored.ident(), c.typ))
		default:
			return nil, kindError{fmt.Errorf("column %s is now %s, not %s", c.name, text, c.typ), ErrStale}
		}
		for key, value := range features {
			if hasFeature(table, key) {
				continue
			}
			if !f.mayEnableFeatures(table) {
				return nil, fmt.Errorf("column %s (%s) needs the Delta feature %s, which older readers cannot read. "+
					"Set table.features.allow=true, or give the column another name or type", c.name, c.typ, key)
			}
			properties[key] = value
		}
	}

	var statements []string
	if len(properties) > 0 {
		statements = append(statements, alter+"SET TBLPROPERTIES "+propertyList(properties))
	}
	if len(definitions) > 0 {
		statements = append(statements, alter+"ADD COLUMNS ("+commas(definitions)+")")
	}
	if _, _, had := storedColumn(table, f.topic.Columns.Deleted); !had && p.mode == config.SoftDelete {
		statements = append(statements, fmt.Sprintf("UPDATE %s SET %s = false WHERE %[2]s IS NULL", p.name.SQL(), databricks.Ident(f.topic.Columns.Deleted)))
	}
	statements = append(statements, changes...)
	if list := clusterList(f.topic.ClusterBy); f.topic.ClusterBy != nil && property(table, propCluster) != list {
		statements = append(statements, alter+"CLUSTER BY "+list, alter+"SET TBLPROPERTIES "+propertyList(map[string]string{propCluster: list}))
	}
	for _, name := range added {
		f.warn(p.name, "added "+name, "column %s is new, and NULL in the rows written before it. If the source gave those rows a value, "+
			"such as a default, run lakesink backfill", name)
	}
	return statements, nil
}

// featuresOf returns the properties that an existing table needs before it can have the column.
func featuresOf(c column) map[string]string {
	features := map[string]string{}
	if needsMapping(c) {
		features[featureMapping] = "name"
	}
	walkType(c.typ, func(t schema.Type) {
		switch t.Kind {
		case schema.TimestampNTZ:
			features[featureNTZ] = "supported"
		case schema.Variant:
			features[featureVariant] = "supported"
		}
	})
	return features
}

func hasFeature(table *databricks.Table, key string) bool {
	if value := table.Properties[key]; value != "" && value != "false" && value != "none" {
		return true
	}
	// A table that has such a column has its feature, under whichever name.
	return (key == featureNTZ || key == featureVariant) && slices.ContainsFunc(table.Columns, func(c databricks.Column) bool {
		stored, _, _ := storedColumn(table, c.Name)
		return featuresOf(stored)[key] != ""
	})
}

func needsMapping(c column) bool {
	const special = " ,;{}()=\n\t"
	needs := strings.ContainsAny(c.name, special)
	walkType(c.typ, func(t schema.Type) {
		needs = needs || slices.ContainsFunc(t.Fields, func(f schema.Field) bool { return strings.ContainsAny(f.Name, special) })
	})
	return needs
}

func walkType(t schema.Type, visit func(schema.Type)) {
	visit(t)
	for _, inner := range []*schema.Type{t.Key, t.Elem} {
		if inner != nil {
			walkType(*inner, visit)
		}
	}
	for _, f := range t.Fields {
		walkType(f.Type, visit)
	}
}

func definition(c column) string {
	text := c.ident().String() + " " + c.typ.String()
	if c.required {
		text += " NOT NULL"
	}
	return text
}

func idents(names []string) string {
	var quoted []string
	for _, name := range names {
		quoted = append(quoted, databricks.Ident(name).String())
	}
	return commas(quoted)
}

func clusterList(names []string) string {
	if len(names) == 0 {
		return "NONE"
	}
	return "(" + idents(names) + ")"
}

func propertyList(properties map[string]string) string {
	var each []string
	for _, key := range slices.Sorted(maps.Keys(properties)) {
		each = append(each, databricks.Quote(key)+" = "+databricks.Quote(properties[key]))
	}
	return "(" + commas(each) + ")"
}
