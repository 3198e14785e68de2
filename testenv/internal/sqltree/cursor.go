package sqltree

import (
	"strconv"
	"strings"
)

// Cursor walks over a list of nodes. Its first failure sticks and ends the
// walk, so a parser need only check End or Err once.
type Cursor struct {
	rest Nodes
	err  error
}

// Walk returns a cursor at the start of ns.
func Walk(ns Nodes) *Cursor { return &Cursor{rest: ns} }

// Peek returns the next node, or the zero Node at the end.
func (c *Cursor) Peek() Node { return c.rest.At(0) }

// Done reports whether nothing is left.
func (c *Cursor) Done() bool { return len(c.rest) == 0 }

// Next consumes one node.
func (c *Cursor) Next() Node {
	n := c.Peek()
	if c.Done() {
		c.Fail("more")
	} else {
		c.rest = c.rest[1:]
	}
	return n
}

// Accept consumes these space-separated keywords or symbols, if they come next.
func (c *Cursor) Accept(phrase string) bool {
	words := strings.Fields(phrase)
	for i, word := range words {
		if !c.rest.At(i).Is(word) {
			return false
		}
	}
	c.rest = c.rest[len(words):]
	return true
}

// Expect is Accept, and fails if the phrase does not come next.
func (c *Cursor) Expect(phrase string) {
	if !c.Accept(phrase) {
		c.Fail(phrase)
	}
}

func (c *Cursor) take(kind Kind, what string) Node {
	if c.Peek().Kind != kind {
		c.Fail(what)
	}
	return c.Next()
}

// Ident consumes one name.
func (c *Cursor) Ident() string {
	if !c.Peek().IsName() {
		c.Fail("a name")
	}
	return c.Next().Text
}

// Name consumes a dotted name.
func (c *Cursor) Name() []string {
	parts := []string{c.Ident()}
	for c.rest.At(1).IsName() && c.Accept(".") {
		parts = append(parts, c.Ident())
	}
	return parts
}

// Text consumes a string literal.
func (c *Cursor) Text() string { return c.take(String, "a string").Text }

// Int consumes a whole number.
func (c *Cursor) Int() int {
	n, err := strconv.Atoi(c.take(Number, "a number").Text)
	if err != nil {
		c.Fail("a whole number")
	}
	return n
}

// Group consumes parentheses and returns what they hold.
func (c *Cursor) Group() Nodes { return c.take(Group, "'('").Kids }

// Each consumes a list in parentheses, calling item to consume each entry.
func (c *Cursor) Each(item func(*Cursor)) {
	inner := Walk(c.Group())
	for more := c.err == nil; more; more = inner.Accept(",") {
		item(inner)
	}
	c.Stop(inner.End())
}

// List is Each for a list that ends the statement, and may lack its parentheses.
func (c *Cursor) List(item func(*Cursor)) {
	if c.Peek().Kind != Group {
		c.rest = Nodes{{Kind: Group, Kids: c.rest}}
	}
	c.Each(item)
}

// Idents consumes a list of names in parentheses.
func (c *Cursor) Idents() []string {
	var names []string
	c.Each(func(c *Cursor) { names = append(names, c.Ident()) })
	return names
}

// Alias consumes an alias, if one comes before any of these keywords.
func (c *Cursor) Alias(keywords ...string) string {
	if c.Accept("AS") || c.Peek().IsName() && !c.Peek().Is(keywords...) {
		return c.Ident()
	}
	return ""
}

// Rest consumes all that is left.
func (c *Cursor) Rest() Nodes {
	rest := c.rest
	c.rest = nil
	return rest
}

// Fail ends the walk with a syntax error.
func (c *Cursor) Fail(expected string) {
	near := "end of input"
	if !c.Done() {
		near = "'" + c.rest[:1].String() + "'"
	}
	c.Stop(syntaxError(near + ": expected " + expected))
}

// Stop ends the walk with err, unless that is nil.
func (c *Cursor) Stop(err error) {
	if c.err == nil && err != nil {
		c.err, c.rest = err, nil
	}
}

// Err returns the first failure.
func (c *Cursor) Err() error { return c.err }

// End is Err, and counts anything left over as a failure.
func (c *Cursor) End() error {
	if !c.Done() {
		c.Fail("nothing more")
	}
	return c.err
}
