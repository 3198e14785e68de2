package databricks

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path"
)

const (
	dbfsPath = "/api/2.0/dbfs/"
	// dbfsBlock keeps a block under the limit of 1 MB, whether that is counted before or after base64.
	dbfsBlock    = 720 << 10
	dbfsAttempts = 3
	hintDBFS     = "if the DBFS root is disabled in this workspace, set staging to volume"
)

// DBFS reaches the files in the DBFS root.
type DBFS struct{ rest *rest }

// Put writes a file in DBFS and replaces any that is there. Until it returns, the file may be partial.
func (d DBFS) Put(ctx context.Context, file string, content *io.SectionReader) (err error) {
	// A block has no offset, so one that may have arrived cannot be sent again: the file starts over.
	for range dbfsAttempts {
		err = d.stream(ctx, file, io.NewSectionReader(content, 0, content.Size()))
		if KindOf(err) != Transient || Settled(err) || ctx.Err() != nil {
			break
		}
	}
	return withHint(err, hintDBFS)
}

func (d DBFS) stream(ctx context.Context, file string, content io.Reader) error {
	op := "upload dbfs:" + file
	var stream struct {
		Handle int64  `json:"handle"`
		Data   []byte `json:"data,omitempty"`
	}
	if err := d.rest.call(ctx, post(op, dbfsPath+"create", map[string]any{"path": file, "overwrite": true}), &stream); err != nil {
		return err
	}
	send := func(step string, data []byte) error {
		stream.Data = data
		r := post(op, dbfsPath+step, stream)
		r.once = true
		err := d.rest.call(ctx, r, nil)
		if NotFound(err) {
			return &Error{Kind: Transient, Op: op, Message: "the workspace dropped the upload"}
		}
		return err
	}
	block := make([]byte, dbfsBlock)
	for {
		n, err := io.ReadFull(content, block)
		if errors.Is(err, io.EOF) {
			return send("close", nil)
		}
		if err != nil && !errors.Is(err, io.ErrUnexpectedEOF) {
			return fmt.Errorf("%s: %w", op, err)
		}
		if err := send("add-block", block[:n]); err != nil {
			return err
		}
	}
}

// Delete deletes a file in DBFS. One that is missing counts as deleted.
func (d DBFS) Delete(ctx context.Context, file string) error {
	err := d.rest.call(ctx, post("delete dbfs:"+file, dbfsPath+"delete", map[string]any{"path": file, "recursive": false}), nil)
	if NotFound(err) {
		return nil
	}
	return withHint(err, hintDBFS)
}

// List returns the names of the files directly in a directory of DBFS. A missing directory is empty.
func (d DBFS) List(ctx context.Context, dir string) ([]string, error) {
	var reply struct {
		Files []struct {
			Path  string `json:"path"`
			IsDir bool   `json:"is_dir"`
		} `json:"files"`
	}
	err := d.rest.call(ctx, get("list dbfs:"+dir, dbfsPath+"list?"+url.Values{"path": {dir}}.Encode()), &reply)
	if err != nil && !NotFound(err) {
		return nil, withHint(err, hintDBFS)
	}
	var names []string
	for _, file := range reply.Files {
		if !file.IsDir {
			names = append(names, path.Base(file.Path))
		}
	}
	return names, nil
}
