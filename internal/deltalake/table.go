package deltalake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/lakesink/lakesink/internal/objects"
	"github.com/lakesink/lakesink/internal/sorted"
)

// The kinds of failure, beside ErrUnsupported and those of packages objects and sorted.
var (
	// ErrConflict means that another writer has taken the version, so nothing was committed.
	ErrConflict = errors.New("another writer committed first")
	// ErrUnsettled means that a commit may have been made, or still may be. It cannot once any other has.
	ErrUnsettled = errors.New("the storage did not say whether the commit was made")
	// ErrChanged means that the table is not as the caller took it to be.
	ErrChanged = errors.New("the table has changed")
	// ErrVersionGone means that the log no longer has a version.
	ErrVersionGone = errors.New("the table's log no longer has that version")
)

const (
	logDir = "_delta_log"
	// remembered is how many commits' operations are kept for History.
	remembered = 256
	// requests are sent at once, where many are needed.
	requests = 8
)

// Table follows one table's log. It is safe for concurrent use.
type Table struct {
	dir, log *objects.Dir
	scratch  sorted.Scratch

	mu           sync.Mutex
	latest       *Snapshot // nil until it has been read
	operations   map[int64]string
	checkpointed int64 // the last version that is known to have a checkpoint
}

// Open returns the table in a folder, which need not have one. It does no I/O.
func Open(dir *objects.Dir, scratch sorted.Scratch) *Table {
	return &Table{dir: dir, log: dir.Sub(logDir), scratch: scratch}
}

// Dir returns the table's folder.
func (t *Table) Dir() *objects.Dir { return t.dir }

func commitName(version int64) string { return fmt.Sprintf("%020d.json", version) }

func (t *Table) readCommit(ctx context.Context, version int64) (actions []action, tag string, _ error) {
	data, tag, err := t.log.Get(ctx, commitName(version))
	if err == nil {
		actions, err = parseActions(commitName(version), data)
	}
	return actions, tag, err
}

// Known returns the table as it was last seen, and reads it only if it never was.
func (t *Table) Known(ctx context.Context) (*Snapshot, error) {
	t.mu.Lock()
	s := t.latest
	t.mu.Unlock()
	if s != nil {
		return s, nil
	}
	return t.Latest(ctx)
}

// Latest returns the table as it is now.
func (t *Table) Latest(ctx context.Context) (s *Snapshot, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s = t.latest; s != nil && s.Exists() {
		// If the table has been dropped, or this version has expired, then to find no later one says nothing.
		if stands, err := t.stands(ctx, s); err != nil {
			return nil, err
		} else if !stands {
			s = nil
		}
	}
	if s == nil || !s.Exists() {
		t.operations = map[int64]string{}
		if s, err = t.start(ctx, math.MaxInt64); err != nil {
			return nil, err
		}
		t.checkpointed = max(0, s.Version)
	}
	if s, err = t.replay(ctx, s, math.MaxInt64, t.remember); err != nil {
		return nil, err
	}
	t.latest = s
	return s, nil
}

// stands reports whether the log still has the commit that made a snapshot.
func (t *Table) stands(ctx context.Context, s *Snapshot) (bool, error) {
	found, err := t.log.Stat(ctx, commitName(s.Version))
	if errors.Is(err, objects.ErrNotFound) {
		return false, nil
	}
	return err == nil && found.Tag == s.tag, err
}

func (t *Table) remember(s *Snapshot) {
	t.operations[s.Version] = s.info.Operation
	delete(t.operations, s.Version-remembered)
}

// replay applies the commits that follow a snapshot, up to a version or until there are no more.
func (t *Table) replay(ctx context.Context, from *Snapshot, to int64, applied func(*Snapshot)) (*Snapshot, error) {
	s := from
	for s.Version < to {
		actions, tag, err := t.readCommit(ctx, s.Version+1)
		if errors.Is(err, objects.ErrNotFound) {
			break
		} else if err != nil {
			return nil, err
		}
		if s == from {
			s = from.draft()
		}
		s.apply(actions)
		s.Version, s.tag = s.Version+1, tag
		applied(s)
	}
	return s, s.settle()
}

// At returns the table as it was at a version.
func (t *Table) At(ctx context.Context, version int64) (*Snapshot, error) {
	s, err := t.Known(ctx)
	if err != nil || s.Version == version {
		return s, err
	}
	if s, err = t.start(ctx, version); err == nil {
		s, err = t.replay(ctx, s, version, func(*Snapshot) {})
	}
	if err == nil && s.Version != version {
		return nil, ErrVersionGone
	}
	return s, err
}

// Commit is an entry of a table's history.
type Commit struct {
	Version   int64
	Operation string
}

// History returns the latest commits that the log still has, newest first.
func (t *Table) History(ctx context.Context, limit int) ([]Commit, error) {
	s, err := t.Latest(ctx)
	if err != nil {
		return nil, err
	}
	commits := make([]Commit, min(int64(limit), s.Version+1))
	var reading errgroup.Group
	reading.SetLimit(requests)
	t.mu.Lock()
	defer t.mu.Unlock()
	for i := range commits {
		c := &commits[i]
		c.Version = s.Version - int64(i)
		if operation, known := t.operations[c.Version]; known {
			c.Operation = operation
			continue
		}
		reading.Go(func() error {
			actions, _, err := t.readCommit(ctx, c.Version)
			if c.Operation = infoOf(actions).Operation; errors.Is(err, objects.ErrNotFound) {
				c.Version, err = -1, nil
			}
			return err
		})
	}
	if err := reading.Wait(); err != nil {
		return nil, err
	}
	commits = slices.DeleteFunc(commits, func(c Commit) bool { return c.Version < 0 })
	for _, c := range commits[:min(len(commits), remembered)] {
		t.operations[c.Version] = c.Operation
	}
	return commits, nil
}

func infoOf(actions []action) commitInfo {
	for _, a := range actions {
		if a.CommitInfo != nil {
			return *a.CommitInfo
		}
	}
	return commitInfo{}
}

// commitAttempts is how often a commit is put while the storage gives no answer. That is safe, as only one put can succeed.
const commitAttempts = 3

// commit makes the actions the version after base. adjust may complete the new snapshot before anyone else has it.
func (t *Table) commit(ctx context.Context, base *Snapshot, actions []action, adjust func(*Snapshot)) error {
	var data []byte
	for _, a := range actions {
		data = append(append(data, toJSON(a)...), '\n')
	}
	tag, err := t.put(ctx, base.Version+1, data, infoOf(actions).ID)
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.latest.Version != base.Version || t.latest.tag != base.tag { // someone has read it back meanwhile
		return nil
	}
	next := t.latest.draft()
	next.apply(actions)
	next.Version, next.tag = base.Version+1, tag
	if err := next.settle(); err != nil {
		return err
	}
	adjust(next)
	t.latest = next
	t.remember(next)
	return nil
}

func (t *Table) put(ctx context.Context, version int64, data []byte, id string) (tag string, err error) {
	var doubt error
	for range commitAttempts {
		tag, err = t.log.Create(ctx, commitName(version), data)
		if errors.Is(err, objects.ErrExists) {
			var winner []action
			if winner, tag, err = t.readCommit(ctx, version); err == nil && infoOf(winner).ID != id {
				return "", ErrConflict
			}
		} else if errors.Is(err, objects.ErrRefused) && doubt == nil {
			return "", err
		}
		if err == nil {
			return tag, nil
		}
		doubt = cmp.Or(doubt, err)
	}
	return "", fmt.Errorf("%w: %w", ErrUnsettled, doubt)
}
