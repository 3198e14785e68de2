package diff

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lakesink/lakesink/schema"
)

// comparison is one source and its target.
type comparison struct {
	result *Result
	opts   *Options
	report *Table
	store  *store
	link   *link // nil unless a connector writes the target
	fold   *fold // the source, if that is a topic

	source, target side
	pairs          []pair
	keys           int // the first so many pairs
	only           Only
	narrowed       bool // the options leave out some of the source's columns

	blind  blindSpots
	found  *pile     // the state of each key that differs
	readAt time.Time // when those states had been read
	cells  [2][]schema.Cell
}

type side struct {
	*relation
	label    string // source or target
	db       database
	table    string // to be described, unless that is done
	filter   string // the user's
	confined []string
}

func (r *Result) newComparison(sourceTable, targetTable string) *comparison {
	c := &comparison{
		result: r, opts: &r.opts, store: newStore(r.opts.SpoolDir), only: r.opts.Only,
		report: &Table{Source: sourceTable, Target: targetTable, Began: r.Started, Key: []string{}, Schema: []SchemaDifference{}, Columns: []ComparedColumn{}, Rows: []Row{}},
		source: side{label: "source", db: r.source, table: sourceTable, filter: r.opts.Source.Where},
		target: side{label: "target", db: r.target, table: targetTable, filter: r.opts.Target.Where},
	}
	c.store.seed = r.seed
	c.blind.keys = c.store.pile()
	r.comparisons, r.Tables = append(r.comparisons, c), append(r.Tables, c.report)
	return c
}

func (s *side) describe(ctx context.Context, query string) (err error) {
	if s.relation == nil {
		s.relation, err = describe(ctx, s.db, s.table, query)
	}
	return s.blame(err)
}

func (s *side) blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", s.label, err)
}

// fromWhere returns the clauses that give the side's rows, or those of them that meet a condition.
func (s *side) fromWhere(condition string) string {
	var conditions []string
	for _, c := range append([]string{s.filter, condition}, s.confined...) {
		if c != "" {
			conditions = append(conditions, "("+c+"\n)") // the line break ends a comment
		}
	}
	if conditions == nil {
		return "\nFROM " + s.from
	}
	return "\nFROM " + s.from + "\nWHERE " + strings.Join(conditions, " AND ")
}

// columnsOf returns a side's half of each pair.
func (c *comparison) columnsOf(s *side) []column {
	return mapped(c.pairs, func(p pair) column {
		if s == &c.source {
			return p.source
		}
		return p.target
	})
}

// both does the same for the two sides at once. The first failure cancels the other.
func (c *comparison) both(ctx context.Context, do func(ctx context.Context, i int, s *side) error) error {
	group, ctx := errgroup.WithContext(ctx)
	for i, s := range []*side{&c.source, &c.target} {
		group.Go(func() error { return s.blame(do(ctx, i, s)) })
	}
	return group.Wait()
}

// compare takes the first look.
func (c *comparison) compare(ctx context.Context) error {
	if l := c.link; c.opts.Source.Kafka {
		// The target is to equal what the topic held at the start, so the connector gets its time to apply that.
		c.meter("waiting for the connector", 0)
		if _, err := l.await(ctx, l.first.Ends, l.firstAt.Add(l.patience(c.opts))); err != nil {
			return err
		}
	}
	c.meter("describing", 0)
	if err := c.target.describe(ctx, c.opts.Target.Query); err != nil {
		return err
	}
	c.report.Target = c.target.name
	if err := c.describeSource(ctx); err != nil {
		return err
	}
	c.report.Source = c.source.name
	c.confine()
	if err := c.plan(); err != nil {
		return err
	}

	piles := [2]*pile{c.store.pile(), c.store.pile()}
	defer piles[0].discard()
	defer piles[1].discard()
	equal, err := c.gather(ctx, piles)
	if err != nil {
		return err
	}
	c.readAt, c.found = time.Now(), c.store.pile()
	c.report.SourceRows, c.report.TargetRows = equal+piles[0].count, equal+piles[1].count
	progress := c.meter("comparing", piles[0].count+piles[1].count)
	var record []byte
	err = join(ctx, piles[:], func(key []byte, m []match) error {
		s := state{m[0], m[1]}
		if progress.add(s.source.count + s.target.count); c.judge(s, nil) == same {
			return c.blind.see(key, s, c.fold, c.pairs)
		}
		record = s.encode(record[:0])
		return c.found.add(key, record)
	})
	return cmp.Or(err, c.found.rest(), c.blind.keys.rest())
}

// gather fills the piles with the rows that may differ, and returns how many others each side has.
func (c *comparison) gather(ctx context.Context, piles [2]*pile) (equal int64, err error) {
	digests, summable := c.digests()
	var conditions [2]string
	var total int64
	switch {
	case summable && c.opts.Source.Workspace != nil && c.opts.Source.Workspace == c.opts.Target.Workspace && c.opts.Source.Catalog == c.opts.Target.Catalog:
		c.report.Method = "join"
		return c.joinThere(ctx, digests, piles)
	case summable && !c.source.isQuery && !c.target.isQuery:
		c.report.Method = "checksums"
		if conditions, equal, total, err = c.narrow(ctx, digests); err != nil || total == 0 {
			return equal, err
		}
	default:
		c.report.Method = "stream"
	}
	progress := c.meter("reading", total)
	return equal, c.both(ctx, func(ctx context.Context, i int, s *side) error {
		err := c.read(ctx, s, conditions[i], func(key, row []byte) error {
			progress.step()
			return piles[i].add(key, row)
		})
		return cmp.Or(err, piles[i].rest())
	})
}

