package workspace

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/testenv/internal/lakehouse"
	"github.com/lakesink/lakesink/testenv/internal/sqltree"
)

const (
	catalogPath = "/api/2.1/unity-catalog/"
	owner       = "admins" // never the caller, whose privileges are all grants
)

// containerKinds are in order of depth.
var containerKinds = []lakehouse.Kind{lakehouse.Catalog, lakehouse.Schema, lakehouse.Volume}

var privileges = strings.Fields("USE_CATALOG USE_SCHEMA CREATE_SCHEMA CREATE_TABLE CREATE_VOLUME SELECT MODIFY READ_VOLUME WRITE_VOLUME")

func (s *Server) routeCatalog() {
	for _, kind := range containerKinds {
		collection := strings.ToLower(string(kind)) + "s"
		s.handle("GET "+catalogPath+collection+"/{name}", func(_ http.ResponseWriter, r *http.Request) (any, error) {
			name := pathName(r)
			return describeContainer(kind, name), s.findContainer(kind, name)
		})
		s.handle("GET "+catalogPath+collection, func(_ http.ResponseWriter, r *http.Request) (any, error) {
			parent := joinName(r.FormValue("catalog_name"), r.FormValue("schema_name"))
			var items []object
			for _, name := range s.lake.List(kind, parent) {
				if name.InUnityCatalog() {
					items = append(items, describeContainer(kind, name))
				}
			}
			return page(r, collection, items, "max_results", 1000), s.findParents(parent + "._")
		})
		s.handle("POST "+catalogPath+collection, func(_ http.ResponseWriter, r *http.Request) (any, error) {
			return s.createContainer(r, kind)
		})
	}
	s.handle("GET "+catalogPath+"tables", s.listTables)
	s.handle("GET "+catalogPath+"tables/{name}", func(_ http.ResponseWriter, r *http.Request) (any, error) {
		t, err := s.findTable(pathName(r))
		if err != nil {
			return nil, err
		}
		if shown, lags := s.currentFaults().lagging[t.Name]; lags {
			return shown, nil
		}
		return describeTable(t), nil
	})
	s.handle("GET "+catalogPath+"tables/{name}/exists", func(_ http.ResponseWriter, r *http.Request) (any, error) {
		name := pathName(r)
		return object{"table_exists": s.lake.Table(name) != nil}, s.findParents(name)
	})
	s.handle("GET "+catalogPath+"effective-permissions/{kind}/{name}", s.effectivePermissions)
}

func pathName(r *http.Request) lakehouse.Name { return joinName(r.PathValue("name")) }

func joinName(parts ...string) lakehouse.Name {
	return lakehouse.Name(strings.ToLower(strings.Trim(strings.Join(parts, "."), ".")))
}

func missing(kind string, name lakehouse.Name) error {
	code := kind + "_DOES_NOT_EXIST"
	if kind == string(lakehouse.Volume) {
		code = "RESOURCE_DOES_NOT_EXIST"
	}
	return refuse(http.StatusNotFound, code, "%s '%s' does not exist.", kind[:1]+strings.ToLower(kind[1:]), name)
}

// findParents fails if the catalog or schema above name is missing or closed to the caller.
func (s *Server) findParents(name lakehouse.Name) error {
	parent := name.Parent()
	switch depth := len(parent.Parts()); {
	case parent == "":
		return nil
	case depth > 2:
		return invalid("Invalid full name %q: it has too many parts.", name)
	default:
		return cmp.Or(s.findContainer(containerKinds[depth-1], parent), s.authorize("", parent))
	}
}

func (s *Server) findContainer(kind lakehouse.Kind, name lakehouse.Name) error {
	if err := s.findParents(name); err != nil {
		return err
	}
	if !s.lake.Has(kind, name) || !name.InUnityCatalog() {
		return missing(string(kind), name)
	}
	if kind == lakehouse.Volume {
		return s.authorize("READ_VOLUME", name)
	}
	return nil
}

func (s *Server) findTable(name lakehouse.Name) (*lakehouse.Table, error) {
	t := s.lake.Table(name)
	if err := s.findParents(name); err != nil || t == nil {
		return nil, cmp.Or(err, missing("TABLE", name))
	}
	return t, nil
}

