package staging_test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/testenv/workspace"

	. "github.com/lakesink/lakesink/internal/staging"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, kind databricks.Kind, text string) {
	t.Helper()
	if err == nil || databricks.KindOf(err) != kind || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v (%v), want a %v error with %q", err, databricks.KindOf(err), kind, text)
	}
}

type lab struct {
	*workspace.Server
	client *databricks.Client
}

func start(t *testing.T, opts workspace.Options, caFile string) lab {
	t.Helper()
	opts.Dir = t.TempDir()
	ws, err := workspace.Start(opts)
	must(t, err)
	t.Cleanup(func() { must(t, ws.Close()) })
	client, err := databricks.New(databricks.Config{
		Host: ws.URL, Warehouse: ws.WarehouseID, Token: databricks.Secret(ws.Token), CAFile: caFile, RetryWait: time.Millisecond,
	}, nil)
	must(t, err)
	t.Cleanup(client.Close)
	return lab{ws, client}
}

func (l lab) area(t *testing.T, cfg Config) Area {
	t.Helper()
	area, err := New(cfg, l.client)
	must(t, err)
	return area
}

// parquetFile returns a file with one value in the column v, left open at its end as a writer leaves it.
func parquetFile(t *testing.T, value string) *os.File {
	t.Helper()
	column, err := schema.NewPrimitiveNodeLogical("v", parquet.Repetitions.Required, schema.StringLogicalType{}, parquet.Types.ByteArray, -1, -1)
	must(t, err)
	var content bytes.Buffer
	w := file.NewParquetWriter(&content, schema.MustGroup(schema.NewGroupNode("row", parquet.Repetitions.Required, schema.FieldList{column}, -1)))
	group, err := w.AppendRowGroupChecked()
	must(t, err)
	chunk, err := group.NextColumn()
	must(t, err)
	_, err = chunk.(*file.ByteArrayColumnChunkWriter).WriteBatch([]parquet.ByteArray{[]byte(value)}, nil, nil)
	must(t, err)
	must(t, w.Close())

	f, err := os.Create(filepath.Join(t.TempDir(), "batch"))
	must(t, err)
	t.Cleanup(func() { must(t, f.Close()) })
	_, err = content.WriteTo(f)
	must(t, err)
	return f
}

// long takes three blocks of DBFS, no two of them alike.
func long() string {
	var s strings.Builder
	for s.Len() < 1_600_000 {
		s.WriteString(rand.Text())
	}
	return s.String()
}

func (l lab) wantValue(t *testing.T, area Area, name, want string) {
	t.Helper()
	rows, err := l.Query(t.Context(), "SELECT v FROM parquet.`"+area.Path(name)+"`")
	must(t, err)
	if len(rows) != 1 || *rows[0][0] != want {
		t.Errorf("the warehouse reads something else from %s", area.Path(name))
	}
}

func wantFiles(t *testing.T, area Area, dir string, want ...string) {
	t.Helper()
	got, err := area.List(t.Context(), dir)
	must(t, err)
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Errorf("%q holds %q, want %q", dir, got, want)
	}
}

// testArea checks the contract of an area that does not exist yet.
func (l lab) testArea(t *testing.T, area Area) {
	t.Helper()
	wantFiles(t, area, "shop")
	must(t, area.Delete(t.Context(), "shop/a.parquet"))
	if sent := l.Statements(); len(sent) > 0 {
		t.Errorf("List and Delete sent %q", sent)
	}

	value := long()
	f := parquetFile(t, value)
	var writers sync.WaitGroup
	for _, name := range []string{"shop/a.parquet", "shop/b é+.parquet", "shop/keys/c.parquet", "shop2/d.parquet", "e.parquet"} {
		writers.Go(func() {
			if err := area.Put(t.Context(), name, f); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	l.wantValue(t, area, "shop/a.parquet", value)
	wantFiles(t, area, "shop", "a.parquet", "b é+.parquet")
	wantFiles(t, area, "", "e.parquet")
	wantFiles(t, area, "elsewhere")

	for range 2 {
		must(t, area.Delete(t.Context(), "shop/a.parquet"))
	}
	wantFiles(t, area, "shop", "b é+.parquet")
	_, err := l.client.Query(t.Context(), "SELECT v FROM parquet.`"+area.Path("shop/a.parquet")+"`")
	wantError(t, err, databricks.MissingFile, "a.parquet")
}

func TestAreas(t *testing.T) {
	for root, cfg := range map[string]Config{
		"/Volumes/main/lakesink_staging/files":   {Catalog: "main"},
		"/Volumes/main/lakesink_staging/files/x": {Catalog: "main", Dir: "/x/"},
		"dbfs:/lakesink":                         {Kind: DBFS},
	} {
		t.Run(root, func(t *testing.T) {
			l := start(t, workspace.Options{}, "")
			area := l.area(t, cfg)
			if got := area.Path("../../a"); got != root+"/a" {
				t.Errorf("a name leads to %s, outside %s", got, root)
			}
			l.testArea(t, area)
		})
	}
	if area, err := New(Config{Kind: None}, nil); area != nil || err != nil {
		t.Errorf("none: got %v, %v", area, err)
	}
}

func TestALostAnswerDoesNotSpoilTheFile(t *testing.T) {
	for kind, path := range map[Kind]string{Volume: "/fs/files/", DBFS: "/add-block"} {
		l := start(t, workspace.Options{}, "")
		var seen atomic.Int32
		l.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if strings.Contains(r.URL.Path, path) && seen.Add(1) == 2 {
				next.ServeHTTP(httptest.NewRecorder(), r)
				panic(http.ErrAbortHandler)
			}
			next.ServeHTTP(w, r)
		})
		area, value := l.area(t, Config{Kind: kind, Catalog: "main"}), long()
		must(t, area.Put(t.Context(), "a.parquet", parquetFile(t, value)))
		l.wantValue(t, area, "a.parquet", value)
	}
}

func TestListReadsEveryPage(t *testing.T) {
	l := start(t, workspace.Options{}, "")
	l.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		_, _ = io.WriteString(w, map[string]string{
			"":  `{"contents":[{"name":"a"}],"next_page_token":"2"}`,
			"2": `{"next_page_token":"3"}`,
			"3": `{"contents":[{"name":"b"}]}`,
		}[r.FormValue("page_token")])
	})
	wantFiles(t, l.area(t, Config{Catalog: "main"}), "", "a", "b")
}

