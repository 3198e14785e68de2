package databricks

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"golang.org/x/sync/semaphore"
)

const (
	defaultBudget   = 64 << 20
	chunksAhead     = 4 // of the one being visited
	downloadTimeout = 10 * time.Minute
)

// Statement is a statement whose result may be large.
type Statement struct {
	SQL             string
	Parameters      []Parameter
	Catalog, Schema string // for names that lack them
	RowLimit        int64  // 0 means all the rows
	Writes          bool   // it is never sent again once it may have arrived
}

// Parameter is the value of a :name marker.
type Parameter struct {
	Name  string  `json:"name"`
	Value *string `json:"value,omitempty"` // nil is NULL
	Type  string  `json:"type,omitempty"`  // STRING unless set
}

// ResultColumn is a column of a result.
type ResultColumn struct {
	Name string `json:"name"`
	Type string `json:"type"` // as SQL
}

// Rows is the result of a statement that has succeeded. The workspace keeps it for an hour, and it needs no closing.
type Rows struct {
	Columns   []ResultColumn
	Count     int64
	Truncated bool // there are more rows than RowLimit

	client    *Client
	statement *statement
}

// Open runs a statement, and fetches none of its rows yet. It waits and cancels as Exec does. A write has committed
// if there is no error.
func (c *Client) Open(ctx context.Context, st Statement) (*Rows, error) {
	s, err := c.run(ctx, st, "EXTERNAL_LINKS", "ARROW_STREAM")
	if e, ok := errors.AsType[*Error](err); ok && e.Kind == Timeout {
		e.Hint = "raise --timeout or databricks.statement.timeout, or use a larger warehouse"
	}
	if err != nil {
		return nil, err
	}
	m := s.Manifest
	rows := &Rows{Count: int64(m.Rows), Truncated: m.Truncated, client: c, statement: s}
	for _, column := range m.Schema.Columns {
		rows.Columns = append(rows.Columns, ResultColumn{column.Name, column.Type})
	}
	switch {
	case st.Writes:
	case s.Status.State == "CLOSED":
		return nil, &Error{Kind: Passing, Op: s.readOp(), Message: "it has expired"}
	case m.Truncated && (st.RowLimit == 0 || rows.Count < st.RowLimit):
		return nil, &Error{Kind: Refused, Op: s.readOp(), Message: "the warehouse cut it short, as it does at 100 GiB", Hint: "ask for fewer rows at a time"}
	}
	return rows, nil
}

// Budget bounds the bytes of chunks that are held in memory. A chunk that is larger than all of it is read alone.
type Budget struct {
	size int64
	free *semaphore.Weighted
}

// NewBudget returns a budget. Results may share it only if none waits for another's rows.
func NewBudget(bytes int64) *Budget { return &Budget{bytes, semaphore.NewWeighted(bytes)} }

// download is a chunk on its way.
type download struct {
	bytes   int64 // taken from the budget
	done    chan struct{}
	batches []arrow.RecordBatch
	err     error
}

// Batches yields the rows in order, while it fetches the next chunks in parallel. A batch is valid until the next
// one, unless it is retained. If no error is yielded, the rows were as many as the manifest says. A nil budget is
// 64 MiB for this result alone.
func (r *Rows) Batches(ctx context.Context, budget *Budget) iter.Seq2[arrow.RecordBatch, error] {
	if budget == nil {
		budget = NewBudget(defaultBudget)
	}
	return func(yield func(arrow.RecordBatch, error) bool) {
		ctx, stop := context.WithCancel(ctx)
		queue := make(chan *download, chunksAhead-1)
		var running sync.WaitGroup
		running.Go(func() { r.prefetch(ctx, budget, queue, &running) })
		finish := func(d *download) {
			<-d.done
			release(d.batches)
			d.batches = nil
			budget.free.Release(d.bytes)
		}
		defer func() {
			stop()
			for d := range queue {
				finish(d)
			}
			running.Wait()
		}()

		var count int64
		visit := func(d *download) bool {
			defer finish(d)
			if <-d.done; d.err != nil {
				yield(nil, d.err)
				return false
			}
			for _, batch := range d.batches {
				if count += batch.NumRows(); !yield(batch, nil) {
					return false
				}
			}
			return true
		}
		for d := range queue {
			if !visit(d) {
				return
			}
		}
		if count != r.Count {
			e := &Error{Kind: Passing, Op: r.statement.readOp(), Message: fmt.Sprintf("%d rows of %d arrived", count, r.Count), Err: ctx.Err()}
			if e.Err != nil {
				e.Message = e.Err.Error()
			}
			yield(nil, e)
		}
	}
}

