package lakehouse

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/lakesink/lakesink/testenv/internal/sqltree"
)

func (l *Lakehouse) volumeDir(volume Name) string {
	return filepath.Join(l.dir, "Volumes", filepath.Join(volume.Parts()...))
}

// VolumePath returns the volume that holds /Volumes/catalog/schema/volume/...,
// and the place of that path on the local disk.
func (l *Lakehouse) VolumePath(p string) (volume Name, local string, err error) {
	parts := strings.SplitN(strings.TrimSuffix(p, "/"), "/", 6)
	if len(parts) < 5 || parts[0] != "" || parts[1] != "Volumes" || path.Clean(p) != strings.TrimSuffix(p, "/") {
		return "", "", sqltree.Errorf("INVALID_PARAMETER_VALUE", "Invalid path %q: it must be /Volumes/<catalog>/<schema>/<volume>/...", p)
	}
	if volume, err = NewName(parts[2:5]...); err != nil {
		return "", "", err
	}
	if !l.Has(Volume, volume) {
		return "", "", notFound(Volume, volume)
	}
	return volume, filepath.Join(l.volumeDir(volume), filepath.Join(parts[5:]...)), nil
}

// DBFSPath returns the place of a DBFS path on the local disk.
func (l *Lakehouse) DBFSPath(p string) string {
	return filepath.Join(l.dir, "dbfs", path.Clean("/"+strings.TrimPrefix(p, "dbfs:")))
}

// Files lists every file in volumes (/Volumes/...) and in DBFS (dbfs:/...).
func (l *Lakehouse) Files() []string {
	var paths []string
	for _, root := range [][2]string{{"Volumes", "/Volumes"}, {"dbfs", "dbfs:"}} {
		dir := filepath.Join(l.dir, root[0])
		for _, file := range filesUnder(dir) {
			paths = append(paths, root[1]+filepath.ToSlash(strings.TrimPrefix(file, dir)))
		}
	}
	return paths
}

// filesUnder skips whatever is deleted while it looks.
func filesUnder(root string) []string {
	var files []string
	_ = filepath.WalkDir(root, func(file string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files = append(files, file)
		}
		return nil
	})
	return files
}

func pathNotFound(p string) error {
	return sqltree.Errorf("PATH_NOT_FOUND", "Path does not exist: %s.", p)
}

// openPath finds the Parquet at a file, folder or pattern, and returns where
// the engine can read it.
func (j *Job) openPath(ctx context.Context, p string) (string, error) {
	if strings.Contains(p, "://") {
		return j.download(ctx, p)
	}
	pattern := j.lake.DBFSPath(p)
	if bare := strings.TrimPrefix(p, "dbfs:"); strings.HasPrefix(bare, "/Volumes/") {
		volume, local, err := j.lake.VolumePath(bare)
		if err != nil {
			return "", err
		}
		if err := j.need("READ_VOLUME", volume); err != nil {
			return "", err
		}
		pattern = local
	}

	var matches, files []string
	for _, alternative := range expandBraces(pattern) {
		found, _ := filepath.Glob(alternative) // a bad pattern matches nothing
		matches = append(matches, found...)
	}
	for _, match := range matches {
		for _, file := range filesUnder(match) {
			if first := filepath.Base(file)[0]; first != '_' && first != '.' {
				files = append(files, file)
			}
		}
	}
	switch {
	case len(matches) == 0:
		return "", pathNotFound(p)
	case len(files) == 0:
		return "", sqltree.Errorf("UNABLE_TO_INFER_SCHEMA", "Unable to infer schema for Parquet at %s. It must be specified manually.", p)
	case files[0] == pattern && j.req.Pause == nil: // a paused job must outlive its files
		return pattern, nil
	}

	dir, err := j.newFolder()
	if err != nil {
		return "", err
	}
	for i, file := range files {
		if err := os.Link(file, filepath.Join(dir, fmt.Sprintf("%d.parquet", i))); errors.Is(err, fs.ErrNotExist) {
			return "", pathNotFound(p)
		} else if err != nil {
			return "", err
		}
	}
	return dir + "/", nil
}

func expandBraces(pattern string) []string {
	before, rest, _ := strings.Cut(pattern, "{")
	choices, after, closed := strings.Cut(rest, "}")
	if !closed {
		return []string{pattern}
	}
	var patterns []string
	for choice := range strings.SplitSeq(choices, ",") {
		patterns = append(patterns, expandBraces(before+choice+after)...)
	}
	return patterns
}

// newFolder makes a folder that lasts as long as the job.
func (j *Job) newFolder() (dir string, err error) {
	if j.scratch == "" {
		if j.scratch, err = os.MkdirTemp(j.lake.dir, "job"); err != nil {
			return "", err
		}
	}
	return os.MkdirTemp(j.scratch, "input")
}

// download copies a file from the external location that covers it.
func (j *Job) download(ctx context.Context, p string) (string, error) {
	var prefix string
	for candidate := range j.lake.locations {
		if strings.HasPrefix(p, strings.TrimSuffix(candidate, "/")+"/") && len(candidate) > len(prefix) {
			prefix = candidate
		}
	}
	if prefix == "" {
		return "", sqltree.Errorf("INSUFFICIENT_PERMISSIONS", "Insufficient privileges: no external location covers %s.", p)
	}
	source, err := url.Parse(j.lake.locations[prefix])
	if err != nil {
		return "", fmt.Errorf("external location %s: %w", prefix, err)
	}
	source.Path = path.Join("/", source.Path, strings.TrimPrefix(p, prefix))
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, source.String(), nil)
	if err != nil {
		return "", err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return "", fmt.Errorf("read %s: %w", p, errors.Unwrap(err)) // without the URL, which may hold a signature
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusNotFound {
		return "", pathNotFound(p)
	} else if resp.StatusCode != http.StatusOK {
		return "", fmt.Errorf("read %s: the storage answered %s", p, resp.Status)
	}

	dir, err := j.newFolder()
	if err != nil {
		return "", err
	}
	file, err := os.Create(filepath.Join(dir, "0.parquet"))
	if err != nil {
		return "", err
	}
	_, err = io.Copy(file, resp.Body)
	return file.Name(), errors.Join(err, file.Close())
}
