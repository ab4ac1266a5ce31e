package erasure

import (
	"context"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
)

// shred is step 3. An erasure speaks for the whole of its facts, so it also shreds
// the earlier erasures that took a piece of one and have not got that far.
func (x *Eraser) shred(ctx context.Context, seq chain.Seq) error {
	if err := x.records.Shred(ctx, seq); err != nil {
		return err
	}
	earlier := x.unshreddedBefore(seq)
	if len(earlier) == 0 {
		return nil
	}
	overlapping, err := x.overlapping(ctx, seq, earlier)
	if err != nil || len(overlapping) == 0 {
		return err
	}
	return x.records.ShredEach(ctx, overlapping)
}

func (x *Eraser) unshreddedBefore(seq chain.Seq) []chain.Seq {
	x.mu.Lock()
	defer x.mu.Unlock()
	return slices.DeleteFunc(x.incomplete(), func(other chain.Seq) bool {
		return other >= seq || x.jobs[other] != nil && x.jobs[other].shredded
	})
}

// overlapping returns those of the earlier erasures that list a blob of an erasure's entries. If an entry is damaged, any may.
func (x *Eraser) overlapping(ctx context.Context, seq chain.Seq, earlier []chain.Seq) ([]chain.Seq, error) {
	past := x.state.PastAt(seq)
	found := map[chain.Seq]bool{}
	for part, err := range x.state.Parts(ctx, seq) {
		if err != nil {
			return nil, err
		}
		var seqs []chain.Seq
		for _, erased := range part.Record.GetErasure().GetEntries() {
			seqs = append(seqs, chain.Seq(erased.GetSeq()))
		}
		for e, err := range x.state.EntriesAt(ctx, slices.Values(seqs)) {
			if _, damaged := fault.DamagedSeq(err); damaged {
				return earlier, nil
			}
			if err != nil {
				return nil, err
			}
			for ref := range e.Blobs() {
				by, listed := past.ShreddedBy(ref.Number)
				if !listed {
					continue
				}
				marker, err := x.state.MarkerOf(by)
				if err != nil {
					return nil, err
				}
				found[marker.Erasure] = true
			}
		}
	}
	return slices.DeleteFunc(earlier, func(other chain.Seq) bool { return !found[other] }), past.Err()
}
