package probe

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/lakesink/lakesink/internal/databricks"
)

// fences are what keeps a statement that has outlived its worker from landing.
var fences = []check{
	{"fence/file", "A statement fails once its file is deleted, even if the warehouse has read that file", (*probe).deletedFile},
	{"fence/merge", "A running MERGE fails when a table property changes",
		race("MERGE INTO $t AS t USING (%s) AS s ON t.id = s.id WHEN MATCHED THEN UPDATE SET v = s.v", "MERGE")},
	{"fence/insert", "So does a running INSERT", race("INSERT INTO $t %s", "WRITE")},
	{"fence/queued", "None of many waiting MERGEs commits after their file is deleted and a property changed", (*probe).queued},
	{"fence/cancel", "Query history shows a running statement's tag, under an id that cancels it (staging=none)", (*probe).cancel},
}

// oneRow returns a Parquet file whose column c0 has the value 2.
func oneRow() (string, error) {
	rows, _, err := array.RecordFromJSON(memory.DefaultAllocator, arrow.NewSchema([]arrow.Field{{Name: "c0", Type: arrow.PrimitiveTypes.Int32}}, nil),
		strings.NewReader(`[{"c0": 2}]`))
	if err != nil {
		return "", err
	}
	var file bytes.Buffer
	err = pqarrow.WriteTable(array.NewTableFromRecords(rows.Schema(), []arrow.RecordBatch{rows}),
		&file, 1, nil, pqarrow.DefaultWriterProps())
	return file.String(), err
}

// queued fences more statements than a cluster runs at once, so that some are analysed before the fence and start after it.
// Their file has been read before, and may be in a cache.
func (p *probe) queued(ctx context.Context) (string, error) {
	const statements = 12
	t, err := p.newTable(ctx)
	file, fileErr := oneRow()
	if err = errors.Join(err, fileErr); err != nil {
		return "", err
	}
	for n := int64(500_000); n < 1e11; n *= 4 {
		path := p.path(fmt.Sprintf("fence/batch-%d.parquet", n))
		staged := "parquet." + databricks.Ident(path).String()
		if err := errors.Join(p.put(ctx, path, file), t.expect(ctx, "SELECT c0 FROM "+staged, "2")); err != nil {
			return "", err
		}
		var running sync.WaitGroup
		var stopped atomic.Int32
		for range statements {
			running.Go(func() {
				_, err := t.run(ctx, fmt.Sprintf("MERGE INTO $t AS t USING (SELECT b.c0, r.v FROM %s AS b CROSS JOIN (%s) AS r) AS s "+
					"ON t.id = s.c0 AND t.v = s.v WHEN NOT MATCHED THEN INSERT (id, v) VALUES (s.c0, s.v)", staged, slowRow(n)))
				if kind := databricks.KindOf(err); kind == databricks.MissingFile || kind == databricks.StaleSchema {
					stopped.Add(1)
				}
			})
		}
		time.Sleep(500 * time.Millisecond)
		err := errors.Join(p.client.Volumes.Delete(ctx, path),
			t.exec(ctx, "ALTER TABLE $t SET TBLPROPERTIES ('lakesink.fence' = '"+rand.Text()+"')"))
		if running.Wait(); databricks.KindOf(err) == databricks.Conflict {
			continue
		}
		last, historyErr := t.run(ctx, "DESCRIBE HISTORY $t LIMIT 1")
		switch err = errors.Join(err, historyErr); {
		case err != nil:
			return "", err
		case last.Text("operation") != "SET TBLPROPERTIES":
			return "", fmt.Errorf("a %s committed after the fence", last.Text("operation"))
		case stopped.Load() > 0:
			return fmt.Sprintf("The fence stopped %d of %d.", stopped.Load(), statements), nil
		}
	}
	return "", errors.New("not settled: every statement had ended before the fence")
}

func (p *probe) deletedFile(ctx context.Context) (string, error) {
	t, err := p.newTable(ctx)
	file, fileErr := oneRow()
	if err = errors.Join(err, fileErr); err != nil {
		return "", err
	}
	path := p.path("fence/batch-1.parquet")
	merge := "MERGE INTO $t AS t USING (SELECT b.c0 FROM parquet." + databricks.Ident(path).String() + " AS b) AS s ON t.id = s.c0 " +
		"WHEN NOT MATCHED THEN INSERT (id) VALUES (s.c0)"
	err = errors.Join(p.put(ctx, path, file), t.exec(ctx, merge), t.expect(ctx, "DELETE FROM $t WHERE id = 2", "1"),
		p.client.Volumes.Delete(ctx, path))
	if err != nil {
		return "", err
	}
	_, err = t.run(ctx, merge)
	return classOf(err), errors.Join(failsAs(err, databricks.MissingFile), t.expect(ctx, "SELECT id FROM $t", "1"))
}

