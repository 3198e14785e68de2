package schema

import (
	"errors"
	"fmt"
	"slices"
)

// A layout is a schema, worked out once into what each of its fields is for.
type layout struct {
	root  *node
	avro  bool
	form  form
	shape *Shape // nil for an envelope that has no rows

	// roles has the role of each of root's fields. It is nil if all of them are columns.
	roles []role
	// An envelope's fields by index, or -1, and the roles of their own fields.
	before, after, source, transaction int
	sourceRoles, transactionRoles      []role
}

func (ds *Decoders) newLayout(root *node, stage string) (*layout, error) {
	isRecord := root.wire == wireStruct && root.meaning == meansItself
	switch {
	case stage == keyStage && isRecord:
		return &layout{root: root, shape: shapeOf(root.fields, nil)}, nil
	case stage == keyStage:
		root.name = ""
		return &layout{root: root, shape: &Shape{Columns: []Column{columnOf(root)}}}, nil
	case !isRecord:
		return nil, fmt.Errorf("the value is %s, not a row; lakesink reads change events and structs", root.describe())
	}

	form, err := root.classify()
	switch {
	case err != nil:
		return nil, err
	case form == envelopeForm:
		return ds.envelopeLayout(root)
	case form == ignoredForm:
		return &layout{root: root, form: ignoredForm}, nil
	case form == schemaChangeForm:
		return &layout{root: root, form: form, sourceRoles: rolesOf(root.field("source"), sourceRoles)}, nil
	}
	if root.holdsYugabyteCells(ds.fieldRoles) {
		return nil, errYugabyte
	}
	l := &layout{root: root, roles: rolesOf(root, ds.fieldRoles)}
	var columns []*node
	for i, f := range root.fields {
		if l.roles[i] == noRole {
			columns = append(columns, f)
		}
	}
	if l.shape = shapeOf(columns, ds.placeholder); len(columns) == len(root.fields) {
		l.roles = nil
	}
	return l, nil
}

func (ds *Decoders) envelopeLayout(root *node) (*layout, error) {
	block := func(name string) int {
		return slices.IndexFunc(root.fields, func(f *node) bool {
			return f.name == name && f.wire == wireStruct && f.nested()
		})
	}
	l := &layout{
		root: root, form: envelopeForm, roles: rolesOf(root, envelopeRoles),
		before: block("before"), after: block("after"), source: block("source"), transaction: block("transaction"),
	}
	if l.source >= 0 {
		l.sourceRoles = rolesOf(root.fields[l.source], sourceRoles)
	}
	if l.transaction >= 0 {
		l.transactionRoles = rolesOf(root.fields[l.transaction], transactionRoles)
	}
	if l.before >= 0 && l.after >= 0 && !sameCells(root.fields[l.before], root.fields[l.after]) {
		return nil, errors.New("before and after have different columns; a transform must change both alike")
	}
	for _, i := range []int{l.before, l.after} {
		if i < 0 {
			continue
		}
		if root.fields[i].holdsYugabyteCells(nil) {
			return nil, errYugabyte
		}
		l.shape = shapeOf(root.fields[i].fields, ds.placeholder)
	}
	return l, nil
}

// shapeOf makes fields into columns. Keys have no placeholder.
func shapeOf(fields []*node, p placeholder) *Shape {
	shape := &Shape{Columns: make([]Column, len(fields))}
	for i, f := range fields {
		if f.column = true; p != nil {
			f.unchanged = p.cellsFor(f)
		}
		shape.Columns[i] = columnOf(f)
	}
	return shape
}

func rolesOf(n *node, byName map[string]role) []role {
	roles := make([]role, len(n.fields))
	for i, f := range n.fields {
		roles[i] = byName[f.name]
	}
	return roles
}

// sameCells reports whether cells of a can be read as cells of b.
func sameCells(a, b *node) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.wire == b.wire && a.meaning == b.meaning && a.unit == b.unit &&
		sameCells(a.key, b.key) && sameCells(a.elem, b.elem) &&
		slices.EqualFunc(a.fields, b.fields, func(f, g *node) bool { return f.name == g.name && sameCells(f, g) })
}

// takeValue fills in c and the decoder's facts from the cell of a whole value.
func (d *Decoder) takeValue(l *layout, value Row, c *Change) error {
	c.Shape = l.shape
	switch {
	case l.form == ignoredForm:
	case l.form == schemaChangeForm:
		return d.takeTypedSchemaChange(l, value, c)
	case l.form == envelopeForm:
		d.takeEnvelope(l, value, c)
	case l.roles == nil:
		c.Row = d.slab.copy(value)
	default:
		d.row = d.row[:0]
		for i, r := range l.roles {
			var cell Cell
			if cell, value = value.next(); r == noRole {
				d.row = d.row.appendCell(cell)
			} else {
				d.facts.setCell(r, l.root.fields[i], cell)
			}
		}
		c.Row = d.slab.copy(d.row)
	}
	return nil
}

func (d *Decoder) takeTypedSchemaChange(l *layout, value Row, c *Change) error {
	if source := l.root.part(value, "source"); source != nil {
		d.takeFacts(l.root.field("source"), l.sourceRoles, source)
	}
	for i, cell := range value.Cells(nil) {
		d.facts.setCell(envelopeRoles[l.root.fields[i].name], l.root.fields[i], cell)
	}
	text, err := l.root.appendJSON(nil, value)
	if err != nil {
		return err
	}
	return d.takeSchemaChange(text, c)
}

func (d *Decoder) takeEnvelope(l *layout, value Row, c *Change) {
	for i, f := range l.root.fields {
		var cell Cell
		if cell, value = value.next(); cell.State != Present {
			continue
		}
		switch i {
		case l.before:
			c.Before = d.slab.copy(cell.Value)
		case l.after:
			c.Row = d.slab.copy(cell.Value)
		case l.source:
			d.takeFacts(f, l.sourceRoles, cell.Value)
		case l.transaction:
			d.takeFacts(f, l.transactionRoles, cell.Value)
		default:
			d.facts.setCell(l.roles[i], f, cell)
		}
	}
}

func (d *Decoder) takeFacts(block *node, roles []role, value Row) {
	for i, r := range roles {
		var cell Cell
		if cell, value = value.next(); r > roleUnused {
			d.facts.setCell(r, block.fields[i], cell)
		}
	}
}

// takeKey fills in c from the cell of a whole key.
func (d *Decoder) takeKey(l *layout, key Row, c *Change) error {
	cell, _ := key.next()
	if cell.State == Null || len(l.shape.Columns) == 0 {
		return nil
	}
	if l.shape.Columns[0].source != l.root { // a struct, whose fields are the columns
		key = cell.Value
	}
	c.KeyShape, c.Key = l.shape, d.slab.copy(key)
	for i := range l.shape.Columns {
		if cell, key = key.next(); cell.State == Absent {
			return fmt.Errorf("column %q is missing; correct the producer", l.shape.Columns[i].Name)
		}
	}
	return nil
}
