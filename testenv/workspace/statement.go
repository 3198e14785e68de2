package workspace

import (
	"context"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/lakesink/lakesink/testenv/internal/lakehouse"
	"github.com/lakesink/lakesink/testenv/internal/sqltree"
)

// Statement is a submitted statement. Like a real one it lives on whether or
// not anyone polls it. A test gets it from OnStatement, and may call its
// methods from any goroutine.
type Statement struct {
	ID, SQL string

	request   submission
	user      string
	submitted time.Time
	cancel    context.CancelFunc

	// A statement passes these in order.
	dequeued gate          // opens when it may start
	parked   gate          // opens when it is held running
	released gate          // opens when a held statement may commit
	done     chan struct{} // closed when its state is final

	mu           sync.Mutex
	state        string
	held         bool // until it is released or cancelled
	holdRunning  bool
	ignoreCancel bool
	fault        error
	result       *result
	err          error
}

// gate is a channel that is closed at most once.
type gate struct {
	opened chan struct{}
	open   func()
}

func newGate() gate {
	c := make(chan struct{})
	return gate{c, sync.OnceFunc(func() { close(c) })}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (st *Statement) locked(change func()) {
	st.mu.Lock()
	defer st.mu.Unlock()
	change()
}

// Fail makes the statement fail and change nothing; a held one, once it is
// released. The class is an error class such as DELTA_CONCURRENT_APPEND, or an
// error code such as TEMPORARILY_UNAVAILABLE for a failure that has no class.
func (st *Statement) Fail(class, message string) {
	st.locked(func() { st.fault = &sqltree.Error{Class: class, Message: message} })
}

// HoldQueued keeps the statement PENDING, having read nothing, until Release.
func (st *Statement) HoldQueued() {
	st.locked(func() { st.held = true })
}

// HoldRunning starts the statement, and returns once it has read its input, or
// has failed to. It then stays RUNNING until Release, when it fails with
// DELTA_METADATA_CHANGED if its table's columns or properties have changed.
// On Spark it waits inside Delta's commit, so Delta finds that and any other conflict.
func (st *Statement) HoldRunning() {
	st.locked(func() { st.held, st.holdRunning = true, true })
	st.dequeued.open()
	select {
	case <-st.parked.opened:
	case <-st.done:
	}
}

// IgnoreCancel makes every request to cancel the statement lose the race.
func (st *Statement) IgnoreCancel() {
	st.locked(func() { st.ignoreCancel = true })
}

// Release lets a held statement go on, waits for its end and returns its
// error, which is context.Canceled if it was cancelled.
func (st *Statement) Release() error {
	st.locked(func() { st.held = false })
	st.dequeued.open()
	st.released.open()
	<-st.done
	return st.err
}

// State returns PENDING, RUNNING, SUCCEEDED, FAILED or CANCELED.
func (st *Statement) State() string {
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.state
}

func (st *Statement) isHeld() bool {
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.held
}

func (st *Statement) requestCancel() {
	st.locked(func() {
		if !st.ignoreCancel {
			st.held = false
			st.cancel()
		}
	})
}

// pass waits at a gate, and returns the reason to go no further, if any.
func (st *Statement) pass(ctx context.Context, g gate) error {
	select {
	case <-g.opened:
	case <-ctx.Done():
	}
	st.mu.Lock()
	defer st.mu.Unlock()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return st.fault
}

// start queues a statement and shows it to the test's hook.
func (s *Server) start(req submission, user string) *Statement {
	ctx, cancel := context.WithCancel(s.ctx)
	st := &Statement{
		ID: uuid.NewString(), SQL: req.Statement, request: req, user: user, submitted: time.Now(), cancel: cancel,
		dequeued: newGate(), parked: newGate(), released: newGate(), done: make(chan struct{}), state: "PENDING",
	}
	s.locked(func() { s.statements[st.ID], s.submitted = st, append(s.submitted, st) })
	s.running.Go(func() {
		defer cancel()
		result, err := s.run(ctx, st)
		st.locked(func() {
			switch {
			case err == nil:
				st.state, st.result = "SUCCEEDED", result
			case ctx.Err() != nil:
				st.state, st.err = "CANCELED", ctx.Err()
			default:
				st.state, st.err = "FAILED", err
			}
			st.held = false
			close(st.done)
		})
	})
	if hook := s.currentFaults().onStatement; hook != nil {
		hook(st)
	}
	if !st.isHeld() {
		st.dequeued.open()
	}
	return st
}

func (s *Server) run(ctx context.Context, st *Statement) (*result, error) {
	if err := st.pass(ctx, st.dequeued); err != nil {
		return nil, err
	}
	select {
	case <-time.After(s.wakeWarehouse()):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	req := lakehouse.Request{
		SQL: st.SQL, Catalog: st.request.Catalog, Schema: st.request.Schema,
		Parameters: st.request.Parameters, Denied: s.currentFaults().denied,
	}
	st.locked(func() {
		if st.state = "RUNNING"; st.holdRunning {
			req.Pause = func() error {
				st.parked.open()
				return st.pass(ctx, st.released)
			}
		}
	})
	rows, written, err := s.execute(ctx, req)
	if err != nil {
		return nil, err
	}
	if hook := s.currentFaults().onCommit; hook != nil && written != "" {
		hook(string(written))
	}
	return newResult(rows, st.request, s.chunkRows)
}
