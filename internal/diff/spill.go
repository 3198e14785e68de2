package diff

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"os"
	"slices"
)

const (
	spillParts = 256
	blockSize  = 32 << 10
)

// visitor takes a record, which is valid during the call.
type visitor = func(key, value []byte) error

// spillTable holds keyed records of any number, on disk, split by the hash of their keys. Tables with the same seed have
// equal keys in equal parts, so they can be joined a part at a time and nothing is ever sorted.
type spillTable struct {
	store *spillStore
	seed  maphash.Seed
	parts [spillParts]spillPart
	count int64
	file  *os.File // nil until a block is written
	size  int64
}

type spillPart struct {
	blocks []block
	open   []byte // the records that are in no block yet
}

type block struct {
	at   int64
	size int
}

// spillStore makes the tables of one comparison, and removes them at its end.
type spillStore struct {
	dir    string
	budget int // bytes that a join may hold
	seed   maphash.Seed
	tables []*spillTable
}

func newSpillStore(dir string) *spillStore {
	return &spillStore{dir: dir, budget: 40 << 20, seed: maphash.MakeSeed()}
}

func (s *spillStore) newTable() *spillTable {
	t := &spillTable{store: s, seed: s.seed}
	s.tables = append(s.tables, t)
	return t
}

func (s *spillStore) close() {
	for _, t := range s.tables {
		t.discard()
	}
}

func (s *spillStore) createFile() (*os.File, error) {
	f, err := os.CreateTemp(s.dir, "lakesink-diff-")
	if err == nil {
		_ = os.Remove(f.Name()) // so that no crash leaves rows behind; on Windows, removeFile does it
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

func (t *spillTable) add(key, value []byte) error {
	part := &t.parts[maphash.Bytes(t.seed, key)%spillParts]
	if len(part.open)+len(key)+len(value)+2*binary.MaxVarintLen32 > blockSize {
		if err := t.flush(part); err != nil {
			return err
		}
	}
	part.open = appendSized(appendSized(part.open, key), value)
	t.count++
	if len(part.open) > blockSize {
		return t.flush(part)
	}
	return nil
}

func appendSized(dst, b []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(b))), b...)
}

func cutSized(b []byte) (first, after []byte) {
	size, n := binary.Uvarint(b)
	return b[n:][:size], b[n:][size:]
}

func (t *spillTable) flush(part *spillPart) (err error) {
	if len(part.open) == 0 {
		return nil
	}
	if t.file == nil {
		t.file, err = t.store.createFile()
		if err != nil {
			return err
		}
	}
	if _, err := t.file.Write(part.open); err != nil {
		return spoolError(err)
	}
	part.blocks = append(part.blocks, block{t.size, len(part.open)})
	t.size += int64(len(part.open))
	part.open = part.open[:0]
	if cap(part.open) > 2*blockSize {
		part.open = nil
	}
	return nil
}

// seal frees the memory of a table that is complete, unless it is small.
func (t *spillTable) seal() error {
	held := 0
	for i := range t.parts {
		held += cap(t.parts[i].open)
	}
	for i := 0; i < spillParts && held > 8*blockSize; i++ {
		if err := t.flush(&t.parts[i]); err != nil {
			return err
		}
		t.parts[i].open = nil
	}
	return nil
}

// fill adds all the records of a reading, and seals the table.
func (t *spillTable) fill(progress *meter, read func(add visitor) error) error {
	err := read(func(key, value []byte) error {
		progress.step()
		return t.add(key, value)
	})
	return cmp.Or(err, t.seal())
}

func (t *spillTable) discard() {
	removeFile(t.file)
	*t = spillTable{store: t.store, seed: t.seed}
}

func (t *spillTable) each(ctx context.Context, visit visitor) error {
	var buffer []byte
	for i := range t.parts {
		if err := t.eachIn(ctx, i, &buffer, visit); err != nil {
			return err
		}
	}
	return nil
}

