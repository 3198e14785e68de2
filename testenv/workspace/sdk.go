package workspace

import (
	"context"
	"fmt"
	"os/exec"

	"github.com/lakesink/lakesink/testenv/internal/tools"
)

// PythonSDK prepares python3 with these arguments, with Databricks' SDK and pyarrow, which are fetched on first
// use. Its only variables lead the SDK to this workspace.
func (s *Server) PythonSDK(ctx context.Context, args ...string) (*exec.Cmd, error) {
	path, err := tools.PythonPath(ctx, "databricks-sdk", "databricks-sdk==0.178.0", "pyarrow==27.0.0")
	if err != nil {
		return nil, err
	}
	python, err := exec.CommandContext(ctx, "python3", "-c", "import sys; print(sys.executable, end='')").Output()
	if err != nil {
		return nil, fmt.Errorf("find Python: %w", err)
	}
	cmd := exec.CommandContext(ctx, string(python), args...)
	// A fixed auth type keeps the SDK from looking for other credentials.
	cmd.Env = []string{
		"PYTHONPATH=" + path, "HOME=" + s.dir, "DATABRICKS_AUTH_TYPE=pat",
		"DATABRICKS_HOST=" + s.URL, "DATABRICKS_TOKEN=" + s.Token, "DATABRICKS_WAREHOUSE_ID=" + s.WarehouseID,
	}
	return cmd, nil
}
