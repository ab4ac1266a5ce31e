package keyring

import (
	"crypto/cipher"
	"encoding/binary"

	"github.com/zeebo/blake3"
	"golang.org/x/crypto/chacha20poly1305"

	"github.com/lacuna-ledger/lacuna/chain"
)

// Secret is 32 random bytes. All zeros is a secret that was destroyed.
type Secret [32]byte

// IsZero reports whether the secret was destroyed.
func (s Secret) IsZero() bool { return s == Secret{} }

// derive hashes the label, padded with zeros to 32 bytes, and the secret. That
// is one BLAKE3 block, and needs no keyed hasher.
func (s Secret) derive(label string) [32]byte {
	var block [64]byte
	copy(block[:32], label)
	copy(block[32:], s[:])
	return blake3.Sum256(block[:])
}

// Salt returns the salt of the blob's claim.
func (s Secret) Salt() chain.Salt { return s.derive("lacuna/1 salt") }

// KeyCheck returns the bytes by which an entry tells this secret from another.
func (s Secret) KeyCheck() uint64 {
	check := s.derive("lacuna/1 key check")
	return binary.LittleEndian.Uint64(check[:])
}

// Cipher returns the cipher that seals the blob.
func (s Secret) Cipher() cipher.AEAD {
	key := s.derive("lacuna/1 cipher key")
	aead, err := chacha20poly1305.New(key[:])
	if err != nil {
		panic(err) // only in FIPS 140-only mode, which rules out BLAKE3 too
	}
	return aead
}
