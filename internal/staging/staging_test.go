package staging

import (
	"strings"
	"testing"

	"github.com/lakesink/lakesink/internal/databricks"
)

func newArea(t *testing.T, cfg Config) (Area, error) {
	client, err := databricks.New(databricks.Config{Host: "ws.invalid", Warehouse: "w", Token: "t"}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return New(cfg, client)
}

func TestANameCannotLeaveItsArea(t *testing.T) {
	for root, cfg := range map[string]Config{
		"/Volumes/main/lakesink_staging/files": {Catalog: "main"},
		"/Volumes/c/s/v/in":                    {Volume: databricks.Name{Catalog: "C", Schema: "S", Table: "V"}, Dir: "/in/"},
		"dbfs:/lakesink":                       {Kind: DBFS},

		"abfss://lakesink-staging@acme.dfs.core.windows.net/in": {Kind: ADLS, Dir: "in", Azure: Azure{Account: "acme", Key: "a2V5"}},
	} {
		area, err := newArea(t, cfg)
		if err != nil {
			t.Fatal(err)
		}
		if got := area.Path("../../a"); got != root+"/a" {
			t.Errorf("got %s, want %s/a", got, root)
		}
	}
}

func TestSettingsThatCannotWorkAreRefused(t *testing.T) {
	for want, cfg := range map[string]Config{
		"use volume, adls":     {Kind: "s3"},
		"a meaning of its own": {Kind: DBFS, Dir: "a*"},
		"not a plain path":     {Kind: DBFS, Dir: "a/../b"},
		"has no volumes":       {Catalog: "hive_metastore"},
		"staging.adls.account": {Kind: ADLS, Azure: Azure{Account: "A", Key: "a2V5"}},
		"is not base64":        {Kind: ADLS, Azure: Azure{Account: "acme", Key: "!"}},
		"set staging.adls.key": {Kind: ADLS, Azure: Azure{Account: "acme"}},
		"begin with https://":  {Kind: ADLS, Azure: Azure{Account: "acme", Key: "a2V5", Endpoint: "http://blob.invalid"}},
	} {
		if _, err := newArea(t, cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
