package format

import (
	"slices"

	"github.com/lakesink/lakesink/schema/internal/connect"
	"github.com/lakesink/lakesink/schema/internal/convert"
	"github.com/lakesink/lakesink/schema/internal/packed"
)

// An Object is a struct with a schema, or a JSON object without one, so that an envelope is written once for both.
// With a Node and no Data it stands for any value of that schema. The zero Object is none, and has no fields.
type Object struct {
	Node    *connect.Node // nil without a schema
	Data    []byte        // the fields' cells, or without a schema the JSON
	Members Members       // without a schema
}

// Name returns the name of the object's schema, if any.
func (o Object) Name() string {
	if o.Node == nil {
		return ""
	}
	return o.Node.Semantic
}

// Len returns the number of fields.
func (o Object) Len() int {
	if o.Node == nil {
		return len(o.Members)
	}
	return len(o.Node.Fields)
}

var noMember Member

func (ms Members) get(name string) *Member {
	for i := range ms {
		if string(ms[i].Name) == name {
			return &ms[i]
		}
	}
	return &noMember
}

// Tag returns the JSON type of a field, or 0 if there is none. With a schema it goes by the declared type, and gives
// TagNumber for all but strings and structs.
func (o Object) Tag(name string) byte {
	if o.Node == nil {
		return o.Members.get(name).Tag
	}
	switch f := o.Node.Field(name); {
	case f == nil:
		return 0
	case f.Wire == connect.WireString:
		return packed.TagString
	case f.IsStruct():
		return packed.TagObject
	default:
		return packed.TagNumber
	}
}

// Has reports whether the object has all the fields named.
func (o Object) Has(names ...string) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return o.Tag(name) == 0 })
}

// Only reports whether the object has no fields but those named.
func (o Object) Only(names ...string) bool {
	found := 0
	for _, name := range names {
		if o.Tag(name) != 0 {
			found++
		}
	}
	return found == o.Len()
}

// Text returns the value of a string field. Of another type, it is the cell, or without a schema the JSON.
func (o Object) Text(name string) []byte {
	switch {
	case o.Node == nil:
		return o.Members.get(name).Text
	case o.Data == nil:
		return nil
	default:
		return o.Node.Part(o.Data, name)
	}
}

// Field returns a field that is an object.
func (o Object) Field(name string) Object {
	if o.Node == nil {
		return o.Members.get(name).Object()
	}
	return Object{Node: o.Node.Field(name), Data: o.Text(name)}
}

// Items returns the elements of a field that is an array of objects. Any other element is an Object with no Data.
func (o Object) Items(name string) (items []Object) {
	if o.Tag(name) == packed.TagArray {
		var r JSONReader
		r.Reset(o.Text(name))
		r.Take('[')
		for r.More(len(items), ']') {
			item := Member{Literal: packed.ReadLiteral(&r.Scanner)}
			items = append(items, item.Object())
		}
	} else if array := o.Field(name); array.Node != nil && array.Node.Wire == connect.WireArray && array.Node.Elem.IsStruct() {
		for _, cell := range packed.Row(array.Data).Cells(nil) {
			items = append(items, Object{Node: array.Node.Elem, Data: cell.Value})
		}
	}
	return items
}

// JSON returns the whole object as JSON.
func (o Object) JSON() ([]byte, error) {
	if o.Node == nil {
		return o.Data, nil
	}
	return convert.AppendJSON(nil, o.Node, o.Data)
}
