package blobstore

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"slices"

	"github.com/klauspost/compress/s2"
	"golang.org/x/crypto/chacha20poly1305"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/keyring"
)

// MaxSealSize is the most content that Seal takes. A Writer takes more.
// It is a little over 1 MiB, since the remainder of a payload can be longer than the whole.
const MaxSealSize = 1<<20 + 4<<10

// An envelope is a blob as a pack holds it. The header is authenticated.
//
//	header   number (7 bytes) ‖ flags (1) ‖ length of the whole envelope (4), little-endian
//	sealed   codec (1) ‖ length of the data (4) ‖ data ‖ zeros
//	tag      16 bytes
type envelope []byte

const (
	headerSize      = 12
	prefixSize      = 5
	tagSize         = chacha20poly1305.Overhead
	maxEnvelopeSize = 2 * MaxSealSize
)

type flags uint8

const (
	sharingFlags flags = 3
	largeFlag    flags = 4 // the content is in a file of its own, and the data is its size and digest
)

func (f flags) sharing() chain.Sharing { return chain.Sharing(f & sharingFlags) }

const (
	codecPlain byte = iota
	codecS2
)

// A key seals one envelope, so its nonce is fixed. Chunks count from 1.
var envelopeNonce [chacha20poly1305.NonceSize]byte

func (r envelope) number() chain.BlobNumber {
	return chain.BlobNumber(binary.LittleEndian.Uint64(r) & (1<<56 - 1))
}
func (r envelope) flags() flags  { return flags(r[7]) }
func (r envelope) isLarge() bool { return r.flags()&largeFlag != 0 }
func (r envelope) length() int   { return int(binary.LittleEndian.Uint32(r[8:])) }

func nextEnvelope(b []byte) (envelope, bool) {
	if len(b) < headerSize {
		return nil, false
	}
	length := envelope(b).length()
	if length < headerSize+prefixSize+tagSize || length > len(b) {
		return nil, false
	}
	return b[:length:length], true
}

// Sealed describes a blob that was just sealed.
type Sealed struct {
	Ref    chain.BlobRef
	Salt   chain.Salt
	Digest chain.Digest
}

func newSealed(number chain.BlobNumber, secret keyring.Secret, sharing chain.Sharing, digest chain.Digest) Sealed {
	salt := secret.Salt()
	id := chain.BlobID{Number: number, KeyCheck: secret.KeyCheck()}
	return Sealed{chain.BlobRef{BlobID: id, Claim: salt.Claim(digest), Sharing: sharing}, salt, digest}
}

// Seal appends to envelopes the content, which has that digest, sealed under a
// new secret. The envelope must go to Stage, or the blob to Discard.
func (s *Store) Seal(envelopes, content []byte, digest chain.Digest, sharing chain.Sharing) ([]byte, Sealed, error) {
	if len(content) > MaxSealSize {
		return envelopes, Sealed{}, fmt.Errorf("seal %d bytes: the limit is %d", len(content), MaxSealSize)
	}
	number, secret, err := s.keys.Take()
	if err != nil {
		return envelopes, Sealed{}, err
	}
	return appendEnvelope(envelopes, number, secret, flags(sharing), content), newSealed(number, secret, sharing, digest), nil
}

func appendEnvelope(b []byte, number chain.BlobNumber, secret keyring.Secret, flags flags, data []byte) []byte {
	b = slices.Grow(b, headerSize+int(padded(int64(prefixSize+s2.MaxEncodedLen(len(data)))))+tagSize)
	r := b[len(b):cap(b)]
	plain := r[headerSize:]

	codec := codecS2
	size := len(data)
	if prefixSize+size > minPadding {
		size = len(s2.Encode(plain[prefixSize:], data))
	}
	if size >= len(data) {
		codec = codecPlain
		size = copy(plain[prefixSize:], data)
	}
	plain = plain[:padded(int64(prefixSize+size))]
	plain[0] = codec
	binary.LittleEndian.PutUint32(plain[1:], uint32(size))
	clear(plain[prefixSize+size:])

	length := headerSize + len(plain) + tagSize
	binary.LittleEndian.PutUint64(r, uint64(number)|uint64(flags)<<56)
	binary.LittleEndian.PutUint32(r[8:], uint32(length))
	secret.Cipher().Seal(plain[:0], envelopeNonce[:], plain, r[:headerSize])
	return b[:len(b)+length]
}

// unseal overwrites r, and returns a part of it.
func (r envelope) unseal(secret keyring.Secret) ([]byte, error) {
	sealed := r[headerSize:]
	plain, err := secret.Cipher().Open(sealed[:0], envelopeNonce[:], sealed, r[:headerSize])
	if err != nil || len(plain) < prefixSize {
		return nil, ErrDamaged
	}
	return plain, nil
}

// open overwrites r, and returns the data in memory of its own.
func (r envelope) open(secret keyring.Secret) ([]byte, error) {
	plain, err := r.unseal(secret)
	if err != nil {
		return nil, err
	}
	size := int(binary.LittleEndian.Uint32(plain[1:]))
	if size > len(plain)-prefixSize {
		return nil, ErrDamaged
	}
	data := plain[prefixSize:][:size:size]
	if plain[0] == codecPlain {
		return slices.Clone(data), nil
	}
	if full, err := s2.DecodedLen(data); plain[0] != codecS2 || err != nil || full > MaxSealSize {
		return nil, ErrDamaged
	}
	data, err = s2.Decode(nil, data)
	if err != nil {
		return nil, ErrDamaged
	}
	return data, nil
}

const minPadding = 64

// padded rounds a size up as Padmé does, by 6% at most from 1 KiB on, but
// always to a multiple of minPadding, so that short texts look alike.
func padded(size int64) int64 {
	exponent := bits.Len64(uint64(size)|1) - 1
	step := max(int64(1)<<(exponent-bits.Len(uint(exponent))), minPadding)
	return (size + step - 1) / step * step
}
