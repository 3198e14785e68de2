package sink

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/internal/mark"
	"github.com/lakesink/lakesink/schema"
)

// This file makes the rules that hide a column fail closed, before a row is written.

// ErrUnmatchedRule is why a topic stops at a rule that hides nothing. It can go on once some topic has the column.
var ErrUnmatchedRule = errors.New("a rule matches no column")

// hiddenColumns says, by a table's column in lower case, how all its rows are hidden. Its JSON is stored data.
type hiddenColumns map[string]string

// How a column is hidden. A hash is followed by a digest of its key.
const (
	hiddenNull = "null"
	hiddenMask = "mask"
	hiddenHash = "hash:"
	hiddenSoon = "pending" // a statement that hides it may or may not have committed
)

func storedHidden(table *databricks.Table) hiddenColumns {
	hidden := hiddenColumns{}
	if json.Unmarshal([]byte(property(table, propHidden)), &hidden) != nil || hidden == nil {
		return hiddenColumns{}
	}
	return hidden
}

// hiddenAs returns how the settings hide a source's column, or nothing if they do not.
func hiddenAs(settings *config.Columns, source string) string {
	switch rule := settings.Rule(source); {
	case rule.Hash:
		return fmt.Sprintf("%s%.4x", hiddenHash, hmac.New(sha256.New, []byte(settings.HashKey)).Sum(nil))
	case rule.Redact != nil && rule.Redact.Mask:
		return hiddenMask
	case rule.Hides():
		return hiddenNull
	default:
		return ""
	}
}

// shownBy returns the source's columns that are hidden in the table, and that the settings would write in clear.
func shownBy(settings *config.Columns, table *databricks.Table) []string {
	var shown []string
	if s := storedSchema(table); s != nil {
		hidden := storedHidden(table)
		for _, c := range s.Columns {
			if !c.Dropped && (c.Into == "" || hidden[strings.ToLower(c.Into)] != "") && !settings.Rule(c.Name).Hides() {
				shown = append(shown, c.Name)
			}
		}
	}
	return shown
}

// checkRules refuses a rule that matches no column, here or in any other topic that it covers: it may be a slip for one.
func (f planner) checkRules(ctx context.Context, t *target, e *Event) error {
	if e.Row == nil || e.Shape == t.checked || t.mappings[mappingKey{e.Shape, e.KeyShape, roleOf(e.Op), false}] != nil {
		return nil
	}
	var names []string
	for _, c := range e.Shape.Columns {
		names = append(names, c.Name)
	}
	if f.opts.Topics != nil {
		if err := f.sink.connector.CheckMissed(f.topic, names, f.opts.Topics()); err != nil {
			return kindError{err, ErrUnmatchedRule}
		}
	}
	for _, rule := range f.topic.HidingRules() {
		covers := func(c schema.Column) bool { return rule.Covers(&f.topic.Columns, c.Name) }
		// Without a schema, a table's column may be one that few records have.
		known := t.schema.named(rule.Column) != nil && (t.schema.Revision > 0 || isInferred(e.Shape))
		if f.opts.Matched == nil || containsName(t.schema.Rules, rule.Column) || known ||
			slices.ContainsFunc(e.Shape.Columns, covers) || e.KeyShape != nil && slices.ContainsFunc(e.KeyShape.Columns, covers) {
			continue
		}
		if matched, err := f.opts.Matched(ctx, rule); err != nil {
			return err
		} else if !matched {
			return kindError{fmt.Errorf("%s names %s, but no topic that it covers has such a column, so it would hide nothing. "+
				"Correct the name, or take it out. This topic has %.500s", rule.Setting, rule.Column, commas(names)), ErrUnmatchedRule}
		}
	}
	t.checked = e.Shape
	return nil
}

// checkLifted deals with columns that the stored rows hide in another way than the mapping would.
func checkLifted(topic *config.Topic, t *target, m *mapping) error {
	hidden := storedHidden(t.found)
	for _, f := range m.fields {
		was, now := hidden[strings.ToLower(f.name)], hiddenAs(&topic.Columns, f.origin())
		if f.added != nil || was == "" || was == now || was == hiddenSoon && now != "" || now == hiddenNull || now == hiddenMask {
			continue
		}
		if first := property(t.found, propTopic); now == "" && first != topic.Name {
			return fmt.Errorf("column %s of %s is hidden by the rules of topic %s, and this topic would write it in clear. Give both the same rule",
				f.name, t.name, first)
		}
		if !f.isKey {
			t.doubt(mark.New(mark.Column, []string{f.name}, "older rows have column %s as an earlier rule, or an earlier hash key, hid it", f.name))
			continue
		}
		reason := mark.New(mark.Key, []string{f.name}, "key column %s is no longer hashed as it is in the stored rows, so they no longer match their changes", f.name)
		if err := t.stop(reason, "Set column.hash and column.hash.key back, or name a new table"); err != nil {
			return err
		}
	}
	return nil
}

// hiddenAfter returns how a table's columns are hidden once it takes the rows of a schema.
func hiddenAfter(settings *config.Columns, table *databricks.Table, s *sourceSchema) hiddenColumns {
	hidden := storedHidden(table)
	for _, c := range s.Columns {
		if s.Revision > 0 && !c.Dropped && c.Into != "" {
			hidden[strings.ToLower(c.Into)] = hiddenAs(settings, c.Name)
		}
	}
	maps.DeleteFunc(hidden, func(_, how string) bool { return how == "" })
	return hidden
}
