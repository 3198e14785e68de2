package warehouse

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/lakesink/lakesink/internal/catalog"
	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/processor"
	"github.com/lakesink/lakesink/sink"
	"github.com/lakesink/lakesink/sink/storetest"
	"github.com/lakesink/lakesink/testenv/workspace"
)

func runSuite(t *testing.T, engine string, whole bool, stagings ...string) {
	ws, err := workspace.Start(workspace.Options{Engine: engine, Dir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = ws.Close() })
	for _, staging := range stagings {
		t.Run(staging, func(t *testing.T) {
			file, err := config.Parse("suite.yaml", fmt.Appendf(nil, `
bootstrap.servers: 127.0.0.1:1
connectors:
  - {name: suite, topics: t, databricks.host: %q, databricks.token: %s, databricks.warehouse.id: %q, databricks.catalog: main, staging: %s}`,
				ws.URL, ws.Token, ws.WarehouseID, staging))
			if err != nil {
				t.Fatal(err)
			}
			s, err := processor.OpenSink(file.Connectors[0], t.TempDir(), nil)
			if err != nil {
				t.Fatal(err)
			}
			defer s.Close()
			if storetest.RunModes(t, harness{s.Backend, ws}, !whole); whole {
				storetest.RunOthers(t, harness{s.Backend, ws})
			}
			t.Run("conversions", func(t *testing.T) { storetest.RunConversions(t, harness{s.Backend, ws}) })
		})
	}
}

type harness struct {
	sink.Backend
	ws *workspace.Server
}

func (h harness) Read(ctx context.Context, table catalog.Name, columns []string) ([][]*string, error) {
	var selects []string
	for _, column := range columns {
		if strings.HasPrefix(column, "_valid") || column == "_op_time" {
			column = "unix_micros(" + column + ")"
		}
		selects = append(selects, column)
	}
	return h.ws.Query(ctx, fmt.Sprintf("SELECT %s FROM %s", strings.Join(selects, ", "), table))
}

func (h harness) Delete(ctx context.Context, table catalog.Name, id int) error {
	_, err := h.ws.Query(ctx, fmt.Sprintf("DELETE FROM %s WHERE id = %d", table, id))
	return err
}

func (h harness) Duplicate(ctx context.Context, table catalog.Name) error {
	_, err := h.ws.Query(ctx, fmt.Sprintf("INSERT INTO %s SELECT * FROM %[1]s", table))
	return err
}
