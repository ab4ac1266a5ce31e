package ledger

import (
	"sync"

	"github.com/lacuna-ledger/lacuna/internal/keytable"
)

// A cache is a table that empties itself when it is full.
type cache[V any] struct {
	limit int

	mu         sync.RWMutex
	values     keytable.Table[V]
	generation uint64
}

// get also returns the generation that a value computed after it belongs to.
func (c *cache[V]) get(key keytable.Key) (value V, ok bool, generation uint64) {
	c.mu.RLock()
	value, ok = c.values.Get(key)
	generation = c.generation
	c.mu.RUnlock()
	return value, ok, generation
}

func (c *cache[V]) prefetch(keys []keytable.Key) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	c.values.Prefetch(keys)
}

// put drops a value that was computed before the last forget.
func (c *cache[V]) put(key keytable.Key, value V, generation uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if generation != c.generation {
		return
	}
	if c.values.Len() >= c.limit {
		c.values.Clear()
	}
	c.values.Set(key, value)
}

func (c *cache[V]) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.values, c.generation = keytable.Table[V]{}, c.generation+1
}
