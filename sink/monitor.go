package sink

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/internal/mark"
)

// Monitor keeps a topic's tables honest between and around its writes: it stores, reports and clears their marks,
// and notices what others do to them. It belongs to the applying side of its Feed.
type Monitor struct {
	feed *Feed
	Memory
	// surveyed is what Survey has read, until Start has used it.
	surveyed map[databricks.Name]*databricks.Table
}

// Memory is what a Monitor needs to have stored with the offsets. Its JSON is stored data.
type Memory struct {
	Table       string `json:"table,omitempty"`   // a digest of the Delta table's id, if the topic has one table
	HistoryRead int64  `json:"history,omitempty"` // when the history was last read, in seconds since 1970
}

// Monitor returns the feed's Monitor.
func (f *Feed) Monitor() *Monitor { return &f.monitor }

// Standing is what a topic's tables say of themselves.
type Standing struct {
	Exists  bool      // there is a table for the topic
	Written bool      // and this topic has written to it
	Marks   mark.List // of all that it has written to
}

// Survey reads the topic's tables, and reports their marks. It changes nothing.
func (m *Monitor) Survey(ctx context.Context) (Standing, error) {
	var s Standing
	tables, err := m.find(ctx)
	if e, ok := errors.AsType[*databricks.Error](err); ok && e.Kind == databricks.Refused && e.Status != http.StatusUnauthorized && m.feed.lastWrite.IsZero() {
		return s, nil // a topic that has no rows needs no right to its table, and one that has will say so
	}
	m.surveyed = tables
	for name, table := range tables {
		s.Exists = true
		if property(table, propTopic) == m.feed.topic.Name && kafkaID(property(table, propTopicID)) == kafkaID(m.feed.opts.TopicID) {
			s.Written = true
		}
		if m.feeds(table) {
			s.Marks = append(s.Marks, m.refresh(name, table).marks...)
		}
	}
	return s, classify(err)
}

// find returns the tables that the topic's name leads to. If that depends on the events, it is those that it has written.
func (m *Monitor) find(ctx context.Context) (map[databricks.Name]*databricks.Table, error) {
	names, err := m.candidates(ctx)
	if err != nil {
		return nil, err
	}
	tables := map[databricks.Name]*databricks.Table{}
	for _, name := range names {
		table, err := m.feed.sink.client.Table(ctx, name)
		if err != nil {
			return nil, err
		}
		if table != nil && (!m.feed.topic.NamesBySource() || property(table, propTopic) == m.feed.topic.Name) {
			tables[name] = table
		}
	}
	return tables, nil
}

var sourcePlaceholder = regexp.MustCompile(`\\\{source\\\.\w+\\\}`)

func (m *Monitor) candidates(ctx context.Context) ([]databricks.Name, error) {
	client, target := m.feed.sink.client, m.feed.topic.Target
	// matching returns the names that a part of the target can stand for.
	matching := func(part string, list func() ([]databricks.Listed, error)) ([]string, error) {
		if !strings.Contains(part, "{") {
			return []string{part}, nil
		}
		pattern := regexp.MustCompile("^" + sourcePlaceholder.ReplaceAllString(regexp.QuoteMeta(part), ".+") + "$")
		listed, err := list()
		if databricks.NotFound(err) {
			return nil, nil
		}
		var names []string
		for _, l := range listed {
			if pattern.MatchString(l.Name) {
				names = append(names, l.Name)
			}
		}
		return names, err
	}
	names := slices.Collect(maps.Keys(m.feed.tables))
	if databricks.InHiveMetastore(target[0]) && m.feed.topic.NamesBySource() {
		return names, nil // it has no listing, so its tables are known as their events come
	}
	catalogs, err := matching(target[0], func() ([]databricks.Listed, error) { return client.Catalog.Catalogs(ctx) })
	for _, catalog := range catalogs {
		schemas, schemasErr := matching(target[1], func() ([]databricks.Listed, error) { return client.Catalog.Schemas(ctx, catalog) })
		for _, schema := range schemas {
			tables, tablesErr := matching(target[2], func() ([]databricks.Listed, error) { return client.Catalog.Tables(ctx, catalog, schema) })
			for _, table := range tables {
				if name := (databricks.Name{Catalog: catalog, Schema: schema, Table: table}); !slices.Contains(names, name) {
					names = append(names, name)
				}
			}
			err = cmp.Or(err, tablesErr)
		}
		err = cmp.Or(err, schemasErr)
	}
	return names, err
}

