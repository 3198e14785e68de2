// Package check tests a config against Kafka, the schema registry and the workspace, and reports every problem
// in one pass. It only reads: it joins no group, commits no offset, stages no file and starts no warehouse.
package check

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/lakesink/lakesink/internal/config"
)

// Run checks each connector of a config, and writes the report to w as it goes. ok is false if a check failed;
// warnings do not count.
func Run(ctx context.Context, file *config.File, w io.Writer) (ok bool, err error) {
	out := &printer{w: w, counts: map[level]int{}}
	out.print(checkWorker(file))
	claims := claims{}
	for _, c := range file.Connectors {
		sections := checkConnector(ctx, c, file.SpoolDir, claims)
		if ctx.Err() != nil { // what failed since then says nothing of the set-up
			return false, fmt.Errorf("the check was interrupted: %w", ctx.Err())
		}
		out.print(sections...)
	}
	out.summarize()
	return out.counts[failed] == 0, out.err
}

func checkWorker(file *config.File) *section {
	s := &section{title: "Worker"}
	for _, warning := range file.Warnings {
		s.add(warned, "config", "%s", warning)
	}
	probe, err := os.CreateTemp(file.SpoolDir, "lakesink-*")
	if err == nil {
		err = errors.Join(probe.Close(), os.Remove(probe.Name()))
	}
	if err != nil {
		s.add(failed, "spool", "%v; set spool.dir to a writable folder", err)
	}
	return s
}

func checkConnector(ctx context.Context, c *config.Connector, spoolDir string, claims claims) []*section {
	if c.Plugin == config.Source {
		return []*section{checkExport(ctx, c)}
	}
	head := &section{title: "Connector " + c.Name}
	topics := checkKafka(ctx, c, head)
	for _, t := range topics {
		t.decode(ctx)
	}
	checkRegistries(ctx, c, topics, head)
	checkCollisions(c, topics, claims)
	checkOverrides(c, topics)

	ws := openWorkspace(ctx, c, spoolDir, head)
	if ws != nil {
		defer ws.close()
	}
	sections := []*section{head}
	for _, t := range topics {
		tableCheck{t, ws, topics}.run(ctx)
		t.reportBadRecords(c)
		sections = append(sections, t.report)
	}
	if ws != nil {
		ws.checkGrants(ctx)
	}
	return append(sections, checkSources(c, topics))
}

// Connector is Run for one connector.
func Connector(ctx context.Context, c *config.Connector, spoolDir string) []*Finding {
	var all []*Finding
	for _, s := range checkConnector(ctx, c, spoolDir, claims{}) {
		all = append(all, s.findings...)
	}
	return all
}

// Workspace checks a connector's sign-in, warehouse, catalog, staging area and the grants for those.
func Workspace(ctx context.Context, c *config.Connector, spoolDir string) []*Finding {
	report := &section{title: "Workspace"}
	if ws := openWorkspace(ctx, c, spoolDir, report); ws != nil {
		defer ws.close()
		ws.checkGrants(ctx)
	}
	return report.findings
}
