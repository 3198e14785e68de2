// Package mark is how a table says that it may differ from its source: a list of reasons, kept in its properties.
package mark

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/lakesink/lakesink/internal/catalog"
)

// prefix opens the name of a reason's property. Each cause has its own, so two writers never undo each other's marks.
const prefix = "lakesink.incomplete."

// Reason is one doubt about a table. Its JSON is stored data, under the table's lakesink.format.
type Reason struct {
	Cause   Cause     `json:"cause"`
	Columns []string  `json:"columns,omitempty"` // none if it is about whole rows
	Since   time.Time `json:"since"`
	Text    string    `json:"text"`
	Remedy  string    `json:"remedy"` // what would clear it
	// Accepted says that an operator chose to go on, so that this cause stops nothing while the reason stands.
	Accepted bool `json:"accepted,omitempty"`
	// Sweep is set if the rows in doubt are known, and lakesink sweep can remove them.
	Sweep *Sweep `json:"sweep,omitempty"`
	// Attempt is the id of an attempt to heal that began after the cause last came up. No other attempt may clear the reason.
	Attempt string `json:"attempt,omitempty"`
}

// Sweep lists the rows that a snapshot lacked: those that are in none of its key files, and have not changed since.
type Sweep struct {
	Rows    int64           `json:"rows"`
	Keys    string          `json:"keys"`    // the newest of the key files
	Offsets map[int32]int64 `json:"offsets"` // where the topic was, at or before the snapshot's end
	Time    int64           `json:"time"`    // the snapshot's, in microseconds since 1970
}

// New returns a reason that begins now.
func New(cause Cause, columns []string, format string, args ...any) Reason {
	return Reason{
		Cause: cause, Columns: columns, Since: time.Now().UTC().Truncate(time.Second),
		Text: fmt.Sprintf(format, args...), Remedy: cmp.Or(remedies[cause], Repair),
	}
}

func (r Reason) String() string { return r.Text + ". To clear this, " + r.Remedy }

// Property returns the name of the property that holds a reason of this cause.
func (c Cause) Property() string { return prefix + string(c) }

// List is the reasons of one table, oldest first, with at most one for each cause.
type List []Reason

// Read returns the reasons among a table's properties. One whose text cannot be read still counts.
func Read(properties map[string]string) List {
	var l List
	for name, text := range properties {
		if cause, ok := strings.CutPrefix(name, prefix); ok {
			var r Reason
			if json.Unmarshal([]byte(text), &r) != nil || r.Text == "" {
				r = Reason{Text: "the table has the property " + name, Remedy: Repair}
			}
			r.Cause = Cause(cause)
			l = append(l, r)
		}
	}
	slices.SortFunc(l, func(a, b Reason) int { return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Cause, b.Cause)) })
	return l
}

// Find returns the reason of that cause.
func (l List) Find(cause Cause) (Reason, bool) {
	if i := slices.IndexFunc(l, func(r Reason) bool { return r.Cause == cause }); i >= 0 {
		return l[i], true
	}
	return Reason{}, false
}

// Has reports whether the list has a reason of that cause.
func (l List) Has(cause Cause) bool {
	_, ok := l.Find(cause)
	return ok
}

// Accepts reports whether an operator has chosen to go on despite the cause.
func (l List) Accepts(cause Cause) bool {
	r, _ := l.Find(cause)
	return r.Accepted
}

// With returns a new list that has the reasons too. One whose cause is there already adds only what is new in it, so
// that a doubt which comes up in every batch costs no statement, but for one that takes an attempt's id off it.
func (l List) With(reasons ...Reason) List {
	l = slices.Clone(l)
	for _, r := range reasons {
		if i := slices.IndexFunc(l, func(o Reason) bool { return o.Cause == r.Cause }); i >= 0 {
			l[i] = l[i].with(r)
		} else {
			l = append(l, r)
		}
	}
	return l
}

// maxText keeps a reason readable when many columns have added to it.
const maxText = 1000

func (r Reason) with(later Reason) Reason {
	added := slices.DeleteFunc(slices.Clone(later.Columns), func(c string) bool { return slices.Contains(r.Columns, c) })
	switch {
	case r.Cause == Unswept: // only the latest snapshot's list holds
		r.Text, r.Remedy, r.Sweep = later.Text, later.Remedy, later.Sweep
	case len(added) > 0 && len(r.Text) < maxText:
		r.Text += "; " + later.Text
	}
	r.Columns, r.Accepted = append(slices.Clip(r.Columns), added...), r.Accepted || later.Accepted
	r.Attempt = later.Attempt
	return r
}

// Changes returns the properties to set on a table that has the list, for it to have the reasons too.
func (l List) Changes(reasons ...Reason) map[string]string {
	changes := map[string]string{}
	for _, r := range l.With(reasons...) {
		if was, _ := l.Find(r.Cause); !reflect.DeepEqual(was, r) {
			changes[r.Cause.Property()] = catalog.PropertyJSON(r)
		}
	}
	return changes
}

func (l List) String() string {
	var texts []string
	for _, r := range l {
		texts = append(texts, r.Text)
	}
	return strings.Join(texts, "; ")
}
