package diff

import (
	"cmp"
	"fmt"
	"slices"
)

// Verdict says in a word or two how a table stands.
type Verdict string

// The verdicts. Only the first three rest on proof.
const (
	Equal       Verdict = "equal"
	Repaired    Verdict = "repaired"      // it differed, and a repair has left no difference
	EqualInPart Verdict = "equal in part" // in all but what the options or the connector's settings leave out
	Unproven    Verdict = "not proven"    // no difference is known, but there are doubts
	Different   Verdict = "different"
	NotCompared Verdict = "not compared"
)

var bestFirst = []Verdict{Equal, Repaired, EqualInPart, Unproven, Different, NotCompared}

// Holds reports whether all that was to be compared is proven equal.
func (v Verdict) Holds() bool { return slices.Contains(bestFirst[:3], v) }

// Worse returns the less favourable of two verdicts. Any is worse than none.
func (v Verdict) Worse(other Verdict) Verdict {
	if slices.Index(bestFirst, other) > slices.Index(bestFirst, v) {
		return other
	}
	return v
}

func (t *Table) doubt(format string, args ...any) { addOnce(&t.Doubts, format, args...) }

func (t *Table) omit(format string, args ...any) { addOnce(&t.Omitted, format, args...) }

func addOnce(texts *[]string, format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(*texts, text) {
		*texts = append(*texts, text)
	}
}

func (t *Table) verdict() Verdict {
	switch {
	case t.Error != "":
		return NotCompared
	case t.LacksColumns(), t.Differences() > 0 && !t.Repair.Complete():
		return Different
	case len(t.Doubts) > 0:
		return Unproven
	case t.Differences() > 0:
		return Repaired
	case len(t.Omitted) > 0:
		return EqualInPart
	default:
		return Equal
	}
}

// conclude gives the verdicts, on the tables as they stand now.
func (r *Report) conclude() {
	r.Counts, r.Verdict = Counts{}, ""
	for _, t := range r.Tables {
		t.Verdict = t.verdict()
		r.Add(t.Counts)
		r.Verdict = r.Verdict.Worse(t.Verdict)
	}
	if len(r.Skipped) > 0 {
		r.Verdict = r.Verdict.Worse(Unproven)
	}
	r.Verdict = cmp.Or(r.Verdict, Unproven)

	// A table with several sources is proven by all of them or by none.
	proven := map[string]bool{}
	for _, t := range r.Tables {
		so, seen := proven[t.Target]
		proven[t.Target] = (so || !seen) && t.fromOrigin && len(t.Omitted) == 0 && t.Verdict.Holds()
	}
	for _, t := range r.Tables {
		t.ProvenEqual = proven[t.Target] && !t.othersUnseen
	}
}
