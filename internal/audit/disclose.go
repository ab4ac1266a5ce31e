package audit

import (
	"cmp"
	"context"
	"fmt"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/records"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// MaxDisclosed is the most bytes of one blob that a disclosure holds. A larger
// one is disclosed by its salt and digest, against which a download can be checked.
const MaxDisclosed = 16 << 20

// Disclose returns a proof that opens what is retained of a fact. The proof also has entry 0, which an
// actor's signature needs, a new entry that records the disclosure, and the erasures that took anything of the fact.
func (p *Proofs) Disclose(
	ctx context.Context, who chain.Principal, seq chain.Seq, prove func(context.Context, ...chain.Seq) (*chain.Proof, error),
) (*chain.Proof, error) {
	disclosure, err := p.disclosure(seq)
	if err != nil {
		return nil, err
	}
	seqs, err := p.WithErasures(seq)
	if err != nil {
		return nil, err
	}
	export := &entryv1.Record_Export{Export: &entryv1.Export{Disclosed: uint64(seq)}}
	record, err := p.recorder.Record(ctx, who, records.Draft{Record: &entryv1.Record{Kind: export}})
	if err != nil {
		return nil, err
	}
	proof, err := prove(ctx, append(seqs, 0, record.Seq)...)
	if err != nil {
		return nil, err
	}
	proof.Disclosure = disclosure
	return proof, nil
}

func (p *Proofs) disclosure(seq chain.Seq) (*chain.Disclosure, error) {
	e, err := p.state.Entry(seq)
	if err != nil {
		return nil, err
	}
	if !e.IsFact() {
		return nil, fault.Invalid("seq", fmt.Sprintf("entry %d is not a fact, so it has nothing to disclose", seq))
	}
	open := func(ref chain.BlobRef) *chain.Opened {
		opened, failure := p.open(e, ref)
		err = cmp.Or(err, failure)
		return opened
	}
	f := &e.Fact
	d := &chain.Disclosure{
		Payload: open(f.Payload), View: open(f.View), Projection: open(f.Projection),
		Actor: open(f.Actor), Signature: open(f.Signature),
	}
	for _, subject := range f.Subjects {
		d.Subjects = append(d.Subjects, open(subject))
	}
	if f.HasParts() {
		d.Remainder = open(f.StoredPayload())
	}
	for _, part := range f.Parts {
		d.PersonalParts = append(d.PersonalParts, open(part.Blob))
	}
	return d, cmp.Or(err, p.Retains(seq, &chain.Proof{Disclosure: d}))
}

// Retains fails with an [*fault.ErasedError] if a fact, or anything that a proof opens of it, has been erased.
func (p *Proofs) Retains(seq chain.Seq, proof *chain.Proof) error {
	e, err := p.state.Entry(seq)
	if err != nil {
		return err
	}
	err = p.state.CheckRetained(e, chain.BlobRef{})
	if proof.StreamName != nil && err == nil {
		err = p.state.CheckRetained(e, e.Fact.StreamName)
	}
	for _, part := range proof.Disclosure.Parts(&e.Fact) {
		if part.Opened != nil && err == nil {
			err = p.state.CheckRetained(e, part.Ref)
		}
	}
	return err
}

// open returns nil for a blob that is absent or erased.
func (p *Proofs) open(e *chain.Entry, ref chain.BlobRef) (*chain.Opened, error) {
	if ref.IsZero() {
		return nil, nil
	}
	blob, err := p.state.Content(e, ref)
	opened := &chain.Opened{Salt: blob.Salt[:]}
	if err == nil && blob.Size > MaxDisclosed {
		opened.Digest = blob.Digest[:]
	} else if err == nil {
		opened.Content, err = p.state.ReadAll(e, ref, blob)
	}
	if fault.IsErased(err) {
		return nil, nil
	}
	return opened, err
}
