package schema

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"unicode"

	"github.com/lakesink/lakesink/schema/internal/change"
	"github.com/lakesink/lakesink/schema/internal/convert"
	"github.com/lakesink/lakesink/schema/internal/packed"
)

// Why a key of the form Struct{id=1} does not say which row it means.
var (
	errStructSplit  = unclearStruct("cannot be split into columns in only one way")
	errStructValues = unclearStruct("holds a value, such as a time or bytes, that is not written as its column is")
	errStructNames  = unclearStruct("has other columns than the keys before it, which a NULL or a comma in a value can cause")
)

func unclearStruct(why string) error {
	return errors.New("it is the text Struct{…} that StringConverter writes, and " + why +
		", so the row to delete is not known; set the source connector's key.converter to JsonConverter or an Avro converter")
}

// structKeys reads the keys that StringConverter writes for a struct, such as Struct{order=7,line=2}. That text has
// no escapes or types and leaves out nulls, so it is checked against the row, or against the last key that had one.
type structKeys struct {
	fields []structField // scratch
	cells  Row           // scratch
	names  string        // of the latest key, and its shape
	shape  *Shape

	checked *Shape // of the last key that agreed with its row
	refuted *Shape // of the last that did not
	deleted []byte // the last key, if it was unclear and its delete had a row
}

type structField struct{ name, value []byte }

// expand replaces a bare text key by its columns, if it is a struct's text and they are certain.
func (s *structKeys) expand(c *Change, shapes *keyShapes, slab *packed.Slab) error {
	key, _ := c.Key.Next()
	inside, isStruct := bytes.CutPrefix(key.Value, []byte("Struct{"))
	if !isStruct || !bytes.HasSuffix(inside, []byte("}")) {
		return nil
	}
	deleted := s.deleted
	s.deleted = nil
	err := s.split(inside[:len(inside)-1])
	if err == nil {
		s.findShape(shapes)
		err = s.check(c)
	}
	switch {
	case err == nil:
		s.cells = s.appendCells(packed.Reuse(s.cells))
		c.KeyShape, c.Key = s.shape, slab.Copy(s.cells)
	case c.Op == Delete && c.Row != nil:
		s.deleted = key.Value
	case c.Op == Tombstone && bytes.Equal(deleted, key.Value):
		c.Op = Ignore // its delete has said which row
	case c.Op == Tombstone || c.Op == Delete:
		return err
	}
	return nil
}

func (s *structKeys) split(text []byte) error {
	s.fields = s.fields[:0]
	start, end := 0, -1 // of the current value
	for part := range bytes.SplitSeq(text, []byte(",")) {
		name, value, named := bytes.Cut(part, []byte("="))
		end += 1 + len(part)
		switch first := len(s.fields) == 0; {
		case !named && !first: // the comma belongs to the value
			s.fields[len(s.fields)-1].value = text[start:end]
		case !named || len(name) == 0 || len(s.fields) == maxKeyColumns || !first && bytes.ContainsFunc(name, isNotInName),
			slices.ContainsFunc(s.fields, func(f structField) bool { return bytes.Equal(f.name, name) }):
			return errStructSplit
		case isJavaObject(value):
			return errStructValues
		default:
			s.fields, start = append(s.fields, structField{name, value}), end-len(value)
		}
	}
	return nil
}

// maxKeyColumns is twice what any source allows in a primary key.
const maxKeyColumns = 64

func isNotInName(c rune) bool {
	return !unicode.IsLetter(c) && !unicode.IsDigit(c) && !strings.ContainsRune("_$#", c)
}

// isJavaObject recognises how Java prints bytes, which is without their content, and a nested struct.
func isJavaObject(value []byte) bool {
	return bytes.HasPrefix(value, []byte("[B@")) || bytes.HasPrefix(value, []byte("java.nio.")) || bytes.HasPrefix(value, []byte("Struct{"))
}

func (s *structKeys) findShape(shapes *keyShapes) {
	names := make([]byte, 0, 128)
	for _, f := range s.fields {
		names = append(append(names, f.name...), ',')
	}
	if string(names) == s.names {
		return
	}
	shape := &Shape{}
	for _, f := range s.fields {
		column := change.UntypedColumn(string(f.name))
		column.Type.Kind = String
		shape.Columns = append(shape.Columns, column)
	}
	s.names = string(names)
	s.shape = shapes.structs.Intern(s.names, shape, len(names))
}

func (s *structKeys) check(c *Change) error {
	if c.Row == nil {
		switch {
		case s.refuted == s.shape:
			return errStructValues
		case s.checked != nil && s.checked != s.shape && nests(s.checked, s.shape):
			return errStructNames
		default:
			return nil
		}
	}
	row := c.Row
	for _, column := range c.Shape.Columns {
		var cell Cell
		cell, row = row.Next()
		i := slices.IndexFunc(s.fields, func(f structField) bool { return string(f.name) == column.Name })
		n, _ := change.NodeOf(column) // a decoded column has one
		if i < 0 || cell.State != Present || convert.PrintsAs(n, cell.Value, s.fields[i].value) {
			continue
		}
		s.refuted = s.shape
		return errStructValues
	}
	s.checked = s.shape
	return nil
}

// nests reports whether one shape has all the names of the other.
func nests(s, other *Shape) bool {
	shared := 0
	for _, c := range s.Columns {
		if slices.ContainsFunc(other.Columns, func(o Column) bool { return o.Name == c.Name }) {
			shared++
		}
	}
	return shared == min(len(s.Columns), len(other.Columns))
}

// appendCells tags integers as numbers, which lets a DATE read them as days.
func (s *structKeys) appendCells(row Row) Row {
	for _, f := range s.fields {
		l := packed.Literal{Tag: packed.TagString, Text: f.value}
		if _, ok := packed.ParseDigits(bytes.TrimPrefix(f.value, []byte("-"))); ok && convert.IsNumberText(f.value) {
			l.Tag = packed.TagNumber
		}
		cell, start := row.Open()
		row = Row(l.Append(cell)).Close(start)
	}
	return row
}
