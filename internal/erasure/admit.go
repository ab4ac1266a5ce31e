package erasure

import "context"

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
