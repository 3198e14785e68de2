package lakehouse

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strings"

	"github.com/lakesink/lakesink/testenv/internal/sqltree"
)

// Request is a statement and its setting.
type Request struct {
	SQL             string
	Catalog, Schema string // for names that lack them
	Parameters      []Parameter
	Denied          []string // privileges that the caller lacks, such as MODIFY

	// Pause, if set, is called when the job has read its input and has not yet
	// committed, and may be called again. If it fails, so does the job.
	Pause func() error
}

// Parameter is the value of a :name marker.
type Parameter struct {
	Name  string  `json:"name"`
	Value *string `json:"value"`
	Type  string  `json:"type"`
}

// Job is a statement that has started: it has found its tables and files, and
// has changed nothing yet.
type Job struct {
	Target Name // the table whose rows it writes, if any

	lake    *Lakehouse
	req     Request
	ctes    []string
	pins    []pin
	scratch string
	run     action
}

type action func(context.Context) (*Result, error)

// Start analyses a statement. The caller must Close the job.
func (l *Lakehouse) Start(ctx context.Context, req Request) (*Job, error) {
	stmt, err := sqltree.Parse(req.SQL)
	if err != nil {
		return nil, err
	}
	j := &Job{lake: l, req: req}
	if err := j.bind(stmt); err != nil {
		return nil, err
	}
	c := sqltree.Walk(stmt)
	j.run = j.plan(ctx, c)
	if err := c.End(); err != nil {
		j.Close()
		return nil, err
	}
	return j, nil
}

// Run carries the statement out.
func (j *Job) Run(ctx context.Context) (*Result, error) {
	pause := j.req.Pause
	if pause == nil {
		pause = func() error { return nil }
	}
	if j.Target == "" || !j.lake.engine.Concurrent() { // else the engine pauses
		if err := pause(); err != nil {
			return nil, err
		}
	}
	if err := j.checkPins(ctx); err != nil {
		return nil, err
	}
	result, err := j.run(ctx)
	if err == nil && j.Target == "" {
		err = j.checkPins(ctx)
	}
	if err == nil {
		_ = pause() // a write with nothing to commit is held too, but is past failing
	}
	if err == nil && result == nil {
		result = &Result{}
	}
	return result, err
}

// Close drops the job's copies of its input files.
func (j *Job) Close() {
	if j.scratch != "" {
		_ = os.RemoveAll(j.scratch)
	}
}

// plan consumes the statement. If the cursor has failed, the action is not run.
func (j *Job) plan(ctx context.Context, c *sqltree.Cursor) action {
	switch first := c.Peek(); {
	case opensQuery(first):
		query := j.query(ctx, c)
		return func(ctx context.Context) (*Result, error) { return j.lake.engine.Run(ctx, query) }
	case c.Accept("TRUNCATE TABLE"):
		return j.write(ctx, c, "DELETE FROM")
	case c.Accept("CREATE"):
		return j.create(ctx, c)
	case c.Accept("ALTER TABLE"):
		return j.alter(c)
	case c.Accept("DROP"):
		return j.drop(c)
	case c.Accept("SHOW"):
		return j.show(c)
	case c.Accept("EXPLAIN"):
		return j.explain(ctx, c)
	case first.Is("SET", "RESET", "USE"):
		c.Stop(sqltree.Errorf("CONFIG_NOT_AVAILABLE", "%s is not available: each statement stands alone.", strings.ToUpper(first.Text)))
		return nil
	}
	if verb := writeVerb(c); verb != "" {
		return j.write(ctx, c, verb)
	}
	for _, command := range []string{"DESCRIBE HISTORY", "DESCRIBE DETAIL", "OPTIMIZE", "VACUUM", "RESTORE TABLE", "RESTORE"} {
		if c.Accept(command) {
			t, rest := j.deltaTable(c), c.Rest()
			return func(ctx context.Context) (*Result, error) { return j.lake.engine.Maintain(ctx, t, command, rest) }
		}
	}
	if c.Accept("DESCRIBE") || c.Accept("DESC") {
		return j.describe(c)
	}
	c.Fail("a statement that this warehouse runs")
	return nil
}

