package databricks

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"gopkg.in/ini.v1"
)

// The login hosts of Azure's clouds, by the names that ARM_ENVIRONMENT takes.
var entraLogins = map[string]string{
	"USGOVERNMENT": "https://login.microsoftonline.us",
	"CHINA":        "https://login.chinacloudapi.cn",
}

// WithEnvironment fills what c lacks from the DATABRICKS_* variables, then from a profile of ~/.databrickscfg.
// As in Databricks' own tools, the file is ignored once a host or a credential is set, unless a profile is named,
// here or by DATABRICKS_CONFIG_PROFILE.
func (c Config) WithEnvironment(profile string) (Config, error) {
	c, err := c.unpackHost()
	if err != nil {
		return c, err
	}
	c = c.fillFrom(standardSettings(func(_, variable string) string { return strings.TrimSpace(os.Getenv(variable)) }))

	profile = cmp.Or(profile, os.Getenv("DATABRICKS_CONFIG_PROFILE"))
	if profile == "" && (c.Host != "" || c.impliedAuth() != "") {
		return c, nil
	}
	saved, err := readProfile(profile)
	return c.fillFrom(saved), err
}

// WithProfile fills what c lacks from a profile.
func (c Config) WithProfile(name string) (Config, error) {
	saved, err := readProfile(name)
	return c.fillFrom(saved), err
}

// standardSettings reads the settings that all of Databricks' tools share, by profile key or by variable.
func standardSettings(get func(key, variable string) string) Config {
	return Config{
		Host:         get("host", "DATABRICKS_HOST"),
		Warehouse:    cmp.Or(get("warehouse_id", "DATABRICKS_WAREHOUSE_ID"), get("http_path", "DATABRICKS_HTTP_PATH")),
		WorkspaceID:  get("workspace_id", "DATABRICKS_WORKSPACE_ID"),
		Auth:         AuthType(get("auth_type", "DATABRICKS_AUTH_TYPE")),
		Token:        Secret(get("token", "DATABRICKS_TOKEN")),
		ClientID:     get("client_id", "DATABRICKS_CLIENT_ID"),
		ClientSecret: Secret(get("client_secret", "DATABRICKS_CLIENT_SECRET")),
		TokenFile:    get("databricks_id_token_filepath", "DATABRICKS_OIDC_TOKEN_FILEPATH"),
		Scopes:       strings.Fields(strings.ReplaceAll(get("scopes", ""), ",", " ")),
		Entra: Entra{
			TenantID:     get("azure_tenant_id", "ARM_TENANT_ID"),
			ClientID:     get("azure_client_id", "ARM_CLIENT_ID"),
			ClientSecret: Secret(get("azure_client_secret", "ARM_CLIENT_SECRET")),
			LoginURL:     entraLogins[strings.ToUpper(get("azure_environment", "ARM_ENVIRONMENT"))],
		},
	}
}

// ProfileFile returns the path of the file that holds the profiles.
func ProfileFile() string {
	path := cmp.Or(os.Getenv("DATABRICKS_CONFIG_FILE"), "~/.databrickscfg")
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		if home, err := os.UserHomeDir(); err == nil {
			path = filepath.Join(home, rest)
		}
	}
	return path
}

// readProfile returns a profile's settings. With no name it reads the default profile, which need not exist.
func readProfile(name string) (Config, error) {
	path := ProfileFile()
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) && name == "" {
		return Config{}, nil
	}
	if err != nil {
		return Config{}, fmt.Errorf("read Databricks profiles: %w", err)
	}
	file, err := ini.LoadSources(ini.LoadOptions{SpaceBeforeInlineComment: true}, data)
	if err != nil {
		// The parser's message quotes the line, which may be a token.
		return Config{}, fmt.Errorf("%s is not an INI file: each line should be [profile] or key = value", path)
	}
	name = cmp.Or(name, file.Section("__settings__").Key("default_profile").String(), ini.DefaultSection)
	section, err := file.GetSection(name)
	if err != nil {
		return Config{}, fmt.Errorf("%s has no profile %q", path, name)
	}
	return standardSettings(func(key, _ string) string { return section.KeysHash()[key] }), nil
}
