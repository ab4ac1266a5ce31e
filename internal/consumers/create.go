package consumers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/names"
	"github.com/lacuna-ledger/lacuna/internal/records"
	"github.com/lacuna-ledger/lacuna/internal/state"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Create makes a consumer for a principal, unless it has one of this name and filter.
func (b *Book) Create(ctx context.Context, who chain.Principal, req *lacunav1.CreateConsumerRequest) (*lacunav1.CreateConsumerResponse, error) {
	filter := req.GetFilter()
	if err := cmp.Or(checkNew(req), b.state.CheckLink(req.GetOrigin(), filter.GetDerivedFrom())); err != nil {
		return nil, err
	}
	b.naming.Lock()
	defer b.naming.Unlock()
	known, c, err := b.own(ctx, who, req.GetName())
	switch {
	case err == nil:
		err := b.follow(ctx, c, filter)
		return &lacunav1.CreateConsumerResponse{Seq: uint64(known.Seq), Existed: true, Origin: b.state.Origin()}, err
	case errors.Is(err, ErrNotOwner):
		return nil, fmt.Errorf("%w: consumer %s belongs to %s", ErrTaken, known.Name, known.Owner.Name)
	case !errors.Is(err, fault.ErrNotFound):
		return nil, err
	}
	if len(b.state.Standing().Consumers()) >= lacunav1.MaxConsumers {
		problem := fmt.Sprintf("the tenant has %d consumers, which is the limit; remove one that is no longer read", lacunav1.MaxConsumers)
		return nil, &chain.RuleError{Rule: chain.RuleConsumer, Problem: problem}
	}
	if seq := chain.Seq(filter.GetDerivedFrom()); seq != 0 && !b.state.Past().IsFact(seq) {
		return nil, fault.Invalid("filter.derived_from", fmt.Sprintf("seq %d is not a fact", seq))
	}
	record := &entryv1.Consumer{Name: req.GetName(), Filter: withoutNames(filter)}
	seq, err := b.records.Consumer(ctx, who, record, filter.GetSubject(), filter.GetStream())
	return &lacunav1.CreateConsumerResponse{Seq: uint64(seq), Origin: b.state.Origin()}, err
}

func checkNew(req *lacunav1.CreateConsumerRequest) error {
	filter := req.GetFilter()
	if err := cmp.Or(chain.CheckConsumerName(req.GetName()), filter.Check()); err != nil {
		return err
	}
	if subject := filter.GetSubject(); subject != "" {
		if names.Spelling(subject) == "" {
			return fault.Invalid("filter.subject", "is blank")
		}
		if err := chain.ValidateText("filter.subject", subject); err != nil {
			return err
		}
		if words := names.AppendWords(nil, subject); !words.IsShort() && words.In(req.GetName()) {
			return fault.Invalid("name", "holds the filter's subject, and a consumer's name can never be erased")
		}
	}
	if filter.GetStream() == "" {
		return nil
	}
	return chain.ValidateText("filter.stream", filter.GetStream())
}

// withoutNames returns a filter as the chain has it, but for the references to its subject and stream.
func withoutNames(f *lacunav1.Filter) *entryv1.ConsumerFilter {
	types := slices.Sorted(slices.Values(lacunav1.OneAndMore(f.GetType(), f.GetTypes())))
	return &entryv1.ConsumerFilter{
		BySubject: f.GetSubject() != "", ByStream: f.GetStream() != "", Types: slices.Compact(types),
		DerivedFrom: f.GetDerivedFrom(), All: f.GetAll(),
		ValidFrom: f.GetValid().GetFrom(), ValidTo: f.GetValid().GetTo(),
		RecordedFrom: f.GetRecorded().GetFrom(), RecordedTo: f.GetRecorded().GetTo(),
	}
}

