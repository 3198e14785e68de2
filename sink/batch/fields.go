package batch

import (
	"errors"
	"fmt"
	"strings"

	"github.com/lakesink/lakesink/internal/policy"
	"github.com/lakesink/lakesink/internal/secret"
	"github.com/lakesink/lakesink/schema"
)

// field is one thing that an event offers its table, after the topic's column settings: a column of the row,
// of the key or of both, or a piece of metadata.
type field struct {
	name    string        // in the table
	natural schema.Column // what it holds once its rule is applied, which gives its default type
	column  int           // in the layout

	row, key reader
	added    func(e *Event, dst []byte) []byte // appends text; none is NULL
	derived  *formula
	isKey    bool
	plain    bool // it is a column of the row alone, outside the table's key
	names    bool // it says which row an event is of, in append mode
	exact    bool // no value may be rounded, even into a float
	round    bool // column.round
	hashed   bool
	redacted *policy.Redaction
}

// reader takes a field's value from one cell of a row or a key.
type reader struct {
	at      int // -1: it is not there
	source  schema.Column
	convert converter
	lenient bool // it is from before a change of type, so a value that does not fit is NULL
}

type converter = func(dst, value []byte) ([]byte, error)

// text describes a value that we make ourselves, and that converts to whatever type its column has.
var text = schema.Column{Type: schema.Type{Kind: schema.String}, Optional: true, Inferred: true}

func findField(fields []*field, name string) *field {
	for _, f := range fields {
		if strings.EqualFold(f.name, name) {
			return f
		}
	}
	return nil
}

// fieldsOf lists the fields of events that have these shapes, either of which may be nil.
func fieldsOf(topic *policy.Topic, row, key *schema.Shape) ([]*field, error) {
	var fields []*field
	add := func(f *field, origin string) error {
		if other := findField(fields, f.name); other != nil {
			return fmt.Errorf("%s and %s would both be column %s, since Delta ignores case; rename one, or leave them out with column.exclude",
				other.origin(), origin, f.name)
		}
		if IsModeColumn(topic, f.name) {
			return fmt.Errorf("%s has the name of a column that %s mode adds; use column.rename, or a column.name setting",
				origin, topic.Mode)
		}
		fields = append(fields, f)
		return nil
	}

	if row != nil {
		for at, c := range row.Columns {
			if f := sourcedField(&topic.Columns, c); f != nil {
				f.row = reader{at: at, source: c}
				if err := add(f, c.Name); err != nil {
					return nil, err
				}
			}
		}
	}
	if key != nil {
		for at, c := range key.Columns {
			f := sourcedField(&topic.Columns, c)
			if f == nil || c.Name == "" {
				continue
			}
			if same := findField(fields, f.name); same != nil && same.row.source.Name == c.Name {
				f = same
			} else if err := add(f, c.Name); err != nil {
				return nil, err
			}
			f.key = reader{at: at, source: c}
		}
	}
	for _, a := range topic.Columns.Added {
		if err := add(addedField(topic, a), "the added column "+a.Column); err != nil {
			return nil, err
		}
	}
	return fields, nil
}

// sourcedField returns the field for a source column, or nil if the settings leave it out.
func sourcedField(settings *policy.Columns, c schema.Column) *field {
	rule := settings.Rule(c.Name)
	if rule.Name == "" {
		return nil
	}
	f := &field{name: rule.Name, natural: c, row: reader{at: -1}, key: reader{at: -1}, redacted: rule.Redact, round: rule.Round}
	if rule.Hash {
		f.hashed, f.natural = true, text
		f.natural.Optional = c.Optional
	}
	return f
}

func (f *field) origin() string {
	switch {
	case f.row.at >= 0:
		return f.row.source.Name
	case f.key.at >= 0:
		return f.key.source.Name
	default:
		return f.name
	}
}

// bind prepares the field's readers to fill a column of the given type. A hidden value is replaced here,
// before it can reach a spool.
func (f *field) bind(to schema.Type, hashKey secret.Text, approximated *int64) (err error) {
	if f.added != nil {
		f.row.convert, err = schema.Converter(text, to)
		return err
	}
	options := schema.ConvertOptions{Key: f.isKey || f.exact && !f.round, Round: f.round, Approximated: approximated}
	if f.derived != nil {
		f.row.convert, err = schema.ConverterWith(f.row.source, to, options)
		return err
	}
	for _, r := range []*reader{&f.row, &f.key} {
		switch {
		case r.at < 0:
		case f.redacted != nil:
			var mask []byte
			mask, err = maskOf(*f.redacted, to)
			r.convert = func(dst, _ []byte) ([]byte, error) { return append(dst, mask...), nil }
		case f.hashed:
			if to.Kind != schema.String {
				return errors.New("a hash needs a STRING column")
			}
			r.convert, err = schema.ConverterWith(r.source, text.Type, options)
			r.convert = hashing(r.convert, Hasher(hashKey))
		default:
			r.convert, err = schema.ConverterWith(r.source, to, options)
		}
		if refusal := err; refusal != nil && r.lenient {
			r.convert, err = func(_, _ []byte) ([]byte, error) { return nil, refusal }, nil
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func hashing(toText converter, hash func(dst, text []byte) []byte) converter {
	var scratch []byte
	return func(dst, value []byte) (_ []byte, err error) {
		if scratch, err = toText(scratch[:0], value); err != nil {
			return nil, err
		}
		return hash(dst, scratch), nil
	}
}