// feeds reports whether the table has rows of this topic, or may have.
func (m *Monitor) feeds(table *databricks.Table) bool {
	f, first := m.feed, property(table, propTopic)
	return first == f.topic.Name || first != "" && f.topic.Shareable || f.wrote()
}

// refresh takes the marks from a table that has just been read.
func (m *Monitor) refresh(name databricks.Name, table *databricks.Table) *tableState {
	state := m.feed.state(name)
	state.exists, state.marks = true, mark.Read(table.Properties)
	m.report(name, state.marks)
	return state
}

func (m *Monitor) report(name databricks.Name, marks mark.List) {
	if report := m.feed.opts.Marks; report != nil {
		report(name.String(), marks)
	}
}

// Start follows Begin. It looks for what happened to the tables while the topic had no owner, and hides the stored
// values that a new rule covers.
func (m *Monitor) Start(ctx context.Context, stored Memory) error {
	f := m.feed
	if m.Memory = cmp.Or(m.Memory, stored); f.wrote() {
		f.state(databricks.Name{Catalog: f.topic.Target[0], Schema: f.topic.Target[1], Table: f.topic.Target[2]}).exists = true
	}
	return m.each(ctx, func(name databricks.Name, table *databricks.Table) error {
		if state := f.state(name); state.historyRead.IsZero() && !f.opts.Unsure && !f.topic.NamesBySource() {
			state.historyRead = time.Unix(stored.HistoryRead, 0)
		}
		if err := m.watch(ctx, name, table); err != nil || property(table, propTopic) != f.topic.Name {
			return err
		}
		return hider{f, name, table}.run(ctx)
	})
}

// Watch looks at the tables again. It sends no statement unless it finds a reason to mark one. It fails only if the
// topic must stop.
func (m *Monitor) Watch(ctx context.Context) error {
	if databricks.InHiveMetastore(m.feed.topic.Target[0]) {
		return nil // reading a table there would keep the warehouse awake
	}
	err := m.each(ctx, func(name databricks.Name, table *databricks.Table) error { return m.watch(ctx, name, table) })
	switch {
	case databricks.KindOf(err) == databricks.Refused:
		m.feed.opts.Warn("watch", "the tables cannot be watched for changes by others: "+err.Error())
	case err == nil:
		m.feed.opts.Warn("watch", "")
	case databricks.KindOf(err) == 0 && ctx.Err() == nil:
		return err
	}
	return nil
}

func (m *Monitor) watch(ctx context.Context, name databricks.Name, table *databricks.Table) error {
	f := m.feed
	if table == nil {
		m.report(name, mark.List{droppedReason()})
		return nil
	}
	if err := f.checkOwner(name, table); err != nil {
		return err
	}
	err := m.mark(ctx, name, append(m.inspect(name, table), inspector{f}.sourceDropped(ctx, name, table)...)...)
	if err == nil {
		m.remember(table)
	}
	return err
}

// each visits the tables that the topic is known to feed, as they are now, with the turn to write. A missing one is nil.
func (m *Monitor) each(ctx context.Context, visit func(databricks.Name, *databricks.Table) error) error {
	surveyed := m.surveyed
	m.surveyed = nil
	for name, state := range m.feed.tables {
		if !state.exists {
			continue
		}
		unlock, err := m.feed.sink.lock(ctx, name)
		if err != nil {
			return err
		}
		table := surveyed[name]
		if table == nil {
			table, err = m.feed.sink.client.Table(ctx, name)
		}
		if err == nil {
			err = visit(name, table)
		}
		if unlock(); err != nil {
			return classify(err)
		}
	}
	return nil
}

func droppedReason() mark.Reason {
	return mark.New(mark.Replaced, nil, "the table was missing although the topic had been applied, so it lacks the earlier rows")
}

// inspect takes the marks from a table that has just been read, and returns one more if it is not the table that was written.
func (m *Monitor) inspect(name databricks.Name, table *databricks.Table) mark.List {
	f := m.feed
	written := f.state(name).ready != nil || f.wrote()
	state := m.refresh(name, table)
	known := slices.ContainsFunc(slices.Collect(maps.Keys(table.Properties)), func(key string) bool { return strings.HasPrefix(key, "lakesink.") })
	if !written || known && (m.Table == "" || m.Table == idOfTable(table)) {
		return nil
	}
	state.ready = nil
	return mark.List{mark.New(mark.Replaced, nil, "the table is not the one that the topic was applied to, so it may lack the earlier rows")}
}

func (m *Monitor) remember(table *databricks.Table) {
	if !m.feed.topic.NamesBySource() {
		m.Table = idOfTable(table)
	}
}

func idOfTable(table *databricks.Table) string {
	return fmt.Sprintf("%.6x", sha256.Sum256([]byte(table.ID)))
}