func classOf(err error) string {
	if e, ok := errors.AsType[*databricks.Error](err); ok {
		return "It failed as " + e.Class + "."
	}
	return ""
}

// slowRow is a query for one row, whose work grows with n and cannot be answered from a cache.
func slowRow(n int64) string {
	return fmt.Sprintf("SELECT 1 AS id, max(md5(concat(CAST(id AS STRING), '%s'))) AS v FROM range(%d)", rand.Text(), n)
}

// race changes a property while a write runs. Nothing can hold a real warehouse's statement, so the write is made
// ever slower until the change falls inside it. Its operation is its name in the table's history.
func race(write, operation string) func(*probe, context.Context) (string, error) {
	return onTable(func(ctx context.Context, t table) (string, error) {
		headStart := 2 * time.Second
		for n := int64(4_000_000); n < 1e11; n *= 3 {
			ended := make(chan error, 1)
			go func() { _, err := t.run(ctx, fmt.Sprintf(write, slowRow(n))); ended <- err }()
			select {
			case err := <-ended:
				if err != nil {
					return "", err
				}
				continue
			case <-time.After(headStart):
			}
			fenceErr := t.exec(ctx, "ALTER TABLE $t SET TBLPROPERTIES ('lakesink.fence' = '"+rand.Text()+"')")
			writeErr := <-ended
			switch {
			case databricks.KindOf(fenceErr) == databricks.Conflict: // the write came first
				continue
			case fenceErr != nil:
				return "", fenceErr
			case writeErr != nil:
				return classOf(writeErr), failsAs(writeErr, databricks.StaleSchema, databricks.Conflict)
			}
			history, err := t.run(ctx, "DESCRIBE HISTORY $t LIMIT 10")
			if err != nil {
				return "", err
			}
			switch late, err := startedLate(history, operation); {
			case err != nil:
				return "", err
			case late:
				headStart *= 2
			}
		}
		return "", errors.New("not settled: the change never fell inside the write")
	})
}

// startedLate judges a write that committed although a property was changed. It may have ended before the change, or
// else started after it. If it did neither, the fence does not hold.
func startedLate(history *databricks.Result, operation string) (bool, error) {
	newest := func(operation, column string) (int, error) {
		name, at := slices.Index(history.Columns, "operation"), slices.Index(history.Columns, column)
		for _, row := range history.Rows {
			if name >= 0 && at >= 0 && row[name] != nil && *row[name] == operation && row[at] != nil {
				return strconv.Atoi(*row[at])
			}
		}
		return 0, fmt.Errorf("the table's history has no %s of a %s", column, operation)
	}
	fence, fenceErr := newest("SET TBLPROPERTIES", "version")
	written, err := newest(operation, "version")
	if err = errors.Join(fenceErr, err); err != nil || written < fence {
		return false, err
	}
	read, err := newest(operation, "readVersion")
	if err == nil && read < fence {
		err = fmt.Errorf("it read version %d and committed version %d, although version %d changed a property", read, written, fence)
	}
	return true, err
}

func (p *probe) cancel(ctx context.Context) (string, error) {
	ctx, stop := context.WithTimeout(ctx, time.Minute)
	defer stop()
	// The signature is not in the text, so that an admin, who sees that, asks what any other principal would.
	tag, start, ended := rand.Text(), time.Now(), make(chan error, 1)
	go func() { _, err := p.client.Tagged(tag).Exec(ctx, slowRow(1e13)); ended <- err }()
	for {
		select {
		case err := <-ended:
			if err == nil || !strings.Contains(err.Error(), "was cancelled on the warehouse") {
				return "", errors.Join(errors.New("it was not found and cancelled within a minute"), err)
			}
			return fmt.Sprintf("It had ended %.0f s after it was sent.", time.Since(start).Seconds()), nil
		case <-time.After(500 * time.Millisecond):
		}
		if err := p.client.CancelMatching(ctx, tag); err != nil && ctx.Err() == nil {
			stop()
			return "", errors.Join(err, <-ended)
		}
	}
}
