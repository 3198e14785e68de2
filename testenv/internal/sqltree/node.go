// Package sqltree reads Databricks SQL as tokens, nested by their parentheses.
// That is enough to translate a statement without understanding it.
package sqltree

import (
	"fmt"
	"slices"
	"strings"
)

// Kind says what a Node is.
type Kind uint8

// The kinds of Node.
const (
	Word   Kind = iota + 1 // a keyword or a bare name
	Quoted                 // a name in backticks
	String                 // a string literal
	Number
	Symbol
	Marker // a :name parameter
	Group  // whatever stands between parentheses
	File   // Parquet on the local disk: a file, or a folder if it ends in a slash
)

// Node is a token or a group. Text has no quotes or escapes.
type Node struct {
	Kind Kind
	Text string
	Kids Nodes
}

// Nodes is a statement or a part of one.
type Nodes []Node

// Is reports whether n is one of these keywords or symbols.
func (n Node) Is(words ...string) bool {
	return (n.Kind == Word || n.Kind == Symbol) &&
		slices.ContainsFunc(words, func(w string) bool { return strings.EqualFold(n.Text, w) })
}

// IsName reports whether n can name something.
func (n Node) IsName() bool { return n.Kind == Word || n.Kind == Quoted }

// At returns node i, or the zero Node outside the list.
func (ns Nodes) At(i int) Node {
	if i < 0 || i >= len(ns) {
		return Node{}
	}
	return ns[i]
}

// Split cuts the list at each separator that is outside parentheses and CASE.
func (ns Nodes) Split(separator string) []Nodes {
	var parts []Nodes
	start, depth := 0, 0
	for i, n := range ns {
		switch {
		case ns.At(i - 1).Is("."):
		case n.Is("CASE"):
			depth++
		case n.Is("END") && depth > 0:
			depth--
		case n.Is(separator) && depth == 0:
			parts, start = append(parts, ns[start:i]), i+1
		}
	}
	return append(parts, ns[start:])
}

// Name makes a dotted name.
func Name(parts ...string) Nodes {
	var ns Nodes
	for i, part := range parts {
		if i > 0 {
			ns = append(ns, Node{Kind: Symbol, Text: "."})
		}
		ns = append(ns, Node{Kind: Quoted, Text: part})
	}
	return ns
}

// Literal makes a string literal.
func Literal(s string) Node { return Node{Kind: String, Text: s} }

// Parens puts Join(parts...) in parentheses.
func Parens(parts ...any) Node { return Node{Kind: Group, Kids: Join(parts...)} }

// Join makes one list of strings of keywords, nodes, lists of nodes, and
// slices of lists, which it separates with commas.
func Join(parts ...any) Nodes {
	var ns Nodes
	for _, part := range parts {
		switch part := part.(type) {
		case string:
			for word := range strings.FieldsSeq(part) {
				ns = append(ns, Node{Kind: Word, Text: word})
			}
		case Node:
			ns = append(ns, part)
		case Nodes:
			ns = append(ns, part...)
		case []Nodes:
			for i, item := range part {
				if i > 0 {
					ns = append(ns, Node{Kind: Symbol, Text: ","})
				}
				ns = append(ns, item...)
			}
		default:
			panic(fmt.Sprintf("sqltree.Join: cannot join a %T", part))
		}
	}
	return ns
}

var (
	escapeString = strings.NewReplacer(`\`, `\\`, `'`, `\'`, "\x00", `\u0000`, "${", `$\{`)
	escapeName   = strings.NewReplacer("`", "``")
)

// String writes the nodes as Spark SQL.
func (ns Nodes) String() string {
	var b strings.Builder
	ns.write(&b)
	return b.String()
}

func (ns Nodes) write(b *strings.Builder) {
	for i, n := range ns {
		before := ns.At(i - 1)
		if i > 0 && !n.Is(".", ",") && !before.Is(".") && (n.Kind != String || !before.Is("X")) {
			b.WriteByte(' ')
		}
		switch n.Kind {
		case Quoted:
			b.WriteString("`" + escapeName.Replace(n.Text) + "`")
		case String:
			b.WriteString("'" + escapeString.Replace(n.Text) + "'")
		case File:
			b.WriteString("parquet.`" + escapeName.Replace(n.Text) + "`")
		case Group:
			b.WriteByte('(')
			n.Kids.write(b)
			b.WriteByte(')')
		default:
			b.WriteString(n.Text)
		}
	}
}
