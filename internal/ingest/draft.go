package ingest

import (
	"cmp"
	"context"
	"errors"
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

	names       []*sequencer.Name // those that were not in the ledger
	nameNumbers []chain.BlobNumber
	// replacedNames are the fresh names that another caller was first with, and that caller's blobs.
	replacedNames map[chain.BlobNumber]chain.BlobRef
}

// A draft is a fact whose entry lacks only its place.
type draft struct {
	index    int
	fact     *lacunav1.NewFact
	entry    chain.Entry
	subjects []string
	contents [3]content
	// pieces is set if the fact has personal fields.
	pieces    *pieces
	newStream bool

	sealed  []byte             // its own blobs
	numbers []chain.BlobNumber // of those
	hash    chain.Hash
}

func (b *batch) draftAll(ctx context.Context) error {
	b.past = b.State.Past()
	b.Basis = b.past.Size()
	b.Link = b.link
	b.receipts = make([]*lacunav1.Receipt, len(b.call.Facts))
	b.drafts = make([]*draft, 0, len(b.call.Facts))
	b.byID = make(map[string]*draft, len(b.call.Facts))
	for i, fact := range b.call.Facts {
		// Comparing a retry may read from the tier, which takes long.
		if err := ctx.Err(); err != nil {
			return err
		}
		err := b.draft(newDraft(i, fact))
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
	d.subjects = d.fact.AllSubjects()
	if err := d.describeContents(); err != nil {
		return err
	}
	if err := d.cut(); err != nil {
		return err
	}
	if first := b.byID[d.fact.GetId()]; first != nil {
		return b.repeatInBatch(d, first)
	}
	if first := b.past.WithID(d.fact.GetId()); first != nil {
		return b.repeatInLedger(d, first)
	}
	for i := range d.contents {
		if err := b.citeUpload(&d.contents[i]); err != nil {
			return fmt.Errorf("%s_ref: %w", contentNames[i], err)
		}
	}
	if err := cmp.Or(CheckPermanent(&d.entry.Fact, d.subjects), b.checkContext(d), b.checkSignature(d), b.findStream(d)); err != nil {
		return err
	}
	b.byID[d.fact.GetId()] = d
	b.drafts = append(b.drafts, d)
	return nil
}

// findStream gives the entry the name of its stream, unless that stays text or is new.
func (b *batch) findStream(d *draft) (err error) {
	f := &d.entry.Fact
	f.StreamName, err = b.State.StreamName(f.Stream)
	d.newStream = errors.Is(err, state.ErrNewStream)
	if d.newStream || !f.StreamName.IsZero() {
		f.Stream = ""
		return nil
	}
	return err
}

// checkContext checks that a fact has the context that its type requires.
func (b *batch) checkContext(d *draft) error {
	f := &d.entry.Fact
	if !slices.Contains(b.RequireContext, f.Type) {
		return nil
	}
	given := [...]bool{d.contents[viewContent].present, d.contents[projectionContent].present, f.EngineCommit != ""}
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
		Payload: d.contents[payloadContent].fingerprint(), View: d.contents[viewContent].fingerprint(), Projection: d.contents[projectionContent].fingerprint(),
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
