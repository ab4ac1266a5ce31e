// Package textkey turns a text of any length into 16 bytes, for a map that should not keep the text.
package textkey

import "hash/maphash"

// Key stands for a text until the process ends.
type Key [2]uint64

var seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

// Of returns a text's key. The seeds are secret and random, so nobody can choose two texts that collide.
func Of(text string) Key {
	return Key{maphash.String(seeds[0], text), maphash.String(seeds[1], text)}
}

// OfEither returns the key of something that is known by a number or, if that is 0, by a text.
func OfEither(text string, number uint64) Key {
	if number != 0 {
		return Key{number}
	}
	return Of(text)
}

// Counts has a count for each thing that is known by a number or, if that is 0, by a text. The zero value is empty.
type Counts struct {
	// A number needs no Key, and so takes a third less memory.
	byNumber map[uint64]uint64
	byText   map[Key]uint64
}

// Get returns a count, and whether it was set.
func (c *Counts) Get(text string, number uint64) (count uint64, ok bool) {
	if number != 0 {
		count, ok = c.byNumber[number]
	} else {
		count, ok = c.byText[Of(text)]
	}
	return count, ok
}

// Set sets a count.
func (c *Counts) Set(text string, number, count uint64) {
	if c.byNumber == nil {
		*c = Counts{map[uint64]uint64{}, map[Key]uint64{}}
	}
	if number != 0 {
		c.byNumber[number] = count
	} else {
		c.byText[Of(text)] = count
	}
}

// Len returns the number of counts that are set.
func (c *Counts) Len() int { return len(c.byNumber) + len(c.byText) }
