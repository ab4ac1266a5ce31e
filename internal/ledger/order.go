package ledger

import (
	"context"
	"iter"

	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/chain"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

const (
	// partSize is how much an erasure entry lists, leaving room for its other fields.
	partSize = chain.MaxEntrySize - 4<<10
	// reviewBacklog is how few entries are left for an order to review in the sequencer's turn.
	reviewBacklog = 2048
)

// Order is a planned erasure.
type Order struct {
	// Erasure lists everything, however many entries that takes. The ledger keeps it.
	Erasure *entryv1.Erasure
	Reason  string
	// Basis is the ledger that the plan was made from.
	Basis *Past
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
func (l *Ledger) Order(ctx context.Context, who chain.Principal, o Order) (chain.Seq, error) {
	whole := &chain.Entry{
		Seq: o.Basis.Size(), RecordedAt: l.Now().UnixNano(), Principal: who,
		Record: &entryv1.Record{Kind: &entryv1.Record_Erasure{Erasure: o.Erasure}},
	}
	if err := whole.Validate(); err != nil {
		return 0, err
	}
	if err := l.checkOrder(ctx, o.Basis, whole); err != nil {
		return 0, err
	}
	reason, err := l.sealReason(o.Reason)
	if err != nil {
		return 0, err
	}
	defer reason.discardUnused()
	parts, size, r := splitErased(o.Erasure), proto.Size(o.Erasure), newReview(o)
	for first := true; first || l.Size()-r.next > reviewBacklog; first = false {
		if err := r.catchUp(ctx, l); err != nil {
			return 0, err
		}
	}

	var first chain.Seq
	sub := &submission{essential: true, size: size + (size/partSize+2)*(chain.MaxEntrySize-partSize) + len(reason.record)}
	sub.link = func(k *linker) error {
		if err := r.finish(ctx, k); err != nil {
			return err
		}
		first, k.now = k.next, max(k.now, whole.RecordedAt)
		k.carry(reason.record)
		return k.addParts(who, &entryv1.Record{Reason: reason.Ref.Proto()}, parts)
	}
	l.sequencer.submit(sub)
	if reason.used = sub.linked; !sub.linked {
		first = 0
	}
	return first, sub.err
}

func (l *Ledger) checkOrder(ctx context.Context, basis *Past, whole *chain.Entry) error {
	next, stop := iter.Pull2(l.EntriesAt(ctx, func(yield func(chain.Seq) bool) {
		for _, erased := range whole.Record.GetErasure().GetEntries() {
			if seq := chain.Seq(erased.GetSeq()); seq >= basis.Size() || !yield(seq) {
				return
			}
		}
	}))
	defer stop()
	broken := chain.Rules{History: &listedPast{Past: basis, next: next}, Standing: l.standing}.Check(whole)
	return firstError(basis.Err(), broken)
}

// A listedPast reads an erasure's entries in batches, since the rules ask for them in order.
type listedPast struct {
	*Past
	next func() (*chain.Entry, error, bool)
	pace Pace
}

func (p *listedPast) Footprint(seq chain.Seq) (chain.Footprint, bool) {
	p.pace.Step()
	if e, err, ok := p.next(); ok && err == nil && e.Seq == seq {
		return e.Footprint(), true
	}
	return p.Past.Footprint(seq)
}

// addParts links the entries of an erasure that has passed the rules as a whole.
func (k *linker) addParts(who chain.Principal, whole *entryv1.Record, parts *split) error {
	for i, part := range parts.finish(k.next) {
		record := &entryv1.Record{Repeats: whole.GetRepeats(), Kind: &entryv1.Record_Erasure{Erasure: part}}
		if i == 0 {
			record.Reason = whole.GetReason()
		}
		if _, err := k.addChecked(&chain.Entry{Principal: who, Record: record}); err != nil {
			return err
		}
	}
	return nil
}

// A split spreads an erasure over entries. What is withheld comes first, for a
// summary to read. Shared blobs come after every fact, so each entry is valid alone.
type split struct {
	whole *entryv1.Erasure
	parts []*entryv1.Erasure
	room  int
}

// splitErased does the part of a split that no later entry can change.
func splitErased(whole *entryv1.Erasure) *split {
	s := &split{whole: whole}
	s.part(0)
	for _, withheld := range whole.GetWithheld() {
		p := s.part(proto.Size(withheld))
		p.Withheld = append(p.Withheld, withheld)
	}
	for _, erased := range whole.GetEntries() {
		p := s.part(proto.Size(erased))
		p.Entries = append(p.Entries, erased)
	}
	return s
}

// part returns the entry that takes an item of this size, with its tag and length.
func (s *split) part(size int) *entryv1.Erasure {
	if s.room -= size + 4; s.room < 0 {
		w := s.whole
		s.parts = append(s.parts, &entryv1.Erasure{Target: w.GetTarget(), Cascade: w.GetCascade(), Policy: w.GetPolicy(), DecidedBy: w.GetDecidedBy()})
		s.room = partSize - size
	}
	return s.parts[len(s.parts)-1]
}

func (s *split) finish(first chain.Seq) []*entryv1.Erasure {
	for _, ref := range s.whole.GetUncited() {
		p := s.part(proto.Size(ref))
		p.Uncited = append(p.Uncited, ref)
	}
	for _, ref := range s.whole.GetNamed() {
		p := s.part(proto.Size(ref))
		p.Named = append(p.Named, ref)
	}
	for _, number := range s.whole.GetSurviving() {
		p := s.part(4)
		p.Surviving = append(p.Surviving, number)
	}
	for i, p := range s.parts {
		if p.Remaining = uint32(len(s.parts) - 1 - i); i > 0 {
			p.First = uint64(first)
		}
	}
	return s.parts
}
