package importer

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lacuna-ledger/lacuna/client"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// batchBytes ends a batch well inside the daemon's limit, whatever its last fact adds.
const batchBytes = lacunav1.MaxBatchSize / 4

// A Ledger takes the facts of an import.
type Ledger interface {
	// Append appends a batch whole or not at all, uploads the payloads that are
	// too large for a fact, and returns a receipt for each fact. It keeps none of them.
	// It fails as the client does, or with the receipts if the facts did land.
	// Begin may start on a batch at once, if it lands after the fact with the id
	// after, or that is empty. The outcomes are asked for in order, until one fails.
	Begin(ctx context.Context, facts []*lacunav1.NewFact, after string) (outcome func() ([]*lacunav1.Receipt, error))
}

// Result counts the rows that the ledger acknowledged.
type Result struct {
	Imported int64
	// Skipped rows were in the ledger already, retained or erased.
	Skipped int64
}

// A batch is the facts of one chunk, and owns the chunk.
type batch struct {
	*chunk
	input *input
	facts []*lacunav1.NewFact
}

// Append appends the checked rows in order. After an error, Result counts what
// was acknowledged before it.
func (p *Plan) Append(ctx context.Context, ledger Ledger, progress Progress) (Result, error) {
	var result Result
	for _, in := range p.inputs {
		if err := in.unchanged(); err != nil {
			return result, fmt.Errorf("%s: %w", in.name, err)
		}
	}
	batches := make(chan batch)
	var prepareErr error
	g, sending := errgroup.WithContext(ctx)
	g.Go(func() error {
		defer close(batches)
		// A failure here must not cancel the call in flight, whose receipts would be lost.
		prepareErr = p.prepare(sending, batches)
		return nil
	})
	g.Go(func() error {
		s := sender{Plan: p, ledger: ledger, progress: progress, result: &result}
		for b := range batches {
			if err := s.send(sending, b); err != nil {
				return err
			}
		}
		return s.land(0)
	})
	if err := g.Wait(); err != nil {
		return result, err
	}
	return result, prepareErr
}

func (p *Plan) prepare(ctx context.Context, batches chan<- batch) error {
	for _, in := range p.inputs {
		m := mapper{mapping: p.mapping, idPrefix: in.idPrefix}
		m.readTime = func(text string, _ int) (time.Time, error) { return m.clock.read(text, in.order) }
		err := scan(ctx, in.secondPass, func(c *chunk) error {
			facts, err := m.facts(c)
			if err != nil {
				return err
			}
			select {
			case batches <- batch{c, in, facts}:
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
		if err != nil {
			return fmt.Errorf("%s: %w", in.name, err)
		}
	}
	return nil
}

func (m *mapper) facts(c *chunk) ([]*lacunav1.NewFact, error) {
	if err := m.bind(c.header); err != nil {
		return nil, err
	}
	room := make([]lacunav1.NewFact, len(c.rows))
	facts := make([]*lacunav1.NewFact, len(c.rows))
	for i := range c.rows {
		facts[i] = &room[i]
		if err := m.fill(facts[i], &c.rows[i]); err != nil {
			return nil, &lineError{c.rows[i].line, err}
		}
	}
	return facts, nil
}

const (
	// maxFlights is enough for the daemon to have calls to seal while each in turn waits for its sync.
	maxFlights = 6
	// maxLargeFlights bounds the memory of very large rows.
	maxLargeFlights = 3
)

// A sender keeps several calls in flight, each to land after the one before.
type sender struct {
	*Plan
	ledger   Ledger
	progress Progress
	result   *Result

	last    string // the id of the last fact sent
	flights []flight
}

// A flight is a call with some of a batch's rows.
type flight struct {
	batch
	from, to int
	outcome  func() ([]*lacunav1.Receipt, error)
}

func (s *sender) send(ctx context.Context, b batch) error {
	flights := maxFlights
	if b.isLarge() {
		flights = maxLargeFlights
	}
	for from := 0; from < len(b.facts); {
		if err := s.land(flights - 1); err != nil {
			return err
		}
		to := from + fitting(b.facts[from:])
		s.flights = append(s.flights, flight{b, from, to, s.ledger.Begin(ctx, b.facts[from:to:to], s.last)})
		from, s.last = to, b.facts[to-1].GetId()
	}
	return nil
}

// land waits until only so many calls are in flight.
func (s *sender) land(leave int) error {
	for ; len(s.flights) > leave; s.flights = s.flights[1:] {
		f := s.flights[0]
		receipts, err := f.outcome()
		for _, receipt := range receipts {
			if receipt.Duplicate || receipt.Erased != nil {
				s.result.Skipped++
			} else {
				s.result.Imported++
			}
		}
		if err != nil {
			return fmt.Errorf("%s: %w", f.input.name, s.locate(err, f.rows[f.from:f.to]))
		}
		if f.to == len(f.facts) {
			s.progress(f.consumed)
			f.release()
		}
	}
	return nil
}

// locate says which rows a call failed on, in place of the daemon's index into the batch.
func (p *Plan) locate(err error, rows []row) error {
	refusal, ok := errors.AsType[*client.Error](err)
	if !ok || refusal.Fact < 0 || refusal.Fact >= len(rows) {
		return fmt.Errorf("lines %d to %d: %w", rows[0].line, rows[len(rows)-1].line, err)
	}
	problem := strings.TrimLeft(strings.TrimPrefix(refusal.Error(), fmt.Sprintf("facts[%d]", refusal.Fact)), ".: ")
	if refusal.Reason == lacunav1.ReasonIDConflict {
		problem += "; " + p.conflictAdvice()
	}
	return &lineError{rows[refusal.Fact].line, errors.New(problem)}
}

// fitting returns how many of facts go in one call.
func fitting(facts []*lacunav1.NewFact) int {
	size := 0
	for i, f := range facts {
		size += len(f.Payload) + len(f.Id) + len(f.Stream) + len(f.Type) + len(f.Actor)
		for _, name := range f.Subjects {
			size += len(name)
		}
		for key, value := range f.Labels {
			size += len(key) + len(value)
		}
		if size >= batchBytes {
			return i + 1
		}
	}
	return len(facts)
}

func (p *Plan) conflictAdvice() string {
	switch {
	case p.mapping.id != nil:
		return "the row or the flags have changed since it was imported, or --id-from names a field that is not unique"
	case p.options.Source != "":
		return "this --source was used with other rows or other flags; give new rows a new --source"
	}
	return "a file of this name and modification time was imported with other rows or other flags; " +
		"if this one is new, give it a --source of its own"
}
