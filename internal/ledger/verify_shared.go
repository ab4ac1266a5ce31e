package ledger

import (
	"hash/maphash"
	"math/bits"
	"sync/atomic"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/keytable"
)

// sharedSeen remembers most of the shared blobs that were found sound, so that a
// view which thousands of facts cite is opened once. It holds a hash of each
// reference, under a secret seed, in one of two places.
type sharedSeen struct {
	seed   maphash.Seed
	hashes []atomic.Uint64
}

func newSharedSeen(size chain.Seq) sharedSeen {
	const most = 1 << 20
	return sharedSeen{maphash.MakeSeed(), make([]atomic.Uint64, 2*min(size, most/2))}
}

func (s sharedSeen) places(ref chain.BlobRef) (hash uint64, first, second *atomic.Uint64) {
	i := s.place(ref.Number)
	return maphash.Comparable(s.seed, ref) | 1, &s.hashes[i], &s.hashes[i^1] // an empty place holds 0
}

func (s sharedSeen) place(number chain.BlobNumber) uint64 {
	i, _ := bits.Mul64(keytable.Numbers(uint64(number), 0)[0], uint64(len(s.hashes)))
	return i
}

func (s sharedSeen) prefetch(entries []*chain.Entry) {
	for _, e := range entries {
		if len(e.Fact.Subjects) > 0 {
			s.hashes[s.place(e.Fact.Subjects[0].Number)].Load()
		}
	}
}

func (s sharedSeen) has(ref chain.BlobRef) bool {
	if ref.Sharing == chain.Own {
		return false
	}
	hash, first, second := s.places(ref)
	return first.Load() == hash || second.Load() == hash
}

func (s sharedSeen) add(ref chain.BlobRef) {
	if ref.Sharing != chain.Own {
		hash, first, second := s.places(ref)
		if old := first.Swap(hash); old != 0 {
			second.Store(old)
		}
	}
}
