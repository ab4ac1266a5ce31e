package httpport

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/server/admission"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// readBody holds a share of the budget until release. Only a caller with a
// credential for the tenant gets a large one.
func (p *port) readBody(r *http.Request, limit int64) (body []byte, release func(), err error) {
	in := incomingBody{port: p, r: r}
	if r.ContentLength < 0 {
		err = in.readUnknownLength(limit)
	} else if r.ContentLength <= limit {
		err = in.readKnownLength()
	}
	if err == nil && max(r.ContentLength, int64(in.buffer.Len())) > limit {
		problem := fmt.Sprintf("is longer than the limit of %d bytes; larger content is posted to %s/blobs", limit, apiRoot)
		err = &chain.FieldError{Field: "body", Problem: problem}
	}
	if err != nil {
		in.release()
		return nil, nil, err
	}
	return in.buffer.Bytes(), in.release, nil
}

var errBodyCut = &chain.FieldError{Field: "body", Problem: "ended early, or came slower than limits.slow_client allows"}

// An incomingBody is read into memory as far as it has room.
type incomingBody struct {
	port   *port
	r      *http.Request
	buffer bytes.Buffer
	held   []admission.Grant
}

func (in *incomingBody) readKnownLength() error {
	size := in.r.ContentLength
	if size > smallBody {
		if err := in.hold(admission.Account.Take, size); err != nil {
			return err
		}
	}
	in.buffer.Grow(int(size) + bytes.MinRead)
	_, err := in.readUpTo(size)
	return err
}

// readUnknownLength takes room in steps, so that a short body does not wait for, or hold, that of the longest.
func (in *incomingBody) readUnknownLength(limit int64) error {
	if ended, err := in.readUpTo(smallBody); ended || err != nil {
		return err
	}
	// The first step comes from the allowance: a body that kept common room while it waited for the rest could wait for ever.
	step := min(limit, in.port.Gate.Bodies(in.r.PathValue("tenant")).AllowanceSize/2)
	if err := in.hold(admission.Account.TakeAllowance, step); err != nil {
		return err
	}
	if ended, err := in.readUpTo(step); ended || err != nil || step == limit {
		return err
	}
	if err := in.hold(admission.Account.TakeCommon, limit-step); err != nil {
		return err
	}
	_, err := in.readUpTo(limit)
	return err
}

// readUpTo reads until the body has ended, or more than size bytes of it are there.
func (in *incomingBody) readUpTo(size int64) (ended bool, _ error) {
	if _, err := in.buffer.ReadFrom(io.LimitReader(in.r.Body, size+1-int64(in.buffer.Len()))); err != nil {
		return false, errBodyCut
	}
	return int64(in.buffer.Len()) <= size, nil
}

func (in *incomingBody) hold(take func(admission.Account, context.Context, int64) (admission.Grant, error), size int64) error {
	p := in.port
	tenant := in.r.PathValue("tenant")
	if len(in.held) == 0 {
		if _, err := p.admin.GetStatus(forward(in.r), &lacunav1.GetStatusRequest{Tenant: tenant}); err != nil {
			return err
		}
	}
	// A client that is told of the overload soon can still try again within its own deadline.
	ctx, cancel := context.WithTimeout(in.r.Context(), p.slowClient/4)
	defer cancel()
	held, err := take(p.Gate.Bodies(tenant), ctx, size)
	if err != nil {
		return p.Gate.TooManyArriving()
	}
	in.held = append(in.held, held)
	return nil
}

func (in *incomingBody) release() {
	for _, held := range in.held {
		held.Release()
	}
}
