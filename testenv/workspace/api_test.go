package workspace_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/lakesink/lakesink/testenv/workspace"
)

const (
	catalog = "/api/2.1/unity-catalog/"
	me      = "/api/2.0/preview/scim/v2/Me"
)

func TestSignIn(t *testing.T) {
	c := start(t, workspace.Options{})
	anonymous := client{c.Server, t, ""}
	form := []string{"Content-Type", "application/x-www-form-urlencoded"}
	signIn := func(path, body string) client {
		var reply struct {
			Token string `json:"access_token"`
		}
		must(t, json.Unmarshal([]byte(anonymous.expect(http.StatusOK, "expires_in", "POST", path, []byte(body), form...)), &reply))
		return client{c.Server, t, reply.Token}
	}
	secret := "grant_type=client_credentials&client_id=" + c.ClientID + "&client_secret=" + c.ClientSecret
	exchange := "grant_type=urn:ietf:params:oauth:grant-type:token-exchange&subject_token_type=urn:ietf:params:oauth:token-type:jwt&scope=all-apis&subject_token="
	entra := "/" + c.TenantID + "/oauth2/token"

	anonymous.expect(http.StatusUnauthorized, `"error_code":401`, "GET", me, nil)
	anonymous.expect(http.StatusUnauthorized, "invalid_client", "POST", "/oidc/v1/token", []byte(secret+"x&scope=all-apis"), form...)
	anonymous.expect(http.StatusBadRequest, "invalid_grant", "POST", "/oidc/v1/token", []byte(exchange+"x"), form...)
	signIn(entra, secret+"&resource=storage").expect(http.StatusForbidden, "Invalid access token", "GET", me, nil)
	signIn(entra, secret+"&resource=2ff814a6-3304-4ab8-85cb-cd0e6f879c1d").expect(http.StatusOK, c.ClientID, "GET", me, nil)
	signIn("/oidc/v1/token", exchange+c.FederatedToken).expect(http.StatusOK, c.ClientID, "GET", me, nil)

	principal := signIn("/oidc/v1/token", secret+"&scope=all-apis")
	c.ExpireTokens()
	principal.expect(http.StatusForbidden, "JWT has expired", "GET", me, nil)
	c.RevokeTokens()
	principal.expect(http.StatusForbidden, "Invalid access token", "GET", me, nil)
}

func TestSubmitRefusesWhatTheRealAPIDoes(t *testing.T) {
	c := start(t, workspace.Options{})
	for _, fields := range [][]any{
		{"wait_timeout", "3s"}, {"wait_timeout", "51s"}, {"format", "ARROW_STREAM"}, {"statement", ""},
		{"parameters", make([]struct{}, 257)},
	} {
		c.expect(http.StatusBadRequest, "INVALID_PARAMETER_VALUE", "POST", statements, c.statement("SELECT 1", fields...))
	}
	c.expect(http.StatusNotFound, "does not exist", "POST", statements, c.statement("SELECT 1", "warehouse_id", "other"))
	c.expect(http.StatusNotFound, "NOT_FOUND", "GET", statements+"/unknown", nil)
	c.expect(http.StatusOK, `"\n[PARSE_SYNTAX_ERROR]`, "POST", statements, c.statement("SELEC 1"))
	c.expect(http.StatusOK, "Inline byte limit exceeded", "POST", statements, c.statement("SELECT repeat('x', 1000000) FROM range(27)"))
	c.expect(http.StatusOK, `"truncated":true`, "POST", statements, c.statement("SELECT * FROM range(3)", "row_limit", 2))
}

func TestParameters(t *testing.T) {
	c := connect(t, shared)
	c.expect(http.StatusOK, `[["${x}'","1.50",null]]`, "POST", statements, c.statement("SELECT :a, :b, :c", "parameters", []map[string]string{
		{"name": "a", "value": "${x}'"}, {"name": "b", "value": "1.5", "type": "DECIMAL(5,2)"}, {"name": "c"},
	}))
	c.expect(http.StatusOK, "UNBOUND_SQL_PARAMETER", "POST", statements, c.statement("SELECT :a"))
}

