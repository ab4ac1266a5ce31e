// Package erasure takes an erasure from its plan to its certificate.
//
//	1 plan      plan.go    expand the target, follow the cascade, ask the questions, raise every refusal
//	2 order     erase.go   append the erasure entry; from here readers see markers
//	3 shred     shred.go   destroy the secrets, then the sealed bytes
//	4 scrub     finish.go  remove the secrets from every snapshot store
//	5 write     finish.go  tell the deletion ledger what has been removed
//	6 complete  finish.go  append the entry that says where shredding was done
//
// Steps 3 to 6 can be repeated, and resume by themselves after a crash or an outage.
package erasure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/deletionledger"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/index"
	"github.com/lacuna-ledger/lacuna/internal/owed"
	"github.com/lacuna-ledger/lacuna/internal/records"
	"github.com/lacuna-ledger/lacuna/internal/search"
	"github.com/lacuna-ledger/lacuna/internal/state"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// maxPlans is how often an erasure is planned before it gives way to what keeps overtaking it.
const maxPlans = 8

// NotRecorded is what the caller of each erasure is told on a tenant without a deletion ledger.
const NotRecorded = "removed, and not recorded: no deletion ledger is configured for this tenant"

// Copies is every copy of a ledger's secrets that the daemon manages, beyond the keyring.
type Copies interface {
	// Scrub durably removes the secrets that an erasure lists, and names the
	// stores that are now without them, and those retired that may not be. It is
	// repeated until it succeeds, and called for several erasures at once.
	Scrub(ctx context.Context, erasure chain.Seq) (scrubbed, retired []string, err error)
}

// DeletionLedger records removals that have been made.
type DeletionLedger interface {
	Record(decidedBy chain.Principal, removals []deletionledger.Removal) error
}

// Options are all optional.
type Options struct {
	Copies         Copies
	DeletionLedger DeletionLedger
	Log            *slog.Logger
	// Retry is the first pause before a step that failed is tried again; 1 s by default.
	Retry time.Duration
	// Patience is how long a caller waits for steps 4 to 6; 30 s by default.
	Patience time.Duration
	// MaxFacts is the most facts in one erasure; [lacunav1.MaxErasedFacts] by default.
	MaxFacts int
	// Unreached says why backups may hold facts of a target that no plan can see.
	Unreached func(context.Context, *lacunav1.ErasureRequest) error
	// LargePlans is shared by the erasers of one daemon. A large plan holds one unit of it.
	LargePlans *semaphore.Weighted
}

// Eraser erases from one ledger. It is safe for concurrent use.
type Eraser struct {
	state   *state.State
	records *records.Writer
	options Options
	cleared cleared
	book    *owed.Book
	// queueing is held by the one request that waits for, or has, the turn for large plans.
	queueing *semaphore.Weighted
	// searching is held by the one request that searches a large ledger.
	searching *semaphore.Weighted

	// life outlasts any caller, so that an erasure finishes once it is ordered.
	life    context.Context //nolint:containedctx // the workers' lifetime
	stop    context.CancelFunc
	workers sync.WaitGroup
	freed   chan struct{}

	mu   sync.Mutex
	jobs map[chain.Seq]*job
}

// Start returns a ledger's eraser, which takes up the erasures that are incomplete.
func Start(ledger *state.State, writer *records.Writer, o Options) *Eraser {
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	o.Retry = cmp.Or(o.Retry, time.Second)
	o.Patience = cmp.Or(o.Patience, 30*time.Second)
	o.MaxFacts = cmp.Or(o.MaxFacts, lacunav1.MaxErasedFacts)
	if o.DeletionLedger == nil {
		o.Log.Info("no deletion ledger is configured for this tenant: removals will be made and not recorded")
	}
	o.LargePlans = cmp.Or(o.LargePlans, semaphore.NewWeighted(1))
	x := &Eraser{state: ledger, records: writer, options: o, queueing: semaphore.NewWeighted(1), freed: make(chan struct{}, 1), jobs: map[chain.Seq]*job{}}
	x.searching = semaphore.NewWeighted(1)
	x.book = owed.NewBook(ledger)
	x.cleared.spans = map[string][]index.Span{}
	x.life, x.stop = context.WithCancel(context.Background())
	x.workers.Go(func() { x.resume(beforeShredding) })
	x.workers.Go(func() { x.resume(afterShredding) })
	x.workers.Go(x.reclaim)
	return x
}

// Close stops the work in the background, which the next Start takes up.
// It comes after the last call, and before the ledger's Close.
func (x *Eraser) Close() {
	x.stop()
	x.workers.Wait()
}

