package export

import (
	"context"
	"errors"
	"maps"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A fact is one that is, or was, about her.
type fact struct {
	her    *person
	stored *chain.Entry
	// entry is what will be sent of it.
	entry *lacunav1.Entry
	// Someone whose part is erased is no subject any more, and counts for neither of these.
	isHers, isShared bool
	isSetApart       bool
	// others are the places of the other subjects that count.
	others []int
}

func (p *person) newFact(e *chain.Entry, entry *lacunav1.Entry) *fact {
	f := &fact{her: p, stored: e, entry: entry}
	for i, subject := range e.Fact.Subjects {
		if f.lostPart(i) {
			continue
		}
		if p.is(subject) {
			f.isHers = true
		} else {
			f.others = append(f.others, i)
		}
	}
	f.isShared = len(f.others) > 0 && !f.isErased()
	return f
}

func (f *fact) isErased() bool { return f.entry.GetErased() != nil && f.entry.GetRemainder() == nil }

// lostPart reports whether a subject's part went in an erasure that left the rest of the fact.
func (f *fact) lostPart(subject int) bool {
	part, has := f.partOf(subject)
	if !has || f.entry.GetErased() == nil {
		return false
	}
	past := f.her.state.Past()
	partErasure, shredded := past.ShreddedBy(part.Number)
	wholeErasure, erased := past.ErasedBy(f.stored.Seq)
	return shredded && (!erased || partErasure < wholeErasure)
}

func (f *fact) partOf(subject int) (chain.BlobRef, bool) {
	for _, part := range f.stored.Fact.Parts {
		if part.Subject == subject {
			return part.Blob, true
		}
	}
	return chain.BlobRef{}, false
}

// cutDown leaves in the entry only what is hers.
func (f *fact) cutDown(ctx context.Context) error {
	if err := f.dropNames(); err != nil {
		return err
	}
	if len(f.others) == 0 {
		return nil
	}
	// The payload is never sent whole, nor its salt, with which guesses at the others' values could be tested.
	e := f.entry
	e.Payload = &lacunav1.Content{Claim: e.GetPayload().GetClaim(), Number: e.GetPayload().GetNumber(), Erased: e.GetPayload().GetErased()}
	e.View = nil
	e.Projection = nil
	e.Signature = nil
	var err error
	if f.isShared {
		err = f.separate(ctx)
	}
	if errors.Is(err, fault.ErrDamaged) {
		e.Payload.Damaged = true
		e.Remainder = &lacunav1.Remainder{Damaged: true}
	} else if fault.IsErased(err) {
		e.Remainder = nil
	} else if err != nil {
		return err
	}
	if f.isSetApart || f.isErased() {
		f.entry = &lacunav1.Entry{
			Seq: e.GetSeq(), Kind: e.GetKind(), Hash: e.GetHash(), RecordedAt: e.GetRecordedAt(), Principal: e.GetPrincipal(), Erased: e.GetErased(),
			Type: e.GetType(), ValidFrom: e.GetValidFrom(), ValidTo: e.GetValidTo(), Supersedes: e.GetSupersedes(),
			Subjects: e.GetSubjects(), Payload: e.GetPayload(), Remainder: e.GetRemainder(),
		}
	}
	return nil
}

// dropNames takes out the names of others, and what repeats them: an id, a label, a credential's name, and an actor's signature.
// The subjects keep their places, to which a remainder's gaps refer.
func (f *fact) dropNames() error {
	e := f.entry
	for name := range f.her.othersIn(f.stored) {
		text, err := f.her.text(name)
		if err := unlessUnreadable(err); err != nil {
			return err
		}
		marks := f.her.marksOf(text)
		if marks.in(e.GetId()) {
			e.Id = ""
		}
		if marks.in(e.GetPrincipal().GetName()) {
			e.Principal.Name = ""
		}
		maps.DeleteFunc(e.GetLabels(), func(key, value string) bool { return marks.in(key) || marks.in(value) })
	}
	for i, subject := range f.stored.Fact.Subjects {
		if !f.her.is(subject) {
			e.Subjects[i] = &lacunav1.Name{Personal: e.GetSubjects()[i].GetPersonal(), Erased: e.GetSubjects()[i].GetErased()}
		}
	}
	if actor := f.stored.Fact.Actor; !actor.IsZero() && !f.her.is(actor) {
		e.Actor = new(lacunav1.Name)
		e.Signature = nil
	}
	return nil
}
