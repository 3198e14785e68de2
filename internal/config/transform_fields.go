package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/internal/policy"
)

// pipeline follows a record through a list of transforms. Each transform names fields as the one before it left
// them, whereas Columns names them as the source does.
type pipeline struct {
	topic               *policy.Topic
	routed              string // the topic's name so far
	modeSet, deletedSet bool   // table.mode and column.name.deleted were set, so no transform changes them

	fields   []*field // those that a transform has named or added
	closed   bool     // an include list has dropped every field that is not in fields
	reshaped bool     // a transform has worked on fields
}

type field struct {
	source  string       // its name in the source, unless it was added
	added   policy.Added // its Column is not used
	name    string       // its name now
	dropped bool
	mask    *policy.Redaction
}

// find returns the field that has a name now, or nil if an earlier transform renamed or dropped it.
func (p *pipeline) find(name string) *field {
	p.reshaped = true
	if i := slices.IndexFunc(p.fields, func(f *field) bool { return !f.dropped && strings.EqualFold(f.name, name) }); i >= 0 {
		return p.fields[i]
	}
	if p.closed || slices.ContainsFunc(p.fields, func(f *field) bool { return strings.EqualFold(f.source, name) }) {
		return nil
	}
	f := &field{source: name, name: name}
	p.fields = append(p.fields, f)
	return f
}

// hide records that a rule covers a field.
func (p *pipeline) hide(f *field, rule policy.HidingRule) {
	if !strings.EqualFold(rule.Column, f.source) {
		rule.Column = f.source
	}
	if f.source != "" && !slices.Contains(p.topic.Hiding, rule) {
		p.topic.Hiding = append(p.topic.Hiding, rule)
	}
}

func (p *pipeline) insert(name string, added policy.Added) {
	p.fields = append(p.fields, &field{name: name, added: added})
}

// finish adds what became of each field to the topic's own column settings.
func (p *pipeline) finish() error {
	c := &p.topic.Columns
	var problems []error
	var kept []string
	for _, f := range p.fields {
		switch {
		case f.source == "" && f.dropped:
		case f.source == "":
			f.added.Column = f.name
			problems = append(problems, columnSettings{c}.add(f.added))
		case f.dropped:
			c.Exclude = append(c.Exclude, f.source)
		default:
			if len(c.Include) == 0 || policy.ContainsName(c.Include, f.source) {
				kept = append(kept, f.source)
			}
			if f.name != f.source {
				problems = append(problems, columnSettings{c}.rename(f.source, f.name))
			}
			if f.mask != nil {
				columnSettings{c}.redact(f.source, *f.mask)
			}
		}
	}
	if p.closed {
		c.Include = kept
		if len(kept) == 0 {
			problems = append(problems, errors.New("the include lists leave none of the source's columns"))
		}
	}
	return errors.Join(problems...)
}

type replaceField struct {
	include            []string
	exclude, blacklist []policy.HidingRule
	renames            [][2]string
}

func (t *replaceField) settings() []setting {
	return []setting{
		{"include", sourceColumns(&t.include), "", "Keeps only these fields."},
		{"exclude", hiding(&t.exclude), "", "Drops these fields."},
		{"renames", pairs("old:new", func(from, to string) error {
			t.renames = append(t.renames, [2]string{from, to})
			return nil
		}), "", "Renames the fields that are kept."},
		{"whitelist", sourceColumns(&t.include), "", "The old name of `include`."},
		{"blacklist", hiding(&t.blacklist), "", "The old name of `exclude`."},
	}
}

func (t *replaceField) apply(p *pipeline) error {
	for _, name := range t.include {
		p.find(name)
	}
	exclude := slices.Concat(t.exclude, t.blacklist)
	for _, rule := range exclude {
		if f := p.find(rule.Column); f != nil {
			p.hide(f, rule)
		} else if i := slices.IndexFunc(p.fields, func(f *field) bool {
			return !f.dropped &&
				strings.EqualFold(f.source, rule.Column)
		}); i >= 0 {
			return fmt.Errorf("%s cannot be excluded, because an earlier transform renamed it: exclude %s", rule.Column, p.fields[i].name)
		}
	}
	for _, f := range p.fields {
		f.dropped = f.dropped || policy.ContainsName(columnsOf(exclude), f.name) || len(t.include) > 0 && !policy.ContainsName(t.include, f.name)
	}
	p.closed = p.closed || len(t.include) > 0

	// The renames happen at once, so a:b,b:a is a swap.
	renamed := map[*field]string{}
	for _, rename := range t.renames {
		if f := p.find(rename[0]); f != nil {
			renamed[f] = rename[1]
		}
	}
	for f, name := range renamed {
		f.name = name
	}
	return nil
}

type maskField struct {
	fields      []policy.HidingRule
	replacement string
}

func (t *maskField) settings() []setting {
	return []setting{
		{"fields", hiding(&t.fields), "", "The fields to mask. NULL stays NULL."},
		{"replacement", text(&t.replacement), "", "What to write. The default is the zero of the field's type."},
	}
}

