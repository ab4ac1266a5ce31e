package blobstore

import (
	"crypto/cipher"
	"encoding/binary"

	"github.com/zeebo/blake3"
	"golang.org/x/crypto/chacha20poly1305"

	"github.com/lacuna-ledger/lacuna/chain"
)

// A secret is 32 random bytes. All zeros is a secret that was destroyed.
type secret [32]byte

func (s secret) isZero() bool { return s == secret{} }

// derive hashes the label, padded with zeros to 32 bytes, and the secret. That
// is one BLAKE3 block, and forty times cheaper than a keyed hasher.
func (s secret) derive(label string) [32]byte {
	var block [64]byte
	copy(block[:32], label)
	copy(block[32:], s[:])
	return blake3.Sum256(block[:])
}

func (s secret) salt() chain.Salt { return s.derive("lacuna/1 salt") }

func (s secret) keyCheck() uint64 {
	check := s.derive("lacuna/1 key check")
	return binary.LittleEndian.Uint64(check[:])
}

func (s secret) cipher() cipher.AEAD {
	key := s.derive("lacuna/1 cipher key")
	aead, err := chacha20poly1305.New(key[:])
	if err != nil {
		panic(err) // only in FIPS 140-only mode, which rules out BLAKE3 too
	}
	return aead
}

func (s secret) ref(number chain.BlobNumber, sharing chain.Sharing, digest chain.Digest) (chain.BlobRef, chain.Salt) {
	salt := s.salt()
	id := chain.BlobID{Number: number, KeyCheck: s.keyCheck()}
	return chain.BlobRef{BlobID: id, Claim: salt.Claim(digest), Sharing: sharing}, salt
}
