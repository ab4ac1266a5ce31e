package cli

import (
	"context"
	"errors"
	"iter"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/audit"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func (a *app) audit(ctx context.Context) (lacunav1.AuditServiceClient, error) {
	c, err := a.connect(ctx)
	if err != nil {
		return nil, err
	}
	return lacunav1.NewAuditServiceClient(c.Conn()), nil
}

// A daemonChain is a daemon's chain up to one checkpoint, as a [chain.Source].
type daemonChain struct {
	audit  lacunav1.AuditServiceClient
	tenant string
	head   *lacunav1.GetCheckpointResponse
}

func (a *app) daemonChain(ctx context.Context, witnessed bool) (*daemonChain, error) {
	audit, err := a.audit(ctx)
	if err != nil {
		return nil, err
	}
	head, err := audit.GetCheckpoint(ctx, &lacunav1.GetCheckpointRequest{Tenant: a.tenant, Witnessed: witnessed})
	return &daemonChain{audit, a.tenant, head}, err
}

func (a *app) openDaemon(ctx context.Context, witnessed bool) (*verifiable, error) {
	d, err := a.daemonChain(ctx, witnessed)
	if err != nil {
		return nil, err
	}
	return &verifiable{Source: d, deep: d.verifyDeep, byDaemon: true, close: func() {}}, nil
}

func (d *daemonChain) Checkpoint() []byte { return d.head.GetCheckpoint() }

func (d *daemonChain) Entries(ctx context.Context, from chain.Seq) iter.Seq2[[][]byte, error] {
	return func(yield func([][]byte, error) bool) {
		req := &lacunav1.ReadEntriesRequest{Tenant: d.tenant, From: uint64(from), To: d.head.GetSize()}
		for page, err := range lacunav1.Responses(ctx, d.audit.ReadEntries, req) {
			if !yield(page.GetEntries(), err) {
				return
			}
		}
	}
}

func (d *daemonChain) Shreddings(ctx context.Context) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		req := &lacunav1.ReadShreddingsRequest{Tenant: d.tenant, To: d.head.GetSize()}
		for page, err := range lacunav1.Responses(ctx, d.audit.ReadShreddings, req) {
			if err != nil {
				yield(nil, err)
			}
			for _, encoded := range page.GetEntries() {
				if !yield(encoded, nil) {
					return
				}
			}
		}
	}
}

// verifyDeep recomputes the chain here, and then has the daemon open the blobs.
func (d *daemonChain) verifyDeep(ctx context.Context, v chain.Verifier) (summary audit.DeepSummary, err error) {
	report, progress, own := v.Report, v.Progress, map[chain.Finding]bool{}
	v.Progress = func(done chain.Seq) { progress(done / 3) } // about its share of the time
	v.Report = func(f chain.Finding) {
		if report(f); len(own) < maxFindings {
			own[f] = true
		}
	}
	if summary.Summary, err = v.Verify(ctx, d); err != nil {
		return summary, err
	}
	for step, err := range lacunav1.Responses(ctx, d.audit.VerifyDeep, &lacunav1.VerifyDeepRequest{Tenant: d.tenant}) {
		if err != nil {
			return summary, err
		}
		progress((summary.Size + 2*chain.Seq(step.GetChecked())) / 3)
		for _, f := range step.GetFindings() {
			if f := (chain.Finding{Seq: chain.Seq(f.GetSeq()), Damage: chain.Damage(f.GetDamage()), Detail: f.GetDetail()}); !own[f] {
				report(f)
				summary.Findings, summary.Trust = summary.Findings+1, nil
			}
		}
		if step.Blobs != nil {
			summary.Blobs = step.GetBlobs()
			return summary, nil
		}
	}
	return summary, errors.New("the daemon ended its deep verification without a result")
}
