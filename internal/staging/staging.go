// Package staging keeps files where a SQL warehouse can read them: in a Unity Catalog volume, in ADLS Gen2 or in DBFS.
package staging

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/lakesink/lakesink/internal/databricks"
)

// Area is a place for staged files. Names are relative, with slashes. Its methods are safe for concurrent use,
// and their errors classify through databricks.KindOf.
type Area interface {
	// Put stores the whole of f, wherever its offset is. It creates the default volume, or the container, if that is missing.
	Put(ctx context.Context, name string, f *os.File) error
	// Delete removes a file. One that is missing counts as removed. It sends no statement.
	Delete(ctx context.Context, name string) error
	// List returns the base names of the files directly in dir. A missing dir or volume is empty. It sends no statement.
	List(ctx context.Context, dir string) ([]string, error)
	// Path returns a file's path as the warehouse reads it in parquet.`...`.
	Path(name string) string
}

// Kind is a value of the setting staging.
type Kind string

// The kinds of area.
const (
	Volume Kind = "volume"
	ADLS   Kind = "adls"
	DBFS   Kind = "dbfs"
	None   Kind = "none"
)

// Config says where files are staged.
type Config struct {
	Kind    Kind            // Volume unless set
	Catalog string          // holds the default volume
	Volume  databricks.Name // DefaultVolume(Catalog) unless set
	Dir     string          // a directory of the volume, the container or DBFS; its root, or /lakesink in DBFS, unless set
	Azure   Azure
}

// New returns the area that cfg describes, or nil for None. It sends nothing.
func New(cfg Config, client *databricks.Client) (Area, error) {
	if err := CheckDir(cfg.Dir); err != nil {
		return nil, fmt.Errorf("staging.path: %w", err)
	}
	cfg.Dir = strings.Trim(cfg.Dir, "/")
	switch cfg.Kind {
	case Volume, "":
		return newVolume(cfg, client)
	case ADLS:
		return newContainer(cfg, client)
	case DBFS:
		return directory{files: client.DBFS, scheme: "dbfs:", root: "/" + cmp.Or(cfg.Dir, "lakesink")}, nil
	case None:
		return nil, nil
	}
	return nil, fmt.Errorf("staging is %q: use volume, adls, dbfs or none", cfg.Kind)
}

// CheckDir returns an error if a warehouse could not read files under dir by their paths.
func CheckDir(dir string) error {
	if i := strings.IndexAny(dir, "*?[]{}\\`:%#"); i >= 0 {
		return fmt.Errorf("%q holds %q, which has a meaning of its own in a path that a warehouse reads", dir, dir[i])
	}
	if trimmed := strings.Trim(dir, "/"); trimmed != "" && (!fs.ValidPath(trimmed) || trimmed == ".") {
		return fmt.Errorf("%q is not a plain path: take out any empty, . or .. part", dir)
	}
	return nil
}

// directory is an Area in one of the workspace's file APIs.
type directory struct {
	files interface {
		Put(ctx context.Context, path string, content *io.SectionReader) error
		Delete(ctx context.Context, path string) error
		List(ctx context.Context, dir string) ([]string, error)
	}
	scheme, root string
}

func (d directory) Put(ctx context.Context, name string, f *os.File) error {
	content, err := whole(f)
	if err != nil {
		return err
	}
	return d.files.Put(ctx, under(d.root, name), content)
}

func (d directory) Delete(ctx context.Context, name string) error {
	return d.files.Delete(ctx, under(d.root, name))
}

func (d directory) List(ctx context.Context, dir string) ([]string, error) {
	return d.files.List(ctx, under(d.root, dir))
}

func (d directory) Path(name string) string { return d.scheme + under(d.root, name) }

// under returns the path of name in root, which it cannot leave.
func under(root, name string) string {
	return path.Join(root, path.Clean("/" + name)[1:])
}

// whole returns a reader of all of f that leaves its offset alone.
func whole(f *os.File) (*io.SectionReader, error) {
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	return io.NewSectionReader(f, 0, info.Size()), nil
}
