package duck

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/lakesink/lakesink/testenv/internal/sqltree"
)

// reserved are DuckDB's keywords that are only names to Spark.
var reserved = map[string]bool{
	"analyse": true, "analyze": true, "asof": true, "at": true, "check": true, "describe": true, "do": true,
	"foreign": true, "freeze": true, "glob": true, "lambda": true, "only": true, "positional": true, "primary": true,
	"references": true, "show": true, "summarize": true, "unique": true, "unpack": true, "user": true, "verbose": true,
}

// translate spells Databricks SQL as DuckDB SQL, token by token.
func translate(ns sqltree.Nodes) (string, error) {
	var b strings.Builder
	c := sqltree.Walk(ns)
	for before := (sqltree.Node{}); !c.Done(); {
		n := c.Next()
		if b.Len() > 0 && !n.Is(".") && !before.Is(".") {
			b.WriteByte(' ')
		}
		b.WriteString(translateNode(c, n))
		before = n
	}
	return b.String(), c.Err()
}

func translateAll(c *sqltree.Cursor, ns sqltree.Nodes) string {
	text, err := translate(ns)
	c.Stop(err)
	return text
}

// translateNode translates n, and consumes whatever belongs with it.
func translateNode(c *sqltree.Cursor, n sqltree.Node) string {
	switch next := c.Peek(); {
	case n.Kind == sqltree.Quoted, n.Kind == sqltree.Word && reserved[strings.ToLower(n.Text)]:
		return quoteName(n.Text)
	case n.Kind == sqltree.String:
		return quoteString(n.Text)
	case n.Kind == sqltree.Number:
		return translateNumber(n.Text)
	case n.Kind == sqltree.Group:
		return "(" + translateAll(c, n.Kids) + ")"
	case n.Kind == sqltree.File:
		if strings.HasSuffix(n.Text, "/") {
			n.Text += "*"
		}
		return "read_parquet(" + quoteString(n.Text) + ", hive_partitioning = false)"
	case n.Is("<=>"):
		return "IS NOT DISTINCT FROM"
	case n.Is("::"):
		return "::" + typeText(c.Type())
	case n.Is("LEFT") && next.Is("ANTI", "SEMI"):
		return ""
	case n.Is("VERSION", "TIMESTAMP") && c.Accept("AS OF"):
		c.Stop(needsSpark("time travel"))
	case n.Is("INTERVAL") && next.Text == "1":
		return translateInterval(c)
	case n.Is("X") && next.Kind == sqltree.String:
		digits := c.Text()
		if _, err := hex.DecodeString(strings.Repeat("0", len(digits)%2) + digits); err != nil {
			c.Stop(sqltree.Errorf("INVALID_TYPED_LITERAL", "The value of the typed literal \"X\" is invalid: '%s'.", digits))
		}
		return "unhex('" + digits + "')"
	case n.Is("DATE", "TIMESTAMP", "TIMESTAMP_NTZ") && next.Kind == sqltree.String:
		text := strings.TrimPrefix(c.Text(), "+")
		if !strings.ContainsAny(text, "0123456789") { // DuckDB would take "infinity"
			c.Stop(sqltree.Errorf("INVALID_TYPED_LITERAL", "The value of the typed literal %q is invalid: '%s'.", n.Text, text))
		}
		return typeText(sqltree.Type{Name: strings.ToUpper(n.Text)}) + " " + quoteString(text)
	case n.Kind == sqltree.Word && next.Kind == sqltree.Group:
		return translateCall(c, n.Text)
	}
	return n.Text
}

// translateInterval translates what follows INTERVAL. DuckDB multiplies one only by a number of 32 bits.
func translateInterval(c *sqltree.Cursor) string {
	count := c.Next().Text
	if !c.Accept("MICROSECOND *") {
		return "INTERVAL " + count
	}
	factor := sqltree.Nodes{c.Next()}
	for !c.Done() && !c.Peek().Is("+", "-", ",", "AS", "FROM") {
		factor = append(factor, c.Next())
	}
	return "to_microseconds(CAST(" + translateAll(c, factor) + " AS BIGINT))"
}

// translateCall translates a word that stands before parentheses.
func translateCall(c *sqltree.Cursor, word string) string {
	name := strings.ToLower(word)
	switch name {
	case "cast", "try_cast":
		return translateCast(c, name, c.Group())
	case "unix_micros":
		micros := "spark_unix_micros(" + translateAll(c, c.Group()) + ")"
		if !c.Accept("* INTERVAL") {
			return micros
		}
		if c.Text() != "0.000001" || !c.Accept("SECOND") { // DuckDB multiplies an interval by 32 bits at most
			c.Stop(needsSpark("a multiple of an interval other than a microsecond"))
		}
		return "to_microseconds(" + micros + ")"
	case "table_changes":
		c.Stop(needsSpark("the change data feed"))
	case "sha2":
		if args := c.Peek().Kids; len(args) == 0 || args[len(args)-1].Text != "256" {
			c.Stop(needsSpark("sha2 of other than 256 bits"))
		}
	case "current_timestamp", "current_date":
		c.Next()
	case "array", "map", "named_struct", "from_json":
		return translateConstructor(c, name, c.Group().Split(","))
	}
	if _, ok := macros[name]; ok {
		return "spark_" + name
	}
	return word
}

