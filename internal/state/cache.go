package state

import "sync"

// Cache is a map that empties itself when it is full. It is safe for concurrent use.
type Cache[K comparable, V any] struct {
	Limit int

	mu     sync.RWMutex
	values map[K]V
	// forgotten counts the calls of forget.
	forgotten uint64
}

// Get returns a key's value. If it has none it calls load, and keeps the result unless forget came meanwhile.
func (c *Cache[K, V]) Get(key K, load func() (V, error)) (V, error) {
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
	if c.values == nil || len(c.values) >= c.Limit {
		c.values = map[K]V{}
	}
	if forgotten == c.forgotten {
		c.values[key] = value
	}
	return value, nil
}

func (c *Cache[K, V]) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.values = nil
	c.forgotten++
}
