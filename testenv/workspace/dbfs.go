package workspace

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
)

const maxBlockBytes = 1 << 20

// dbfsRequest has the fields of every DBFS call.
type dbfsRequest struct {
	Path      string `json:"path"`
	Overwrite bool   `json:"overwrite"`
	Recursive bool   `json:"recursive"`
	Handle    int64  `json:"handle"`
	Data      []byte `json:"data"`

	http  *http.Request
	local string // the file of the path or of the handle
}

func (s *Server) routeDBFS() {
	route := func(method, call string, e func(dbfsRequest) (any, error)) {
		s.handle(method+" /api/2.0/dbfs/"+call, func(_ http.ResponseWriter, r *http.Request) (any, error) {
			req, err := s.readDBFSRequest(r)
			if err != nil {
				return nil, err
			}
			body, err := e(req)
			if errors.Is(err, fs.ErrNotExist) {
				err = refuse(http.StatusNotFound, "RESOURCE_DOES_NOT_EXIST", "No file or directory exists on path %s.", req.Path)
			}
			return body, err
		})
	}
	route("POST", "create", s.dbfsCreate)
	route("POST", "add-block", dbfsAddBlock)
	route("POST", "close", func(req dbfsRequest) (any, error) {
		s.locked(func() { delete(s.uploads, req.Handle) })
		return object{}, nil
	})
	route("POST", "mkdirs", func(req dbfsRequest) (any, error) { return object{}, os.MkdirAll(req.local, 0o750) })
	route("POST", "delete", dbfsDelete)
	route("GET", "get-status", func(req dbfsRequest) (any, error) {
		info, err := os.Stat(req.local)
		if err != nil {
			return nil, err
		}
		return dbfsStatus(req.Path, info), nil
	})
	route("GET", "list", dbfsList)
	route("GET", "read", dbfsRead)
}

func (s *Server) readDBFSRequest(r *http.Request) (dbfsRequest, error) {
	req := dbfsRequest{Path: r.URL.Query().Get("path"), http: r}
	if r.Method == http.MethodPost {
		if err := readJSON(r, &req); err != nil {
			return req, err
		}
	}
	req.Path = strings.TrimPrefix(req.Path, "dbfs:")
	switch {
	case req.Handle != 0:
		if s.locked(func() { req.local = s.uploads[req.Handle] }); req.local == "" {
			return req, refuse(http.StatusNotFound, "RESOURCE_DOES_NOT_EXIST", "The handle %d does not exist.", req.Handle)
		}
	case strings.HasPrefix(req.Path, "/"):
		req.local = s.lake.DBFSPath(req.Path)
	default:
		return req, invalid("Path must be absolute: %s", req.Path)
	}
	return req, nil
}

func (s *Server) dbfsCreate(req dbfsRequest) (any, error) {
	if info, err := os.Stat(req.local); err == nil && (!req.Overwrite || info.IsDir()) {
		return nil, refuse(http.StatusBadRequest, "RESOURCE_ALREADY_EXISTS", "A file or directory already exists at the input path %s.", req.Path)
	}
	_ = os.Remove(req.local) // a held statement keeps the file that it has read
	if err := errors.Join(os.MkdirAll(filepath.Dir(req.local), 0o750), os.WriteFile(req.local, nil, 0o600)); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastHandle++
	handle := 1<<60 + s.lastHandle // too large for a float64
	s.uploads[handle] = req.local
	return object{"handle": handle}, nil
}

func dbfsAddBlock(req dbfsRequest) (any, error) {
	if len(req.Data) > maxBlockBytes {
		return nil, refuse(http.StatusBadRequest, "MAX_BLOCK_SIZE_EXCEEDED", "The block is larger than %d bytes.", maxBlockBytes)
	}
	file, err := os.OpenFile(req.local, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return nil, err
	}
	_, err = file.Write(req.Data)
	return object{}, errors.Join(err, file.Close())
}

func dbfsDelete(req dbfsRequest) (any, error) {
	if entries, _ := os.ReadDir(req.local); len(entries) > 0 && !req.Recursive {
		return nil, refuse(http.StatusBadRequest, "IO_ERROR", "The directory %s is not empty.", req.Path)
	}
	return object{}, os.RemoveAll(req.local)
}

func dbfsStatus(remote string, info fs.FileInfo) object {
	status := object{"path": remote, "is_dir": info.IsDir(), "file_size": 0, "modification_time": info.ModTime().UnixMilli()}
	if !info.IsDir() {
		status["file_size"] = info.Size()
	}
	return status
}

func dbfsList(req dbfsRequest) (any, error) {
	if info, err := os.Stat(req.local); err == nil && !info.IsDir() {
		return object{"files": []object{dbfsStatus(req.Path, info)}}, nil
	}
	infos, err := listInfos(req.local)
	body := object{}
	var files []object
	for _, info := range infos {
		files = append(files, dbfsStatus(path.Join(req.Path, info.Name()), info))
		body["files"] = files
	}
	return body, err
}

func dbfsRead(req dbfsRequest) (any, error) {
	offset, _ := strconv.ParseInt(req.http.FormValue("offset"), 10, 64)
	length, _ := strconv.ParseInt(req.http.FormValue("length"), 10, 64)
	if length > maxBlockBytes {
		return nil, refuse(http.StatusBadRequest, "MAX_READ_SIZE_EXCEEDED", "Cannot read more than %d bytes at once.", maxBlockBytes)
	}
	file, err := os.Open(req.local)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.NewSectionReader(file, offset, cmp.Or(length, maxBlockBytes/2)))
	return object{"bytes_read": len(data), "data": data}, err
}
