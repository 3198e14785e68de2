package batch

import (
	"hash/maphash"
	"unsafe"

	"github.com/lakesink/lakesink/schema"
)

// keyID stands for a key. At 128 bits, under seeds that differ in every process, no two keys share one.
type keyID [2]uint64

var keySeeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

func idOf(key []byte) keyID {
	return keyID{maphash.Bytes(keySeeds[0], key), maphash.Bytes(keySeeds[1], key)}
}

func (id keyID) bucket() uint32 { return uint32(id[0] >> 33) }

// keyIndex finds the latest record of each key. A map would do, but most of a backlog's keys are new, and each would cost it
// several misses of the cache. Here a new key reads one small cell at random, and all else in order.
type keyIndex struct {
	cells []indexCell    // open addressing; a power of two long
	pages [][]indexEntry // in the order of their keys' arrival
	count uint32

	places []uint32 // for warm
}

type indexCell struct {
	hash  uint32
	entry uint32 // its number from 1, or 0 in a free cell
}

type indexEntry struct {
	id keyID
	at slot // zero once it is removed
}

const (
	indexPage = 1024
	// coldCells is about the size from which an index does not stay in a core's cache.
	coldCells = 1 << 15
)

// find returns the key's cell, and its entry or nil. There must be a free cell.
func (x *keyIndex) find(id keyID) (*indexCell, *indexEntry) {
	hash, mask := uint32(id[1]), uint32(len(x.cells)-1)
	for i := hash; ; i++ {
		c := &x.cells[i&mask]
		if c.entry == 0 {
			return c, nil
		}
		if n := c.entry - 1; c.hash == hash && x.pages[n/indexPage][n%indexPage].id == id {
			return c, &x.pages[n/indexPage][n%indexPage]
		}
	}
}

// warm reads the cells at which the searches for some keys will begin, so that the waits for memory overlap.
func (x *keyIndex) warm(keys []schema.Row) {
	if len(x.cells) < coldCells {
		return
	}
	x.places = x.places[:0]
	for _, key := range keys {
		x.places = append(x.places, uint32(maphash.Bytes(keySeeds[1], key))&uint32(len(x.cells)-1))
	}
	for i, place := range x.places {
		x.places[i] = x.cells[place].entry // or the compiler would leave the read out
	}
}

func (x *keyIndex) get(id keyID) (at slot, found bool) {
	if x.count > 0 {
		if _, e := x.find(id); e != nil {
			at = e.at
		}
	}
	return at, at != slot{}
}

func (x *keyIndex) set(id keyID, at slot) {
	if int(x.count) >= len(x.cells)*3/4 {
		x.grow()
	}
	c, e := x.find(id)
	if e != nil {
		e.at = at
		return
	}
	if x.count%indexPage == 0 { // the first page starts small, as most batches stay so
		x.pages = append(x.pages, make([]indexEntry, 0, min(x.count, indexPage)))
	}
	page := &x.pages[x.count/indexPage]
	*page = append(*page, indexEntry{id, at})
	x.count++
	*c = indexCell{uint32(id[1]), x.count}
}

func (x *keyIndex) remove(id keyID) { x.set(id, slot{}) }

func (x *keyIndex) grow() {
	old := x.cells
	x.cells = make([]indexCell, max(8, 2*len(old)))
	mask := uint32(len(x.cells) - 1)
	for _, c := range old {
		if c.entry == 0 {
			continue
		}
		i := c.hash
		for x.cells[i&mask].entry != 0 {
			i++
		}
		x.cells[i&mask] = c
	}
}

// memory returns about how many bytes it holds.
func (x *keyIndex) memory() int {
	return len(x.cells)*int(unsafe.Sizeof(indexCell{})) + int(x.count)*int(unsafe.Sizeof(indexEntry{}))
}
