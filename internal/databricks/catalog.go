package databricks

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
)

const catalogPath = "/api/2.1/unity-catalog/"

// Catalog lists, looks up and creates the objects of Unity Catalog.
type Catalog struct{ client *Client }

// InHiveMetastore reports whether a catalog is the legacy one, of which Unity Catalog's API knows nothing.
func InHiveMetastore(catalog string) bool { return strings.EqualFold(catalog, "hive_metastore") }

// CatalogExists reports whether there is such a catalog.
func (c Catalog) CatalogExists(ctx context.Context, catalog string) (bool, error) {
	if InHiveMetastore(catalog) {
		return true, nil
	}
	found, err := c.lookUp(ctx, "catalog", catalog, nil)
	return found, withHint(err, "grant USE CATALOG on it")
}

// SchemaExists reports whether the schema of a table or a volume exists.
func (c Catalog) SchemaExists(ctx context.Context, name Name) (bool, error) {
	if InHiveMetastore(name.Catalog) {
		return c.hiveSchemaExists(ctx, name)
	}
	found, err := c.lookUp(ctx, "schema", name.Catalog+"."+name.Schema, nil)
	return found, withHint(err, "grant USE CATALOG on its catalog and USE SCHEMA on it")
}

// EnsureSchema creates the schema of a table or a volume if it is missing. It looks first, because even
// IF NOT EXISTS takes the privilege to create.
func (c Catalog) EnsureSchema(ctx context.Context, name Name) error {
	if err := name.Check(); err != nil {
		return &Error{Kind: Refused, Op: "create a schema", Message: err.Error()}
	}
	if found, err := c.SchemaExists(ctx, name); found || err != nil {
		return err
	}
	_, err := c.client.Exec(ctx, "CREATE SCHEMA IF NOT EXISTS "+name.schemaSQL())
	if err == nil || alreadyExists(err) {
		return nil
	}
	err = withHint(err, "check that the catalog "+name.Catalog+" exists, then create the schema or grant CREATE SCHEMA on the catalog")
	return fmt.Errorf("create schema %s.%s: %w", name.Catalog, name.Schema, err)
}

// VolumeExists reports whether there is such a volume.
func (c Catalog) VolumeExists(ctx context.Context, name Name) (bool, error) {
	found, err := c.lookUp(ctx, "volume", name.String(), nil)
	return found, withHint(err, hintVolume)
}

// EnsureVolume creates a managed volume, and its schema, if they are missing.
func (c Catalog) EnsureVolume(ctx context.Context, name Name) error {
	if found, err := c.VolumeExists(ctx, name); found || err != nil {
		return err
	}
	if err := c.EnsureSchema(ctx, name); err != nil {
		return err
	}
	err := c.client.rest.call(ctx, post("create volume "+name.String(), catalogPath+"volumes", map[string]string{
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
func (c Catalog) Privileges(ctx context.Context, securable, fullName, principal string) ([]string, error) {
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
	err := pages(ctx, c.client.rest, "read the grants on "+fullName, path, query, func(p page) {
		for _, assignment := range p.Assignments {
			for _, privilege := range assignment.Privileges {
				held = append(held, privilege.Name)
			}
		}
	})
	slices.Sort(held)
	return slices.Compact(held), err
}

func (c Catalog) lookUp(ctx context.Context, securable, fullName string, out any) (bool, error) {
	path := catalogPath + securable + "s/" + url.PathEscape(strings.ToLower(fullName))
	err := c.client.rest.call(ctx, get("look up "+securable+" "+fullName, path), out)
	if NotFound(err) {
		return false, nil
	}
	return err == nil, err
}

func (c Catalog) hiveSchemaExists(ctx context.Context, name Name) (bool, error) {
	schemas, err := c.client.Query(ctx, "SHOW SCHEMAS IN "+Ident(name.Catalog).String())
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(schemas.Rows, func(row []*string) bool { return strings.EqualFold(cell(row, 0), name.Schema) }), nil
}

// Listed is a catalog, a schema or a table in a listing.
type Listed struct {
	Name    string `json:"name"`
	Type    string `json:"table_type,omitempty"` // of a table, as in Table
	Comment string `json:"comment,omitempty"`
}

// Catalogs lists the catalogs that the caller may see, by name. Like Schemas and Tables it asks Unity Catalog, which
// wakes no warehouse and knows nothing of hive_metastore.
func (c Catalog) Catalogs(ctx context.Context) ([]Listed, error) {
	return c.list(ctx, "list the catalogs", "catalogs", url.Values{})
}

// Schemas lists a catalog's schemas.
func (c Catalog) Schemas(ctx context.Context, catalog string) ([]Listed, error) {
	listed, err := c.list(ctx, "list the schemas of "+catalog, "schemas", url.Values{"catalog_name": {catalog}})
	return listed, withHint(err, "check the name, and grant USE CATALOG on it")
}

// Tables lists a schema's tables and views.
func (c Catalog) Tables(ctx context.Context, catalog, schema string) ([]Listed, error) {
	query := url.Values{"catalog_name": {catalog}, "schema_name": {schema}, "omit_columns": {"true"}, "omit_properties": {"true"}}
	listed, err := c.list(ctx, "list the tables of "+catalog+"."+schema, "tables", query)
	return listed, withHint(err, "check the name, and grant USE CATALOG on its catalog and USE SCHEMA on it")
}

func (c Catalog) list(ctx context.Context, op, collection string, query url.Values) ([]Listed, error) {
	type page struct {
		paged
		Catalogs []Listed `json:"catalogs"`
		Schemas  []Listed `json:"schemas"`
		Tables   []Listed `json:"tables"`
	}
	all := []Listed{}
	query.Set("max_results", "0") // asks for pages, of the server's own size
	err := pages(ctx, c.client.rest, op, catalogPath+collection, query, func(p page) {
		all = append(all, slices.Concat(p.Catalogs, p.Schemas, p.Tables)...)
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(all, func(a, b Listed) int { return strings.Compare(a.Name, b.Name) })
	return all, nil
}
