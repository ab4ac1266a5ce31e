package blobstore

import (
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
)

// numbersBy maps a key to blobs. It is small where a key has only one, as nearly all do.
type numbersBy[K comparable] struct {
	first map[K]chain.BlobNumber
	more  map[K][]chain.BlobNumber
}

func newNumbersBy[K comparable](size int) numbersBy[K] {
	return numbersBy[K]{first: make(map[K]chain.BlobNumber, size), more: map[K][]chain.BlobNumber{}}
}

// get returns the blobs that have a key, in a new slice.
func (n numbersBy[K]) get(key K) []chain.BlobNumber {
	first, ok := n.first[key]
	if !ok {
		return nil
	}
	return append([]chain.BlobNumber{first}, n.more[key]...)
}

func (n numbersBy[K]) add(key K, number chain.BlobNumber) {
	first, ok := n.first[key]
	if !ok {
		n.first[key] = number
	} else if first != number && !slices.Contains(n.more[key], number) {
		n.more[key] = append(n.more[key], number)
	}
}

func (n numbersBy[K]) remove(key K, number chain.BlobNumber) {
	left := slices.DeleteFunc(n.get(key), func(other chain.BlobNumber) bool { return other == number })
	delete(n.first, key)
	delete(n.more, key)
	if len(left) > 0 {
		n.first[key] = left[0]
	}
	if len(left) > 1 {
		n.more[key] = left[1:]
	}
}
