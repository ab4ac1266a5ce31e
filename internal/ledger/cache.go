package ledger

import (
	"hash/maphash"
	"sync"
)

// A cache is a map that empties itself when it is full.
type cache[K comparable, V any] struct {
	limit int

	mu         sync.RWMutex
	values     map[K]V
	generation uint64
}

// get also returns the generation that a value computed after it belongs to.
func (c *cache[K, V]) get(key K) (value V, ok bool, generation uint64) {
	c.mu.RLock()
	value, ok = c.values[key]
	generation = c.generation
	c.mu.RUnlock()
	return value, ok, generation
}

// warm draws the values of keys into the processor's cache. In one tight loop
// it waits for several at once, where later gets would wait for each in turn.
func (c *cache[K, V]) warm(keys []K) (found int) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, key := range keys {
		if _, ok := c.values[key]; ok {
			found++
		}
	}
	return found
}

// put drops a value that was computed before the last forget.
func (c *cache[K, V]) put(key K, value V, generation uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if generation != c.generation {
		return
	}
	if c.values == nil {
		c.values = map[K]V{}
	} else if len(c.values) >= c.limit {
		clear(c.values)
	}
	c.values[key] = value
}

func (c *cache[K, V]) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.values, c.generation = nil, c.generation+1
}

// A textKey stands for a text of any length. Its seeds are secret and random,
// so nobody can choose two texts that collide.
type textKey [2]uint64

var textSeeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

func keyOf(text string) textKey {
	return textKey{maphash.String(textSeeds[0], text), maphash.String(textSeeds[1], text)}
}
