package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lacuna-ledger/lacuna/client"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const (
	// maxFlights is enough for the daemon to have calls to seal while each in turn waits for its sync.
	maxFlights = 6
	// maxLargeFlights bounds the memory of very large rows.
	maxLargeFlights = 3
)

// A sender keeps several calls in flight, each to land after the one before.
//
// Gain: 45% on import.
type sender struct {
	*Plan
	ledger   Ledger
	progress Progress
	result   Result

	last    string // the id of the last fact sent
	input   *input // that it came from
	flights []flight
	// lastIsOld says that last may land by another call than its own.
	// It then holds nothing back, and the next call waits here.
	lastIsOld bool
	// lastImported is the id of the last fact that was acknowledged as new.
	lastImported string
	origin       string // of the first receipt
}

// A flight is a call with some of a batch's rows.
type flight struct {
	batch
	from, to int
	outcome  func() ([]*lacunav1.Receipt, error)
}

func (s *sender) send(ctx context.Context, b batch) error {
	flights := maxFlights
	if b.IsLarge() {
		flights = maxLargeFlights
	}
	for from := 0; from < len(b.facts); {
		to := from + fitting(b.facts[from:])
		facts := b.facts[from:to:to]
		leave := flights - 1
		// A call that is abandoned behind a refused one could not take its uploads back.
		if s.lastIsOld || slices.ContainsFunc(facts, needsUpload) {
			leave = 0
		}
		if err := s.await(leave); err != nil {
			return err
		}
		after := s.last
		if s.lastIsOld {
			after = cmp.Or(s.lastImported, s.last) // which a restore would lose first
		}
		s.last = facts[len(facts)-1].GetId()
		s.lastIsOld = s.isOld(ctx, b.input, s.last)
		s.input = b.input
		s.flights = append(s.flights, flight{b, from, to, s.ledger.Begin(ctx, facts, after)})
		from = to
	}
	return nil
}

func needsUpload(f *lacunav1.NewFact) bool { return len(f.GetPayload()) > lacunav1.MaxInline }

// isOld reports whether an id may land before the call that is about to send it.
func (s *sender) isOld(ctx context.Context, in *input, id string) bool {
	hasID := func(f *lacunav1.NewFact) bool { return f.GetId() == id }
	for _, f := range s.flights {
		if slices.ContainsFunc(f.facts[f.from:f.to], hasID) {
			return true
		}
	}
	if in.isKnownByRows() && in != s.input {
		return true // until its first batch has landed, another pipe can take its ids
	}
	if in.fresh {
		return false
	}
	// If the ledger cannot say, waiting is safe, and the append meets the same failure.
	has, err := s.ledger.Has(ctx, id)
	return has || err != nil
}

// await waits until only so many calls are in flight.
func (s *sender) await(leave int) error {
	for ; len(s.flights) > leave; s.flights = s.flights[1:] {
		f := s.flights[0]
		receipts, err := f.outcome()
		if !s.count(f.facts[f.from:f.to], receipts) {
			return errRestored
		}
		// The call before this one was acknowledged, so only a restore can have lost the fact that it follows.
		if errors.Is(err, client.ErrNotFound) && s.origin != "" {
			return fmt.Errorf("%w: %w", errRestored, err)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", f.input.name, s.locate(err, f.input, f.Rows[f.from:f.to]))
		}
		if f.to == len(f.facts) {
			s.progress(f.Consumed)
		}
	}
	return nil
}
