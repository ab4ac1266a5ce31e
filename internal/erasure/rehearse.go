package erasure

import (
	"context"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Rehearsal is what Erase would do with a request and a token.
type Rehearsal struct {
	// Plan has its own token, which is not the one given if that is stale.
	Plan *lacunav1.Plan
	// Refusal is the error that Erase would be refused with.
	Refusal error
	// Idle says that Erase would append nothing.
	Idle bool
}

// Rehearse checks a request as Erase does, and changes nothing. Unlike Plan,
// it keeps a retention run to the facts that were due when the token was made.
func (x *Eraser) Rehearse(ctx context.Context, req *lacunav1.ErasureRequest, token string) (Rehearsal, error) {
	r, err := newRequest(req)
	if err != nil {
		return Rehearsal{}, err
	}
	if err := requireReason(r.reason); err != nil {
		return Rehearsal{}, err
	}
	defer x.dismiss(r)
	r.confirmed = boundOf(token)
	p, err := x.plan(ctx, r, true)
	if err != nil {
		return Rehearsal{}, err
	}
	p.shown.Token = p.token()
	return Rehearsal{Plan: p.shown, Refusal: p.refusal, Idle: p.idle}, nil
}
