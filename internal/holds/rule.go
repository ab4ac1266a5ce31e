package holds

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/query"
	"github.com/lacuna-ledger/lacuna/internal/records"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A change puts a rule in the place of a policy's rule for a type.
type change struct {
	policy, factType string
	// rule is nil for a removal.
	rule *entryv1.Retention
	// old is the rule in force, or nil.
	old *chain.Entry
}

func (r *Registry) newChange(policy, factType string, rule *entryv1.Retention) (*change, error) {
	err := cmp.Or(chain.ValidatePermanent("policy", policy), chain.ValidatePermanent("type", factType))
	return &change{policy: policy, factType: factType, rule: rule, old: r.ruleInForce(policy, factType)}, err
}

func (r *Registry) ruleInForce(policy, factType string) *chain.Entry {
	for _, e := range r.state.Standing().Retentions() {
		if rule := e.Record.GetRetention(); rule.GetPolicy() == policy && rule.GetType() == factType {
			return e
		}
	}
	return nil
}

// SetRetention sets a policy's rule for one type. It erases nothing.
func (r *Registry) SetRetention(
	ctx context.Context, who chain.Principal, req *lacunav1.SetRetentionRequest,
) (*lacunav1.SetRetentionResponse, error) {
	rule, err := checkedRule(who, req.GetRule())
	if err != nil {
		return nil, err
	}
	c, err := r.newChange(rule.GetPolicy(), rule.GetType(), rule)
	if err := cmp.Or(err, records.CheckReason(req.GetReason())); err != nil {
		return nil, err
	}
	effect, err := r.effectOf(ctx, c)
	if err != nil {
		return nil, err
	}
	resp := &lacunav1.SetRetentionResponse{Effect: effect, Replaced: effect.GetReplaces().GetSeq()}
	if req.GetDryRun() {
		return resp, nil
	}
	if effect.GetWeaker() && strings.TrimSpace(req.GetReason()) == "" {
		return nil, fault.Invalid("reason", fmt.Sprintf("is required, since this rule may keep facts for less long than rule %d, which it replaces "+
			"(facts that lose that rule's protection now: %d)", c.old.Seq, effect.GetReleased()))
	}
	draft := records.Draft{Record: &entryv1.Record{Kind: &entryv1.Record_Retention{Retention: rule}}, Reason: req.GetReason()}
	e, waiting, err := r.apply(ctx, who, c, draft, req.GetToken())
	if err != nil {
		return nil, err
	}
	if waiting != nil {
		return &lacunav1.SetRetentionResponse{Effect: effect, Waiting: waiting}, nil
	}
	resp.Rule, err = r.showRule(e)
	return resp, err
}

// checkedRule copies a rule field by field, so that nothing unknown that came with the request becomes permanent.
func checkedRule(who chain.Principal, given *entryv1.Retention) (*entryv1.Retention, error) {
	if given.GetApproval() != nil {
		return nil, fault.Invalid("approval", "is the daemon's to record, and cannot be given")
	}
	rule := &entryv1.Retention{
		Policy: given.GetPolicy(), Type: given.GetType(),
		KeepForSeconds: given.GetKeepForSeconds(), EraseAfterSeconds: given.GetEraseAfterSeconds(),
		FromValidFrom: given.GetFromValidFrom(), FromType: given.GetFromType(),
	}
	if rule.GetFromType() != "" {
		if err := chain.ValidatePermanent("from_type", rule.GetFromType()); err != nil {
			return nil, err
		}
	}
	e := &chain.Entry{Principal: who, Record: &entryv1.Record{Kind: &entryv1.Record_Retention{Retention: rule}}}
	return rule, e.Validate()
}

// RemoveRetention removes a policy's rule for one type. It erases nothing.
func (r *Registry) RemoveRetention(
	ctx context.Context, who chain.Principal, req *lacunav1.RemoveRetentionRequest,
) (*lacunav1.RemoveRetentionResponse, error) {
	c, err := r.newChange(req.GetPolicy(), req.GetType(), nil)
	if err != nil {
		return nil, err
	}
	if err := RequireReason(req.GetReason()); err != nil && !req.GetDryRun() {
		return nil, err
	}
	if c.old == nil {
		return nil, fmt.Errorf("policy %q has no rule for the type %q: %w", c.policy, c.factType, fault.ErrNotFound)
	}
	resp := new(lacunav1.RemoveRetentionResponse)
	resp.Effect, err = r.effectOf(ctx, c)
	if err != nil || req.GetDryRun() {
		return resp, err
	}
	repeal := &entryv1.Record_Repeal{Repeal: &entryv1.Repeal{Rule: uint64(c.old.Seq)}}
	e, waiting, err := r.apply(ctx, who, c, records.Draft{Record: &entryv1.Record{Kind: repeal}, Reason: req.GetReason()}, req.GetToken())
	if err != nil {
		return nil, err
	}
	resp.Waiting = waiting
	if waiting == nil {
		resp.Seq = uint64(e.Seq)
	}
	return resp, nil
}

var errRuleChanged = fmt.Errorf("%w: the rule in force is no longer the one that this was compared with, and nothing was changed; try again",
	fault.ErrStale)

// apply appends a change only if the rule that it was compared with is still in force, so that no race hides a weakening.
func (r *Registry) apply(
	ctx context.Context, who chain.Principal, c *change, d records.Draft, token string,
) (*chain.Entry, *lacunav1.Waiting, error) {
	if token != "" && token != r.tokenOf(c) {
		return nil, nil, errRuleChanged
	}
	d.Check = func() error {
		if r.ruleInForce(c.policy, c.factType) != c.old {
			return errRuleChanged
		}
		return nil
	}
	if c.weakens() {
		return r.weaken(ctx, who, d)
	}
	return r.appendNow(ctx, who, d)
}

// Retentions returns a page of the rules in force above a seq.
func (r *Registry) Retentions(after uint64) (_ *lacunav1.ListRetentionsResponse, err error) {
	resp := &lacunav1.ListRetentionsResponse{Origin: r.state.Origin()}
	resp.Rules, resp.Next, err = Page(r.state.Standing().Retentions(), after, r.showRule)
	return resp, err
}

func (r *Registry) showRule(e *chain.Entry) (*lacunav1.RetentionRule, error) {
	reason, err := query.Reason(r.state, e, e.Record.GetReason())
	return &lacunav1.RetentionRule{
		Seq: uint64(e.Seq), SetAt: timestamppb.New(e.FirstTime()), SetBy: e.Principal.Proto(), Rule: e.Record.GetRetention(), Reason: reason,
	}, err
}
