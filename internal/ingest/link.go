package ingest

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/sequencer"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// link runs in the sequencer's turn.
func (b *batch) link(o *sequencer.Overlay) error {
	b.shareNames(o)
	for _, d := range b.drafts {
		if err := b.linkFact(o, d); err != nil {
			return &fault.FactError{Index: d.index, Err: err}
		}
	}
	return nil
}

// shareNames carries the fresh names, but for those that another caller has brought since.
func (b *batch) shareNames(o *sequencer.Overlay) {
	for _, name := range b.names {
		live := o.Share(&name.Sealed, name.sealed).Ref
		if live == name.Ref {
			continue
		}
		if b.replacedNames == nil {
			b.replacedNames = map[chain.BlobNumber]chain.BlobRef{}
		}
		b.replacedNames[name.Ref.Number] = live
	}
	b.names = nil // the widest batch has 200 MiB of them
}

func (b *batch) linkFact(o *sequencer.Overlay, d *draft) (err error) {
	f := &d.entry.Fact
	if !o.TakeID(f.ID) {
		return fault.ErrStale
	}
	for i := range d.parts {
		if p := &d.parts[i]; p.upload != nil && p.Ref.Sharing == chain.Own && !o.TakeClaim(*p.upload) {
			return fault.ErrStale
		}
	}
	revision := o.Revision(f.Stream)
	if expected := d.fact.ExpectedRevision; expected != nil && *expected != revision {
		// The stream is copied: the error may wait for a slow client, and would keep the whole request.
		return &fault.RevisionError{Stream: strings.Clone(f.Stream), Expected: *expected, Actual: revision}
	}
	f.Revision = revision + 1
	for i, subject := range f.Subjects {
		f.Subjects[i] = cmp.Or(b.replacedNames[subject.Number], subject)
	}
	f.Actor = cmp.Or(b.replacedNames[f.Actor.Number], f.Actor)

	o.Carry(d.sealed)
	d.hash, err = o.Add(&d.entry)
	if broken, ok := errors.AsType[*chain.RuleError](err); ok && broken.Rule == chain.RuleShredded {
		return fault.ErrStale
	}
	return err
}

// allReceipts returns a receipt for each fact of a batch that has landed.
func (b *batch) allReceipts() []*lacunav1.Receipt {
	for _, d := range b.drafts {
		b.receipts[d.index] = receiptOf(&d.entry, d.hash, &d.parts)
	}
	for i, first := range b.repeats {
		b.receipts[i] = proto.CloneOf(b.receipts[first.index])
		b.receipts[i].Duplicate = true
	}
	for _, i := range b.madeIDs {
		b.receipts[i].Id = b.call.Facts[i].GetId()
	}
	return b.receipts
}

func receiptOf(e *chain.Entry, hash chain.Hash, parts *[3]part) *lacunav1.Receipt {
	salt := func(i int) []byte {
		if parts[i].Salt == (chain.Salt{}) {
			return nil
		}
		return slices.Clone(parts[i].Salt[:])
	}
	return &lacunav1.Receipt{
		Seq: uint64(e.Seq), Revision: e.Fact.Revision, RecordedAt: timestamppb.New(e.Time()),
		Hash: hash[:], Claim: slices.Clone(e.Fact.Payload.Claim[:]),
		Salt: salt(payloadPart), ViewSalt: salt(viewPart), ProjectionSalt: salt(projectionPart),
	}
}
