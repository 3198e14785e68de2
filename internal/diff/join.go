package diff

import (
	"bytes"
	"context"
	"errors"
	"hash/maphash"
	"slices"
)

// match is what one pile holds under a key.
type match struct {
	count int64
	value []byte // of the first record
}

// join visits each key that any of the piles has, with a match for every pile. Both are valid during the visit.
func join(ctx context.Context, piles []*pile, visit func(key []byte, matches []match) error) error {
	j := &joiner{visit: visit, seed: maphash.MakeSeed(), index: map[uint64]int32{}, matches: make([]match, len(piles))}
	return j.join(ctx, piles)
}

// joiner holds one part of some piles in memory.
type joiner struct {
	visit func(key []byte, matches []match) error
	seed  maphash.Seed

	index   map[uint64]int32 // from a key's hash, or the next free number, into entries
	entries []entry          // for each key its own, then one for each pile
	arena   []byte
	buffer  []byte
	matches []match
}

type entry struct {
	from, to int // in the arena
	count    int64
}

const entrySize = 32 // with its share of the index

var errTooLarge = errors.New("the part does not fit in memory")

func (j *joiner) join(ctx context.Context, piles []*pile) error {
	for part := range pileParts {
		err := j.load(ctx, piles, part)
		if errors.Is(err, errTooLarge) {
			err = j.split(ctx, piles, part)
		} else if err == nil {
			err = j.emit()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (j *joiner) load(ctx context.Context, piles []*pile, part int) error {
	clear(j.index)
	j.entries, j.arena = j.entries[:0], j.arena[:0]
	for n, p := range piles {
		err := p.eachIn(ctx, part, &j.buffer, func(key, value []byte) error {
			e := &j.entries[j.find(key)+1+n]
			if e.count++; e.count == 1 {
				e.from, e.to = j.keep(value)
			}
			if len(j.index) > 1 && len(j.arena)+len(j.entries)*entrySize > p.store.budget {
				return errTooLarge
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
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

// split joins a part that is too large as piles of its own.
func (j *joiner) split(ctx context.Context, piles []*pile, part int) error {
	seed := maphash.MakeSeed()
	var smaller []*pile
	for _, p := range piles {
		s := &pile{store: p.store, seed: seed}
		defer s.discard()
		if err := errors.Join(p.eachIn(ctx, part, &j.buffer, s.add), s.rest()); err != nil {
			return err
		}
		smaller = append(smaller, s)
	}
	return j.join(ctx, smaller)
}
