package workspace

import (
	"net/http"
	"time"

	"github.com/lakesink/lakesink/testenv/internal/lakehouse"
)

// faults are the hooks and settings that tests change.
type faults struct {
	intercept     func(http.ResponseWriter, *http.Request, http.Handler)
	onStatement   func(*Statement)
	onCommit      func(table string)
	denied        []string
	tokenLifetime time.Duration
	lagging       map[lakehouse.Name]object // what the catalog shows in place of these tables
}

func (s *Server) currentFaults() faults {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.faults
}

func (s *Server) locked(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

// Intercept puts f in front of every request; nil removes it. To drop a
// connection, f panics with http.ErrAbortHandler. To lose only the answer, it
// first calls next with an httptest.ResponseRecorder.
func (s *Server) Intercept(f func(w http.ResponseWriter, r *http.Request, next http.Handler)) {
	s.locked(func() { s.faults.intercept = f })
}

// OnStatement calls f with each statement as it is submitted, before it starts
// and before its sender gets an answer. Nil removes it.
func (s *Server) OnStatement(f func(st *Statement)) {
	s.locked(func() { s.faults.onStatement = f })
}

// OnCommit calls f with catalog.schema.table after each submitted statement that
// wrote rows, before anyone can see that it has ended. It may call Query.
func (s *Server) OnCommit(f func(table string)) {
	s.locked(func() { s.faults.onCommit = f })
}

// Deny takes these privileges, such as MODIFY or CREATE_TABLE, from API callers
// on every object, and gives all others back.
func (s *Server) Deny(privileges ...string) {
	s.locked(func() { s.faults.denied = privileges })
}

// LagCatalog has Unity Catalog's API go on showing these tables as they are now, and all others as they change. The catalog
// holds a copy of what the Delta log says. See https://docs.databricks.com/aws/en/sql/language-manual/sql-ref-syntax-ddl-repair-table.
func (s *Server) LagCatalog(tables ...string) {
	shown := map[lakehouse.Name]object{}
	for _, table := range tables {
		shown[joinName(table)] = describeTable(s.lake.Table(joinName(table)))
	}
	s.locked(func() { s.faults.lagging = shown })
}

// StopWarehouse stops the warehouse. The next statement starts it, which takes startDelay.
func (s *Server) StopWarehouse(startDelay time.Duration) {
	s.locked(func() { s.warehouse = warehouse{stopped: true, startDelay: startDelay} })
}

// SetTokenLifetime sets how long new OAuth tokens last. The default is an hour.
func (s *Server) SetTokenLifetime(d time.Duration) {
	s.locked(func() { s.faults.tokenLifetime = d })
}

// RevokeTokens makes the OAuth tokens issued so far invalid.
func (s *Server) RevokeTokens() {
	s.locked(func() { clear(s.tokens) })
}

// ExpireTokens makes the OAuth tokens issued so far expire now.
func (s *Server) ExpireTokens() {
	s.locked(func() {
		for token := range s.tokens {
			s.tokens[token] = time.Time{}
		}
	})
}
