package search

import (
	"sync/atomic"

	"github.com/lacuna-ledger/lacuna/chain"
)

// sharedMatches remembers, for all the workers of a search, how most of the shared blobs that they have read hold a text.
// Blob numbers are given out in order, so they spread evenly over its places. Each place has a number and its match.
type sharedMatches []atomic.Uint64

const matchBits = 8

func newSharedMatches(entries chain.Seq) sharedMatches {
	return make(sharedMatches, min(4*entries+1<<10, 1<<20))
}

func (s sharedMatches) get(blob chain.BlobNumber) (_ Match, known bool) {
	place := s[uint64(blob)%uint64(len(s))].Load()
	return Match(place % (1 << matchBits)), place>>matchBits == uint64(blob)
}

func (s sharedMatches) set(blob chain.BlobNumber, match Match) {
	s[uint64(blob)%uint64(len(s))].Store(uint64(blob)<<matchBits | uint64(match))
}
