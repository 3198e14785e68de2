package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/lakesink/lakesink/internal/policy"
)

const minimalProperties = `name=shop
bootstrap.servers=localhost:9092
databricks.host=https://ws.example.com
databricks.token=dapi-hush
databricks.warehouse.id=abc123
topics.regex=shop\\..*
column.hash.key=pepper
`

// hidingPatterns are the ways to hide columns, as lines of a properties file that end where the list begins.
var hidingPatterns = []string{
	"column.hash=", "column.redact=", "column.exclude=",
	"overrides=o\noverrides.o.topics=shop.t\noverrides.o.column.redact=",
	"transforms=m\ntransforms.m.type=MaskField$Value\ntransforms.m.fields=",
	"transforms=r\ntransforms.r.type=ReplaceField$Value\ntransforms.r.exclude=",
	"transforms=r\ntransforms.r.type=ReplaceField$Value\ntransforms.r.blacklist=",
}

func hidden(topic *policy.Topic) []string {
	c := topic.Columns
	return slices.Sorted(slices.Values(slices.Concat(c.Hash, c.Exclude, slices.Collect(maps.Keys(c.Redact)))))
}

func refused(t *testing.T, name, text, want string) {
	t.Helper()
	if _, err := Parse(name, []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%s:\n got %v\nwant %s", text, err, want)
	}
}

func TestAListOfColumnsToHideIsReadOrRefused(t *testing.T) {
	isolate(t)
	for _, hidingPattern := range hidingPatterns {
		for list, want := range map[string][]string{
			"email":                     {"email"},
			"\u00a0email ,\tphone,":     {"email", "phone"},
			"email,\\\n  phone":         {"email", "phone"},
			"email, EMAIL":              {"email"},
			"first name, größe, e-mail": {"e-mail", "first name", "größe"},
			"`a.b`, `c, d`, `none`":     {"a.b", "c, d", "none"},
			"`order #`, `x``y`":         {"order #", "x`y"},
		} {
			topic, err := mustParse(t, "a.properties", minimalProperties+hidingPattern+list).Connectors[0].Topic("shop.t")
			must(t, err)
			equal(t, hidingPattern+list, hidden(topic), want)
			equal(t, hidingPattern+list+": rules", slices.Sorted(slices.Values(columnsOf(topic.Hiding))), want)
		}
		for list, want := range map[string]string{
			"“email”":                "quotation mark",
			"‘email’, phone":         "quotation mark",
			`"email", phone`:         "quotation mark",
			"email'":                 "quotation mark",
			"`email":                 "quotation mark",
			"email; phone":           "put commas between columns",
			"email，phone":            "put commas between columns",
			"email\tphone":           "put commas between columns",
			"email # personal":       "holds a comment",
			"email -- personal":      "holds a comment",
			"email, // personal":     "holds a comment",
			"em\u200bail":            "U+200B",
			"\ufeffemail":            "U+FEFF",
			"first\u00a0name":        "U+00A0",
			"email\u3164":            "U+3164",
			"public.customers.email": "without its schema and table",
			`.*\\.email`:             "looks like a pattern",
			"email|phone":            "looks like a pattern",
			"email$":                 "looks like a pattern",
			"[email]":                "has brackets",
			"customers:email":        "holds ':'",
			"email, none":            "only at the start",
		} {
			refused(t, "a.properties", minimalProperties+hidingPattern+list, want)
		}
	}
	refused(t, "a.yaml", minimal+"column.redact: |\n  email\n  phone", "line 7: column.redact: \"email\\nphone\" holds a line break")
	refused(t, "a.yaml", minimal+"column.include: id; name", "put commas between columns")
}

func TestAKeyThatIsRepeatedDropsNothing(t *testing.T) {
	isolate(t)
	const twoConnectors = "bootstrap.servers: k:1\nconnectors: [{name: a}]\nconnectors: [{name: b}]"
	for _, c := range [][3]string{
		{"a.properties", minimalProperties + "column.hash=email\n\ncolumn.hash : phone", "line 10: column.hash: is also set on line 8"},
		{"a.properties", minimalProperties + "column.hash=email\rcolumn\\.hash=", "line 9: column.hash: is also set on line 8"},
		{"a.properties", minimalProperties + "client.id=a\\\ncolumn.hash=email", "line 8: client.id: has a line that ends in a backslash"},
		{"a.yaml", minimal + "column.redact: a\ncolumn.redact: b", "line 8: column.redact: is also set on line 7"},
		{"a.yaml", minimal + "column: {redact: a}\ncolumn: {redact: b}", "is also set on line 7"},
		{"a.yaml", minimal + "<<: {column.redact: a}\ncolumn.redact: b", "is also set on line"},
		{"a.yaml", twoConnectors, "line 3: connectors: is set twice"},
		{"a.json", `{"config": {"column.redact": "a"},` + "\n" + `"config": {"column.redact": null}}`, "line 2: column.redact: is also set on line 1"},
	} {
		refused(t, c[0], c[1], c[2])
	}
	merged := topicWith(t, "t", "<<: {column: {redact: a}, flush.rows: 1}\ncolumn: {rename: 'b:c'}\nflush.rows: 2")
	equal(t, "a merge", []any{hidden(merged), merged.FlushRows}, []any{[]string{"a"}, 2})
	equal(t, "both names of exclude", hidden(topicWith(t, "t", "transforms: {r: {type: ReplaceField, exclude: a, blacklist: b}}")), []string{"a", "b"})

	file := writeFile(t, "app.properties", []byte("pii=a\npii=b\nother=c\n"))
	refused(t, "a.yaml", minimal+"column.redact: ${file:"+file+":pii}", "both line 1 and line 2")
	equal(t, "another key of that file", hidden(topicWith(t, "t", "column.redact: ${file:"+file+":other}")), []string{"c"})
}

