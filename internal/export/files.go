package export

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"time"

	"github.com/lakesink/lakesink/internal/query"
	"github.com/lakesink/lakesink/internal/rows"
)

// Readers of folders pass over names that begin with a dot or an underscore.
const (
	// StateName is the state file in a folder of exports, unless another is named.
	StateName   = ".lakesink-state.json"
	successName = "_SUCCESS"
)

// Files writes each part as a file, in a folder for each table.
type Files struct {
	*State
	Dir   string // absolute
	Style rows.Style
}

func (f *Files) identity() string  { return fmt.Sprint(f.Dir, f.Style) }
func (f *Files) topic(Spec) string { return "" }
func (f *Files) ordered() bool     { return false }

func (f *Files) folder(r *run) string { return filepath.Join(f.Dir, r.spec.Name()) }

// filePrefix sorts runs by time, so no name is ever used for other rows.
func filePrefix(p *plan) string {
	return strings.Replace(p.Began.Format("20060102T150405.000Z"), ".", "", 1) + "-" + p.Kind + "-"
}

var (
	fullFile    = regexp.MustCompile(`^\d{8}T\d{9}Z-full-(?:([0-9a-f]{16})-)?\d+\.(parquet|csv|jsonl)$`)
	partialFile = regexp.MustCompile(`^\.\d{8}T\d{9}Z-[\w-]+\.\w+\.tmp$`)
)

func (f *Files) open(_ context.Context, r *run) error {
	if err := os.MkdirAll(f.folder(r), 0o777); err != nil {
		return err
	}
	if err := syncDir(f.Dir); err != nil {
		return err
	}
	if err := f.checkOwner(r); err != nil {
		return err
	}
	return f.remove(r, partialFile.MatchString)
}

// owner is in the names of a full export's files, which only the same export may replace.
func (f *Files) owner(r *run) string { return digestOf(r.client.Host(), r.selection()) }

// ofFullExport says whether a file is of a full export, and whether that was this one. A name that has no owner
// goes by its format.
func (f *Files) ofFullExport(r *run, name string) (full, same bool) {
	m := fullFile.FindStringSubmatch(name)
	return m != nil, m != nil && (m[1] == "" || m[1] == f.owner(r)) && m[2] == string(f.Style.Format)
}

// checkOwner stops a full export that would have to delete another's files, or else mix its rows with theirs.
func (f *Files) checkOwner(r *run) error {
	if r.plan.Kind != fullKind || r.opts.Reset {
		return nil
	}
	entries, err := os.ReadDir(f.folder(r))
	for _, entry := range entries {
		if full, same := f.ofFullExport(r, entry.Name()); full && !same {
			return fmt.Errorf("%s holds a full export with another filter, columns, query, format or workspace, such as %s: "+
				"give this one another folder in --to, or add --reset to replace those files", f.folder(r), entry.Name())
		}
	}
	return err
}

func (f *Files) remove(r *run, unwanted func(name string) bool) error {
	entries, err := os.ReadDir(f.folder(r))
	for _, entry := range entries {
		if unwanted(entry.Name()) {
			err = errors.Join(err, os.Remove(filepath.Join(f.folder(r), entry.Name())))
		}
	}
	return err
}

func (f *Files) write(ctx context.Context, r *run, p *part) error {
	// A table with no rows still gets a file, for its columns.
	if p.rows.Count > 0 || r.plan.whole() && r.plan.parts() == 1 {
		if err := os.Remove(filepath.Join(f.folder(r), successName)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		prefix := filePrefix(&r.plan)
		if r.plan.Kind == fullKind {
			prefix += f.owner(r) + "-"
		}
		name := fmt.Sprintf("%s%05d.%s", prefix, p.index, f.Style.Format)
		err := writeWhole(filepath.Join(f.folder(r), name), func(file io.Writer) error {
			w := rows.NewWriter(file, query.Columns(p.rows), f.Style)
			if err := r.copyRows(ctx, p, w); err != nil {
				return err
			}
			return w.Close()
		})
		if err != nil {
			return err
		}
	}
	return r.advance(ctx, p, f.save)
}

// finish lets a full export replace its earlier runs, and says that the folder is whole.
func (f *Files) finish(r *run) error {
	summary := struct {
		Began     time.Time `json:"began"`
		Kind      string    `json:"kind"`
		Version   *int64    `json:"version,omitempty"`
		Watermark *string   `json:"watermark,omitempty"`
		Rows      int64     `json:"rows"`
		Files     []string  `json:"files"`
	}{r.plan.Began, r.plan.Kind, r.plan.Version, r.plan.Watermark, r.position.Pending.Rows, []string{}}
	err := f.remove(r, func(name string) bool {
		own := strings.HasPrefix(name, filePrefix(&r.plan))
		if own {
			summary.Files = append(summary.Files, name)
		}
		full, same := f.ofFullExport(r, name)
		return !own && r.plan.Kind == fullKind && (same || full && r.opts.Reset)
	})
	if err != nil {
		return err
	}
	return writeWhole(filepath.Join(f.folder(r), successName), func(w io.Writer) error { return writeJSON(w, summary) })
}

// writeWhole returns once the file is durable under its name. Until then the name has what it had.
func writeWhole(path string, fill func(io.Writer) error) error {
	dir, name := filepath.Split(path)
	partial := filepath.Join(dir, "."+name+".tmp")
	file, err := os.Create(partial)
	if err != nil {
		return err
	}
	if err = fill(file); err == nil {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = os.Rename(partial, path)
	}
	if err != nil {
		_ = os.Remove(partial) // the first error is the one to report
		return err
	}
	return syncDir(filepath.Dir(path))
}

func syncDir(path string) error {
	if runtime.GOOS == "windows" { // which cannot
		return nil
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
