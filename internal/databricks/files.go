package databricks

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strings"
)

const hintVolume = "grant USE CATALOG, USE SCHEMA, and READ VOLUME and WRITE VOLUME on the volume"

// PutFile writes a file in a volume, given its path under /Volumes, and replaces any that is there.
func (c *Client) PutFile(ctx context.Context, path string, content *io.SectionReader) error {
	r := request{op: "upload " + path, method: http.MethodPut, url: "/api/2.0/fs/files" + escapePath(path) + "?overwrite=true", body: content}
	return volumeError(c.call(ctx, r, nil))
}

// DeleteFile deletes a file in a volume. One that is missing counts as deleted.
func (c *Client) DeleteFile(ctx context.Context, path string) error {
	err := c.call(ctx, request{op: "delete " + path, method: http.MethodDelete, url: "/api/2.0/fs/files" + escapePath(path)}, nil)
	if NotFound(err) {
		return nil
	}
	return volumeError(err)
}

// ListFiles returns the names of the files directly in a directory of a volume. A missing directory is empty.
func (c *Client) ListFiles(ctx context.Context, dir string) ([]string, error) {
	type page struct {
		paged
		Contents []struct {
			Name  string `json:"name"`
			IsDir bool   `json:"is_directory"`
		} `json:"contents"`
	}
	var names []string
	err := pages(ctx, c, "list "+dir, "/api/2.0/fs/directories"+escapePath(dir), url.Values{}, func(p page) {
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
