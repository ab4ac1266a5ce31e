package ledger

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// A review holds an order against the entries that came after its plan.
type review struct {
	Order
	next    chain.Seq
	fates   map[chain.BlobNumber]fate
	keepers map[chain.Seq]bool
	spared  bool
}

// A fate is what an order says of a blob that it lists apart from any entry.
type fate uint8

const (
	uncited fate = iota + 1
	named
	surviving
)

func newReview(o Order) *review {
	e := o.Erasure
	r := &review{
		Order: o, next: o.Basis.Size(), keepers: make(map[chain.Seq]bool, len(o.Keepers)),
		fates: make(map[chain.BlobNumber]fate, len(e.GetUncited())+len(e.GetSurviving())),
	}
	for _, ref := range e.GetUncited() {
		r.fates[chain.BlobNumber(ref.GetNumber())] = uncited
	}
	for _, ref := range e.GetNamed() {
		r.fates[chain.BlobNumber(ref.GetNumber())] = named
	}
	for _, number := range e.GetSurviving() {
		r.fates[chain.BlobNumber(number)] = surviving
	}
	for _, seq := range o.Keepers {
		r.keepers[seq] = true
	}
	return r
}

func (r *review) catchUp(ctx context.Context, l *Ledger) error {
	for e, err := range l.Entries(ctx, r.next, l.Size()) {
		if err != nil {
			return err
		}
		if err := r.entry(e); err != nil {
			return err
		}
	}
	return nil
}

// finish reviews the last entries, those being linked too, and settles what is spared.
func (r *review) finish(ctx context.Context, k *linker) error {
	if err := r.catchUp(ctx, k.l); err != nil {
		return err
	}
	linking, _ := splitEntries(k.entries, 0)
	var e chain.Entry
	for _, encoded := range linking {
		if err := e.Decode(encoded); err != nil {
			return err
		}
		if err := r.entry(&e); err != nil {
			return err
		}
	}
	if r.spared {
		r.Erasure.Uncited = slices.DeleteFunc(r.Erasure.Uncited, func(ref *entryv1.BlobRef) bool {
			spared := r.fates[chain.BlobNumber(ref.GetNumber())] == surviving
			if spared {
				r.Erasure.Surviving = append(r.Erasure.Surviving, ref.GetNumber())
			}
			return spared
		})
	}
	return nil
}

func (r *review) entry(e *chain.Entry) error {
	r.next = e.Seq + 1
	if !e.IsFact() && r.overtakenBy(e) {
		return fmt.Errorf("%w: entry %d, of kind %s, came after the plan and bears on it", ErrStale, e.Seq, e.Kind())
	}
	for ref := range e.Blobs() {
		switch fate := r.fates[ref.Number]; {
		case fate == uncited && r.Spare != nil && e.IsFact():
			r.Spare(ref, e.Seq)
			r.fates[ref.Number], r.keepers[e.Seq], r.spared = surviving, true, true
		case fate == uncited || fate == named:
			return fmt.Errorf("%w: entry %d came after the plan, and cites a name or blob that it would shred", ErrStale, e.Seq)
		}
	}
	if r.Review != nil && e.IsFact() {
		return r.Review(e)
	}
	return nil
}

// overtakenBy lets erasures of different things pass each other, so that many
// small ones cannot starve a large one. Two that each leave a name to the other
// do conflict: nothing would ever shred it.
func (r *review) overtakenBy(record *chain.Entry) bool {
	if kind := record.Kind(); kind == chain.KindHold || kind == chain.KindRelease || kind == chain.KindRetention {
		return true
	}
	for _, erased := range record.Record.GetErasure().GetEntries() {
		_, both := slices.BinarySearchFunc(r.Erasure.GetEntries(), erased.GetSeq(), func(e *entryv1.Erased, seq uint64) int {
			return cmp.Compare(e.GetSeq(), seq)
		})
		if both || r.keepers[chain.Seq(erased.GetSeq())] {
			return true
		}
	}
	for id := range record.Shreds() {
		if r.fates[id.Number] != 0 {
			return true
		}
	}
	return false
}
