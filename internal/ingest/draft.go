package ingest

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/sequencer"
	"github.com/lacuna-ledger/lacuna/internal/state"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A batch is one attempt at one call's facts.
type batch struct {
	sequencer.Submission
	*Options
	who     chain.Principal
	call    *Call
	madeIDs []int // the facts whose ids the daemon made

	past     *state.Past
	drafts   []*draft            // the facts that are new
	receipts []*lacunav1.Receipt // by index; at first only for the facts that the ledger has already
	byID     map[string]*draft
	// repeats has, by index, the facts that repeat an earlier one of this batch.
	repeats   map[int]*draft
	cited     map[chain.Claim]bool // the uploads that a draft has taken as its own
	redundant []redundantUpload

	names       []*freshName
	nameNumbers []chain.BlobNumber
	// replacedNames are the fresh names that another caller was first with, and that caller's blobs.
	replacedNames map[chain.BlobNumber]chain.BlobRef
}

// A draft is a fact whose entry lacks only its place.
type draft struct {
	index int
	fact  *lacunav1.NewFact
	entry chain.Entry
	parts [3]part

	sealed  []byte             // its own blobs
	numbers []chain.BlobNumber // of those
	hash    chain.Hash
}

func (b *batch) draftAll(ctx context.Context) error {
	b.past = b.State.Past()
	b.Basis = b.past.Size()
	b.Link = b.link
	b.receipts = make([]*lacunav1.Receipt, len(b.call.Facts))
	b.byID = make(map[string]*draft, len(b.call.Facts))
	for i, fact := range b.call.Facts {
		// Comparing a retry may read from the tier, which takes long.
		if err := ctx.Err(); err != nil {
			return err
		}
		err := b.draft(&draft{index: i, fact: fact})
		if err := cmp.Or(b.past.Err(), err); err != nil {
			return &fault.FactError{Index: i, Err: err}
		}
	}
	return nil
}

// draft checks a fact, and adds it to the drafts unless it is a repeat.
func (b *batch) draft(d *draft) error {
	if d.fact == nil {
		return fault.Invalid("fact", "is required")
	}
	d.entry.Principal = b.who
	if err := d.fact.Permanent(&d.entry.Fact); err != nil {
		return err
	}
	if err := d.describeParts(); err != nil {
		return err
	}
	if first := b.byID[d.fact.GetId()]; first != nil {
		return b.repeatInBatch(d, first)
	}
	if first := b.past.WithID(d.fact.GetId()); first != nil {
		return b.repeatInLedger(d, first)
	}
	for i := range d.parts {
		if err := b.citeUpload(&d.parts[i]); err != nil {
			return fmt.Errorf("%s_ref: %w", partNames[i], err)
		}
	}
	if err := cmp.Or(b.checkContext(d), b.checkSignature(d)); err != nil {
		return err
	}
	b.byID[d.fact.GetId()] = d
	b.drafts = append(b.drafts, d)
	return nil
}

// checkContext checks that a fact has the context that its type requires.
func (b *batch) checkContext(d *draft) error {
	f := &d.entry.Fact
	if !slices.Contains(b.RequireContext, f.Type) {
		return nil
	}
	given := [...]bool{d.parts[viewPart].present, d.parts[projectionPart].present, f.EngineCommit != ""}
	for i, field := range [...]string{"view", "projection", "engine_commit"} {
		if !given[i] {
			return fault.Invalid(field, fmt.Sprintf("is required: require_context lists the type %q, "+
				"so its facts need a view, a projection and an engine commit", f.Type))
		}
	}
	return nil
}

func (b *batch) checkSignature(d *draft) error {
	signature := signatureOf(d.fact)
	if signature == nil {
		return nil
	}
	statement := chain.Statement{
		Ledger: b.State.ID(), Fact: &d.entry.Fact,
		Payload: d.parts[payloadPart].fingerprint(), View: d.parts[viewPart].fingerprint(), Projection: d.parts[projectionPart].fingerprint(),
	}
	if _, err := statement.Verify(signature); err != nil {
		return fault.Invalid("signature", err.Error())
	}
	return nil
}

// signatureOf returns the content of a fact's signature blob, or nil if it is not signed.
func signatureOf(fact *lacunav1.NewFact) []byte {
	s := fact.GetSignature()
	if s == nil {
		return nil
	}
	return append(append([]byte{}, s.GetPublicKey()...), s.GetSignature()...)
}

// subjectsOf returns a fact's subjects, each once.
func subjectsOf(fact *lacunav1.NewFact) []string {
	subjects := make([]string, 0, len(fact.GetSubjects()))
	for _, subject := range fact.GetSubjects() {
		if !slices.Contains(subjects, subject) {
			subjects = append(subjects, subject)
		}
	}
	return subjects
}
