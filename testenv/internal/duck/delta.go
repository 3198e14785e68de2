package duck

import (
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/lakesink/lakesink/testenv/internal/lakehouse"
	"github.com/lakesink/lakesink/testenv/internal/sqltree"
)

const (
	maxClusterKeys   = 4
	columnsWithStats = 32
)

// flags are Delta's boolean properties, and the table feature that each turns on.
var flags = map[string]string{
	"delta.appendOnly":            "appendOnly",
	"delta.enableChangeDataFeed":  "changeDataFeed",
	"delta.enableDeletionVectors": "deletionVectors",
	"delta.enableRowTracking":     "rowTracking",
	"delta.enableTypeWidening":    "typeWidening",
}

// otherProperties start the other names under "delta." that Delta knows.
var otherProperties = []string{
	lakehouse.FeaturePrefix, checkPrefix, "delta.autoOptimize", "delta.checkpoint", "delta.columnMapping.", "delta.dataSkipping",
	"delta.deletedFileRetentionDuration", "delta.enableInCommitTimestamps", "delta.isolationLevel", "delta.logRetentionDuration",
	"delta.minReaderVersion", "delta.minWriterVersion", "delta.targetFileSize", "delta.tuneFileSizesForRewrites",
}

func enabled(t *lakehouse.Table, flag string) bool {
	return strings.EqualFold(t.Properties[flag], "true")
}

func mapsColumns(t *lakehouse.Table) bool {
	mode := t.Properties["delta.columnMapping.mode"]
	return mode == "name" || mode == "id"
}

