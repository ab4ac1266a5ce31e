package records

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/state"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// A review holds an order against the entries that came after its plan.
type review struct {
	Order
	state   *state.State
	next    chain.Seq
	fates   map[chain.BlobNumber]fate
	keepers map[chain.Seq]bool
	// countedFrom is where a later fact would begin the period of a keep rule anew.
	countedFrom map[streamAndType]bool
}

type streamAndType struct {
	stream   chain.StreamID
	factType string
}

// A fate is what an order says of a blob that it lists apart from any entry.
type fate uint8

const (
	uncited fate = iota + 1
	named
	surviving
)

func newReview(s *state.State, o Order) *review {
	e := o.Erasure
	r := &review{
		Order: o, state: s, next: o.Basis.Size(), keepers: make(map[chain.Seq]bool, len(o.Keepers)),
		fates: make(map[chain.BlobNumber]fate, len(e.GetUncited())+len(e.GetSurviving())), countedFrom: map[streamAndType]bool{},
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

func (r *review) catchUp(ctx context.Context) error {
	for e, err := range r.state.Entries(ctx, r.next, r.state.Size()) {
		if err != nil {
			return err
		}
		if err := r.entry(e); err != nil {
			return err
		}
	}
	return nil
}

// finish reviews the last entries, and moves what was spared to the erasure's survivors.
func (r *review) finish(ctx context.Context) error {
	if err := r.catchUp(ctx); err != nil {
		return err
	}
	r.Erasure.Uncited = slices.DeleteFunc(r.Erasure.Uncited, func(ref *entryv1.BlobRef) bool {
		spared := r.fates[chain.BlobNumber(ref.GetNumber())] == surviving
		if spared {
			r.Erasure.Surviving = append(r.Erasure.Surviving, ref.GetNumber())
		}
		return spared
	})
	return nil
}

func (r *review) entry(e *chain.Entry) error {
	r.next = e.Seq + 1
	if !e.IsFact() && r.overtakenBy(e) {
		return fmt.Errorf("%w: entry %d, of kind %s, came after the plan and bears on it", fault.ErrStale, e.Seq, e.Kind())
	}
	if r.countedFrom[streamAndType{e.Fact.StreamID(), e.Fact.Type}] {
		return fmt.Errorf("%w: fact %d came after the plan, and a retention rule counts from it", fault.ErrStale, e.Seq)
	}
	for ref := range e.Blobs() {
		switch fate := r.fates[ref.Number]; {
		case fate == uncited && r.Spare != nil && e.IsFact():
			r.Spare(ref, e.Seq)
			r.fates[ref.Number] = surviving
			r.keepers[e.Seq] = true
		case fate == uncited || fate == named:
			return fmt.Errorf("%w: entry %d came after the plan, and cites a name or blob that it would shred", fault.ErrStale, e.Seq)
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
	switch record.Kind() {
	case chain.KindHold, chain.KindExtension, chain.KindRelease, chain.KindRetention, chain.KindRepeal:
		return true
	}
	decided := cmp.Or(chain.ApprovalOf(record.Record).GetRequest(), record.Record.GetRejection().GetRequest())
	if decided != 0 && decided == r.Erasure.GetApproval().GetRequest() {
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
