package databricks

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/lakesink/lakesink/schema"
)

func TestCreateTable(t *testing.T) {
	text, _ := schema.ParseType("STRING")
	nested, err := schema.ParseType("ARRAY<STRUCT<`unit price`: INT>>")
	if err != nil {
		t.Fatal(err)
	}
	table := TableDef{
		Name: Name{"main", "shop", "orders"}, IfNotExists: true,
		Columns:    []ColumnDef{{"id", text, true}, {"lines", nested, false}},
		PrimaryKey: []string{"id"}, ClusterBy: []string{"id"}, Properties: map[string]string{"note": "it's"},
	}
	want := "CREATE TABLE IF NOT EXISTS `main`.`shop`.`orders` (\n  `id` STRING NOT NULL,\n  `lines` " + nested.String() + ",\n" +
		"  CONSTRAINT `pk_orders_ID` PRIMARY KEY (`id`)\n) USING DELTA\nCLUSTER BY (`id`)\n" +
		`TBLPROPERTIES ('delta.columnMapping.mode' = 'name', 'note' = 'it\'s')`
	if got := regexp.MustCompile("_[0-9a-f]{8}`").ReplaceAllString(table.SQL(), "_ID`"); got != want || len(table.Properties) != 1 {
		t.Errorf("got\n%s\nwant\n%s\nand the caller's properties unchanged: %v", got, want, table.Properties)
	}

	hive, nullable, wide := table, table, table
	hive.Name.Catalog, nullable.PrimaryKey = "hive_metastore", []string{"id", "lines"}
	for _, keyless := range []TableDef{hive, nullable} {
		if sql := keyless.SQL(); strings.Contains(sql, "PRIMARY KEY") {
			t.Errorf("Databricks refuses the key of\n%s", sql)
		}
	}
	for i := range 31 {
		wide.Columns = append(wide.Columns, ColumnDef{Name: fmt.Sprint("c", i), Type: text})
	}
	wide.ClusterBy = []string{"c30"}
	sql := wide.SQL()
	if !strings.Contains(sql, "'delta.dataSkippingStatsColumns' = '`id`, `c0`, ") || !strings.Contains(sql, "`c29`, `c30`'") {
		t.Errorf("the 33rd column has no statistics to cluster by in\n%s", sql)
	}
}
