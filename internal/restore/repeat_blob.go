package restore

import (
	"context"
	"fmt"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/snapstore"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// importReason has a record cite its reason only if that is readable here.
func (p *repeater) importReason(ctx context.Context, record *entryv1.Record, e listed) error {
	cited := chain.RefFromProto(record.GetReason())
	reason, err := p.importBlob(ctx, e, cited)
	if err != nil {
		return err
	}
	if reason.IsZero() && p.isLost(cited) {
		p.omit(e, "was repeated without its reason, which the store lacks")
	}
	record.Reason = reason.Proto()
	return nil
}

// isLost reports whether a blob that could not be imported is gone for no recorded reason.
func (p *repeater) isLost(ref chain.BlobRef) bool {
	return !ref.IsZero() && p.keys.fates[ref.Number] == retained && !p.past.Shredded(ref.Number)
}

// importBlob makes a record's reason or name readable here, and returns what to
// cite for it: no blob if it has been erased or lost.
func (p *repeater) importBlob(ctx context.Context, e listed, cited chain.BlobRef) (none chain.BlobRef, err error) {
	blobs := p.target.Blobs()
	number := cited.Number
	switch {
	case cited.IsZero() || p.past.Shredded(number):
		return none, nil
	case blobs.HasSecret(number) || p.firsts.Before(cited, p.Head.Size):
		return cited, nil
	case p.keys.fates[number] != retained:
		return none, nil
	}
	b := blobstore.Copy{Ref: cited, Envelope: snapstore.EnvelopeOf(e.Envelopes, number)}
	b.Secret, err = p.keys.secret(ctx, number)
	if err != nil {
		return none, err
	}
	opened, err := b.Get()
	if blobstore.IsLoss(err) {
		return none, nil
	} else if err != nil {
		return none, err
	}
	// Another era may have sealed anew a name that this ledger has.
	if known, ok := blobs.Lookup(cited.Sharing, opened.Digest); ok {
		return known.Ref, nil
	}
	if err := blobs.Import([]blobstore.Copy{b}); err != nil {
		return none, err
	}
	if cited.Sharing != chain.Own && !blobs.Share(number) {
		return none, fmt.Errorf("name %d does not open as it was just written", number)
	}
	return cited, nil
}
