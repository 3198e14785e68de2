package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"github.com/lakesink/lakesink/internal/bom"
	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/internal/query"
	"github.com/lakesink/lakesink/internal/rows"
)

func queryCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "query SQL",
		Short: "Run one statement and print its rows",
		Long: "Runs one statement on the SQL warehouse; - reads it from standard input. Without --write it must be a SELECT, WITH,\n" +
			"SHOW, DESCRIBE or EXPLAIN. Ctrl-C and the timeout cancel it on the warehouse.",
		Example: "  lakesink query 'SELECT * FROM main.shop.orders WHERE id = :id' --param id:BIGINT=42 --format json",
		Args:    cobra.ExactArgs(1),
	}
	var st databricks.Statement
	var style rows.Style
	ws, flags := workspaceFlags(cmd), cmd.Flags()
	flags.StringVar((*string)(&style.Format), "format", "table", "table, json, jsonl or csv")
	flags.BoolVar(&style.EscapeFormulas, "escape-formulas", true, "in CSV, put an apostrophe before text that a spreadsheet would run")
	flags.BoolVar(&st.Writes, "write", false, "allow a statement that writes")
	flags.Int64Var(&st.RowLimit, "limit", 0, "return at most so many rows")
	flags.StringVar(&st.Catalog, "catalog", "", "the catalog of names that lack one (default: databricks.catalog, or the warehouse's)")
	flags.StringVar(&st.Schema, "schema", "", "the schema of names that lack one")
	parameters := parameterFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if !slices.Contains([]rows.Format{rows.Table, rows.JSONArray, rows.JSONLines, rows.CSV}, style.Format) {
			return fmt.Errorf("--format %q is not one of table, json, jsonl, csv", style.Format)
		}
		if st.RowLimit < 0 {
			return errors.New("--limit cannot be negative")
		}
		st.Parameters, err = parameters()
		if err != nil {
			return err
		}
		st.SQL = args[0]
		if st.SQL == "-" {
			text, err := io.ReadAll(cmd.InOrStdin())
			if err != nil {
				return fmt.Errorf("read the statement: %w", err)
			}
			st.SQL = string(bom.Decode(text))
		}
		return runQuery(cmd, ws, st, style)
	}
	return cmd
}

func runQuery(cmd *cobra.Command, ws *workspace, st databricks.Statement, style rows.Style) error {
	_, refusal := query.ReadOnly(st.SQL)
	writes := errors.Is(refusal, query.ErrWrites)
	if writes && !st.Writes {
		return fmt.Errorf("%w; add --write to send it as it is", refusal)
	}
	client, err := ws.connect()
	if err != nil {
		return err
	}
	defer client.Close()
	st.Catalog = cmp.Or(st.Catalog, ws.access.Catalog)
	result, err := query.Open(cmd.Context(), client, st)
	if err != nil {
		return err
	}
	err = query.Write(cmd.Context(), cmd.OutOrStdout(), result, style)
	switch {
	case err != nil && writes: // a failure would invite a second write
		cmd.PrintErrln("The statement succeeded, but its result is lost:", err)
		return nil
	case err == nil && result.Truncated:
		cmd.PrintErrf("There are more rows than these %d.\n", result.Count)
	}
	return err
}

// parameterFlag returns a function that parses the flag's values.
func parameterFlag(cmd *cobra.Command) func() ([]databricks.Parameter, error) {
	texts := cmd.Flags().StringArrayP("param", "p", nil,
		"the value of a :name marker, as name=value or name:TYPE=value; name:TYPE is NULL")
	return func() (parameters []databricks.Parameter, _ error) {
		for _, text := range *texts {
			p, err := query.ParseParameter(text)
			if err != nil {
				return nil, err
			}
			if slices.ContainsFunc(parameters, func(other databricks.Parameter) bool { return other.Name == p.Name }) {
				return nil, fmt.Errorf("the parameter %s is given twice", p.Name)
			}
			parameters = append(parameters, p)
		}
		return parameters, nil
	}
}
