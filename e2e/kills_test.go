//go:build real

package e2e

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/lakesink/lakesink/internal/testing/debezium"
	"github.com/lakesink/lakesink/processor"
	"github.com/lakesink/lakesink/testenv/workspace"
)

func TestTwoWorkersUnderKillsAndFreezes(t *testing.T) {
	t.Parallel()
	survive(t, 8, 1)
}

// survive runs two workers on real Kafka while the source changes, and kills or freezes one after another.
// Statements are slow, so that many outlive their workers. They run on DuckDB, which lets the tables be checked
// after every commit.
func survive(t *testing.T, kills int, seed uint64) {
	f := newFixture(t)
	random := rand.New(rand.NewPCG(seed, 0))
	ws, err := workspace.Start(workspace.Options{Dir: t.TempDir()})
	f.must(err)
	t.Cleanup(func() { _ = ws.Close() })
	config := f.config(quickSession(settings{
		"databricks.host": ws.URL, "databricks.token": ws.Token, "databricks.warehouse.id": ws.WarehouseID,
		"consumer.override.session.timeout.ms": 1500, "overrides": "h", "overrides.h.topics": ".*history", "overrides.h.table.mode": "history",
	}))
	tables := map[string]*churn{}
	for _, name := range []string{"mirror", "history"} {
		tables[f.table(name)] = newChurn(f, ws, name, random.Uint64())
	}
	ws.OnCommit(func(table string) {
		if err := tables[table].check(false); err != nil {
			t.Error(err)
		}
	})
	var statements sync.WaitGroup
	ws.OnStatement(func(st *workspace.Statement) {
		if !strings.Contains(st.SQL, "MERGE INTO") {
			return
		}
		st.IgnoreCancel()
		[]func(){st.HoldQueued, st.HoldRunning}[rand.N(2)]()
		statements.Go(func() {
			// One in six is so slow that it would land after the next owner's.
			time.Sleep(time.Duration([]int{100, 200, 300, 400, 500, 4000}[rand.N(6)]) * time.Millisecond)
			_ = st.Release()
		})
	})

	workers := []*process{f.start("run", "-c", config), f.start("run", "-c", config)}
	change := func(d time.Duration) {
		for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
			for _, name := range slices.Sorted(maps.Keys(tables)) {
				tables[name].change(5)
			}
		}
	}
	freezes := 0
	for killed := 0; killed < kills && !t.Failed(); {
		i := random.IntN(2)
		// A worker that has no topic would be killed for nothing.
		f.eventually(func() error {
			change(100 * time.Millisecond)
			for _, c := range tables {
				if status := workers[i].status(c.source.Topic); status.State == processor.Stopped {
					t.Fatal(status.Error)
				} else if status.State != processor.Unassigned {
					return nil
				}
			}
			return fmt.Errorf("worker %d has no topic", i)
		})
		change(time.Duration(random.IntN(1500)) * time.Millisecond)
		if (killed+freezes)%5 == 2 {
			workers[i].signal(syscall.SIGSTOP)
			change(time.Duration(1000+random.IntN(3000)) * time.Millisecond)
			workers[i].signal(syscall.SIGCONT)
			freezes++
			continue
		}
		workers[i].kill()
		workers[i] = f.start("run", "-c", config)
		killed++
	}

	settled := func() error {
		for _, c := range tables {
			if err := c.check(true); err != nil {
				return err
			}
		}
		return nil
	}
	f.eventually(settled)
	for _, w := range workers {
		w.stop()
	}
	statements.Wait()
	f.must(settled())
	fences := len(slices.DeleteFunc(ws.Statements(), func(sql string) bool { return !strings.Contains(sql, "lakesink.fence") }))
	if fences == 0 {
		t.Error("no kill fell during a write")
	}
	for name, c := range tables {
		t.Logf("%s: %d changes, right after each of %d commits", name, c.versions, c.checks)
	}
	t.Logf("seed %d: %d kills, %d freezes, %d fences", seed, kills, freezes, fences)
}

// churn is a small table that keeps changing, and every state that its keys have had.
type churn struct {
	f      *fixture
	ws     *workspace.Server
	query  string
	source *debezium.Table
	random *rand.Rand

	mu               sync.Mutex
	timeline         [][]string // by key: "version doc", or empty for no row
	reached          []int
	versions, checks int
}

func newChurn(f *fixture, ws *workspace.Server, name string, seed uint64) *churn {
	const keys = 40
	c := &churn{
		f: f, ws: ws, query: "SELECT id, version, doc FROM " + f.table(name), source: f.source(name, 3, "id int32, version int32, doc string?"),
		random: rand.New(rand.NewPCG(seed, 0)), timeline: make([][]string, keys), reached: make([]int, keys),
	}
	if name == "history" {
		c.query += " WHERE _valid_to IS NULL"
	}
	for id := range c.timeline {
		c.timeline[id] = []string{""}
	}
	return c
}

func (c *churn) change(n int) {
	c.mu.Lock()
	c.source.Now = time.Now()
	for range n {
		id, other := c.random.IntN(len(c.timeline)), c.random.IntN(len(c.timeline))
		_, doc, exists := strings.Cut(c.timeline[id][len(c.timeline[id])-1], " ")
		c.versions++
		set := func(id int, doc string) { c.timeline[id] = append(c.timeline[id], fmt.Sprint(c.versions, " ", doc)) }
		switch kind := c.random.IntN(40); {
		case !exists:
			doc = fmt.Sprint("doc-", c.versions)
			set(id, doc)
			c.source.Insert(id, c.versions, doc)
		case kind < 8:
			c.timeline[id] = append(c.timeline[id], "")
			c.source.Delete(id)
		case kind < 12 && c.timeline[other][len(c.timeline[other])-1] == "":
			c.timeline[id] = append(c.timeline[id], "")
			set(other, doc)
			c.source.Move(row{id}, row{other, c.versions, unchanged})
		default:
			set(id, doc)
			c.source.Update(id, c.versions, unchanged)
		}
	}
	c.mu.Unlock()
	c.f.send(c.source)
}

// check wants each key in a state that it has had, and not before the one that it was last seen in.
func (c *churn) check(final bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	rows, err := c.ws.Query(context.Background(), c.query)
	if err != nil {
		return err
	}
	states := make([]string, len(c.timeline))
	for _, r := range rows {
		id, _ := strconv.Atoi(*r[0])
		if r[2] == nil || states[id] != "" {
			return fmt.Errorf("%s: key %d has lost its doc, or has two rows", c.query, id)
		}
		states[id] = *r[1] + " " + *r[2]
	}
	for id, timeline := range c.timeline {
		ahead := slices.Index(timeline[c.reached[id]:], states[id])
		if ahead < 0 || final && states[id] != timeline[len(timeline)-1] {
			return fmt.Errorf("%s: key %d is %q, which does not follow from %q", c.query, id, states[id], timeline[c.reached[id]:])
		}
		c.reached[id] += ahead
	}
	if !final {
		c.checks++
	}
	return nil
}
