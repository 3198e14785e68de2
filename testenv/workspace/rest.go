package workspace

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/lakesink/lakesink/testenv/internal/lakehouse"
	"github.com/lakesink/lakesink/testenv/internal/sqltree"
)

type object = map[string]any

// endpoint returns a body to send as JSON, or nil if it has answered itself.
type endpoint func(http.ResponseWriter, *http.Request) (any, error)

// refusal is an HTTP error and its body.
type refusal struct {
	status int
	body   object
}

func (r *refusal) Error() string { return fmt.Sprint(r.status, r.body) }

// refuse takes a code that is a string or, as for a bad token, a number.
func refuse(status int, code any, format string, args ...any) error {
	return &refusal{status, object{"error_code": code, "message": fmt.Sprintf(format, args...)}}
}

func invalid(format string, args ...any) error {
	return refuse(http.StatusBadRequest, "INVALID_PARAMETER_VALUE", format, args...)
}

// handle adds an endpoint that needs a token.
func (s *Server) handle(pattern string, e endpoint) {
	s.handleOpen(pattern, func(w http.ResponseWriter, r *http.Request) (any, error) {
		if err := s.authenticate(r); err != nil {
			return nil, err
		}
		return e(w, r)
	})
}

func (s *Server) handleOpen(pattern string, e endpoint) {
	s.routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		status := http.StatusOK
		body, err := e(w, r)
		if err != nil {
			refused := asRefusal(err)
			status, body = refused.status, refused.body
		}
		if body != nil {
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(status)
			_ = json.NewEncoder(w).Encode(body) // the client may have gone
		}
	})
}

func asRefusal(err error) *refusal {
	if refused, ok := errors.AsType[*refusal](err); ok {
		return refused
	}
	status, code, message := http.StatusInternalServerError, "INTERNAL_ERROR", err.Error()
	if failure, ok := errors.AsType[*sqltree.Error](err); ok {
		switch message = failure.Message; {
		case failure.Class == "INSUFFICIENT_PERMISSIONS":
			status, code = http.StatusForbidden, "PERMISSION_DENIED"
		case strings.HasSuffix(failure.Class, "NOT_FOUND"), strings.HasPrefix(failure.Class, "NO_SUCH"):
			status, code = http.StatusNotFound, "NOT_FOUND"
		default:
			status, code = http.StatusBadRequest, "INVALID_PARAMETER_VALUE"
		}
	}
	return &refusal{status, object{"error_code": code, "message": message}}
}

func readJSON(r *http.Request, into any) error {
	if err := json.NewDecoder(r.Body).Decode(into); err != nil {
		return refuse(http.StatusBadRequest, "MALFORMED_REQUEST", "Invalid JSON given in the body of the request: %v", err)
	}
	return nil
}

func noContent(w http.ResponseWriter, err error) (any, error) {
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
	}
	return nil, err
}

// page answers with the part of items that page_token and the size parameter
// ask for. As in the real API, an empty list is left out.
func page(r *http.Request, field string, items []object, sizeParameter string, defaultSize int) object {
	size, _ := strconv.Atoi(r.FormValue(sizeParameter))
	if size <= 0 {
		size = defaultSize
	}
	start, _ := strconv.Atoi(r.FormValue("page_token"))
	start = min(max(start, 0), len(items))
	end := min(start+min(size, 1000), len(items))
	body := object{}
	if start < end {
		body[field] = items[start:end]
	}
	if end < len(items) {
		body["next_page_token"] = strconv.Itoa(end)
	}
	return body
}

func (s *Server) authorize(privilege string, on lakehouse.Name) error {
	return lakehouse.Authorize(s.currentFaults().denied, privilege, on)
}