// follow fails unless a filter is the consumer's. An erased name is not compared, and is never sealed again
// here. But if facts have brought it back, the consumer is amended to cite it, and is rewound to the first of them.
func (b *Book) follow(ctx context.Context, c *consumer, filter *lacunav1.Filter) error {
	c.changing.Lock()
	defer c.changing.Unlock()
	for {
		known, _ := b.state.Standing().Consumer(c.seq)
		missing, err := b.uncited(known, filter)
		if err != nil || len(missing) == 0 {
			return err
		}
		amendment := &entryv1.Consumer{Amends: uint64(c.seq), Filter: new(entryv1.ConsumerFilter)}
		for _, name := range missing {
			amendment.Filter.Names = append(amendment.Filter.Names, name.Proto())
			sel := selectionOf(&entryv1.ConsumerFilter{Names: []*entryv1.BlobRef{name.Proto()}})
			sel.To = b.state.Size()
			// With no fact so far, one may come before the amendment does.
			first, _ := firstOf(b.state.Candidates(sel))
			from := uint64(cmp.Or(first, sel.To))
			amendment.Rewind = min(cmp.Or(amendment.GetRewind(), from), from)
		}
		_, err = b.records.Record(ctx, known.Owner, records.Draft{Record: &entryv1.Record{Kind: &entryv1.Record_Consumer{Consumer: amendment}}})
		if broken, ok := errors.AsType[*chain.RuleError](err); err != nil && (!ok || broken.Rule != chain.RuleShredded) {
			return err
		}
	}
}

// uncited returns the live names of a filter that a consumer does not cite yet.
func (b *Book) uncited(c chain.Consumer, filter *lacunav1.Filter) (missing []chain.BlobRef, _ error) {
	errDiffers := fmt.Errorf("%w: consumer %s has another filter; choose another name, or remove that one", ErrTaken, c.Name)
	want := withoutNames(filter)
	want.Names = c.Filter.GetNames()
	want.Stream = c.Filter.GetStream()
	if !proto.Equal(want, c.Filter) || want.GetStream() != "" && want.GetStream() != filter.GetStream() {
		return nil, errDiffers
	}
	compare := func(found []chain.BlobRef, sharing chain.Sharing, doubt error) error {
		others := slices.DeleteFunc(slices.Clone(found), func(name chain.BlobRef) bool { return c.Cites(name.Number) })
		if len(others) == len(found) && hasLiveName(b.state, c, sharing) {
			return cmp.Or(doubt, errDiffers)
		}
		missing = append(missing, others...)
		return nil
	}
	if want.GetBySubject() {
		found := b.state.FindName(filter.GetSubject())
		if err := compare(found.Blobs, chain.SharedName, found.Doubt()); err != nil {
			return nil, err
		}
	}
	if want.GetByStream() && want.GetStream() == "" {
		found, err := b.state.FindStream(filter.GetStream())
		if err := cmp.Or(err, compare(found.Names, chain.SharedStream, nil)); err != nil {
			return nil, err
		}
	}
	return missing, nil
}

func hasLiveName(s *state.State, c chain.Consumer, sharing chain.Sharing) bool {
	// A name is hidden from lookups a moment before its erasure can be read.
	past := s.Settled()
	return slices.ContainsFunc(c.Filter.GetNames(), func(name *entryv1.BlobRef) bool {
		ref := chain.RefFromProto(name)
		return ref.Sharing == sharing && !past.Shredded(ref.Number)
	})
}

// isNameErased reports whether nothing is left of the subject or the stream of a consumer's filter.
func isNameErased(s *state.State, c chain.Consumer) bool {
	return c.Filter.GetBySubject() && !hasLiveName(s, c, chain.SharedName) ||
		c.Filter.GetByStream() && c.Filter.GetStream() == "" && !hasLiveName(s, c, chain.SharedStream)
}

// Remove ends a consumer, and its reader. It must be the principal's own, unless anybodys is set.
func (b *Book) Remove(ctx context.Context, who chain.Principal, anybodys bool, req *lacunav1.RemoveConsumerRequest,
) (*lacunav1.RemoveConsumerResponse, error) {
	known, err := b.find(req.GetName())
	if err != nil {
		return nil, err
	}
	if !anybodys && known.Owner != who {
		return nil, errNotOwner(known)
	}
	if names.Spelling(req.GetReason()) == "" {
		return nil, fault.Invalid("reason", "is required")
	}
	_, c, err := b.own(ctx, known.Owner, known.Name)
	if err != nil {
		return nil, err
	}
	dismissal := &entryv1.Record{Kind: &entryv1.Record_Dismissal{Dismissal: &entryv1.Dismissal{Consumer: uint64(c.seq)}}}
	e, err := b.records.Record(ctx, who, records.Draft{Record: dismissal, Reason: req.GetReason()})
	if err != nil {
		return nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	err = b.catchUp(context.WithoutCancel(ctx))
	return &lacunav1.RemoveConsumerResponse{Seq: uint64(e.Seq), Unconfirmed: uint64(len(c.unconfirmed)), Origin: b.state.Origin()}, err
}
