package heal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lakesink/lakesink/internal/backoff"
	"github.com/lakesink/lakesink/internal/catalog"
	"github.com/lakesink/lakesink/internal/mark"
	"github.com/lakesink/lakesink/internal/policy"
	"github.com/lakesink/lakesink/internal/signals"
	"github.com/lakesink/lakesink/processor"
	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink/batch"
)

// patient is a marked table, and the topics that feed it. Those all have one owner.
type patient struct {
	connector Connector
	topic     *policy.Topic // the one that has reported the marks
	name      catalog.Name

	// These are set by examine.
	found  *catalog.Table // nil if it is not there
	marks  mark.List
	topics []string // in order
	feeds  []feed
	shared bool
}

// feed is a source table, and the topic through which it feeds a table.
type feed struct {
	topic  *policy.Topic
	source schema.Source // zero if no event names it
	table  signals.Table // without Parts if it is not known
}

func (p *patient) ward(topic string) processor.Ward {
	return processor.Ward{Controller: p.connector.Processor.Topic(topic)}
}

// rules returns what the topic's settings mean for its tables.
func (p *patient) rules() *batch.Topic { return &batch.Topic{Topic: p.topic} }

// examine reads the table, and finds what feeds it.
func (p *patient) examine(ctx context.Context) (err error) {
	ward := p.ward(p.topic.Name)
	if p.found, err = ward.Describe(ctx, p.name); err != nil {
		return err
	}
	p.marks, p.topics, p.feeds = nil, []string{p.topic.Name}, nil
	if p.found != nil {
		p.marks = mark.Read(p.found.Properties)
	}
	p.shared = p.topic.Shared || p.found.Is(catalog.PropShared)
	candidates := []string{p.topic.Name}
	if p.shared || p.topic.Shareable && !p.topic.NamesBySource() {
		candidates = append(candidates, ward.SameTable()...)
	}
	for _, topic := range candidates {
		feeds, err := p.feedsOf(ctx, topic)
		if err != nil {
			return err
		}
		if p.feeds = append(p.feeds, feeds...); len(feeds) > 0 && topic != p.topic.Name {
			p.topics = append(p.topics, topic)
		}
	}
	slices.Sort(p.topics)
	p.shared = p.shared || len(p.feeds) > 1
	return nil
}

// feedsOf reads as much of a topic as it takes to know the source tables whose rows it brings to the table.
func (p *patient) feedsOf(ctx context.Context, topic string) (feeds []feed, _ error) {
	settings, err := p.connector.Topic(topic)
	if err != nil {
		return nil, err
	}
	err = EachSource(ctx, p.connector.Processor, topic, func(source schema.Source, table signals.Table) bool {
		if name, _ := (&batch.Topic{Topic: settings}).TableName(&source); name == p.name {
			feeds = append(feeds, feed{settings, source, table})
		}
		return len(feeds) == 0 || p.shared
	})
	if len(feeds) == 0 && (topic == p.found.Property(catalog.PropTopic) || p.found == nil && topic == p.topic.Name) {
		feeds = []feed{{topic: settings, table: rememberedTable(p.found, topic)}} // its records have expired
	}
	return feeds, err
}

// EachSource visits the source tables that a topic's events name, each once, until visit returns false. Events that name
// none are taken to be of the table that the topic is named after.
func EachSource(ctx context.Context, p *processor.Processor, topic string, visit func(schema.Source, signals.Table) bool) error {
	audit, err := p.Audit(topic)
	if err != nil {
		return err
	}
	now, err := audit.Progress(ctx)
	if err != nil {
		return err
	}
	seen := map[schema.Source]bool{}
	_, err = audit.Scan(ctx, now.Starts, now.Ends, func(e *batch.Event) (bool, error) {
		if e.Op == schema.Tombstone || seen[*e.Source] {
			return true, nil
		}
		seen[*e.Source] = true
		return visit(*e.Source, signals.TableOfChange(topic, &e.Change)), nil
	})
	return err
}

