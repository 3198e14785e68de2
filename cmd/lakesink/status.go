package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/lakesink/lakesink/internal/server"
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "status [--url URL]", Short: "Show the topics of a running worker", Args: cobra.NoArgs}
	url := cmd.Flags().String("url", server.DefaultListener, "the worker's address")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		status, err := server.FetchStatus(cmd.Context(), *url)
		if err != nil {
			return err
		}
		if err := status.Print(cmd.OutOrStdout()); err != nil {
			return err
		}
		if status.AnyStopped() {
			return finding{errors.New("a topic has stopped")}
		}
		return nil
	}
	return cmd
}
