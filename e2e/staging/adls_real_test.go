//go:build real

package staging_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/lakesink/lakesink/e2e/azurite"
	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/testenv/workspace"

	. "github.com/lakesink/lakesink/internal/staging"
)

func TestADLSWithAKey(t *testing.T) {
	storage := azurite.Start(t)
	l := start(t, workspace.Options{ExternalLocations: storage.ExternalLocation(t, DefaultContainer)}, "")
	azure := Azure{Account: storage.Account, Key: databricks.Secret(storage.Key), Endpoint: storage.Endpoint}
	l.testArea(t, l.area(t, Config{Kind: ADLS, Azure: azure}))

	azure.Key = "d3Jvbmc="
	wantError(t, l.area(t, Config{Kind: ADLS, Azure: azure}).Delete(t.Context(), "a"), databricks.Refused, "check staging.adls.key")
}

func TestADLSWithEntraID(t *testing.T) {
	// Azurite checks a token's issuer, audience and times, but not its signature.
	login := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		now, encode := time.Now().Unix(), base64.RawURLEncoding.EncodeToString
		claims := fmt.Appendf(nil, `{"aud":%q,"iss":"https://sts.windows.net/tenant/","iat":%d,"nbf":%[2]d,"exp":%d}`,
			r.PostFormValue("resource"), now-60, now+3600)
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":"%s.%s.x","expires_in":"3600"}`, encode([]byte(`{"typ":"JWT","alg":"RS256"}`)), encode(claims))
	}))
	defer login.Close()

	storage := azurite.StartWithOAuth(t)
	area := start(t, workspace.Options{}, storage.CAFile).area(t, Config{Kind: ADLS, Dir: "in", Azure: Azure{
		Account:  storage.Account,
		Endpoint: storage.Endpoint,
		Entra:    databricks.Entra{TenantID: "tenant", ClientID: "id", ClientSecret: "secret", LoginURL: login.URL},
	}})
	must(t, area.Put(t.Context(), "shop/a.parquet", parquetFile(t, "v")))
	wantFiles(t, area, "shop", "a.parquet")
	must(t, area.Delete(t.Context(), "shop/a.parquet"))
	wantFiles(t, area, "shop")
}
