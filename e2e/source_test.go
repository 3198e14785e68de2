package e2e

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lakesink/lakesink/internal/server"
	"github.com/lakesink/lakesink/internal/testing/debezium"
	"github.com/lakesink/lakesink/processor"
	"github.com/lakesink/lakesink/testenv/workspace"
)

type row = debezium.Row

const unchanged = debezium.Unchanged

// source creates the topic of a made-up table in the schema public.
func (f *fixture) source(name string, partitions int32, columns string) *debezium.Table {
	f.Helper()
	return f.sourceAt("db.public."+name, partitions, columns)
}

func (f *fixture) sourceAt(topic string, partitions int32, columns string) *debezium.Table {
	f.Helper()
	t := debezium.NewTable(f.prefix+topic, partitions, columns)
	f.createTopics(map[string]int32{t.Topic: partitions})
	return t
}

// send produces what the tables have emitted.
func (f *fixture) send(tables ...*debezium.Table) {
	f.Helper()
	for _, t := range tables {
		f.produce(t.Take()...)
	}
}

// sync sends what the tables have emitted, applies it, and returns the log.
func (f *fixture) sync(config string, tables ...*debezium.Table) string {
	f.Helper()
	f.send(tables...)
	return f.runOnce(config)
}

// stops is sync for a topic that must stop, with all these words in its message.
func (f *fixture) stops(config string, t *debezium.Table, words ...string) string {
	f.Helper()
	f.send(t)
	output := f.start("run", "-c", config, "--once").expectExit(1)
	_, message, _ := strings.Cut(output, "\nlakesink: ")
	f.mentions(message, words...)
	return output
}

// marks is sync for a table that must end incomplete, for a reason with all these words.
func (f *fixture) marks(config string, t *debezium.Table, words ...string) string {
	f.Helper()
	output := f.stops(config, t, append(words, " is incomplete: ")...)
	if strings.Contains(output, "msg=stopped") {
		f.Fatalf("the topic stopped:\n%s", output)
	}
	return output
}

// causes returns those for which one of the fixture's tables is marked, in order.
func (f *fixture) causes(table string) (causes []string) {
	f.Helper()
	for _, property := range f.query("SHOW TBLPROPERTIES " + f.table(table)) {
		if rest, ok := strings.CutPrefix(property, "lakesink.incomplete."); ok {
			causes = append(causes, strings.Fields(rest)[0])
		}
	}
	slices.Sort(causes)
	return causes
}

func (f *fixture) expectCauses(table string, want ...string) {
	f.Helper()
	if got := f.causes(table); !slices.Equal(got, want) {
		f.Fatalf("%s is marked for %q, not for %q", table, got, want)
	}
}

func (f *fixture) mentions(text string, words ...string) {
	f.Helper()
	f.must(mentions(text, words...))
}

func mentions(text string, words ...string) error {
	for _, word := range words {
		if !strings.Contains(text, word) {
			return fmt.Errorf("%q is not in:\n%s", word, text)
		}
	}
	return nil
}

// sql runs statements in which $name stands for the fixture's table of that name.
func (f *fixture) sql(statements ...string) {
	f.Helper()
	f.query("CREATE SCHEMA IF NOT EXISTS main." + f.name)
	for _, sql := range statements {
		f.query(f.expand(sql))
	}
}

var tableMark = regexp.MustCompile(`\$([a-z_0-9]+)`)

func (f *fixture) expand(sql string) string { return tableMark.ReplaceAllString(sql, f.table("$1")) }

// has returns nil if a query, which may use $name, gives these rows in any order.
func (f *fixture) has(sql string, want ...string) error {
	rows, err := env.Workspace.Query(f.Context(), f.expand(sql))
	if err != nil {
		return err
	}
	var got []string
	for _, cells := range rows {
		texts := slices.Repeat([]string{"NULL"}, len(cells))
		for i, cell := range cells {
			if cell != nil {
				texts[i] = *cell
			}
		}
		got = append(got, strings.Join(texts, " | "))
	}
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		return fmt.Errorf("%s\n got: %q\nwant: %q", sql, got, want)
	}
	return nil
}

func (f *fixture) expect(sql string, want ...string) {
	f.Helper()
	f.must(f.has(sql, want...))
}

func (f *fixture) await(sql string, want ...string) {
	f.Helper()
	f.eventually(func() error { return f.has(sql, want...) })
}

