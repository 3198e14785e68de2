package export

import (
	"context"
	"io"
	"os"

	"github.com/lakesink/lakesink/internal/query"
	"github.com/lakesink/lakesink/internal/rows"
)

// Stream writes one table as one document. Half a document is of no use, so a run is never resumed.
type Stream struct {
	*State
	To    io.Writer
	Style rows.Style

	writer rows.Writer
}

func (s *Stream) identity() string                 { return "stream" }
func (s *Stream) topic(Spec) string                { return "" }
func (s *Stream) ordered() bool                    { return true }
func (s *Stream) open(context.Context, *run) error { return nil }

func (s *Stream) save(ctx context.Context, name string, p Position) error {
	if p.Pending != nil {
		return nil
	}
	return s.State.save(ctx, name, p)
}

func (s *Stream) write(ctx context.Context, r *run, p *part) error {
	if s.writer == nil {
		s.writer = rows.NewWriter(s.To, query.Columns(p.rows), s.Style)
	}
	if err := r.copyRows(ctx, p, s.writer); err != nil {
		return err
	}
	return r.advance(ctx, p, s.save)
}

func (s *Stream) finish(*run) error {
	if err := s.writer.Close(); err != nil {
		return err
	}
	if file, ok := s.To.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return file.Sync()
		}
	}
	return nil
}
