// Package workspace stands in for a Databricks workspace's REST API: tokens,
// statements, files, warehouses and Unity Catalog, with faults on demand. It
// runs the SQL that it is sent, on DuckDB or on Spark with Delta Lake.
package workspace

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/lakesink/lakesink/testenv/internal/duck"
	"github.com/lakesink/lakesink/testenv/internal/lakehouse"
	"github.com/lakesink/lakesink/testenv/internal/spark"
)

// The engines.
const (
	DuckDB = "duckdb"
	Spark  = "spark"
)

// Options set up a Server. The zero value works.
type Options struct {
	Engine    string // DuckDB (the default) or Spark
	Dir       string // the server works in a new folder here, and removes it on Close
	ChunkRows int    // rows in a chunk of a result; 10,000 by default

	// LargeTables tunes Spark for throughput instead of a quick start, and gives it its Kafka source.
	LargeTables bool

	// ExternalLocations maps a prefix such as abfss://c@account.dfs.core.windows.net
	// to the URL that serves the files below it. The URL may have a query.
	ExternalLocations map[string]string
}

// Server is a running workspace. Its methods are safe for concurrent use.
type Server struct {
	URL         string
	Token       string // a personal access token
	WarehouseID string

	// A service principal. It signs in with its secret, at the workspace or at
	// URL/TenantID/oauth2/token as at Entra ID, or by exchanging FederatedToken.
	ClientID, ClientSecret, TenantID, FederatedToken string

	dir       string
	chunkRows int
	engine    lakehouse.Engine
	lake      *lakehouse.Lakehouse
	routes    *http.ServeMux
	http      *httptest.Server
	ctx       context.Context // ends on Close
	stop      context.CancelFunc
	running   sync.WaitGroup

	mu         sync.Mutex
	faults     faults
	warehouse  warehouse
	tokens     map[string]time.Time // OAuth tokens, and when they expire
	statements map[string]*Statement
	submitted  []*Statement
	requests   []string
	uploads    map[int64]string // open DBFS handles, and their files
	lastHandle int64
}

// Start starts a workspace on a free loopback port.
func Start(opts Options) (_ *Server, err error) {
	s := &Server{
		Token: "dapi" + rand.Text(), WarehouseID: "0123456789abcdef",
		ClientID: uuid.NewString(), ClientSecret: "dose" + rand.Text(), TenantID: uuid.NewString(), FederatedToken: "jwt" + rand.Text(),
		chunkRows: cmp.Or(opts.ChunkRows, 10_000), routes: http.NewServeMux(),
		tokens: map[string]time.Time{}, statements: map[string]*Statement{}, uploads: map[int64]string{},
	}
	s.ctx, s.stop = context.WithCancel(context.Background())
	defer func() {
		if err != nil {
			err = errors.Join(fmt.Errorf("start the workspace: %w", err), s.Close())
		}
	}()
	if err := s.openLakehouse(opts); err != nil {
		return nil, err
	}
	s.routeAuth()
	s.routeStatements()
	s.routeWarehouse()
	s.routeFiles()
	s.routeDBFS()
	s.routeCatalog()
	s.handle("/", func(_ http.ResponseWriter, r *http.Request) (any, error) {
		return nil, refuse(http.StatusNotFound, "ENDPOINT_NOT_FOUND", "No API found for '%s %s'", r.Method, r.URL.Path)
	})
	s.http = httptest.NewUnstartedServer(http.HandlerFunc(s.serve))
	s.URL = "http://" + s.http.Listener.Addr().String()
	s.http.Start()
	return s, nil
}

