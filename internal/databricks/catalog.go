package databricks

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

const catalogPath = "/api/2.1/unity-catalog/"

// Table is what the catalog knows of a table.
type Table struct {
	ID         string // changes when the table is dropped and made again; empty in hive_metastore
	Type       string // MANAGED, EXTERNAL, VIEW, MATERIALIZED_VIEW, STREAMING_TABLE, FOREIGN and so on
	Format     string // DELTA, PARQUET and so on; empty for a view
	Properties map[string]string
	PrimaryKey []string
	Columns    []Column
	// SelfOptimizing is true under predictive optimization, when the workspace runs OPTIMIZE by itself.
	SelfOptimizing bool
}

// Column is a column of a Table.
type Column struct {
	Name     string
	Type     string // as SQL, in either case
	Nullable bool
	Filled   bool // has a default, or is generated or an identity
}

type catalogColumn struct {
	Name     string `json:"name"`
	Position int    `json:"position"`
	Nullable *bool  `json:"nullable"`
	TypeText string `json:"type_text"`
	TypeJSON string `json:"type_json"`
}

// filled looks for the marks that Spark and Delta leave in a field's metadata.
func (c catalogColumn) filled() bool {
	var field struct {
		Metadata map[string]any `json:"metadata"`
	}
	if json.Unmarshal([]byte(c.TypeJSON), &field) != nil {
		return false
	}
	return slices.ContainsFunc([]string{"CURRENT_DEFAULT", "default", "delta.generationExpression", "delta.identity.start"},
		func(key string) bool { return field.Metadata[key] != nil })
}

// Table describes a table, or returns nil if there is none. Outside hive_metastore it wakes no warehouse.
func (c *Client) Table(ctx context.Context, name Name) (*Table, error) {
	if err := name.Check(); err != nil {
		return nil, &Error{Kind: Refused, Op: "look up a table", Message: err.Error()}
	}
	if InHiveMetastore(name.Catalog) {
		return c.describe(ctx, name)
	}
	var reply struct {
		ID          string            `json:"table_id"`
		Type        string            `json:"table_type"`
		Format      string            `json:"data_source_format"`
		Properties  map[string]string `json:"properties"`
		Columns     []catalogColumn   `json:"columns"`
		Constraints []struct {
			PrimaryKey struct {
				Columns []string `json:"child_columns"`
			} `json:"primary_key_constraint"`
		} `json:"table_constraints"`
		Predictive struct {
			Value string `json:"value"`
		} `json:"effective_predictive_optimization_flag"`
	}
	found, err := c.lookUp(ctx, "table", name.String(), &reply)
	if !found {
		return nil, withHint(err, "grant USE CATALOG, USE SCHEMA, and SELECT and MODIFY on the table")
	}

	table := &Table{ID: reply.ID, Type: reply.Type, Format: reply.Format, Properties: reply.Properties, SelfOptimizing: reply.Predictive.Value == "ENABLE"}
	for _, constraint := range reply.Constraints {
		table.PrimaryKey = append(table.PrimaryKey, constraint.PrimaryKey.Columns...)
	}
	slices.SortStableFunc(reply.Columns, func(a, b catalogColumn) int { return a.Position - b.Position })
	for _, column := range reply.Columns {
		nullable := column.Nullable == nil || *column.Nullable
		table.Columns = append(table.Columns, Column{column.Name, column.TypeText, nullable, column.filled()})
	}
	return table, nil
}

// CatalogExists reports whether there is such a catalog.
func (c *Client) CatalogExists(ctx context.Context, catalog string) (bool, error) {
	if InHiveMetastore(catalog) {
		return true, nil
	}
	found, err := c.lookUp(ctx, "catalog", catalog, nil)
	return found, withHint(err, "grant USE CATALOG on it")
}

// SchemaExists reports whether the schema of a table or a volume exists.
func (c *Client) SchemaExists(ctx context.Context, name Name) (bool, error) {
	if InHiveMetastore(name.Catalog) {
		return c.hiveSchemaExists(ctx, name)
	}
	found, err := c.lookUp(ctx, "schema", name.Catalog+"."+name.Schema, nil)
	return found, withHint(err, "grant USE CATALOG on its catalog and USE SCHEMA on it")
}

// EnsureSchema creates the schema of a table or a volume if it is missing. It looks first, because even
// IF NOT EXISTS takes the privilege to create.
func (c *Client) EnsureSchema(ctx context.Context, name Name) error {
	if err := name.Check(); err != nil {
		return &Error{Kind: Refused, Op: "create a schema", Message: err.Error()}
	}
	if found, err := c.SchemaExists(ctx, name); found || err != nil {
		return err
	}
	_, err := c.Exec(ctx, "CREATE SCHEMA IF NOT EXISTS "+name.schemaSQL())
	if err == nil || alreadyExists(err) {
		return nil
	}
	err = withHint(err, fmt.Sprintf("check that the catalog %s exists, then create the schema or grant CREATE SCHEMA on the catalog", name.Catalog))
	return fmt.Errorf("create schema %s.%s: %w", name.Catalog, name.Schema, err)
}

// VolumeExists reports whether there is such a volume.
func (c *Client) VolumeExists(ctx context.Context, name Name) (bool, error) {
	found, err := c.lookUp(ctx, "volume", name.String(), nil)
	return found, withHint(err, hintVolume)
}

// EnsureVolume creates a managed volume, and its schema, if they are missing.
func (c *Client) EnsureVolume(ctx context.Context, name Name) error {
	if found, err := c.VolumeExists(ctx, name); found || err != nil {
		return err
	}
	if err := c.EnsureSchema(ctx, name); err != nil {
		return err
	}
	err := c.call(ctx, post("create volume "+name.String(), catalogPath+"volumes", map[string]string{
		"catalog_name": name.Catalog,
		"schema_name":  name.Schema,
		"name":         name.Table,
		"volume_type":  "MANAGED",
	}), nil)
	if alreadyExists(err) {
		return nil
	}
	return withHint(err, "grant CREATE VOLUME on its schema, or name an existing volume in staging.volume")
}

// Privileges returns what a principal is granted on a catalog, schema, table or volume, as securable says, directly
// or by inheritance: USE_SCHEMA, MODIFY, ALL_PRIVILEGES and so on. Ownership and grants to groups may not show, so a
// privilege that is missing here may still be held.
func (c *Client) Privileges(ctx context.Context, securable, fullName, principal string) ([]string, error) {
	type page struct {
		paged
		Assignments []struct {
			Privileges []struct {
				Name string `json:"privilege"`
			} `json:"privileges"`
		} `json:"privilege_assignments"`
	}
	var held []string
	path := catalogPath + "effective-permissions/" + securable + "/" + url.PathEscape(fullName)
	query := url.Values{"principal": {principal}, "max_results": {"0"}}
	err := pages(ctx, c, "read the grants on "+fullName, path, query, func(p page) {
		for _, assignment := range p.Assignments {
			for _, privilege := range assignment.Privileges {
				held = append(held, privilege.Name)
			}
		}
	})
	slices.Sort(held)
	return slices.Compact(held), err
}

func (c *Client) lookUp(ctx context.Context, securable, fullName string, out any) (bool, error) {
	path := catalogPath + securable + "s/" + url.PathEscape(strings.ToLower(fullName))
	err := c.call(ctx, get("look up "+securable+" "+fullName, path), out)
	if NotFound(err) {
		return false, nil
	}
	return err == nil, err
}
