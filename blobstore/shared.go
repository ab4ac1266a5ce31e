package blobstore

import (
	"hash/maphash"
	"runtime"
	"slices"
	"sync"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/names"
)

// sharedBlobs finds a shared blob by its content. It would let anyone test a
// guess at that content, so it lives only in memory.
type sharedBlobs struct {
	seeds [2]maphash.Seed

	mu      sync.RWMutex
	numbers numbersBy[sharedKey]
	// namesakes has, by a hash of their folded text, the names that are not written so themselves.
	namesakes numbersBy[uint64]
	// people has the names of subjects and actors, in no order, and maybe one twice.
	people []sketchedName
	// unshared are hidden from Lookup, and about to be shredded.
	unshared map[chain.BlobNumber]bool
}

type sketchedName struct {
	number chain.BlobNumber
	sketch names.Sketch
}

// A sharedKey is half the size of a digest. Its seeds are secret and random,
// so nobody can choose two contents that collide.
type sharedKey [2]uint64

func (t *sharedBlobs) init() {
	t.seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}
	t.numbers = newNumbersBy[sharedKey](0)
	t.namesakes = newNumbersBy[uint64](0)
	t.unshared = map[chain.BlobNumber]bool{}
}

func (t *sharedBlobs) key(sharing chain.Sharing, d chain.Digest) sharedKey {
	return sharedKey{maphash.Bytes(t.seeds[0], d[:]), maphash.Bytes(t.seeds[1], d[:])<<2 | uint64(sharing)}
}

func (k sharedKey) sharing() chain.Sharing { return chain.Sharing(k[1] & 3) }

func (t *sharedBlobs) isUnshared(number chain.BlobNumber) bool {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.unshared[number]
}

// sharedKeys are all that one blob is found by.
type sharedKeys struct {
	content  sharedKey
	namesake uint64 // 0 for none
	sketch   names.Sketch
}

func (t *sharedBlobs) keysOf(b *Blob) sharedKeys {
	keys := sharedKeys{content: t.key(b.sharing, b.Digest)}
	if b.sharing != chain.SharedName {
		return keys
	}
	text := string(b.Data)
	keys.sketch = names.SketchOf(text)
	if folded := names.Folded(text); folded != text {
		keys.namesake = t.namesakeKey(folded)
	}
	return keys
}

func (t *sharedBlobs) namesakeKey(folded string) uint64 {
	return maphash.String(t.seeds[0], folded) | 1
}

// A foundBlob is a shared blob that has opened.
type foundBlob struct {
	number chain.BlobNumber
	keys   sharedKeys
}

func (t *sharedBlobs) add(found []foundBlob) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, b := range found {
		if t.unshared[b.number] {
			continue
		}
		t.numbers.add(b.keys.content, b.number)
		if b.keys.namesake != 0 {
			t.namesakes.add(b.keys.namesake, b.number)
		}
		if b.keys.content.sharing() == chain.SharedName {
			t.people = append(t.people, sketchedName{b.number, b.keys.sketch})
		}
	}
}

// forget is given the shredded blobs in ascending order, and the keys of the shared ones that opened.
func (t *sharedBlobs) forget(keys map[chain.BlobNumber]sharedKeys, shredded []chain.BlobNumber) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for number, of := range keys {
		t.numbers.remove(of.content, number)
		t.namesakes.remove(of.namesake, number)
	}
	var shared []chain.BlobNumber
	for _, number := range shredded {
		if t.unshared[number] {
			shared = append(shared, number)
		}
		delete(t.unshared, number)
	}
	if len(shared) == 0 {
		return
	}
	t.people = slices.DeleteFunc(t.people, func(name sketchedName) bool {
		_, found := slices.BinarySearch(shared, name.number)
		return found
	})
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
	for _, number := range s.shared.numbers.get(s.shared.key(sharing, digest)) {
		if secret := s.keys.Secret(number); !secret.IsZero() && !s.shared.unshared[number] {
			all = append(all, newSealed(number, secret, sharing, digest))
		}
	}
	return all
}

