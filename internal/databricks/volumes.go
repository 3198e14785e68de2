package databricks

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strings"
)

const hintVolume = "grant USE CATALOG, USE SCHEMA, and READ VOLUME and WRITE VOLUME on the volume"

// Volumes reaches the files in Unity Catalog volumes.
type Volumes struct{ rest *rest }

// Put writes a file in a volume, given its path under /Volumes, and replaces any that is there.
func (v Volumes) Put(ctx context.Context, path string, content *io.SectionReader) error {
	r := request{op: "upload " + path, method: http.MethodPut, url: "/api/2.0/fs/files" + escapePath(path) +
		"?overwrite=true", body: content}
	return volumeError(v.rest.call(ctx, r, nil))
}

// Delete deletes a file in a volume. One that is missing counts as deleted.
func (v Volumes) Delete(ctx context.Context, path string) error {
	err := v.rest.call(ctx, request{op: "delete " + path, method: http.MethodDelete, url: "/api/2.0/fs/files" + escapePath(path)}, nil)
	if NotFound(err) {
		return nil
	}
	return volumeError(err)
}

// List returns the names of the files directly in a directory of a volume. A missing directory is empty.
func (v Volumes) List(ctx context.Context, dir string) ([]string, error) {
	type page struct {
		paged
		Contents []struct {
			Name  string `json:"name"`
			IsDir bool   `json:"is_directory"`
		} `json:"contents"`
	}
	var names []string
	err := pages(ctx, v.rest, "list "+dir, "/api/2.0/fs/directories"+escapePath(dir), url.Values{}, func(p page) {
		for _, entry := range p.Contents {
			if !entry.IsDir {
				names = append(names, entry.Name)
			}
		}
	})
	if NotFound(err) {
		return nil, nil
	}
	return names, volumeError(err)
}

func volumeError(err error) error {
	if errorIn(err).Status == http.StatusForbidden {
		return withHint(err, hintVolume)
	}
	return err
}

func escapePath(path string) string {
	segments := strings.Split(path, "/")
	for i, segment := range segments {
		segments[i] = url.PathEscape(segment)
	}
	return strings.Join(segments, "/")
}
