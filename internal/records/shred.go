package records

import (
	"cmp"
	"context"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
)

// shredBatch is how many blobs share the syncs of a large erasure.
const shredBatch = 1 << 17

// Shred destroys, in this store, every blob that an erasure or an expiry lists.
// It reads the list from the committed chain, so nothing else can be shredded. It can be repeated.
// What cannot be read or shredded spares nothing else.
func (w *Writer) Shred(ctx context.Context, seq chain.Seq) error {
	return w.ShredEach(ctx, []chain.Seq{seq})
}

// ShredEach is Shred for several, which share their syncs.
func (w *Writer) ShredEach(ctx context.Context, seqs []chain.Seq) (failure error) {
	var ids []chain.BlobID
	shred := func() {
		// A copy-on-write file system needs room to overwrite.
		failure = cmp.Or(failure, w.reserve.Retry(func() error { return w.blobs.Shred(ids) }))
		ids = ids[:0]
	}
	for _, seq := range seqs {
		for part, err := range w.state.Parts(ctx, seq) {
			if err != nil {
				failure = cmp.Or(failure, err)
				continue
			}
			w.state.HideShredded(part) // Apply has done so, unless the daemon was restarted since
			ids = slices.AppendSeq(ids, part.Shreds())
			if len(ids) >= shredBatch {
				shred()
			}
		}
	}
	shred()
	return failure
}

// Reclaim gives the room of shredded blobs back to the file system. It works on a full disk too.
func (w *Writer) Reclaim(ctx context.Context) error {
	return w.ReclaimFailure.Keep("the room of erased content is not given back", w.blobs.Reclaim(ctx))
}

// Unshredded returns what to shred before the ledger serves. That is the erasures
// under way, and the newest erasures and expiries whose secrets are found again:
// after a crash in an expiry, or because an older copy of the keys has been put back.
func (w *Writer) Unshredded(ctx context.Context) ([]chain.Seq, error) {
	due := w.state.Standing().Incomplete()
	hasSecret := func(id chain.BlobID) bool { return w.blobs.HasSecret(id.Number) }
	for _, kind := range []chain.Kind{chain.KindErasure, chain.KindExpiry} {
		for e, err := range w.state.EntriesAt(ctx, w.state.Past().OfKind(kind, true)) {
			if _, damaged := fault.DamagedSeq(err); damaged {
				continue // a deep verification reports it
			}
			if err != nil {
				return nil, err
			}
			ids := slices.Collect(e.Shreds())
			found := slices.ContainsFunc(ids, hasSecret)
			// An expiry has no completion, and its sealed bytes may have outlived its secrets.
			if found || kind == chain.KindExpiry {
				due = append(due, e.ErasureSeq())
			}
			if !found && len(ids) > 0 {
				break
			}
		}
	}
	slices.Sort(due)
	return slices.Compact(due), nil
}
