package approvals

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/holds"
	"github.com/lacuna-ledger/lacuna/internal/records"
	"github.com/lacuna-ledger/lacuna/internal/search"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Get shows what approving a request would do, or fails as that would.
func (d *Desk) Get(ctx context.Context, req *lacunav1.GetApprovalRequest) (*lacunav1.GetApprovalResponse, error) {
	w, err := d.approvableAt(req.GetOrigin(), req.GetRequest())
	if err != nil {
		return nil, err
	}
	resp := &lacunav1.GetApprovalResponse{Request: w, Origin: d.state.Origin()}
	switch chain.Kind(w.GetKind()) {
	case chain.KindErasure:
		resp.Plan, err = d.planOf(ctx, w)
	case chain.KindRelease:
		err = d.addHold(resp)
	default:
		resp.Effect, err = d.effectOf(ctx, w)
	}
	return resp, explain(w, err)
}

func (d *Desk) approvableAt(origin string, seq uint64) (*lacunav1.WaitingRequest, error) {
	w, err := d.waitingAt(origin, seq)
	if w.GetReason().GetDamaged() {
		return nil, fmt.Errorf("the words of request %d are %w; reject it, and ask again", seq, fault.ErrDamaged)
	}
	return w, err
}

// explain says what to do about a request that the ledger has overtaken.
func explain(w *lacunav1.WaitingRequest, err error) error {
	if !errors.Is(err, fault.ErrStale) {
		return err
	}
	return fmt.Errorf("%w since request %d was made, so it would no longer do what was asked for, and nothing was done; "+
		"reject it, and ask again", fault.ErrStale, w.GetSeq())
}

func (d *Desk) planOf(ctx context.Context, w *lacunav1.WaitingRequest) (*lacunav1.Plan, error) {
	rehearsal, err := d.eraser.Rehearse(ctx, w.GetErasure(), w.GetPlanToken())
	if err := cmp.Or(err, rehearsal.Refusal); err != nil {
		return nil, err
	}
	if !rehearsal.Idle && rehearsal.Plan.GetToken() != w.GetPlanToken() {
		return nil, fault.ErrStale
	}
	// The plan now counts this request among those that hold the name, which the one who asked did not see.
	if len(textsOf(w.GetErasure())) > 0 && rehearsal.Plan.GetRequests() > 0 {
		rehearsal.Plan.Requests--
	}
	return rehearsal.Plan, nil
}

func (d *Desk) addHold(resp *lacunav1.GetApprovalResponse) error {
	hold, err := d.holds.InForce(resp.GetRequest().GetHold())
	if err != nil {
		return err
	}
	resp.Covers = d.holds.Covers(hold)
	resp.Hold, err = d.holds.Show(hold)
	return err
}

// effectOf is stale unless the rule that the request was compared with is still in force. Any other came after the request.
func (d *Desk) effectOf(ctx context.Context, w *lacunav1.WaitingRequest) (*lacunav1.RetentionEffect, error) {
	if w.GetRule() != nil {
		resp, err := d.holds.SetRetention(ctx, chain.Daemon, &lacunav1.SetRetentionRequest{Rule: w.GetRule(), DryRun: true})
		if err == nil && (resp.GetReplaced() == 0 || resp.GetReplaced() > w.GetSeq()) {
			err = fault.ErrStale
		}
		return resp.GetEffect(), err
	}
	for _, e := range d.state.Standing().Retentions() {
		if rule := e.Record.GetRetention(); uint64(e.Seq) == w.GetRemoves() {
			removal := &lacunav1.RemoveRetentionRequest{Policy: rule.GetPolicy(), Type: rule.GetType(), DryRun: true}
			resp, err := d.holds.RemoveRetention(ctx, chain.Daemon, removal)
			if err == nil && resp.GetEffect().GetReplaces().GetSeq() != w.GetRemoves() {
				err = fault.ErrStale
			}
			return resp.GetEffect(), err
		}
	}
	return nil, fault.ErrStale
}

// Approve does what a request asks for, in the name of who asked.
func (d *Desk) Approve(ctx context.Context, by chain.Principal, req *lacunav1.ApproveRequest) (*lacunav1.ApproveResponse, error) {
	w, err := d.approvableAt(req.GetOrigin(), req.GetRequest())
	if err != nil {
		return nil, err
	}
	if chain.PrincipalFromProto(w.GetAskedBy()) == by {
		return nil, refusef("request %d is your own, and needs the approval of another principal", w.GetSeq())
	}
	resp := &lacunav1.ApproveResponse{Origin: d.state.Origin()}
	if err := d.carryOut(ctx, w, &entryv1.Approval{Request: w.GetSeq(), By: by.Proto()}, resp); err != nil {
		return nil, explain(w, err)
	}
	return resp, d.shredDecided(ctx, w, "approved")
}

