package workspace

import (
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"
	"path/filepath"
)

// fileEndpoint gets the request's path in the volume, and on the local disk.
type fileEndpoint func(w http.ResponseWriter, r *http.Request, remote, local string) (any, error)

func (s *Server) routeFiles() {
	route := func(pattern, privilege string, e fileEndpoint) {
		s.handle(pattern+"/{path...}", func(w http.ResponseWriter, r *http.Request) (any, error) {
			remote := "/" + r.PathValue("path")
			volume, local, err := s.lake.VolumePath(remote)
			if err != nil {
				return nil, err
			}
			if err := s.authorize(privilege, volume); err != nil {
				return nil, err
			}
			body, err := e(w, r, remote, local)
			if errors.Is(err, fs.ErrNotExist) {
				err = refuse(http.StatusNotFound, "NOT_FOUND", "The file or directory being accessed is not found.")
			}
			return body, err
		})
	}
	route("PUT /api/2.0/fs/files", "WRITE_VOLUME", s.upload)
	route("GET /api/2.0/fs/files", "READ_VOLUME", download)
	route("DELETE /api/2.0/fs/files", "WRITE_VOLUME", func(w http.ResponseWriter, _ *http.Request, _, local string) (any, error) {
		return noContent(w, remove(local, false))
	})
	route("PUT /api/2.0/fs/directories", "WRITE_VOLUME", func(w http.ResponseWriter, _ *http.Request, _, local string) (any, error) {
		return noContent(w, os.MkdirAll(local, 0o750))
	})
	route("GET /api/2.0/fs/directories", "READ_VOLUME", listDirectory)
	route("DELETE /api/2.0/fs/directories", "WRITE_VOLUME", func(w http.ResponseWriter, _ *http.Request, _, local string) (any, error) {
		return noContent(w, remove(local, true))
	})
}

// upload makes the file appear whole or not at all.
func (s *Server) upload(w http.ResponseWriter, r *http.Request, _, local string) (any, error) {
	partial, err := os.CreateTemp(s.dir, "upload")
	if err != nil {
		return nil, err
	}
	defer os.Remove(partial.Name())
	_, err = io.Copy(partial, r.Body)
	if err := errors.Join(err, partial.Close(), os.MkdirAll(filepath.Dir(local), 0o750)); err != nil {
		return nil, err
	}
	place := os.Rename
	if r.URL.Query().Get("overwrite") == "false" {
		place = os.Link
	}
	if err = place(partial.Name(), local); errors.Is(err, fs.ErrExist) {
		err = refuse(http.StatusConflict, "ALREADY_EXISTS", "The file being created already exists.")
	}
	return noContent(w, err)
}

func download(w http.ResponseWriter, r *http.Request, _, local string) (any, error) {
	file, err := os.Open(local)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || info.IsDir() {
		return nil, fs.ErrNotExist
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	http.ServeContent(w, r, "", info.ModTime(), file)
	return nil, nil
}

func remove(local string, directory bool) error {
	if info, err := os.Stat(local); err != nil || info.IsDir() != directory {
		return fs.ErrNotExist
	}
	err := os.Remove(local)
	if errors.Is(err, fs.ErrExist) {
		return refuse(http.StatusBadRequest, "BAD_REQUEST", "The directory is not empty.")
	}
	return err
}

// listInfos skips whatever is deleted while it looks.
func listInfos(local string) ([]fs.FileInfo, error) {
	entries, err := os.ReadDir(local)
	var infos []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			infos = append(infos, info)
		}
	}
	return infos, err
}

func listDirectory(_ http.ResponseWriter, r *http.Request, remote, local string) (any, error) {
	infos, err := listInfos(local)
	if err != nil {
		return nil, fs.ErrNotExist
	}
	var contents []object
	for _, info := range infos {
		entry := object{"path": path.Join(remote, info.Name()), "name": info.Name(), "is_directory": info.IsDir()}
		if info.IsDir() {
			entry["path"] = path.Join(remote, info.Name()) + "/"
		} else {
			entry["file_size"], entry["last_modified"] = info.Size(), info.ModTime().UnixMilli()
		}
		contents = append(contents, entry)
	}
	return page(r, "contents", contents, "page_size", 1000), nil
}