func TestArrowLinksKeepEveryDigit(t *testing.T) {
	c := connect(t, shared)
	var reply struct {
		Result struct {
			Links []struct {
				URL     string            `json:"external_link"`
				Headers map[string]string `json:"http_headers"`
			} `json:"external_links"`
		}
	}
	const sql = `SELECT TIMESTAMP'0001-01-01 00:00:00.000001Z' AS a, 12345678901234567890.123456789 AS b, X'00' AS c, DATE'9999-12-31' AS d,
		from_json('{"k": [1, null]}', 'MAP<STRING, ARRAY<INT>>') AS e, named_struct('x', CAST(0.1 AS FLOAT)) AS f`
	body := c.statement(sql, "disposition", "EXTERNAL_LINKS", "format", "ARROW_STREAM")
	must(t, json.Unmarshal([]byte(c.expect(http.StatusOK, "external_link", "POST", statements, body)), &reply))
	link := reply.Result.Links[0]
	var headers []string
	for name, value := range link.Headers {
		headers = append(headers, name, value)
	}
	storage := client{c.Server, t, ""}
	c.expect(http.StatusBadRequest, "auth", "GET", link.URL, nil, headers...)
	storage.expect(http.StatusBadRequest, "headers", "GET", link.URL, nil)

	reader, err := ipc.NewReader(strings.NewReader(storage.expect(http.StatusOK, "", "GET", link.URL, nil, headers...)))
	must(t, err)
	batch, err := reader.Read()
	must(t, err)
	var got []string
	for _, column := range batch.Columns() {
		got = append(got, column.ValueStr(0))
	}
	want := []string{"0001-01-01T00:00:00.000001Z", "12345678901234567890.123456789", "AA==", "9999-12-31", `[{"key":"k","value":[1,null]}]`, `{"x":0.1}`}
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestFiles(t *testing.T) {
	c := start(t, workspace.Options{})
	const files, directories = "/api/2.0/fs/files/Volumes/main/default/v", "/api/2.0/fs/directories/Volumes/main/default/v"
	c.expect(http.StatusNotFound, "NOT_FOUND", "PUT", files+"/a", []byte("x"))
	c.rows("CREATE VOLUME v")
	c.expect(http.StatusNoContent, "", "PUT", files+"/d/a%20b", []byte("hello"))
	c.expect(http.StatusNoContent, "", "PUT", files+"/d/_c", parquetFile(t))
	c.expect(http.StatusConflict, "ALREADY_EXISTS", "PUT", files+"/d/a%20b?overwrite=false", []byte("x"))
	c.expect(http.StatusBadRequest, "Invalid path", "PUT", files+"/%2E%2E/a", []byte("x"))
	c.expect(http.StatusPartialContent, "ell", "GET", files+"/d/a%20b", nil, "Range", "bytes=1-3")
	c.expect(http.StatusOK, "next_page_token", "GET", directories+"/d?page_size=1", nil)
	c.expect(http.StatusOK, "UNABLE_TO_INFER_SCHEMA", "POST", statements, c.statement("SELECT * FROM parquet.`/Volumes/main/default/v/d/_c`"))
	c.expect(http.StatusBadRequest, "not empty", "DELETE", directories+"/d", nil)
	c.expect(http.StatusNoContent, "", "DELETE", files+"/d/_c", nil)
	c.expect(http.StatusNotFound, "NOT_FOUND", "DELETE", files+"/d/_c", nil)

	var upload struct {
		Handle int64  `json:"handle"`
		Data   []byte `json:"data"`
	}
	must(t, json.Unmarshal([]byte(c.expect(http.StatusOK, "handle", "POST", "/api/2.0/dbfs/create", map[string]string{"path": "/tmp/b"})), &upload))
	upload.Data = make([]byte, 1<<20+1)
	c.expect(http.StatusBadRequest, "MAX_BLOCK_SIZE_EXCEEDED", "POST", "/api/2.0/dbfs/add-block", upload)
	upload.Data = parquetFile(t)
	c.expect(http.StatusOK, "{}", "POST", "/api/2.0/dbfs/add-block", upload)
	c.expect(http.StatusOK, `[["3"]]`, "POST", statements, c.statement("SELECT count(*) FROM parquet.`dbfs:/tmp/b`"))

	if got := fmt.Sprint(c.Files()); got != "[/Volumes/main/default/v/d/a b dbfs:/tmp/b]" {
		t.Errorf("the files are %s", got)
	}
}

func TestExternalLocation(t *testing.T) {
	data := parquetFile(t)
	storage := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.RequestURI() != "/account/c/d/a.parquet?sig=s" {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = w.Write(data)
	}))
	defer storage.Close()
	const location = "abfss://c@account.dfs.core.windows.net"
	c := start(t, workspace.Options{ExternalLocations: map[string]string{location: storage.URL + "/account/c?sig=s"}})
	for path, want := range map[string]string{"/d/a.parquet": `[["3"]]`, "/d/b.parquet": "PATH_NOT_FOUND", ".other/a": "INSUFFICIENT_PERMISSIONS"} {
		c.expect(http.StatusOK, want, "POST", statements, c.statement("SELECT count(*) FROM parquet.`"+location+path+"`"))
	}
}

