package server

import (
	"context"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A response to VerifyDeep is sent once it has this many findings, or the last is this old.
const (
	deepPageFindings = 256
	deepPageAge      = 200 * time.Millisecond
)

func (auditService) VerifyDeep(_ *lacunav1.VerifyDeepRequest, stream lacunav1.AuditService_VerifyDeepServer) error {
	ctx, cancel := context.WithCancelCause(stream.Context())
	defer cancel(nil)
	t := callOf(ctx).tenant
	// Each run takes every core, so a tenant's runs take turns.
	if err := t.verifying.Acquire(ctx, 1); err != nil {
		return err
	}
	defer t.verifying.Release(1)
	source, err := t.ledger.Source()
	if err != nil {
		t.verification.brokeOff(err)
		return err
	}
	run := deepRun{send: stream.Send, fail: cancel, size: uint64(source.Size()), sentAt: time.Now()}
	summary, err := t.verifyDeep(ctx, source, chain.Verifier{Report: run.report, Progress: run.progress})
	if cause := context.Cause(ctx); cause != nil {
		return cause
	} else if err != nil {
		return err
	}
	run.flush(&summary.Blobs)
	return context.Cause(ctx)
}

// A deepRun gathers a verifier's progress and findings into pages.
type deepRun struct {
	send          func(*lacunav1.VerifyDeepResponse) error
	fail          context.CancelCauseFunc
	checked, size uint64
	findings      []*lacunav1.Finding
	sentAt        time.Time
}

func (r *deepRun) report(f chain.Finding) {
	r.findings = append(r.findings, &lacunav1.Finding{Seq: uint64(f.Seq), Damage: string(f.Damage), Detail: f.Detail})
	if len(r.findings) == deepPageFindings {
		r.flush(nil)
	}
}

func (r *deepRun) progress(checked chain.Seq) {
	if r.checked = uint64(checked); time.Since(r.sentAt) >= deepPageAge {
		r.flush(nil)
	}
}

func (r *deepRun) flush(blobs *uint64) {
	if err := r.send(&lacunav1.VerifyDeepResponse{Checked: r.checked, Size: r.size, Findings: r.findings, Blobs: blobs}); err != nil {
		r.fail(err)
	}
	r.findings, r.sentAt = nil, time.Now()
}
