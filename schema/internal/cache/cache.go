// Package cache has a map of bounded size.
package cache

import "sync"

// budget bounds the total weight of a cache, which is roughly its size in bytes.
const budget = 16 << 20

// Map is a map that is safe for concurrent use, and empties itself when it passes its budget. A topic would need
// thousands of schemas or sources to get there, and then loses only the time to work them out again.
type Map[K comparable, V any] struct {
	mu      sync.RWMutex
	entries map[K]V
	weight  int
}

func (c *Map[K, V]) Get(key K) (V, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	value, ok := c.entries[key]
	return value, ok
}

// Intern stores value unless the key has one, and returns the key's value.
func (c *Map[K, V]) Intern(key K, value V, weight int) V {
	c.mu.Lock()
	defer c.mu.Unlock()
	if first, ok := c.entries[key]; ok {
		return first
	}
	const overhead = 1 << 10
	c.weight += weight + overhead
	if c.entries == nil || c.weight > budget {
		c.entries, c.weight = map[K]V{}, weight+overhead
	}
	c.entries[key] = value
	return value
}
