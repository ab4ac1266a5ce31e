package blobstore

import (
	"iter"

	"github.com/lacuna-ledger/lacuna/chain"
)

// Doom is the old name of [Store.Unshare].
func (s *Store) Doom(number chain.BlobNumber) { s.Unshare(number) }

// Records is the old name of [AliasedEnvelopes].
func Records(envelopes []byte) iter.Seq2[chain.BlobNumber, []byte] {
	return AliasedEnvelopes(envelopes)
}
