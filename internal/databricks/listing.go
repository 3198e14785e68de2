package databricks

import (
	"context"
	"net/url"
	"slices"
	"strings"
)

// Listed is a catalog, a schema or a table in a listing.
type Listed struct {
	Name    string `json:"name"`
	Type    string `json:"table_type,omitempty"` // of a table, as in Table
	Comment string `json:"comment,omitempty"`
}

// Catalogs lists the catalogs that the caller may see, by name. Like Schemas and Tables it asks Unity Catalog, which
// wakes no warehouse and knows nothing of hive_metastore.
func (c *Client) Catalogs(ctx context.Context) ([]Listed, error) {
	return c.list(ctx, "list the catalogs", "catalogs", url.Values{})
}

// Schemas lists a catalog's schemas.
func (c *Client) Schemas(ctx context.Context, catalog string) ([]Listed, error) {
	listed, err := c.list(ctx, "list the schemas of "+catalog, "schemas", url.Values{"catalog_name": {catalog}})
	return listed, withHint(err, "check the name, and grant USE CATALOG on it")
}

// Tables lists a schema's tables and views.
func (c *Client) Tables(ctx context.Context, catalog, schema string) ([]Listed, error) {
	query := url.Values{"catalog_name": {catalog}, "schema_name": {schema}, "omit_columns": {"true"}, "omit_properties": {"true"}}
	listed, err := c.list(ctx, "list the tables of "+catalog+"."+schema, "tables", query)
	return listed, withHint(err, "check the name, and grant USE CATALOG on its catalog and USE SCHEMA on it")
}

func (c *Client) list(ctx context.Context, op, collection string, query url.Values) ([]Listed, error) {
	type page struct {
		paged
		Catalogs []Listed `json:"catalogs"`
		Schemas  []Listed `json:"schemas"`
		Tables   []Listed `json:"tables"`
	}
	all := []Listed{}
	query.Set("max_results", "0") // asks for pages, of the server's own size
	err := pages(ctx, c, op, catalogPath+collection, query, func(p page) { all = append(all, slices.Concat(p.Catalogs, p.Schemas, p.Tables)...) })
	if err != nil {
		return nil, err
	}
	slices.SortFunc(all, func(a, b Listed) int { return strings.Compare(a.Name, b.Name) })
	return all, nil
}
