package config

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/internal/staging"
)

func (d *connectorDraft) connectorSettings() section {
	c := &d.connector
	return section{"Connector", connectorScope, "", []setting{
		{"name", checked("text", &c.Name, checkConnectorName), "",
			"Required. Names the connector and its consumer group, `connect-<name>`."},
		{"topics", each("list", c.list), "", "The topics to read. Set this or `topics.regex`."},
		{"topics.regex", patterns(&c.pattern), "", "Reads every topic whose whole name matches, new ones included."},
		{"overrides", list(&d.aliases), "",
			"Aliases of groups of per-topic settings. `overrides.<alias>.topics` holds the patterns of a group's topics, " +
				"and `overrides.<alias>.<setting>` any setting from Tables on. Where several match a topic, the last listed wins, " +
				"but the [columns to hide](#columns) add up. " +
				"A group that hides columns is refused if one of its patterns can match no topic."},
		{"errors.deadletterqueue.topic.name", checked("text", &c.DeadLetterTopic, checkTopicName), "",
			"The topic for records set aside under `errors.tolerance=all`. " +
				"They go there as they came, unless a rule hides a column of their topic: then only their place does."},
		{"errors.deadletterqueue.topic.replication.factor", parsed("number", &c.DeadLetterReplicas, parseReplicas), "-1",
			"Replicas of that topic, if it has to be created. -1 is the broker's default."},
	}}
}

func (d *connectorDraft) workspaceSettings() section {
	w := &d.connector.Workspace
	const intro = "What is not set here comes from the variable in brackets, then from a profile. See [Connecting](connecting.md)."
	return section{"Databricks", connectorScope, intro, []setting{
		{"databricks.host", checked("text", &w.Host, failureOf(databricks.ParseHost)), "",
			"The workspace's host name, its URL, or a warehouse's JDBC URL (`DATABRICKS_HOST`)."},
		{"databricks.warehouse.id", parsed("text", &w.Warehouse, databricks.ParseWarehouse), "",
			"The id or the HTTP path of a SQL warehouse (`DATABRICKS_WAREHOUSE_ID`)."},
		{"databricks.workspace.id", text(&w.WorkspaceID), "",
			"Needed only on a host that several workspaces share (`DATABRICKS_WORKSPACE_ID`)."},
		{"databricks.profile", text(&d.profile), "", "A profile of `~/.databrickscfg` (`DATABRICKS_CONFIG_PROFILE`)."},
		{"databricks.auth.type",
			choice(&w.Auth, databricks.AuthToken, databricks.AuthOAuth, databricks.AuthFederation, databricks.AuthEntra), "",
			"How to sign in. The default is the first of these whose credentials are set (`DATABRICKS_AUTH_TYPE`)."},
		{"databricks.token", secretText(&w.Token), "", "A personal access token (`DATABRICKS_TOKEN`)."},
		{"databricks.client.id", text(&w.ClientID), "", "A service principal's application id (`DATABRICKS_CLIENT_ID`)."},
		{"databricks.client.secret", secretText(&w.ClientSecret), "", "Its OAuth secret (`DATABRICKS_CLIENT_SECRET`)."},
		{"databricks.scopes", list(&w.Scopes), "", "OAuth scopes to ask for. The default is `all-apis`."},
		{"databricks.oidc.token.file", text(&w.TokenFile), "",
			"A file with a JWT to exchange for a token, such as a Kubernetes projected token (`DATABRICKS_OIDC_TOKEN_FILEPATH`)."},
		{"databricks.azure.tenant.id", text(&w.Entra.TenantID), "", "The tenant of an Entra ID service principal (`ARM_TENANT_ID`)."},
		{"databricks.azure.client.id", text(&w.Entra.ClientID), "", "Its application id (`ARM_CLIENT_ID`)."},
		{"databricks.azure.client.secret", secretText(&w.Entra.ClientSecret), "", "Its secret (`ARM_CLIENT_SECRET`)."},
		{"databricks.azure.login.url", checked("URL", &w.Entra.LoginURL, checkURL), "",
			"Entra ID's address, for staging too. The default is that of Azure's public cloud, or of `ARM_ENVIRONMENT`."},
		{"databricks.statement.timeout", duration(&w.Timeout), "10m",
			"A statement that takes longer is cancelled. Waiting for a stopped warehouse does not count."},
		{"databricks.max.statements", count(&d.connector.MaxStatements), "8",
			"How many statements the connector has running at once, on each worker."},
		{"databricks.retry.backoff", duration(&w.RetryWait), "250ms",
			"The wait before a failed request is sent again. It doubles with each of up to five retries."},
		{"databricks.proxy.url", masked(checked("", &w.Proxy, func(s string) error { return failureOf(databricks.ParseProxy)(Secret(s)) })),
			"",
			"A proxy for the workspace, sign-in and staging. The default follows `HTTPS_PROXY` and `NO_PROXY`."},
		{"databricks.ca.file", text(&w.CAFile), "", "A PEM file of certificates to trust beside the system's."},
		{"databricks.allow.http", boolean(&w.AllowHTTP), "false", "Allows a host that is neither HTTPS nor loopback."},
	}}
}

