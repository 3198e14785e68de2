package files

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/gofrs/flock"

	"github.com/lakesink/lakesink/internal/bom"
	"github.com/lakesink/lakesink/internal/export"
)

// State is the export.PositionStore that keeps positions in a file, which it locks, or only in memory.
type State struct {
	path    string
	lock    *flock.Flock
	scratch bool

	mu     sync.Mutex
	tables map[string]export.Position
}

type stateFile struct {
	Format int                        `json:"format"`
	Tables map[string]export.Position `json:"tables"`
}

// OpenState reads a state file, which need not exist. With no path, nothing is kept.
func OpenState(path string) (*State, error) {
	s := &State{path: path, tables: map[string]export.Position{}}
	if path == "" {
		return s, nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, err
	}
	s.lock = flock.New(path + ".lock")
	if locked, err := s.lock.TryLock(); err != nil {
		return nil, fmt.Errorf("lock the state: %w", err)
	} else if !locked {
		return nil, fmt.Errorf("another export is using %s: wait for it, or give this one its own --state", path)
	}
	if err := s.read(); err != nil {
		s.Close()
		return nil, fmt.Errorf("the state file %s cannot be used: %w. Restore it, or remove it to export every row again", path, err)
	}
	return s, nil
}

// OpenScratchState is for an export that needs a state only to be resumed. The file is in the user's cache folder, under
// a name made from what sets the export apart, and is removed once no run is pending. If that folder cannot be written,
// unwritable says why, and the state is kept in memory.
func OpenScratchState(identity ...any) (_ *State, unwritable, err error) {
	dir, unwritable := os.UserCacheDir()
	path := filepath.Join(dir, "lakesink", "export-"+export.Digest(identity...)+".json")
	if unwritable == nil {
		unwritable = errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path+".lock", nil, 0o600))
	}
	if unwritable != nil {
		path = ""
	}
	s, err := OpenState(path)
	if err == nil {
		s.scratch = unwritable == nil
	}
	return s, unwritable, err
}

func (s *State) read() error {
	text, err := os.ReadFile(s.path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(text) == 0 { // as mktemp makes it; a save never leaves it so
		return nil
	} else if err != nil {
		return err
	}
	var file stateFile
	if err := json.Unmarshal(bom.Decode(text), &file); file.Format <= export.PositionFormat && err != nil {
		return err
	}
	if err := export.CheckFormat(file.Format); err != nil {
		return err
	}
	for name, p := range file.Tables {
		if err := p.Check(); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		s.tables[name] = p
	}
	return nil
}

// Close lets another export have the file.
func (s *State) Close() {
	pending := func(p export.Position) bool { return p.Pending != nil }
	if s.scratch && !slices.ContainsFunc(slices.Collect(maps.Values(s.tables)), pending) {
		_, _ = os.Remove(s.path), os.Remove(s.lock.Path()) // what is left does no harm
	}
	if s.lock != nil {
		_ = s.lock.Unlock() // the lock ends with the process too
	}
}

// Load implements export.PositionStore.
func (s *State) Load(_ context.Context, name string) (export.Position, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tables[name], nil
}

// Save implements export.PositionStore.
func (s *State) Save(_ context.Context, name string, p export.Position) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	tables := maps.Clone(s.tables)
	tables[name] = p
	if s.path != "" {
		if err := writeJSON(s.path, stateFile{export.PositionFormat, tables}); err != nil {
			return fmt.Errorf("save the state: %w", err)
		}
	}
	s.tables = tables
	return nil
}

func writeJSON(path string, value any) error {
	return writeWhole(path, func(w io.Writer) error {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		return encoder.Encode(value)
	})
}