// read visits a side's rows that meet a condition, each with its key.
func (c *comparison) read(ctx context.Context, s *side, condition string, visit func(key, row []byte) error) error {
	e := c.encoder(s)
	if s == &c.source && c.fold != nil {
		return c.fold.each(ctx, false, func(cells []schema.Cell) error { return visit(e.encodeCells(cells)) })
	}
	exprs := mapped(e.columns, func(c column) string { return c.expr })
	return s.db.query(ctx, "SELECT "+commas(exprs)+s.fromWhere(condition), func(raw [][]byte) error { return visit(e.encode(raw)) })
}

// encoder makes keys and rows of one side's values. Its results last until it is next called.
type encoder struct {
	*comparison
	columns  []column
	isSource bool

	key, row     schema.Row
	text, hidden []byte
}

func (c *comparison) encoder(s *side) *encoder {
	return &encoder{comparison: c, columns: c.columnsOf(s), isSource: s == &c.source}
}

func (e *encoder) encode(raw [][]byte) (key, row []byte) {
	e.key, e.row = e.key[:0], e.row[:0]
	for i, value := range raw {
		if fixed := e.pairs[i].fixed; fixed != nil && e.isSource {
			value = fixed
		}
		if value == nil {
			e.add(i, schema.Cell{})
		} else {
			e.add(i, schema.Cell{State: schema.Present, Value: value})
		}
	}
	return e.key, e.row
}

// encodeCells takes a row of the topic, which lacks the columns that were added after it.
func (e *encoder) encodeCells(cells []schema.Cell) (key, row []byte) {
	e.key, e.row = e.key[:0], e.row[:0]
	for i := range e.columns {
		if at := e.columns[i].place; at < len(cells) {
			e.add(i, cells[at])
		} else {
			e.add(i, schema.Cell{State: schema.Absent})
		}
	}
	return e.key, e.row
}

func (e *encoder) add(i int, cell schema.Cell) {
	if cell.State != schema.Present {
		if e.row = e.row.AppendState(cell.State); i < e.keys {
			e.key = e.key.AppendState(cell.State)
		}
		return
	}
	p, column, text := &e.pairs[i], &e.columns[i], cell.Value
	if column.parse != nil {
		e.text = column.parse(e.text[:0], text)
		text = e.text
	}
	if p.protect != nil && e.isSource {
		e.hidden = p.protect(e.hidden[:0], text)
		text = e.hidden
	}
	if e.row = e.row.Append(text); i < e.keys {
		e.key = e.key.Append(p.canonical(text, column.kind))
	}
}

// state is what the two sides have under one key.
type state struct{ source, target match }

func (s state) encode(dst []byte) []byte {
	dst = binary.AppendVarint(binary.AppendVarint(dst, s.source.count), s.target.count)
	return append(appendSized(dst, s.source.value), s.target.value...)
}

func decodeState(record []byte) (s state) {
	var n, m int
	s.source.count, n = binary.Varint(record)
	s.target.count, m = binary.Varint(record[n:])
	s.source.value, s.target.value = cutSized(record[n+m:])
	return s
}

// either returns a side that has the key.
func (s state) either() match {
	if s.source.count > 0 {
		return s.source
	}
	return s.target
}

// judge says how a key differs. It calls changed, if that is set, with each column that does.
func (c *comparison) judge(s state, changed func(column int)) Difference {
	switch source, target := s.source.count, s.target.count; {
	case source == 0 && (target == 0 || c.only == SourceKeys), target == 0 && c.only == TargetKeys:
		return same
	case source > 1 || target > 1:
		return Duplicated
	case source == 0:
		return Extra
	case target == 0:
		return Missing
	case bytes.Equal(s.source.value, s.target.value):
		return same
	}
	c.cells[0], c.cells[1] = schema.Row(s.source.value).Cells(c.cells[0][:0]), schema.Row(s.target.value).Cells(c.cells[1][:0])
	verdict := same
	for i := c.keys; i < len(c.pairs); i++ {
		if c.pairs[i].equal(c.cells[0][i], c.cells[1][i], c.opts.Tolerance) {
			continue
		}
		if verdict = Changed; changed == nil {
			break
		}
		changed(i)
	}
	return verdict
}

// keyedBy reports whether a side's own primary key keeps the comparison's keys apart.
func (c *comparison) keyedBy(s *side) bool {
	key := mapped(c.columnsOf(s)[:c.keys], column.name)
	return s.unique && len(s.key) > 0 && !slices.ContainsFunc(s.key, func(name string) bool { return !slices.Contains(key, name) })
}

// meter counts the rows of one phase.
type meter struct {
	result *Result
	phase  Progress
	done   atomic.Int64
}

const meterStride = 4096

func (c *comparison) meter(phase string, total int64) *meter {
	m := &meter{result: c.result, phase: Progress{Table: c.report.Target, Phase: phase, Total: total}}
	c.result.tell(m.phase)
	return m
}

func (m *meter) step() { m.add(1) }

func (m *meter) add(n int64) {
	if done := m.done.Add(n); done/meterStride != (done-n)/meterStride {
		p := m.phase
		p.Done = done
		m.result.tell(p)
	}
}
