package audit

import (
	"errors"
	"slices"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/state"
)

// pieceAt returns 0 if a blob is the remainder of a fact, one more than its index if it is a part, and otherwise -1.
func pieceAt(f *chain.Fact, ref chain.BlobRef) int {
	if !f.HasParts() {
		return -1
	}
	if ref.Number == f.Payload.Number {
		return 0
	}
	if i := slices.IndexFunc(f.Parts, func(part chain.PersonalPart) bool { return part.Blob.Number == ref.Number }); i >= 0 {
		return i + 1
	}
	return -1
}

// openedPieces gathers the pieces of one payload as a verification opens them, so that none is opened twice.
type openedPieces struct {
	pieces state.Pieces
	salts  []chain.Salt
}

// add takes in a blob that the fact cites, and that has matched its claim. They come in the order of [chain.Entry.Blobs].
func (o *openedPieces) add(f *chain.Fact, ref chain.BlobRef, blob blobstore.Blob) {
	switch i := pieceAt(f, ref); {
	case i == 0:
		o.pieces = state.Pieces{Remainder: blob, Parts: make([]blobstore.Blob, len(f.Parts))}
		o.salts = []chain.Salt{blob.Salt}
	case i > 0 && o.salts != nil:
		o.pieces.Parts[i-1] = blob
		o.salts = append(o.salts, blob.Salt)
	}
}

// check fails unless the pieces fit together, and give the whole if all of them were added.
func (o *openedPieces) check(f *chain.Fact) error {
	if o.salts == nil {
		return nil
	}
	payload, _, err := o.pieces.Join()
	if err != nil {
		return errors.New("its parts do not fit its remainder")
	}
	if len(o.salts) == 1+len(f.Parts) && chain.WholeSalt(o.salts).Claim(chain.DigestOf(payload)) != f.Payload.Claim {
		return errors.New("its remainder and parts do not give the payload that it claims")
	}
	return nil
}
