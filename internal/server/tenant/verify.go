package tenant

import (
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/accesslog"
	"github.com/lacuna-ledger/lacuna/internal/audit"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/server/refusal"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const (
	// firstVerification keeps the load away from a start, and still verifies a daemon that is restarted every day.
	firstVerification = 10 * time.Minute
	// workPeriod is how long a pass works before it rests.
	workPeriod = 50 * time.Millisecond
	// maxFindings is how many findings a status lists.
	maxFindings = 100
)

// VerifyInBackground takes one tenant at a time, so its load does not grow with their number.
func (s *Set) VerifyInBackground(ctx context.Context) {
	every := time.Duration(s.Config.Verification.Every)
	wait := min(every, firstVerification)
	for every > 0 && sleep(ctx, wait) {
		wait = every
		for _, t := range s.All() {
			if t.Failure != nil {
				continue
			}
			// A member that is behind lacks blobs whose erasures it has not been given yet.
			if s.cluster != nil && s.cluster.CatchUp(ctx) != nil {
				wait = min(every, firstVerification)
				break
			}
			err := t.verifyPaced(ctx, s.Config.Verification.Share)
			if ctx.Err() != nil {
				return
			}
			if err != nil {
				t.verification.brokeOff(err) // a panic has not been noted yet
				t.log.Error("background verification could not finish", "error", err)
			}
		}
	}
}

func (t *Tenant) verifyPaced(ctx context.Context, share float64) (err error) {
	defer refusal.RecoverAs(&err, t.log)
	source, err := t.Source()
	if err != nil {
		return err
	}
	_, err = t.VerifyDeep(ctx, source, chain.Verifier{Progress: pacer(ctx, share), Report: func(chain.Finding) {}})
	return err
}

// Source returns the ledger for VerifyDeep. A failure counts as a pass that broke off.
func (t *Tenant) Source() (audit.Source, error) {
	source, err := t.Ledger.Source()
	if err != nil {
		t.verification.brokeOff(err)
	}
	return source, err
}

// VerifyDeep is source.VerifyDeep, with the outcome kept for the tenant's status and metrics.
func (t *Tenant) VerifyDeep(ctx context.Context, source audit.Source, v chain.Verifier) (audit.DeepSummary, error) {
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
			finding := &lacunav1.Verification_Finding{Seq: uint64(f.Seq), Damage: string(f.Damage), Detail: refusal.ValidText(f.Detail)}
			findings = append(findings, finding)
			t.verification.found(outcome())
		}
		report(f)
	}
	summary, err := accesslog.VerifyAfter(v,
		func(v chain.Verifier) (audit.DeepSummary, error) { return t.verifyCopy(ctx, source, v) },
		func(known *accesslog.Digests) ([]chain.Finding, error) { return t.Accesses.Verify(ctx, known) })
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

// verifyCopy leaves the access log out, and so tells a cluster only of damage that another member's copy can mend.
func (t *Tenant) verifyCopy(ctx context.Context, source audit.Source, v chain.Verifier) (audit.DeepSummary, error) {
	summary, err := source.VerifyDeep(ctx, v)
	if t.cluster != nil && (err == nil || errors.Is(err, fault.ErrDamaged)) {
		t.cluster.NoteVerification(t.Name, err != nil || summary.Findings > 0)
	}
	return summary, err
}

// pacer returns what to call between steps, so that they take only a share of the time.
func pacer(ctx context.Context, share float64) func(chain.Seq) {
	resumed := time.Now()
	return func(chain.Seq) {
		if worked := time.Since(resumed); worked >= workPeriod {
			sleep(ctx, time.Duration(float64(worked)*(1/share-1))) // the verifier sees the same context end
			resumed = time.Now()
		}
	}
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
