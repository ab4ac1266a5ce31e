package holds

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/records"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// maxDeferred is the most erasures that a release lists, the newest.
const maxDeferred = 100_000

// InForce returns a hold, or the refusal of a seq that is none in force.
func (r *Registry) InForce(hold uint64) (*chain.Entry, error) {
	for _, e := range r.state.Standing().Holds() {
		if uint64(e.Seq) == hold {
			return e, nil
		}
	}
	return nil, &chain.RuleError{Rule: chain.RuleHold, Problem: fmt.Sprintf("entry %d is not a hold in force", hold)}
}

// ReleaseHold ends a hold, and returns the erasures that it deferred, oldest first.
func (r *Registry) ReleaseHold(
	ctx context.Context, who chain.Principal, req *lacunav1.ReleaseHoldRequest,
) (*lacunav1.ReleaseHoldResponse, error) {
	if err := cmp.Or(RequireReason(req.GetReason()), r.state.CheckSeqs(req.GetOrigin(), req.GetHold())); err != nil {
		return nil, err
	}
	release := &entryv1.Record_Release{Release: &entryv1.Release{Hold: req.GetHold()}}
	e, waiting, err := r.weaken(ctx, who, records.Draft{Record: &entryv1.Record{Kind: release}, Reason: req.GetReason()})
	if err != nil {
		return nil, err
	}
	if waiting != nil {
		return &lacunav1.ReleaseHoldResponse{Waiting: waiting}, nil
	}
	deferred, err := r.deferredBy(ctx, chain.Seq(req.GetHold()), e.Seq)
	if err != nil {
		return nil, fmt.Errorf("entry %d released the hold, but what it deferred could not be listed: %w", e.Seq, err)
	}
	return &lacunav1.ReleaseHoldResponse{Seq: uint64(e.Seq), Deferred: deferred}, nil
}

func (r *Registry) deferredBy(ctx context.Context, hold, release chain.Seq) (deferred []*lacunav1.Deferred, _ error) {
	for seq := range r.state.PastAt(release).Erasures(true) {
		if seq < hold || len(deferred) == maxDeferred {
			break
		}
		withheld, err := r.withheldFrom(ctx, seq, hold)
		if err != nil {
			return nil, err
		}
		if withheld != nil {
			deferred = append(deferred, &lacunav1.Deferred{Erasure: uint64(seq), Facts: withheld.GetFacts()})
		}
	}
	slices.Reverse(deferred)
	return deferred, nil
}

// withheldFrom returns what an erasure left because of a hold, or nil. It says so before it lists what it erased.
func (r *Registry) withheldFrom(ctx context.Context, erasure, hold chain.Seq) (*entryv1.Withheld, error) {
	for e, err := range r.state.Parts(ctx, erasure) {
		if err != nil {
			return nil, err
		}
		order := e.Record.GetErasure()
		for _, withheld := range order.GetWithheld() {
			if withheld.GetBy() == uint64(hold) {
				return withheld, nil
			}
		}
		if len(order.GetEntries()) > 0 || len(order.GetWithheld()) == 0 {
			break
		}
	}
	return nil, nil
}