// prefetch starts the downloads in order, so the chunk that is wanted next never waits for a later one's memory.
func (r *Rows) prefetch(ctx context.Context, budget *Budget, queue chan<- *download, running *sync.WaitGroup) {
	defer close(queue)
	m := r.statement.Manifest
	for i := range m.Chunks {
		d := &download{bytes: budget.size, done: make(chan struct{})}
		if i < len(m.Parts) && m.Parts[i].Bytes > 0 {
			d.bytes = min(m.Parts[i].Bytes, budget.size)
		}
		if budget.free.Acquire(ctx, d.bytes) != nil {
			return
		}
		running.Go(func() {
			defer close(d.done)
			d.batches, d.err = r.chunk(ctx, i)
		})
		queue <- d
	}
}

// chunk downloads one chunk. Each cloud refuses an expired link in its own way, so every retry has a new link.
func (r *Rows) chunk(ctx context.Context, index int) ([]arrow.RecordBatch, error) {
	c, op := r.client, fmt.Sprintf("read chunk %d of %s", index, r.statement.op())
	for attempt := 0; ; attempt++ {
		var part chunk
		if err := c.call(ctx, get(op, fmt.Sprintf("%s/result/chunks/%d", r.statement.path(), index)), &part); err != nil {
			return nil, withHint(err, "a result is kept for an hour: run it again")
		}
		at := slices.IndexFunc(part.Links, func(l link) bool { return l.Index == index })
		if at < 0 {
			return nil, &Error{Kind: Passing, Op: op, Message: "the workspace sent no link to it"}
		}
		batches, failure := r.follow(ctx, part.Links[at])
		if failure == nil {
			return batches, nil
		}
		failure.Op = op
		if attempt == maxRetries || failure.Kind != Passing {
			return nil, failure
		}
		select {
		case <-time.After(c.cfg.RetryWait << attempt):
		case <-ctx.Done():
			return nil, NetworkError(op, ctx.Err())
		}
	}
}

// follow decodes a chunk as it arrives from cloud storage, which must not be sent the workspace's token.
func (r *Rows) follow(ctx context.Context, l link) (batches []arrow.RecordBatch, failure *Error) {
	broken := func(format string, args ...any) *Error {
		release(batches)
		return &Error{Kind: Passing, Message: tidy(fmt.Sprintf(format, args...)), Hint: hintStorage}
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, string(l.URL), nil)
	if err != nil {
		return nil, broken("its link is not a URL")
	}
	for key, value := range l.Header {
		req.Header.Set(key, string(value))
	}
	req.Header.Set("User-Agent", r.client.userAgent)
	resp, err := r.client.retrying(downloadTimeout).HTTPClient.Do(req)
	if err != nil {
		return nil, networkError(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK { // its body can quote the signature
		return nil, broken("the result storage answered HTTP %d, even to a new link", resp.StatusCode)
	}

	reader, err := ipc.NewReader(resp.Body, ipc.WithBodySizeLimit(2<<30-1))
	if err != nil {
		return nil, broken("the result storage did not send rows: %v", err)
	}
	defer reader.Release()
	var count int64
	for reader.Next() {
		batch := reader.RecordBatch()
		batch.Retain()
		batches, count = append(batches, batch), count+batch.NumRows()
	}
	switch {
	case reader.Err() != nil:
		return nil, broken("the download broke off: %v", reader.Err())
	case count != l.Rows:
		return nil, broken("%d rows of %d arrived", count, l.Rows)
	case reader.Schema().NumFields() != len(r.Columns):
		return nil, broken("%d columns of %d arrived", reader.Schema().NumFields(), len(r.Columns))
	}
	return batches, nil
}

func release(batches []arrow.RecordBatch) {
	for _, batch := range batches {
		batch.Release()
	}
}
