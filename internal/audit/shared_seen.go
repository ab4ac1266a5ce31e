package audit

import (
	"hash/maphash"
	"sync/atomic"

	"github.com/lacuna-ledger/lacuna/chain"
)

// sharedSeen remembers most of the shared blobs that were found sound, so that a view
// which thousands of facts cite is opened once. Blob numbers are given out in order, so
// they spread evenly over its places. Each place has a hash of a whole reference, under a secret seed.
type sharedSeen struct {
	seed   maphash.Seed
	hashes []atomic.Uint64
}

func newSharedSeen(size chain.Seq) sharedSeen {
	return sharedSeen{maphash.MakeSeed(), make([]atomic.Uint64, min(2*size+1<<12, 1<<20))}
}

func (s sharedSeen) place(ref chain.BlobRef) (place *atomic.Uint64, hash uint64) {
	return &s.hashes[uint64(ref.Number)%uint64(len(s.hashes))], maphash.Comparable(s.seed, ref) | 1 // an empty place holds 0
}

func (s sharedSeen) has(ref chain.BlobRef) bool {
	if ref.Sharing == chain.Own {
		return false
	}
	place, hash := s.place(ref)
	return place.Load() == hash
}

// add reports false if another core has just added the same blob.
func (s sharedSeen) add(ref chain.BlobRef) bool {
	if ref.Sharing == chain.Own {
		return true
	}
	place, hash := s.place(ref)
	return place.Swap(hash) != hash
}
