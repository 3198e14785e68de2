package lakehouse

import (
	"context"
	"hash/maphash"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/lakesink/lakesink/testenv/internal/sqltree"
)

// Kind is a kind of object that holds others.
type Kind string

// The kinds of container.
const (
	Catalog Kind = "CATALOG"
	Schema  Kind = "SCHEMA"
	Volume  Kind = "VOLUME"
)

type container struct {
	kind Kind
	name Name
}

// Lakehouse is a workspace's catalogs, tables and files. It is safe for concurrent use.
type Lakehouse struct {
	engine    Engine
	dir       string
	locations map[string]string

	mu         sync.RWMutex
	containers map[container]bool
	tables     map[Name]*Table

	// Changes to one object take turns. Names share a fixed number of locks, so
	// that memory stays flat however many tables come and go.
	seed  maphash.Seed
	locks [256]sync.Mutex
}

// New makes the catalogs main and hive_metastore. Files are kept under dir.
// Locations maps the prefix of an external location to the URL that serves it.
func New(ctx context.Context, engine Engine, dir string, locations map[string]string) (*Lakehouse, error) {
	l := &Lakehouse{
		engine: engine, dir: dir, locations: locations, seed: maphash.MakeSeed(),
		containers: map[container]bool{}, tables: map[Name]*Table{},
	}
	for _, name := range []Name{"main", "hive_metastore"} {
		if err := l.Create(ctx, Catalog, name); err != nil {
			return nil, err
		}
	}
	return l, os.MkdirAll(filepath.Join(dir, "dbfs"), 0o750)
}

// Has reports whether a catalog, schema or volume exists.
func (l *Lakehouse) Has(kind Kind, name Name) bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.containers[container{kind, name}]
}

// List returns the catalogs, schemas or volumes in parent, in order.
func (l *Lakehouse) List(kind Kind, parent Name) []Name {
	l.mu.RLock()
	defer l.mu.RUnlock()
	var names []Name
	for c := range l.containers {
		if c.kind == kind && c.name.Parent() == parent {
			names = append(names, c.name)
		}
	}
	slices.Sort(names)
	return names
}

// Table returns a table or view, or nil.
func (l *Lakehouse) Table(name Name) *Table {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.tables[name]
}

// Tables returns the tables and views of a schema, in order.
func (l *Lakehouse) Tables(schema Name) []*Table {
	l.mu.RLock()
	defer l.mu.RUnlock()
	tables := slices.DeleteFunc(slices.Collect(maps.Values(l.tables)), func(t *Table) bool { return t.Name.Parent() != schema })
	slices.SortFunc(tables, func(a, b *Table) int { return strings.Compare(string(a.Name), string(b.Name)) })
	return tables
}

// Create makes a catalog, schema or volume, unless it exists.
func (l *Lakehouse) Create(ctx context.Context, kind Kind, name Name) error {
	if err := l.checkParent(name); err != nil {
		return err
	}
	var err error
	unlock := l.lock(name)
	switch {
	case l.Has(kind, name):
	case kind == Schema:
		_, err = l.engine.Run(ctx, sqltree.Join("CREATE SCHEMA IF NOT EXISTS", name.Physical()))
	case kind == Volume && !name.InUnityCatalog():
		err = sqltree.Errorf("UC_COMMAND_NOT_SUPPORTED", "A volume must be in Unity Catalog, and %s is not.", name)
	case kind == Volume:
		err = os.MkdirAll(l.volumeDir(name), 0o750)
	}
	unlock()
	if err != nil {
		return err
	}
	l.mu.Lock()
	l.containers[container{kind, name}] = true
	l.mu.Unlock()
	if kind == Catalog {
		return l.Create(ctx, Schema, name+".default")
	}
	return nil
}

func (l *Lakehouse) checkParent(name Name) error {
	parts := name.Parts()
	if len(parts) > 1 && !l.Has(Catalog, Name(parts[0])) {
		return notFound(Catalog, Name(parts[0]))
	}
	if len(parts) > 2 && !l.Has(Schema, name.Parent()) {
		return notFound(Schema, name.Parent())
	}
	return nil
}

func notFound(kind Kind, name Name) error {
	class := map[Kind]string{Catalog: "NO_SUCH_CATALOG_EXCEPTION", Schema: "SCHEMA_NOT_FOUND", Volume: "UC_VOLUME_NOT_FOUND"}[kind]
	return sqltree.Errorf(class, "The %s %s cannot be found.", strings.ToLower(string(kind)), sqltree.Name(name.Parts()...))
}

func tableNotFound(name Name) error {
	return sqltree.Errorf("TABLE_OR_VIEW_NOT_FOUND", "The table or view %s cannot be found.", sqltree.Name(name.Parts()...))
}

func (l *Lakehouse) put(t *Table) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tables[t.Name] = t
}

func (l *Lakehouse) lock(name Name) (unlock func()) {
	m := &l.locks[maphash.Comparable(l.seed, name)%uint64(len(l.locks))]
	m.Lock()
	return m.Unlock
}

// NewName checks and joins the parts of a name, by Unity Catalog's rules.
func NewName(parts ...string) (Name, error) {
	for _, part := range parts {
		forbidden := func(r rune) bool { return r == '.' || r == ' ' || r == '/' || unicode.IsControl(r) }
		if part == "" || utf8.RuneCountInString(part) > 255 || strings.ContainsFunc(part, forbidden) {
			return "", sqltree.Errorf("INVALID_PARAMETER_VALUE",
				"%q is not a valid name: it must have 1 to 255 characters and no spaces, periods, forward slashes or control characters.", part)
		}
	}
	return Name(strings.ToLower(strings.Join(parts, "."))), nil
}
