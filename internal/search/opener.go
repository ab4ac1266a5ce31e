package search

import (
	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/state"
)

// An opener keeps what it has opened of one entry, so that a search for several texts opens each blob once.
type opener struct {
	state *state.State
	blobs []openedBlob
	// joined is the payload of a fact with personal fields.
	joined []byte
}

type openedBlob struct {
	ref  chain.BlobRef
	blob blobstore.Blob
}

// forget comes before each entry.
func (o *opener) forget() {
	clear(o.blobs)
	o.blobs = o.blobs[:0]
	o.joined = nil
}

func (o *opener) content(e *chain.Entry, ref chain.BlobRef) (blobstore.Blob, error) {
	for i := range o.blobs {
		if o.blobs[i].ref == ref {
			return o.blobs[i].blob, nil
		}
	}
	blob, err := o.state.Content(e, ref)
	if err == nil {
		o.blobs = append(o.blobs, openedBlob{ref, blob})
	}
	return blob, err
}

// payloadOfPieces returns a payload with personal fields as it reads now.
func (o *opener) payloadOfPieces(e *chain.Entry) ([]byte, error) {
	if o.joined != nil {
		return o.joined, nil
	}
	pieces, err := o.state.Pieces(e)
	if err != nil {
		return nil, err
	}
	payload, _, err := pieces.Join()
	if err == nil {
		o.joined = payload
	}
	return payload, err
}
