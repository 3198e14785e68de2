package databricks

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"regexp"
	"strings"
)

var (
	warehousePath = regexp.MustCompile(`(?:^|/)sql/(?:1\.0/)?(?:warehouses|endpoints)/([\w-]+)`)
	clusterPath   = regexp.MustCompile(`(?:^|/)sql/protocolv1/o/|^\d{4}-\d{6}-\w+$`)
	warehouseID   = regexp.MustCompile(`^[\w-]+$`)
)

// ParseWarehouse returns the id of a SQL warehouse, given that id or its HTTP path.
func ParseWarehouse(s string) (string, error) {
	if m := warehousePath.FindStringSubmatch(s); m != nil {
		return m[1], nil
	}
	if clusterPath.MatchString(s) {
		return "", errors.New("this names a cluster, and only a SQL warehouse takes statements over the REST API: " +
			"copy the HTTP path from the Connection details of a SQL warehouse, /sql/1.0/warehouses/<id>")
	}
	if !warehouseID.MatchString(s) {
		return "", errors.New("the warehouse is neither an id nor an HTTP path such as /sql/1.0/warehouses/<id>: " +
			"copy one from the warehouse's Connection details")
	}
	return s, nil
}

// ParseHost returns what a host name, a workspace URL or a JDBC URL says: always Host, and perhaps the warehouse,
// the workspace's id and credentials. Its errors never quote s, which may hold a token.
func ParseHost(s string) (Config, error) {
	if rest, ok := strings.CutPrefix(s, "jdbc:"); ok {
		return parseJDBC(rest)
	}
	if !strings.Contains(s, "://") {
		s = "https://" + s
	}
	u, err := url.Parse(s)
	if err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http" || strings.Contains(u.Host, ";") {
		return Config{}, errors.New("the host is not a host name, a workspace URL or a JDBC URL: " +
			"it should look like https://dbc-a1b2c3d4-e5f6.cloud.databricks.com")
	}
	if u.User != nil {
		return Config{}, errors.New("the workspace URL holds a user or a password: take it out and set databricks.token")
	}
	cfg := Config{Host: u.Scheme + "://" + strings.ToLower(u.Host), WorkspaceID: workspaceIn(u.RawQuery)}
	if u.Scheme == "https" {
		cfg.Host = strings.TrimSuffix(cfg.Host, ":443")
	}
	if warehousePath.MatchString(u.Path) || clusterPath.MatchString(u.Path) {
		cfg.Warehouse, err = ParseWarehouse(u.Path)
	}
	return cfg, err
}

// workspaceIn reads a URL's query as workspaceIDFromQuery does, in
// https://github.com/databricks/databricks-sdk-go/blob/main/config/config.go.
func workspaceIn(query string) string {
	values, _ := url.ParseQuery(query) // it returns the pairs that it can read
	return cmp.Or(values.Get("w"), values.Get("o"), values.Get("workspace_id"))
}

// parseJDBC reads databricks://host:443/default;httpPath=...;AuthMech=3;UID=token;PWD=...
func parseJDBC(s string) (Config, error) {
	driver, rest, _ := strings.Cut(s, "://")
	if driver != "databricks" && driver != "spark" {
		return Config{}, errors.New("a JDBC URL for Databricks begins with jdbc:databricks://")
	}
	fields := strings.Split(rest, ";")
	options := map[string]string{}
	for _, field := range fields[1:] {
		key, value, _ := strings.Cut(field, "=")
		value = strings.TrimSpace(value)
		// The URL that a workspace offers for copying has <personal-access-token> where the token goes.
		if !strings.HasPrefix(value, "<") {
			options[strings.ToLower(strings.TrimSpace(key))] = value
		}
	}

	scheme := "https://"
	if options["ssl"] == "0" {
		scheme = "http://"
	}
	cfg, err := ParseHost(scheme + fields[0])
	if err != nil {
		return Config{}, err
	}
	cfg.Token = Secret(cmp.Or(options["pwd"], options["password"], options["auth_accesstoken"]))
	cfg.ClientID, cfg.ClientSecret = options["oauth2clientid"], Secret(options["oauth2secret"])
	if path := options["httppath"]; path != "" {
		_, query, _ := strings.Cut(path, "?")
		cfg.WorkspaceID = workspaceIn(query)
		cfg.Warehouse, err = ParseWarehouse(path)
	}
	return cfg, err
}

// Private reports whether what is sent to a URL is hidden from the network: it is HTTPS, or on this machine.
func Private(address string) bool {
	u, err := url.Parse(address)
	if err != nil {
		return false
	}
	return u.Scheme == "https" || u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback()
}
