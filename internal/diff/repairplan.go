package diff

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/lakesink/lakesink/internal/policy"
	"github.com/lakesink/lakesink/schema"
)

const maxReasons = 10

// Repair is the plan to repair a table, and once Done, how that went.
type Repair struct {
	// ID is a digest of the two tables, the columns, and each key with how it differs. Plans that write the same share it.
	ID      string `json:"id"`
	Insert  int64  `json:"insert"`
	Update  int64  `json:"update"`
	Delete  int64  `json:"delete"`
	Rewrite int64  `json:"rewrite"`           // keys whose rows all give way to the source's one
	Refusal string `json:"refusal,omitempty"` // why nothing can be done

	Done         bool     `json:"done"`
	Repaired     int64    `json:"mended"`  // keys that were written, and then read back as equal
	AlreadyEqual int64    `json:"healed"`  // were equal by the time of the repair
	Pending      int64    `json:"pending"` // were left alone, as changes of them are on their way
	Left         int64    `json:"left"`    // still differ
	Reasons      []string `json:"reasons,omitempty"`
	Error        string   `json:"error,omitempty"`
}

// Complete reports whether no difference that was found is left.
func (r *Repair) Complete() bool { return r != nil && r.Done && r.Pending+r.Left == 0 }

func (r *Repair) explain(reason string) {
	if len(r.Reasons) < maxReasons && !slices.Contains(r.Reasons, reason) {
		r.Reasons = append(r.Reasons, reason)
	}
}

// completePlan completes the plan.
func (r *repairer) completePlan(ctx context.Context) error {
	c := r.c
	plan := r.plan
	plan.Refusal = r.refusal()
	// The keys come in no order, and each once, so their hashes are combined by XOR.
	columns := mapped(c.pairing.pairs, func(p pair) [2]string { return [2]string{p.source.Name, p.target.Name} })
	id := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", c.report.Source, c.report.Target, columns))
	var record []byte
	err := c.found.each(ctx, func(key, value []byte) error {
		s := decodeState(value)
		record = fmt.Appendf(record[:0], "%d %d %s", min(s.source.count, 2), min(s.target.count, 2), key)
		if c.pairing.keyless {
			record = fmt.Appendf(record, " %d", s.source.count-s.target.count)
		}
		sum := sha256.Sum256(record)
		subtle.XORBytes(id[:], id[:], sum[:])
		// Its row would land on another key, which is then deleted as an extra one.
		if i := c.pairing.lossyColumn(s); i >= 0 && i < c.pairing.keys && plan.Refusal == "" {
			plan.Refusal = r.obstacle(s)
		}
		switch {
		case s.target.count < 2 || c.pairing.keyless || r.obstacle(s) != "":
		case s.source.count == 0:
			plan.Delete++
		default:
			plan.Rewrite++
		}
		return nil
	})
	plan.ID = hex.EncodeToString(id[:16])
	return err
}

func (r *repairer) refusal() string {
	c := r.c
	switch l := c.link; {
	case c.target.lake == nil || c.target.lake.Type != "MANAGED" && c.target.lake.Type != "EXTERNAL":
		return "only a Delta table in Databricks can be repaired"
	case c.source.rowSecurity && r.plan.Delete > 0:
		return "row-level security may hide the extra rows from this user of the source: use one with BYPASSRLS, or --only source"
	case l == nil && c.owner() != "":
		return fmt.Sprintf("lakesink fills the table from topic %s, and a repair must not race it: give its connector with -c FILE",
			c.owner())
	case l == nil && c.pairing.keyless:
		return "neither side has a primary key: name the columns that identify a row with --key"
	case l == nil:
		return ""
	case len(c.pairing.withheld) > 0:
		return fmt.Sprintf("the source's %s may be a hidden column under a new name: repair once the table has had a change with it",
			commas(c.pairing.withheld))
	case l.keyless != c.pairing.keyless, l.keyless && c.pairing.narrowed:
		return "the connector must write a row by the same columns that it was compared by: leave out --key, --columns and --ignore"
	case c.source.fold == nil && l.notFedBy(c.source.relation) != "":
		return l.notFedBy(c.source.relation) + ": name that table as the source, or repair from the topic"
	case len(l.key) > 0 && (len(l.key) != c.pairing.keys ||
		slices.ContainsFunc(c.report.Key, func(name string) bool { return !hasName(l.key, name) })):
		return fmt.Sprintf("the connector's key is %s, and a repair must use it: leave out --key", commas(l.key))
	case c.source.fold == nil && !l.applies("insert", "update", "snapshot"):
		return "the operations setting leaves out some changes on purpose"
	case c.report.Extra > 0 && l.shared && len(l.fixed) == 0:
		return "other sources feed the table, and the extra rows may be theirs: use --only source"
	default:
		return ""
	}
}

func (r *repairer) mode() policy.Mode {
	if r.c.link == nil {
		return policy.Mirror
	}
	return r.c.link.topic.Mode
}

func isUnchanged(c schema.Cell) bool { return c.State == schema.Unchanged }

// obstacle says why a key that differs cannot be repaired, if it cannot.
func (r *repairer) obstacle(s keyState) string {
	c := r.c
	inserts := s.source.count == 1 && s.target.count != 1
	switch lossy := c.pairing.lossyColumn(s); {
	case s.source.count > 1 && !c.pairing.keyless:
		return "the source has more than one row for a key"
	case lossy >= 0:
		target := c.pairing.pairs[lossy].target
		return fmt.Sprintf("column %s is %s, which cannot keep the source's text; make it STRING", target.Name, target.Type)
	case inserts && c.pairing.narrowed:
		return "a row cannot be inserted with only some of its columns; leave out --columns and --ignore"
	case inserts && slices.ContainsFunc(schema.Row(s.source.value).Cells(nil), isUnchanged):
		return "the topic no longer has a large value of a row; repair from the database"
	default:
		return ""
	}
}
