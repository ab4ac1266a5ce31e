package blobstore

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"iter"
	"sync"

	"github.com/lacuna-ledger/lacuna/chain"
)

// Blob is a blob that was opened, and found to match its claim.
type Blob struct {
	Salt   chain.Salt
	Digest chain.Digest
	Size   int64
	// Data is the content, unless the blob is Large. Reader gives either.
	Data  []byte
	Large bool

	number chain.BlobNumber
	secret secret
}

// roomSize is the most that is opened in memory that is used again, and so is in the processor's cache.
const roomSize = 16 << 10

var recordRooms = sync.Pool{New: func() any { return new([roomSize]byte) }}

// Get opens a blob. It fails with ErrNoSecret, ErrMissing or ErrDamaged, or an error of the disk.
func (s *Store) Get(ref chain.BlobRef) (Blob, error) {
	b, flags, err := s.open(ref.Number)
	return b.as(ref, flags, err)
}

// GetTwo is Get for two blobs, and faster than getting each.
func (s *Store) GetTwo(refs [2]chain.BlobRef) ([2]Blob, [2]error) {
	return s.getTwo(refs, [2][]byte{})
}

// getTwo may put each blob's Data in its room.
func (s *Store) getTwo(refs [2]chain.BlobRef, rooms [2][]byte) (blobs [2]Blob, errs [2]error) {
	var flags [2]flags
	for i := range refs {
		blobs[i], flags[i], errs[i] = s.unseal(refs[i].Number, rooms[i])
	}
	var digests [2]chain.Digest
	digests[0], digests[1] = chain.DigestsOf(blobs[0].Data, blobs[1].Data)
	for i := range refs {
		if !blobs[i].Large {
			blobs[i].Digest = digests[i]
		}
		blobs[i], errs[i] = blobs[i].as(refs[i], flags[i], errs[i])
	}
	return blobs, errs
}

// as returns b if it opened, and is what ref refers to.
func (b *Blob) as(ref chain.BlobRef, flags flags, err error) (Blob, error) {
	if err != nil {
		return Blob{}, err
	}
	if !b.matches(ref, flags) {
		return Blob{}, ErrDamaged
	}
	return *b, nil
}

func (b *Blob) matches(ref chain.BlobRef, flags flags) bool {
	return b.Salt.Claim(b.Digest) == ref.Claim && flags.sharing() == ref.Sharing
}

func (s *Store) open(number chain.BlobNumber) (Blob, flags, error) {
	return digested(s.unseal(number, nil))
}

// blob opens r, and overwrites it.
func (r record) blob(secret secret) (Blob, flags, error) { return digested(r.undigested(nil, secret)) }

func digested(b Blob, flags flags, err error) (Blob, flags, error) {
	if err == nil && !b.Large {
		b.Digest = chain.DigestOf(b.Data)
	}
	return b, flags, err
}

// unseal is open, but leaves the hashing of Data to the caller.
func (s *Store) unseal(number chain.BlobNumber, room []byte) (Blob, flags, error) {
	secret := s.keys.secret(number)
	if secret.isZero() {
		return Blob{}, 0, ErrNoSecret
	}
	sealed, _ := recordRooms.Get().(*[roomSize]byte)
	defer recordRooms.Put(sealed)
	r, err := s.recordInto(sealed[:], number)
	if err != nil {
		return Blob{}, 0, err
	}
	return r.undigested(room, secret)
}

func (r record) undigested(room []byte, secret secret) (Blob, flags, error) {
	b := Blob{number: r.number(), secret: secret, Salt: secret.salt()}
	data, err := r.openInto(room, secret)
	if err != nil {
		return Blob{}, 0, err
	}
	if b.Large = r.flags()&largeFlag != 0; !b.Large {
		b.Data, b.Size = data, int64(len(data))
	} else if len(data) == 8+len(b.Digest) {
		b.Size, b.Digest = int64(binary.LittleEndian.Uint64(data)), chain.Digest(data[8:])
	} else {
		return Blob{}, 0, ErrDamaged
	}
	return b, r.flags(), nil
}

// record returns a copy of a blob's sealed bytes.
func (s *Store) record(number chain.BlobNumber) (record, error) { return s.recordInto(nil, number) }

func (s *Store) recordInto(room []byte, number chain.BlobNumber) (record, error) {
	s.mu.RLock()
	r, ok := s.staged[number]
	s.mu.RUnlock()
	if ok {
		return append(room[:0], r...), nil
	}
	return s.packs.getInto(room, number)
}

// Reader streams a blob's content. A large blob has matched its claim only
// once Read returns io.EOF; every byte before that is authenticated.
func (s *Store) Reader(b Blob) (io.ReadCloser, error) {
	if !b.Large {
		return io.NopCloser(bytes.NewReader(b.Data)), nil
	}
	chunks, err := s.large.chunks(b.number)
	if err != nil {
		return nil, err
	}
	return newLargeReader(b, chunks), nil
}

// Check reads the whole of a blob, and fails as Get does.
func (s *Store) Check(ref chain.BlobRef) error {
	b, err := s.Get(ref)
	if err != nil {
		return err
	}
	return b.check(ref, s.large.chunks)
}

// CheckEach is Check for many blobs, and faster. It yields each one's index and outcome, in order.
func (s *Store) CheckEach(refs []chain.BlobRef) iter.Seq2[int, error] {
	return func(yield func(int, error) bool) {
		rooms := [2][]byte{make([]byte, roomSize), make([]byte, roomSize)}
		for first := 0; first+1 < len(refs); first += 2 {
			blobs, errs := s.getTwo([2]chain.BlobRef(refs[first:]), rooms)
			for i, err := range errs {
				if err == nil {
					err = blobs[i].check(refs[first+i], s.large.chunks)
				}
				if !yield(first+i, err) {
					return
				}
			}
		}
		if last := len(refs) - 1; len(refs)%2 == 1 {
			yield(last, s.Check(refs[last]))
		}
	}
}

// check does the rest of a Check, on a blob that matches ref.
func (b *Blob) check(ref chain.BlobRef, open func(chain.BlobNumber) (Chunks, error)) error {
	if b.secret.keyCheck() != ref.KeyCheck {
		return ErrDamaged
	}
	if !b.Large {
		return nil
	}
	chunks, err := open(b.number)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, newLargeReader(*b, chunks))
	return errors.Join(err, chunks.Close())
}

// HasSecret reports whether anything is left in a blob's slot of the keyring.
func (s *Store) HasSecret(number chain.BlobNumber) bool { return !s.keys.secret(number).isZero() }
