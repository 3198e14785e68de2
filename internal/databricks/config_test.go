package databricks

import (
	"os"
	"strings"
	"testing"
)

const host = "https://ws.example.com"

func TestParseHost(t *testing.T) {
	for s, want := range map[string]Config{
		"ws.example.com":                      {Host: host},
		"HTTPS://WS.example.com:443/browse#x": {Host: host},
		host + "/sql/warehouses/abc?o=42":     {Host: host, Warehouse: "abc", WorkspaceID: "42"},
		"http://127.0.0.1:8080/":              {Host: "http://127.0.0.1:8080"},
		"jdbc:databricks://ws.example.com:443/default;transportMode=http;ssl=1;AuthMech=3;httpPath=/sql/1.0/warehouses/abc;UID=token;PWD=dapi1;": {
			Host: host, Warehouse: "abc", Token: "dapi1",
		},
		"jdbc:spark://ws.example.com;HTTPPATH=sql/1.0/endpoints/abc?o=42;PWD=<personal-access-token>": {Host: host, Warehouse: "abc", WorkspaceID: "42"},
		"jdbc:databricks://ws.example.com;AuthMech=11;OAuth2ClientId=id;OAuth2Secret=a=b":             {Host: host, ClientID: "id", ClientSecret: "a=b"},
	} {
		got, err := ParseHost(s)
		equal(t, s, []any{got, err}, []any{want, nil})
	}
}

func TestResolveRefuses(t *testing.T) {
	for want, change := range map[string]func(*Config){
		"set databricks.host":            func(c *Config) { c.Host = "" },
		"is not HTTPS":                   func(c *Config) { c.Host = "http://ws.example.com" },
		"not a host name":                func(c *Config) { c.Host = "ws.example.com;PWD=hush" },
		"holds a user or a password":     func(c *Config) { c.Host = "https://token:hush@ws.example.com" },
		"begins with jdbc:databricks":    func(c *Config) { c.Host = "jdbc:postgresql://db?password=hush" },
		"names a cluster":                func(c *Config) { c.Warehouse = "sql/protocolv1/o/42/0123-456789-abcd1234" },
		"only a SQL warehouse":           func(c *Config) { c.Host = "jdbc:databricks://h;PWD=hush;httpPath=sql/protocolv1/o/42/x" },
		"Connection details of a SQL":    func(c *Config) { c.Warehouse = "0123-456789-abcd1234" },
		"neither an id nor an HTTP path": func(c *Config) { c.Warehouse = "Starter Warehouse" },
		"set databricks.warehouse.id":    func(c *Config) { c.Warehouse = "" },
		"no credentials are set":         func(c *Config) { c.Token = "" },
		"copy it again":                  func(c *Config) { c.Token = "Bearer hush" },
		"needs both":                     func(c *Config) { c.Token, c.ClientSecret = "", "hush" },
		"needs a tenant id":              func(c *Config) { c.Token, c.Entra.ClientID = "", "id" },
		`"azure-cli" is not supported`:   func(c *Config) { c.Auth = "azure-cli" },
	} {
		cfg := Config{Host: host, Warehouse: "w", Token: "hush"}
		change(&cfg)
		if _, err := cfg.Resolve(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	_, err := Config{Host: "http://ws.example.com", Warehouse: "w", Token: "t", AllowHTTP: true}.Resolve()
	must(t, err)
}

func TestWithEnvironment(t *testing.T) {
	profiles := writeFile(t, []byte(strings.ReplaceAll(`[DEFAULT]
host = default.example.com
token = from#default # a comment
[prod]
host = prod.example.com
client_id = prod-id
client_secret = prod-secret
warehouse_id = prod
`, "\n", "\r\n")))
	for name, c := range map[string]struct {
		given     Config
		variables string
		profile   string
		want      string // host, warehouse, sign-in, token, client secret
	}{
		"default profile":    {want: "default.example.com w pat from#default "},
		"named profile":      {profile: "prod", want: "prod.example.com w oauth-m2m  prod-secret"},
		"profile variable":   {variables: "DATABRICKS_CONFIG_PROFILE=prod DATABRICKS_WAREHOUSE_ID=", want: "prod.example.com prod oauth-m2m  prod-secret"},
		"variables":          {variables: "DATABRICKS_HOST=env.example.com DATABRICKS_TOKEN=env", want: "env.example.com w pat env "},
		"settings win":       {given: Config{Host: host, Token: "own"}, variables: "DATABRICKS_HOST=x DATABRICKS_TOKEN=env", want: "ws.example.com w pat own "},
		"so does a JDBC URL": {given: Config{Host: "jdbc:databricks://j;PWD=own"}, variables: "DATABRICKS_TOKEN=env", want: "j w pat own "},
		"a stray token does not displace a principal": {
			given: Config{Host: host, ClientID: "id"}, variables: "DATABRICKS_TOKEN=env DATABRICKS_CLIENT_SECRET=s", want: "ws.example.com w oauth-m2m  s",
		},
	} {
		t.Run(name, func(t *testing.T) {
			setEnvironment(t, "DATABRICKS_WAREHOUSE_ID=w DATABRICKS_CONFIG_FILE="+profiles+" "+c.variables)
			got, err := c.given.WithEnvironment(c.profile)
			must(t, err)
			got, err = got.Resolve()
			must(t, err)
			equal(t, "config", strings.Join([]string{got.Host, got.Warehouse, string(got.Auth), string(got.Token), string(got.ClientSecret)}, " "), "https://"+c.want)
		})
	}

	setEnvironment(t, "DATABRICKS_CONFIG_FILE="+profiles)
	got, err := Config{Host: host}.WithEnvironment("")
	equal(t, "a profile's token for another host", []any{got.Token, err}, []any{Secret(""), nil})
	_, err = Config{}.WithEnvironment("staging")
	wantError(t, err, 0, `has no profile "staging"`)
}

// setEnvironment leaves the given variables, as NAME=value, and none of the developer's own.
func setEnvironment(t *testing.T, variables string) {
	t.Helper()
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "DATABRICKS_") || strings.HasPrefix(name, "ARM_") {
			t.Setenv(name, "")
		}
	}
	for variable := range strings.FieldsSeq(variables) {
		name, text, _ := strings.Cut(variable, "=")
		t.Setenv(name, text)
	}
}

