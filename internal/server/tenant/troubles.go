package tenant

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/lacuna-ledger/lacuna/internal/server/refusal"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const (
	// maxClockLead passes over the small steps by which a clock is kept right.
	maxClockLead = time.Minute
	// After a job has failed, the pause doubles from firstRetry to lastRetry.
	firstRetry = time.Second
	lastRetry  = time.Minute
)

// A Trouble is one way in which all may not be well while calls still succeed.
// Each shows in the status, and as a series of the metric lacuna_trouble.
type Trouble struct{ Kind, Summary string }

var (
	mayBeCopy = Trouble{"may_be_copy", "this folder may be a copy, so it writes to no store or witness; " +
		"`lacuna adopt --moved` or `lacuna adopt --copy` says which it is"}
	clockAhead           = Trouble{"clock_ahead", "recorded time is ahead of the clock"}
	unreadNames          = Trouble{"unread_names", "names cannot be read, so a lookup by name may miss facts; run `lacuna verify --deep`"}
	storeBehind          = Trouble{"store_behind", "a restore from a snapshot store may lack the latest holds, releases, rules or revocations"}
	storeUnreached       = Trouble{"store_unreached", "the configured snapshot store may hold backups that no erasure reaches"}
	snapshotFailed       = Trouble{"snapshots", "the scheduled snapshot failed"}
	tieringFailed        = Trouble{"tiering", "content stays on the local disk until the tier takes it"}
	publishingFailed     = Trouble{"publishing", "the published log is behind"}
	deletionLedgerFailed = Trouble{"deletion_ledger", "the deletion ledger could not be kept up"}
	verificationFailed   = Trouble{"verification", "the last deep verification could not finish, or its outcome was not kept"}
	upkeepFailed         = Trouble{"upkeep", "uploads do not expire, room is not given back, or the index is not merged"}
	approvalsFailed      = Trouble{"approvals", "requests for approval do not expire, or the sealed words of closed ones are not shredded"}
	accessLogFailed      = Trouble{"access_log", "the access log cannot be written, so compliance and admin credentials cannot read, " +
		"and other reads may go unrecorded"}
	accessUpkeepFailed = Trouble{"access_log_upkeep", "the access log gets no digests in the chain, or its segments do not expire"}
	accessCopiesFailed = Trouble{"access_log_copies", "this member does not copy the other members' access logs, or its segments do not expire"}
	markerFailed       = Trouble{"marker", "the folder has no marker, so a copy of it would pass for the original"}

	otherMembers = Trouble{"members", "another member of the cluster is down, is damaged or has a trouble of its own; `lacuna cluster status` shows which"}

	tenantMissing = Trouble{"tenant_missing", "the configuration names a tenant that has no folder; " +
		"`lacuna restore --add` brings back a lost one, and `lacuna tenant create` makes a new one"}
)

// A Check is a trouble with its cause, which is nil while all is well.
type Check struct {
	Trouble
	Cause error
}

// Checks lists every trouble that a tenant can have. It waits for no store.
func (t *Tenant) Checks() []Check {
	var lead, unread error
	now := t.Ledger.Status()
	if now.ClockLead > maxClockLead {
		lead = fmt.Errorf("by %s; entries bear the later time until the clock has caught up", now.ClockLead.Round(time.Second))
	}
	if now.UnreadNames > 0 {
		unread = fmt.Errorf("%d do not open", now.UnreadNames)
	}
	all := []Check{
		{mayBeCopy, t.folder.doubt()},
		{clockAhead, lead},
		{unreadNames, unread},
		{upkeepFailed, now.Upkeep},
		{overQuota, t.quota.spent()},
		{accessLogFailed, t.Accesses.Failure()},
		{verificationFailed, t.verification.failure()},
	}
	reported := []Trouble{tieringFailed, deletionLedgerFailed, markerFailed, measureFailed}
	if t.cluster != nil {
		reported = append(reported, accessCopiesFailed)
	}
	if t.hasDuties() {
		all = append(all, Check{storeBehind, t.Snapshots.CheckFollowed(t.ctx)}, t.checkConsumers())
		reported = append(reported,
			storeUnreached, storeUnsettled, snapshotFailed, publishingFailed, approvalsFailed, positionsFailed, accessUpkeepFailed)
	}
	if t.lead != nil {
		all = append(all, Check{otherMembers, t.lead.OthersTroubles()})
	}
	for _, trouble := range reported {
		all = append(all, Check{trouble, t.failure(trouble)})
	}
	return append(all, t.keyChecks()...)
}

// failure returns the error of a job's last run.
func (t *Tenant) failure(of Trouble) error {
	last, _ := t.failures.Load(of)
	cause, _ := last.(error)
	return cause
}

// TroublesOf leaves the causes out unless asked, since they name stores and quote them.
func TroublesOf(checks []Check, withCauses bool) (troubles []*lacunav1.Trouble) {
	for _, c := range checks {
		if c.Cause == nil {
			continue
		}
		described := &lacunav1.Trouble{Kind: c.Kind, Summary: c.Summary}
		if withCauses {
			described.Cause = strings.ReplaceAll(refusal.ValidText(c.Cause.Error()), "\n", "; ")
		}
		troubles = append(troubles, described)
	}
	return troubles
}

// report keeps the outcome of a job until its next one.
func (t *Tenant) report(what Trouble, err error) {
	if err != nil {
		t.log.Warn(what.Summary, "error", err)
	}
	t.failures.Store(what, err)
}

// repeat runs a job now, and again after the pause that it returns. It runs
// sooner after a failure, and when the folder is adopted.
func (t *Tenant) repeat(failed Trouble, job func(context.Context) (time.Duration, error)) {
	t.run(func(ctx context.Context) {
		adopted := t.folder.adopted
		retry := firstRetry
		for {
			pause, err := job(ctx)
			if ctx.Err() != nil {
				return
			}
			t.report(failed, err)
			if err == nil {
				retry = firstRetry
			} else {
				pause = min(pause, retry)
				retry = min(2*retry, lastRetry)
			}
			select {
			case <-time.After(pause):
			case <-adopted:
				adopted = nil
			case <-ctx.Done():
				return
			}
		}
	})
}

// repeatWrite is repeat for a job that writes outside the folder, which only the original does.
func (t *Tenant) repeatWrite(failed Trouble, pause time.Duration, write func(context.Context) error) {
	t.repeat(failed, func(ctx context.Context) (time.Duration, error) {
		if t.folder.mayWrite() != nil {
			return pause, nil
		}
		if err := t.confirmLead(); err != nil {
			return pause, err
		}
		return pause, write(ctx)
	})
}
