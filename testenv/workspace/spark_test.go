//go:build real

package workspace_test

import (
	"os/exec"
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
	sdk, err := tools.PythonPath(t.Context(), "databricks-sdk", "databricks-sdk==0.178.0")
	must(t, err)
	python, err := exec.Command("python3", "-c", "import sys; print(sys.executable, end='')").Output()
	must(t, err)
	for name, credentials := range map[string][]string{
		"pat":       {"DATABRICKS_TOKEN=" + shared.Token},
		"oauth-m2m": {"DATABRICKS_CLIENT_ID=" + shared.ClientID, "DATABRICKS_CLIENT_SECRET=" + shared.ClientSecret},
	} {
		t.Run(name, func(t *testing.T) {
			cmd := exec.CommandContext(t.Context(), string(python), "testdata/sdk.py")
			// A fixed auth type keeps the SDK from looking for other credentials.
			cmd.Env = append(credentials, "DATABRICKS_AUTH_TYPE="+name, "PYTHONPATH="+sdk, "HOME="+t.TempDir(),
				"DATABRICKS_HOST="+shared.URL, "DATABRICKS_WAREHOUSE_ID="+shared.WarehouseID)
			must(t, tools.Run(cmd))
		})
	}
}
