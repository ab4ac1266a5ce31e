package snapstore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"filippo.io/age"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
)

// maxCachedShards bounds a secretReader at 8 MiB. Blobs are first cited in
// nearly the order of their numbers, so it needs few.
const maxCachedShards = 64

// A SecretReader looks secrets up in a keys half. It belongs to one goroutine.
type SecretReader struct {
	Keys       bucket.Bucket
	Encrypted  bool
	Identities []age.Identity
	// Blind does not decrypt, and gives each slot that an encrypted shard has room for a stand-in that is not zero.
	Blind  bool
	shards map[Shard][]byte
}

// Secret returns a blob's secret, or zeros if the store has none.
func (r *SecretReader) Secret(ctx context.Context, number chain.BlobNumber) (secret [SecretSize]byte, err error) {
	s := ShardOf(number)
	secrets, ok := r.shards[s]
	if !ok {
		secrets, err = r.Read(ctx, s)
		if err != nil {
			return secret, err
		}
		if r.shards == nil || len(r.shards) == maxCachedShards {
			r.shards = map[Shard][]byte{}
		}
		r.shards[s] = secrets
	}
	return SecretIn(secrets, number), nil
}

// ForgetShards makes the reader see what has changed in the store.
func (r *SecretReader) ForgetShards() { r.shards = nil }

// Read gives no secrets for a shard that is missing or damaged, so that each blob in it is named.
func (r *SecretReader) Read(ctx context.Context, s Shard) ([]byte, error) {
	stored, err := readShard(ctx, r.Keys, s, r.Encrypted)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, bucket.ErrTooLarge) {
		return nil, nil
	} else if err != nil || !r.Encrypted {
		return stored, err
	}
	if r.Blind {
		return bytes.Repeat([]byte{1}, plainLength(stored)), nil
	}
	if len(r.Identities) == 0 {
		return nil, errors.New("the keys half is encrypted: give an age identity with --identity")
	}
	plain, err := age.Decrypt(bytes.NewReader(stored), r.Identities...)
	if _, locked := errors.AsType[*age.NoIdentityMatchError](err); locked {
		return nil, fmt.Errorf("%s is not encrypted to any identity that was given", s.Name(true))
	} else if err != nil {
		return nil, nil
	}
	secrets, _ := io.ReadAll(plain) // what came before any damage is authenticated
	return secrets, nil
}

// plainLength returns how many bytes of secrets an encrypted shard holds, by
// the layout of age's format, or 0 if it is cut in a place where none can end.
func plainLength(sealed []byte) int {
	const nonceSize, tagSize, chunkSize = 16, 16, 64 << 10
	_, lastLine, _ := bytes.Cut(sealed, []byte("\n--- "))
	_, payload, _ := bytes.Cut(lastLine, []byte("\n"))
	length := len(payload) - nonceSize
	chunks := (length + chunkSize + tagSize - 1) / (chunkSize + tagSize)
	length -= chunks * tagSize
	if length < 0 || length%SecretSize != 0 {
		return 0
	}
	return length
}
