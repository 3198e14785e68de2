package warehouse

import (
	"context"
	"crypto/sha256"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/lakesink/lakesink/internal/catalog"
	"github.com/lakesink/lakesink/internal/databricks"
	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink"
	"github.com/lakesink/lakesink/sink/batch"
)

// exposed holds for the rows that have a value to hide.
func exposed(x batch.Exposure) string {
	condition := "t.%[1]s IS NOT NULL"
	if x.SkipHashes {
		condition += " AND NOT (length(t.%[1]s) = 64 AND regexp_replace(t.%[1]s, '[0-9a-f]', '') = '')"
	}
	return fmt.Sprintf(condition, databricks.Ident(x.Column.Name))
}

// Hide keeps a hash's key from the warehouse: the values come here, and go back as pairs of a plain digest, which finds
// them, and the hash.
func (s *store) Hide(ctx context.Context, name catalog.Name, x batch.Exposure) error {
	column := databricks.Ident(x.Column.Name)
	if x.Hash == nil {
		return s.exec(ctx, name, fmt.Sprintf("UPDATE %s AS t SET %s = %s WHERE %s",
			name.SQL(), column, cellSQL(x.Column.Type, x.Value), exposed(x)))
	}
	query := fmt.Sprintf("SELECT DISTINCT t.%s FROM %s AS t WHERE %s", column, name.SQL(), exposed(x))
	values, err := s.warehouse.client.Open(ctx, databricks.Statement{SQL: query})
	if err != nil {
		return classify(err)
	}
	pairs := s.newPairs()
	defer func() { pairs.Discard() }()
	for chunk, err := range values.Batches(ctx, nil) {
		if err != nil {
			return classify(err)
		}
		texts, ok := chunk.Column(0).(array.StringLike)
		if !ok {
			return fmt.Errorf("its values came as %s", chunk.Column(0).DataType())
		}
		for i := range texts.Len() {
			value := []byte(texts.Value(i))
			if err := pairs.Append(present(fmt.Appendf(nil, "%x", sha256.Sum256(value))), present(x.Hash(nil, value))); err != nil {
				return err
			}
			if s.warehouse.area == nil && pairs.Len() >= s.warehouse.options.LiteralRows {
				if err := s.mergePairs(ctx, name, column, pairs); err != nil {
					return err
				}
				pairs.Discard()
				pairs = s.newPairs()
			}
		}
	}
	return s.mergePairs(ctx, name, column, pairs)
}

var textType = schema.Type{Kind: schema.String}

func (s *store) newPairs() *batch.Rows {
	return batch.NewRows(&batch.Layout{Columns: []batch.Column{{Type: textType}, {Type: textType}}},
		sink.ScratchIn(s.warehouse.options.SpoolDir))
}

func (s *store) mergePairs(ctx context.Context, name catalog.Name, column databricks.Ident, pairs *batch.Rows) (err error) {
	if pairs.Len() == 0 {
		return nil
	}
	columns := []stagedColumn{cellColumn("c0", textType, 0), cellColumn("c1", textType, 1)}
	var relation string
	if s.warehouse.area == nil {
		relation, err = valuesRelation(columns, pairs)
	} else {
		file := newBatchFile()
		defer func() { _ = s.files.delete(ctx, file) }() // else it goes at the next Reset
		relation, err = s.files.relation(file), s.files.upload(ctx, file, columns, pairs)
	}
	if err != nil {
		return err
	}
	const merge = "MERGE INTO %s AS t\nUSING %s AS s\nON sha2(t.%s, 256) = s.c0\nWHEN MATCHED THEN UPDATE SET %[3]s = s.c1"
	return s.exec(ctx, name, fmt.Sprintf(merge, name.SQL(), relation, column))
}
