package chain

import (
	"encoding/hex"
	"fmt"

	"github.com/zeebo/blake3"
)

// Seq is an entry's place in the chain, from 0.
type Seq uint64

// Hash is BLAKE3 over an entry's bytes.
type Hash [32]byte

// Digest is BLAKE3 over content. It lets anyone test a guess at that content,
// so it is never stored unsealed.
type Digest [32]byte

// Salt hides a Digest inside a Claim. It is destroyed with the blob's secret.
type Salt [32]byte

// Claim is a blob's content address.
type Claim [32]byte

// LedgerID tells one ledger from every other.
type LedgerID [16]byte

// HashEntry returns the hash of an encoded entry.
func HashEntry(encoded []byte) Hash { return blake3.Sum256(encoded) }

// DigestOf returns the digest of content.
func DigestOf(content []byte) Digest { return blake3.Sum256(content) }

// Claim returns BLAKE3(salt ‖ digest).
func (s Salt) Claim(d Digest) Claim {
	var block [64]byte
	copy(block[:32], s[:])
	copy(block[32:], d[:])
	return blake3.Sum256(block[:])
}

func (h Hash) String() string      { return hex.EncodeToString(h[:]) }
func (c Claim) String() string     { return hex.EncodeToString(c[:]) }
func (id LedgerID) String() string { return hex.EncodeToString(id[:]) }

// ParseClaim reads a claim in hex.
func ParseClaim(s string) (Claim, error) {
	b, err := hex.DecodeString(s)
	if err != nil || len(b) != len(Claim{}) {
		return Claim{}, fmt.Errorf("a claim is %d hex digits", 2*len(Claim{}))
	}
	return Claim(b), nil
}

// MarshalText returns h in hex.
func (h Hash) MarshalText() ([]byte, error) { return []byte(h.String()), nil }

// UnmarshalText reads a hash in hex.
func (h *Hash) UnmarshalText(text []byte) error {
	parsed, err := ParseClaim(string(text))
	if err != nil {
		return fmt.Errorf("a hash is %d hex digits", 2*len(Hash{}))
	}
	*h = Hash(parsed)
	return nil
}