// Mark gives reasons to every table that the topic is known to feed.
func (m *Monitor) Mark(ctx context.Context, reasons ...mark.Reason) error {
	if !m.some(func(marks mark.List) bool { return len(marks.Changes(reasons...)) > 0 }) {
		return nil
	}
	return m.each(ctx, func(name databricks.Name, table *databricks.Table) error {
		if table == nil {
			return nil
		}
		m.refresh(name, table)
		return m.mark(ctx, name, reasons...)
	})
}

func (m *Monitor) some(holds func(mark.List) bool) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(m.feed.tables)), func(s *tableState) bool { return s.exists && holds(s.marks) })
}

func (m *Monitor) mark(ctx context.Context, name databricks.Name, reasons ...mark.Reason) error {
	reasons = withRemedy(m.feed.topic.Mode, reasons)
	err := m.feed.setProperties(ctx, name, m.feed.state(name).marks.Changes(reasons...))
	if err == nil {
		m.marked(name, reasons...)
	}
	return err
}

// withRemedy returns the reasons with a way out that suits the mode.
func withRemedy(mode config.Mode, reasons []mark.Reason) []mark.Reason {
	if mode != config.Append {
		return reasons
	}
	reasons = slices.Clone(reasons)
	for i, r := range reasons {
		if r.Cause != mark.DeadLetters {
			reasons[i].Remedy = "run lakesink mark-complete once the table's readers know, as no repair can put events right"
		}
	}
	return reasons
}

// marked takes note of reasons that the table has been given.
func (m *Monitor) marked(name databricks.Name, reasons ...mark.Reason) {
	state := m.feed.state(name)
	state.marks = state.marks.With(reasons...)
	m.report(name, state.marks)
}

// Clear withdraws one cause from every table that the topic is known to feed.
func (m *Monitor) Clear(ctx context.Context, cause mark.Cause) error {
	if !m.some(func(marks mark.List) bool { return marks.Has(cause) }) {
		return nil
	}
	return m.each(ctx, func(name databricks.Name, table *databricks.Table) error {
		if table == nil {
			return nil
		}
		m.refresh(name, table)
		return m.clear(ctx, name, func(c mark.Cause) bool { return c == cause })
	})
}

func (m *Monitor) clear(ctx context.Context, name databricks.Name, clears func(mark.Cause) bool) error {
	f, state := m.feed, m.feed.state(name)
	var keys []string
	for _, r := range state.marks {
		if clears(r.Cause) {
			keys = append(keys, databricks.Quote(r.Cause.Property()))
		}
	}
	if len(keys) == 0 {
		return nil
	}
	if _, err := f.exec(ctx, name, fmt.Sprintf("ALTER TABLE %s UNSET TBLPROPERTIES IF EXISTS (%s)", name.SQL(), commas(keys))); err != nil {
		return err
	}
	state.marks = slices.DeleteFunc(slices.Clone(state.marks), func(r mark.Reason) bool { return clears(r.Cause) })
	m.report(name, state.marks)
	return nil
}

// Complete withdraws every doubt about the topic's tables, including any that their past would still give rise to.
// wrote says that the topic has been applied to some table. It reports whether there is one now.
func (m *Monitor) Complete(ctx context.Context, wrote bool) (exists bool, err error) {
	if wrote {
		m.feed.lastWrite = time.Now()
	}
	if _, err := m.Survey(ctx); err != nil {
		return false, err
	}
	err = m.each(ctx, func(name databricks.Name, table *databricks.Table) error {
		if table == nil {
			return nil
		}
		exists = true
		m.refresh(name, table)
		m.remember(table)
		if err := (inspector{m.feed}).verify(ctx, name, table, 0, nil); err != nil {
			return err
		}
		return m.clear(ctx, name, func(mark.Cause) bool { return true })
	})
	return exists, err
}

// Accept records that an operator has chosen to go on from a stop. Call Survey first.
func (m *Monitor) Accept(ctx context.Context, stop *Stop) error {
	f, reason := m.feed, stop.Reason
	reason.Accepted = true
	switch {
	case stop.Table == databricks.Name{}:
		return m.Mark(ctx, reason)
	case reason.Cause == "":
		return classify(f.setProperties(ctx, stop.Table, map[string]string{propOwner: f.sink.owner(), propConnector: f.sink.connector.Name}))
	}
	err := m.mark(ctx, stop.Table, reason)
	if databricks.KindOf(err) == databricks.StaleSchema {
		return errors.New("the table has changed since the topic stopped; retry the topic")
	}
	return classify(err)
}
