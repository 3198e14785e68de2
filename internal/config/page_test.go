package config

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/lakesink/lakesink/internal/policy"
)

var update = flag.Bool("update", false, "rewrite docs/settings.md")

func TestSettingsPageIsCurrent(t *testing.T) {
	const path = "../../docs/settings.md"
	if *update {
		if err := os.WriteFile(path, []byte(settingsPage()), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if page, err := os.ReadFile(path); err != nil || string(page) != settingsPage() {
		t.Fatalf("docs/settings.md is stale (%v): run go test ./internal/config -run SettingsPage -update", err)
	}
}

func TestSettingsPageExampleLoads(t *testing.T) {
	isolate(t)
	t.Setenv("SHOP_SECRET", "shh")
	topic, err := mustParse(t, "example.yaml", pageExample).Connectors[0].Topic("shop.public.payments")
	if err != nil || topic.Mode != policy.Append {
		t.Fatalf("got %+v, %v; want a topic in append mode", topic, err)
	}
}

const pageExample = `bootstrap.servers: kafka:9092
databricks.host: https://dbc-a1b2c3d4-e5f6.cloud.databricks.com
databricks.warehouse.id: 1234567890abcdef
databricks.client.id: 6f1c0d52-8a7e-4b0b-9d3e-0c5a1f2b3c4d
databricks.client.secret: ${env:SHOP_SECRET}
connectors:
  - name: shop
    topics.regex: shop\..*
    databricks.catalog: main
    overrides: audit
    overrides.audit.topics: shop\.public\.payments
    overrides.audit.table.mode: append
`

// The page's own text has ' for each backtick, but in "Connect's" and "file's". %s stands for the common settings.
const pageIntro = `<!-- Generated from internal/config: go test ./internal/config -run SettingsPage -update -->

# Settings

Most set-ups need only these twelve. The rest of the page is a reference.

%s
'''yaml
` + pageExample + `'''

| For | See |
|---|---|
| The file's syntax, and secrets | [Writing a config](#writing-a-config) |
| A worker | [Process](#process), [Cluster](#cluster), [API](#api) |
| Connections | [Connector](#connector), [Databricks](#databricks), [Staging](#staging), [Kafka](#kafka) |
| What is written | [Tables](#tables), [Columns](#columns), [Batches, snapshots and errors](#batches-snapshots-and-errors) |
| How records are read | [Formats](#formats), [Transforms](#transforms) |
| Comparing and exporting | [Diff](#diff), [Source connector](#source-connector) |
| A config from Kafka Connect | [Accepted and ignored](#accepted-and-ignored) |

## Writing a config

Settings are flat dotted keys, with Kafka Connect's name wherever it has one. Keys at the top level are defaults for
every connector. An unknown key is an error, and one run reports every problem, with its line.

| Form | Rule |
|---|---|
| YAML, '.json' | Keys may be nested. A list may be a YAML list or text with commas; a list of 'a:b' may be a mapping. |
| One connector | A file with no 'connectors' is one connector. So is the '{"name": ..., "config": {...}}' that Connect is sent. |
| '.properties' | A file with this ending is read as Java reads it, so a backslash in a pattern is written twice. |
| Empty value | Means the default, unless the setting says otherwise. |
| Repeated key | Is an error, unless both have the same value. |
| Pattern | [RE2](https://github.com/google/re2/wiki/Syntax), matched against a whole name. Commas may separate several. |
| Duration, size | Written with a unit: '500ms', '30s', '5m', '1h'; '256MiB', '1GB'. |

A value can hold references. One that does not resolve is an error. A running worker follows the files that they name.

| Reference | Reads |
|---|---|
| '${env:NAME}' | An environment variable |
| '${file:/path/app.properties:key}' | One key of a properties file |
| '${dir:/run/secrets:name}' | A whole file, without its last newline |
`

// commonSettings lead the page, each with a summary that is shorter than its reference entry.
var commonSettings = [][2]string{
	{"name", "Names the connector and its consumer group. Required."},
	{"bootstrap.servers", "Kafka brokers, as `host:port`. Required. For TLS and SASL, see [Connecting](connecting.md#kafka)."},
	{"topics.regex", "The topics to read, by a pattern of their whole name. Or list them in `topics`."},
	{"databricks.host", "The workspace's URL."},
	{"databricks.warehouse.id", "The id or the HTTP path of a SQL warehouse."},
	{"databricks.token", "A personal access token. Or use the next two."},
	{"databricks.client.id", "A service principal's application id."},
	{"databricks.client.secret", "Its OAuth secret."},
	{"databricks.catalog", "The catalog of the tables."},
	{"table.name", "The table of each topic. By default, `shop.public.orders` goes to `public.orders`."},
	{"table.mode", "What a table keeps: `mirror`, `soft-delete`, `append` or `history`. See [Tables](tables.md)."},
	{"flush.interval", "The longest a change waits to be written. Shorter is fresher, and costs more warehouse time."},
}

func TestCommonSettingsExist(t *testing.T) {
	for _, common := range commonSettings {
		if _, ok := lookUp(common[0]); !ok {
			t.Errorf("%s is not a setting", common[0])
		}
	}
}

func commonTable() string {
	table := "| Setting | Default | Meaning |\n|---|---|---|\n"
	for _, common := range commonSettings {
		s, _ := lookUp(common[0])
		table += fmt.Sprintf("| `%s` | %s | %s |\n", s.name, defaultOf(s.setting), common[1])
	}
	return table
}

func defaultOf(s setting) string {
	if s.fallback == "" {
		return ""
	}
	return "`" + s.fallback + "`"
}

func settingsPage() string {
	var page strings.Builder
	page.WriteString(strings.NewReplacer("%s", commonTable(), "Connect's", "Connect's", "file's", "file's", "'", "`").Replace(pageIntro))
	for _, s := range allSections() {
		writeSection(&page, "## "+s.title, s.intro, s.settings)
	}
	for _, t := range transformTypes {
		writeSection(&page, "### `"+t.name+"`", "", t.create().settings())
	}

	page.WriteString("\n## Accepted and ignored\n\nThese keys of Kafka Connect may stay in a file. A `*` stands for any text.\n\n| Keys | Warning |\n|---|---|\n")
	for _, group := range ignoredKeys {
		keys := "`" + strings.Join(strings.Fields(group.keys), "`, `") + "`"
		if group.client {
			keys += ", with any client's prefix"
		}
		fmt.Fprintf(&page, "| %s | %s |\n", keys, strings.ReplaceAll(group.warning, "<", `\<`))
	}
	return page.String()
}

func writeSection(page *strings.Builder, heading, intro string, settings []setting) {
	page.WriteString("\n" + strings.TrimSpace(heading+"\n\n"+intro) + "\n\n| Setting | Takes | Default | Meaning |\n|---|---|---|---|\n")
	for _, s := range settings {
		if strings.HasPrefix(s.name, "key.converter") {
			continue // the intro covers them
		}
		fmt.Fprintf(page, "| `%s` | %s | %s | %s |\n", s.name, s.syntax.name, defaultOf(s), s.doc)
	}
}
