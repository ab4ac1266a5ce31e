// Package ingest takes facts and uploads in. A batch of facts goes through these
// steps, each in the file of that name:
//
//	draft   check each fact, and set aside those that are there already (retry.go)
//	seal    hash, compress and seal its content and its new names
//	link    in the sequencer's turn, give it its revision and its place
//
// The first two run in the caller's goroutine, against the ledger as it was a
// moment ago. If that turns out to be stale, the batch starts again.
package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/records"
	"github.com/lacuna-ledger/lacuna/internal/sequencer"
	"github.com/lacuna-ledger/lacuna/internal/state"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Options are what an Intake works on.
type Options struct {
	State     *state.State
	Blobs     *blobstore.Store
	Sequencer *sequencer.Sequencer
	Records   *records.Writer
	Reserve   *durable.Reserve
	// Admit returns once the ledger can take more, or says why it cannot.
	Admit func(context.Context) error
	// Offer is set in a cluster.
	Offer Offer
	// RequireContext lists the types that are refused without view, projection and engine commit.
	RequireContext []string
	Log            *slog.Logger
}

// Intake is safe for concurrent use.
type Intake struct {
	// ExpiryFailure has the outcome of the last attempt to shred expired uploads.
	ExpiryFailure fault.Last

	o        Options
	expiries expiries
}

// New returns the intake of a tenant.
func New(o Options) *Intake { return &Intake{o: o} }

// Call is one batch of several, and its outcome.
type Call struct {
	Facts []*lacunav1.NewFact
	// AfterID, if set, is the id of a fact that must land first.
	AfterID string
	// Origin, if set, is the one that the facts' links came with.
	Origin string

	Receipts []*lacunav1.Receipt
	Err      error
}

// Append appends a batch, whole or not at all, and returns once it is durable.
// A fact that is there already gets its first receipt.
func (in *Intake) Append(ctx context.Context, who chain.Principal, facts []*lacunav1.NewFact) ([]*lacunav1.Receipt, error) {
	calls := []Call{{Facts: facts}}
	in.AppendEach(ctx, who, calls)
	return calls[0].Receipts, calls[0].Err
}

// AppendEach is Append for batches that succeed or fail alone, and share a sync.
func (in *Intake) AppendEach(ctx context.Context, who chain.Principal, calls []Call) {
	var batches []*batch
	for i := range calls {
		call := &calls[i]
		call.Err = cmp.Or(who.Validate(), checkSize(call.Facts), checkAfterID(call.AfterID), in.checkDerivations(call))
		if call.Err == nil {
			batches = append(batches, &batch{Options: &in.o, who: who, call: call, madeIDs: makeIDs(call.Facts)})
		}
	}
	for len(batches) > 0 {
		batches = in.attempt(ctx, batches)
	}
}

// attempt returns the batches that must start again: since they were drafted, one
// of their ids was taken, or one of their blobs shredded.
func (in *Intake) attempt(ctx context.Context, batches []*batch) (stale []*batch) {
	var submissions []*sequencer.Submission
	for _, b := range batches {
		b.Err = in.prepare(ctx, b)
		if b.Err == nil && len(b.drafts) > 0 {
			submissions = append(submissions, &b.Submission)
		}
	}
	if len(submissions) > 0 {
		in.o.Sequencer.Submit(submissions...)
	}
	for _, b := range batches {
		b.discardUnused()
		if errors.Is(b.Err, fault.ErrStale) {
			stale = append(stale, &batch{Options: b.Options, who: b.who, call: b.call, madeIDs: b.madeIDs})
			continue
		}
		b.call.Err = b.Err
		if b.Err == nil {
			in.expireRedundant(ctx, b.redundant)
			b.call.Receipts = b.allReceipts()
			for _, d := range b.drafts {
				d.release()
			}
		}
	}
	return stale
}

// prepare does everything that needs no place in the chain. It seals nothing
// before the whole batch has passed the checks that it can.
func (in *Intake) prepare(ctx context.Context, b *batch) error {
	if err := b.draftAll(ctx); err != nil {
		return err
	}
	if len(b.drafts) > 0 {
		if err := in.o.Admit(ctx); err != nil {
			return err
		}
		if err := b.seal(); err != nil {
			in.o.Reserve.Spend(err)
			return fault.OfDisk(err)
		}
	}
	if b.call.AfterID == "" {
		return nil
	}
	return in.Await(ctx, b.call.AfterID)
}

// Await returns once a fact with the id is durable, as a batch with that AfterID would.
func (in *Intake) Await(ctx context.Context, id string) error {
	if err := checkAfterID(id); err != nil {
		return err
	}
	patience := time.After(lacunav1.MaxWaitAfter)
	for {
		past := in.o.State.Past()
		if past.WithID(id) != nil || past.Err() != nil {
			return past.Err()
		}
		select {
		case <-in.o.State.Grown(past.Size()):
		case <-patience:
			return fmt.Errorf("after_id: no fact with this id came within %v: %w", lacunav1.MaxWaitAfter, fault.ErrNotFound)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// checkAfterID refuses at once an id that no fact can have.
func checkAfterID(id string) error {
	if id == "" {
		return nil
	}
	return chain.ValidateText("after_id", id)
}

func checkSize(facts []*lacunav1.NewFact) error {
	if len(facts) == 0 {
		return fault.Invalid("facts", "is empty")
	}
	if len(facts) > lacunav1.MaxBatchFacts {
		return chain.OverLimit("facts", int64(len(facts)), lacunav1.MaxBatchFacts, "facts")
	}
	size := 0
	for _, fact := range facts {
		size += fact.SizeVT()
	}
	if size > lacunav1.MaxBatchSize {
		return chain.OverLimit("facts", int64(size), lacunav1.MaxBatchSize, "bytes")
	}
	return nil
}

// checkDerivations refuses a batch that derives from, or supersedes, a fact that a restore has lost.
func (in *Intake) checkDerivations(call *Call) error {
	if !utf8.ValidString(call.Origin) {
		return fault.Invalid("origin", "is not valid UTF-8")
	}
	for i, fact := range call.Facts {
		err := cmp.Or(in.o.State.CheckSeqs(call.Origin, fact.GetDerivedFrom()...), in.o.State.CheckLink(call.Origin, fact.GetSupersedes()))
		if err != nil {
			return &fault.FactError{Index: i, Err: err}
		}
	}
	return nil
}

// makeIDs gives an id to each fact that has none, and returns their indexes.
func makeIDs(facts []*lacunav1.NewFact) (made []int) {
	for i, fact := range facts {
		if fact != nil && fact.GetId() == "" {
			fact.Id = uuid.Must(uuid.NewV7()).String()
			made = append(made, i)
		}
	}
	return made
}
