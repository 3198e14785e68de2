package diff

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/processor"
	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink"
)

// The table properties by which the sink says whose a table is.
const (
	propTopic  = "lakesink.topic"
	propShared = "lakesink.shared"
)

// maxSampled is how many records are tried for one that fits its table.
const maxSampled = 1000

// link is the way from one source table, through a topic, to a target.
type link struct {
	connector *config.Connector
	topic     *config.Topic
	audit     *processor.Audit
	first     *processor.Progress // before anything was read
	firstAt   time.Time

	table  databricks.Name
	origin schema.Source
	shared bool              // other sources feed the table too
	sole   bool              // its topic has no other
	key    []string          // by the table's names
	fixed  map[string][]byte // key columns, in lower case, that have one value in all rows of the origin
}

func (r *Result) openProcessor(ctx context.Context, connector *config.Connector) (*processor.Processor, error) {
	p, err := processor.New(ctx, connector, processor.Options{SpoolDir: r.opts.SpoolDir})
	if err != nil {
		return nil, fmt.Errorf("connector %s: %w", connector.Name, err)
	}
	r.processors = append(r.processors, p)
	return p, nil
}

// writesTo reports whether a connector's workspace is the target's.
func (r *Result) writesTo(connector *config.Connector) bool {
	workspace, err := connector.Workspace.Resolve()
	if err != nil || r.opts.Target.Workspace == nil {
		return false
	}
	target := r.opts.Target.Workspace.Config()
	return workspace.Host == target.Host && workspace.WorkspaceID == target.WorkspaceID
}

// addConnector adds a comparison for each table of the one connector.
func (r *Result) addConnector(ctx context.Context) error {
	connector := r.opts.Connectors[0]
	if !r.writesTo(connector) {
		return fmt.Errorf("the target must be the workspace that connector %s writes to", connector.Name)
	}
	p, err := r.openProcessor(ctx, connector)
	if err != nil {
		return err
	}
	topics := mapped(p.Status().Topics, func(t processor.TopicStatus) string { return t.Topic })
	for _, topic := range r.opts.Topics {
		if !slices.Contains(topics, topic) {
			return fmt.Errorf("connector %s reads no topic %s; it reads %s", connector.Name, topic, cmp.Or(commas(topics), "none that exists"))
		}
	}
	for _, topic := range topics {
		if len(r.opts.Topics) > 0 && !slices.Contains(r.opts.Topics, topic) {
			continue
		}
		r.tell(Progress{Table: topic, Phase: "finding its tables"})
		links, err := r.links(ctx, p, connector, topic)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case len(links) == 0 && slices.ContainsFunc(topics, func(other string) bool { return other != topic && config.KeptByDebezium(topic, other) }):
		case errors.Is(err, errAppends), errors.Is(err, errNoTable):
			r.Skipped = append(r.Skipped, topic+": "+err.Error())
		case err != nil:
			c := r.newComparison(topic, "")
			c.report.Topic, c.report.Error = topic, err.Error()
		case len(links) == 0:
			r.Empty = append(r.Empty, topic)
		}
		for _, l := range links {
			r.newComparison(r.sourceTable(l), joinName(l.table.Catalog, l.table.Schema, l.table.Table)).attach(l)
		}
	}
	if len(r.Tables)+len(r.Skipped) == 0 && len(r.opts.Topics) == 0 {
		return fmt.Errorf("connector %s has no table to compare", connector.Name)
	}
	return nil
}