func (s *Server) createContainer(r *http.Request, kind lakehouse.Kind) (any, error) {
	var req struct {
		Catalog string `json:"catalog_name"`
		Schema  string `json:"schema_name"`
		Name    string `json:"name"`
	}
	if err := readJSON(r, &req); err != nil {
		return nil, err
	}
	name, err := lakehouse.NewName(append([]string{req.Catalog, req.Schema}[:slices.Index(containerKinds, kind)], req.Name)...)
	if err := cmp.Or(err, s.findParents(name), s.authorize("CREATE_"+string(kind), name.Parent())); err != nil {
		return nil, err
	}
	if s.lake.Has(kind, name) {
		return nil, refuse(http.StatusConflict, "RESOURCE_ALREADY_EXISTS", "'%s' already exists.", name)
	}
	return describeContainer(kind, name), s.lake.Create(r.Context(), kind, name)
}

func describeName(name lakehouse.Name) object {
	info := object{"name": name.Base(), "full_name": name, "owner": owner}
	parts := name.Parts()
	for i, field := range []string{"catalog_name", "schema_name"}[:min(len(parts)-1, 2)] {
		info[field] = parts[i]
	}
	return info
}

func describeContainer(kind lakehouse.Kind, name lakehouse.Name) object {
	info := describeName(name)
	if kind == lakehouse.Volume {
		info["volume_type"] = "MANAGED"
	}
	return info
}

func (s *Server) listTables(_ http.ResponseWriter, r *http.Request) (any, error) {
	schema := joinName(r.FormValue("catalog_name"), r.FormValue("schema_name"))
	var tables []object
	for _, t := range s.lake.Tables(schema) {
		tables = append(tables, describeTable(t))
	}
	return page(r, "tables", tables, "max_results", 50), s.findContainer(lakehouse.Schema, schema)
}

func describeTable(t *lakehouse.Table) object {
	var columns []object
	for i, c := range t.Columns {
		column := describeColumn(c.Name, i, c.Type, c.Type.Lower())
		field, _ := json.Marshal(jsonField(c.Name, c.Type, !c.NotNull)) // maps of strings always marshal
		column["nullable"], column["type_json"] = !c.NotNull, string(field)
		if c.Comment != "" {
			column["comment"] = c.Comment
		}
		if at := slices.Index(t.PartitionBy, c.Name); at >= 0 {
			column["partition_index"] = at
		}
		columns = append(columns, column)
	}
	info := describeName(t.Name)
	info["table_id"], info["table_type"], info["columns"], info["properties"] = t.ID, t.Type(), columns, t.Properties
	if !t.View {
		info["data_source_format"] = "DELTA"
	}
	if t.Key != nil {
		info["table_constraints"] = []object{{"primary_key_constraint": object{"name": t.KeyName, "child_columns": t.Key}}}
	}
	return info
}

var jsonTypeNames = map[string]string{"TINYINT": "byte", "SMALLINT": "short", "INT": "integer", "BIGINT": "long", "CHAR": "string", "VARCHAR": "string"}

// jsonField spells a field as Spark's JSON schemas do.
func jsonField(name string, t sqltree.Type, nullable bool) object {
	return object{"name": name, "type": jsonType(t), "nullable": nullable, "metadata": object{}}
}

func jsonType(t sqltree.Type) any {
	switch t.Name {
	case "ARRAY":
		return object{"type": "array", "elementType": jsonType(t.Fields[0].Type), "containsNull": true}
	case "MAP":
		return object{"type": "map", "keyType": jsonType(t.Fields[0].Type), "valueType": jsonType(t.Fields[1].Type), "valueContainsNull": true}
	case "STRUCT":
		var fields []object
		for _, f := range t.Fields {
			fields = append(fields, jsonField(f.Name, f.Type, true))
		}
		return object{"type": "struct", "fields": fields}
	}
	return cmp.Or(jsonTypeNames[t.Name], t.Lower())
}

// effectivePermissions shows every privilege that is not denied, as granted on the catalog.
func (s *Server) effectivePermissions(_ http.ResponseWriter, r *http.Request) (any, error) {
	name, kind := pathName(r), lakehouse.Kind(strings.ToUpper(r.PathValue("kind")))
	err := s.findContainer(kind, name)
	if kind == "TABLE" {
		_, err = s.findTable(name)
	}
	var granted []object
	for _, privilege := range privileges {
		if slices.Contains(s.currentFaults().denied, privilege) {
			continue
		}
		grant := object{"privilege": privilege}
		if kind != lakehouse.Catalog {
			grant["inherited_from_type"], grant["inherited_from_name"] = "CATALOG", name.Parts()[0]
		}
		granted = append(granted, grant)
	}
	principal := cmp.Or(r.FormValue("principal"), s.principal(r))
	return object{"privilege_assignments": []object{{"principal": principal, "privileges": granted}}}, err
}
