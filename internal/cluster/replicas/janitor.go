package replicas

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	clusterv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/cluster/v1"
)

const (
	// After a failure the janitor's pause doubles from firstRetry to lastRetry.
	firstRetry = 100 * time.Millisecond
	lastRetry  = 10 * time.Second
	// idlePause is how long a pack may wait for the room that rewriting it takes.
	idlePause = time.Minute
)

func (r *replica) wakeJanitor() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

func (r *replica) runJanitor(ctx context.Context) {
	pause := idlePause
	retry := firstRetry
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.wake:
		case <-time.After(pause):
		}
		if r.tidy(ctx) == nil {
			pause = idlePause
			retry = firstRetry
		} else {
			pause = retry
			retry = min(2*retry, lastRetry)
		}
	}
}

// tidy keeps each of its failures where the status finds it.
func (r *replica) tidy(ctx context.Context) error {
	t, problem := r.standing()
	if t == nil {
		return nil
	}
	if problem != nil {
		if err := r.mend(ctx, t); err != nil {
			return err
		}
	}
	if err := r.forget(ctx); err != nil {
		return err
	}
	return r.ledger.Load().Reclaim(ctx)
}

// mend fetches what the ledger lacks.
func (r *replica) mend(ctx context.Context, t *clusterv1.Tenant) error {
	err := r.serveIfWhole(t)
	if err != nil && r.set.node.Load() != nil {
		err = r.fetchFromAny(ctx, t, err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil {
		err = r.checkServed(r.agreed) // which may have moved on
	}
	if r.problem != nil {
		r.setProblem(err)
	}
	return err
}

// fetchFromAny tries the leader first. Each member may lack another tenant, and then none leads.
func (r *replica) fetchFromAny(ctx context.Context, t *clusterv1.Tenant, lack error) error {
	view := r.set.node.Load().View()
	members := slices.Clone(view.Members)
	if i := slices.IndexFunc(members, func(m *clusterv1.Member) bool { return m.GetId() == view.Leader }); i >= 0 {
		members[0], members[i] = members[i], members[0]
	}
	failures := []error{lack}
	for _, m := range members {
		if m.GetId() == r.set.options.ID {
			continue
		}
		from := source{set: r.set, member: m.GetId(), term: view.Term}
		var err error
		if errors.Is(lack, ledger.ErrUnopened) {
			err = r.giveUpUnopened(ctx, from, t)
		} else {
			err = from.checkCopy(ctx, t, false)
		}
		if err == nil {
			err = r.fetchAll(ctx, from, t)
		}
		if err == nil {
			return r.serveIfWhole(t)
		}
		failures = append(failures, fmt.Errorf("from member %s: %w", m.GetName(), err))
	}
	return errors.Join(failures...)
}

// forget destroys every secret that the committed commands have given up. No member judges that for itself.
func (r *replica) forget(ctx context.Context) error {
	r.forgetting.Lock()
	defer r.forgetting.Unlock()
	t, problem := r.standing()
	if t == nil || problem != nil {
		return problem
	}
	closure := ledger.Closure{Size: chain.Seq(t.GetSize()), Closed: chain.BlobNumber(t.GetClosed()), Since: chain.Seq(t.GetClosedSince())}
	for _, number := range t.GetWithdrawn() {
		closure.Withdrawn = append(closure.Withdrawn, chain.BlobNumber(number))
	}
	wasFailing := r.forgetFailure.Err() != nil
	err := r.forgetFailure.Keep("tenant "+r.name+" has secrets that it must destroy", r.ledger.Load().GiveUp(ctx, closure))
	if err != nil && !wasFailing && ctx.Err() == nil {
		r.log.Error("shredding did not finish, and will be tried again", "error", err)
	}
	return err
}

// Forget returns once a tenant's ledger has destroyed all that the commands which it was given have given up.
func (s *Set) Forget(ctx context.Context, tenant string) error {
	r := s.get(tenant)
	if r == nil || !r.served.Load() {
		return fmt.Errorf("it does not have tenant %s yet", tenant)
	}
	return r.forget(ctx)
}

// ForgetFailure says why secrets remain that should be gone.
func (s *Set) ForgetFailure() error {
	var errs []error
	for _, r := range s.all() {
		errs = append(errs, r.forgetFailure.Err())
	}
	return errors.Join(errs...)
}