const worker = `bootstrap.servers: k:1
databricks: {host: "https://ws.example.com", token: t, warehouse.id: w}
column.hash.key: pepper
`

func TestRulesThatHideAddUp(t *testing.T) {
	isolate(t)
	c := mustParse(t, "a.yaml", worker+`
column.hash: ssn
connectors:
  - name: shop
    topics.regex: .*
    column.hash: Email
    transforms:
      rename: {type: ReplaceField, renames: "card:pan"}
      mask: {type: MaskField, fields: pan}
    overrides:
      a: {topics: "a, both", column.hash: "email, phone", transforms.mask.fields: pin}
      b: {topics: "b, both", column.hash: fax, column.exclude: notes}
      open: {topics: open, column.hash: "none, fax", transforms.mask.fields: none}
`).Connectors[0]
	const always = "column.hash:ssn column.hash:Email "
	for name, want := range map[string]string{
		"other": always + "transforms.mask.fields:card",
		"a":     always + "overrides.a.column.hash:phone transforms.mask.fields:card overrides.a.transforms.mask.fields:pin",
		"both": "overrides.b.column.exclude:notes " + always + "overrides.a.column.hash:phone overrides.b.column.hash:fax " +
			"transforms.mask.fields:card overrides.a.transforms.mask.fields:pin",
		"open": "overrides.open.column.hash:fax",
	} {
		topic, err := c.Topic(name)
		must(t, err)
		var got []string
		for _, rule := range topic.Hiding {
			got = append(got, rule.Setting+":"+rule.Column)
		}
		equal(t, name, strings.Join(got, " "), want)
		equal(t, name+": columns", hidden(topic), slices.Sorted(slices.Values(columnsOf(topic.Hiding))))
	}
	equal(t, "shown", c.Settings()["column.hash"], "ssn,Email")

	missed := func(name, column string, topics ...string) bool {
		topic, err := c.Topic(name)
		must(t, err)
		return c.CheckMissed(topic, []string{"id", column}, append(topics, "a", "both", "open")) != nil
	}
	equal(t, "missed while there is no topic b", []bool{missed("c", "FAX"), missed("c", "fax", "b"), missed("c", "phone"), missed("open", "fax")},
		[]bool{true, false, false, false})

	version := func(column string) *Connector {
		return mustParse(t, "a.yaml", worker+"column.hash: "+column+"\nconnectors: [{name: a, topics: a, column.hash: z}]").Connectors[0]
	}
	equal(t, "a new inherited rule is a change", version("x").Same(version("y")), false)
}

func TestNoRuleIsShedInSilence(t *testing.T) {
	isolate(t)
	t.Setenv("NOTHING", " ")
	const mask = "transforms: {m: {type: MaskField, fields: a}, r: {type: RegexRouter, regex: x, replacement: y}}, "
	const shared = "overrides: {pii: {topics: shop.users, column.redact: a}}\n"
	for _, c := range [][3]string{
		{"", `column.hash: a, overrides: {o: {topics: shop.t, column.hash: ""}}`, "overrides.o.column.hash: is empty, though column.hash hides a"},
		{"column.exclude: a\n", `column.exclude: ""`, "write none to lift it"},
		{"", mask + "overrides: {o: {topics: shop.t, transforms: r}}", "leaves out m, which hides columns"},
		{"", "transforms: {k: {type: ReplaceField, include: id}}, overrides: {o: {topics: shop.t, transforms: ''}}", "leaves out k, which keeps only"},
		{"", `column.redact: "${env:NOTHING}"`, "column.redact: its reference gives nothing"},
		{"rest.auth.token: ${env:NOTHING}\n", "flush.rows: 1", "rest.auth.token: its reference gives nothing"},
		{"", "transforms: {r: {type: ReplaceField, renames: 'a:b'}, x: {type: ReplaceField, exclude: a}}", "exclude b"},
		{"", "overrides.o.topics: shop.t, overrides.o.column.hash: a", "has no effect until o is listed"},
		{"", "overrides: {o: {topics: users, column.hash: a}}", `"users" matches none of the topics`},
		{"", "overrides: {o: {topics: 'shop.a, Shop.b', column.hash: a}}", `"Shop.b" matches none`},
		{"", "overrides: {o: {topics: 'shop.a; shop.b', column.hash: a}}", "matches none"},
		{"", "overrides: {o: {topics: 'shop.a # why', column.hash: a}}", "matches none"},
		{"", "overrides: {o: {topics: ',', column.hash: a}}", "o has no topics"},
		{shared, "overrides: {o: {topics: shop.t, table.mode: append}}", "leaves out the top level's pii"},
		{shared, "overrides.pii.topics: shop.staff", "leaves out shop.users"},
		{strings.Replace(shared, "shop.", "", 1), "flush.rows: 1", `"users" matches none`},
	} {
		refused(t, "a.yaml", fmt.Sprintf("%s%sconnectors: [{name: a, topics.regex: 'shop\\..*', %s}]", worker, c[0], c[1]), c[2])
	}
	refused(t, "a.yaml", worker+"connectors: [{name: a, topics: users, overrides: {o: {topics: user, column.hash: a}}}]", `"user" matches none`)

	// The top level's override is for one connector, and the other need not list it.
	file := mustParse(t, "a.yaml", worker+shared+`connectors:
  - {name: a, topics.regex: 'shop\..*', overrides: "pii, o", overrides.o.topics: '(?i).*\.(ORDERS|x{2,3})$', overrides.o.column.hash: b}
  - {name: b, topics: crm, overrides: {o: {topics: crm, table.mode: append}}}
  - {name: c, topics: erp}`)
	equal(t, "warnings", file.Warnings, nil)
}