func translateCast(c *sqltree.Cursor, function string, args sqltree.Nodes) string {
	parts := args.Split("AS")
	if len(parts) != 2 {
		c.Fail("CAST(value AS type)")
		return ""
	}
	inner := sqltree.Walk(parts[1])
	t, value := inner.Type(), translateAll(c, parts[0])
	c.Stop(inner.End())
	switch first := parts[0].At(0); {
	case len(parts[0]) == 1 && first.Is("NULL"):
	case t.Name == "STRING" && (len(parts[0]) > 1 || first.Kind != sqltree.String):
		return "spark_string(" + value + ")"
	case t.Name == "BINARY":
		return "spark_binary(" + value + ")"
	}
	return function + "(" + value + " AS " + typeText(t) + ")"
}

func translateConstructor(c *sqltree.Cursor, name string, argNodes []sqltree.Nodes) string {
	args := make([]string, len(argNodes))
	for i, arg := range argNodes {
		args[i] = translateAll(c, arg)
	}
	switch name {
	case "array":
		return "[" + strings.Join(args, ", ") + "]"
	case "from_json":
		if len(args) < 2 {
			c.Fail("from_json(text, type)")
			return ""
		}
		t, err := sqltree.ParseType(argNodes[1].At(0).Text)
		if err != nil { // a bare list of fields is a struct
			t, err = sqltree.ParseType("STRUCT<" + argNodes[1].At(0).Text + ">")
		}
		c.Stop(err)
		return fromJSON(args[0], t)
	}
	var pairs []string
	for pair := range slices.Chunk(args, 2) {
		pairs = append(pairs, strings.Join(pair, ": "))
	}
	return map[string]string{"map": "MAP "}[name] + "{" + strings.Join(pairs, ", ") + "}"
}

// fromJSON parses text as t. Bad input becomes NULL, as on Spark.
func fromJSON(text string, t sqltree.Type) string {
	if t.Has("DECIMAL") {
		text = "quote_numbers(" + text + ")"
	}
	return jsonAs("TRY_CAST("+text+" AS JSON)", t, 0)
}

func jsonAs(json string, t sqltree.Type, depth int) string {
	item := "item" + strconv.Itoa(depth)
	switch t.Name {
	case "BINARY":
		return "from_base64(" + json + " ->> '$')"
	case "ARRAY":
		return fmt.Sprintf("list_transform(TRY_CAST(%s AS JSON[]), lambda %s: %s)", json, item, jsonAs(item, t.Fields[0].Type, depth+1))
	case "MAP":
		return fmt.Sprintf("map_from_entries(list_transform(map_entries(TRY_CAST(%s AS MAP(%s, JSON))), lambda %s: {'key': %[3]s.key, 'value': %s}))",
			json, typeText(t.Fields[0].Type), item, jsonAs(item+".value", t.Fields[1].Type, depth+1))
	case "STRUCT":
		fields := make([]string, len(t.Fields))
		for i, f := range t.Fields {
			value := fmt.Sprintf("TRY_CAST(%s AS MAP(VARCHAR, JSON))[%s]", json, quoteString(f.Name))
			fields[i] = quoteString(f.Name) + ": " + jsonAs(value, f.Type, depth)
		}
		return fmt.Sprintf("CASE WHEN json_type(%s) = 'OBJECT' THEN {%s} END", json, strings.Join(fields, ", "))
	case "VARIANT":
		return "spark_parse_json(CAST(" + json + " AS VARCHAR))"
	}
	return fmt.Sprintf("TRY_CAST(%s AS %s)", "("+json+" ->> '$')", typeText(t))
}

var numberSuffixes = map[string]string{"Y": "TINYINT", "S": "SMALLINT", "L": "BIGINT", "F": "FLOAT", "D": "DOUBLE"}

func translateNumber(text string) string {
	digits := strings.TrimRight(strings.ToUpper(text), "YSLFBD")
	if name := numberSuffixes[strings.ToUpper(text[len(digits):])]; name != "" {
		return "CAST('" + digits + "' AS " + name + ")"
	}
	if _, err := strconv.ParseInt("-"+digits, 10, 64); err != nil && !strings.ContainsAny(digits, ".E") {
		return fmt.Sprintf("CAST('%s' AS DECIMAL(%d,0))", digits, len(digits))
	}
	return digits
}

// variantField names the one field of the struct that stands for a VARIANT.
// DuckDB's own VARIANT rounds long numbers, and its driver cannot read one.
const variantField = "variant_json"

var typeNames = map[string]string{
	"STRING": "VARCHAR", "CHAR": "VARCHAR", "VARCHAR": "VARCHAR", "BINARY": "BLOB", "VOID": "INT",
	"TIMESTAMP": "TIMESTAMPTZ", "TIMESTAMP_NTZ": "TIMESTAMP", "VARIANT": "STRUCT(" + variantField + " VARCHAR)",
}

func typeText(t sqltree.Type) string {
	if name, ok := typeNames[t.Name]; ok {
		return name
	}
	parts := make([]string, len(t.Fields))
	for i, f := range t.Fields {
		if parts[i] = typeText(f.Type); t.Name == "STRUCT" {
			parts[i] = quoteName(f.Name) + " " + parts[i]
		}
	}
	switch t.Name {
	case "ARRAY":
		return parts[0] + "[]"
	case "MAP", "STRUCT":
		return t.Name + "(" + strings.Join(parts, ", ") + ")"
	}
	return t.String()
}

// verbatim makes a node of DuckDB SQL, which translate leaves alone.
func verbatim(text string) sqltree.Node { return sqltree.Node{Kind: sqltree.Symbol, Text: text} }

func quoteName(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

func quoteString(s string) string {
	quoted := "'" + strings.ReplaceAll(s, "'", "''") + "'"
	if strings.Contains(s, "\x00") {
		return "(" + strings.ReplaceAll(quoted, "\x00", "' || chr(0) || '") + ")"
	}
	return quoted
}
