package sink

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakesink/lakesink/internal/catalog"
	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/schema"
)

// hider applies a rule that hides a column to the rows that were written before the rule.
type hider struct {
	feed  *Feed
	name  databricks.Name
	table *databricks.Table // whose properties it keeps up to date
}

// exposure is a column whose stored values a rule now hides.
type exposure struct {
	column
	how  string
	rule config.Rule
	// sure says that every value is in clear. Otherwise those that look like a hash are taken for one.
	sure bool
}

func (h hider) exposures() []exposure {
	settings, hidden, s := &h.feed.topic.Columns, storedHidden(h.table), schemaOf(h.table, h.feed.topic)
	var found []exposure
	for _, c := range s.Columns {
		stored, _, ok := storedColumn(h.table, c.Into)
		x := exposure{column: stored, how: hiddenAs(settings, c.Name), rule: settings.Rule(c.Name)}
		was := hidden[strings.ToLower(c.Into)]
		// A column that no topic is known to have filled may be the user's own, and left out for that very reason.
		foreign := s.Revision == 0 && x.rule.Name == "" && (property(h.table, propCreated) != "true" || !containsName(settings.Exclude, c.Name))
		if x.how != "" && !strings.EqualFold(x.rule.Name, c.Into) {
			x.how = hiddenNull // the values go elsewhere now
		}
		hashes := strings.HasPrefix(x.how, hiddenHash)
		if !ok || x.how == "" || x.how == was || foreign || hashes && (stored.typ.Kind != schema.String || was != "" && was != hiddenSoon) {
			continue
		}
		x.sure = was == "" && s.Revision > 0 && property(h.table, propShared) != "true"
		found = append(found, x)
	}
	return found
}

func (h hider) run(ctx context.Context) error {
	for _, x := range h.exposures() {
		if err := h.hide(ctx, x); err != nil {
			return blameless(fmt.Sprintf("hiding column %s in the rows of %s", x.name, h.name), err)
		}
	}
	if columns := h.unpurged(); len(columns) == 0 {
		h.feed.withdraw(h.name, "purge")
	} else {
		h.feed.warn(h.name, "purge", "a rule was applied to the stored values of %s. The table's earlier versions and its change data feed "+
			"still have them in clear, as do Kafka and any dead letters from before the rule. To remove them from the table's files, run "+
			"REORG TABLE %[2]s APPLY (PURGE), and VACUUM %[2]s once its retention has passed. Then unset its property %s",
			commas(columns), h.name.SQL(), propPurge)
	}
	return nil
}

// unpurged returns the columns whose clear values may be left in the table's files.
func (h hider) unpurged() (columns []string) {
	_ = json.Unmarshal([]byte(property(h.table, propPurge)), &columns) // with no such property there are none
	return columns
}

func (h hider) hide(ctx context.Context, x exposure) error {
	f := h.feed
	holds := fmt.Sprintf("t.%s IS NOT NULL", x.ident())
	if strings.HasPrefix(x.how, hiddenHash) && !x.sure {
		holds += fmt.Sprintf(" AND NOT (length(t.%s) = 64 AND regexp_replace(t.%[1]s, '[0-9a-f]', '') = '')", x.ident())
	}
	// This is a fence too: a statement under the old rules that is still running fails.
	if err := f.cancelQueued(ctx, h.name); err != nil {
		return err
	}
	if err := h.record(ctx, x, hiddenSoon, nil); err != nil {
		return err
	}
	exposed, err := f.hasRows(ctx, h.name, holds)
	if err != nil {
		return err
	}
	if !exposed {
		return h.record(ctx, x, x.how, nil)
	}
	purge := slices.Compact(slices.Sorted(slices.Values(append(h.unpurged(), x.name))))
	if err := h.record(ctx, x, hiddenSoon, map[string]string{propPurge: catalog.PropertyJSON(purge)}); err != nil {
		return err
	}
	if strings.HasPrefix(x.how, hiddenHash) {
		err = h.hash(ctx, x, holds)
	} else {
		err = h.overwrite(ctx, x, holds)
	}
	if err != nil {
		return err
	}
	return h.record(ctx, x, x.how, nil)
}

