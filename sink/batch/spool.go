package batch

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
)

// spoolBuffer is how much of a spool stays in memory. Small batches never touch the disk.
const spoolBuffer = 64 << 10

// Scratch is a temporary file, which is gone once it is closed.
type Scratch interface {
	io.WriteCloser
	io.ReaderAt
}

// spool is an append-only list of records, each of which can be read again or struck out.
type spool struct {
	open    func() (Scratch, error)
	file    Scratch // nil until the buffer first fills
	flushed int64
	buffer  []byte
	count   uint32
	struck  bits // by ordinal
}

// bits is a set of small numbers.
type bits []uint64

func (b *bits) add(n uint32) {
	for int(n/64) >= len(*b) {
		*b = append(*b, 0)
	}
	(*b)[n/64] |= 1 << (n % 64)
}

func (b bits) has(n uint32) bool { return int(n/64) < len(b) && b[n/64]&(1<<(n%64)) != 0 }

// slot is where a record lies in its spool.
type slot struct {
	at      int64
	size    uint32
	ordinal uint32
}

func (s *spool) append(record []byte) (slot, error) {
	if len(s.buffer) >= spoolBuffer && s.open != nil {
		if err := s.flush(); err != nil {
			return slot{}, err
		}
	}
	s.buffer = binary.LittleEndian.AppendUint32(s.buffer, uint32(len(record)))
	at := slot{s.size(), uint32(len(record)), s.count}
	s.buffer = append(s.buffer, record...)
	s.count++
	return at, nil
}

func (s *spool) flush() (err error) {
	if s.file == nil {
		if s.file, err = s.open(); err != nil {
			return SpoolError(err)
		}
	}
	if _, err := s.file.Write(s.buffer); err != nil {
		return SpoolError(err)
	}
	s.flushed += int64(len(s.buffer))
	s.buffer = s.buffer[:0]
	return nil
}

func (s *spool) size() int64 { return s.flushed + int64(len(s.buffer)) }

func (s *spool) strike(at slot) { s.struck.add(at.ordinal) }

// read returns a copy of a record, in dst's memory if it fits.
func (s *spool) read(dst []byte, at slot) ([]byte, error) {
	if at.at >= s.flushed {
		return append(dst[:0], s.buffer[at.at-s.flushed:][:at.size]...), nil
	}
	dst = slices.Grow(dst[:0], int(at.size))[:at.size]
	if _, err := s.file.ReadAt(dst, at.at); err != nil {
		return nil, SpoolError(err)
	}
	return dst, nil
}

// each visits the records that are not struck out, in order. A record is valid during its visit.
func (s *spool) each(visit func(record []byte) error) error {
	var all io.Reader = bytes.NewReader(s.buffer)
	if s.file != nil {
		all = bufio.NewReaderSize(io.MultiReader(io.NewSectionReader(s.file, 0, s.flushed), all), 4*spoolBuffer)
	}
	var size [4]byte
	var record []byte
	for i := range s.count {
		if _, err := io.ReadFull(all, size[:]); err != nil {
			return SpoolError(err)
		}
		n := int(binary.LittleEndian.Uint32(size[:]))
		record = slices.Grow(record[:0], n)[:n]
		if _, err := io.ReadFull(all, record); err != nil {
			return SpoolError(err)
		}
		if !s.struck.has(i) {
			if err := visit(record); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *spool) discard() {
	if s.file != nil {
		_ = s.file.Close()
	}
	*s = spool{}
}

// SpoolError is the failure of a scratch file. It asks for the batch to be built again, since an event may be half added.
func SpoolError(err error) error {
	return WithKind(fmt.Errorf("spool: %w; set spool.dir to a writable folder with room for two batches of each topic", err),
		ErrStale, ErrSpool)
}
