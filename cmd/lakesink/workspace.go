package main

import (
	"cmp"
	"errors"
	"log/slog"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/databricks"
)

// workspace is how a command finds its workspace. Flags come first, then the config file, the DATABRICKS_*
// variables and the default profile.
type workspace struct {
	path, connector, profile, warehouse string
	timeout                             time.Duration

	access *config.Access // once connected
}

func workspaceFlags(cmd *cobra.Command) *workspace {
	w, flags := &workspace{}, cmd.Flags()
	flags.StringVarP(&w.path, "config", "c", "",
		"a config file with databricks.* settings (default: the DATABRICKS_* variables, then a profile)")
	flags.StringVar(&w.connector, "connector", "", "the connector of that file whose settings to use, if they differ")
	flags.StringVar(&w.profile, "profile", "", "a profile of ~/.databrickscfg")
	flags.StringVar(&w.warehouse, "warehouse", "", "the id or the HTTP path of a SQL warehouse")
	flags.DurationVar(&w.timeout, "timeout", 0, "cancel a statement that takes longer (default: databricks.statement.timeout, or 10m)")
	return w
}

// connect returns a client, which has sent nothing yet and which the caller closes.
func (w *workspace) connect() (*databricks.Client, error) {
	switch {
	case w.timeout < 0:
		return nil, errors.New("--timeout cannot be negative")
	case w.connector != "" && w.path == "":
		return nil, errors.New("--connector needs the file that defines it: add -c FILE")
	}
	var err error
	w.access, err = config.LoadAccess(w.path, w.connector)
	if err != nil {
		return nil, err
	}
	cfg := w.access.Workspace
	cfg.Warehouse, cfg.Timeout = cmp.Or(w.warehouse, cfg.Warehouse), cmp.Or(w.timeout, cfg.Timeout)
	if w.profile != "" { // asked for by name, so a variable left in the shell must not lead elsewhere
		cfg, err = cfg.WithProfile(w.profile)
	}
	if err == nil {
		cfg, err = cfg.WithEnvironment(cmp.Or(w.profile, w.access.Profile))
	}
	if err != nil {
		return nil, err
	}
	return databricks.New(cfg, slog.New(slog.NewTextHandler(os.Stderr, nil)))
}
