package witness

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/lacuna-ledger/lacuna/chain"
)

const (
	// interval is how often a ledger that grows is cosigned unasked, and how long
	// a witness that failed is left alone.
	interval = 10 * time.Second
	// spacing keeps to the one request a second that public witnesses allow a log.
	spacing = time.Second
)

// Log is what a panel reads of a ledger.
type Log interface {
	tlog.HashReader
	Size() chain.Seq
	Checkpoint() (signed []byte, size chain.Seq, err error)
	Prove(signed []byte, seqs ...chain.Seq) (*chain.Proof, error)
}

// Panel is the witnesses of one ledger. It is safe for concurrent use.
type Panel struct {
	ledger Log
	log    *slog.Logger
	// turn is held for a round, and guards the seats.
	turn  chan struct{}
	seats []*seat
	last  atomic.Pointer[round]
}

type seat struct {
	session
	retryAt time.Time
	status  atomic.Pointer[Status] // read without the turn
}

// Status is how a witness has answered.
type Status struct {
	Name string
	// Size and Time are of its last cosignature, and zero before the first.
	Size chain.Seq
	Time time.Time
	// Failure says why the last attempt failed, if it did.
	Failure string
}

// Status returns the status of each witness.
func (p *Panel) Status() (all []Status) {
	for _, s := range p.seats {
		all = append(all, *s.status.Load())
	}
	return all
}

// A round is a checkpoint with the cosignatures that it got.
type round struct {
	signed       []byte
	size         chain.Seq
	cosignatures int
}

// NewPanel returns a panel, which may have no witnesses.
func NewPanel(l Log, witnesses []Witness, log *slog.Logger) *Panel {
	p := &Panel{ledger: l, log: log, turn: make(chan struct{}, 1)}
	for _, w := range witnesses {
		s := &seat{session: session{Witness: w, spacing: spacing}}
		s.status.Store(&Status{Name: w.verifier.Name()})
		p.seats = append(p.seats, s)
	}
	p.last.Store(new(round))
	return p
}

// Run has the ledger cosigned as it grows, until ctx ends.
func (p *Panel) Run(ctx context.Context) {
	for len(p.seats) > 0 && ctx.Err() == nil {
		if _, err := p.Checkpoint(ctx, p.ledger.Size()); err != nil && ctx.Err() == nil {
			p.log.Error("cannot sign a checkpoint for the witnesses", "error", err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(interval):
		}
	}
}

// Prove returns a proof of the entries at seqs, under a checkpoint from [Panel.Checkpoint].
func (p *Panel) Prove(ctx context.Context, seqs ...chain.Seq) (*chain.Proof, error) {
	last := slices.Max(seqs)
	if last >= p.ledger.Size() {
		return p.ledger.Prove(nil, seqs...) // no witness need be asked to refuse it
	}
	signed, err := p.Checkpoint(ctx, last+1)
	if err != nil {
		return nil, err
	}
	return p.ledger.Prove(signed, seqs...)
}

// Checkpoint returns a signed checkpoint of at least size entries, or of all there
// are, with the cosignatures of the witnesses that can be reached.
func (p *Panel) Checkpoint(ctx context.Context, size chain.Seq) ([]byte, error) {
	if len(p.seats) == 0 {
		signed, _, err := p.ledger.Checkpoint()
		return signed, err
	}
	size = min(size, p.ledger.Size())
	if last := p.last.Load(); last.size >= size && last.cosignatures == len(p.seats) {
		return last.signed, nil
	}
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	last := p.last.Load()
	now := time.Now()
	ready := slices.DeleteFunc(slices.Clone(p.seats), func(s *seat) bool { return now.Before(s.retryAt) })
	if last.size >= size && last.cosignatures >= len(ready) {
		return last.signed, nil
	}
	next, err := p.ask(ctx, ready)
	if err != nil {
		return nil, err
	}
	// A witness that is down must not cost older entries the cosignatures that they have.
	if next.cosignatures > 0 || last.cosignatures == 0 {
		p.last.Store(next)
	}
	if last.size >= size && last.cosignatures > next.cosignatures {
		return last.signed, nil
	}
	return next.signed, nil
}

func (p *Panel) ask(ctx context.Context, seats []*seat) (*round, error) {
	// The checkpoint is signed after the wait, so that it serves every caller who has come meanwhile.
	for _, s := range seats {
		if err := s.awaitSpacing(ctx); err != nil {
			return nil, err
		}
	}
	signed, size, err := p.ledger.Checkpoint()
	if err != nil {
		return nil, err
	}
	answers := make([]note.Signature, len(seats))
	failures := make([]error, len(seats))
	var asking sync.WaitGroup
	for i, s := range seats {
		asking.Go(func() { answers[i], failures[i] = s.cosign(ctx, p.ledger, signed, size) })
	}
	asking.Wait()
	if err := ctx.Err(); err != nil {
		return nil, err // no witness is to blame
	}
	r := &round{signed: slices.Clone(signed), size: size}
	for i, s := range seats {
		if failures[i] != nil {
			p.failed(s, failures[i])
			continue
		}
		r.signed = fmt.Appendf(r.signed, "— %s %s\n", answers[i].Name, answers[i].Base64)
		r.cosignatures++
		old := s.status.Swap(&Status{Name: answers[i].Name, Size: size, Time: chain.CosignedAt(answers[i])})
		if old.Failure != "" {
			p.log.Info("a witness cosigns again", "witness", old.Name)
		}
	}
	return r, nil
}

func (p *Panel) failed(s *seat, err error) {
	status := *s.status.Load()
	if status.Failure == "" {
		p.log.Warn("a witness did not cosign; proofs go out without it", "witness", status.Name, "error", err)
	}
	status.Failure = err.Error()
	s.retryAt = time.Now().Add(interval)
	s.status.Store(&status)
}