func TestUnityCatalog(t *testing.T) {
	c := connect(t, shared)
	c.rows("CREATE OR REPLACE TABLE Described (Id INT, wall TIMESTAMP_NTZ, CONSTRAINT pk_described PRIMARY KEY (Id)) TBLPROPERTIES ('a' = 'b')")
	c.rows("CREATE OR REPLACE VIEW seen AS SELECT 1 AS n")
	c.rows("CREATE OR REPLACE TABLE hive_metastore.default.old (id INT) TBLPROPERTIES ('c' = 'd')")
	for _, part := range []string{
		`"name":"Id","nullable":false`, `"type_text":"timestamp_ntz"`, `"child_columns":["Id"]`, `"a":"b"`, `"delta.feature.timestampNtz":"supported"`,
	} {
		c.expect(http.StatusOK, part, "GET", catalog+"tables/main.default.described", nil)
	}
	c.expect(http.StatusOK, `"table_type":"VIEW"`, "GET", catalog+"tables/main.default.seen", nil)
	c.expect(http.StatusNotFound, "TABLE_DOES_NOT_EXIST", "GET", catalog+"tables/main.default.none", nil)
	c.expect(http.StatusNotFound, "SCHEMA_DOES_NOT_EXIST", "GET", catalog+"tables/main.none.t", nil)
	c.expect(http.StatusNotFound, "CATALOG_DOES_NOT_EXIST", "GET", catalog+"tables/hive_metastore.default.old", nil)
	c.expect(http.StatusOK, `["c","d"]`, "POST", statements, c.statement("SHOW TBLPROPERTIES hive_metastore.default.old"))

	c.Deny("MODIFY")
	defer c.Deny()
	c.expect(http.StatusOK, "does not have MODIFY", "POST", statements, c.statement("DELETE FROM described"))
	if grants := c.expect(http.StatusOK, "SELECT", "GET", catalog+"effective-permissions/table/main.default.described", nil); strings.Contains(grants, "MODIFY") {
		t.Errorf("a denied privilege is shown: %s", grants)
	}
}

// BenchmarkSmallMerge is the cost of one statement to a model test.
func BenchmarkSmallMerge(b *testing.B) {
	if _, err := shared.Query(b.Context(), "CREATE OR REPLACE TABLE small (id INT, n INT)"); err != nil {
		b.Fatal(err)
	}
	for b.Loop() {
		_, err := shared.Query(b.Context(), `MERGE INTO small t USING (SELECT * FROM (VALUES (1, 1), (2, 2)) AS b (id, n)) s ON t.id = s.id
			WHEN MATCHED AND s.n = 2 THEN DELETE WHEN MATCHED THEN UPDATE SET n = s.n WHEN NOT MATCHED THEN INSERT *`)
		if err != nil {
			b.Fatal(err)
		}
	}
}
