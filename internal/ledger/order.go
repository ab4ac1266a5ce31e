package ledger

import (
	"context"
	"fmt"
	"slices"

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
	// Review, if set, sees each fact that came after the basis, and fails the
	// order by returning an error. It must be quick, and not keep the entry.
	Review func(*chain.Entry) error
	// Spare lets a shared blob that was planned as uncited survive, if a fact has
	// cited it since. Without it the order is stale.
	Spare bool
}

// Order appends an erasure's entries, all in one sync, and returns the seq of
// the first. From then on readers see markers; Shred comes next. It fails with
// ErrStale if a hold, rule, erasure or fact since the basis bears on the plan.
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
	broken := chain.Rules{History: o.Basis, Standing: l.standing}.Check(whole)
	if err := firstError(o.Basis.Err(), broken); err != nil {
		return 0, err
	}
	r := newReview(o)
	for first := true; first || l.Size()-r.next > reviewBacklog; first = false {
		if err := r.catchUp(ctx, l); err != nil {
			return 0, err
		}
	}
	reason, err := l.sealReason(o.Reason)
	if err != nil {
		return 0, err
	}
	defer reason.discardUnused()

	var first chain.Seq
	size := proto.Size(o.Erasure)
	sub := &submission{essential: true, size: size + (size/partSize+2)*(chain.MaxEntrySize-partSize) + len(reason.record)}
	sub.link = func(k *linker) error {
		if err := r.finish(ctx, k); err != nil {
			return err
		}
		first, k.now = k.next, max(k.now, whole.RecordedAt)
		k.carry(reason.record)
		for i, part := range split(o.Erasure, first) {
			record := &entryv1.Record{Kind: &entryv1.Record_Erasure{Erasure: part}}
			if i == 0 {
				record.Reason = reason.Ref.Proto()
			}
			if _, err := k.addChecked(&chain.Entry{Principal: who, Record: record}); err != nil {
				return err
			}
		}
		return nil
	}
	l.sequencer.submit(sub)
	reason.used = sub.linked
	return first, sub.err
}

// A review holds an order against the entries that came after its plan.
type review struct {
	Order
	next           chain.Seq
	uncited, named map[chain.BlobNumber]bool // true until a later entry cites it
}

func newReview(o Order) *review {
	set := func(refs []*entryv1.BlobRef) map[chain.BlobNumber]bool {
		numbers := make(map[chain.BlobNumber]bool, len(refs))
		for _, ref := range refs {
			numbers[chain.BlobNumber(ref.GetNumber())] = true
		}
		return numbers
	}
	return &review{o, o.Basis.Size(), set(o.Erasure.GetUncited()), set(o.Erasure.GetNamed())}
}

func (r *review) catchUp(ctx context.Context, l *Ledger) error {
	for e, err := range l.Entries(ctx, r.next, l.Size()) {
		if err := firstError(err, r.entry(e)); err != nil {
			return err
		}
	}
	return nil
}

// finish reviews the last entries, those being linked too, and settles what is spared.
func (r *review) finish(ctx context.Context, k *linker) error {
	if err := r.catchUp(ctx, k.l); err != nil {
		return err
	}
	linking, _ := splitEntries(k.entries, 0)
	var e chain.Entry
	for _, encoded := range linking {
		if err := e.Decode(encoded); err != nil {
			return err
		}
		if err := r.entry(&e); err != nil {
			return err
		}
	}
	r.Erasure.Uncited = slices.DeleteFunc(r.Erasure.Uncited, func(ref *entryv1.BlobRef) bool {
		spared := !r.uncited[chain.BlobNumber(ref.GetNumber())]
		if spared {
			r.Erasure.Surviving = append(r.Erasure.Surviving, ref.GetNumber())
		}
		return spared
	})
	return nil
}

func (r *review) entry(e *chain.Entry) error {
	if e == nil {
		return nil
	}
	r.next = e.Seq + 1
	if !e.IsFact() {
		if kind := e.Kind(); slices.Contains([]chain.Kind{chain.KindHold, chain.KindRetention, chain.KindErasure, chain.KindExpiry}, kind) {
			return fmt.Errorf("%w: entry %d, of kind %s, came after the plan", ErrStale, e.Seq, kind)
		}
	}
	for ref := range e.Blobs() {
		if r.named[ref.Number] || r.uncited[ref.Number] && !r.Spare {
			return fmt.Errorf("%w: entry %d came after the plan, and cites a name or blob that it would shred", ErrStale, e.Seq)
		}
		delete(r.uncited, ref.Number)
	}
	if r.Review != nil && e.IsFact() {
		return r.Review(e)
	}
	return nil
}

// split spreads an erasure over entries. Shared blobs come after every fact, so each entry is valid alone.
func split(whole *entryv1.Erasure, first chain.Seq) []*entryv1.Erasure {
	var parts []*entryv1.Erasure
	room := 0
	part := func(size int) *entryv1.Erasure {
		if room -= size + 4; room < 0 {
			parts, room = append(parts, &entryv1.Erasure{
				First: uint64(first), Target: whole.GetTarget(), Cascade: whole.GetCascade(),
				Policy: whole.GetPolicy(), DecidedBy: whole.GetDecidedBy(),
			}), partSize-size
		}
		return parts[len(parts)-1]
	}
	part(0).First = 0
	for _, erased := range whole.GetEntries() {
		p := part(proto.Size(erased))
		p.Entries = append(p.Entries, erased)
	}
	for _, ref := range whole.GetUncited() {
		p := part(proto.Size(ref))
		p.Uncited = append(p.Uncited, ref)
	}
	for _, ref := range whole.GetNamed() {
		p := part(proto.Size(ref))
		p.Named = append(p.Named, ref)
	}
	for _, number := range whole.GetSurviving() {
		p := part(4)
		p.Surviving = append(p.Surviving, number)
	}
	for _, withheld := range whole.GetWithheld() {
		p := part(proto.Size(withheld))
		p.Withheld = append(p.Withheld, withheld)
	}
	for i, p := range parts {
		p.Remaining = uint32(len(parts) - 1 - i)
	}
	return parts
}
