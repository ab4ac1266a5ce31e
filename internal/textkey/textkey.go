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