func (h hider) record(ctx context.Context, x exposure, how string, more map[string]string) error {
	hidden := storedHidden(h.table)
	hidden[strings.ToLower(x.name)] = how
	properties := map[string]string{propHidden: catalog.PropertyJSON(hidden)}
	maps.Copy(properties, more)
	err := h.feed.setProperties(ctx, h.name, properties)
	if err == nil {
		maps.Copy(h.table.Properties, properties)
	}
	return err
}

func (h hider) overwrite(ctx context.Context, x exposure, holds string) error {
	value := schema.Cell{State: schema.Null}
	if x.how == hiddenMask {
		mask, err := masker(*x.rule.Redact, x.typ)
		if err != nil {
			return err
		}
		value.State = schema.Present
		value.Value, _ = mask(nil, nil)
	}
	_, err := h.feed.exec(ctx, h.name, fmt.Sprintf("UPDATE %s AS t SET %s = %s WHERE %s", h.name.SQL(), x.ident(), cellSQL(x.typ, value), holds))
	return err
}

// hash replaces values by their hashes. The key must not reach the warehouse, so the values come here, and go back
// as pairs of a plain digest, which finds them, and the hash.
func (h hider) hash(ctx context.Context, x exposure, holds string) error {
	f := h.feed
	values, err := f.sink.client.Open(ctx, databricks.Statement{SQL: fmt.Sprintf("SELECT DISTINCT t.%s FROM %s AS t WHERE %s", x.ident(), h.name.SQL(), holds)})
	if err != nil {
		return err
	}
	pairs := h.newPairs()
	defer func() { pairs.spool.discard() }()
	hash := hasher(func(dst, value []byte) ([]byte, error) { return append(dst, value...), nil }, f.topic.Columns.HashKey)
	for batch, err := range values.Batches(ctx, nil) {
		if err != nil {
			return err
		}
		texts, ok := batch.Column(0).(array.StringLike)
		if !ok {
			return fmt.Errorf("its values came as %s", batch.Column(0).DataType())
		}
		for i := range texts.Len() {
			value := []byte(texts.Value(i))
			hashed, _ := hash(nil, value)
			digest := fmt.Appendf(nil, "%x", sha256.Sum256(value))
			if err := pairs.add(&row{cells: []schema.Cell{{State: schema.Present, Value: digest}, {State: schema.Present, Value: hashed}}}); err != nil {
				return err
			}
			if f.sink.area == nil && int(pairs.spool.count) >= f.sink.connector.LiteralRows {
				if err := h.merge(ctx, x, pairs); err != nil {
					return err
				}
				pairs.spool.discard()
				pairs = h.newPairs()
			}
		}
	}
	return h.merge(ctx, x, pairs)
}

func (h hider) newPairs() *part {
	p := &part{}
	p.mode, p.spool.dir = config.Mirror, h.feed.sink.spoolDir
	p.setLayout(&layout{columns: []column{{typ: text.Type}, {typ: text.Type}}})
	return p
}

func (h hider) merge(ctx context.Context, x exposure, pairs *part) (err error) {
	f := h.feed
	if pairs.spool.count == 0 {
		return nil
	}
	var relation string
	if f.sink.area == nil {
		relation, err = pairs.valuesRelation(pairs.stagedColumns(false))
	} else {
		file := path.Join(f.dir, batchFile())
		defer func() { _ = f.sink.area.Delete(ctx, file) }() // else it goes at the next Begin
		relation, err = f.relations([]string{file})[0], f.upload(ctx, file, pairs.stagedColumns(false), pairs)
	}
	if err == nil {
		_, err = f.exec(ctx, h.name, fmt.Sprintf("MERGE INTO %s AS t\nUSING %s AS s\nON sha2(t.%s, 256) = s.c0\nWHEN MATCHED THEN UPDATE SET %[3]s = s.c1",
			h.name.SQL(), relation, x.ident()))
	}
	return err
}
