package browse

import (
	"sync"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/internal/console/session"
	"github.com/lacuna-ledger/lacuna/internal/console/web"
	"github.com/lacuna-ledger/lacuna/internal/console/words"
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

// A Verifier has the pages that show a verification. It holds each tenant's latest, so that all its auditors share one run.
type Verifier struct {
	mu     sync.Mutex
	latest map[string]verification
}

// NewVerifier returns one that has run nothing.
func NewVerifier() *Verifier { return &Verifier{latest: map[string]verification{}} }

func (v *Verifier) get(tenant string) (verification, bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	run, ok := v.latest[tenant]
	return run, ok
}

// start reports false if the tenant has one running.
func (v *Verifier) start(tenant string, run verification) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.latest[tenant].Running {
		return false
	}
	v.latest[tenant] = run
	return true
}

func (v *Verifier) update(tenant string, run verification) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.latest[tenant] = run
}

// Verify starts a deep verification.
func (v *Verifier) Verify(r *web.Request) error {
	if !r.Audits() {
		return web.ErrRole("auditor")
	}
	run := verification{Running: true, Size: r.Status.GetSize()}
	who := r.Credential
	who.Tenant = r.Status.GetTenant()
	if v.start(who.Tenant, run) {
		go v.run(r.Site, who, run)
	}
	return r.GoTo(web.Path + "verification")
}

func (v *Verifier) run(site *web.Site, who session.Credential, run verification) {
	// Only the last message says that everything was read.
	ended := false
	for progress, err := range lacunav1.Responses(who.Attach(site.Life), site.Audit.VerifyDeep, &lacunav1.VerifyDeepRequest{Tenant: who.Tenant}) {
		if err != nil {
			run.Failure = words.Problem(err)
			break
		}
		ended = progress.Blobs != nil
		found := progress.GetFindings()
		run.Checked = max(run.Checked, progress.GetChecked())
		run.Size = max(run.Size, progress.GetSize())
		run.FindingCount += uint64(len(found))
		run.Findings = append(run.Findings, found[:min(len(found), maxFindings-len(run.Findings))]...)
		v.update(who.Tenant, run)
	}
	if !ended && run.Failure == "" {
		run.Failure = "The ledger ended it without a result."
	}
	run.Running = false
	run.Finished = timestamppb.New(site.Now())
	v.update(who.Tenant, run)
}

// last is the later of the console's and the daemon's own, or nil.
// A run that broke off never hides what the daemon found. Nor does a leader's, which read other files, hide what was found on this member.
func (v *Verifier) last(r *web.Request) *verification {
	own := r.Status.GetVerification()
	if run, ok := v.get(r.Status.GetTenant()); ok && r.Audits() {
		later := own == nil || own.GetFinishedAt() != nil && !run.Finished.AsTime().Before(own.GetFinishedAt().AsTime())
		foundOnlyHere := run.FindingCount > 0 && r.Status.GetMember() != r.Status.GetLeader()
		if run.Running || foundOnlyHere || later && (run.Failure == "" || own.GetFindingCount() == 0) {
			return &run
		}
	}
	return daemonsOwn(r)
}

func daemonsOwn(r *web.Request) *verification {
	own := r.Status.GetVerification()
	if own == nil {
		return nil
	}
	run := &verification{Checked: own.GetSize(), Size: own.GetSize(), Finished: own.GetFinishedAt(), FindingCount: own.GetFindingCount()}
	for _, f := range own.GetFindings() {
		run.Findings = append(run.Findings, &lacunav1.Finding{Seq: f.GetSeq(), Damage: f.GetDamage(), Detail: f.GetDetail()})
	}
	return run
}

// findingsOn returns what is known to be wrong with one entry. A run that is under way has not cleared what the last one found.
func (v *Verifier) findingsOn(r *web.Request, seq uint64) (findings []*lacunav1.Finding) {
	for _, run := range []*verification{v.last(r), daemonsOwn(r)} {
		if run == nil || len(findings) > 0 {
			continue
		}
		for _, f := range run.Findings {
			if f.GetSeq() == seq {
				findings = append(findings, f)
			}
		}
	}
	return findings
}

// Verification shows the last one.
func (v *Verifier) Verification(r *web.Request) error {
	return web.Render(r, templates, "verification", v.last(r))
}