// addPair adds the comparison that the options name, with the link to its target if one of the connectors has it.
func (r *Result) addPair(ctx context.Context) error {
	c := r.newComparison(r.opts.Source.Table, r.opts.Target.Table)
	c.meter("describing", 0)
	if err := c.target.describe(ctx, r.opts.Target.Query); err != nil {
		return err
	}
	links, err := r.linksTo(ctx, c.target.relation)
	named := r.opts.Source.Table != "" || r.opts.Source.Query != ""
	if len(links) > 1 && r.opts.Source.Table != "" {
		if err := c.source.describe(ctx, ""); err != nil {
			return err
		}
		if fed := slices.DeleteFunc(slices.Clone(links), func(l *link) bool { return l.notFedBy(c.source.relation) != "" }); len(fed) > 0 {
			links = fed
		} else {
			links = links[:1] // any will do to lend its rules, and to refuse a repair
		}
	}
	switch {
	case errors.Is(err, errAppends) && named:
	case err != nil:
		return err
	case len(links) > 1:
		return fmt.Errorf("more than one source feeds %s; name one with --connector, --topic or --source-table", c.target.name)
	case len(links) == 1:
		if c.attach(links[0]); !named {
			c.source.table = r.sourceTable(links[0])
		}
	case !named || len(r.opts.Topics) > 0:
		return fmt.Errorf("no connector of the config feeds %s from that topic or source", c.target.name)
	case c.owner() != "":
		c.note("lakesink fills the target from topic %s. To compare by its connector's rules and allow for its lag, give the config with -c.", c.owner())
	}
	return nil
}

// owner returns the topic that has filled the target, if any has.
func (c *comparison) owner() string {
	if c.target.lake == nil {
		return ""
	}
	return c.target.lake.Properties[propTopic]
}

// linksTo does not go by the table's owner alone: a shared table names one of its topics, and a replaced one none.
func (r *Result) linksTo(ctx context.Context, target *relation) (found []*link, err error) {
	if target.lake == nil {
		return nil, nil
	}
	table, owner := target.lakeName, target.lake.Properties[propTopic]
	alone := owner != "" && target.lake.Properties[propShared] != "true"
	for _, connector := range r.opts.Connectors {
		if !r.writesTo(connector) || alone && len(r.opts.Topics) == 0 && !connector.Matches(owner) {
			continue
		}
		p, err := r.openProcessor(ctx, connector)
		if err != nil && owner == "" && len(r.opts.Topics) == 0 && ctx.Err() == nil {
			continue // nothing ties it to the table, and it cannot run
		}
		if err != nil {
			return nil, err
		}
		for _, status := range p.Status().Topics {
			topic := status.Topic
			settings, err := connector.Topic(topic)
			wanted := topic == owner || err == nil && settings.Target == [3]string{table.Catalog, table.Schema, table.Table}
			if len(r.opts.Topics) > 0 {
				wanted = slices.Contains(r.opts.Topics, topic)
			}
			if !wanted {
				continue
			}
			links, err := r.links(ctx, p, connector, topic)
			if err != nil && !errors.Is(err, errNoTable) {
				return nil, fmt.Errorf("topic %s: %w", topic, err)
			}
			found = append(found, slices.DeleteFunc(links, func(l *link) bool { return l.table != table })...)
		}
	}
	return found, nil
}

var (
	errAppends = errors.New("in append mode, a table has events and no current rows; name the other topics with --topic")
	errNoTable = errors.New("it has filled no table")
)

// links reads as much of a topic as it takes to know its source tables and their targets.
func (r *Result) links(ctx context.Context, p *processor.Processor, connector *config.Connector, topic string) (links []*link, err error) {
	base := link{connector: connector, firstAt: time.Now()}
	if base.topic, err = connector.Topic(topic); err != nil {
		return nil, err
	}
	if base.topic.Mode == config.Append {
		return nil, errAppends
	}
	if base.audit, err = p.Audit(topic); err != nil {
		return nil, err
	}
	if base.first, err = base.audit.Progress(ctx); err != nil {
		return nil, err
	}
	target := base.topic.Target
	many := strings.Contains(strings.Join(target[:], "."), "{source.")
	project, tried := base.audit.Projector(base.first), 0
	unreadable, err := base.audit.Scan(ctx, base.first.Starts, base.first.Ends, func(e *sink.Event) (bool, error) {
		if e.Op == schema.Tombstone || slices.ContainsFunc(links, func(l *link) bool { return l.origin == *e.Source }) {
			return true, nil
		}
		row, err := project(ctx, e)
		if tried++; errors.Is(err, sink.ErrBadRecord) || err == nil && row.Cells == nil {
			return many || tried < maxSampled, nil
		} else if err != nil {
			return false, err
		}
		l := base.through(*e.Source, row)
		links = append(links, l)
		_, err = r.inspect(ctx, l)
		many = many || l.shared
		return many, err
	})
	if err != nil {
		return nil, err
	}
	if len(links) == 0 && !many {
		// Its records have expired, so its name is all there is to go by.
		words := append([]string{""}, strings.Split(topic, ".")...)
		base.origin = schema.Source{Schema: words[len(words)-2], Table: words[len(words)-1]}
		base.table, base.key = databricks.Name{Catalog: target[0], Schema: target[1], Table: target[2]}, base.topic.Keys
		owner, err := r.inspect(ctx, &base)
		if err != nil {
			return nil, err
		}
		if owner == topic {
			links = append(links, &base)
		}
	}
	if len(links) == 0 {
		return nil, r.checkEmpty(ctx, &base, tried > 0 || unreadable > 0)
	}
	if len(links) == 1 {
		links[0].sole = true
	}
	if r.opts.Source.Kafka {
		links = onePerTable(links)
	}
	return links, nil
}

