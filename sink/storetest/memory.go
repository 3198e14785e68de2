package storetest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"sync"

	"github.com/lakesink/lakesink/internal/catalog"
	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink"
	"github.com/lakesink/lakesink/sink/batch"
)

// Memory is a sink.Backend that keeps its tables in memory, for the tests of what is built on a Store. It passes the suite.
type Memory struct {
	// Before, if set, is called before each call that changes a table, and its error is that call's. After is called when
	// the change has been made. Both are given the call's name: Alter, Apply and so on.
	Before, After func(call string) error
	// Hooks is the statements that RunHook has been given.
	Hooks []string

	mu     sync.Mutex
	tables map[catalog.Name]*memoryTable
	staged map[string]bool
	keys   map[string]keyFile
}

type memoryTable struct {
	catalog.Table
	rows    []row
	history []sink.Commit // oldest first
}

// row has no entry for NULL.
type row map[string]string

type keyFile struct {
	after string
	keys  []string
}

// NewMemory returns a backend with no tables.
func NewMemory() *Memory {
	return &Memory{tables: map[catalog.Name]*memoryTable{}, staged: map[string]bool{}, keys: map[string]keyFile{}}
}

func (*Memory) Verify(context.Context) error { return nil }
func (*Memory) Delay(context.Context) string { return "" }
func (*Memory) Limits() batch.Limits         { return batch.Limits{} }
func (*Memory) Close()                       {}

func (m *Memory) Store(topic *batch.Topic, _ string, _ *sink.Report) sink.Store {
	return memoryStore{m, topic}
}

// Read is for a Harness.
func (m *Memory) Read(_ context.Context, name catalog.Name, columns []string) (rows [][]*string, _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, r := range m.tables[name].rows {
		cells := make([]*string, len(columns))
		for i, column := range columns {
			if value, ok := r[column]; ok {
				cells[i] = &value
			}
		}
		rows = append(rows, cells)
	}
	return rows, nil
}

// Delete is for a Harness.
func (m *Memory) Delete(_ context.Context, name catalog.Name, id int) error {
	return m.commit("Delete", "DELETE", name, func(t *memoryTable) error {
		t.rows = slices.DeleteFunc(t.rows, func(r row) bool { return r["id"] == fmt.Sprint(id) })
		return nil
	})
}

// Duplicate is for a Harness.
func (m *Memory) Duplicate(_ context.Context, name catalog.Name) error {
	return m.commit("Duplicate", "WRITE", name, func(t *memoryTable) error {
		for _, r := range t.rows {
			t.rows = append(t.rows, maps.Clone(r))
		}
		return nil
	})
}

// Drop removes a table, as another writer might.
func (m *Memory) Drop(name catalog.Name) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.tables, name)
}

// Files returns how many are staged, key files included.
func (m *Memory) Files() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.staged) + len(m.keys)
}

func (m *Memory) commit(call, operation string, name catalog.Name, change func(*memoryTable) error) error {
	if m.Before != nil {
		if err := m.Before(call); err != nil {
			return err
		}
	}
	err := m.with(name, func(t *memoryTable) error {
		err := change(t)
		if err == nil {
			t.history = append(t.history, sink.Commit{Version: int64(len(t.history)), Operation: operation})
		}
		return err
	})
	if err == nil && m.After != nil {
		return m.After(call)
	}
	return err
}

func (m *Memory) with(name catalog.Name, use func(*memoryTable) error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.tables[name] == nil {
		return batch.WithKind(errors.New("there is no table "+name.String()), sink.ErrTableChanged, batch.ErrStale)
	}
	return use(m.tables[name])
}

type memoryStore struct {
	memory *Memory
	topic  *batch.Topic
}

func (s memoryStore) Describe(_ context.Context, name catalog.Name) (found *catalog.Table, _ error) {
	_ = s.memory.with(name, func(t *memoryTable) error { // there may be none
		found = new(t.Table)
		found.Properties, found.Columns = maps.Clone(t.Properties), slices.Clone(t.Columns)
		return nil
	})
	return found, nil
}

func (memoryStore) CanWatch() bool { return true }

func (s memoryStore) Find(context.Context) ([]catalog.Name, error) {
	s.memory.mu.Lock()
	defer s.memory.mu.Unlock()
	if s.topic.NamesBySource() {
		return slices.Collect(maps.Keys(s.memory.tables)), nil
	}
	name, err := s.topic.TableName(&schema.Source{})
	return []catalog.Name{name}, err
}

func (s memoryStore) History(_ context.Context, name catalog.Name, limit int) (commits []sink.Commit, _ error) {
	err := s.memory.with(name, func(t *memoryTable) error {
		commits = slices.Clone(t.history[max(0, len(t.history)-limit):])
		return nil
	})
	slices.Reverse(commits)
	return commits, err
}

