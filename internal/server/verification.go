package server

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/audit"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const (
	// firstVerification lets a daemon settle, and still verifies one that is restarted every day.
	firstVerification = 10 * time.Minute
	// workSpell is how long a pass works before it rests.
	workSpell = 50 * time.Millisecond
	// maxFindings is how many findings a status lists.
	maxFindings = 100
)

// verifyInBackground takes one tenant at a time, so its load does not grow with their number.
func (s *Server) verifyInBackground(ctx context.Context) {
	every := time.Duration(s.config.Verification.Every)
	for wait := min(every, firstVerification); every > 0 && sleep(ctx, wait) == nil; wait = every {
		for _, t := range s.tenants.all() {
			if t.failure != nil {
				continue
			}
			err := t.verifyPaced(ctx, s.config.Verification.Share)
			if ctx.Err() != nil {
				return
			}
			if err != nil {
				t.verification.brokeOff(err) // it may have failed before its pass began
				t.log.Error("background verification could not finish", "error", err)
			}
		}
	}
}

func (t *tenant) verifyPaced(ctx context.Context, share float64) (err error) {
	defer recoverAs(&err, t.log)
	source, err := t.ledger.Source()
	if err != nil {
		return err
	}
	_, err = t.verifyDeep(ctx, source, chain.Verifier{Progress: pacer(ctx, share), Report: func(chain.Finding) {}})
	return err
}

// verifyDeep is source.VerifyDeep, with the outcome kept for the tenant's status and metrics.
func (t *tenant) verifyDeep(ctx context.Context, source audit.Source, v chain.Verifier) (audit.DeepSummary, error) {
	pass := t.verification.begin()
	var findings []*lacunav1.Verification_Finding
	var count uint64
	outcome := func() *lacunav1.Verification {
		return &lacunav1.Verification{Size: uint64(source.Size()), FindingCount: count, Findings: slices.Clone(findings)}
	}
	report := v.Report
	v.Report = func(f chain.Finding) {
		count++
		if count <= maxFindings {
			t.log.Error("verification found damage", "seq", f.Seq, "damage", f.Damage, "detail", f.Detail)
			findings = append(findings, &lacunav1.Verification_Finding{Seq: uint64(f.Seq), Damage: string(f.Damage), Detail: validText(f.Detail)})
			t.verification.found(outcome())
		}
		report(f)
	}
	summary, err := source.VerifyDeep(ctx, v)
	switch {
	case err == nil:
		finished := outcome()
		finished.FinishedAt = timestamppb.Now()
		t.verification.finished(pass, finished)
	case ctx.Err() == nil:
		t.verification.brokeOff(err)
	}
	return summary, err
}

// pacer returns what to call between steps, so that they take only a share of the time.
func pacer(ctx context.Context, share float64) func(chain.Seq) {
	resumed := time.Now()
	return func(chain.Seq) {
		if worked := time.Since(resumed); worked >= workSpell {
			_ = sleep(ctx, time.Duration(float64(worked)*(1/share-1))) // the verifier sees the same context end
			resumed = time.Now()
		}
	}
}
