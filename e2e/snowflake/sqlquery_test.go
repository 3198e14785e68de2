//go:build real && !snowflake

package snowflake

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/big"
	"net/http"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lakesink/lakesink/internal/query"
	"github.com/lakesink/lakesink/testenv/fakesnow"
	"github.com/lakesink/lakesink/testenv/workspace"
)

var setUp = []string{"snowflake", "setup", "--to", "snowflake:///analytics/public"}

// answer is what one call of the function gave.
type answer struct {
	Rows  []any
	Error string
}

// call runs the handler of a printed script in Python. Each of the calls is a connection and a query.
func (f *fixture) call(script string, secrets map[string]string, calls ...[2]string) (answers []answer) {
	f.Helper()
	parts := strings.Split(script, "$$")
	if len(parts) != 3 {
		f.Fatalf("the function's body is not between one pair of $$:\n%s", script)
	}
	python, err := f.ws.PythonSDK(f.Context(), "testdata/call.py", f.write("handler.py", parts[1]))
	f.must(err)
	var input, stderr bytes.Buffer
	for _, c := range calls {
		f.must(json.NewEncoder(&input).Encode([]string{c[0], f.expand(c[1])}))
	}
	text, _ := json.Marshal(secrets) // strings always marshal
	python.Stdin, python.Stderr, python.Env = &input, &stderr, append(python.Env, "SECRETS="+string(text))
	output, err := python.Output()
	if err != nil {
		f.Fatalf("%v:\n%s", err, &stderr)
	}
	answers = make([]answer, len(calls))
	decoder := json.NewDecoder(bytes.NewReader(output))
	decoder.UseNumber()
	for i := range answers {
		f.must(decoder.Decode(&answers[i]))
	}
	return answers
}

func (f *fixture) token() map[string]string { return map[string]string{"for_databricks": f.ws.Token} }

// byValue has numbers equal whatever their notation.
func byValue(value any) any {
	switch v := value.(type) {
	case json.Number:
		exact, _ := new(big.Rat).SetString(string(v))
		return [1]string{exact.String()}
	case []any:
		for i := range v {
			v[i] = byValue(v[i])
		}
	case map[string]any:
		for name := range v {
			v[name] = byValue(v[name])
		}
	}
	return value
}

func TestSQLQueryReturnsWhatTheQueryCommandDoes(t *testing.T) {
	f := newTyped(t, env.Workspace, "full")
	script := f.command(setUp...).expect(0)
	for _, sql := range []string{
		"SELECT * EXCEPT (c_real), CAST(c_real AS DOUBLE) AS widened FROM $all_types ORDER BY id",
		`SELECT CAST('20000-01-01' AS DATE) AS far, map(1, array(named_struct('d', 1.50, 'at', TIMESTAMP '1969-12-31 23:59:59.999999'), NULL)) AS m,
			parse_json('{"a": [1, 0.5, null]}') AS v, CAST(NULL AS STRUCT<a: INT>) AS s`,
		"SELECT id, array(id), map('k', named_struct('n', id)) AS m FROM range(25000) AS r(id) ORDER BY id", // in three chunks
		"SELECT 1 AS a WHERE false",
	} {
		var want []any
		decoder := json.NewDecoder(strings.NewReader(f.command("query", "--format", "json", sql).expect(0)))
		decoder.UseNumber()
		f.must(decoder.Decode(&want))
		got := f.call(script, f.token(), [2]string{"Databricks", sql})[0]
		if got.Error != "" || len(got.Rows) != len(want) {
			t.Fatalf("%s: %d rows of %d: %s", sql, len(got.Rows), len(want), got.Error)
		}
		for i := range want {
			if !reflect.DeepEqual(byValue(got.Rows[i]), byValue(want[i])) {
				t.Fatalf("%s:\n got %.3000s\nwant %.3000s", sql, fmt.Sprint(got.Rows[i]), fmt.Sprint(want[i]))
			}
		}
	}
}

func ownWorkspace(t *testing.T) *workspace.Server {
	ws, err := workspace.Start(workspace.Options{Dir: t.TempDir(), ChunkRows: 2})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = ws.Close() })
	return ws
}