// Owed returns the book of what this ledger's erasures still owe.
func (x *Eraser) Owed() *owed.Book { return x.book }

// Plan shows what Erase would do, and changes nothing.
func (x *Eraser) Plan(ctx context.Context, req *lacunav1.ErasureRequest) (*lacunav1.Plan, error) {
	r, err := newRequest(req)
	if err != nil {
		return nil, err
	}
	defer x.dismiss(r)
	p, err := x.plan(ctx, r, true)
	if err != nil {
		return nil, err
	}
	p.shown.Token = p.token()
	return p.shown, nil
}

// Erase erases a target. With the token of a plan it removes exactly what that
// plan showed, or fails with [fault.ErrStale]. It returns once the secrets are
// destroyed here, and the erasure is complete unless something is in the way.
func (x *Eraser) Erase(ctx context.Context, who chain.Principal, req *lacunav1.ErasureRequest, token string) (*lacunav1.ErasePayloadResponse, error) {
	return x.EraseApproved(ctx, who, req, token, nil)
}

// EraseApproved is Erase for a request that a second principal has approved. The erasure also
// takes the sealed words of that request, and is recorded even if nothing else is left to take.
func (x *Eraser) EraseApproved(
	ctx context.Context, who chain.Principal, req *lacunav1.ErasureRequest, token string, approval *entryv1.Approval,
) (*lacunav1.ErasePayloadResponse, error) {
	r, err := newRequest(req)
	if err != nil {
		return nil, err
	}
	r.approval = approval
	if err := requireReason(r.reason); err != nil {
		return nil, err
	}
	p, seq, err := x.order(ctx, who, r, token)
	if err != nil {
		return nil, err
	}
	p.forgetLists()
	x.hideShredded(p.shown)
	resp := &lacunav1.ErasePayloadResponse{Plan: p.shown}
	resp.Repeated = seq == 0 && p.shown.GetFirstErasure() != 0
	if resp.GetRepeated() {
		seq = chain.Seq(p.shown.GetFirstErasure())
	}
	if seq != 0 {
		if err := x.await(ctx, seq); err != nil {
			return nil, err
		}
		resp.Erasure, err = x.Erasure(ctx, seq)
		if err != nil {
			return nil, err
		}
	}
	return resp, x.conclude(ctx, resp, p)
}

// forgetLists frees what grows with the plan, since its turn is over and the next steps may wait long.
func (p *plan) forgetLists() {
	p.found = search.Stretch{}
	p.survey = nil
	*p = plan{request: p.request, shown: p.shown, unmatched: p.unmatched, doubt: p.doubt, priorErasures: p.priorErasures, owedBy: p.owedBy}
}

// order is steps 1 and 2. It returns 0 if there was nothing to order.
func (x *Eraser) order(ctx context.Context, who chain.Principal, r *request, token string) (*plan, chain.Seq, error) {
	defer x.dismiss(r)
	r.confirmed = boundOf(token)
	for plans := 1; ; plans++ {
		p, err := x.plan(ctx, r, false)
		if err != nil {
			return nil, 0, err
		}
		// A hold speaks for itself, but a question that the confirmed plan did not ask means that it is stale.
		if token != "" && !p.isHeldUp() && (!p.bare || p.refusal != nil) && token != p.token() {
			return nil, 0, fmt.Errorf("%w since the plan was made, and nothing was erased; make the plan again", fault.ErrStale)
		}
		if p.refusal != nil || p.idle && r.approval == nil {
			return p, 0, p.refusal
		}
		if err := p.takeRequests(); err != nil {
			return nil, 0, err
		}
		p.erasure.Approval = r.approval
		p.erasure.Policy = r.policy
		p.erasure.DecidedBy = r.decider(who).Proto()
		order := records.Order{Erasure: p.erasure, Reason: r.reason, Basis: p.past, Keepers: p.keepers}
		order.Review = func(e *chain.Entry) error { return p.review(e, token != "") }
		if token == "" {
			order.Spare = p.spare
		}
		seq, err := x.records.Order(ctx, who, order)
		// A rule that the plan kept and the order breaks has come in between.
		rule, broken := errors.AsType[*chain.RuleError](err)
		overtaken := broken && rule.Rule != chain.RuleApproval || errors.Is(err, fault.ErrStale)
		if !overtaken {
			return p, seq, err
		}
		if plans == maxPlans {
			return nil, 0, fmt.Errorf("each of %d plans was overtaken, and nothing was erased; "+
				"stop what writes to the target and try again: %w", maxPlans, err)
		}
	}
}