// statements returns those that the fixture's connector has sent with the given text in them.
func (f *fixture) statements(text string) []string {
	return slices.DeleteFunc(env.Workspace.Statements(), func(sql string) bool { return !f.sent(sql) || !strings.Contains(sql, text) })
}

func (f *fixture) sent(sql string) bool { return strings.Contains(sql, "connector="+f.name+" ") }

func (f *fixture) stagedFiles() []string {
	return slices.DeleteFunc(env.Workspace.Files(), func(path string) bool { return !strings.Contains(path, "/t-"+f.prefix) })
}

// onMerge calls hook with each of the connector's statements that have the given text and change rows, and with
// its number from 1. The test must not be parallel.
func (f *fixture) onMerge(text string, hook func(n int, st *workspace.Statement)) {
	var mu sync.Mutex
	n := 0
	env.Workspace.OnStatement(func(st *workspace.Statement) {
		if f.sent(st.SQL) && strings.Contains(st.SQL, "MERGE INTO") && strings.Contains(st.SQL, text) {
			mu.Lock()
			n++
			nth := n
			mu.Unlock()
			hook(nth, st)
		}
	})
	f.Cleanup(func() { env.Workspace.OnStatement(nil) })
}

func (f *fixture) kafka(opts ...kgo.Opt) *kgo.Client {
	f.Helper()
	client, err := kgo.NewClient(append(opts, kgo.SeedBrokers(env.Brokers...))...)
	f.must(err)
	f.Cleanup(client.Close)
	return client
}

func (f *fixture) admin() *kadm.Client { return kadm.NewClient(f.kafka()) }

// committed returns the sum of the connector's committed offsets in a topic.
func (f *fixture) committed(topic string) (sum int64) {
	f.Helper()
	offsets, err := f.admin().FetchOffsets(f.Context(), "connect-"+f.name)
	if !errors.Is(err, kerr.GroupIDNotFound) {
		f.must(err)
	}
	for _, o := range offsets[topic] {
		sum += max(0, o.At)
	}
	return sum
}

func (f *fixture) awaitCommitted(topic string, sum int64) {
	f.Helper()
	f.eventually(func() error {
		if got := f.committed(topic); got != sum {
			return fmt.Errorf("%d records of %s are committed, not %d", got, topic, sum)
		}
		return nil
	})
}

// setOffsets commits offsets for a group, as Kafka's own tools would.
func (f *fixture) setOffsets(group, topic string, byPartition ...int64) {
	f.Helper()
	var offsets kadm.Offsets
	for partition, at := range byPartition {
		offsets.AddOffset(topic, int32(partition), at, -1)
	}
	f.must(f.admin().CommitAllOffsets(f.Context(), group, offsets))
}

var listening = regexp.MustCompile(`msg=listening url=(\S+)`)

func (p *process) url() string {
	p.f.Helper()
	p.f.eventually(func() error { return mentions(p.output(), "msg=listening") })
	return listening.FindStringSubmatch(p.output())[1]
}

// status returns a topic's status, with the connector's error if the topic has none.
func (p *process) status(topic string) processor.TopicStatus {
	p.f.Helper()
	status, err := server.Client{URL: p.url()}.Status(p.f.Context())
	p.f.must(err)
	for _, t := range status.Connectors[0].Topics {
		if t.Topic == topic {
			if t.Error == "" {
				t.Error = status.Connectors[0].Error
			}
			return t.TopicStatus
		}
	}
	return processor.TopicStatus{}
}

// awaitState waits until a topic is in a state, with these words in its error.
func (p *process) awaitState(topic string, state processor.State, words ...string) {
	p.f.Helper()
	p.f.eventually(func() error {
		if s := p.status(topic); s.State != state || mentions(s.Error, words...) != nil {
			return fmt.Errorf("%s is %+v, not %s with %q", topic, s, state, words)
		}
		return nil
	})
}

// awaitIncomplete waits until a topic's tables are marked, with these words. With none, it waits until they are not.
func (p *process) awaitIncomplete(topic string, words ...string) {
	p.f.Helper()
	p.f.eventually(func() error {
		if s := p.status(topic); (s.Incomplete == "") != (len(words) == 0) || mentions(s.Incomplete, words...) != nil {
			return fmt.Errorf("%s is %+v, not marked with %q", topic, s, words)
		}
		return nil
	})
}

// quickSession makes the group notice a dead worker soon.
func quickSession(more settings) settings {
	return merged(settings{"consumer.override.session.timeout.ms": 2000, "flush.interval": "100ms"}, more)
}
