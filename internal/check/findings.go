package check

import (
	"context"

	"github.com/lakesink/lakesink/internal/config"
)

// Finding is a line of the report as data, for the API.
type Finding struct {
	Section string   `json:"section"`
	Level   string   `json:"level"` // its label in the report
	Subject string   `json:"subject"`
	Text    string   `json:"text"`
	Details []string `json:"details,omitempty"`
	Columns []Column `json:"columns,omitempty"`
}

// Column is one that a table has or would get.
type Column struct {
	Name     string `json:"name"`
	Type     string `json:"type"`
	Nullable bool   `json:"nullable"`
	Key      bool   `json:"key"`
}

// Connector is Run for one connector.
func Connector(ctx context.Context, c *config.Connector, spoolDir string) []Finding {
	return findings(checkConnector(ctx, c, spoolDir, claims{})...)
}

// Workspace checks a connector's sign-in, warehouse, catalog, staging area and the grants for those.
func Workspace(ctx context.Context, c *config.Connector, spoolDir string) []Finding {
	report := &section{title: "Workspace"}
	if ws := openWorkspace(ctx, c, spoolDir, report); ws != nil {
		defer ws.close()
		ws.checkCatalog(ctx, c.Staging.Catalog)
		ws.checkStaging(ctx)
		ws.checkGrants(ctx)
	}
	return findings(report)
}

func findings(sections ...*section) (all []Finding) {
	for _, s := range sections {
		for _, f := range s.findings {
			all = append(all, Finding{s.title, labels[f.level], f.subject, f.text, f.details, f.columns})
		}
	}
	return all
}
