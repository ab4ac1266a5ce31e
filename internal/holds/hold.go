package holds

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/erasure"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/query"
	"github.com/lacuna-ledger/lacuna/internal/records"
	"github.com/lacuna-ledger/lacuna/internal/state"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// PlaceHold forbids the erasure of facts, or of streams or a person's names, which need have no facts yet.
func (r *Registry) PlaceHold(ctx context.Context, who chain.Principal, req *lacunav1.PlaceHoldRequest) (*lacunav1.PlaceHoldResponse, error) {
	names := records.Hold{
		Subjects: lacunav1.OneAndMore(req.GetSubject(), req.GetSubjects()),
		Streams:  lacunav1.OneAndMore(req.GetStream(), req.GetStreams()),
		Reason:   req.GetReason(),
	}
	targets := []int{len(req.GetFacts()), len(names.Subjects), len(names.Streams)}
	if len(slices.DeleteFunc(targets, func(count int) bool { return count == 0 })) != 1 {
		return nil, fault.Invalid("hold", "needs exactly one of facts, stream and subject")
	}
	err := cmp.Or(RequireReason(req.GetReason()), r.state.CheckSeqs(req.GetOrigin(), req.GetFacts()...),
		erasure.CheckNames("subject", names.Subjects), erasure.CheckNames("stream", names.Streams))
	if err != nil {
		return nil, err
	}
	var e *chain.Entry
	if len(req.GetFacts()) > 0 {
		hold := &entryv1.Record_Hold{Hold: &entryv1.Hold{Facts: slices.Compact(slices.Sorted(slices.Values(req.GetFacts())))}}
		e, err = r.records.Record(ctx, who, records.Draft{Record: &entryv1.Record{Kind: hold}, Reason: req.GetReason()})
	} else {
		e, err = r.records.Hold(ctx, who, names)
	}
	if err != nil {
		return nil, err
	}
	resp := &lacunav1.PlaceHoldResponse{Origin: r.state.Origin(), Covers: r.Covers(e), Unmatched: r.unmatched(names)}
	resp.Hold, err = r.Show(e)
	if err != nil {
		return nil, fmt.Errorf("hold %d is placed, but could not be read back: %w", e.Seq, err)
	}
	return resp, nil
}

// Covers counts the retained facts under a hold in force.
func (r *Registry) Covers(hold *chain.Entry) (count uint64) {
	past := r.state.Past()
	covered := state.Selection{To: past.Size()}
	for _, text := range chain.HeldStreams(hold.Record) {
		covered.Streams = append(covered.Streams, chain.StreamID{Text: text})
	}
	for _, name := range r.state.Standing().NamesOf(hold.Seq) {
		if name.Sharing == chain.SharedStream {
			covered.Streams = append(covered.Streams, chain.StreamID{Name: name.Number})
		} else {
			covered.Subjects = append(covered.Subjects, name.Number)
		}
	}
	if !covered.EveryFact() {
		for range past.Retained(r.state.Candidates(covered)) {
			count++
		}
	}
	for _, seq := range hold.Record.GetHold().GetFacts() {
		if !past.IsErased(chain.Seq(seq)) {
			count++
		}
	}
	return count
}

// unmatched returns the places of the names that no retained fact has, so that a misspelt one is noticed.
// It leaves out a name of which damage keeps that from being known.
func (r *Registry) unmatched(given records.Hold) (places []uint32) {
	past := r.state.Past()
	none := func(sel state.Selection) bool {
		for range past.Retained(r.state.Candidates(sel)) {
			return false
		}
		return true
	}
	for i, subject := range given.Subjects {
		found := r.state.FindName(subject)
		numbers := state.FoundName{Blobs: found.InAnyCase()}.Numbers()
		if found.Doubt() == nil && none(state.Selection{To: past.Size(), Subjects: numbers}) {
			places = append(places, uint32(i))
		}
	}
	for i, stream := range given.Streams {
		found, err := r.state.FindStream(stream)
		if err == nil && none(state.Selection{To: past.Size(), Streams: found.IDs()}) {
			places = append(places, uint32(i))
		}
	}
	return places
}

// Holds returns a page of the holds in force above a seq.
func (r *Registry) Holds(after uint64) (_ *lacunav1.ListHoldsResponse, err error) {
	resp := &lacunav1.ListHoldsResponse{Origin: r.state.Origin()}
	resp.Holds, resp.Next, err = Page(r.state.Standing().Holds(), after, r.Show)
	return resp, err
}

// Show returns a hold in force with its reason and names, also those that it was extended to.
func (r *Registry) Show(e *chain.Entry) (*lacunav1.Hold, error) {
	return r.showWith(e, r.state.Standing().NamesOf(e.Seq))
}

func (r *Registry) showWith(e *chain.Entry, refs []chain.BlobRef) (*lacunav1.Hold, error) {
	reason, err := query.Reason(r.state, e, e.Record.GetReason())
	if err != nil {
		return nil, err
	}
	hold := &lacunav1.Hold{
		Seq: uint64(e.Seq), PlacedAt: timestamppb.New(e.FirstTime()), Repeats: e.Record.GetRepeats(), PlacedBy: e.Principal.Proto(),
		Facts: e.Record.GetHold().GetFacts(), Reason: reason,
	}
	for _, text := range chain.HeldStreams(e.Record) {
		hold.Streams = append(hold.Streams, &lacunav1.Name{Name: text})
	}
	for _, ref := range refs[:min(len(refs), lacunav1.MaxListed)] {
		// A name outlives the hold's reason, so it is not read as part of that entry.
		text, err := query.Reason(r.state, new(chain.Entry), ref.Proto())
		if err != nil {
			return nil, err
		}
		marker, err := r.state.BlobMarker(new(chain.Entry), ref)
		if err != nil {
			return nil, err
		}
		name := &lacunav1.Name{Name: text.GetText(), Number: uint64(ref.Number), Damaged: text.GetDamaged(), Erased: query.Marker(marker)}
		if ref.Sharing == chain.SharedStream {
			hold.Streams = append(hold.Streams, name)
		} else {
			hold.Subjects = append(hold.Subjects, name)
		}
	}
	if len(hold.GetSubjects()) > 0 {
		hold.Subject = hold.GetSubjects()[0]
	}
	if len(hold.GetStreams()) > 0 {
		hold.Stream = hold.GetStreams()[0].GetName()
	}
	return hold, nil
}
