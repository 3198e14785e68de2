package schema

import "sync"

// cacheBudget bounds the total weight of a cache, which is roughly its size in bytes.
const cacheBudget = 16 << 20

// cache is a map that is safe for concurrent use, and empties itself when it passes its budget. A topic would need
// thousands of schemas or sources to get there, and then loses only the time to work them out again.
type cache[K comparable, V any] struct {
	mu      sync.RWMutex
	entries map[K]V
	weight  int
}

func (c *cache[K, V]) get(key K) (V, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	value, ok := c.entries[key]
	return value, ok
}

// intern stores value unless the key has one, and returns the key's value.
func (c *cache[K, V]) intern(key K, value V, weight int) V {
	c.mu.Lock()
	defer c.mu.Unlock()
	if first, ok := c.entries[key]; ok {
		return first
	}
	const overhead = 1 << 10
	if c.weight += weight + overhead; c.entries == nil || c.weight > cacheBudget {
		c.entries, c.weight = map[K]V{}, weight+overhead
	}
	c.entries[key] = value
	return value
}
