package databricks

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"net/http"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"golang.org/x/sync/semaphore"

	"github.com/lakesink/lakesink/internal/backoff"
)

const (
	defaultBudget   = 64 << 20
	chunksAhead     = 4 // of the one being visited
	downloadTimeout = 10 * time.Minute
)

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
	Chunks    int

	rest      *rest
	statement *statement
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
			<-d.done
			if d.err != nil {
				yield(nil, d.err)
				return false
			}
			for _, batch := range d.batches {
				count += batch.NumRows()
				if !yield(batch, nil) {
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
			e := &Error{Kind: Transient, Op: r.statement.readOp(), Err: ctx.Err()}
			e.Message = fmt.Sprintf("%d rows of %d arrived", count, r.Count)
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
	var earlier sync.WaitGroup
	for i := range m.Chunks {
		// The API lets chunks be asked for in any order, but its tutorial says that the last one closes the statement, after which
		// no other gets a new link. See https://docs.databricks.com/aws/en/dev-tools/sql-execution-tutorial.
		if i == m.Chunks-1 {
			earlier.Wait()
		}
		d := &download{bytes: budget.size, done: make(chan struct{})}
		if i < len(m.Parts) && m.Parts[i].Bytes > 0 {
			d.bytes = min(m.Parts[i].Bytes, budget.size)
		}
		if budget.free.Acquire(ctx, d.bytes) != nil {
			return
		}
		earlier.Add(1)
		running.Go(func() {
			defer earlier.Done()
			defer close(d.done)
			d.batches, d.err = r.chunk(ctx, i)
		})
		queue <- d
	}
}

// chunk downloads one chunk. Each cloud refuses an expired link in its own way, so every retry asks for a new link.
// If the statement has closed, the link that it had may still be good.
func (r *Rows) chunk(ctx context.Context, index int) ([]arrow.RecordBatch, error) {
	c, op := r.rest, fmt.Sprintf("read chunk %d of %s", index, r.statement.op())
	retry := backoff.Backoff{Min: c.cfg.RetryWait, Max: maxRetryWait}
	l := r.statement.Result.linkTo(index)
	for attempt := 0; ; attempt++ {
		var refusal error
		if l == nil || attempt > 0 {
			var part chunk
			refusal = withHint(c.call(ctx, get(op, fmt.Sprintf("%s/result/chunks/%d", r.statement.path(), index)), &part),
				"a result is kept for an hour: run it again")
			l = cmp.Or(part.linkTo(index), l)
		}
		if l == nil {
			return nil, cmp.Or(refusal, error(&Error{Kind: Transient, Op: op, Message: "the workspace sent no link to it"}))
		}
		batches, failure := r.readLink(ctx, *l)
		if failure == nil {
			return batches, nil
		}
		if refusal != nil {
			return nil, refusal
		}
		failure.Op = op
		if attempt == maxRetries || failure.Kind != Transient {
			return nil, failure
		}
		if !retry.Wait(ctx) {
			return nil, NetworkError(op, ctx.Err())
		}
	}
}

// readLink decodes a chunk as it arrives from cloud storage, which must not be sent the workspace's token.
func (r *Rows) readLink(ctx context.Context, l link) (batches []arrow.RecordBatch, failure *Error) {
	broken := func(format string, args ...any) *Error {
		release(batches)
		return &Error{Kind: Transient, Message: sanitize(fmt.Sprintf(format, args...)), Hint: hintStorage}
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, string(l.URL), nil)
	if err != nil {
		return nil, broken("its link is not a URL")
	}
	for key, value := range l.Header {
		req.Header.Set(key, string(value))
	}
	req.Header.Set("User-Agent", r.rest.userAgent)
	resp, err := r.rest.retrying(downloadTimeout).HTTPClient.Do(req)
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
		// Under a limit, a file can hold more rows than its link says. See https://github.com/databricks/databricks-sql-go/pull/372.
		if batch := reader.RecordBatch(); count < l.Rows {
			n := min(batch.NumRows(), l.Rows-count)
			batches, count = append(batches, batch.NewSlice(0, n)), count+n
		}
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
