package ledger

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// shredBatch is how many blobs share the syncs of a large erasure.
const shredBatch = 1 << 17

// FirstPart returns the entry by which an erasure or an expiry is known.
func (l *Ledger) FirstPart(seq chain.Seq) (*chain.Entry, error) {
	first, err := l.Entry(seq)
	if err == nil && (first.Kind() != chain.KindErasure && first.Kind() != chain.KindExpiry || first.ErasureSeq() != seq) {
		return nil, fmt.Errorf("erasure %d: %w; that entry begins no erasure", seq, ErrNotFound)
	}
	return first, err
}

// Parts yields the entries of an erasure, or the one entry of an expiry, as EntriesAt does.
func (l *Ledger) Parts(ctx context.Context, seq chain.Seq) iter.Seq2[*chain.Entry, error] {
	first, err := l.FirstPart(seq)
	if err != nil {
		return func(yield func(*chain.Entry, error) bool) { yield(nil, err) }
	}
	return l.Entries(ctx, seq, seq+1+chain.Seq(first.Record.GetErasure().GetRemaining()))
}

// Shred destroys, in this store, every blob that an erasure or an expiry lists.
// It reads the list from the durable chain, so nothing else can be shredded. It can be repeated.
func (l *Ledger) Shred(ctx context.Context, seq chain.Seq) error {
	var ids []chain.BlobID
	for part, err := range l.Parts(ctx, seq) {
		if err != nil {
			return err
		}
		l.doom(part)
		if ids = slices.AppendSeq(ids, part.Shreds()); len(ids) >= shredBatch {
			if err := l.shred(ids); err != nil {
				return err
			}
			ids = ids[:0]
		}
	}
	return l.shred(ids)
}

func (l *Ledger) shred(ids []chain.BlobID) error {
	err := l.blobs.Shred(ids)
	if l.options.Reserve.Spend(err) { // a copy-on-write file system needs room to overwrite
		err = l.blobs.Shred(ids)
	}
	return err
}

// doom hides the shared blobs that a durable record orders shredded.
func (l *Ledger) doom(e *chain.Entry) {
	names := false
	for _, ref := range e.ShredsByRef() {
		if ref.GetSharing() != entryv1.Sharing_SHARING_UNSPECIFIED {
			l.blobs.Doom(chain.BlobNumber(ref.GetNumber()))
		}
		names = names || ref.GetSharing() == entryv1.Sharing_SHARING_NAME
	}
	if names {
		l.names.forget()
	}
}

// resumeShredding runs before the ledger serves. Beside the erasures under way
// it repeats, newest first, any whose secrets are found again: after a crash
// in an expiry, or because an older copy of the keys has been put back.
func (l *Ledger) resumeShredding() error {
	ctx := context.Background()
	due := l.standing.Incomplete()
	for _, kind := range []chain.Kind{chain.KindErasure, chain.KindExpiry} {
		for e, err := range l.EntriesAt(ctx, l.Past().each(l.terms.text(tagKind, string(kind)), true)) {
			if err != nil {
				return err
			}
			ids := slices.Collect(e.Shreds())
			if slices.ContainsFunc(ids, func(id chain.BlobID) bool { return l.blobs.HasSecret(id.Number) }) {
				due = append(due, e.ErasureSeq())
			} else if len(ids) > 0 {
				if kind == chain.KindExpiry {
					due = append(due, e.Seq) // its sealed bytes may have outlived its secrets
				}
				break
			}
		}
	}
	slices.Sort(due)
	for _, seq := range slices.Compact(due) {
		// An erasure that cannot be finished stays incomplete, and must not keep the rest from being read.
		if err := l.Shred(ctx, seq); err != nil {
			l.options.Log.Error("shredding did not finish", "erasure", seq, "error", err)
		}
	}
	return nil
}

// PastAt returns the ledger as it was at a size, or as it is now if that is smaller.
func (l *Ledger) PastAt(size chain.Seq) *Past {
	past := l.Past()
	past.span.To = min(past.span.To, size)
	return past
}
