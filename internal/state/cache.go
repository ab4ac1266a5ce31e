package state

import "sync"

// A cache is a map that empties itself when it is full.
type cache[K comparable, V any] struct {
	limit int

	mu     sync.RWMutex
	values map[K]V
	// forgotten counts the calls of forget.
	forgotten uint64
}

// get returns a key's value. If it has none it calls load, and keeps the result unless forget came meanwhile.
func (c *cache[K, V]) get(key K, load func() (V, error)) (V, error) {
	c.mu.RLock()
	value, ok := c.values[key]
	forgotten := c.forgotten
	c.mu.RUnlock()
	if ok {
		return value, nil
	}
	value, err := load()
	if err != nil {
		return value, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.values == nil || len(c.values) >= c.limit {
		c.values = map[K]V{}
	}
	if forgotten == c.forgotten {
		c.values[key] = value
	}
	return value, nil
}

func (c *cache[K, V]) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.values = nil
	c.forgotten++
}
