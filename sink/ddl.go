package sink

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/internal/catalog"
	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/internal/mark"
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

// createTable returns the statement that makes the part's table.
func (f preparer) createTable(p *part) string {
	columns := slices.Concat(p.layout.columns, modeColumns(f.topic))
	key := p.layout.keys
	if p.mode == config.Append || p.mode == config.History {
		key = []int{len(columns) - 3, len(columns) - 2, len(columns) - 1} // the record's place
		for _, i := range key {
			columns[i].required = true
		}
	}

	properties := f.properties(p, nil)
	maps.Copy(properties, f.afterwards(p, nil))
	maps.Copy(properties, mark.List{}.Changes(p.doubts...))
	properties[propCreated], properties[propVerified] = "true", catalog.PropertyJSON(baseline{Emitted: p.emitted})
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
func (f preparer) clusterColumns(l *layout) []string {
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
func (f preparer) properties(p *part, table *databricks.Table) map[string]string {
	if f.mends {
		return map[string]string{}
	}
	want := map[string]string{propFormat: tableFormat}
	if owner := property(table, propTopic); owner == "" || owner == f.topic.Name {
		want[propTopic], want[propTopicID] = f.topic.Name, f.opts.TopicID
		want[propOwner], want[propConnector] = f.sink.owner(), f.sink.connector.Name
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

// afterwards returns the properties that say that the stored rows have been brought up to the part, if the table lacks
// them. They are set last, so that what a failure leaves undone is done again.
func (f preparer) afterwards(p *part, table *databricks.Table) map[string]string {
	want := map[string]string{}
	if f.mends {
		return want
	}
	want[propMode] = string(p.mode)
	if p.schema.revision() > storedSchema(table).revision() {
		want[propSchema] = catalog.PropertyJSON(p.schema)
	}
	if hidden := hiddenAfter(&f.topic.Columns, table, p.schema); !maps.Equal(hidden, storedHidden(table)) {
		want[propHidden] = catalog.PropertyJSON(hidden)
	}
	maps.DeleteFunc(want, func(key, value string) bool { return property(table, key) == value })
	return want
}

// alterations returns the statements that bring the table up to the part, in order. The first sets more properties too.
func (f preparer) alterations(p *part, table *databricks.Table, more map[string]string) ([]string, error) {
	alter := "ALTER TABLE " + p.name.SQL() + " "
	properties := f.properties(p, table)
	maps.Copy(properties, more)
	var changes, definitions []string
	for _, c := range slices.Concat(p.layout.columns, modeColumns(f.topic)) {
		stored, text, ok := storedColumn(table, c.name)
		features := featuresOf(c)
		switch {
		case !ok && !f.topic.Evolve:
			return nil, unresolvedColumn(p.name, c.name)
		case !ok:
			definitions = append(definitions, definition(column{name: c.name, typ: c.typ}))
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

	rewrites, afterwards := f.rewrites(p, table), f.afterwards(p, table)
	if len(rewrites) == 0 {
		maps.Copy(properties, afterwards)
		afterwards = nil
	}
	statements := setProperties(p.name, properties)
	if len(definitions) > 0 {
		statements = append(statements, alter+"ADD COLUMNS ("+commas(definitions)+")")
	}
	statements = slices.Concat(statements, changes, rewrites, setProperties(p.name, afterwards))
	if list := clusterList(f.topic.ClusterBy); f.topic.ClusterBy != nil && property(table, propCluster) != list {
		statements = append(append(statements, alter+"CLUSTER BY "+list), setProperties(p.name, map[string]string{propCluster: list})...)
	}
	return statements, nil
}

// rewrites returns the statements that give the stored rows what the part's columns need of them.
func (f preparer) rewrites(p *part, table *databricks.Table) (statements []string) {
	if f.mends {
		return nil
	}
	stored := storedSchema(table)
	if p.mode == config.SoftDelete && (stored == nil || property(table, propMode) != string(p.mode)) {
		statements = append(statements, fmt.Sprintf("UPDATE %s SET %s = false WHERE %[2]s IS NULL", p.name.SQL(), databricks.Ident(f.topic.Columns.Deleted)))
	}
	if p.schema.revision() > stored.revision() {
		for _, fill := range p.fills {
			statements = append(statements, statement{part: p, added: &f.topic.Columns}.fillColumn(fill))
		}
	}
	return statements
}

// setProperties returns the statement that sets the properties, if there are any.
func setProperties(table databricks.Name, properties map[string]string) []string {
	if len(properties) == 0 {
		return nil
	}
	return []string{"ALTER TABLE " + table.SQL() + " SET TBLPROPERTIES " + propertyList(properties)}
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
