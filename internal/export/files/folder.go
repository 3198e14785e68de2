// Package files exports tables to a folder or a stream, and keeps positions in a state file.
package files

import (
	"cmp"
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

	"github.com/lakesink/lakesink/internal/export"
	"github.com/lakesink/lakesink/internal/rows"
)

// Readers of folders skip names that begin with a dot or an underscore.
const (
	// StateName is the state file in a folder of exports, unless another is named.
	StateName   = ".lakesink-state.json"
	successName = "_SUCCESS"
)

var (
	fullFile    = regexp.MustCompile(`^\d{8}T\d{9}Z-full-(?:([0-9a-f]{16})-)?\d+\.(parquet|csv|jsonl)$`)
	partialFile = regexp.MustCompile(`^\.\d{8}T\d{9}Z-[\w-]+\.\w+\.tmp$`)
)

// Folder is the destination that writes each part as a file, in a subfolder for each table. A part that comes again
// replaces its file.
type Folder struct {
	Dir   string // absolute
	Style rows.Style
}

// Target implements export.Destination.
func (f Folder) Target(export.Spec) export.Target {
	return export.Target{ID: fmt.Sprint(f.Dir, f.Style)}
}

// Open implements export.Destination.
func (f Folder) Open(t *export.Table) export.Writer {
	owner := export.Digest(t.Host, t.Selection())
	return &folderWriter{dir: filepath.Join(f.Dir, t.Spec.Name()), style: f.Style, owner: owner, reset: t.Reset}
}

type folderWriter struct {
	dir   string
	style rows.Style
	owner string // is in the names of a full export's files, which only the same export may replace
	reset bool
	plan  export.Plan
}

// prefix sorts runs by time, so no name is ever used for other rows.
func (w *folderWriter) prefix() string {
	return strings.Replace(w.plan.Began.Format("20060102T150405.000Z"), ".", "", 1) + "-" + w.plan.Kind + "-"
}

// Begin removes half-written files. It stops a full export that would have to delete another's files, or mix with them.
func (w *folderWriter) Begin(_ context.Context, plan export.Plan) error {
	w.plan = plan
	if err := os.MkdirAll(w.dir, 0o777); err != nil {
		return err
	}
	if err := syncDir(filepath.Dir(w.dir)); err != nil {
		return err
	}
	entries, err := os.ReadDir(w.dir)
	for _, entry := range entries {
		if full, same := w.ofFullExport(entry.Name()); full && !same && plan.Kind == export.KindFull && !w.reset {
			return fmt.Errorf("%s holds a full export with another filter, columns, query, format or workspace, such as %s: "+
				"give this one another folder in --to, or add --reset to replace those files", w.dir, entry.Name())
		}
	}
	return cmp.Or(err, w.remove(partialFile.MatchString))
}

// ofFullExport says whether a file is of a full export, and whether that was this one. For a name that has no owner,
// the format decides.
func (w *folderWriter) ofFullExport(name string) (full, same bool) {
	m := fullFile.FindStringSubmatch(name)
	return m != nil, m != nil && (m[1] == "" || m[1] == w.owner) && m[2] == string(w.style.Format)
}

func (w *folderWriter) remove(unwanted func(name string) bool) error {
	entries, err := os.ReadDir(w.dir)
	for _, entry := range entries {
		if unwanted(entry.Name()) {
			err = errors.Join(err, os.Remove(filepath.Join(w.dir, entry.Name())))
		}
	}
	return err
}

func (w *folderWriter) Write(_ context.Context, part export.Part) error {
	if wholeTable := w.plan.Whole() && w.plan.Parts() == 1; part.Count == 0 && !wholeTable {
		return nil // only an empty table gets an empty file, for its columns
	}
	if err := os.Remove(filepath.Join(w.dir, successName)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	prefix := w.prefix()
	if w.plan.Kind == export.KindFull {
		prefix += w.owner + "-"
	}
	return writeWhole(filepath.Join(w.dir, fmt.Sprintf("%s%05d.%s", prefix, part.Index, w.style.Format)), func(file io.Writer) error {
		out := rows.NewWriter(file, part.Columns, w.style)
		if err := part.CopyTo(out); err != nil {
			return err
		}
		return out.Close()
	})
}

// Finish lets a full export replace its earlier runs, and says that the folder is whole.
func (w *folderWriter) Finish(_ context.Context, plan export.Plan) error {
	summary := struct {
		Began     time.Time `json:"began"`
		Kind      string    `json:"kind"`
		Version   *int64    `json:"version,omitempty"`
		Watermark *string   `json:"watermark,omitempty"`
		Rows      int64     `json:"rows"`
		Files     []string  `json:"files"`
	}{plan.Began, plan.Kind, plan.Version, plan.Watermark, plan.Rows, []string{}}
	err := w.remove(func(name string) bool {
		own := strings.HasPrefix(name, w.prefix())
		if own {
			summary.Files = append(summary.Files, name)
		}
		full, same := w.ofFullExport(name)
		return !own && plan.Kind == export.KindFull && (same || full && w.reset)
	})
	if err != nil {
		return err
	}
	return writeJSON(filepath.Join(w.dir, successName), summary)
}

func (*folderWriter) Close() {}

// writeWhole returns once the file is durable under its name. Until then the name has what it had.
func writeWhole(path string, fill func(io.Writer) error) error {
	dir, name := filepath.Split(path)
	partial := filepath.Join(dir, "."+name+".tmp")
	file, err := os.Create(partial)
	if err != nil {
		return err
	}
	err = fill(file)
	if err == nil {
		err = file.Sync()
	}
	err = errors.Join(err, file.Close())
	if err == nil {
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
