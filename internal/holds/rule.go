package holds

import (
	"cmp"
	"context"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/records"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// SetRetention sets a policy's rule for one type. It erases nothing.
func (r *Registry) SetRetention(ctx context.Context, who chain.Principal, req *lacunav1.SetRetentionRequest) (*lacunav1.SetRetentionResponse, error) {
	given := req.GetRule()
	// Field by field, so that nothing unknown that came with the request becomes permanent.
	rule := &entryv1.Retention{
		Policy: given.GetPolicy(), Type: given.GetType(),
		KeepForSeconds: given.GetKeepForSeconds(), EraseAfterSeconds: given.GetEraseAfterSeconds(),
		FromValidFrom: given.GetFromValidFrom(), FromType: given.GetFromType(),
	}
	if err := cmp.Or(chain.ValidatePermanent("policy", rule.GetPolicy()), chain.ValidatePermanent("type", rule.GetType())); err != nil {
		return nil, err
	}
	resp := new(lacunav1.SetRetentionResponse)
	for _, e := range r.state.Standing().Retentions() {
		if old := e.Record.GetRetention(); old.GetPolicy() == rule.GetPolicy() && old.GetType() == rule.GetType() {
			resp.Replaced = uint64(e.Seq)
		}
	}
	e, err := r.records.Record(ctx, who, records.Draft{Record: &entryv1.Record{Kind: &entryv1.Record_Retention{Retention: rule}}})
	if err != nil {
		return nil, err
	}
	resp.Rule, err = showRule(e)
	return resp, err
}

// Retentions returns a page of the rules in force above a seq.
func (r *Registry) Retentions(after uint64) (_ *lacunav1.ListRetentionsResponse, err error) {
	resp := &lacunav1.ListRetentionsResponse{Origin: r.state.Origin()}
	resp.Rules, resp.Next, err = page(r.state.Standing().Retentions(), after, showRule)
	return resp, err
}

func showRule(e *chain.Entry) (*lacunav1.RetentionRule, error) {
	return &lacunav1.RetentionRule{Seq: uint64(e.Seq), SetAt: timestamppb.New(e.FirstTime()), SetBy: e.Principal.Proto(), Rule: e.Record.GetRetention()}, nil
}
