package export

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync"

	"github.com/gofrs/flock"
)

// stateFormat is the version of a state file, and of a record in an offsets topic.
const stateFormat = 2

// Position is how far a table has been exported. It is stored data.
type Position struct {
	Mode    Mode   `json:"mode"`
	TableID string `json:"table_id,omitempty"`

	Selection string `json:"selection,omitempty"`

	Version   *int64   `json:"version,omitempty"` // the last whose changes were exported
	Cursor    string   `json:"cursor,omitempty"`
	Watermark *string  `json:"watermark,omitempty"`
	Window    []string `json:"window,omitempty"`
	Census    *census  `json:"census,omitempty"`

	Pending *plan `json:"pending,omitempty"` // a run that has not ended
}

func (p Position) equal(other Position) bool { return reflect.DeepEqual(p, other) }

// check refuses a position whose parts do not go together, as after an edit.
func (p Position) check() error {
	if run := p.Pending; run != nil && (run.Kind == changesKind && p.Version == nil || run.Kind == rowsKind && p.Watermark == nil ||
		p.Mode == Changes && run.Version == nil || run.LateRanges != nil && run.Census == nil || !run.Census.valid()) {
		return errors.New("its pending run does not follow from its position")
	}
	if !p.Census.valid() || p.Census != nil && p.Watermark == nil {
		return errors.New("its census has no width, or no watermark")
	}
	return nil
}

func checkFormat(format int) error {
	switch {
	case format > stateFormat:
		return fmt.Errorf("it has format %d, from a newer lakesink: upgrade this one", format)
	case format < 1:
		return errors.New("it is not the state of an export")
	}
	return nil
}

// State keeps positions in a file, which it locks, or only in memory.
type State struct {
	path    string
	lock    *flock.Flock
	scratch bool

	mu     sync.Mutex
	tables map[string]Position
}

type stateFile struct {
	Format int                 `json:"format"`
	Tables map[string]Position `json:"tables"`
}

// OpenState reads a state file, which need not exist. With no path, nothing is kept.
func OpenState(path string) (*State, error) {
	s := &State{path: path, tables: map[string]Position{}}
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
		return nil, fmt.Errorf("the state file %s cannot be used: %w. Restore it, or remove it to begin again with a full export", path, err)
	}
	return s, nil
}

// OpenScratchState is for an export that needs a state only to be resumed. The file is in the user's cache folder, under
// a name made from what sets the export apart, and is removed once no run is pending. If that folder cannot be written,
// the error says so and the state is kept in memory.
func OpenScratchState(identity ...any) (_ *State, unkept, err error) {
	dir, unkept := os.UserCacheDir()
	path := filepath.Join(dir, "lakesink", "export-"+digestOf(identity...)+".json")
	if unkept == nil {
		unkept = errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path+".lock", nil, 0o600))
	}
	if unkept != nil {
		path = ""
	}
	s, err := OpenState(path)
	if err == nil {
		s.scratch = unkept == nil
	}
	return s, unkept, err
}

func (s *State) read() error {
	text, err := os.ReadFile(s.path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(text) == 0 { // as mktemp makes it; a save never leaves it so
		return nil
	} else if err != nil {
		return err
	}
	var file stateFile
	if err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &file); file.Format <= stateFormat && err != nil {
		return err
	}
	if err := checkFormat(file.Format); err != nil {
		return err
	}
	for name, p := range file.Tables {
		if err := p.check(); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		s.tables[name] = p
	}
	return nil
}

// Close lets another export have the file.
func (s *State) Close() {
	if s.scratch && !slices.ContainsFunc(slices.Collect(maps.Values(s.tables)), func(p Position) bool { return p.Pending != nil }) {
		_, _ = os.Remove(s.path), os.Remove(s.lock.Path()) // what is left does no harm
	}
	if s.lock != nil {
		_ = s.lock.Unlock() // the lock ends with the process too
	}
}

// Names returns the tables that have a position.
func (s *State) Names() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.tables))
}

func (s *State) load(_ context.Context, r *run) (Position, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tables[r.spec.Name()], nil
}

func (s *State) release(*run) {}

func (s *State) save(_ context.Context, name string, p Position) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	tables := maps.Clone(s.tables)
	if tables[name] = p; s.path != "" {
		err := writeWhole(s.path, func(w io.Writer) error { return writeJSON(w, stateFile{stateFormat, tables}) })
		if err != nil {
			return fmt.Errorf("save the state: %w", err)
		}
	}
	s.tables = tables
	return nil
}

func writeJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}
