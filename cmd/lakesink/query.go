package main

import "github.com/spf13/cobra"

func queryCommand() *cobra.Command { return &cobra.Command{Use: "query"} }
