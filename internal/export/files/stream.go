package files

import (
	"context"
	"io"
	"os"

	"github.com/lakesink/lakesink/internal/export"
	"github.com/lakesink/lakesink/internal/rows"
)

// Stream is the destination that writes one table as one document. It is its own writer.
type Stream struct {
	To    io.Writer
	Style rows.Style

	out rows.Writer
}

// Target implements export.Destination.
func (*Stream) Target(export.Spec) export.Target {
	return export.Target{ID: "stream", Ordered: true, NoResume: true}
}

// Open implements export.Destination.
func (s *Stream) Open(*export.Table) export.Writer { return s }

// Begin does nothing: the columns come with the first part.
func (*Stream) Begin(context.Context, export.Plan) error { return nil }

// Write adds a part to the document.
func (s *Stream) Write(_ context.Context, part export.Part) error {
	if s.out == nil {
		s.out = rows.NewWriter(s.To, part.Columns, s.Style)
	}
	return part.CopyTo(s.out)
}

// Finish ends the document, and syncs it if it is a file.
func (s *Stream) Finish(context.Context, export.Plan) error {
	if err := s.out.Close(); err != nil {
		return err
	}
	if file, ok := s.To.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return file.Sync()
		}
	}
	return nil
}

// Close leaves To open.
func (*Stream) Close() {}