// Namesakes returns the live names that differ from a name at most in spelling and letter case, and that have been seen to open.
func (s *Store) Namesakes(name string) []chain.BlobNumber {
	folded := names.Folded(name)
	exact := s.shared.key(chain.SharedName, chain.DigestOf([]byte(folded)))
	s.shared.mu.RLock()
	defer s.shared.mu.RUnlock()
	all := append(s.shared.numbers.get(exact), s.shared.namesakes.get(s.shared.namesakeKey(folded))...)
	slices.Sort(all)
	return slices.DeleteFunc(all, func(number chain.BlobNumber) bool { return s.shared.unshared[number] || !s.HasSecret(number) })
}

// OpenName returns the name of a subject, an actor or a stream by its number. It fails as Get does.
func (s *Store) OpenName(number chain.BlobNumber) (chain.BlobRef, string, error) {
	b, err := s.open(number)
	if err != nil {
		return chain.BlobRef{}, "", err
	}
	return newSealed(number, b.secret, b.sharing, b.Digest).Ref, string(b.Data), nil
}

// StreamNames returns the live names of streams that have been seen to open, ascending.
func (s *Store) StreamNames() []chain.BlobNumber {
	var numbers []chain.BlobNumber
	s.shared.mu.RLock()
	for key := range s.shared.numbers.first {
		if key.sharing() == chain.SharedStream {
			numbers = append(numbers, s.shared.numbers.get(key)...)
		}
	}
	s.shared.mu.RUnlock()
	return s.liveOf(numbers)
}

// PeopleNames is StreamNames for the subjects and actors whose sketch is wanted.
func (s *Store) PeopleNames(wanted func(names.Sketch) bool) []chain.BlobNumber {
	var numbers []chain.BlobNumber
	s.shared.mu.RLock()
	for _, name := range s.shared.people {
		if wanted(name.sketch) {
			numbers = append(numbers, name.number)
		}
	}
	s.shared.mu.RUnlock()
	return s.liveOf(numbers)
}

// liveOf returns the shared blobs that are neither hidden nor shredded, each once and ascending, in the memory of numbers.
func (s *Store) liveOf(numbers []chain.BlobNumber) []chain.BlobNumber {
	slices.Sort(numbers)
	return slices.DeleteFunc(slices.Compact(numbers), func(number chain.BlobNumber) bool { return s.shared.isUnshared(number) || !s.HasSecret(number) })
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

// Share lets Lookup and Namesakes find a blob that was imported. It reports whether the blob opens.
func (s *Store) Share(number chain.BlobNumber) (opens bool) {
	return len(s.openShared([]chain.BlobNumber{number})) > 0
}

// Unshare hides a shared blob from Lookup. It must come before the blob's Shred.
func (s *Store) Unshare(number chain.BlobNumber) {
	s.shared.mu.Lock()
	defer s.shared.mu.Unlock()
	s.shared.unshared[number] = true
}

// openShared lets Lookup find those of some blobs that open, and returns them in the memory of numbers.
func (s *Store) openShared(numbers []chain.BlobNumber) (opened []chain.BlobNumber) {
	// Adding many in a row takes the lock once, and lets the processor wait for the map's memory for several at a time.
	const together = 128
	opened = numbers[:0]
	for some := range slices.Chunk(numbers, together) {
		found := make([]foundBlob, 0, len(some))
		for _, number := range some {
			b, err := s.open(number)
			if err == nil {
				found = append(found, foundBlob{number, s.shared.keysOf(&b)})
				opened = append(opened, number)
			}
		}
		s.shared.add(found)
	}
	return opened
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
	s.shared.numbers = newNumbersBy[sharedKey](len(numbers))
	s.shared.people = nil
	s.shared.mu.Unlock()
	var workers sync.WaitGroup
	for part := range slices.Chunk(numbers, max(len(numbers)/runtime.GOMAXPROCS(0)+1, 1024)) {
		workers.Go(func() {
			opened := s.openShared(part)
			clear(part[len(opened):])
		})
	}
	workers.Wait()
	slices.Sort(numbers)
	return slices.DeleteFunc(numbers, func(number chain.BlobNumber) bool { return number == 0 })
}
