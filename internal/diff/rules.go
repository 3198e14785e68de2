package diff

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/databricks"
)

// This file is what a connector's settings mean for a comparison. A topic's rows have been through them already.

// confine leaves out the target's rows that are not the source's current ones.
func (c *comparison) confine() {
	l := c.link
	if l == nil {
		return
	}
	columns, has := l.topic.Columns, mapped(c.target.columns, column.name)
	switch {
	case l.topic.Mode == config.SoftDelete && hasName(has, columns.Deleted):
		c.target.confined = []string{fmt.Sprintf("NOT coalesce(%s, false)", databricks.Ident(columns.Deleted))}
	case l.topic.Mode == config.History && hasName(has, columns.ValidTo):
		c.target.confined = []string{fmt.Sprintf("%s IS NULL", databricks.Ident(columns.ValidTo))}
	}
	for _, name := range slices.Sorted(maps.Keys(l.fixed)) {
		c.target.confined = append(c.target.confined, fmt.Sprintf("%s = %s", databricks.Ident(name), databricks.Quote(string(l.fixed[name]))))
	}

	switch {
	case c.only != BothSides:
	case c.fold == nil && (!slices.Contains(l.topic.Operations, "delete") || !slices.Contains(l.topic.Operations, "truncate")):
		c.only = SourceKeys
		c.report.omit("keys that only the target has, which the operations setting keeps")
	case l.shared && len(l.fixed) == 0:
		c.only, c.blind.why = SourceKeys, "Other sources feed the target, and no key column tells their rows apart"
	case c.fold != nil && slices.Max(l.first.Starts) > 0:
		c.only, c.blind.why = SourceKeys, "The start of the topic has expired"
	}
	if l.first.InSnapshot && c.fold == nil {
		c.note("A snapshot is being loaded. Its rows that have not reached the topic show as differences.")
	}
}

// targetName returns what the connector calls a source's column, or false if it leaves it out.
func (c *comparison) targetName(name string) (string, bool) {
	if c.link == nil {
		return name, true
	}
	if c.fold != nil {
		return name, !c.sinkFills(name) || hasName(c.link.key, name)
	}
	rule := c.link.topic.Columns.Rule(name)
	return cmp.Or(rule.Name, name), rule.Name != ""
}

func (c *comparison) fixed(name string) ([]byte, bool) {
	if c.link == nil {
		return nil, false
	}
	value, ok := c.link.fixed[strings.ToLower(name)]
	return value, ok
}

// sinkFills reports whether a target's column holds something about an event, and nothing of its row.
func (c *comparison) sinkFills(name string) bool {
	return c.link != nil && (c.modeFills(name) || c.link.adds(name))
}

func (l *link) adds(column string) bool {
	return slices.ContainsFunc(l.topic.Columns.Added, func(a config.Added) bool { return strings.EqualFold(a.Column, column) })
}

func (c *comparison) modeFills(name string) bool {
	switch names := c.link.topic.Columns; c.link.topic.Mode {
	case config.SoftDelete:
		return hasName([]string{names.Deleted, names.OpTime}, name)
	case config.History:
		return hasName([]string{names.ValidFrom, names.ValidTo, names.TopicID, names.Partition, names.Offset}, name)
	default:
		return false
	}
}

// masks are what MaskField writes when it has no replacement. For text and bytes that is nothing.
var masks = map[kind]string{
	kindBool: "false", kindInteger: "0", kindDecimal: "0", kindFloat32: "0", kindFloat64: "0",
	kindDate: "1970-01-01", kindWall: "1970-01-01T00:00:00.000000", kindInstant: "1970-01-01T00:00:00.000000Z",
}

var nestedMasks = map[string]string{"ARRAY": "[]", "MAP": "{}", "STRUCT": "{}", "VARIANT": "null"}

// applyRules hashes or redacts a source's column as the connector does, as soon as it is read, and reports whether
// there was a rule for it.
func (c *comparison) applyRules(p *pair) bool {
	if c.link == nil || c.fold != nil || p.fixed != nil {
		return false
	}
	rules := &c.link.topic.Columns
	switch rule := rules.Rule(p.source.Name); {
	case rule.Redact != nil && !rule.Redact.Mask:
		p.source.expr = "NULL"
	case rule.Redact != nil:
		mask := cmp.Or(rule.Redact.Replacement, masks[p.target.kind], nestedMasks[p.target.base])
		p.protect = func(dst, _ []byte) []byte { return append(dst, mask...) }
	case rule.Hash:
		// What is hashed is the value as Debezium sends it by default.
		sent := column{engine: p.target.engine}
		if p.source.base == "interval" {
			sent.kind = kindInteger
		}
		c.source.db.adapt(&p.source, sent)
		mac := hmac.New(sha256.New, []byte(rules.HashKey))
		p.protect = func(dst, text []byte) []byte {
			mac.Reset()
			mac.Write(text)
			return hex.AppendEncode(dst, mac.Sum(nil))
		}
	default:
		return false
	}
	p.source.kind = kindText
	return true
}
