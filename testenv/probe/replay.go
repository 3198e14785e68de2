package probe

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"golang.org/x/oauth2/clientcredentials"

	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/testenv/recording"
)

// replays are every recording as a mirror, and then the statements that those do not send.
func replays() (checks []check) {
	add := func(name, variant, current string, settings map[string]string) {
		checks = append(checks, check{"replay/" + name + variant, "The tables equal the source's, cell by cell", func(p *probe, ctx context.Context) (string, error) {
			return p.replay(ctx, name, current, settings)
		}})
	}
	for _, name := range recording.Names() {
		settings := map[string]string{}
		if name == "pg-schemaless" {
			settings["column.types"] = "born:DATE, amount:DECIMAL(12,2), paid_at:TIMESTAMP, booked_at:TIMESTAMP_NTZ, cutoff:TIME"
		}
		add(name, "", "", settings)
	}
	add("pg-restart", "/soft-delete", "NOT _deleted", map[string]string{"table.mode": "soft-delete"})
	add("pg-key-moves", "/history", "_valid_to IS NULL", map[string]string{"table.mode": "history"})
	add("pg-types", "/literals", "", map[string]string{"staging": "none", "staging.volume": ""})
	return checks
}

// replay runs lakesink on a recording. current picks the rows that the source still has.
func (p *probe) replay(ctx context.Context, name, current string, settings map[string]string) (string, error) {
	r, err := recording.Load(name)
	if err != nil {
		return "", err
	}
	p.tables++
	prefix := fmt.Sprintf("r%d_", p.tables)
	r = r.WithPrefix(prefix)
	connector := map[string]string{
		"name": prefix, "bootstrap.servers": strings.Join(p.kafka.Brokers, ","), "topics.regex": regexp.QuoteMeta(prefix) + ".*",
		"value.converter.schema.registry.url": p.kafka.RegistryURL,

		"databricks.catalog": p.Catalog, "table.name": p.schema + "." + prefix + "{table}", "staging.volume": p.volume().String(),
	}
	maps.Copy(connector, settings)
	text, err := json.Marshal(connector)
	config := filepath.Join(p.kafka.Dir, prefix+".json")
	if err := errors.Join(err, os.WriteFile(config, text, 0o600), p.kafka.Replay(ctx, r)); err != nil {
		return "", err
	}
	if _, err := p.lakesink(ctx, "run", "--once", "-c", config); err != nil {
		return "", err
	}

	target := recording.Target{URL: p.Workspace.Host, WarehouseID: p.Workspace.Warehouse, Catalog: p.Catalog, Schema: p.schema, Where: current}
	if target.Token, err = p.token(ctx); err != nil {
		return "", err
	}
	for i := range r.Tables {
		r.Tables[i].Name = prefix + r.Tables[i].Name
	}
	differences, err := r.Compare(ctx, target)
	if len(differences) > 0 {
		err = fmt.Errorf("%d differences, the first of them %s", len(differences), differences[0])
	}
	return "", err
}

// token signs in for the comparison, which shares no code with the product's client.
func (p *probe) token(ctx context.Context) (string, error) {
	w := p.Workspace
	if w.Auth == databricks.AuthToken {
		return string(w.Token), nil
	}
	grant := clientcredentials.Config{ClientID: w.ClientID, ClientSecret: string(w.ClientSecret), TokenURL: w.Host + "/oidc/v1/token", Scopes: w.Scopes}
	token, err := grant.Token(ctx)
	if err != nil {
		return "", err
	}
	return token.AccessToken, nil
}

// lakesink runs the binary on the workspace, and returns its standard output. It has a limit, as the binary retries for ever.
func (p *probe) lakesink(ctx context.Context, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	w := p.Workspace
	cmd := exec.CommandContext(ctx, p.Lakesink, args...)
	cmd.Env = append(os.Environ(), "DATABRICKS_HOST="+w.Host, "DATABRICKS_WAREHOUSE_ID="+w.Warehouse, "DATABRICKS_WORKSPACE_ID="+w.WorkspaceID,
		"DATABRICKS_AUTH_TYPE="+string(w.Auth), "DATABRICKS_TOKEN="+string(w.Token),
		"DATABRICKS_CLIENT_ID="+w.ClientID, "DATABRICKS_CLIENT_SECRET="+string(w.ClientSecret))
	// It gets one signal, on which it cancels its statements.
	cmd.SysProcAttr, cmd.WaitDelay = &syscall.SysProcAttr{Setpgid: true}, time.Minute
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	var log strings.Builder
	cmd.Stderr = &log
	output, err := cmd.Output()
	if err != nil {
		lines := strings.Split(strings.TrimSpace(log.String()), "\n")
		err = fmt.Errorf("lakesink %s: %w\n%s", args[0], err, strings.Join(lines[max(0, len(lines)-5):], "\n"))
	}
	return string(output), err
}