// rememberedTable names a table's source by its properties, or else by its topic.
func rememberedTable(found *catalog.Table, topic string) signals.Table {
	source := found.Property(catalog.PropSource)
	if prefix := batch.SourceConnector(found); prefix != "" {
		if table, ok := signals.TableOfTopic(source, prefix); ok {
			return table
		}
	}
	if parts := strings.Split(source, "."); len(parts) == 4 {
		return signals.TableOf(schema.Source{Name: parts[0], Schema: parts[2], Table: parts[3]}, true)
	}
	table, _ := signals.TableOfTopic(topic, "")
	return table
}

// ways returns those that suit the table, and why any other that is set up does not.
func (p *patient) ways() (ways []Way, refusal error) {
	rules, owner := p.rules(), p.found.Property(catalog.PropTopic)
	switch {
	case !rules.Applies(schema.Insert) || !rules.Applies(schema.Update) || !rules.Applies(schema.Read):
		return nil, errors.New("the operations setting leaves out rows on purpose, which healing would bring in")
	case p.shared && (len(p.feeds) < 2 || owner != "" && !slices.Contains(p.topics, owner)):
		return nil, errors.New("the table has sources that this connector does not read, whose rows it cannot vouch for")
	}
	if p.topic.Heal.Source != "" && p.found != nil {
		ways = append(ways, BySource)
	}
	if p.topic.Heal.SignalTopic == "" {
		return ways, nil
	}
	if refusal = p.signalRefusal(); refusal == nil {
		ways = append(ways, BySignal)
	}
	return ways, refusal
}

func (p *patient) signalRefusal() error {
	for _, f := range p.feeds {
		switch {
		case f.topic.Heal.SignalTopic == "":
			return fmt.Errorf("topic %s feeds the table too, and has no heal.signal.topic", f.topic.Name)
		case f.table.Connector == "" || len(f.table.Parts) == 0:
			return fmt.Errorf("the records of %s do not name their source table, so Debezium cannot be asked for it; set heal.source",
				f.topic.Name)
		}
	}
	switch {
	case len(p.feeds) == 0:
		return errors.New("no record names the source table, so Debezium cannot be asked for it; set heal.source")
	case batch.IsKeyless(p.found):
		return fmt.Errorf("%w; set heal.source", signals.ErrNoKey)
	case p.found != nil && !slices.ContainsFunc(causesOf(p.marks), p.snapshotDisproves):
		return errors.New("no snapshot removes rows that are there twice; set heal.source")
	}
	return nil
}

func (p *patient) snapshotDisproves(c mark.Cause) bool {
	return c != mark.Duplicates && (c != mark.Repeats || p.topic.Mode != policy.History)
}

// catchUp returns once the table has all that its topics hold now.
func (p *patient) catchUp(ctx context.Context) error {
	for _, topic := range p.topics {
		if err := p.ward(topic).CatchUp(ctx); err != nil {
			return err
		}
	}
	return nil
}

// keepers are those of a patient's topics, by name.
type keepers map[string]*processor.Keeper

// between calls act while none of the topics writes, with the table as it is then. It waits until they are ready for that.
func (p *patient) between(ctx context.Context, act func(keepers) error) error {
	pause := backoff.Backoff{Max: 5 * time.Second}
	for {
		err := processor.ErrBusy
		if !slices.ContainsFunc(p.topics, func(topic string) bool { _, steady := p.ward(topic).Applied(); return !steady }) {
			err = p.hold(ctx, p.topics, keepers{}, act)
		}
		if !errors.Is(err, processor.ErrBusy) {
			return err
		}
		if !pause.Wait(ctx) {
			return ctx.Err()
		}
	}
}

// hold takes topics in the order of their names, so that two patients never wait for each other.
func (p *patient) hold(ctx context.Context, topics []string, held keepers, act func(keepers) error) (err error) {
	if len(topics) > 0 {
		return p.ward(topics[0]).Between(ctx, func(k *processor.Keeper) error {
			if k.Midway() {
				return processor.ErrBusy
			}
			held[topics[0]] = k
			return p.hold(ctx, topics[1:], held, act)
		})
	}
	if p.found, err = held[p.topic.Name].Describe(ctx, p.name); err != nil {
		return err
	}
	if p.marks = nil; p.found != nil {
		p.marks = mark.Read(p.found.Properties)
	}
	return act(held)
}
