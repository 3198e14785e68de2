package export

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/lakesink/lakesink/internal/config"
	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/internal/query"
	"github.com/lakesink/lakesink/internal/rows"
	"github.com/lakesink/lakesink/schema"
)

// source is a table or a query, and the statements that read it.
type source struct {
	*Exporter
	spec       Spec
	statements atomic.Int64

	id        string
	versioned bool // it can be read as of a version
	columns   []databricks.Column
	keys      []string
	selected  string // the list after SELECT
	plain     bool   // that list has only columns
	cursor    databricks.Column
	lookback  config.Lookback

	plan plan // as it was when the run began
}

// Expand returns the tables that names stand for, each once. A * in a name's last part stands for any text.
func Expand(ctx context.Context, client *databricks.Client, names []string, catalog string) (tables []databricks.Name, _ error) {
	for _, text := range names {
		name, err := databricks.ParseName(text, catalog, "default")
		if err != nil {
			return nil, err
		}
		found := []string{name.Table}
		if strings.Contains(name.Table, "*") {
			if found, err = tablesIn(ctx, client, name); err != nil {
				return nil, err
			}
			found = slices.DeleteFunc(found, func(table string) bool { ok, _ := path.Match(name.Table, table); return !ok })
			if len(found) == 0 {
				return nil, fmt.Errorf("no table that this principal may see matches %s", name)
			}
		}
		for _, name.Table = range found {
			if !slices.Contains(tables, name) {
				tables = append(tables, name)
			}
		}
	}
	return tables, nil
}

func tablesIn(ctx context.Context, client *databricks.Client, in databricks.Name) (names []string, _ error) {
	if !databricks.InHiveMetastore(in.Catalog) {
		listed, err := client.Catalog.Tables(ctx, in.Catalog, in.Schema)
		for _, table := range listed {
			names = append(names, table.Name)
		}
		return names, err
	}
	shown, err := client.Query(ctx, fmt.Sprintf("SHOW TABLES IN %s.%s", databricks.Ident(in.Catalog), databricks.Ident(in.Schema)))
	if err != nil {
		return nil, err
	}
	for _, row := range shown.Rows {
		names = append(names, (&databricks.Result{Columns: shown.Columns, Rows: [][]*string{row}}).Text("tableName"))
	}
	return names, nil
}

// describe learns what the source is, and checks the spec against it.
func (s *source) describe(ctx context.Context) (err error) {
	if s.spec.Query != "" {
		err = s.describeQuery(ctx)
	} else {
		err = s.describeTable(ctx)
	}
	if err != nil {
		return err
	}
	if len(s.spec.Keys) > 0 {
		s.keys = s.spec.Keys
	}
	s.selectColumns()
	if s.spec.Mode == Watermark {
		return s.findCursor()
	}
	return nil
}

func (s *source) describeQuery(ctx context.Context) (err error) {
	if s.spec.Mode == Changes {
		return errors.New("only a table has a change data feed: name one, or use another mode")
	}
	if s.spec.Query, err = query.Subquery(s.spec.Query); err != nil || s.spec.Mode == Full && s.spec.SplitKey == "" {
		return err
	}
	shape, err := s.open(ctx, "SELECT * FROM "+s.from(nil)+" LIMIT 0")
	if err != nil {
		return err
	}
	for _, c := range shape.Columns {
		s.columns = append(s.columns, databricks.Column{Name: c.Name, Type: c.Type, Nullable: true})
	}
	return nil
}

func (s *source) describeTable(ctx context.Context) error {
	t, err := s.client.Table(ctx, s.spec.Table)
	if err != nil {
		return err
	}
	if t == nil {
		return errors.New("there is no such table, or this principal may not see it: check the name and the grants")
	}
	s.id, s.columns, s.keys = t.ID, t.Columns, t.PrimaryKey
	s.versioned = t.Format == "DELTA" && !strings.HasSuffix(t.Type, "VIEW") && t.Type != "FOREIGN"
	switch {
	case s.spec.Mode != Changes:
	case !s.versioned:
		return errors.New("it is not a Delta table, so it has no change data feed: use the mode watermark or full")
	case !strings.EqualFold(t.Properties["delta.enableChangeDataFeed"], "true"):
		return fmt.Errorf("its change data feed is off. Turn it on with: ALTER TABLE %s SET TBLPROPERTIES ('delta.enableChangeDataFeed' = 'true')", s.spec.Table.SQL())
	case s.id == "":
		detail, err := s.client.Query(ctx, "DESCRIBE DETAIL "+s.spec.Table.SQL())
		if err != nil {
			return err
		}
		s.id = detail.Text("id")
	}
	return nil
}