func opensQuery(n sqltree.Node) bool {
	return n.Kind == sqltree.Group || n.Is("SELECT", "WITH", "VALUES")
}

// writeVerb consumes the words before the table that a statement writes, if it is a write.
func writeVerb(c *sqltree.Cursor) string {
	for _, verb := range []string{"MERGE INTO", "INSERT INTO", "INSERT OVERWRITE", "UPDATE", "DELETE FROM"} {
		if c.Accept(verb) {
			c.Accept("TABLE")
			return verb
		}
	}
	return ""
}

func (j *Job) write(ctx context.Context, c *sqltree.Cursor, verb string) action {
	t := j.deltaTable(c)
	c.Stop(j.need("MODIFY", t.Name))
	rest := j.query(ctx, c)
	if c.Err() != nil {
		return nil
	}
	j.Target = t.Name
	stmt := sqltree.Join(verb, t.Name.Physical(), rest)
	return func(ctx context.Context) (*Result, error) {
		if !j.lake.engine.Concurrent() {
			defer j.lake.lock(t.Name)()
		}
		if err := j.lake.checkUnchanged(t); err != nil {
			return nil, err
		}
		return j.lake.engine.Write(ctx, t, stmt, j.req.Pause)
	}
}

// checkUnchanged fails a write whose table is no longer as it was when the write started.
func (l *Lakehouse) checkUnchanged(t *Table) error {
	if now := l.Table(t.Name); now == nil || now.ID != t.ID || now.revision != t.revision {
		return sqltree.Errorf("DELTA_METADATA_CHANGED",
			"MetadataChangedException: The metadata of the Delta table has been changed by a concurrent update. Please try the operation again.")
	}
	return nil
}

// name consumes a name, and completes it to so many parts.
func (j *Job) name(c *sqltree.Cursor, size int) Name {
	name, err := j.qualify(c.Name(), size)
	c.Stop(err)
	return name
}

func (j *Job) qualify(parts []string, size int) (Name, error) {
	if len(parts) > size {
		return "", sqltree.Errorf("REQUIRES_SINGLE_PART_NAMESPACE", "The name %s has too many parts.", sqltree.Name(parts...))
	}
	defaults := []string{cmp.Or(j.req.Catalog, "main"), cmp.Or(j.req.Schema, "default")}
	return NewName(slices.Concat(defaults[:size-len(parts)], parts)...)
}

// table consumes the name of a table or view. It never returns nil.
func (j *Job) table(c *sqltree.Cursor) *Table {
	name := j.name(c, 3)
	t := j.lake.Table(name)
	if t == nil {
		c.Stop(tableNotFound(name))
		return &Table{}
	}
	return t
}

func (j *Job) deltaTable(c *sqltree.Cursor) *Table {
	t := j.table(c)
	if t.View {
		c.Stop(sqltree.Errorf("EXPECT_TABLE_NOT_VIEW.NO_ALTERNATIVE", "The statement expects a table but %s is a view.", t.Name))
	}
	return t
}

// need fails if the caller lacks a privilege, or one that leads to the object.
func (j *Job) need(privilege string, on Name) error {
	return Authorize(j.req.Denied, privilege, on)
}

// Authorize fails if a privilege, or one that leads to the object, is denied.
func Authorize(denied []string, privilege string, on Name) error {
	parts := on.Parts()
	for i, p := range append([]string{"USE_CATALOG", "USE_SCHEMA"}[:min(len(parts), 2)], privilege) {
		if slices.Contains(denied, p) {
			return sqltree.Errorf("INSUFFICIENT_PERMISSIONS", "Insufficient privileges: User does not have %s on '%s'.",
				strings.ReplaceAll(p, "_", " "), strings.Join(parts[:min(i+1, len(parts))], "."))
		}
	}
	return nil
}
