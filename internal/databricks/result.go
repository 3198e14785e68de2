package databricks

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
)

// Result is the rows of a statement. A cell is text as the warehouse formats it, or nil for NULL.
type Result struct {
	Columns []string
	Rows    [][]*string
}

// Count returns a whole number from the first row, such as a write's num_affected_rows, if it is there.
func (r *Result) Count(name string) (int64, bool) {
	i := slices.Index(r.Columns, name)
	if i < 0 || len(r.Rows) == 0 {
		return 0, false
	}
	n, err := strconv.ParseInt(cell(r.Rows[0], i), 10, 64)
	return n, err == nil
}

// Text returns a cell of the first row, or nothing if it is NULL or missing.
func (r *Result) Text(name string) string {
	if i := slices.Index(r.Columns, name); i >= 0 && len(r.Rows) > 0 {
		return cell(r.Rows[0], i)
	}
	return ""
}

// cell returns the text of a cell, or nothing if it is NULL or missing.
func cell(row []*string, i int) string {
	if i >= len(row) || row[i] == nil {
		return ""
	}
	return *row[i]
}

type manifest struct {
	Schema struct {
		Columns []struct {
			Name string `json:"name"`
			Type string `json:"type_text"`
		} `json:"columns"`
	} `json:"schema"`
	Parts []struct {
		Bytes int64 `json:"byte_count"`
	} `json:"chunks"`
	Chunks    int  `json:"total_chunk_count"`
	Rows      int  `json:"total_row_count"`
	Truncated bool `json:"truncated"`
}

// chunk is a part of a result, either inline or as links. One reply can link to several chunks.
type chunk struct {
	Rows  [][]*string `json:"data_array"`
	Links []link      `json:"external_links"`
}

// linkTo returns the link to a chunk, or nil if the reply has none.
func (c *chunk) linkTo(index int) *link {
	for i := 0; c != nil && i < len(c.Links); i++ {
		if c.Links[i].Index == index {
			return &c.Links[i]
		}
	}
	return nil
}

type link struct {
	Index  int               `json:"chunk_index"`
	Rows   int64             `json:"row_count"`
	URL    Secret            `json:"external_link"`
	Header map[string]Secret `json:"http_headers"`
}

// fetch gathers the whole result of a statement that has succeeded.
func (w warehouse) fetch(ctx context.Context, s *statement) (*Result, error) {
	op := s.readOp()
	if s.Status.State == "CLOSED" {
		return nil, &Error{Kind: Transient, Op: op, Message: "it has expired"}
	}
	if s.Manifest.Truncated {
		return nil, &Error{Kind: Refused, Op: op, Message: "the warehouse cut it short", Hint: "ask for fewer rows"}
	}
	result := &Result{}
	for _, column := range s.Manifest.Schema.Columns {
		result.Columns = append(result.Columns, column.Name)
	}
	for i := range s.Manifest.Chunks {
		part := s.Result
		if i > 0 || part == nil {
			part = &chunk{}
			if err := w.rest.call(ctx, get(op, fmt.Sprintf("%s/result/chunks/%d", s.path(), i)), part); err != nil {
				return nil, err
			}
		}
		// Links to later chunks are left, since they could expire before their turn.
		if l := part.linkTo(i); l != nil {
			if err := w.download(ctx, op, *l, &part.Rows); err != nil {
				return nil, err
			}
			part.Rows = part.Rows[:min(int64(len(part.Rows)), max(0, l.Rows))] // as in readLink
		}
		result.Rows = append(result.Rows, part.Rows...)
	}
	if len(result.Rows) != s.Manifest.Rows {
		return nil, &Error{Kind: Transient, Op: op, Message: fmt.Sprintf("%d rows of %d arrived", len(result.Rows), s.Manifest.Rows)}
	}
	return result, nil
}

// download reads a chunk from cloud storage. The link is signed, and must not be sent the workspace's token.
func (w warehouse) download(ctx context.Context, op string, l link, rows *[][]*string) error {
	r := get(op, string(l.URL))
	r.header = http.Header{}
	for key, value := range l.Header {
		r.header.Set(key, string(value))
	}
	body, failure := w.rest.send(ctx, r)
	if failure != nil {
		if failure.Status != 0 {
			failure.Message = fmt.Sprintf("the result storage answered HTTP %d", failure.Status) // its body can quote the signature
		}
		failure.Kind, failure.Hint = Transient, hintStorage
		return failure
	}
	if err := json.Unmarshal(body, rows); err != nil {
		return &Error{Kind: Transient, Op: op, Message: "the result storage did not send rows", Err: err}
	}
	return nil
}