// apply refuses what Connect would ignore, since a mask that misses lets a value through.
func (t *maskField) apply(p *pipeline) error {
	if len(t.fields) == 0 {
		return errors.New("a MaskField needs fields")
	}
	for _, rule := range t.fields {
		f := p.find(rule.Column)
		if f == nil || f.source == "" {
			return fmt.Errorf("%s cannot be masked, because an earlier transform renamed, dropped or added it", rule.Column)
		}
		p.hide(f, rule)
		f.mask = &policy.Redaction{Mask: true, Replacement: t.replacement}
	}
	return nil
}

type insertField struct {
	topic, partition, offset, timestamp, static, value string
}

func (t *insertField) settings() []setting {
	return []setting{
		{"topic.field", text(&t.topic), "", "A column for the topic's name."},
		{"partition.field", text(&t.partition), "", "A column for the partition."},
		{"offset.field", text(&t.offset), "", "A column for the offset."},
		{"timestamp.field", text(&t.timestamp), "", "A column for the record's timestamp."},
		{"static.field", text(&t.static), "", "A column for `static.value`."},
		{"static.value", text(&t.value), "", "The text to write in it."},
	}
}

func (t *insertField) apply(p *pipeline) error {
	if (t.static == "") != (t.value == "") {
		return errors.New("static.field and static.value go together")
	}
	if cmp.Or(t.topic, t.partition, t.offset, t.timestamp, t.static) == "" {
		return errors.New("an InsertField needs a field to insert, such as topic.field")
	}
	insert := func(name string, added policy.Added) {
		if name != "" {
			p.insert(strings.TrimRight(name, "!?"), added) // Connect's marks for required and optional
		}
	}
	if p.routed == p.topic.Name {
		insert(t.topic, policy.Added{Field: "topic"})
	} else {
		insert(t.topic, policy.Added{Field: "static", Value: p.routed})
	}
	insert(t.partition, policy.Added{Field: "partition"})
	insert(t.offset, policy.Added{Field: "offset"})
	insert(t.timestamp, policy.Added{Field: "timestamp"})
	insert(t.static, policy.Added{Field: "static", Value: t.value})
	p.reshaped = true
	return nil
}

// envelopeFields maps what add.fields can name to the Field of an Added. All but the first two may lack "source.".
var envelopeFields = map[string]string{
	"op":            "op",
	"ts_ms":         "ts_ms",
	"source.ts_ms":  "source.ts_ms",
	"source.name":   "source.name",
	"source.db":     "source.db",
	"source.schema": "source.schema",
	"source.table":  "source.table",
	"source.lsn":    "source.position",
	"source.txId":   "source.transaction",
}

type extractNewRecordState struct {
	fields                 []string
	prefix                 string
	deletes, legacyDeletes string
	dropTombstones         bool
}

func (t *extractNewRecordState) settings() []setting {
	var unused string
	return []setting{
		{"add.fields", list(&t.fields), "",
			"Adds columns from `op`, `ts_ms`, `source.ts_ms`, `name`, `db`, `schema`, `table`, `lsn` and `txId`; " +
				"`field:name` renames one."},
		{"add.fields.prefix", evenEmpty(text(&t.prefix)), "__", "Goes before each added column's name."},
		{"delete.tombstone.handling.mode",
			choice(&t.deletes, "tombstone", "delete-to-tombstone", "rewrite-with-tombstone", "rewrite", "drop"), "",
			"`drop` leaves deletes out. `rewrite` means `table.mode=soft-delete` with the column `__deleted`, unless a mode is set. " +
				"The others delete the row. Truncates apply in any case, unless `operations` leaves them out."},
		{"delete.handling.mode", choice(&t.legacyDeletes, "none", "rewrite", "drop"), "", "The old form of that setting."},
		{"drop.tombstones", boolean(&t.dropTombstones), "true", "Goes with the old form: if `false`, the row is deleted."},
		{"add.headers", text(&unused), "", "Accepted. Headers reach no table."},
		{"add.headers.prefix", text(&unused), "", "Accepted, likewise."},
	}
}

func (t *extractNewRecordState) apply(p *pipeline) error {
	if p.reshaped {
		return errors.New("a transform before ExtractNewRecordState would work on the fields of Debezium's envelope, " +
			"which is not supported: list ExtractNewRecordState first")
	}
	for _, spec := range t.fields {
		from, name, _ := strings.Cut(spec, ":")
		from = strings.TrimSpace(from)
		metadata := cmp.Or(envelopeFields[from], envelopeFields["source."+from])
		if metadata == "" {
			return fmt.Errorf("add.fields has %s, which is not supported: "+
				"use op, ts_ms, source.ts_ms, name, db, schema, table, lsn or txId", from)
		}
		p.insert(t.prefix+cmp.Or(strings.TrimSpace(name), strings.ReplaceAll(from, ".", "_")), policy.Added{Field: metadata})
	}

	deletes := t.deletes
	if deletes == "" && t.dropTombstones {
		deletes = t.legacyDeletes
	}
	switch {
	case deletes == "drop":
		p.topic.Operations = slices.DeleteFunc(p.topic.Operations, func(op string) bool { return op == "delete" })
	case deletes == "rewrite" && !p.modeSet:
		p.topic.Mode = policy.SoftDelete
		if !p.deletedSet {
			p.topic.Columns.Deleted = "__deleted"
		}
	}
	return nil
}
