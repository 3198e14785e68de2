package storage

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/lakesink/lakesink/internal/deltalake"
	"github.com/lakesink/lakesink/internal/objects"
	"github.com/lakesink/lakesink/internal/testing/deltatest"
	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/testenv/s3"
)

func TestACheckpointDoesNotBringBackADroppedTable(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	server, err := s3.StartFake()
	must(err)
	t.Cleanup(server.Close)
	server.Setenv(t.Setenv)
	ctx := t.Context()
	dir, err := objects.Open(ctx, objects.Location{Cloud: objects.S3, Bucket: s3.Bucket}, nil)
	must(err)

	table := deltalake.Open(dir, deltatest.Scratch)
	none, err := table.Latest(ctx)
	must(err)
	tx, definition := none.Begin(ctx, "CREATE TABLE"), none.Definition()
	defer tx.Close()
	definition.Add("id", schema.Type{Kind: schema.BigInt})
	must(errors.Join(tx.Define(definition), tx.Commit()))

	dropped := make(chan error, 1)
	server.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, ".checkpoint.parquet") {
			dropped <- dir.Walk(ctx, "", func(o objects.Object) error { return dir.Delete(ctx, o.Name) })
		}
		next.ServeHTTP(w, r)
	})
	must(table.Checkpoint(ctx))
	if len(dropped) == 0 {
		t.Fatal("no checkpoint was put")
	}
	must(<-dropped)
	must(dir.Walk(ctx, "", func(o objects.Object) error { return errors.New(o.Name + " is left") }))
}