// column finds a column by its name, with or without backticks.
func (s *source) column(name string) (databricks.Column, bool) {
	name = strings.TrimSpace(name)
	i := slices.IndexFunc(s.columns, func(c databricks.Column) bool {
		return strings.EqualFold(c.Name, name) || strings.EqualFold(databricks.Ident(c.Name).String(), name)
	})
	if i < 0 {
		return databricks.Column{}, false
	}
	return s.columns[i], true
}

// selectColumns quotes what names a column, so that unit price is not read as an alias, and leaves the rest as SQL.
func (s *source) selectColumns() {
	s.selected, s.plain = "*", true
	if all := strings.TrimSpace(strings.Join(s.spec.Columns, ",")); all == "" || all == "*" {
		return
	}
	var list []string
	for _, item := range s.spec.Columns {
		names := strings.Split(item, ",")
		if _, ok := s.column(item); ok {
			names = []string{item}
		}
		if slices.ContainsFunc(names, func(name string) bool { _, ok := s.column(name); return !ok }) {
			list, s.plain = append(list, item+"\n"), false // it may end in a comment
			continue
		}
		for _, name := range names {
			c, _ := s.column(name)
			list = append(list, databricks.Ident(c.Name).String())
		}
	}
	s.selected = strings.Join(list, ", ")
}

func (s *source) from(version *int64) string {
	switch {
	case s.spec.Query != "":
		return "(\n" + s.spec.Query + "\n) AS q"
	case version != nil:
		return fmt.Sprintf("%s VERSION AS OF %d", s.spec.Table.SQL(), *version)
	}
	return s.spec.Table.SQL()
}

// where joins the user's filter and those conditions that are not empty.
func (s *source) where(conditions ...string) string {
	if strings.TrimSpace(s.spec.Where) != "" {
		conditions = append(conditions, s.spec.Where+"\n")
	}
	if conditions = slices.DeleteFunc(conditions, func(c string) bool { return c == "" }); len(conditions) == 0 {
		return ""
	}
	return " WHERE (" + strings.Join(conditions, ") AND (") + ")"
}

// literal spells a value of a column, given as rows.Text spells it.
func literal(c databricks.Column, text string) string {
	if t := rows.TypeOf(c.Type); t.Kind != schema.String {
		return fmt.Sprintf("CAST(%s AS %s)", databricks.Quote(text), t)
	}
	return databricks.Quote(text)
}

// open runs a statement. Parts of it are the user's, so it is judged whole.
func (s *source) open(ctx context.Context, sql string) (*databricks.Rows, error) {
	s.statements.Add(1)
	st := databricks.Statement{SQL: sql, Parameters: s.spec.Parameters}
	if s.spec.Query != "" {
		st.Catalog = s.spec.Table.Catalog
	}
	return query.Open(ctx, s.client, st)
}

// scan visits each row of a statement as text, in which NULL is nothing.
func (s *source) scan(ctx context.Context, sql string, visit func(row []string, of int64)) error {
	result, err := s.open(ctx, sql)
	if err != nil {
		return err
	}
	for batch, err := range result.Batches(ctx, s.budget) {
		if err != nil {
			return err
		}
		visitText(batch, func(row []string) { visit(row, result.Count) })
	}
	return nil
}

func visitText(batch arrow.RecordBatch, visit func([]string)) {
	var cells []rows.Cell
	for _, a := range batch.Columns() {
		cells = append(cells, rows.Text(a, schema.Type{}))
	}
	for i := range int(batch.NumRows()) {
		row := make([]string, len(cells))
		for j, cell := range cells {
			if !rows.IsNull(batch.Column(j), i) {
				row[j] = string(cell(nil, i))
			}
		}
		visit(row)
	}
}

// digest stands for all that decides what a plan's parts hold, and where they go.
func (s *source) digest() string {
	return digestOf(s.client.Host(), s.id, s.spec.Query, s.spec.Parameters, s.selected, s.spec.Where,
		s.spec.Mode, s.cursor.Name, s.spec.Lookback, s.keys, s.to.identity())
}

// selection stands for what the rows that were exported before a position would have to be exported again for.
func (s *source) selection() string {
	var keys []string
	topic := s.to.topic(s.spec)
	if topic != "" {
		keys = s.keys
	}
	return digestOf(s.spec.Query, s.spec.Parameters, s.selected, strings.TrimSpace(s.spec.Where), topic, strings.ToLower(strings.Join(keys, ",")))
}

// reselects reports whether a position was saved by an export of something else. One that was set by hand was not.
func (s *source) reselects(p Position) bool { return p.Selection != "" && p.Selection != s.selection() }

func digestOf(values ...any) string {
	text, _ := json.Marshal(values) // plain data always marshals
	return fmt.Sprintf("%.8x", sha256.Sum256(text))
}
