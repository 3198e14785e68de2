package server

import (
	"cmp"
	"errors"
	"net/http"

	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/internal/query"
)

// This file has the routes of the query studio.

const defaultRows, mostRows = 1000, 100_000

// inWorkspace gives a route a client of the workspace that its path names.
func (s *Server) inWorkspace(next func(http.ResponseWriter, *http.Request, *databricks.Client) (any, error)) route {
	return s.caughtUp(func(w http.ResponseWriter, r *http.Request) (any, error) {
		c, err := s.worker.Workspace(r.PathValue("workspace"))
		if err != nil {
			return nil, err
		}
		client, err := databricks.New(c.Workspace, s.log)
		if err != nil {
			return nil, err
		}
		defer client.Close()
		result, err := next(w, r, client)
		return result, refused(err)
	})
}

// refused gives a status to an error from a workspace or a database.
func refused(err error) error {
	if _, ours := errors.AsType[*apiError](err); err == nil || ours {
		return err
	}
	return fail(http.StatusUnprocessableEntity, "%v", err)
}

func (s *Server) checkWrites() error {
	if !s.api().AllowWrites {
		return fail(http.StatusForbidden, "this worker only reads; set rest.allow.writes=true in its config file")
	}
	return nil
}

type catalogEntry struct {
	Name string `json:"name"`
	Type string `json:"type,omitempty"`
}

// browse lists what is under a catalog, a schema or a table, or else the catalogs.
func browse(_ http.ResponseWriter, r *http.Request, client *databricks.Client) (_ any, err error) {
	ctx, params, entries := r.Context(), r.URL.Query(), []catalogEntry{}
	var listed []databricks.Listed
	switch name := (databricks.Name{Catalog: params.Get("catalog"), Schema: params.Get("schema"), Table: params.Get("table")}); {
	case name.Catalog == "":
		listed, err = client.Catalogs(ctx)
	case databricks.InHiveMetastore(name.Catalog):
		err = errors.New("listing hive_metastore would start the warehouse: use SHOW and DESCRIBE")
	case name.Schema == "":
		listed, err = client.Schemas(ctx, name.Catalog)
	case name.Table == "":
		listed, err = client.Tables(ctx, name.Catalog, name.Schema)
	default:
		table, err := client.Table(ctx, name)
		if err != nil || table == nil {
			return nil, cmp.Or(err, fail(http.StatusNotFound, "there is no table %s", name))
		}
		for _, c := range table.Columns {
			entries = append(entries, catalogEntry{c.Name, c.Type})
		}
	}
	for _, l := range listed {
		entries = append(entries, catalogEntry{l.Name, l.Type})
	}
	return entries, err
}

// runQuery streams a result. A client that goes away cancels the statement.
func (s *Server) runQuery(w http.ResponseWriter, r *http.Request, client *databricks.Client) (any, error) {
	body := struct {
		SQL   string `json:"sql"`
		Limit int64  `json:"limit"`
		Write bool   `json:"write"`
	}{Limit: defaultRows}
	if err := decode(r, &body); err != nil {
		return nil, err
	}
	if body.Limit < 1 || body.Limit > mostRows {
		return nil, fail(http.StatusBadRequest, "limit is from 1 to %d; lakesink query and lakesink export have none", mostRows)
	}
	if err := s.checkWrites(); body.Write && err != nil {
		return nil, err
	}
	rows, err := query.Open(r.Context(), client, databricks.Statement{SQL: body.SQL, RowLimit: body.Limit, Writes: body.Write})
	if errors.Is(err, query.ErrWrites) {
		return nil, fail(http.StatusForbidden, "%v", err)
	} else if err != nil {
		return nil, err
	}
	w.Header().Set("Content-Type", "application/json")
	if err := query.Write(r.Context(), w, rows, query.Style{Format: query.Grid}); err != nil {
		s.log.Warn("a query's result was cut short", "error", err)
		panic(http.ErrAbortHandler) // so that the client cannot take it for the whole
	}
	return written, nil
}

func (s *Server) createTable(_ http.ResponseWriter, r *http.Request, client *databricks.Client) (any, error) {
	var table query.NewTable
	if err := cmp.Or(s.checkWrites(), decode(r, &table)); err != nil {
		return nil, err
	}
	sql, err := table.SQL()
	if err != nil {
		return nil, fail(http.StatusBadRequest, "%v", err)
	}
	_, err = client.Exec(r.Context(), sql)
	return reply{http.StatusCreated, map[string]string{"sql": sql}}, err
}
