package model

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/lakesink/lakesink/internal/deltalake"
	"github.com/lakesink/lakesink/internal/objects"
	"github.com/lakesink/lakesink/internal/testing/deltatest"
	"github.com/lakesink/lakesink/testenv/s3"
)

// lake is the store that is written directly, in gofakes3. Its upkeep runs too.
type lake struct {
	*s3.Server
	root, dir *objects.Dir
	table     *deltalake.Table
}

func startLake(t *testing.T) store {
	server, err := s3.StartFake()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Close)
	server.Setenv(t.Setenv)
	t.Setenv("AWS_MAX_ATTEMPTS", "1") // the SDK would wait between them
	root, err := objects.Open(t.Context(), objects.Location{Cloud: objects.S3, Bucket: s3.Bucket}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return &lake{Server: server, root: root}
}

func (s *lake) settings() string { return fmt.Sprintf("delta.location: %q", s.root.Location()) }

func (s *lake) attach(w *world) {
	s.dir = s.root.Sub(w.settings.Target[1:]...)
	s.table = deltalake.Open(s.dir, deltatest.Scratch)
	s.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if commit, ok := s3.AsCommit(r); ok {
			serveCommit(w, rw, commit, next)
		} else {
			next.ServeHTTP(rw, r)
		}
	})
}

func serveCommit(w *world, rw http.ResponseWriter, commit s3.Commit, next http.Handler) {
	if w.mutation == noFence {
		commit.Body = []byte(strings.NewReplacer("lakesink-fence", "lakesink-fancy", "lakesink.fence", "lakesink.fancy").Replace(string(commit.Body)))
	}
	land := func() {
		commit.Send(next)
		w.oracle.afterCommit("")
	}
	var trap *trap
	if commit.Operation == "MERGE" {
		trap = w.takeTrap()
	}
	w.mu.Lock()
	cutOff := trap == nil && commit.Operation == "MERGE" && w.trap != nil && w.trap.mute && w.trap.hold != nil
	w.mu.Unlock()
	switch {
	case cutOff: // so that sending it again settles nothing
		panic(http.ErrAbortHandler)
	case trap == nil:
	case trap.conflict:
		const line = `{"commitInfo":{"operation":"OPTIMIZE"}}`
		other := commit
		other.Body = append([]byte(line), bytes.Repeat([]byte("\n"), len(commit.Body)-len(line))...)
		other.Send(next)
	case trap.mute && trap.hold != nil:
		trap.hold(land)
		panic(http.ErrAbortHandler)
	case trap.mute:
		land()
		panic(http.ErrAbortHandler)
	default:
		released := make(chan struct{})
		trap.hold(func() { close(released) })
		<-released
	}
	answer := commit.Send(next)
	if commit.Operation != "DELETE" { // which is the test's own
		w.oracle.afterCommit("")
	}
	s3.Relay(rw, answer)
}

func (s *lake) detach() {
	s.Intercept(nil)
	_ = s.remove(0)
}

func (s *lake) read(columns ...string) ([][]*string, error) {
	latest, err := s.table.Latest(context.Background())
	if err != nil {
		return nil, err
	}
	return deltatest.Read(context.Background(), latest, columns...)
}

func (s *lake) properties() []string {
	latest, err := s.table.Latest(context.Background())
	if err != nil {
		return nil // the oracle then forgives nothing
	}
	return slices.Collect(maps.Keys(latest.Configuration))
}

func (s *lake) names(prefix string) (names []string, _ error) {
	err := s.dir.Walk(context.Background(), prefix, func(o objects.Object) error {
		names = append(names, o.Name)
		return nil
	})
	return names, err
}

func (s *lake) remove(below int) error {
	ctx := context.Background()
	for below == 0 { // again and again, as upkeep may be writing
		names, err := s.names("")
		for _, name := range names {
			err = cmp.Or(err, s.dir.Delete(ctx, name))
		}
		if len(names) == 0 || err != nil {
			return err
		}
	}
	for {
		latest, err := s.table.Latest(ctx)
		if err == nil {
			err = deltatest.Delete(ctx, latest, func(id int64) bool { return id < int64(below) })
		}
		if !errors.Is(err, deltalake.ErrConflict) {
			return err
		}
	}
}

func (s *lake) leftovers() []string {
	names, err := s.names("_lakesink/")
	if err != nil {
		return []string{err.Error()}
	}
	return names
}
