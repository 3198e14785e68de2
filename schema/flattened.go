package schema

import (
	"bytes"
	"fmt"
	"strings"
)

// addedRoles maps the names that ExtractNewRecordState gives to the fields or headers that it adds.
func addedRoles(prefixSetting *string, entries []string) (map[string]role, error) {
	prefix := "__"
	if prefixSetting != nil {
		prefix = *prefixSetting
	}
	specs := map[string]role{}
	for name, r := range sourceRoles {
		specs[name], specs["source."+name] = r, r
	}
	for name, r := range transactionRoles {
		specs["transaction."+name] = r
	}
	for name, r := range envelopeRoles { // a bare ts_ms is the envelope's
		specs[name] = r
	}
	nameOf := func(spec string) string { return prefix + strings.ReplaceAll(spec, ".", "_") }

	roles := map[string]role{"__deleted": roleDeleted}
	if prefix != "" { // without one, metadata cannot be told from a column such as name or table
		for spec, r := range specs {
			roles[nameOf(spec)] = r
		}
	}
	for _, entry := range entries {
		spec, rename, renamed := strings.Cut(strings.TrimSpace(entry), ":")
		switch {
		case spec == "" || renamed && rename == "":
			return nil, fmt.Errorf("%q is not of the form field or field:name", entry)
		case renamed:
			roles[prefix+rename] = max(specs[spec], roleUnused)
		default:
			roles[nameOf(spec)] = max(specs[spec], roleUnused)
		}
	}
	return roles, nil
}

// headerText returns a header's value, whether SimpleHeaderConverter or JsonConverter wrote it.
func headerText(value []byte) []byte {
	if bytes.HasPrefix(value, []byte(`{"schema":`)) {
		_, value, _ = bytes.Cut(value, []byte(`"payload":`))
		value = bytes.TrimSuffix(value, []byte("}"))
	}
	if string(value) == "null" {
		return nil
	}
	if !bytes.HasPrefix(value, []byte(`"`)) {
		return value
	}
	var r jsonReader
	r.Reset(value)
	return r.Text()
}
