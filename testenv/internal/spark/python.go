package spark

import (
	"context"
	"fmt"
	"os"
	"os/exec"

	"github.com/lakesink/lakesink/testenv/internal/tools"
)

// Python prepares a Python process in which PySpark's launch_gateway finds this engine's JVM.
func (e *Engine) Python(ctx context.Context, args ...string) (*exec.Cmd, error) {
	path, err := tools.PythonPath(ctx, "pyspark", "pyspark=="+sparkVersion)
	if err != nil {
		return nil, err
	}
	gateway, err := e.driver.call(ctx, request{Op: "gateway"}, nil)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, "python3", args...)
	cmd.Env = append(os.Environ(), "PYTHONPATH="+path,
		fmt.Sprint("PYSPARK_GATEWAY_PORT=", gateway.Rows[0][0]), fmt.Sprint("PYSPARK_GATEWAY_SECRET=", gateway.Rows[0][1]))
	return cmd, nil
}
