package databricks_test

import (
	"slices"
	"testing"

	. "github.com/lakesink/lakesink/internal/databricks"
)

func TestTable(t *testing.T) {
	ws := startWorkspace(t)
	c := connect(t, ws)
	for catalog, key := range map[string]string{"main": ", CONSTRAINT pk PRIMARY KEY (id)", "hive_metastore": ""} {
		name := Name{Catalog: catalog, Schema: "shop", Table: "orders"}
		table, err := c.Table(t.Context(), name)
		equal(t, "with no schema", []any{table == nil, err}, []any{true, nil})

		ws.Reset()
		must(t, c.Catalog.EnsureSchema(t.Context(), name))
		must(t, c.Catalog.EnsureSchema(t.Context(), name))
		equal(t, "creates", slices.DeleteFunc(ws.Statements(), func(sql string) bool { return sql[:6] != "CREATE" }),
			[]string{"CREATE SCHEMA IF NOT EXISTS `" + catalog + "`.`shop`"})
		table, err = c.Table(t.Context(), name)
		equal(t, "with no table", []any{table == nil, err}, []any{true, nil})

		direct(t, ws, "CREATE TABLE "+name.SQL()+" (id INT NOT NULL, `#Price` DECIMAL(10,2), Type STRING"+key+") USING DELTA CLUSTER BY (id) TBLPROPERTIES ('a' = 'b')")
		ws.Reset()
		table, err = c.Table(t.Context(), name)
		must(t, err)
		hive := key == ""
		equal(t, "columns", table.Columns, []Column{
			{Name: "id", Type: "int", Nullable: hive},
			{Name: "#Price", Type: "decimal(10,2)", Nullable: true},
			{Name: "Type", Type: "string", Nullable: true},
		})
		equal(t, "details", []any{table.Type, table.Format, table.Properties["a"]}, []any{"MANAGED", "DELTA", "b"})
		equal(t, "has a key, woke the warehouse", []bool{slices.Equal(table.PrimaryKey, []string{"id"}), len(ws.Statements()) > 0}, []bool{!hive, hive})
	}
}

func TestColumnsThatFillThemselves(t *testing.T) {
	ws := startWorkspace(t)
	inject(ws, "/tables/", 1, answer(200, `{"columns":[
		{"name":"plain","position":3,"type_json":"{\"metadata\":{\"comment\":\"x\"}}"},
		{"name":"identity","position":0,"nullable":false,"type_json":"{\"metadata\":{\"delta.identity.start\":1}}"},
		{"name":"generated","position":1,"type_json":"{\"metadata\":{\"delta.generationExpression\":\"1\"}}"},
		{"name":"default","position":2,"type_json":"{\"metadata\":{\"CURRENT_DEFAULT\":\"0\"}}"}]}`))
	table, err := connect(t, ws).Table(t.Context(), Name{Catalog: "main", Schema: "s", Table: "t"})
	must(t, err)
	equal(t, "columns", table.Columns, []Column{
		{Name: "identity", Nullable: false, Filled: true},
		{Name: "generated", Nullable: true, Filled: true},
		{Name: "default", Nullable: true, Filled: true},
		{Name: "plain", Nullable: true},
	})
}

func TestEnsureSchemaSaysWhatIsMissing(t *testing.T) {
	ws := startWorkspace(t)
	c := connect(t, ws)
	wantError(t, c.Catalog.EnsureSchema(t.Context(), Name{Catalog: "nowhere", Schema: "s", Table: "t"}), Refused, "check that the catalog nowhere exists")
	ws.Deny("CREATE_SCHEMA")
	wantError(t, c.Catalog.EnsureSchema(t.Context(), Name{Catalog: "main", Schema: "s", Table: "t"}), Refused, "grant CREATE SCHEMA")
	wantError(t, c.Catalog.EnsureSchema(t.Context(), Name{Catalog: "main", Schema: "../s", Table: "t"}), Refused, "the schema name")
}

func TestIdentityAndPrivileges(t *testing.T) {
	ws := startWithTable(t)
	c := connect(t, ws)
	ws.Deny("MODIFY")
	me, err := c.Me(t.Context())
	must(t, err)
	held, err := c.Catalog.Privileges(t.Context(), "table", "main.s.t", me.Name)
	must(t, err)
	equal(t, "SELECT, MODIFY", []bool{slices.Contains(held, "SELECT"), slices.Contains(held, "MODIFY")}, []bool{true, false})
	for catalog, want := range map[string]bool{"main": true, "nowhere": false} {
		found, err := c.Catalog.CatalogExists(t.Context(), catalog)
		equal(t, catalog, []any{found, err}, []any{want, nil})
	}
}