// checkEmpty returns errNoTable unless a topic that leads to no table is right to. unfit says that it has records
// which might have been rows.
func (r *Result) checkEmpty(ctx context.Context, l *link, unfit bool) error {
	switch {
	case unfit:
		return fmt.Errorf("%w, as its records cannot be read or do not fit one", errNoTable)
	case !slices.Equal(l.first.Starts, l.first.Ends):
		return nil // it has heartbeats, or the like
	case slices.Max(l.first.Starts) > 0:
		return fmt.Errorf("%w, and its records have expired", errNoTable)
	case r.opts.Source.Kafka:
		return nil
	}
	source, err := r.source.describeTable(ctx, r.sourceTable(l))
	var rows [][]string
	if err == nil {
		rows, err = textRows(ctx, r.source, "SELECT 1 FROM "+source.from+" LIMIT 1")
	}
	switch {
	case err != nil:
		return fmt.Errorf("%w, and its source cannot be read: %w", errNoTable, err)
	case len(rows) > 0:
		return fmt.Errorf("%w, though %s has rows; take a snapshot with lakesink backfill", errNoTable, source.name)
	default:
		return nil
	}
}

// through returns the link that a row has taken.
func (l link) through(origin schema.Source, row sink.Projection) *link {
	l.origin, l.table, l.fixed = origin, row.Table, map[string][]byte{}
	for _, i := range row.Key {
		name := row.Columns[i].Name
		l.key = append(l.key, name)
		constant := strings.HasPrefix(name, "__dbz__") || slices.ContainsFunc(l.topic.Columns.Added, func(a config.Added) bool {
			return strings.EqualFold(a.Column, name) && slices.Contains([]string{"source.name", "source.db", "source.schema", "source.table", "topic", "static"}, a.Field)
		})
		if constant && row.Cells[i].State == schema.Present {
			l.fixed[strings.ToLower(name)] = append([]byte{}, row.Cells[i].Value...)
		}
	}
	return &l
}

// inspect notes whether a link's table is shared, and returns the topic that first wrote to it.
func (r *Result) inspect(ctx context.Context, l *link) (owner string, err error) {
	table, err := r.opts.Target.Workspace.Table(ctx, l.table)
	if l.shared = l.topic.Shared; table != nil {
		l.shared, owner = l.shared || table.Properties[propShared] == "true", table.Properties[propTopic]
	}
	return owner, err
}

// onePerTable joins the links of one table, since a fold has the rows of all the topic's sources.
func onePerTable(links []*link) (joined []*link) {
	for _, l := range links {
		if i := slices.IndexFunc(joined, func(other *link) bool { return other.table == l.table }); i >= 0 {
			joined[i].fixed = nil
		} else {
			joined = append(joined, l)
		}
	}
	return joined
}

// sourceTable names what a link's target is compared with.
func (r *Result) sourceTable(l *link) string {
	if r.opts.Source.Kafka {
		return l.topic.Name
	}
	return joinName(l.feeder()...)
}

func (c *comparison) attach(l *link) { c.link, c.report.Topic = l, l.topic.Name }
