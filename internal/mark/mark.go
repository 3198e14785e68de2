// Package mark is how a table says that it may differ from its source: a list of reasons, kept in a table property.
package mark

import (
	"encoding/json"
	"slices"
	"strings"
	"time"
)

// Property holds a table's reasons as a JSON array. A complete table has none, or an empty array.
const Property = "lakesink.incomplete"

// Cause is the kind of a reason. Its values are stored data.
type Cause string

// Unreadable stands for a property that does not hold a list of reasons.
const Unreadable Cause = "unreadable"

// Reason is one doubt about a table. Its JSON is stored data.
type Reason struct {
	Cause   Cause     `json:"cause"`
	Columns []string  `json:"columns,omitempty"` // none if it is about whole rows
	Since   time.Time `json:"since"`
	Text    string    `json:"text"`
	Remedy  string    `json:"remedy"` // what would clear it
}

func (r Reason) String() string { return r.Text + " (" + r.Remedy + ")" }

// List is the reasons of one table, oldest first, with at most one for each cause.
type List []Reason

// Read returns the reasons among a table's properties. A property that cannot be read is a reason itself.
func Read(properties map[string]string) List {
	var l List
	if text := properties[Property]; text != "" && json.Unmarshal([]byte(text), &l) != nil {
		return List{{Cause: Unreadable, Text: "the property " + Property + " cannot be read", Remedy: "compare the table with lakesink diff --source"}}
	}
	return l
}

// Has reports whether the list has a reason of that cause.
func (l List) Has(cause Cause) bool {
	return slices.ContainsFunc(l, func(r Reason) bool { return r.Cause == cause })
}

func (l List) String() string {
	var texts []string
	for _, r := range l {
		texts = append(texts, r.Text)
	}
	return strings.Join(texts, "; ")
}
