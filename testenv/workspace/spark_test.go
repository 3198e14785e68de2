//go:build real

package workspace_test

import (
	"strings"
	"testing"

	"github.com/lakesink/lakesink/testenv/internal/tools"
	"github.com/lakesink/lakesink/testenv/workspace"
)

func TestWritersConflictOnSpark(t *testing.T) {
	c := connect(t, shared)
	c.rows("CREATE OR REPLACE TABLE raced (id INT) TBLPROPERTIES ('delta.enableChangeDataFeed' = 'true')")
	const merge = "MERGE INTO raced t USING (SELECT 1 AS id) s ON t.id = s.id WHEN NOT MATCHED THEN INSERT *"
	slower := c.submit(merge, (*workspace.Statement).HoldRunning)
	c.rows(merge)
	if err := slower.Release(); err == nil || !strings.Contains(err.Error(), "[DELTA_CONCURRENT_APPEND") {
		t.Errorf("got %v, want Delta's own conflict", err)
	}

	if got := c.rows("SELECT id, _change_type FROM table_changes('raced', 0)"); got != "1 | insert" {
		t.Errorf("the change feed holds %q", got)
	}
	rows, err := c.SparkSQL(t.Context(), "SELECT count(*) FROM "+workspace.SparkName("main.default.raced")+" VERSION AS OF 0")
	if got := formatRows(rows); err != nil || got != "0" {
		t.Errorf("version 0 has %q rows (%v)", got, err)
	}
}

// The SDK is the one client of this API that we did not write.
func TestPythonSDK(t *testing.T) {
	for name, credentials := range map[string][]string{
		"pat":       nil,
		"oauth-m2m": {"DATABRICKS_AUTH_TYPE=oauth-m2m", "DATABRICKS_TOKEN=", "DATABRICKS_CLIENT_ID=" + shared.ClientID, "DATABRICKS_CLIENT_SECRET=" + shared.ClientSecret},
	} {
		t.Run(name, func(t *testing.T) {
			cmd, err := shared.PythonSDK(t.Context(), "testdata/sdk.py")
			must(t, err)
			cmd.Env = append(cmd.Env, credentials...)
			must(t, tools.Run(cmd))
		})
	}
}
