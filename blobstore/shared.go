package blobstore

import (
	"hash/maphash"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/lacuna-ledger/lacuna/chain"
)

// sharedBlobs finds a shared blob by its content. It would let anyone test a
// guess at that content, so it lives only in memory.
type sharedBlobs struct {
	seeds [2]maphash.Seed

	mu      sync.RWMutex
	numbers map[sharedKey]chain.BlobNumber
	doomed  map[chain.BlobNumber]bool
}

// A sharedKey is half the size of a digest. Its seeds are secret and random,
// so nobody can choose two contents that collide.
type sharedKey [2]uint64

func (t *sharedBlobs) init() {
	t.seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}
	t.numbers, t.doomed = map[sharedKey]chain.BlobNumber{}, map[chain.BlobNumber]bool{}
}

func (t *sharedBlobs) key(sharing chain.Sharing, d chain.Digest) sharedKey {
	return sharedKey{maphash.Bytes(t.seeds[0], d[:]), maphash.Bytes(t.seeds[1], d[:]) + uint64(sharing)}
}

func (t *sharedBlobs) isDoomed(number chain.BlobNumber) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.doomed[number]
}

func (t *sharedBlobs) forget(keys []sharedKey, shredded []chain.BlobNumber) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, key := range keys {
		if _, found := slices.BinarySearch(shredded, t.numbers[key]); found {
			delete(t.numbers, key)
		}
	}
	for _, number := range shredded {
		delete(t.doomed, number)
	}
}

// Lookup returns the live shared blob whose content has the digest.
func (s *Store) Lookup(sharing chain.Sharing, digest chain.Digest) (Sealed, bool) {
	key := s.shared.key(sharing, digest)
	s.shared.mu.RLock()
	number, ok := s.shared.numbers[key]
	ok = ok && !s.shared.doomed[number]
	var secret secret
	if ok {
		secret = s.keys.secret(number) // under the lock, so that no shredding is half done
	}
	s.shared.mu.RUnlock()
	if secret.isZero() {
		return Sealed{}, false
	}
	ref, salt := secret.ref(number, sharing, digest)
	return Sealed{ref, salt, digest}, true
}

// Share makes a blob the one that Lookup finds for its content.
func (s *Store) Share(b Sealed) { s.share(b.Ref.Number, b.Ref.Sharing, b.Digest) }

func (s *Store) share(number chain.BlobNumber, sharing chain.Sharing, digest chain.Digest) {
	key := s.shared.key(sharing, digest)
	s.shared.mu.Lock()
	defer s.shared.mu.Unlock()
	if !s.shared.doomed[number] {
		s.shared.numbers[key] = number
	}
}

// Doom hides a shared blob from Lookup. It must come before the blob's Shred.
func (s *Store) Doom(number chain.BlobNumber) {
	s.shared.mu.Lock()
	defer s.shared.mu.Unlock()
	s.shared.doomed[number] = true
}

// LoadShared opens every shared blob, for Lookup to find, and returns how many would not open.
func (s *Store) LoadShared() (damaged int) {
	var numbers []chain.BlobNumber
	s.packs.each(func(number chain.BlobNumber, at location) {
		if at.flags.sharing() != chain.Own {
			numbers = append(numbers, number)
		}
	})
	s.mu.RLock()
	for _, r := range s.queue {
		if r.flags().sharing() != chain.Own {
			numbers = append(numbers, r.number())
		}
	}
	s.mu.RUnlock()

	s.shared.mu.Lock()
	s.shared.numbers = make(map[sharedKey]chain.BlobNumber, len(numbers))
	s.shared.mu.Unlock()
	var failed atomic.Int64
	var workers sync.WaitGroup
	for part := range slices.Chunk(numbers, max(len(numbers)/runtime.GOMAXPROCS(0)+1, 1024)) {
		workers.Go(func() {
			for _, number := range part {
				if b, flags, err := s.open(number); err == nil {
					s.share(number, flags.sharing(), b.Digest)
				} else if s.HasSecret(number) {
					failed.Add(1)
				}
			}
		})
	}
	workers.Wait()
	return int(failed.Load())
}
