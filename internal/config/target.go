package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/internal/policy"
)

const defaultTableName = "{schema}.{table}"

var (
	placeholders = []string{"{topic}", "{schema}", "{table}", "{source.name}", "{source.db}", "{source.schema}", "{source.table}"}

	placeholderPattern = regexp.MustCompile(`\{[^{}]*\}`)
	// namePiece is a placeholder, whose dot separates nothing, or any one character.
	namePiece = regexp.MustCompile(`\{[^{}]*\}|(?s).`)
)

func parseCatalog(s string) (string, error) {
	s = strings.ToLower(strings.Trim(s, "`"))
	return s, databricks.CheckObjectName(s)
}

// parseTableName splits table.name into its one, two or three parts.
func parseTableName(s string) ([]string, error) {
	parts := []string{""}
	for _, piece := range namePiece.FindAllString(strings.ToLower(s), -1) {
		switch {
		case piece == ".":
			parts = append(parts, "")
		case piece == "`":
		case strings.ContainsAny(piece, "{}") && !slices.Contains(placeholders, piece):
			return nil, fmt.Errorf("%s is not one of %s", piece, strings.Join(placeholders, ", "))
		default:
			parts[len(parts)-1] += piece
		}
	}
	if len(parts) > 3 {
		return nil, fmt.Errorf("%q has more parts than catalog.schema.table", s)
	}
	return parts, checkNameParts(parts)
}

// checkNameParts lets the placeholders that are left stand for a plain word.
func checkNameParts(parts []string) error {
	for _, part := range parts {
		if err := databricks.CheckObjectName(placeholderPattern.ReplaceAllString(part, "_")); err != nil {
			return fmt.Errorf("the name %w", err)
		}
	}
	return nil
}

// finishTarget names the table, given the topic's name as RegexRouter left it.
func (d *topicDraft) finishTarget(routed string) {
	t := &d.topic
	words := append([]string{"default"}, strings.Split(routed, ".")...)
	fill := strings.NewReplacer(
		"{topic}", strings.ReplaceAll(routed, ".", "_"),
		"{schema}", words[len(words)-2],
		"{table}", words[len(words)-1],
	)
	t.Target = [3]string{d.catalog, "{schema}", "{table}"}
	copy(t.Target[3-len(d.tableName):], d.tableName)
	for i, part := range t.Target {
		t.Target[i] = strings.ToLower(fill.Replace(part))
	}
	if err := checkNameParts(t.Target[:]); err != nil {
		d.problem(d.entries["table.name"],
			"the topic %s would go to %s, but %v: set table.name for it", t.Name, strings.Join(t.Target[:], "."), err)
	}
	// A hook may have {table} inside a string, and whoever names the table need not be who wrote the hook.
	if name := strings.Join(t.Target[:], "."); t.Hooks != (policy.Hooks{}) && strings.ContainsAny(name, `'"\`) {
		d.problem(d.entries["table.name"],
			"%s holds a quote or a backslash, which could change the meaning of a sql.* statement: name the table without", name)
	}
	t.Shareable = t.Shared || routed != t.Name || !slices.ContainsFunc(d.tableName, placeholderPattern.MatchString)
}

// KeptByDebezium reports whether name is one of Debezium's own topics, beside the topic of a table. It has no rows,
// so it does not share that table even if table.name gives both the same.
func KeptByDebezium(name, beside string) bool {
	prefix, rest, _ := strings.Cut(name, ".")
	return prefix == "__debezium-heartbeat" ||
		strings.HasPrefix(beside, prefix+".") && (rest == "" || rest == "transaction" || rest == "message")
}
