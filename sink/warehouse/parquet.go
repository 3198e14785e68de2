package warehouse

import (
	"bufio"
	"errors"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	pq "github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/klauspost/compress/s2"

	"github.com/lakesink/lakesink/schema"
	"github.com/lakesink/lakesink/sink/batch"
)

// rowGroupBytes bounds the values held in memory while a file is written.
const rowGroupBytes = 8 << 20

// The library's Snappy searches hard for matches, which a file that is read once does not repay.
type quickSnappy struct{ compress.Codec }

func (quickSnappy) Encode(dst, src []byte) []byte { return s2.EncodeSnappy(dst, src) }

func (c quickSnappy) EncodeLevel(dst, src []byte, _ int) []byte { return c.Encode(dst, src) }

func init() {
	if codec, err := compress.GetCodec(compress.Codecs.Snappy); err == nil {
		compress.RegisterCodec(compress.Codecs.Snappy, quickSnappy{codec})
	}
}

// writeParquet writes the rows that each visits as a Parquet file.
func writeParquet(w io.Writer, columns []stagedColumn, each func(visit func(*batch.Row) error) error) error {
	nodes := make(pq.FieldList, len(columns))
	vectors := make([]vector, len(columns))
	for i, c := range columns {
		var err error
		if nodes[i], err = parquetNode(c); err != nil {
			return err
		}
	}
	root, err := pq.NewGroupNode("batch", parquet.Repetitions.Required, nodes, -1)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriterSize(w, 64<<10)
	// The file is read once and whole, so statistics and dictionaries would only cost time.
	out, err := file.NewParquetWriterWithError(buffered, root, file.WithWriterProps(parquet.NewWriterProperties(
		parquet.WithCompression(compress.Codecs.Snappy), parquet.WithStats(false), parquet.WithDictionaryDefault(false))))
	if err != nil {
		return err
	}

	held := 0
	err = each(func(r *batch.Row) error {
		for i := range columns {
			held += vectors[i].add(columns[i].value(r))
		}
		if held < rowGroupBytes {
			return nil
		}
		held = 0
		return writeRowGroup(out, vectors)
	})
	if err == nil && held > 0 {
		err = writeRowGroup(out, vectors)
	}
	return errors.Join(err, out.Close(), buffered.Flush())
}

func parquetNode(c stagedColumn) (pq.Node, error) {
	var logical pq.LogicalType = pq.NoLogicalType{}
	physical, length := parquet.Types.Int64, -1
	switch c.typ.Kind {
	case schema.Boolean:
		physical = parquet.Types.Boolean
	case schema.Int:
		physical = parquet.Types.Int32
	case schema.Double:
		physical = parquet.Types.Double
	case schema.Decimal:
		physical, length = parquet.Types.FixedLenByteArray, 16
		logical = pq.NewDecimalLogicalType(int32(c.typ.Precision), int32(c.typ.Scale))
	case schema.String:
		physical, logical = parquet.Types.ByteArray, pq.StringLogicalType{}
	case schema.Binary:
		physical = parquet.Types.ByteArray
	}
	return pq.NewPrimitiveNodeLogical(c.name, parquet.Repetitions.Optional, logical, physical, length, -1)
}

// vector holds one column of a row group.
type vector struct {
	levels []int16 // per row: 1 if it has a value
	data   []byte  // the values, end to end
	ends   []int32
}

// add returns about how much memory the cell takes.
func (v *vector) add(c schema.Cell) int {
	if c.State != schema.Present {
		v.levels = append(v.levels, 0)
		return 2
	}
	v.levels = append(v.levels, 1)
	v.data = append(v.data, c.Value...)
	v.ends = append(v.ends, int32(len(v.data)))
	return 6 + len(c.Value)
}

func writeRowGroup(out *file.Writer, vectors []vector) error {
	group, err := out.AppendRowGroupChecked()
	if err != nil {
		return err
	}
	for i := range vectors {
		v := &vectors[i]
		chunk, err := group.NextColumn()
		if err != nil {
			return err
		}
		switch w := chunk.(type) {
		case *file.BooleanColumnChunkWriter:
			err = writeVector(v, w.WriteBatch, func(b []byte) bool { return b[0] != 0 })
		case *file.Int32ColumnChunkWriter:
			err = writeVector(v, w.WriteBatch, func(b []byte) int32 { return int32(batch.IntOf(b)) })
		case *file.Int64ColumnChunkWriter:
			err = writeVector(v, w.WriteBatch, batch.IntOf)
		case *file.Float64ColumnChunkWriter:
			err = writeVector(v, w.WriteBatch, batch.FloatOf)
		case *file.FixedLenByteArrayColumnChunkWriter:
			err = writeVector(v, w.WriteBatch, func(b []byte) parquet.FixedLenByteArray { return b })
		case *file.ByteArrayColumnChunkWriter:
			err = writeVector(v, w.WriteBatch, func(b []byte) parquet.ByteArray { return b })
		}
		if err != nil {
			return err
		}
		*v = vector{v.levels[:0], v.data[:0], v.ends[:0]}
	}
	return group.Close()
}

func writeVector[T any](v *vector, write func(values []T, defined, repeated []int16) (int64, error), typed func([]byte) T) error {
	const step = 1024
	values, ends := make([]T, 0, step), v.ends
	var from int32
	for levels := range slices.Chunk(v.levels, step) {
		values = values[:0]
		for _, level := range levels {
			if level == 1 {
				values, from, ends = append(values, typed(v.data[from:ends[0]])), ends[0], ends[1:]
			}
		}
		if _, err := write(values, levels, nil); err != nil {
			return err
		}
	}
	return nil
}
