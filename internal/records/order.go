package records

import (
	"cmp"
	"context"
	"iter"

	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/sequencer"
	"github.com/lacuna-ledger/lacuna/internal/state"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// An order reviews later entries up to maxReviews times, until only reviewBacklog
// are left for the sequencer's turn. Appends that outrun it wait for the rest.
const (
	maxReviews    = 8
	reviewBacklog = 2048
)

// Order is a planned erasure.
type Order struct {
	// Erasure lists everything, however many entries that takes. Writer.Order uses it up.
	Erasure *entryv1.Erasure
	Reason  string
	// Basis is the ledger that the plan was made from.
	Basis *state.Past
	// Keepers holds, for each surviving blob, a retained fact that cites it.
	Keepers []chain.Seq
	// Review, if set, sees each fact that came after the basis, and fails the
	// order by returning an error. It must be quick, and not keep the entry.
	Review func(*chain.Entry) error
	// Spare, if set, lets a shared blob that was planned as uncited survive if a fact
	// has cited it since, and is told of it. Without it the order is stale.
	Spare func(blob chain.BlobRef, citedBy chain.Seq)
}

// Order appends an erasure's entries, all in one sync, and returns the seq of
// the first. From then on readers see markers; Shred comes next. It fails with
// ErrStale if a hold, rule, erasure or fact since the basis bears on the plan.
// A seq beside an error is that of an order which may yet become durable.
//
// The rules are checked at the basis, and later entries reviewed, outside the
// sequencer, so that a large erasure holds appends up only for its encoding.
func (w *Writer) Order(ctx context.Context, who chain.Principal, order Order) (chain.Seq, error) {
	order.Erasure.FromTypes = w.state.Standing().KeepsFromTypes()
	whole := &chain.Entry{
		Seq: order.Basis.Size(), RecordedAt: w.state.Now().UnixNano(), Principal: who,
		Record: &entryv1.Record{Kind: &entryv1.Record_Erasure{Erasure: order.Erasure}},
	}
	if err := cmp.Or(whole.Validate(), CheckReason(order.Reason)); err != nil {
		return 0, err
	}
	review := newReview(w.state, order)
	if err := w.checkRules(ctx, review, whole); err != nil {
		return 0, err
	}
	reason, err := w.seal(order.Reason)
	if err != nil {
		return 0, err
	}
	defer w.discardUnused(reason)

	parts := splitErased(order.Erasure)
	for range maxReviews {
		if err := review.catchUp(ctx); err != nil {
			return 0, err
		}
		if w.state.Size()-review.next <= reviewBacklog {
			break
		}
	}
	var first chain.Seq
	listed := proto.Size(order.Erasure)
	otherFields := (listed/partSize + 2) * (chain.MaxEntrySize - partSize)
	submission := &sequencer.Submission{Alone: true, Size: listed + otherFields + len(reason.sealed)}
	submission.Link = func(o *sequencer.Overlay) error {
		if err := review.finish(ctx); err != nil {
			return err
		}
		first = o.Next()
		o.RecordNoEarlier(whole.RecordedAt)
		o.Carry(reason.sealed)
		if err := linkErasure(o, who, &entryv1.Record{Reason: reason.Ref.Proto()}, parts); err != nil {
			return err
		}
		// The list is encoded now. A million entries take 170 MiB, which the commit needs for itself.
		order.Erasure.Entries = nil
		parts = nil
		return nil
	}
	w.sequencer.Submit(submission)
	reason.used = submission.Linked
	if !submission.Linked {
		return 0, submission.Err
	}
	return first, submission.Err
}

func (w *Writer) checkRules(ctx context.Context, review *review, whole *chain.Entry) error {
	basis := review.Basis
	next, stop := iter.Pull2(w.state.EntriesAt(ctx, func(yield func(chain.Seq) bool) {
		for _, erased := range whole.Record.GetErasure().GetEntries() {
			if seq := chain.Seq(erased.GetSeq()); seq >= basis.Size() || !yield(seq) {
				return
			}
		}
	}))
	defer stop()
	broken := chain.Rules{History: &listedPast{Past: basis, next: next, counted: review.countedFrom}, Standing: w.state.Standing()}.Check(whole)
	return cmp.Or(basis.Err(), broken)
}

// A listedPast reads an erasure's entries in batches, since the rules ask for them in order.
type listedPast struct {
	*state.Past
	next func() (*chain.Entry, error, bool)
	// counted receives each stream and type that a keep rule was counted from.
	counted map[streamAndType]bool
}

func (p *listedPast) LastOfType(stream chain.StreamID, factType string) (chain.Times, bool) {
	p.counted[streamAndType{stream, factType}] = true
	return p.Past.LastOfType(stream, factType)
}

func (p *listedPast) Footprint(seq chain.Seq) (chain.Footprint, bool) {
	if e, err, ok := p.next(); ok && err == nil && e.Seq == seq {
		return e.Footprint(), true
	}
	return p.Past.Footprint(seq)
}
