// Package registry is an in-memory schema registry that speaks Confluent's REST API.
//
// It stores schemas as text and checks no compatibility. To register a schema under a given id, add "id" to the
// usual request, as Confluent's import mode does:
//
//	POST /subjects/{subject}/versions  {"schema": "...", "id": 7}
package registry

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"sync"
)

// Schema is a schema as the API carries it.
type Schema struct {
	Text       string      `json:"schema"`
	Type       string      `json:"schemaType,omitempty"` // JSON or PROTOBUF; empty means Avro
	References []Reference `json:"references,omitempty"`
}

// Reference names another schema that a Schema uses.
type Reference struct {
	Name    string `json:"name"`
	Subject string `json:"subject"`
	Version int    `json:"version"`
}

// GUID returns the identifier that header framing carries, which depends on the schema alone.
func (s Schema) GUID() [16]byte {
	sum := sha256.Sum256(fmt.Append(nil, s))
	return [16]byte(sum[:16])
}

func (s Schema) guidText() string {
	g := s.GUID()
	return fmt.Sprintf("%x-%x-%x-%x-%x", g[:4], g[4:6], g[6:8], g[8:10], g[10:])
}

// Registry is an http.Handler. It is safe for concurrent use.
type Registry struct {
	mux *http.ServeMux

	mu       sync.Mutex
	schemas  map[int]Schema
	ids      map[string]int   // by GUID
	subjects map[string][]int // the id of each version
	lastID   int
}

// New returns an empty registry.
func New() *Registry {
	r := &Registry{mux: http.NewServeMux(), schemas: map[int]Schema{}, ids: map[string]int{}, subjects: map[string][]int{}}
	r.route("GET /schemas/ids/{id}", r.byID)
	r.route("GET /schemas/guids/{guid}", r.byGUID)
	r.route("GET /subjects", r.listSubjects)
	r.route("POST /subjects/{subject}", r.lookUp)
	r.route("GET /subjects/{subject}/versions", r.listVersions)
	r.route("POST /subjects/{subject}/versions", r.post)
	r.route("GET /subjects/{subject}/versions/{version}", r.byVersion)
	return r
}

func (r *Registry) ServeHTTP(w http.ResponseWriter, req *http.Request) { r.mux.ServeHTTP(w, req) }

// Register adds s to a subject and returns its id. If id is not 0 the schema gets that id, which no other may have.
func (r *Registry) Register(subject string, id int, s Schema) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.register(subject, id, s)
}

func (r *Registry) register(subject string, id int, s Schema) (int, error) {
	guid := s.guidText()
	if id == 0 {
		id = r.ids[guid]
	}
	if id == 0 {
		id = r.lastID + 1
	}
	if old, taken := r.schemas[id]; taken && old.GUID() != s.GUID() {
		return 0, fmt.Errorf("id %d already belongs to another schema", id)
	}
	r.schemas[id], r.ids[guid], r.lastID = s, id, max(r.lastID, id)
	if !slices.Contains(r.subjects[subject], id) {
		r.subjects[subject] = append(r.subjects[subject], id)
	}
	return id, nil
}

// refusal is an error as the API sends it. The first three digits of its code are the HTTP status.
type refusal struct {
	Code    int    `json:"error_code"`
	Message string `json:"message"`
}

var (
	noSubject = refusal{40401, "Subject not found"}
	noVersion = refusal{40402, "Version not found"}
	noSchema  = refusal{40403, "Schema not found"}
	badSchema = refusal{42201, "Invalid schema"}
)

// version is a schema with its place in a subject.
type version struct {
	Subject string `json:"subject,omitempty"`
	Version int    `json:"version,omitempty"`
	ID      int    `json:"id"`
	Schema
}

func (r *Registry) route(pattern string, answer func(*http.Request) any) {
	r.mux.HandleFunc(pattern, func(w http.ResponseWriter, req *http.Request) {
		r.mu.Lock()
		body := answer(req)
		r.mu.Unlock()
		w.Header().Set("Content-Type", "application/vnd.schemaregistry.v1+json")
		if refused, ok := body.(refusal); ok {
			w.WriteHeader(refused.Code / 100)
		}
		_ = json.NewEncoder(w).Encode(body) // fails only if the client has gone
	})
}

func (r *Registry) byID(req *http.Request) any {
	id, err := strconv.Atoi(req.PathValue("id"))
	if s, ok := r.schemas[id]; ok && err == nil {
		return s
	}
	return noSchema
}

func (r *Registry) byGUID(req *http.Request) any {
	if id, ok := r.ids[req.PathValue("guid")]; ok {
		return r.schemas[id]
	}
	return noSchema
}

func (r *Registry) listSubjects(*http.Request) any {
	return append([]string{}, slices.Sorted(maps.Keys(r.subjects))...)
}

func (r *Registry) listVersions(req *http.Request) any {
	var versions []int
	for i := range r.subjects[req.PathValue("subject")] {
		versions = append(versions, i+1)
	}
	if versions == nil {
		return noSubject
	}
	return versions
}

func (r *Registry) byVersion(req *http.Request) any {
	subject, name := req.PathValue("subject"), req.PathValue("version")
	ids := r.subjects[subject]
	if ids == nil {
		return noSubject
	}
	if name == "latest" || name == "-1" {
		name = strconv.Itoa(len(ids))
	}
	n, err := strconv.Atoi(name)
	if err != nil || n < 1 || n > len(ids) {
		return noVersion
	}
	return version{subject, n, ids[n-1], r.schemas[ids[n-1]]}
}

func (r *Registry) lookUp(req *http.Request) any {
	posted, ok := readVersion(req)
	if !ok {
		return badSchema
	}
	subject := req.PathValue("subject")
	if r.subjects[subject] == nil {
		return noSubject
	}
	for i, id := range r.subjects[subject] {
		if r.schemas[id].GUID() == posted.GUID() {
			return version{subject, i + 1, id, r.schemas[id]}
		}
	}
	return noSchema
}

func (r *Registry) post(req *http.Request) any {
	posted, ok := readVersion(req)
	if !ok {
		return badSchema
	}
	id, err := r.register(req.PathValue("subject"), posted.ID, posted.Schema)
	if err != nil {
		return refusal{42205, err.Error()}
	}
	return map[string]int{"id": id}
}

func readVersion(req *http.Request) (v version, ok bool) {
	err := json.NewDecoder(req.Body).Decode(&v)
	if v.Type == "AVRO" {
		v.Type = ""
	}
	return v, err == nil && v.Text != ""
}
