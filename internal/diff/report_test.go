package diff

import "testing"

func TestAVerdictHoldsOnlyOnProof(t *testing.T) {
	differs, doubts, omitted := Counts{Missing: 1}, []string{"a doubt"}, []string{"some rows"}
	for name, c := range map[string]struct {
		report Report
		want   Verdict
		proven bool // the first table is equal to its database
	}{
		"equal":                {Report{Tables: []*Table{{fromOrigin: true}}}, Equal, true},
		"to another source":    {Report{Tables: []*Table{{}}}, Equal, false},
		"with sources unseen":  {Report{Tables: []*Table{{fromOrigin: true, othersUnseen: true}}}, Equal, false},
		"in part":              {Report{Tables: []*Table{{fromOrigin: true, Omitted: omitted}}}, EqualInPart, false},
		"repaired":             {Report{Tables: []*Table{{fromOrigin: true, Counts: differs, Repair: &Repair{Done: true}}}}, Repaired, true},
		"repaired in part":     {Report{Tables: []*Table{{fromOrigin: true, Counts: differs, Omitted: omitted, Repair: &Repair{Done: true}}}}, Repaired, false},
		"repaired, but doubts": {Report{Tables: []*Table{{fromOrigin: true, Counts: differs, Doubts: doubts, Repair: &Repair{Done: true}}}}, Unproven, false},
		"left to the stream":   {Report{Tables: []*Table{{fromOrigin: true, Counts: differs, Repair: &Repair{Done: true, Pending: 1}}}}, Different, false},
		"a column short":       {Report{Tables: []*Table{{fromOrigin: true, Schema: []SchemaDifference{{Column: "c", SourceType: "INT"}}}}}, Different, false},
		"one source of two":    {Report{Tables: []*Table{{fromOrigin: true}, {fromOrigin: true, Doubts: doubts}}}, Unproven, false},
		"beside a failure":     {Report{Tables: []*Table{{fromOrigin: true}, {Target: "other", Error: "no"}}}, NotCompared, true},
		"beside a skipped one": {Report{Tables: []*Table{{fromOrigin: true}}, Skipped: []string{"t: why"}}, Unproven, true},
	} {
		if c.report.conclude(); c.report.Verdict != c.want || c.report.Tables[0].ProvenEqual != c.proven {
			t.Errorf("%s: %q and proven %t, want %q and %t", name, c.report.Verdict, c.report.Tables[0].ProvenEqual, c.want, c.proven)
		}
	}
}
