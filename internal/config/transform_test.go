package config

import (
	"strings"
	"testing"

	"github.com/lakesink/lakesink/internal/policy"
)

func TestRegexRouter(t *testing.T) {
	for _, c := range []struct{ regex, replacement, want string }{
		{`shop\.(.*)\.(.*)`, "$1_x.$2", "public_x.orders"},
		{`(.*)\.(?<name>[a-z]+)`, "raw.${name}", "raw.orders"},
		{`.*\.(.*)`, "$10", "default.orders0"},
		{`.*\.(.*)`, `a.\$$1`, "a.$orders"},
		{`public\.(.*)`, "part.$1", "public.orders"},
	} {
		topic := topicWith(t, "shop.public.orders",
			"transforms: {r: {type: org.apache.kafka.connect.transforms.RegexRouter, regex: '"+c.regex+"', replacement: '"+c.replacement+"'}}")
		equal(t, c.replacement, []any{topic.Target[1] + "." + topic.Target[2], topic.Shareable}, []any{c.want, c.want != "public.orders"})
	}
}

func TestTransformsApplyInOrder(t *testing.T) {
	c := topicWith(t, "shop.public.orders", `
transforms: unwrap, swap, route, insert, mask, keep, again
transforms.again: {type: ReplaceField$Value, renames: "b:c, __op:op", exclude: at}
transforms.keep: {type: ReplaceField$Value, include: "id, a, b, secret, __op, __when, origin, at"}
transforms.mask: {type: MaskField$Value, fields: a, replacement: x}
transforms.insert: {type: InsertField$Value, topic.field: origin!, offset.field: at, partition.field: left_out}
transforms.route: {type: RegexRouter, regex: '.*', replacement: all}
transforms.swap: {type: ReplaceField$Value, renames: "a:b, b:a", blacklist: secret}
transforms.unwrap: {type: io.debezium.transforms.ExtractNewRecordState, add.fields: "op, source.ts_ms:when"}
`).Columns
	equal(t, "include", c.Include, []string{"a", "b", "id"})
	equal(t, "exclude", c.Exclude, []string{"secret"})
	equal(t, "rename", c.Rename, map[string]string{"a": "c", "b": "a"})
	equal(t, "redact", c.Redact, map[string]policy.Redaction{"b": {Mask: true, Replacement: "x"}})
	equal(t, "added", c.Added, []policy.Added{{Column: "op", Field: "op", Value: ""}, {Column: "__when", Field: "source.ts_ms", Value: ""}, {Column: "origin", Field: "static", Value: "all"}})
}

func TestExtractNewRecordStateDeletes(t *testing.T) {
	for settings, want := range map[string]string{
		"":                                     "mirror _deleted deletes",
		"delete.tombstone.handling.mode: drop": "mirror _deleted",
		"delete.tombstone.handling.mode: rewrite":            "soft-delete __deleted deletes",
		"delete.handling.mode: rewrite":                      "soft-delete __deleted deletes",
		"delete.handling.mode: drop, drop.tombstones: false": "mirror _deleted deletes",
	} {
		topic := topicWith(t, "t", "transforms: {u: {type: ExtractNewRecordState, "+settings+"}}")
		got := string(topic.Mode) + " " + topic.Columns.Deleted
		if policy.ContainsName(topic.Operations, "delete") {
			got += " deletes"
		}
		equal(t, settings, got, want)
	}
}

func TestAnOverrideHasItsOwnTransforms(t *testing.T) {
	const lines = `
transforms: {hide: {type: MaskField$Value, fields: a}}
overrides: {open: {topics: open, transforms: "", transforms.hide.fields: none}, more: {topics: more, transforms.hide.fields: "a, b"}}
`
	for topic, want := range map[string]int{"any": 1, "open": 0, "more": 2} {
		equal(t, topic, len(topicWith(t, topic, lines).Columns.Redact), want)
	}
}

func TestTransformsThatAreRefused(t *testing.T) {
	isolate(t)
	for transforms, want := range map[string]string{
		"{a: {type: x.Flatten$Value}}":                                               "the transform Flatten$Value is not supported: only RegexRouter",
		"{a: {type: x.ReplaceField$Key}}":                                            "the transform ReplaceField$Key is not supported",
		"{a: {type: Cast$Value, spec: 'a:int8'}}":                                    "see column.types",
		"{a: {type: MaskField$Value, fields: a, predicate: p}}":                      "transforms.a.predicate: predicates are not supported",
		"{a: {type: MaskField$Value, field: a}}":                                     "transforms.a.field: is not supported: MaskField$Value takes fields, replacement",
		"{a: {type: RegexRouter, regex: '(a)', replacement: $2}}":                    "$2, which is no group",
		"{a: {type: InsertField$Value, static.field: a}}":                            "go together",
		"{a: {type: ExtractNewRecordState, add.fields: transaction.id}}":             "transaction.id, which is not supported",
		"{a: {type: MaskField, fields: a}, b: {type: ExtractNewRecordState}}":        "list ExtractNewRecordState first",
		"{a: {type: ReplaceField, include: a}, b: {type: ReplaceField, include: b}}": "leave none of the source's columns",
		"{a: {type: ReplaceField, renames: 'a:b'}, b: {type: MaskField, fields: a}}": "a cannot be masked",
		"a": "transforms.a.type is not set",
		"\noverrides: {o: {topics: t, transforms: '', transforms.b.type: MaskField}}": "has no effect until b is listed",
		"\ntransforms.a.type: MaskField":                                              "has no effect until a is listed",
	} {
		if _, err := Parse("test.yaml", []byte(minimal+"transforms: "+transforms)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s:\n got %v\nwant %s", transforms, err, want)
		}
	}
}
