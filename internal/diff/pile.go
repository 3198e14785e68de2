package diff

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/maphash"
	"os"
	"slices"
)

const (
	pileParts = 256
	blockSize = 32 << 10
)

// pile holds keyed records of any number, on disk, split by the hash of their keys. Piles with the same seed have
// equal keys in equal parts, so they can be joined a part at a time and nothing is ever sorted.
type pile struct {
	store *store
	seed  maphash.Seed
	parts [pileParts]pilePart
	count int64
	file  *os.File // nil until a block is written
	size  int64
}

type pilePart struct {
	blocks []block
	open   []byte // the records that are in no block yet
}

type block struct {
	at   int64
	size int
}

// store makes the piles of one comparison, and removes them at its end.
type store struct {
	dir    string
	budget int // bytes that a join may hold
	seed   maphash.Seed
	piles  []*pile
}

func newStore(dir string) *store { return &store{dir: dir, budget: 40 << 20, seed: maphash.MakeSeed()} }

func (s *store) pile() *pile {
	p := &pile{store: s, seed: s.seed}
	s.piles = append(s.piles, p)
	return p
}

func (s *store) close() {
	for _, p := range s.piles {
		p.discard()
	}
}

func (s *store) createFile() (*os.File, error) {
	f, err := os.CreateTemp(s.dir, "lakesink-diff-")
	if err == nil {
		_ = os.Remove(f.Name()) // so that no crash leaves rows behind; where an open file cannot go, removeFile sees to it
	}
	return f, spoolError(err)
}

func removeFile(f *os.File) {
	if f != nil {
		_ = f.Close()
		_ = os.Remove(f.Name())
	}
}

func spoolError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("keeping rows on disk: %w; set TMPDIR or spool.dir to a folder with room for both sides", err)
}

func (p *pile) add(key, value []byte) error {
	part := &p.parts[maphash.Bytes(p.seed, key)%pileParts]
	if len(part.open)+len(key)+len(value)+2*binary.MaxVarintLen32 > blockSize {
		if err := p.flush(part); err != nil {
			return err
		}
	}
	part.open = appendSized(appendSized(part.open, key), value)
	p.count++
	if len(part.open) > blockSize {
		return p.flush(part)
	}
	return nil
}

func appendSized(dst, b []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(b))), b...)
}

func cutSized(b []byte) (first, rest []byte) {
	size, n := binary.Uvarint(b)
	return b[n:][:size], b[n:][size:]
}

func (p *pile) flush(part *pilePart) (err error) {
	if len(part.open) == 0 {
		return nil
	}
	if p.file == nil {
		if p.file, err = p.store.createFile(); err != nil {
			return err
		}
	}
	if _, err := p.file.Write(part.open); err != nil {
		return spoolError(err)
	}
	part.blocks = append(part.blocks, block{p.size, len(part.open)})
	p.size += int64(len(part.open))
	if part.open = part.open[:0]; cap(part.open) > 2*blockSize {
		part.open = nil
	}
	return nil
}

// rest frees the memory of a pile that is complete, unless it is small.
func (p *pile) rest() error {
	held := 0
	for i := range p.parts {
		held += cap(p.parts[i].open)
	}
	for i := 0; i < pileParts && held > 8*blockSize; i++ {
		if err := p.flush(&p.parts[i]); err != nil {
			return err
		}
		p.parts[i].open = nil
	}
	return nil
}

func (p *pile) discard() {
	removeFile(p.file)
	*p = pile{store: p.store, seed: p.seed}
}

// each visits every record, which is valid during its visit.
func (p *pile) each(ctx context.Context, visit func(key, value []byte) error) error {
	var buffer []byte
	for i := range p.parts {
		if err := p.eachIn(ctx, i, &buffer, visit); err != nil {
			return err
		}
	}
	return nil
}

func (p *pile) eachIn(ctx context.Context, i int, buffer *[]byte, visit func(key, value []byte) error) error {
	part := &p.parts[i]
	for n := 0; n <= len(part.blocks); n++ {
		records := part.open
		if n < len(part.blocks) {
			b := part.blocks[n]
			*buffer = slices.Grow((*buffer)[:0], b.size)
			records = (*buffer)[:b.size]
			if _, err := p.file.ReadAt(records, b.at); err != nil {
				return spoolError(err)
			}
		}
		for len(records) > 0 {
			var key, value []byte
			key, records = cutSized(records)
			value, records = cutSized(records)
			if err := visit(key, value); err != nil {
				return err
			}
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return nil
}