func TestSQLQuerySignsInWaitsAndTriesAgain(t *testing.T) {
	ws := ownWorkspace(t)
	f := newFixture(t, ws)
	f.write(".databrickscfg", fmt.Sprintf("[oauth]\nhost = %s\nwarehouse_id = %s\nclient_id = %s\nclient_secret = %s\n",
		ws.URL, ws.WarehouseID, ws.ClientID, ws.ClientSecret))
	secrets := map[string]string{"for_databricks": ws.Token, "for_oauth": ws.ClientSecret, "for_entra": ws.ClientSecret}
	both := f.command(append(setUp, "--also", "oauth")...).expect(0, "VALUE_LIST = ('"+strings.TrimPrefix(ws.URL, "http://"), "its client secret")
	entra := f.command(append(setUp, "--name", "entra", "-c", f.write("entra.yaml", fmt.Sprintf("databricks.auth.type: azure-client-secret\n"+
		"databricks.azure.tenant.id: %s\ndatabricks.azure.client.id: %s\ndatabricks.azure.client.secret: %s\ndatabricks.azure.login.url: %s\n"+
		"databricks.host: %[4]s\ndatabricks.warehouse.id: %[5]s\n", ws.TenantID, ws.ClientID, ws.ClientSecret, ws.URL, ws.WarehouseID)))...).expect(0)
	if strings.Contains(both+entra, ws.Token) || strings.Contains(both+entra, ws.ClientSecret) {
		t.Fatal("a secret was printed")
	}

	var requests atomic.Int32
	var expires atomic.Bool // once in each call: a token that is refused when it is new is refused for good
	ws.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		switch n := requests.Add(1); {
		case strings.HasSuffix(r.URL.Path, "/chunks/1") && expires.Swap(false):
			ws.ExpireTokens()
		case n%7 == 0:
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		next.ServeHTTP(w, r)
	})
	for name, script := range map[string]string{"databricks": both, "oauth": both, "entra": entra} {
		ws.StopWarehouse(500 * time.Millisecond)
		expires.Store(true)
		if got := f.call(script, secrets, [2]string{name, "SELECT * FROM range(5) AS r(id)"})[0]; len(got.Rows) != 5 || expires.Load() {
			t.Errorf("%s: %+v; the token has yet to expire: %t", name, got, expires.Load())
		}
	}

	ws.Intercept(nil)
	wrong := map[string]string{"for_databricks": "not set", "for_oauth": "a wrong secret"}
	got := append(f.call(both, wrong, [2]string{"databricks", "SELECT 1"}, [2]string{"oauth", "SELECT 1"}, [2]string{"other", "SELECT 1"}),
		f.call(both, secrets, [2]string{"oauth", "SELECT * FROM $absent"}, [2]string{"oauth", "SELECT 1 AS a, 2 AS a"})...)
	for i, want := range []string{"has not been set", "sign in at", "only databricks, oauth", "TABLE_OR_VIEW_NOT_FOUND", "two columns have one name"} {
		f.mentions(got[i].Error, want)
	}
}

// A secret that is not set stops a statement that has passed the check, so none reaches the workspace.
func TestSQLQueryTakesOnlyWhatTheQueryCommandDoes(t *testing.T) {
	f := newFixture(t, env.Workspace)
	pieces := []string{
		"", "SELECT 1", "select 'a;', `b``;`", "DELETE FROM t", "WITH a AS (SELECT 1)", "WITH RECURSIVE r(n) MAX RECURSION LEVEL 9 AS (VALUES (1)), b (SELECT 1)",
		"WITH a AS (DELETE FROM t)", "(", ")", ";", "SHOW TABLES", "EXPLAIN", "/* a /* b */", "*/", "/*+ hint */", "-- x\n", "-- x\\\n", "--\r",
		`r'\'`, `'\'`, `"`, "$$", "'${X}'", "FROM a INSERT INTO t SELECT *", "TABLE t",
	}
	var calls [][2]string
	for _, a := range pieces {
		for _, b := range pieces {
			for _, c := range pieces {
				calls = append(calls, [2]string{"databricks", a + " " + b + " " + c})
			}
		}
	}
	taken := 0
	for i, got := range f.call(f.command(setUp...).expect(0), map[string]string{"for_databricks": "not set"}, calls...) {
		sql, passed := calls[i][1], strings.Contains(got.Error, "has not been set")
		_, err := query.ReadOnly(sql)
		explainsAWrite := strings.Contains(sql, "EXPLAIN") && strings.Contains(sql, "DELETE") // which only the command takes
		if passed && err != nil || !passed && err == nil && !explainsAWrite {
			t.Fatalf("%q: the function says %q, and the command %v", sql, got.Error, err)
		}
		if passed {
			taken++
		}
	}
	if taken == 0 || taken == len(calls) {
		t.Errorf("it took %d of %d", taken, len(calls))
	}
}

// fakesnow has none of these objects, so this shows only what is sent.
func TestSetupRunsWhatItPrints(t *testing.T) {
	f := newFixture(t, env.Workspace)
	var refuse atomic.Bool
	f.front.Intercept(func(w http.ResponseWriter, r fakesnow.Request, next func(http.ResponseWriter)) {
		switch {
		case r.SQL == "":
			next(w)
		case refuse.Load() && strings.HasPrefix(r.SQL, "ALTER SECRET"):
			fakesnow.Refuse(w, 1003, "syntax error in "+r.SQL)
		default:
			fakesnow.Answer(w, []string{"status"}, []string{"done"})
		}
	})
	args := []string{"snowflake", "setup", "--to", "snowflake://", "--grant", "analyst"}
	script := f.command(args...).expect(0, `(VARCHAR, VARCHAR) TO ROLE "ANALYST";`)
	output := f.command(append(args, "--run")...).expect(0, "Installed")
	sent := f.statements()
	if last := len(sent) - 1; !strings.HasPrefix(script, strings.Join(sent[:last], ";\n\n")+";\n\n-- Then") || !strings.Contains(sent[last], f.ws.Token) {
		t.Errorf("it sent %q", sent)
	}
	refuse.Store(true)
	if output += f.command(append(args, "--run")...).expect(2, "could not be set", "001003"); strings.Contains(output, f.ws.Token) {
		t.Errorf("the token is in %s", output)
	}
	f.command("snowflake", "setup").expect(2, "--to must name a database and a schema")
}
