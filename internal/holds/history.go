package holds

import (
	"cmp"
	"context"
	"math"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/query"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// releasedPage is the most released holds in one answer.
const releasedPage = 25

// Explain returns what keeps a fact, or a record's reason and what has become of it.
func (r *Registry) Explain(ctx context.Context, req *lacunav1.ExplainEntryRequest) (*lacunav1.ExplainEntryResponse, error) {
	if err := r.state.CheckSeqs(req.GetOrigin(), req.GetSeq()); err != nil {
		return nil, err
	}
	e, err := r.state.Entry(chain.Seq(req.GetSeq()))
	if err != nil {
		return nil, err
	}
	resp := &lacunav1.ExplainEntryResponse{Origin: r.state.Origin()}
	if e.IsFact() {
		resp.Protections, err = r.protections(e)
		return resp, err
	}
	resp.Decision, err = r.decision(e)
	if err != nil {
		return nil, err
	}
	switch e.Kind() {
	case chain.KindHold:
		err = r.explainHold(ctx, e, resp)
	case chain.KindRetention:
		err = r.explainRule(ctx, e, resp)
	case chain.KindRequest:
		if at, decided := r.state.Past().DecisionOn(e.Seq); decided {
			resp.Ended, err = r.decisionAt(at)
		}
	}
	return resp, err
}

func (r *Registry) protections(fact *chain.Entry) (all []*lacunav1.Protection, _ error) {
	past := r.state.Past()
	if past.IsErased(fact.Seq) {
		return nil, nil
	}
	blockers := r.state.Standing().Blockers(fact.Footprint(), r.state.Clock().UnixNano(), past.LastOfType)
	for _, by := range blockers[:min(len(blockers), lacunav1.MaxListed)] {
		p := &lacunav1.Protection{Seq: uint64(by.Seq), Kind: string(by.Kind())}
		if rule := by.Record.GetRetention(); rule != nil {
			period, err := past.Period(rule, fact)
			if err != nil {
				return nil, err
			}
			if period.Begun {
				p.Until = timestamppb.New(period.End)
			}
		}
		all = append(all, p)
	}
	return all, past.Err()
}

func (r *Registry) explainHold(ctx context.Context, hold *chain.Entry, resp *lacunav1.ExplainEntryResponse) (err error) {
	if slices.ContainsFunc(r.state.Standing().Holds(), func(e *chain.Entry) bool { return e.Seq == hold.Seq }) {
		resp.Covers = r.Covers(hold)
		resp.Hold, err = r.Show(hold)
		return err
	}
	resp.Hold, err = r.showWith(hold, chain.HeldNames(hold.Record))
	if err != nil {
		return err
	}
	resp.Ended, err = r.firstAfter(ctx, hold, []chain.Kind{chain.KindRelease}, func(later *entryv1.Record) bool {
		return later.GetRelease().GetHold() == uint64(hold.Seq)
	})
	return err
}

func (r *Registry) explainRule(ctx context.Context, e *chain.Entry, resp *lacunav1.ExplainEntryResponse) (err error) {
	rule := e.Record.GetRetention()
	if inForce := r.ruleInForce(rule.GetPolicy(), rule.GetType()); inForce != nil && inForce.Seq == e.Seq {
		resp.Effect, err = r.effectOf(ctx, &change{policy: rule.GetPolicy(), factType: rule.GetType(), rule: rule})
		return err
	}
	resp.Ended, err = r.firstAfter(ctx, e, []chain.Kind{chain.KindRetention, chain.KindRepeal}, func(later *entryv1.Record) bool {
		next := later.GetRetention()
		return later.GetRepeal().GetRule() == uint64(e.Seq) || next.GetPolicy() == rule.GetPolicy() && next.GetType() == rule.GetType()
	})
	return err
}

// firstAfter returns the first record of some kinds that ends e.
func (r *Registry) firstAfter(ctx context.Context, e *chain.Entry, kinds []chain.Kind, ends func(*entryv1.Record) bool) (*lacunav1.Decision, error) {
	for later, err := range r.state.RecordsOf(ctx, kinds, e.Seq+1, r.state.Size()) {
		if err != nil {
			return nil, err
		}
		if ends(later.Record) {
			return r.decision(later)
		}
	}
	return nil, nil
}

func (r *Registry) decisionAt(seq chain.Seq) (*lacunav1.Decision, error) {
	e, err := r.state.Entry(seq)
	if err != nil {
		return nil, err
	}
	return r.decision(e)
}

func (r *Registry) decision(e *chain.Entry) (_ *lacunav1.Decision, err error) {
	d := &lacunav1.Decision{
		Seq: uint64(e.Seq), Kind: string(e.Kind()), DecidedAt: timestamppb.New(e.FirstTime()),
		DecidedBy: e.Principal.Proto(), ApprovedBy: chain.ApprovalOf(e.Record).GetBy(),
	}
	if e.Kind() != chain.KindRequest {
		d.Reason, err = query.Reason(r.state, e, e.Record.GetReason())
	}
	return d, err
}

// Released returns a page of the holds that were released, the last release first.
func (r *Registry) Released(req *lacunav1.ListReleasedHoldsRequest) (*lacunav1.ListReleasedHoldsResponse, error) {
	if err := r.state.CheckPosition(req.GetOrigin(), chain.Seq(req.GetBefore())); err != nil {
		return nil, err
	}
	resp := &lacunav1.ListReleasedHoldsResponse{Origin: r.state.Origin()}
	size := 0
	for seq := range r.state.PastAt(chain.Seq(cmp.Or(req.GetBefore(), math.MaxUint64))).OfKind(chain.KindRelease, true) {
		if len(resp.GetHolds()) == releasedPage || size >= pageSize {
			resp.Next = uint64(seq) + 1
			break
		}
		released, err := r.releasedAt(seq)
		if err != nil {
			return nil, err
		}
		resp.Holds = append(resp.Holds, released)
		size += proto.Size(released)
	}
	return resp, nil
}

func (r *Registry) releasedAt(seq chain.Seq) (*lacunav1.ReleasedHold, error) {
	release, err := r.state.Entry(seq)
	if err != nil {
		return nil, err
	}
	hold, err := r.state.Entry(chain.Seq(release.Record.GetRelease().GetHold()))
	if err != nil {
		return nil, err
	}
	shown, holdErr := r.showWith(hold, chain.HeldNames(hold.Record))
	decision, releaseErr := r.decision(release)
	return &lacunav1.ReleasedHold{Hold: shown, Release: decision}, cmp.Or(holdErr, releaseErr)
}
