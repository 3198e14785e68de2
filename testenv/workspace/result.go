package workspace

import (
	"bytes"
	"cmp"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lakesink/lakesink/testenv/internal/lakehouse"
	"github.com/lakesink/lakesink/testenv/internal/sqltree"
)

const (
	maxInlineBytes = 25 << 20
	linkLifetime   = 15 * time.Minute
	linkKeyHeader  = "X-Result-Key" // stands for the decryption key that a cloud may ask for
)

// result is a statement's rows, cut into chunks in the format asked for.
type result struct {
	columns     []sqltree.Field
	chunks      []chunk
	rows, bytes int
	truncated   bool
}

type chunk struct {
	offset, rows int
	data         []byte
}

var encoders = map[string]func(rows *lakehouse.Result, first bool) ([]byte, error){
	"JSON_ARRAY":   func(rows *lakehouse.Result, _ bool) ([]byte, error) { return json.Marshal(rows.Text()) },
	"ARROW_STREAM": func(rows *lakehouse.Result, _ bool) ([]byte, error) { return encodeArrow(rows) },
	"CSV":          encodeCSV,
}

func newResult(all *lakehouse.Result, req submission, chunkRows int) (*result, error) {
	r, rows := &result{columns: all.Columns}, all.Rows
	if req.RowLimit != nil && len(rows) > *req.RowLimit {
		rows, r.truncated = rows[:*req.RowLimit], true
	}
	limited := r.truncated || strings.HasSuffix(strings.ToUpper(req.Statement), fmt.Sprint("LIMIT ", len(rows)))
	for part := range slices.Chunk(rows, chunkRows) {
		file := part
		// Under a limit, the last file is not cut to its row count. See https://github.com/databricks/databricks-sql-go/pull/372.
		if limited && req.Format == "ARROW_STREAM" && r.rows+len(part) == len(rows) {
			file = append(slices.Clip(part), part[0])
		}
		data, err := encoders[req.Format](&lakehouse.Result{Columns: all.Columns, Rows: file}, r.rows == 0)
		if err != nil {
			return nil, err
		}
		if req.ByteLimit != nil && r.bytes+len(data) > *req.ByteLimit {
			r.truncated = true
			break
		}
		r.chunks = append(r.chunks, chunk{offset: r.rows, rows: len(part), data: data})
		r.rows, r.bytes = r.rows+len(part), r.bytes+len(data)
	}
	if req.Disposition == "INLINE" && r.bytes > maxInlineBytes {
		return nil, sqltree.Errorf("", "Inline byte limit exceeded. Statements executed with disposition=INLINE can have a result size of at most %d bytes.", maxInlineBytes)
	}
	return r, nil
}

func encodeCSV(rows *lakehouse.Result, header bool) ([]byte, error) {
	var records [][]string
	if header {
		records = append(records, nil)
		for _, column := range rows.Columns {
			records[0] = append(records[0], column.Name)
		}
	}
	for _, row := range rows.Text() {
		record := slices.Repeat([]string{"null"}, len(row))
		for i, cell := range row {
			if cell != nil {
				record[i] = *cell
			}
		}
		records = append(records, record)
	}
	var b bytes.Buffer
	err := csv.NewWriter(&b).WriteAll(records)
	return b.Bytes(), err
}

var wireTypeNames = map[string]string{"TINYINT": "BYTE", "SMALLINT": "SHORT", "BIGINT": "LONG", "VOID": "NULL", "VARCHAR": "STRING"}

func describeColumn(name string, position int, t sqltree.Type, typeText string) object {
	column := object{"name": name, "position": position, "type_text": typeText, "type_name": cmp.Or(wireTypeNames[t.Name], t.Name)}
	if t.Name == "DECIMAL" {
		column["type_precision"], column["type_scale"] = t.Size, t.Scale
	}
	return column
}

func (r *result) manifest(req submission) object {
	schema := object{"column_count": len(r.columns)}
	manifest := object{"format": req.Format, "schema": schema, "total_chunk_count": len(r.chunks), "total_row_count": r.rows, "truncated": r.truncated}
	var columns, chunks []object
	for i, column := range r.columns {
		columns = append(columns, describeColumn(column.Name, i, column.Type, column.Type.String()))
		schema["columns"] = columns
	}
	for i := range r.chunks {
		chunks = append(chunks, r.describeChunk(i, req))
		manifest["chunks"] = chunks
	}
	if req.Disposition == "EXTERNAL_LINKS" {
		manifest["total_byte_count"] = r.bytes
	}
	return manifest
}

func (r *result) describeChunk(index int, req submission) object {
	c := r.chunks[index]
	info := object{"chunk_index": index, "row_offset": c.offset, "row_count": c.rows}
	if req.Disposition == "EXTERNAL_LINKS" {
		info["byte_count"] = len(c.data)
	}
	return info
}

func (st *Statement) chunkIndex(r *http.Request) (int, error) {
	index, err := strconv.Atoi(r.PathValue("chunk"))
	if err != nil || st.State() != "SUCCEEDED" || index < 0 || index >= len(st.result.chunks) {
		return 0, invalid("The statement %s has no chunk %s.", st.ID, r.PathValue("chunk"))
	}
	return index, nil
}

func (s *Server) chunkBody(st *Statement, index int) object {
	body := st.result.describeChunk(index, st.request)
	if next := index + 1; next < len(st.result.chunks) {
		body["next_chunk_index"] = next
		body["next_chunk_internal_link"] = fmt.Sprintf("%s/%s/result/chunks/%d?row_offset=%d", statementsPath, st.ID, next, st.result.chunks[next].offset)
	}
	if st.request.Disposition == "INLINE" {
		body["data_array"] = json.RawMessage(st.result.chunks[index].data)
		return body
	}
	expiry := time.Now().Add(linkLifetime).UTC()
	body["external_link"] = fmt.Sprintf("%s/results/%s/%d?expires=%d", s.URL, st.ID, index, expiry.Unix())
	body["expiration"], body["http_headers"] = expiry.Format(time.RFC3339), object{linkKeyHeader: st.ID}
	return object{"external_links": []object{body}}
}

// serveLink plays the cloud storage behind an external link.
func (s *Server) serveLink(w http.ResponseWriter, r *http.Request) (any, error) {
	st, err := s.statement(r)
	if err != nil {
		return nil, err
	}
	index, err := st.chunkIndex(r)
	expiry, _ := strconv.ParseInt(r.FormValue("expires"), 10, 64)
	switch {
	case err != nil:
		return nil, err
	case r.Header.Get("Authorization") != "":
		http.Error(w, "Only one auth mechanism allowed", http.StatusBadRequest)
	case r.Header.Get(linkKeyHeader) != st.ID:
		http.Error(w, "The headers that came with the link are required", http.StatusBadRequest)
	case time.Now().Unix() > expiry:
		http.Error(w, "Request has expired", http.StatusForbidden)
	default:
		http.ServeContent(w, r, "", st.submitted, bytes.NewReader(st.result.chunks[index].data))
	}
	return nil, nil
}