var looksHashed = regexp.MustCompile(`^[0-9a-f]{64}$`)

func isExposed(r row, x batch.Exposure) bool {
	value, ok := r[x.Column.Name]
	return ok && (!x.SkipHashes || !looksHashed.MatchString(value))
}

func (s memoryStore) HasRows(_ context.Context, name catalog.Name, filter sink.Filter) (some bool, _ error) {
	err := s.memory.with(name, func(t *memoryTable) error {
		some = slices.ContainsFunc(t.rows, func(r row) bool {
			return (!filter.Live || isLive(s.topic, r)) && (filter.Exposed == nil || isExposed(r, *filter.Exposed)) &&
				(filter.Unfit == nil || isUnfit(r, *filter.Unfit))
		})
		return nil
	})
	return some, err
}

func (s memoryStore) Alter(_ context.Context, name catalog.Name, ddl batch.DDL) error {
	if len(s.Explain(name, ddl)) == 0 {
		return nil
	}
	m := s.memory
	m.mu.Lock()
	if ddl.Create != nil && m.tables[name] == nil {
		described := catalog.Table{
			ID: batch.NewID(), Type: "MANAGED", Format: "DELTA", Properties: map[string]string{}, PrimaryKey: ddl.PrimaryKey,
		}
		m.tables[name] = &memoryTable{Table: described}
	}
	m.mu.Unlock()
	return m.commit("Alter", "ALTER", name, func(t *memoryTable) error {
		maps.Copy(t.Properties, ddl.Set)
		if ddl.Fence {
			t.Properties[catalog.PropFence] = batch.NewID()
		}
		maps.DeleteFunc(t.Properties, func(key, _ string) bool { return slices.Contains(ddl.Unset, key) })
		for _, c := range ddl.Rename {
			t.rename(c.From, c.To)
		}
		for _, c := range slices.Concat(ddl.Create, ddl.Add, ddl.Widen) {
			if i := slices.IndexFunc(t.Columns, func(o catalog.Column) bool { return o.Name == c.Name }); i >= 0 {
				t.Columns[i].Type = c.Type.String()
			} else {
				t.Columns = append(t.Columns, catalog.Column{Name: c.Name, Type: c.Type.String(), Nullable: !c.Required})
			}
		}
		for i := 0; i < len(t.rows) && ddl.NullToFalse != ""; i++ {
			t.rows[i][ddl.NullToFalse] = cmp.Or(t.rows[i][ddl.NullToFalse], "false")
		}
		t.constrain(ddl)
		return nil
	})
}

func (memoryStore) Explain(_ catalog.Name, d batch.DDL) []string {
	columns := len(d.Create) + len(d.Add) + len(d.Widen) + len(d.Rename) + len(d.Relax) + len(d.Require) + len(d.PrimaryKey)
	if columns+len(d.Set)+len(d.Unset)+len(d.NullToFalse) == 0 && !d.Fence && !d.DropKey && d.ClusterBy == nil {
		return nil
	}
	return []string{fmt.Sprintf("%+v", d)}
}

func (s memoryStore) Hide(_ context.Context, name catalog.Name, x batch.Exposure) error {
	return s.memory.commit("Hide", "UPDATE", name, func(t *memoryTable) error {
		for _, r := range t.rows {
			switch column := x.Column.Name; {
			case !isExposed(r, x):
			case x.Hash != nil:
				r[column] = string(x.Hash(nil, []byte(r[column])))
			default:
				r.set(x.Column, x.Value)
			}
		}
		return nil
	})
}

func (s memoryStore) Optimize(_ context.Context, name catalog.Name) error {
	return s.memory.commit("Optimize", "OPTIMIZE", name, func(*memoryTable) error { return nil })
}

func (s memoryStore) RunHook(_ context.Context, _ catalog.Name, sql string) error {
	s.memory.Hooks = append(s.memory.Hooks, sql)
	return nil
}

func (s memoryStore) Load(part *batch.Part) sink.Load {
	return &memoryLoad{memory: s.memory, Part: part}
}

func (s memoryStore) Reset(_ context.Context, keep []string) error {
	m := s.memory
	m.mu.Lock()
	defer m.mu.Unlock()
	kept := map[string]keyFile{}
	for _, id := range keep {
		for file, ok := m.keys[id]; ok; file, ok = m.keys[id] {
			kept[id], id = file, file.after
		}
	}
	m.staged, m.keys = map[string]bool{}, kept
	return nil
}

func (s memoryStore) DeleteKeys(_ context.Context, id string) error {
	m := s.memory
	m.mu.Lock()
	defer m.mu.Unlock()
	for file, ok := m.keys[id]; ok; file, ok = m.keys[id] {
		delete(m.keys, id)
		id = file.after
	}
	return nil
}
