package export

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/internal/rows"
	"github.com/lakesink/lakesink/schema"
)

// The kinds of plan. They are stored, and are part of the names of files.
const (
	fullKind     = "full"
	snapshotKind = "snapshot" // the first run of the other modes
	rowsKind     = "rows"     // those past a watermark
	changesKind  = "changes"
)

const (
	samplesPerPart = 1000 // which makes parts equal to within a few percent
	maxSamples     = 1_000_000
	maxParts       = 4000
	longestBound   = 100
)

// plan is a run of one table.
type plan struct {
	Began  time.Time `json:"began"`
	Kind   string    `json:"kind"`
	Digest string    `json:"digest"`

	Selection string `json:"selection,omitempty"`

	Version   *int64   `json:"version,omitempty"` // that every part reads, or the last whose changes are read
	Watermark *string  `json:"watermark,omitempty"`
	Window    []string `json:"window,omitempty"`
	Late      []string `json:"late,omitempty"` // the buckets of the window before it that have changed

	Census     *census     `json:"census,omitempty"`
	LateRanges *lateRanges `json:"late_ranges,omitempty"`
	Again      bool        `json:"again,omitempty"` // the rows behind the watermark are read too

	// Each bound begins a part, after the first. It is a value of the split key, or for changes a version.
	SplitKey string   `json:"split_key,omitempty"`
	Bounds   []string `json:"bounds,omitempty"`
	Expected int64    `json:"expected,omitempty"` // rows, if they were counted

	Done []int `json:"done,omitempty"`
	Rows int64 `json:"rows,omitempty"` // in those parts

	Committing *committing `json:"committing,omitempty"`
}

func (p *plan) markDone(part int, rows int64) {
	p.Done, p.Rows, p.Committing = append(slices.Clone(p.Done), part), p.Rows+rows, nil
}

func (p *plan) parts() int { return len(p.Bounds) + 1 }

// whole reports whether the plan reads every row.
func (p *plan) whole() bool { return p.Kind == fullKind || p.Kind == snapshotKind }

// makePlan plans the run that follows a position, and reports whether it may have any rows.
func (s *source) makePlan(ctx context.Context, from Position) (work bool, err error) {
	s.plan = plan{Began: time.Now().UTC().Truncate(time.Millisecond), Kind: snapshotKind, Digest: s.digest(), Selection: s.selection()}
	switch work = true; {
	case s.spec.Mode == Full:
		s.plan.Kind = fullKind
	case s.spec.Mode == Watermark:
		work, err = s.planWatermark(ctx, from)
	case from.Version != nil:
		return s.planChanges(ctx, *from.Version)
	default:
		err = s.pin(ctx)
	}
	if err != nil || !work {
		return false, err
	}
	return true, s.split(ctx, s.pastWatermark(from))
}

func (s *source) pin(ctx context.Context) error {
	s.statements.Add(1)
	version, err := s.client.Version(ctx, s.spec.Table)
	s.plan.Version = &version
	return err
}

// splitKey returns the column to cut the table by, if it has one.
func (s *source) splitKey() (key databricks.Column, ok bool, err error) {
	name := s.spec.SplitKey
	switch {
	case name == "none":
		return key, false, nil
	case name == "" && len(s.keys) > 0:
		key, ok = s.column(s.keys[0])
	case name == "":
		key, ok = s.cursor, s.cursor.Name != ""
	default:
		if key, ok = s.column(name); !ok {
			return key, false, fmt.Errorf("it has no column %q to split by", name)
		}
	}
	if kind := rows.TypeOf(key.Type).Kind; ok && (kind <= schema.Boolean || kind == schema.Binary || kind >= schema.Variant) {
		if name != "" {
			s.warn("%s is %s, which cannot be cut into ranges, so one query reads it all", key.Name, key.Type)
		}
		ok = false
	}
	return key, ok, nil
}

// split cuts the rows that meet a condition into ranges of about equal size, by a sample that the warehouse sorts.
func (s *source) split(ctx context.Context, condition string) error {
	key, ok, err := s.splitKey()
	if !ok {
		return err
	}
	p := &s.plan
	err = s.scan(ctx, "SELECT count(*) FROM "+s.from(p.Version)+s.where(condition), func(row []string, _ int64) { p.Expected = number(row[0]) })
	parts := min((p.Expected-1)/int64(s.opts.QueryRows)+1, maxParts)
	if err != nil || parts < 2 {
		return err
	}
	if !s.versioned {
		s.warn("only a Delta table has versions, so these ranges are read at different moments and are not consistent under writes; "+
			"set %s to none for one consistent query", s.option("split-key"))
	} else if p.Version == nil {
		if err := s.pin(ctx); err != nil {
			return err
		}
	}

	p.SplitKey = key.Name
	share := float64(min(parts*samplesPerPart, maxSamples)) / float64(p.Expected)
	sample := fmt.Sprintf("SELECT %s FROM %s%s ORDER BY 1", databricks.Ident(key.Name), s.from(p.Version), s.where(condition, fmt.Sprintf("random() < %e", share)))
	var seen, cuts int64
	last := ""
	return s.scan(ctx, sample, func(row []string, of int64) {
		// A bound is a value that exists, so no part after the first is empty. It must survive being stored.
		value := row[0]
		if due := seen * parts / of; due > cuts && value != last && value != "" && len(value) <= longestBound && utf8.ValidString(value) {
			p.Bounds, cuts = append(p.Bounds, value), due
		}
		seen, last = seen+1, value
	})
}

func number(text string) int64 {
	n, _ := strconv.ParseInt(text, 10, 64) // a count or a version
	return n
}

// partSQL returns the query for one part of the plan, which follows a position.
func (s *source) partSQL(from Position, i int) string {
	p := &s.plan
	if p.Kind == changesKind {
		return s.changesSQL(*from.Version, i)
	}
	var lower, upper string
	key, _ := s.column(p.SplitKey)
	name := databricks.Ident(p.SplitKey)
	if i > 0 {
		lower = fmt.Sprintf("%s >= %s", name, literal(key, p.Bounds[i-1]))
	}
	if i < len(p.Bounds) {
		if upper = fmt.Sprintf("%s < %s", name, literal(key, p.Bounds[i])); i == 0 {
			upper += fmt.Sprintf(" OR %s IS NULL", name)
		}
	}
	selected := s.selected
	if s.spec.Mode == Changes { // so that a snapshot's files have the columns of those that follow
		selected += fmt.Sprintf(", 'insert' AS _change_type, CAST(%d AS BIGINT) AS _commit_version, TIMESTAMP '%s' AS _commit_timestamp",
			*p.Version, p.Began.Format(time.RFC3339Nano))
	}
	return "SELECT " + selected + " FROM " + s.from(p.Version) + s.where(s.pastWatermark(from), lower, upper)
}

// after returns the position once a plan is done.
func (p Position) after(done plan) Position {
	p.Pending = nil
	switch p.Mode {
	case Changes:
		p.Version, p.Selection = cmp.Or(done.Version, p.Version), done.Selection
	case Watermark:
		p.Watermark, p.Window, p.Census, p.Selection = done.Watermark, slices.Clone(done.Window), done.Census, done.Selection
	case Full:
	}
	return p
}
