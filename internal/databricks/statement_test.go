package databricks

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"
)

func TestOnlyAReadIsResentAfterAnUnknownOutcome(t *testing.T) {
	for _, c := range []struct {
		first    int // the status of the first reply
		writes   bool
		requests int32
	}{
		{http.StatusBadGateway, false, 2},
		{http.StatusBadGateway, true, 1},
		{http.StatusTooManyRequests, true, 2},
	} {
		var requests atomic.Int32
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			if requests.Add(1) == 1 {
				w.WriteHeader(c.first)
				return
			}
			fmt.Fprint(w, `{"statement_id":"1","status":{"state":"SUCCEEDED"}}`)
		}))
		t.Cleanup(server.Close)
		client, err := New(Config{Host: server.URL, Warehouse: "w", Token: "t", RetryWait: time.Millisecond}, nil)
		must(t, err)
		_, err = client.Open(t.Context(), Statement{SQL: "any", Writes: c.writes})
		equal(t, fmt.Sprintf("%+v: requests, success, settled", c),
			[]any{requests.Load(), err == nil, Settled(err)}, []any{c.requests, c.requests == 2, false})
	}
}
