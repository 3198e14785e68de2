package server

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/internal/query"
)

// This file has the routes of the query studio.

const defaultRows, mostRows = 1000, 100_000

// inWorkspace gives a route a client of the workspace that its path names. Its statements are cancelled if the worker stops.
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
		ctx, done := s.worker.Job(r.Context())
		defer done()
		result, err := next(w, r.WithContext(ctx), client)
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
		listed, err = client.Catalog.Catalogs(ctx)
	case databricks.InHiveMetastore(name.Catalog):
		err = errors.New("listing hive_metastore would start the warehouse: use SHOW and DESCRIBE")
	case name.Schema == "":
		listed, err = client.Catalog.Schemas(ctx, name.Catalog)
	case name.Table == "":
		listed, err = client.Catalog.Tables(ctx, name.Catalog, name.Schema)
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
		ID    string `json:"id"`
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
	ctx, forget, err := s.queries.track(r.Context(), body.ID)
	if err != nil {
		return nil, err
	}
	defer forget()
	rows, err := query.Open(ctx, client, databricks.Statement{SQL: body.SQL, RowLimit: body.Limit, Writes: body.Write})
	_, refusal := query.ReadOnly(body.SQL)
	if refusal != nil && ctx.Err() != nil {
		s.log.Info("a write was given up", "committed", err == nil, "error", err) // whoever sent it may have gone
	}
	if errors.Is(err, query.ErrWrites) {
		return nil, fail(http.StatusForbidden, "%v", err)
	} else if err != nil {
		return nil, err
	}
	if refusal != nil {
		return resultOfWrite(r.Context(), rows), nil
	}
	w.Header().Set("Content-Type", "application/json")
	// A client that stalls must not keep the worker from stopping.
	defer context.AfterFunc(r.Context(), func() { _ = http.NewResponseController(w).SetWriteDeadline(time.Now()) })()
	if err := query.WriteGrid(r.Context(), w, rows); err != nil {
		s.log.Warn("a query's result was cut short", "error", err)
		panic(http.ErrAbortHandler) // so that the client cannot take it for the whole
	}
	return written, nil
}

// resultTimeout bounds the reading of what a write returns, which is a few counts.
const resultTimeout = 10 * time.Second

// resultOfWrite is empty if the result is lost. The write has committed, and a failure would invite a second one.
func resultOfWrite(ctx context.Context, rows *databricks.Rows) json.RawMessage {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), resultTimeout)
	defer cancel()
	var result bytes.Buffer
	if query.WriteGrid(ctx, &result, rows) != nil {
		return json.RawMessage(`{"columns":[],"rows":[],"truncated":false}`)
	}
	return result.Bytes()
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
