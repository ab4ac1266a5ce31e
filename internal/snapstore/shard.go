package snapstore

import (
	"fmt"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
)

// A Shard is an array of secrets by blob number. It may end early, and zeros are
// no secret. Its size is what a scrub of an encrypted half rewrites for one blob.
type Shard uint64

const (
	ShardSlots    = 1 << 12
	SecretSize    = blobstore.SecretSize
	ShardSize     = ShardSlots * SecretSize
	SecretsFolder = "secrets"
)

// ShardOf returns the shard that has a blob's secret.
func ShardOf(number chain.BlobNumber) Shard { return Shard(number / ShardSlots) }

// First returns the first blob number of a shard.
func (s Shard) First() chain.BlobNumber { return chain.BlobNumber(s) * ShardSlots }

// Name returns where a shard is in a keys half.
func (s Shard) Name(encrypted bool) string {
	name := fmt.Sprintf("%s/%08d", SecretsFolder, s)
	if encrypted {
		name += ".age"
	}
	return name
}

// Offset returns where in its shard a blob's secret is.
func Offset(number chain.BlobNumber) int { return int(number%ShardSlots) * SecretSize }

// SecretIn returns a blob's secret from its shard, which may end before it.
func SecretIn(shard []byte, number chain.BlobNumber) (secret [SecretSize]byte) {
	copy(secret[:], shard[min(Offset(number), len(shard)):])
	return secret
}

// IsZero reports whether a shard has no secret for a blob.
func IsZero(shard []byte, number chain.BlobNumber) bool {
	return SecretIn(shard, number) == [SecretSize]byte{}
}