func TestNames(t *testing.T) {
	equal(t, "quoted", Name{"main", "a-b", "c`d"}.SQL(), "`main`.`a-b`.`c``d`")
	for name, ok := range map[string]bool{"a b.c/d": true, "größe\t": true, "$": true, "": false, "a${b}": false, "a\x00": false, "\xff": false} {
		equal(t, "column "+name, Ident(name).Check() == nil, ok)
	}
	for name, ok := range map[string]bool{"a-b": true, strings.Repeat("é", 255): true, strings.Repeat("a", 256): false, "a b": false, "a.b": false, "a/b": false, "a\n": false} {
		equal(t, "table "+name, Name{"c", "s", name}.Check() == nil, ok)
	}
}

func FuzzParseHost(f *testing.F) {
	f.Add("jdbc:databricks://h:443/default;httpPath=/sql/1.0/warehouses/a?o=1;PWD=x")
	f.Add("h/sql/warehouses/a?o=1")
	f.Add("http://[::1]:80")
	f.Fuzz(func(t *testing.T, s string) {
		first, err := ParseHost(s)
		if err != nil {
			return
		}
		// What is left is a bare origin, and an id that is safe in a path.
		again, err := ParseHost(first.Host)
		equal(t, s, []any{again, err}, []any{Config{Host: first.Host}, nil})
		if first.Warehouse != "" && !warehouseID.MatchString(first.Warehouse) {
			t.Errorf("%q names the warehouse %q", s, first.Warehouse)
		}
	})
}
