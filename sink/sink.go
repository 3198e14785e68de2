// Package sink writes sealed batches to their tables through a Store, and keeps the tables honest: it brings each up to
// its batch, fences what an earlier writer left running, checks what was written, and stores the marks of one that may be wrong.
//
// It knows no SQL and no Kafka. A Sink serves one connector, a Writer one topic, and a Write one batch.
package sink

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"

	"github.com/lakesink/lakesink/internal/catalog"
	"github.com/lakesink/lakesink/sink/batch"
)

// Options describes the connector behind a Sink.
type Options struct {
	Connector, Group string
	// SpoolDir is where rows wait to be staged. Empty means the system's temporary folder.
	SpoolDir string
	Log      *slog.Logger
}

// Sink is what the writers of one connector share. It is safe for concurrent use.
type Sink struct {
	Backend
	options Options
	locks   sync.Map // table name to Semaphore: topics that share a table take turns
}

// New returns a Sink that writes through a backend. Closing it closes the backend.
func New(backend Backend, options Options) *Sink { return &Sink{Backend: backend, options: options} }

// Verify checks the spool folder and the backend.
func (s *Sink) Verify(ctx context.Context) error {
	f, err := s.Scratch()
	if err != nil {
		return batch.SpoolError(err)
	}
	return errors.Join(f.Close(), s.Backend.Verify(ctx))
}

// Scratch is for batch.Options.
func (s *Sink) Scratch() (batch.Scratch, error) { return ScratchIn(s.options.SpoolDir)() }

// withTable runs do with the turn to write a table.
func (s *Sink) withTable(ctx context.Context, name catalog.Name, do func() error) error {
	turn, _ := s.locks.LoadOrStore(name, make(Semaphore, 1))
	return turn.(Semaphore).Do(ctx, do)
}

// Semaphore bounds what runs at once. It serves in order, so that no table starves another.
type Semaphore chan struct{}

// Do waits for a free slot, and holds it while do runs.
func (s Semaphore) Do(ctx context.Context, do func() error) error {
	select {
	case s <- struct{}{}:
		defer func() { <-s }()
		return do()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// ScratchFile is a temporary file that is gone once it is closed.
type ScratchFile struct {
	*os.File
	named bool
}

// NewScratchFile removes the file's name at once where the system allows it, so that a crash leaves nothing behind.
func NewScratchFile(dir string) (*ScratchFile, error) {
	f, err := os.CreateTemp(dir, "lakesink-*")
	if err != nil {
		return nil, err
	}
	return &ScratchFile{f, os.Remove(f.Name()) != nil}, nil
}

// ScratchIn returns a function that opens scratch files in a folder.
func ScratchIn(dir string) func() (batch.Scratch, error) {
	return func() (batch.Scratch, error) {
		f, err := NewScratchFile(dir)
		if err != nil {
			return nil, err
		}
		return f, nil
	}
}

// Close closes and removes the file.
func (f *ScratchFile) Close() error {
	err := f.File.Close()
	if f.named {
		_ = os.Remove(f.Name())
	}
	return err
}

// notOfRows drops the kinds of a lasting failure that no record is to blame for, and that planning again will not fix.
func notOfRows(what string, err error) error {
	if err == nil || errors.Is(err, ErrTransient) {
		return err
	}
	return fmt.Errorf("%s failed: %s", what, err.Error())
}
