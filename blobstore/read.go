package blobstore

import (
	"encoding/binary"
	"errors"
	"io"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/keyring"
)

// Blob is a blob that was opened, and found to match its claim.
type Blob struct {
	Salt   chain.Salt
	Digest chain.Digest
	Size   int64
	// Data is the content, unless the blob is Large. Reader gives either.
	Data  []byte
	Large bool

	number  chain.BlobNumber
	sharing chain.Sharing
	secret  keyring.Secret
}

// Get opens a blob. It fails with ErrNoSecret, ErrMissing or ErrDamaged, or an error of the disk.
func (s *Store) Get(ref chain.BlobRef) (Blob, error) {
	b, err := s.open(ref.Number)
	if err != nil {
		return Blob{}, err
	}
	if !b.matches(ref) {
		return Blob{}, ErrDamaged
	}
	return b, nil
}

func (b *Blob) matches(ref chain.BlobRef) bool {
	return b.Salt.Claim(b.Digest) == ref.Claim && b.sharing == ref.Sharing
}

func (s *Store) open(number chain.BlobNumber) (Blob, error) {
	secret := s.keys.Secret(number)
	if secret.IsZero() {
		return Blob{}, ErrNoSecret
	}
	buffer := takeReadBuffer()
	defer buffer.release()
	r, err := s.envelopeInto(buffer[:], number)
	if err != nil {
		return Blob{}, err
	}
	return r.blob(secret)
}

// blob opens r, and overwrites it.
func (r envelope) blob(secret keyring.Secret) (Blob, error) {
	b := Blob{number: r.number(), sharing: r.flags().sharing(), secret: secret, Salt: secret.Salt()}
	data, err := r.open(secret)
	if err != nil {
		return Blob{}, err
	}
	switch {
	case !r.isLarge():
		b.Data = data
		b.Size = int64(len(data))
		b.Digest = chain.DigestOf(data)
	case len(data) == 8+len(b.Digest):
		b.Large = true
		b.Size = int64(binary.LittleEndian.Uint64(data))
		b.Digest = chain.Digest(data[8:])
	default:
		return Blob{}, ErrDamaged
	}
	return b, nil
}

// envelopeInto returns a copy of a blob's envelope, in room if it fits.
func (s *Store) envelopeInto(room []byte, number chain.BlobNumber) (envelope, error) {
	s.mu.RLock()
	r, ok := s.staged[number]
	s.mu.RUnlock()
	if ok {
		return append(room[:0], r...), nil
	}
	return s.packs.get(room, number)
}

// Reader streams a blob's content. A large blob has matched its claim only
// once Read returns io.EOF; every byte before that is authenticated.
func (s *Store) Reader(b Blob) (io.ReadCloser, error) { return b.reader(s.large.chunks) }

// Check reads the whole of a blob, and fails as Get does.
func (s *Store) Check(ref chain.BlobRef) error {
	_, err := s.GetChecked(ref)
	return err
}

// GetChecked is Get and Check in one.
func (s *Store) GetChecked(ref chain.BlobRef) (Blob, error) {
	b, err := s.Get(ref)
	if err != nil {
		return Blob{}, err
	}
	return b, b.check(ref, s.large.chunks)
}

// check does the rest of a Check, on a blob that matches ref.
func (b *Blob) check(ref chain.BlobRef, open func(chain.BlobNumber) (Chunks, error)) error {
	if b.secret.KeyCheck() != ref.KeyCheck {
		return ErrDamaged
	}
	if !b.Large {
		return nil
	}
	content, err := b.reader(open)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, content)
	return errors.Join(err, content.Close())
}

// HasSecret reports whether anything is left in a blob's slot of the keyring.
func (s *Store) HasSecret(number chain.BlobNumber) bool { return s.keys.HasSecret(number) }