func (d *Desk) carryOut(ctx context.Context, w *lacunav1.WaitingRequest, approval *entryv1.Approval, resp *lacunav1.ApproveResponse) error {
	asker := chain.PrincipalFromProto(w.GetAskedBy())
	reason := w.GetReason().GetText()
	approved := d.holds.Behind(d.with(approval))
	switch chain.Kind(w.GetKind()) {
	case chain.KindErasure:
		erased, err := d.eraser.EraseApproved(ctx, asker, w.GetErasure(), cmp.Or(w.GetPlanToken(), noPlan), approval)
		resp.Outcome = &lacunav1.ApproveResponse_Erased{Erased: erased}
		return err
	case chain.KindRelease:
		released, err := approved.ReleaseHold(ctx, asker, &lacunav1.ReleaseHoldRequest{Hold: w.GetHold(), Reason: reason})
		resp.Outcome = &lacunav1.ApproveResponse_Released{Released: released}
		return err
	}
	effect, err := d.effectOf(ctx, w)
	if err != nil {
		return err
	}
	if w.GetRule() != nil {
		set, err := approved.SetRetention(ctx, asker, &lacunav1.SetRetentionRequest{Rule: w.GetRule(), Reason: reason, Token: effect.GetToken()})
		resp.Outcome = &lacunav1.ApproveResponse_Set{Set: set}
		return err
	}
	rule := effect.GetReplaces().GetRule()
	removal := &lacunav1.RemoveRetentionRequest{Policy: rule.GetPolicy(), Type: rule.GetType(), Reason: reason, Token: effect.GetToken()}
	removed, err := approved.RemoveRetention(ctx, asker, removal)
	resp.Outcome = &lacunav1.ApproveResponse_Removed{Removed: removed}
	return err
}

// with returns a gate that appends a record with an approval.
func (d *Desk) with(approval *entryv1.Approval) holds.Gate {
	return func(ctx context.Context, who chain.Principal, draft records.Draft) (*chain.Entry, *lacunav1.Waiting, error) {
		switch kind := draft.Record.GetKind().(type) {
		case *entryv1.Record_Release:
			kind.Release.Approval = approval
		case *entryv1.Record_Retention:
			kind.Retention.Approval = approval
		case *entryv1.Record_Repeal:
			kind.Repeal.Approval = approval
		}
		e, err := d.records.Record(ctx, who, draft)
		return e, nil, err
	}
}

// Reject closes a request, whoever made it.
func (d *Desk) Reject(ctx context.Context, by chain.Principal, req *lacunav1.RejectRequest) (*lacunav1.RejectResponse, error) {
	if err := holds.RequireReason(req.GetReason()); err != nil {
		return nil, err
	}
	w, err := d.waitingAt(req.GetOrigin(), req.GetRequest())
	if err != nil {
		return nil, err
	}
	if repeatsTarget(req.GetReason(), w.GetErasure()) {
		return nil, fault.Invalid("reason", "contains the name or the text that was to be erased, which the rejection would then keep; "+
			"give a case number in its place")
	}
	e, err := d.appendRejection(ctx, by, &entryv1.Rejection{Request: w.GetSeq()}, req.GetReason())
	if err != nil {
		return nil, err
	}
	return &lacunav1.RejectResponse{Seq: uint64(e.Seq), Origin: d.state.Origin()}, d.shredDecided(ctx, w, "rejected")
}

// textsOf returns the names, or the text, that an erasure is to leave nowhere.
func textsOf(target *lacunav1.ErasureRequest) []string {
	return lacunav1.OneAndMore(cmp.Or(target.GetSubject(), target.GetContaining()), target.GetSubjects())
}

func repeatsTarget(reason string, target *lacunav1.ErasureRequest) bool {
	return slices.ContainsFunc(textsOf(target), func(text string) bool { return search.Name(text).WordIn([]byte(reason)) })
}

func (d *Desk) appendRejection(ctx context.Context, by chain.Principal, rejection *entryv1.Rejection, reason string) (*chain.Entry, error) {
	record := &entryv1.Record{Kind: &entryv1.Record_Rejection{Rejection: rejection}}
	return d.records.Record(ctx, by, records.Draft{Record: record, Reason: reason})
}

// shredDecided shreds the words of a request that was just decided, unless its own erasure has. Tidy makes up for a failure.
func (d *Desk) shredDecided(ctx context.Context, w *lacunav1.WaitingRequest, how string) error {
	if d.state.Past().IsErased(chain.Seq(w.GetSeq())) {
		return nil
	}
	if err := d.eraser.ShredRequest(ctx, chain.Seq(w.GetSeq())); err != nil {
		return fmt.Errorf("request %d is %s, but its sealed words are not shredded yet, and the daemon goes on trying: %w", w.GetSeq(), how, err)
	}
	return nil
}
