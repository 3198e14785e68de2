package diff

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lakesink/lakesink/internal/backoff"
	"github.com/lakesink/lakesink/internal/catalog"
	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/internal/origin/fingerprint"
	"github.com/lakesink/lakesink/internal/policy"
	"github.com/lakesink/lakesink/processor"
	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink/batch"
)

type (
	event = batch.Event
	// topicProgress is a topic's offsets, and how far its connector has applied it.
	topicProgress = processor.Progress
	// projector turns an event into a row of the target, by the connector's rules.
	projector func(context.Context, *event) (batch.Projection, error)
)

// rowOrKey projects an event. If the table would reject its row, it returns the key alone, as of a delete.
func (project projector) rowOrKey(ctx context.Context, e *event) (p batch.Projection, rejected bool, err error) {
	p, err = project(ctx, e)
	rejected = errors.Is(err, batch.ErrBadRecord)
	if rejected && e.Op != schema.Delete && e.Op != schema.Truncate {
		asDelete := *e
		asDelete.Op = schema.Delete
		p, err = project(ctx, &asDelete)
	}
	return p, rejected, err
}

// link is the path from one source table, through a topic, to a target.
type link struct {
	connector *config.Connector
	settings  *policy.Topic // as they were written
	topic     *policy.Topic // as they hold for the table, whose source may have renamed columns
	audit     *processor.Audit
	first     *topicProgress // before anything was read
	firstAt   time.Time

	table     databricks.Name
	origin    schema.Source
	shared    bool              // other sources feed the table too
	onlyTable bool              // its topic has no other
	key       []string          // by the table's names
	fixed     map[string][]byte // key columns, in lower case, that have one value in all rows of the origin

	keyless    bool
	remembered []string                 // the source's columns as the table last saw them, if it has one source
	catalog    *fingerprint.Fingerprint // or nil
}

// constantFields are the added fields that have one value in all rows of a source table.
var constantFields = []string{"source.name", "source.db", "source.schema", "source.table", "topic", "static"}

// through returns the link that a row has taken.
func (l link) through(origin schema.Source, row batch.Projection) *link {
	l.origin, l.table, l.fixed = origin, databricks.Name(row.Table), map[string][]byte{}
	for _, i := range row.Key {
		name := row.Columns[i].Name
		l.key = append(l.key, name)
		constant := strings.HasPrefix(name, "__dbz__") || slices.ContainsFunc(l.topic.Columns.Added, func(a policy.Added) bool {
			return strings.EqualFold(a.Column, name) && slices.Contains(constantFields, a.Field)
		})
		if constant && row.Cells[i].State == schema.Present {
			l.fixed[strings.ToLower(name)] = append([]byte{}, row.Cells[i].Value...)
		}
	}
	return &l
}

// notFedBy says why a source is not the table that a link begins at, if it is not.
func (l *link) notFedBy(source *relation) string {
	sourceName := l.sourceName()
	switch {
	case source.isQuery:
		return fmt.Sprintf("topic %s fills the target from %s, and a query may hold any rows", l.topic.Name, joinName(sourceName...))
	case source.lake != nil && source.lake.Properties[catalog.PropTopic] != "":
		return fmt.Sprintf("%s is itself a copy that lakesink fills", source.name)
	}
	// PostgreSQL tells names apart by their case, and its events name the database beside the schema.
	same := strings.EqualFold
	if source.columns[0].engine == "postgres" && l.origin.Name != "" {
		same = func(a, b string) bool { return a == b }
		if l.origin.Database != "" && l.origin.Schema != "" {
			sourceName = append([]string{l.origin.Database}, sourceName...)
		}
	}
	for i := 1; i <= min(len(sourceName), len(source.parts)); i++ {
		if !same(sourceName[len(sourceName)-i], source.parts[len(source.parts)-i]) {
			return fmt.Sprintf("topic %s fills the target from %s, and not from %s", l.topic.Name, joinName(sourceName...), source.name)
		}
	}
	return ""
}

// sourceName returns the name of the source's table, after that of its schema if that is known. MySQL has databases where
// the others have schemas. Records that do not name their table leave only the topic's name to go by.
func (l *link) sourceName() []string {
	if l.origin.Table == "" {
		words := strings.Split(l.topic.Name, ".")
		return words[max(0, len(words)-2):]
	}
	if within := cmp.Or(l.origin.Schema, l.origin.Database); within != "" {
		return []string{within, l.origin.Table}
	}
	return []string{l.origin.Table}
}

// waitLimit returns how long to wait for changes that are on their way.
func (l *link) waitLimit(o *Options) time.Duration {
	return cmp.Or(o.Wait, 2*l.topic.FlushInterval+time.Minute)
}

// await returns the topic's progress once it has reached some offsets, no worker runs it, or the deadline has passed.
func (l *link) await(ctx context.Context, goal []int64, deadline time.Time) (*topicProgress, error) {
	for {
		now, err := l.audit.Progress(ctx)
		if err != nil || unapplied(now.Applied, goal) == 0 || !now.Running || time.Now().After(deadline) {
			return now, err
		}
		if !backoff.Sleep(ctx, progressPoll) {
			return nil, ctx.Err()
		}
	}
}

// unapplied returns how many records lie between the applied offsets and a goal.
func unapplied(applied, goal []int64) (n int64) {
	for i, end := range goal {
		if i < len(applied) {
			end -= applied[i]
		}
		n += max(0, end)
	}
	return n
}

// adds reports whether a column is one of those that the connector adds to each row.
func (l *link) adds(column string) bool {
	return slices.ContainsFunc(l.topic.Columns.Added, func(a policy.Added) bool { return strings.EqualFold(a.Column, column) })
}

// modeFills reports whether a column is one of those that the connector's mode adds.
func (l *link) modeFills(name string) bool {
	if l.keyless && hasName(batch.KeylessColumns(l.topic), name) {
		return true
	}
	switch names := l.topic.Columns; l.topic.Mode {
	case policy.SoftDelete:
		return hasName([]string{names.Deleted, names.OpTime}, name)
	case policy.History:
		return hasName([]string{names.ValidFrom, names.ValidTo, names.TopicID, names.Partition, names.Offset}, name)
	default:
		return false
	}
}

// applies reports whether the connector applies all these operations.
func (l *link) applies(operations ...string) bool {
	return !slices.ContainsFunc(operations, func(op string) bool { return !slices.Contains(l.topic.Operations, op) })
}
