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
	if err := b.shareNames(o); err != nil {
		return err
	}
	for _, d := range b.drafts {
		if err := b.linkFact(o, d); err != nil {
			return &fault.FactError{Index: d.index, Err: err}
		}
	}
	return nil
}

// shareNames carries the fresh names, but for those that another caller has brought since.
func (b *batch) shareNames(o *sequencer.Overlay) error {
	for _, name := range b.names {
		live, err := o.ShareName(name)
		if err != nil {
			return err
		}
		if live == name.Ref {
			continue
		}
		if b.replacedNames == nil {
			b.replacedNames = map[chain.BlobNumber]chain.BlobRef{}
		}
		b.replacedNames[name.Ref.Number] = live
	}
	b.names = nil // the widest batch has 200 MiB of them
	return nil
}

func (b *batch) linkFact(o *sequencer.Overlay, d *draft) (err error) {
	f := &d.entry.Fact
	if !o.TakeID(f.ID) {
		return fault.ErrStale
	}
	for i := range d.contents {
		if p := &d.contents[i]; p.upload != nil && p.Ref.Sharing == chain.Own && !o.TakeClaim(*p.upload) {
			return fault.ErrStale
		}
	}
	f.StreamName = cmp.Or(b.replacedNames[f.StreamName.Number], f.StreamName)
	// A name that was shredded since leaves its text free, for a stream with other revisions.
	if !f.StreamName.IsZero() && o.Shredded(f.StreamName.Number) {
		return fault.ErrStale
	}
	revision := o.Revision(f.StreamID())
	if expected := d.fact.ExpectedRevision; expected != nil && *expected != revision {
		// The stream is copied: the error may wait for a slow client, and would keep the whole request.
		return &fault.RevisionError{Stream: strings.Clone(d.fact.GetStream()), Expected: *expected, Actual: revision}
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
		b.receipts[d.index] = d.receipt(&d.entry, d.hash)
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

// receipt returns the receipt of an entry, with those of its salts that the draft knows.
func (d *draft) receipt(e *chain.Entry, hash chain.Hash) *lacunav1.Receipt {
	known := func(salt chain.Salt) []byte {
		if salt == (chain.Salt{}) {
			return nil
		}
		return slices.Clone(salt[:])
	}
	receipt := &lacunav1.Receipt{
		Seq: uint64(e.Seq), Revision: e.Fact.Revision, RecordedAt: timestamppb.New(e.Time()),
		Hash: hash[:], Claim: slices.Clone(e.Fact.Payload.Claim[:]),
		Salt: known(d.contents[payloadContent].Salt), ViewSalt: known(d.contents[viewContent].Salt), ProjectionSalt: known(d.contents[projectionContent].Salt),
	}
	if d.pieces != nil {
		receipt.RemainderSalt = known(d.pieces.remainderSalt)
	}
	return receipt
}
