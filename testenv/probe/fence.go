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
	{"fence/cancel", "Query history shows the principal's running statement, under an id that cancels it (staging=none)", (*probe).cancel},
}

func (p *probe) deletedFile(ctx context.Context) (string, error) {
	t, err := p.newTable(ctx)
	if err != nil {
		return "", err
	}
	rows, _, err := array.RecordFromJSON(memory.DefaultAllocator, arrow.NewSchema([]arrow.Field{{Name: "c0", Type: arrow.PrimitiveTypes.Int32}}, nil),
		strings.NewReader(`[{"c0": 2}]`))
	if err != nil {
		return "", err
	}
	var file bytes.Buffer
	if err := pqarrow.WriteTable(array.NewTableFromRecords(rows.Schema(), []arrow.RecordBatch{rows}), &file, 1, nil, pqarrow.DefaultWriterProps()); err != nil {
		return "", err
	}
	path := p.path("fence/batch-1.parquet")
	merge := "MERGE INTO $t AS t USING (SELECT b.c0 FROM parquet." + databricks.Ident(path).String() + " AS b) AS s ON t.id = s.c0 " +
		"WHEN NOT MATCHED THEN INSERT (id) VALUES (s.c0)"
	err = errors.Join(p.put(ctx, path, file.String()), t.exec(ctx, merge), t.expect(ctx, "DELETE FROM $t WHERE id = 2", "1"), p.client.Volumes.Delete(ctx, path))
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
	tag, start, ended := "/* probe "+rand.Text()+" */ ", time.Now(), make(chan error, 1)
	go func() { _, err := p.client.Exec(ctx, tag+slowRow(1e13)); ended <- err }()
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