func (t *spillTable) eachIn(ctx context.Context, i int, buffer *[]byte, visit visitor) error {
	part := &t.parts[i]
	for n := 0; n <= len(part.blocks); n++ {
		records := part.open
		if n < len(part.blocks) {
			b := part.blocks[n]
			*buffer = slices.Grow((*buffer)[:0], b.size)
			records = (*buffer)[:b.size]
			if _, err := t.file.ReadAt(records, b.at); err != nil {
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

// match is what one table holds under a key.
type match struct {
	count int64
	value []byte // of the first record
}

// join visits each key that any of the tables has, with a match for every table. Both are valid during the visit.
func join(ctx context.Context, tables []*spillTable, visit func(key []byte, matches []match) error) error {
	j := &joiner{visit: visit, seed: maphash.MakeSeed(), index: map[uint64]int32{}, matches: make([]match, len(tables))}
	return j.join(ctx, tables)
}

// joiner holds one part of some tables in memory.
type joiner struct {
	visit func(key []byte, matches []match) error
	seed  maphash.Seed

	index   map[uint64]int32 // from a key's hash, or the next free number, into entries
	entries []entry          // for each key its own, then one for each table
	arena   []byte
	buffer  []byte
	matches []match
}

type entry struct {
	from, to int // in the arena
	count    int64
}

const entrySize = 32 // with its share of the index

func (j *joiner) join(ctx context.Context, tables []*spillTable) error {
	for part := range spillParts {
		fits, err := j.load(ctx, tables, part)
		if err == nil && fits {
			err = j.emit()
		} else if err == nil {
			err = j.split(ctx, tables, part)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// load reads one part of each table, and reports whether that fits in the budget.
func (j *joiner) load(ctx context.Context, tables []*spillTable, part int) (fits bool, err error) {
	clear(j.index)
	j.entries, j.arena, fits = j.entries[:0], j.arena[:0], true
	for n := 0; n < len(tables) && fits && err == nil; n++ {
		err = tables[n].eachIn(ctx, part, &j.buffer, func(key, value []byte) error {
			if !fits {
				return nil
			}
			at := j.find(key)
			e := &j.entries[at+1+n]
			e.count++
			if e.count == 1 {
				e.from, e.to = j.keep(value)
			}
			fits = len(j.index) == 1 || len(j.arena)+len(j.entries)*entrySize <= tables[n].store.budget
			return nil
		})
	}
	return fits, err
}

// find returns where a key's entries begin, having added them if it is new.
func (j *joiner) find(key []byte) int {
	hash := maphash.Bytes(j.seed, key)
	for at, taken := j.index[hash]; taken; at, taken = j.index[hash] {
		if e := j.entries[at]; bytes.Equal(j.arena[e.from:e.to], key) {
			return int(at)
		}
		hash++
	}
	at := len(j.entries)
	from, to := j.keep(key)
	j.index[hash], j.entries = int32(at), append(j.entries, entry{from: from, to: to})
	for range j.matches {
		j.entries = append(j.entries, entry{})
	}
	return at
}

func (j *joiner) keep(b []byte) (from, to int) {
	j.arena = append(j.arena, b...)
	return len(j.arena) - len(b), len(j.arena)
}

func (j *joiner) emit() error {
	for entries := range slices.Chunk(j.entries, 1+len(j.matches)) {
		for n, e := range entries[1:] {
			j.matches[n] = match{e.count, j.arena[e.from:e.to]}
		}
		if err := j.visit(j.arena[entries[0].from:entries[0].to], j.matches); err != nil {
			return err
		}
	}
	return nil
}

// split joins a part that is too large as tables of its own.
func (j *joiner) split(ctx context.Context, tables []*spillTable, part int) error {
	seed := maphash.MakeSeed()
	var smaller []*spillTable
	for _, t := range tables {
		s := &spillTable{store: t.store, seed: seed}
		defer s.discard()
		if err := errors.Join(t.eachIn(ctx, part, &j.buffer, s.add), s.seal()); err != nil {
			return err
		}
		smaller = append(smaller, s)
	}
	return j.join(ctx, smaller)
}
