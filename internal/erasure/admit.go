package erasure

import (
	"context"

	"github.com/lacuna-ledger/lacuna/chain"
)

// largePlan is the number of entries from which a plan takes memory worth
// counting. Smaller plans never wait.
const largePlan = 2048

// admit waits for the daemon's one turn for large plans. A tenant queues for it
// with one request at a time, so that its many do not go before another's one.
func (x *Eraser) admit(ctx context.Context, r *request) error {
	if r.admitted {
		return nil
	}
	if err := x.queueing.Acquire(ctx, 1); err != nil {
		return err
	}
	if err := x.options.LargePlans.Acquire(ctx, 1); err != nil {
		x.queueing.Release(1)
		return err
	}
	r.admitted = true
	return nil
}

// dismiss gives the turn back, if the request has it.
func (x *Eraser) dismiss(r *request) {
	if r.admitted {
		r.admitted = false
		x.options.LargePlans.Release(1)
		x.queueing.Release(1)
	}
}

// admitSearch waits for the tenant's one turn to search many entries. A search runs on every core, so a second would
// only take memory, and time from appends. A request that has the turn for large plans must not keep others waiting, and goes ahead.
func (x *Eraser) admitSearch(ctx context.Context, r *request, entries chain.Seq) (done func(), _ error) {
	if entries < largePlan || r.admitted {
		return func() {}, nil
	}
	if err := x.searching.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	return func() { x.searching.Release(1) }, nil
}
