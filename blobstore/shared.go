package blobstore

import (
	"hash/maphash"
	"runtime"
	"slices"
	"sync"

	"github.com/lacuna-ledger/lacuna/chain"
)

// sharedBlobs finds a shared blob by its content. It would let anyone test a
// guess at that content, so it lives only in memory.
type sharedBlobs struct {
	seeds [2]maphash.Seed

	mu      sync.RWMutex
	numbers map[sharedKey]chain.BlobNumber
	// twins are further blobs with the same content. One comes to be when the first cannot be read for a time.
	twins map[sharedKey][]chain.BlobNumber
	// unshared are hidden from Lookup, and about to be shredded.
	unshared map[chain.BlobNumber]bool
}

// A sharedKey is half the size of a digest. Its seeds are secret and random,
// so nobody can choose two contents that collide.
type sharedKey [2]uint64

func (t *sharedBlobs) init() {
	t.seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}
	t.numbers = map[sharedKey]chain.BlobNumber{}
	t.unshared = map[chain.BlobNumber]bool{}
	t.twins = map[sharedKey][]chain.BlobNumber{}
}

func (t *sharedBlobs) key(sharing chain.Sharing, d chain.Digest) sharedKey {
	return sharedKey{maphash.Bytes(t.seeds[0], d[:]), maphash.Bytes(t.seeds[1], d[:]) + uint64(sharing)}
}

func (t *sharedBlobs) isUnshared(number chain.BlobNumber) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.unshared[number]
}

// get returns the blobs that have a key, in a new slice. The caller holds mu.
func (t *sharedBlobs) get(key sharedKey) []chain.BlobNumber {
	number, ok := t.numbers[key]
	if !ok {
		return nil
	}
	return append([]chain.BlobNumber{number}, t.twins[key]...)
}

// set is the reverse of get.
func (t *sharedBlobs) set(key sharedKey, numbers []chain.BlobNumber) {
	delete(t.numbers, key)
	delete(t.twins, key)
	if len(numbers) > 0 {
		t.numbers[key] = numbers[0]
	}
	if len(numbers) > 1 {
		t.twins[key] = numbers[1:]
	}
}

func (t *sharedBlobs) forget(keys []sharedKey, shredded []chain.BlobNumber) {
	t.mu.Lock()
	defer t.mu.Unlock()
	isShredded := func(number chain.BlobNumber) bool {
		_, found := slices.BinarySearch(shredded, number)
		return found
	}
	for _, key := range keys {
		t.set(key, slices.DeleteFunc(t.get(key), isShredded))
	}
	for _, number := range shredded {
		delete(t.unshared, number)
	}
}

// Lookup returns a live shared blob whose content has the digest.
func (s *Store) Lookup(sharing chain.Sharing, digest chain.Digest) (Sealed, bool) {
	all := s.LookupAll(sharing, digest)
	if len(all) == 0 {
		return Sealed{}, false
	}
	return all[0], true
}

// LookupAll returns every live shared blob whose content has the digest, and that has been seen to open.
func (s *Store) LookupAll(sharing chain.Sharing, digest chain.Digest) (all []Sealed) {
	s.shared.mu.RLock() // so that no shredding is half done
	defer s.shared.mu.RUnlock()
	for _, number := range s.shared.get(s.shared.key(sharing, digest)) {
		if secret := s.keys.Secret(number); !secret.IsZero() && !s.shared.unshared[number] {
			all = append(all, newSealed(number, secret, sharing, digest))
		}
	}
	return all
}

// Twins returns the shared blobs that have the same content as another.
func (s *Store) Twins() (numbers []chain.BlobNumber) {
	s.shared.mu.RLock()
	defer s.shared.mu.RUnlock()
	for key := range s.shared.twins {
		numbers = append(numbers, s.shared.get(key)...)
	}
	return numbers
}

// Holds reports whether a blob's content has the digest. It needs the secret, and
// no sealed bytes. The answer is not known if the secret is gone or damaged.
func (s *Store) Holds(ref chain.BlobRef, digest chain.Digest) (holds, known bool) {
	secret := s.keys.Secret(ref.Number)
	if secret.IsZero() || secret.KeyCheck() != ref.KeyCheck {
		return false, false
	}
	return secret.Salt().Claim(digest) == ref.Claim, true
}

// Share lets Lookup find a blob by its content.
func (s *Store) Share(b Sealed) { s.share(b.Ref.Number, b.Ref.Sharing, b.Digest) }

func (s *Store) share(number chain.BlobNumber, sharing chain.Sharing, digest chain.Digest) {
	key := s.shared.key(sharing, digest)
	s.shared.mu.Lock()
	defer s.shared.mu.Unlock()
	if known := s.shared.get(key); !s.shared.unshared[number] && !slices.Contains(known, number) {
		s.shared.set(key, append(known, number))
	}
}

// Unshare hides a shared blob from Lookup. It must come before the blob's Shred.
func (s *Store) Unshare(number chain.BlobNumber) {
	s.shared.mu.Lock()
	defer s.shared.mu.Unlock()
	s.shared.unshared[number] = true
}

// openShared lets Lookup find a blob, if it opens.
func (s *Store) openShared(number chain.BlobNumber) (opens bool) {
	b, err := s.open(number)
	if err == nil {
		s.share(number, b.sharing, b.Digest)
	}
	return err == nil
}

// LoadShared opens every shared blob, for Lookup to find, and returns those that opened, ascending.
func (s *Store) LoadShared() []chain.BlobNumber {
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
	var workers sync.WaitGroup
	for part := range slices.Chunk(numbers, max(len(numbers)/runtime.GOMAXPROCS(0)+1, 1024)) {
		workers.Go(func() {
			for i, number := range part {
				if !s.openShared(number) {
					part[i] = 0
				}
			}
		})
	}
	workers.Wait()
	slices.Sort(numbers)
	return slices.DeleteFunc(numbers, func(number chain.BlobNumber) bool { return number == 0 })
}