func (d *connectorDraft) stagingSettings() section {
	s := &d.connector.Staging
	return section{"Staging", connectorScope, "", []setting{
		{"staging", choice(&s.Kind, staging.Volume, staging.ADLS, staging.DBFS, staging.None), "",
			"Where a batch waits for the warehouse to read it; `none` sends rows as SQL literals. " +
				"The default is `volume`, or `adls` if `staging.adls.account` is set."},
		{"staging.volume", parsed("text", &s.Volume, parseVolume), "",
			"An existing volume, as `catalog.schema.volume`. " +
				"The default, `<databricks.catalog>.lakesink_staging.files`, is created when missing."},
		{"staging.path", checked("text", &s.Dir, staging.CheckDir), "",
			"A directory in the volume, the container or DBFS. The default is the root, or `/lakesink` in DBFS."},
		{"staging.literal.rows", count(&d.connector.LiteralRows), "1000", "Rows in one statement, with `staging=none`."},
		{"staging.adls.account", text(&s.Azure.Account), "", "The name of an ADLS Gen2 storage account."},
		{"staging.adls.container", text(&s.Azure.Container), staging.DefaultContainer, "Created when missing."},
		{"staging.adls.key", secretText(&s.Azure.Key), "", "The account's key. Without it, an Entra ID service principal signs in."},
		{"staging.adls.tenant.id", text(&s.Azure.Entra.TenantID), "",
			"That principal's tenant. The default is the workspace's principal's."},
		{"staging.adls.client.id", text(&s.Azure.Entra.ClientID), "",
			"Its application id. The default is the workspace's principal, with its secret."},
		{"staging.adls.client.secret", secretText(&s.Azure.Entra.ClientSecret), "", "Its secret."},
		{"staging.adls.endpoint", checked("URL", &s.Azure.Endpoint, checkURL), "",
			"The account's Blob endpoint. The default is `https://<account>.blob.core.windows.net`."},
	}}
}

func (d *connectorDraft) diffSettings() section {
	c := &d.connector
	return section{"Diff", connectorScope, "See [Diff](diff.md).", []setting{
		{"diff.interval", durationOrOff(&c.DiffInterval), "off",
			"How often each table is compared with `diff.source`. The result is in the status and in the metrics."},
		{"diff.source", text(&c.DiffSource), "",
			"The name of one of the worker's `sources.<name>` to compare with. The default is a topic's `heal.source`, or else the topic itself."},
	}}
}

// failureOf makes a check of a parser.
func failureOf[In, Out any](parse func(In) (Out, error)) func(In) error {
	return func(in In) error {
		_, err := parse(in)
		return err
	}
}

// parseVolume takes a volume's name, or its path.
func parseVolume(s string) (databricks.Name, error) {
	parts := strings.Split(strings.ReplaceAll(s, "`", ""), ".")
	if path, ok := strings.CutPrefix(s, "/Volumes/"); ok {
		parts = strings.Split(strings.TrimSuffix(path, "/"), "/")
	}
	if len(parts) != 3 {
		return databricks.Name{}, fmt.Errorf("%q is not of the form catalog.schema.volume; a directory in it goes in staging.path", s)
	}
	name := databricks.Name{Catalog: parts[0], Schema: parts[1], Table: parts[2]}
	return name, staging.CheckVolume(name)
}

// checkURL does not quote the URL, which may hold a password.
func checkURL(s string) error {
	u, err := url.Parse(s)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return errors.New("expected a URL that begins with https:// or http://")
	}
	return nil
}

func checkConnectorName(s string) error {
	if len(s) > 200 || !utf8.ValidString(s) || strings.ContainsFunc(s, unicode.IsControl) {
		return errors.New("expected one line of at most 200 characters")
	}
	return nil
}

var topicName = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

func checkTopicName(s string) error {
	if !topicName.MatchString(s) {
		return fmt.Errorf("%q is not a topic's name, which has only letters, digits, dots, underscores and hyphens", s)
	}
	return nil
}
