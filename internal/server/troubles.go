package server

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const (
	// maxClockLead passes over the small steps by which a clock is kept right.
	maxClockLead = time.Minute
	// After a job has failed, the pause doubles from firstRetry to lastRetry.
	firstRetry = time.Second
	lastRetry  = time.Minute
)

// A trouble is one way in which all may not be well while calls still succeed.
// Each shows in the status, and as a series of the metric lacuna_trouble.
type trouble struct{ kind, summary string }

var (
	mayBeCopy = trouble{"may_be_copy", "this folder may be a copy, so it writes to no store or witness; " +
		"`lacuna adopt --moved` or `lacuna adopt --copy` says which it is"}
	clockAhead           = trouble{"clock_ahead", "recorded time is ahead of the clock"}
	unreadNames          = trouble{"unread_names", "names cannot be read, so a lookup by name may miss facts; run `lacuna verify --deep`"}
	storeBehind          = trouble{"store_behind", "a restore from a snapshot store may lack the latest holds, releases, rules or revocations"}
	storeUnreached       = trouble{"store_unreached", "the configured snapshot store may hold backups that no erasure reaches"}
	snapshotFailed       = trouble{"snapshots", "the scheduled snapshot failed"}
	tieringFailed        = trouble{"tiering", "content stays on the local disk until the tier takes it"}
	publishingFailed     = trouble{"publishing", "the published log is behind"}
	deletionLedgerFailed = trouble{"deletion_ledger", "the deletion ledger could not be kept up"}
	verificationFailed   = trouble{"verification", "the last deep verification could not finish, or its outcome was not kept"}
	upkeepFailed         = trouble{"upkeep", "uploads do not expire, or the index is not merged"}
	markerFailed         = trouble{"marker", "the folder has no marker, so a copy of it would pass for the original"}

	tenantMissing = trouble{"tenant_missing", "the configuration names a tenant that has no folder; " +
		"`lacuna restore --add` brings back a lost one, and `lacuna tenant create` makes a new one"}
	tlsFailed    = trouble{"tls", "the TLS files changed and do not load, so the earlier ones stay in use"}
	issuerFailed = trouble{"oidc", "an OIDC issuer does not give its keys"}
)

// A check is a trouble with its cause, which is nil while all is well.
type check struct {
	trouble
	cause error
}

// checks lists every trouble that a tenant can have. It waits for no store.
func (t *tenant) checks() []check {
	var lead, unread error
	now := t.ledger.Status()
	if now.ClockLead > maxClockLead {
		lead = fmt.Errorf("by %s; entries bear the later time until the clock has caught up", now.ClockLead.Round(time.Second))
	}
	if now.UnreadNames > 0 {
		unread = fmt.Errorf("%d do not open", now.UnreadNames)
	}
	all := []check{
		{mayBeCopy, t.folder.doubt()},
		{clockAhead, lead},
		{unreadNames, unread},
		{storeBehind, t.snapshots.CheckFollowed(t.ctx)},
		{upkeepFailed, now.Upkeep},
		{verificationFailed, t.verification.failure()},
	}
	for _, reported := range []trouble{storeUnreached, snapshotFailed, tieringFailed, publishingFailed, deletionLedgerFailed, markerFailed} {
		last, _ := t.failures.Load(reported)
		cause, _ := last.(error)
		all = append(all, check{reported, cause})
	}
	return all
}

// checks lists the troubles that belong to no tenant.
func (s *Server) checks() []check {
	var missing []error
	for _, name := range slices.Sorted(maps.Keys(s.config.Tenants)) {
		if s.tenants.get(name) == nil {
			missing = append(missing, errors.New(name))
		}
	}
	return []check{{tenantMissing, errors.Join(missing...)}, {tlsFailed, s.tls.failure()}, {issuerFailed, s.issuers.Failure()}}
}

// troublesOf leaves the causes out unless asked, since they name stores and quote them.
func troublesOf(checks []check, withCauses bool) (troubles []*lacunav1.Trouble) {
	for _, c := range checks {
		if c.cause == nil {
			continue
		}
		described := &lacunav1.Trouble{Kind: c.kind, Summary: c.summary}
		if withCauses {
			described.Cause = strings.ReplaceAll(validText(c.cause.Error()), "\n", "; ")
		}
		troubles = append(troubles, described)
	}
	return troubles
}

// report keeps the outcome of a job until its next one.
func (t *tenant) report(what trouble, err error) {
	if err != nil {
		t.log.Warn(what.summary, "error", err)
	}
	t.failures.Store(what, err)
}

// repeat runs a job now, and again after the pause that it returns. It runs
// sooner after a failure, and when the folder is adopted.
func (t *tenant) repeat(failed trouble, job func(context.Context) (time.Duration, error)) {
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
func (t *tenant) repeatWrite(failed trouble, pause time.Duration, write func(context.Context) error) {
	t.repeat(failed, func(ctx context.Context) (time.Duration, error) {
		if !t.folder.isOriginal() {
			return pause, nil
		}
		return pause, write(ctx)
	})
}

// validText makes an error's text fit for a message, which paths and other programs' answers need not be.
func validText(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