// applyDeltaRules refuses a definition that Delta would, and adds the
// properties that Delta derives.
func applyDeltaRules(t *lakehouse.Table) error {
	for key := range t.Properties {
		known := slices.ContainsFunc(otherProperties, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
		if strings.HasPrefix(key, "delta.") && !known && flags[key] == "" {
			return sqltree.Errorf("DELTA_UNKNOWN_CONFIGURATION", "Unknown configuration was specified: %s", key)
		}
	}
	for flag, feature := range flags {
		if enabled(t, flag) {
			t.Properties[lakehouse.FeaturePrefix+feature] = "supported"
		}
	}
	for _, column := range t.Columns {
		if err := checkColumn(t, column); err != nil {
			return err
		}
	}
	return applyClustering(t)
}

func checkColumn(t *lakehouse.Table, column lakehouse.Column) error {
	if column.Options != nil {
		return needsSpark("a column with " + column.Options.String())
	}
	if !mapsColumns(t) && hasSpecialName(sqltree.Field{Name: column.Name, Type: column.Type}) {
		return sqltree.Errorf("DELTA_INVALID_CHARACTERS_IN_COLUMN_NAMES",
			"Found invalid character(s) among ' ,;{}()\\n\\t=' in the column names of your schema. Invalid column names: %s. Enable column mapping.", column.Name)
	}
	if enabled(t, "delta.enableChangeDataFeed") && slices.Contains([]string{"_change_type", "_commit_version", "_commit_timestamp"}, column.Name) {
		return sqltree.Errorf("RESERVED_CDC_COLUMNS_ON_WRITE", "The change data feed reserves the column name %s.", column.Name)
	}
	return t.CheckFeatures(column.Type)
}

func hasSpecialName(f sqltree.Field) bool {
	return strings.ContainsAny(f.Name, " ,;{}()\n\t=") || slices.ContainsFunc(f.Type.Fields, hasSpecialName)
}

func applyClustering(t *lakehouse.Table) error {
	switch {
	case t.ClusterBy == nil:
		delete(t.Properties, "clusteringColumns")
		return nil
	case t.PartitionBy != nil:
		return sqltree.Errorf("SPECIFY_CLUSTER_BY_WITH_PARTITIONED_BY_IS_NOT_ALLOWED", "Cannot specify both CLUSTER BY and PARTITIONED BY.")
	case len(t.ClusterBy) > maxClusterKeys:
		return sqltree.Errorf("DELTA_CLUSTER_BY_INVALID_NUM_COLUMNS", "CLUSTER BY supports up to %d clustering columns.", maxClusterKeys)
	}
	var paths [][]string
	for _, name := range t.ClusterBy {
		i := t.Index(name)
		switch {
		case i < 0:
			return sqltree.Errorf("DELTA_COLUMN_NOT_FOUND_IN_SCHEMA", "Couldn't find column %s in the table.", name)
		case t.Columns[i].Type.Fields != nil || slices.Contains([]string{"BOOLEAN", "BINARY", "VARIANT"}, t.Columns[i].Type.Name):
			return sqltree.Errorf("DELTA_CLUSTERING_COLUMNS_DATATYPE_NOT_SUPPORTED", "CLUSTER BY is not supported for %s : %s.", name, t.Columns[i].Type)
		case !hasStats(t, i):
			return sqltree.Errorf("DELTA_CLUSTERING_COLUMN_MISSING_STATS", "Clustering requires clustering columns to have stats, and %s has none.", name)
		}
		paths = append(paths, []string{t.Columns[i].Name})
	}
	text, err := json.Marshal(paths)
	t.Properties["clusteringColumns"], t.Properties[lakehouse.FeaturePrefix+"clustering"] = string(text), "supported"
	return err
}

// hasStats follows Delta's StatisticsCollection: a list of names takes the place of the count, which is of leaves.
func hasStats(t *lakehouse.Table, column int) bool {
	if names, ok := t.Properties["delta.dataSkippingStatsColumns"]; ok {
		return slices.ContainsFunc(strings.Split(names, ","), func(name string) bool {
			return strings.EqualFold(strings.Trim(name, " `"), t.Columns[column].Name)
		})
	}
	room, err := strconv.Atoi(t.Properties["delta.dataSkippingNumIndexedCols"])
	if err != nil {
		room = columnsWithStats
	}
	before := 0
	for _, c := range t.Columns[:column] {
		before += leaves(c.Type)
	}
	return room < 0 || before < room
}

func leaves(t sqltree.Type) (n int) {
	if t.Name != "STRUCT" {
		return 1
	}
	for _, f := range t.Fields {
		n += leaves(f.Type)
	}
	return n
}

var integers = []string{"TINYINT", "SMALLINT", "INT", "BIGINT"}

// widens reports whether Delta's type widening allows a change of type.
func widens(from, to sqltree.Type) bool {
	rank := slices.Index(integers, from.Name)
	switch {
	case from.Fields != nil:
		return from.Name == to.Name && slices.EqualFunc(from.Fields, to.Fields, func(a, b sqltree.Field) bool {
			return a.Name == b.Name && (a.Type.String() == b.Type.String() || widens(a.Type, b.Type))
		})
	case to.Name == "DECIMAL" && from.Name == "DECIMAL":
		return to.Scale >= from.Scale && to.Size-to.Scale >= from.Size-from.Scale
	case to.Name == "DECIMAL" && from.Name == "BIGINT":
		return to.Size-to.Scale >= 20
	case to.Name == "DECIMAL":
		return rank >= 0 && to.Size-to.Scale >= 10
	case to.Name == "DOUBLE":
		return from.Name == "FLOAT" || rank >= 0 && from.Name != "BIGINT"
	case to.Name == "TIMESTAMP_NTZ":
		return from.Name == "DATE"
	}
	return rank >= 0 && slices.Index(integers, to.Name) > rank
}

// upcasts reports whether Spark takes a change of type to lose nothing.
func upcasts(from, to sqltree.Type) bool {
	for _, order := range [][]string{append(integers, "FLOAT", "DOUBLE"), {"DATE", "TIMESTAMP_NTZ", "TIMESTAMP"}} {
		if rank := slices.Index(order, from.Name); rank >= 0 && slices.Index(order, to.Name) > rank {
			return true
		}
	}
	return widens(from, to) || to.Name == "STRING" && from.Fields == nil
}
