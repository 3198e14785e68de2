package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"sync"

	"github.com/spf13/cobra"

	"github.com/lakesink/lakesink/internal/server"
	"github.com/lakesink/lakesink/processor"
)

func runCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "run -c FILE [--once]", Short: "Mirror topics into tables until stopped", Args: cobra.NoArgs}
	path := configFlag(cmd)
	once := cmd.Flags().Bool("once", false, "apply what the topics hold now, then exit")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error { return run(cmd.Context(), *path, *once) }
	return cmd
}

func run(ctx context.Context, path string, once bool) error {
	file, log, err := loadConfig(path)
	if err != nil {
		return err
	}
	// Left alone, the collector lets the heap grow to twice what is live, and runs far too often while that is little.
	if os.Getenv("GOMEMLIMIT") == "" && os.Getenv("GOGC") == "" {
		debug.SetMemoryLimit(file.BufferBytes*3/2 + 32<<20)
		debug.SetGCPercent(200)
	}
	var processors []*processor.Processor
	for _, c := range file.Connectors {
		p, err := processor.New(ctx, c, processor.Options{
			Once: once, BufferBytes: file.BufferBytes / int64(len(file.Connectors)), SpoolDir: file.SpoolDir, Log: log,
		})
		if err != nil {
			return fmt.Errorf("connector %s: %w", c.Name, err)
		}
		defer p.Close()
		processors = append(processors, p)
	}
	if !once {
		api, err := server.Listen(file.Listeners, processors, log)
		if err != nil {
			return err
		}
		defer api.Close()
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	errs := make([]error, len(processors))
	var running sync.WaitGroup
	for i, p := range processors {
		running.Go(func() {
			if err := p.Run(ctx); err != nil {
				if errs[i] = fmt.Errorf("connector %s: %w", file.Connectors[i].Name, err); !once {
					cancel() // it could not start, so neither has the worker
				}
			}
		})
	}
	running.Wait()
	return errors.Join(errs...)
}
