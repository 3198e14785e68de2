package warehouse

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/internal/catalog"
	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/sink/batch"
)

// rewrite is what the template of a conversion knows. Each text in it is SQL.
type rewrite struct {
	Columns                            []string
	Cluster, Partition, Comment, Props string
}

// Convert replaces the table by a copy, as that is the only statement which changes a type and its values at once.
func (l *load) Convert(ctx context.Context, table *catalog.Table, conversions []batch.Conversion) error {
	// A column that the catalog does not show yet must not be left behind.
	shape, err := l.store.run(ctx, reads, l.part.Table, "SELECT * FROM "+l.part.Table.SQL()+" LIMIT 0")
	if err != nil {
		return err
	}
	if _, err := l.run(ctx, changesSchema, l.statement().convert(table, shape.Columns, conversions)); err != nil {
		return err
	}
	for _, c := range conversions { // the other columns bring their comments along
		if was, _ := table.Column(c.From.Name); was.Comment != "" && err == nil {
			err = l.store.exec(ctx, l.part.Table, "ALTER TABLE "+l.part.Table.SQL()+" ALTER COLUMN "+databricks.Ident(c.To.Name).String()+
				" COMMENT "+databricks.Quote(was.Comment))
		}
	}
	return err
}

func (s *statement) convert(table *catalog.Table, columns []string, conversions []batch.Conversion) string {
	s.Rewrite = &rewrite{Partition: databricks.IdentList(table.PartitionBy)}
	r, cluster, properties := s.Rewrite, clusteredBy(table), settable(table.Properties)
	stats := catalog.StatsList(properties[catalog.PropStats])
	for _, name := range columns {
		r.Columns = append(r.Columns, "t."+databricks.Ident(name).String())
	}
	for _, c := range conversions {
		isColumn := func(name string) bool { return strings.EqualFold(name, c.From.Name) }
		if i := slices.IndexFunc(columns, isColumn); i >= 0 {
			r.Columns[i] = converted(c) + " AS " + databricks.Ident(c.To.Name).String()
		}
		if !catalog.HasStats(c.To.Type.Kind) { // Delta refuses to list it
			stats = slices.DeleteFunc(stats, func(item string) bool { return catalog.Lists(item, c.From.Name) })
		}
		if c.KeepAs != "" {
			r.Columns = append(r.Columns, "t."+databricks.Ident(c.From.Name).String()+" AS "+databricks.Ident(c.KeepAs).String())
		}
		if i := slices.IndexFunc(cluster, isColumn); i >= 0 && batch.IsOrdered(c.To.Type.Kind) {
			cluster[i] = c.To.Name
		} else if i >= 0 {
			cluster = slices.Delete(cluster, i, i+1)
		}
	}
	if delete(properties, catalog.PropStats); len(stats) > 0 {
		properties[catalog.PropStats] = strings.Join(stats, ", ")
	}
	r.Cluster, r.Props = databricks.IdentList(cluster), databricks.PropertyList(properties)
	if table.Comment != "" {
		r.Comment = databricks.Quote(table.Comment)
	}
	return s.render("convert columns")
}

func clusteredBy(table *catalog.Table) (names []string) {
	paths, _ := catalog.Decode[[][]string](table, "clusteringColumns")
	for _, path := range paths {
		if _, ok := table.Column(strings.Join(path, ".")); ok {
			names = append(names, path[0])
		}
	}
	return names
}

// A table shows properties that only its engine may set. Of Delta's, users set these.
// See https://docs.databricks.com/aws/en/delta/table-properties.
var (
	deltaSettings = regexp.MustCompile(`^delta\.(appendOnly|autoOptimize|checkpoint|columnMapping\.mode|compatibility|constraints|dataSkipping|` +
		`deletedFileRetention|enable|isolationLevel|logRetention|parquet|random|setTransactionRetention|targetFileSize|tuneFileSizes|universalFormat)`)
	engineProperties = regexp.MustCompile(`^(delta|spark|option|io\.unitycatalog)\.|^(clusteringColumns|ucTableId|Type|transient_lastDdlTime)$`)
)

func settable(properties map[string]string) map[string]string {
	properties = maps.Clone(properties)
	maps.DeleteFunc(properties, func(key, value string) bool {
		return engineProperties.MatchString(key) && !deltaSettings.MatchString(key) || catalog.IsRedacted(value)
	})
	return properties
}

func (l *load) Rekey(ctx context.Context, formerKey []string) error {
	_, err := l.write(ctx, l.statement().rekey(formerKey))
	return err
}

func (s *statement) rekey(formerKey []string) string {
	for k, name := range formerKey {
		s.FormerKeys = append(s.FormerKeys, column{K: k, Name: databricks.Ident(name)})
	}
	return s.render("remove superseded")
}
