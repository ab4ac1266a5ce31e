package console

import (
	"sync"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const maxFindings = 100

// A verification is a deep one that is under way, or how one ended.
type verification struct {
	Running       bool
	Checked, Size uint64
	// Finished is nil until it has ended, and Failure then says if it ended early.
	Finished     *timestamppb.Timestamp
	Failure      string
	FindingCount uint64
	Findings     []*lacunav1.Finding
}

// verifications holds each tenant's latest, so that all its auditors share one run.
type verifications struct {
	mu     sync.Mutex
	latest map[string]verification
}

func (all *verifications) get(tenant string) (verification, bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	run, ok := all.latest[tenant]
	return run, ok
}

// start reports false if the tenant has one running.
func (all *verifications) start(tenant string, run verification) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.latest[tenant].Running {
		return false
	}
	all.latest[tenant] = run
	return true
}

func (all *verifications) update(tenant string, run verification) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.latest[tenant] = run
}

func (r *pageRequest) verify() error {
	if !r.Audits() {
		return errRole("auditor")
	}
	run := verification{Running: true, Size: r.Status.GetSize()}
	if tenant := r.Status.GetTenant(); r.verifications.start(tenant, run) {
		go r.runVerification(credential{r.token, tenant}, run)
	}
	return r.goTo("verification")
}

func (c *Console) runVerification(who credential, run verification) {
	// Only the last message says that everything was read.
	ended := false
	for progress, err := range lacunav1.Responses(who.attach(c.life), c.audit.VerifyDeep, &lacunav1.VerifyDeepRequest{Tenant: who.tenant}) {
		if err != nil {
			run.Failure = sentence(status.Convert(err).Message())
			break
		}
		ended = progress.Blobs != nil
		found := progress.GetFindings()
		run.Checked = max(run.Checked, progress.GetChecked())
		run.Size = max(run.Size, progress.GetSize())
		run.FindingCount += uint64(len(found))
		run.Findings = append(run.Findings, found[:min(len(found), maxFindings-len(run.Findings))]...)
		c.verifications.update(who.tenant, run)
	}
	if !ended && run.Failure == "" {
		run.Failure = "The daemon ended it without a result."
	}
	run.Running = false
	run.Finished = timestamppb.New(c.now())
	c.verifications.update(who.tenant, run)
}

// lastVerification is the later of the console's and the daemon's own, or nil.
// A run that broke off never hides what the daemon found.
func (r *pageRequest) lastVerification() *verification {
	own := r.Status.GetVerification()
	if run, ok := r.verifications.get(r.Status.GetTenant()); ok && r.Audits() {
		later := own == nil || own.GetFinishedAt() != nil && !run.Finished.AsTime().Before(own.GetFinishedAt().AsTime())
		if run.Running || later && (run.Failure == "" || own.GetFindingCount() == 0) {
			return &run
		}
	}
	if own == nil {
		return nil
	}
	run := &verification{Checked: own.GetSize(), Size: own.GetSize(), Finished: own.GetFinishedAt(), FindingCount: own.GetFindingCount()}
	for _, f := range own.GetFindings() {
		run.Findings = append(run.Findings, &lacunav1.Finding{Seq: f.GetSeq(), Damage: f.GetDamage(), Detail: f.GetDetail()})
	}
	return run
}

func (r *pageRequest) verification() error { return render(r, "verification", r.lastVerification()) }
