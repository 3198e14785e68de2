package format

import "github.com/lakesink/lakesink/schema/internal/scan"

// labels holds the JSON that led up to each value of the last object in some place: a comma unless it is first, a plain name and a colon.
// The next object there most likely has the same, and one comparison then reads each. A nil *labels remembers nothing.
type labels []label

type label struct {
	scan.Label
	name []byte // within its text
}

const maxLabel = 128

// take steps over the label of an object's member i, and returns its name, or nil if it is not the last object's.
func (ls labels) take(r *JSONReader, i int) []byte {
	if i < len(ls) && r.TakeLabel(&ls[i].Label) {
		return ls[i].name
	}
	return nil
}

// learn is for any other member. At the object's end it returns false.
func (ls *labels) learn(r *JSONReader, i int) (name []byte, more bool) {
	at, before := r.Offset(), min(i, 1)+len(`"`)
	if !r.More(i, '}') {
		return nil, false
	}
	name = r.Name()
	if text := r.Since(at); ls != nil && i <= len(*ls) && r.Err() == nil && len(text) == before+len(name)+len(`":`) && len(text) <= maxLabel {
		if i == len(*ls) {
			*ls = append(*ls, label{})
		}
		l := &(*ls)[i]
		l.Set(text)
		l.name = l.Text[before:][:len(name):len(name)]
	}
	return name, true
}
