package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lakesink/lakesink/testenv/recording"
)

// mirrorTypes mirrors the recording that has every type, and returns lakesink's output.
func (f *fixture) mirrorTypes(connector settings) string {
	f.Helper()
	r := f.replay("pg-types")
	output := f.runOnce(f.config(connector))
	f.must(f.compare(r, ""))
	return output
}

func TestValuesAreEqualOnEveryStagingRoute(t *testing.T) {
	for _, route := range []string{"volume", "dbfs", "none"} {
		t.Run(route, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			output := f.mirrorTypes(settings{"staging": route, "staging.path": f.name})
			if warned := strings.Contains(output, "DBFS is legacy"); warned != (route == "dbfs") {
				t.Errorf("warned of DBFS: %t", warned)
			}
			for _, path := range env.Workspace.Files() {
				if strings.Contains(path, "/"+f.name+"/") {
					t.Errorf("%s was left behind", path)
				}
			}
		})
	}
}

func TestEverySignInReachesTheTable(t *testing.T) {
	ws := env.Workspace
	jwt := filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(jwt, []byte(ws.FederatedToken), 0o600); err != nil {
		t.Fatal(err)
	}
	for name, connector := range map[string]settings{
		"oauth":      {"databricks.client.id": ws.ClientID, "databricks.client.secret": ws.ClientSecret},
		"federation": {"databricks.client.id": ws.ClientID, "databricks.oidc.token.file": jwt},
		"entra": {"databricks.azure": settings{
			"tenant.id": ws.TenantID, "client.id": ws.ClientID, "client.secret": ws.ClientSecret, "login.url": ws.URL,
		}},
		"jdbc": {"databricks.host": "jdbc:databricks" + strings.TrimPrefix(ws.URL, "http") + "/default;ssl=0;httpPath=/sql/1.0/warehouses/" +
			ws.WarehouseID + ";OAuth2ClientId=" + ws.ClientID + ";OAuth2Secret=" + ws.ClientSecret},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			topic := f.prefix + "shop.items"
			f.createTopics(map[string]int32{topic: 1})
			f.produce(recording.Record{Topic: topic, Key: []byte(`{"id":1}`), Value: []byte(`{"id":1}`)})
			before := tokenRequests()
			output := f.runOnce(f.config(connector, settings{"log.level": "debug"}))
			if rows := f.query("SELECT id FROM " + f.table("items")); len(rows) != 1 {
				t.Errorf("got the rows %q", rows)
			}
			// The environment has a personal token too, which would hide a sign-in that was not used.
			if tokenRequests() == before {
				t.Error("lakesink asked for no token")
			}
			if strings.Contains(output, ws.ClientSecret) || strings.Contains(output, ws.FederatedToken) {
				t.Error("a secret is in the log")
			}
		})
	}
}

func tokenRequests() int {
	return strings.Count(strings.Join(env.Workspace.Requests(), "\n")+"\n", "/token\n")
}

func TestAWrongWorkspaceFailsAtStart(t *testing.T) {
	for want, connector := range map[string]settings{
		"check that databricks.token":   {"databricks.token": "dapi-wrong"},
		"set databricks.warehouse.id":   {"databricks.warehouse.id": "wrong"},
		"only a SQL warehouse":          {"databricks.warehouse.id": "sql/protocolv1/o/1/0123-456789-abcd1234"},
		"did you mean databricks.host?": {"databricks.hots": "wrong"},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			output := f.start("run", "-c", f.config(connector), "--once").expectExit(2)
			if !strings.Contains(output, want) || strings.Contains(output, "dapi-wrong") {
				t.Errorf("got %s", output)
			}
		})
	}
}
