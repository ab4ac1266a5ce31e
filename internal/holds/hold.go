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

// maxDeferred is the most erasures that a release lists, the newest.
const maxDeferred = 100_000

// PlaceHold forbids the erasure of facts, or of a stream or a subject, which need have no facts yet.
func (r *Registry) PlaceHold(ctx context.Context, who chain.Principal, req *lacunav1.PlaceHoldRequest) (*lacunav1.PlaceHoldResponse, error) {
	if countTrue(len(req.GetFacts()) > 0, req.GetStream() != "", req.GetSubject() != "") != 1 {
		return nil, fault.Invalid("hold", "needs exactly one of facts, stream and subject")
	}
	if err := requireReason(req.GetReason()); err != nil {
		return nil, err
	}
	if err := r.state.CheckSeqs(req.GetOrigin(), req.GetFacts()...); err != nil {
		return nil, err
	}
	subjects := lacunav1.OneAndMore(req.GetSubject(), nil)
	streams := lacunav1.OneAndMore(req.GetStream(), nil)
	if err := cmp.Or(erasure.CheckNames("subject", subjects), erasure.CheckNames("stream", streams)); err != nil {
		return nil, err
	}
	hold := &entryv1.Hold{Facts: slices.Compact(slices.Sorted(slices.Values(req.GetFacts())))}
	var e *chain.Entry
	var err error
	if len(hold.GetFacts()) > 0 {
		e, err = r.records.Record(ctx, who, records.Draft{Record: &entryv1.Record{Kind: &entryv1.Record_Hold{Hold: hold}}, Reason: req.GetReason()})
	} else {
		e, err = r.records.Hold(ctx, who, records.Hold{Subjects: subjects, Streams: streams, Reason: req.GetReason()})
	}
	if err != nil {
		return nil, err
	}
	resp := &lacunav1.PlaceHoldResponse{Origin: r.state.Origin(), Covers: r.covered(req, hold)}
	resp.Hold, err = r.hold(e)
	return resp, err
}

// covered counts the retained facts under a hold, so that a misspelt one is noticed.
func (r *Registry) covered(req *lacunav1.PlaceHoldRequest, hold *entryv1.Hold) (count uint64) {
	past := r.state.Past()
	seqs := slices.Values(seqsOf(hold.GetFacts()))
	if req.GetSubject() != "" {
		seqs = past.About(r.state.FindName(req.GetSubject()).Numbers()...)
	} else if req.GetStream() != "" {
		found, _ := r.state.FindStream(req.GetStream()) // the hold has made sure that it is there
		seqs = r.state.Candidates(state.Selection{To: past.Size(), Streams: found.IDs()})
	}
	for range past.Retained(seqs) {
		count++
	}
	return count
}

func (r *Registry) hold(e *chain.Entry) (*lacunav1.Hold, error) {
	scope := e.Record.GetHold()
	reason, err := query.Reason(r.state, e, e.Record.GetReason())
	hold := &lacunav1.Hold{
		Seq: uint64(e.Seq), PlacedAt: timestamppb.New(e.FirstTime()), Repeats: e.Record.GetRepeats(), PlacedBy: e.Principal.Proto(),
		Facts: scope.GetFacts(), Stream: scope.GetStream(), Reason: reason,
	}
	if err == nil && scope.GetSubject() == nil && len(scope.GetNames()) > 0 {
		name, err := query.Reason(r.state, new(chain.Entry), scope.GetNames()[0])
		hold.Stream = name.GetText()
		return hold, err
	}
	if err != nil || scope.GetSubject() == nil {
		return hold, err
	}
	// The name outlives the hold's reason, so it is not read as part of that entry.
	name, err := query.Reason(r.state, new(chain.Entry), scope.GetSubject())
	hold.Subject = &lacunav1.Name{Name: name.GetText(), Number: scope.GetSubject().GetNumber(), Damaged: name.GetDamaged()}
	return hold, err
}

// ReleaseHold ends a hold, and returns the erasures that it deferred, oldest first.
func (r *Registry) ReleaseHold(ctx context.Context, who chain.Principal, req *lacunav1.ReleaseHoldRequest) (*lacunav1.ReleaseHoldResponse, error) {
	if err := requireReason(req.GetReason()); err != nil {
		return nil, err
	}
	if err := r.state.CheckSeqs(req.GetOrigin(), req.GetHold()); err != nil {
		return nil, err
	}
	release := &entryv1.Record_Release{Release: &entryv1.Release{Hold: req.GetHold()}}
	e, err := r.records.Record(ctx, who, records.Draft{Record: &entryv1.Record{Kind: release}, Reason: req.GetReason()})
	if err != nil {
		return nil, err
	}
	resp := &lacunav1.ReleaseHoldResponse{Seq: uint64(e.Seq)}
	for seq := range r.state.PastAt(e.Seq).Erasures(true) {
		if seq < chain.Seq(req.GetHold()) || len(resp.GetDeferred()) == maxDeferred {
			break
		}
		withheld, err := r.withheldFrom(ctx, seq)
		if err != nil {
			return nil, fmt.Errorf("entry %d released the hold, but what it deferred could not be listed: %w", e.Seq, err)
		}
		if i := slices.IndexFunc(withheld, func(w *entryv1.Withheld) bool { return w.GetBy() == req.GetHold() }); i >= 0 {
			resp.Deferred = append(resp.Deferred, &lacunav1.Deferred{Erasure: uint64(seq), Facts: withheld[i].GetFacts()})
		}
	}
	slices.Reverse(resp.GetDeferred())
	return resp, nil
}

// Holds returns a page of the holds in force above a seq.
func (r *Registry) Holds(after uint64) (_ *lacunav1.ListHoldsResponse, err error) {
	resp := &lacunav1.ListHoldsResponse{Origin: r.state.Origin()}
	resp.Holds, resp.Next, err = page(r.state.Standing().Holds(), after, r.hold)
	return resp, err
}

// withheldFrom returns what an erasure says that it left, which comes before all that it erased.
func (r *Registry) withheldFrom(ctx context.Context, erasure chain.Seq) (withheld []*entryv1.Withheld, _ error) {
	for e, err := range r.state.Parts(ctx, erasure) {
		if err != nil {
			return nil, err
		}
		order := e.Record.GetErasure()
		withheld = append(withheld, order.GetWithheld()...)
		if len(order.GetEntries()) > 0 || len(order.GetWithheld()) == 0 {
			break
		}
	}
	return withheld, nil
}

func countTrue(given ...bool) (count int) {
	for _, is := range given {
		if is {
			count++
		}
	}
	return count
}

func seqsOf(numbers []uint64) []chain.Seq {
	seqs := make([]chain.Seq, len(numbers))
	for i, number := range numbers {
		seqs[i] = chain.Seq(number)
	}
	return seqs
}
