package auditcmd

import (
	"context"
	"errors"
	"iter"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/audit"
	"github.com/lacuna-ledger/lacuna/internal/cli/connect"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A daemonChain is a daemon's chain up to one checkpoint, as a [chain.Source].
type daemonChain struct {
	audit  lacunav1.AuditServiceClient
	tenant string
	head   *lacunav1.GetCheckpointResponse
}

func newDaemonChain(ctx context.Context, conn *connect.Connection, witnessed bool) (*daemonChain, error) {
	head, err := conn.Audit().GetCheckpoint(ctx, &lacunav1.GetCheckpointRequest{Tenant: conn.Tenant, Witnessed: witnessed})
	return &daemonChain{conn.Audit(), conn.Tenant, head}, err
}

func openDaemon(ctx context.Context, conn *connect.Connection, witnessed bool) (*verifiable, error) {
	d, err := newDaemonChain(ctx, conn, witnessed)
	if err != nil {
		return nil, err
	}
	return &verifiable{source: d, checkpoint: d.Checkpoint(), deep: d.verifyDeep, byDaemon: true}, nil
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
	report := v.Report
	progress := v.Progress
	own := map[chain.Finding]bool{}                          // found here, and so not to be reported again for the daemon
	v.Progress = func(done chain.Seq) { progress(done / 3) } // about its share of the time
	v.Report = func(f chain.Finding) {
		report(f)
		if len(own) < maxFindings {
			own[f] = true
		}
	}
	summary.Summary, err = v.Verify(ctx, d)
	if err != nil {
		return summary, err
	}
	for step, err := range lacunav1.Responses(ctx, d.audit.VerifyDeep, &lacunav1.VerifyDeepRequest{Tenant: d.tenant}) {
		if err != nil {
			return summary, err
		}
		progress((summary.Size + 2*chain.Seq(step.GetChecked())) / 3)
		for _, f := range step.GetFindings() {
			finding := chain.Finding{Seq: chain.Seq(f.GetSeq()), Damage: chain.Damage(f.GetDamage()), Detail: f.GetDetail()}
			if !own[finding] {
				report(finding)
				summary.Findings++
				summary.Trust = nil
			}
		}
		if step.Blobs != nil {
			summary.Blobs = step.GetBlobs()
			return summary, nil
		}
	}
	return summary, errors.New("the daemon ended its deep verification without a result")
}
