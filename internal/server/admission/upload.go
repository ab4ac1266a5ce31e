package admission

import (
	"errors"
	"io"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/server/refusal"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// progressStep is how much a client must move within limits.slow_client.
const progressStep = 64 << 10

// Patience is the time that a client has for the next step of what it sends.
// Only waiting for the client uses it up, so a slow disk is not held against it.
type Patience struct {
	Left  time.Duration
	full  time.Duration
	moved int
}

// NewPatience gives a client limits.slow_client for each step.
func (g *Gate) NewPatience() Patience { return Patience{Left: g.slowClient, full: g.slowClient} }

// Waited takes in one wait for the client, and the bytes that it brought.
func (p *Patience) Waited(took time.Duration, received int) {
	p.Left -= took
	p.moved += received
	if p.moved >= progressStep {
		p.Left = p.full
		p.moved = 0
	}
}

// An Upload receives the messages of a call that holds one of the few slots for uploads.
type Upload struct {
	// First is the message that has the options.
	First *lacunav1.UploadRequest
	// End gives the slot back.
	End func()

	call     *Call
	patience Patience
}

// BeginUpload takes a slot, and receives the first message.
func (c *Call) BeginUpload() (*Upload, error) {
	g := c.gate
	giveBack, err := g.takeSlot(&g.uploads, &c.share.uploads, c.share.limits)
	if err != nil {
		return nil, err
	}
	u := &Upload{call: c, patience: g.NewPatience()}
	u.First, err = u.next()
	// The slot is taken anew, since only now is it known which tenant the first admin uploads for.
	giveBack()
	if errors.Is(err, io.EOF) {
		return nil, &chain.FieldError{Field: "request", Problem: "is required: an upload has at least one message"}
	}
	if err != nil {
		return nil, err
	}
	payer := g.shareOf(c.Tenant.Name)
	u.End, err = g.takeSlot(&g.uploads, &payer.uploads, payer.limits)
	return u, err
}

// CopyTo writes the content of every message.
func (u *Upload) CopyTo(w io.Writer) error {
	w = u.call.Tenant.WithinQuota(w)
	part := u.First
	for {
		_, err := w.Write(part.GetData())
		if err != nil {
			return err
		}
		part.Data = nil // the first part outlives its room in the budget
		part, err = u.next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// next ends an upload whose client stalls.
func (u *Upload) next() (*lacunav1.UploadRequest, error) {
	tooSlow := func() error {
		return refusal.Overloaded("less than %d KiB of the upload arrived within limits.slow_client (%s)", progressStep>>10, u.patience.full)
	}
	started := time.Now()
	timer := time.AfterFunc(u.patience.Left, func() { u.call.End(tooSlow()) })
	part := new(lacunav1.UploadRequest)
	err := u.call.RecvMsg(part)
	if !timer.Stop() {
		return nil, tooSlow() // the client is told so, even if the end has just come
	}
	u.patience.Waited(time.Since(started), len(part.GetData()))
	return part, err
}
