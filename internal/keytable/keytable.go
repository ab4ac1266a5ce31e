// Package keytable is a hash table that can be prefetched, which a map cannot.
// With a table of 100,000 streams or names, waiting for memory at each fact
// would cost as much as checking that fact.
package keytable

import (
	"hash/maphash"
	"math/bits"
	"runtime"
)

// Key is never zero, and the high bits of its first word are evenly spread.
type Key [2]uint64

var seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

// Text returns a key that stands for a text of any length. Its seeds are secret
// and random, so nobody can choose two texts that collide.
func Text(text string) Key {
	return Key{maphash.String(seeds[0], text) | 1, maphash.String(seeds[1], text)}
}

// Numbers returns a key that no other two numbers have. The first is not 0.
func Numbers(first, second uint64) Key { return Key{first * 0x9e3779b97f4a7c15, second} }

// Table is empty at its zero value. Only Set and Clear change it.
type Table[V any] struct {
	slots []slot[V] // probed in turn
	used  int
}

type slot[V any] struct {
	key   Key
	value V
}

func (t *Table[V]) home(key Key) int {
	i, _ := bits.Mul64(key[0], uint64(len(t.slots)))
	return int(i)
}

// find returns a key's slot, or the empty one where it belongs.
func (t *Table[V]) find(key Key) *slot[V] {
	for i := t.home(key); ; i++ {
		if i == len(t.slots) {
			i = 0
		}
		if s := &t.slots[i]; s.key[0] == key[0] && s.key[1] == key[1] || s.key[0] == 0 {
			return s
		}
	}
}

// Len returns the number of keys.
func (t *Table[V]) Len() int { return t.used }

// Get returns a key's value, or the zero value.
func (t *Table[V]) Get(key Key) (value V, ok bool) {
	if t.used == 0 {
		return value, false
	}
	s := t.find(key)
	return s.value, s.key[0] != 0
}

// Set gives a key a value.
func (t *Table[V]) Set(key Key, value V) {
	if 4*(t.used+1) > 3*len(t.slots) {
		old := t.slots
		t.slots = make([]slot[V], 16+len(old)/2*3)
		for i := range old {
			if old[i].key[0] != 0 {
				*t.find(old[i].key) = old[i]
			}
		}
	}
	s := t.find(key)
	if s.key[0] == 0 {
		t.used++
	}
	s.key, s.value = key, value
}

// Clear removes every key, and keeps the memory.
func (t *Table[V]) Clear() {
	clear(t.slots)
	t.used = 0
}

// Prefetch draws the slots of some keys into the processor's cache, with all the waits under way at once.
func (t *Table[V]) Prefetch(keys []Key) {
	if t.used == 0 {
		return
	}
	var sum uint64
	for _, key := range keys {
		i := t.home(key)
		sum += t.slots[i].key[0] + t.slots[min(i+1, len(t.slots)-1)].key[1]
	}
	runtime.KeepAlive(sum)
}