func TestVolumeErrorsSayWhatToDo(t *testing.T) {
	l, f := start(t, workspace.Options{}, ""), parquetFile(t, "v")
	named := l.area(t, Config{Volume: databricks.Name{Catalog: "main", Schema: "s", Table: "v"}})
	wantError(t, named.Put(t.Context(), "a", f), databricks.Refused, "create the volume main.s.v")

	area := l.area(t, Config{Catalog: "main"})
	l.Deny("CREATE_VOLUME")
	wantError(t, area.Put(t.Context(), "a", f), databricks.Refused, "grant CREATE VOLUME")
	l.Deny("WRITE_VOLUME")
	wantError(t, area.Put(t.Context(), "a", f), databricks.Refused, "WRITE VOLUME")
}

func TestADLSErrorsClassify(t *testing.T) {
	l, f := start(t, workspace.Options{}, ""), parquetFile(t, "v")
	for _, c := range []struct {
		status int
		code   string
		kind   databricks.Kind
	}{
		{503, "ServerBusy", databricks.Transient},
		{409, "ContainerBeingDeleted", databricks.Transient},
		{403, "AuthorizationPermissionMismatch", databricks.Refused},
	} {
		storage := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("X-Ms-Error-Code", c.code)
			w.WriteHeader(c.status)
		}))
		area := l.area(t, Config{Kind: ADLS, Azure: Azure{Account: "acme", Key: "a2V5", Endpoint: storage.URL, RetryWait: time.Microsecond}})
		wantError(t, area.Put(t.Context(), "a", f), c.kind,
			fmt.Sprintf("upload abfss://lakesink-staging@acme.dfs.core.windows.net/a: HTTP %d %s", c.status, c.code))
		storage.Close()
		wantError(t, area.Delete(t.Context(), "a"), databricks.Transient, "refused")
	}

	wrong := databricks.Entra{TenantID: l.TenantID, ClientID: l.ClientID, ClientSecret: "wrong", LoginURL: l.URL}
	_, err := l.area(t, Config{Kind: ADLS, Azure: Azure{Account: "acme", Entra: wrong, Endpoint: l.URL, RetryWait: time.Microsecond}}).List(t.Context(), "")
	wantError(t, err, databricks.Refused, "invalid_client")
}

func TestADLSPathFollowsTheCloud(t *testing.T) {
	area := start(t, workspace.Options{}, "").area(t, Config{Kind: ADLS, Dir: "in", Azure: Azure{
		Account: "acme", Container: "box", Key: "a2V5", Endpoint: "https://acme.blob.core.usgovcloudapi.net",
	}})
	if got, want := area.Path("a"), "abfss://box@acme.dfs.core.usgovcloudapi.net/in/a"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestTheVolumeIsMadeBeforeTheFirstUpload(t *testing.T) {
	l := start(t, workspace.Options{}, "")
	// A proxy that is still sending when the server refuses an upload drops the connection.
	l.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		answer := httptest.NewRecorder()
		if next.ServeHTTP(answer, r); r.Method == http.MethodPut && answer.Code >= 400 {
			panic(http.ErrAbortHandler)
		}
		w.WriteHeader(answer.Code)
		_, _ = answer.Body.WriteTo(w)
	})
	area := l.area(t, Config{Catalog: "main"})
	for _, name := range []string{"a", "b"} {
		must(t, area.Put(t.Context(), name, parquetFile(t, name)))
	}
	wantFiles(t, area, "", "a", "b")
	if requests := strings.Join(l.Requests(), "\n"); strings.Count(requests, "PUT ") != 2 || strings.Count(requests, "/volumes/") > 2 {
		t.Errorf("it sent:\n%s", requests)
	}
}