func (s *Server) openLakehouse(opts Options) error {
	parent, err := filepath.Abs(cmp.Or(opts.Dir, os.TempDir()))
	if err != nil {
		return err
	}
	if err := os.MkdirAll(parent, 0o750); err != nil {
		return err
	}
	if s.dir, err = os.MkdirTemp(parent, "workspace"); err != nil {
		return err
	}
	var engine lakehouse.Engine
	switch dir := filepath.Join(s.dir, "engine"); opts.Engine {
	case DuckDB, "":
		engine, err = duck.Open(s.ctx, dir)
	case Spark:
		engine, err = spark.Open(s.ctx, dir, opts.LargeTables)
	default:
		err = fmt.Errorf("unknown engine %q: use %s or %s", opts.Engine, DuckDB, Spark)
	}
	if err != nil {
		return err
	}
	s.engine = engine
	s.lake, err = lakehouse.New(s.ctx, engine, s.dir, opts.ExternalLocations)
	return err
}

// Close cancels all statements, stops the server and removes its files.
func (s *Server) Close() error {
	s.stop()
	if s.http != nil {
		s.http.CloseClientConnections()
		s.http.Close()
	}
	s.running.Wait()
	var err error
	if s.engine != nil {
		err = s.engine.Close()
	}
	return errors.Join(err, os.RemoveAll(s.dir))
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.requests = append(s.requests, r.Method+" "+r.URL.Path)
	intercept := s.faults.intercept
	s.mu.Unlock()
	if intercept != nil {
		intercept(w, r, s.routes)
	} else {
		s.routes.ServeHTTP(w, r)
	}
}

// Query runs Databricks SQL directly: it is not logged, meets no fault and
// calls no hook. Cells are spelt as in the API's JSON_ARRAY format, so a
// timestamp keeps only milliseconds.
func (s *Server) Query(ctx context.Context, sql string) ([][]*string, error) {
	result, _, err := s.execute(ctx, lakehouse.Request{SQL: sql})
	if err != nil {
		return nil, err
	}
	return result.Text(), nil
}

// execute also returns the table whose rows the statement wrote, if any.
func (s *Server) execute(ctx context.Context, req lakehouse.Request) (*lakehouse.Result, lakehouse.Name, error) {
	job, err := s.lake.Start(ctx, req)
	if err != nil {
		return nil, "", err
	}
	defer job.Close()
	result, err := job.Run(ctx)
	return result, job.Target, err
}

// SparkSQL is Query without the translation, for the Spark engine. The catalog
// does not see what it does. Name tables with SparkName.
func (s *Server) SparkSQL(ctx context.Context, sql string) ([][]*string, error) {
	engine, ok := s.engine.(*spark.Engine)
	if !ok {
		return nil, errors.New("SparkSQL needs the spark engine")
	}
	result, err := engine.Raw(ctx, sql)
	if err != nil {
		return nil, err
	}
	return result.Text(), nil
}

// PySpark prepares python3 with these arguments and with PySpark, which is fetched on first use. In it,
// pyspark.java_gateway.launch_gateway connects to the Spark engine's JVM. The catalog does not see what it does.
func (s *Server) PySpark(ctx context.Context, args ...string) (*exec.Cmd, error) {
	engine, ok := s.engine.(*spark.Engine)
	if !ok {
		return nil, errors.New("PySpark needs the spark engine")
	}
	return engine.Python(ctx, args...)
}

// SparkName returns Spark's quoted name for a table named catalog.schema.table.
func SparkName(table string) string { return lakehouse.Name(table).Physical().String() }

// Statements returns the SQL submitted through the API, in order.
func (s *Server) Statements() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	texts := make([]string, len(s.submitted))
	for i, st := range s.submitted {
		texts[i] = st.SQL
	}
	return texts
}

// Requests returns the method and path of each request, in order.
func (s *Server) Requests() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Files returns the paths of all files in volumes (/Volumes/...) and DBFS (dbfs:/...).
func (s *Server) Files() []string { return s.lake.Files() }

// Reset forgets the requests, and the statements that have ended. Tables,
// files and hooks stay.
func (s *Server) Reset() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests = nil
	s.submitted = slices.DeleteFunc(s.submitted, func(st *Statement) bool {
		ended := isClosed(st.done)
		if ended {
			delete(s.statements, st.ID)
		}
		return ended
	})
}
