package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Append appends a batch, whole or not at all, and returns once it is durable.
// A fact that is there already gets its first receipt.
func (l *Ledger) Append(ctx context.Context, who chain.Principal, facts []*lacunav1.NewFact) ([]*lacunav1.Receipt, error) {
	call := [1]Call{{Facts: facts}}
	l.AppendEach(ctx, who, call[:])
	return call[0].Receipts, call[0].Err
}

// Call is one batch of several, and its outcome.
type Call struct {
	Facts []*lacunav1.NewFact
	// AfterID, if set, is the id of a fact that must land first.
	AfterID string
	// Origin, if set, is the one that the facts' links came with.
	Origin string

	Receipts []*lacunav1.Receipt
	Err      error
}

// AppendEach is Append for batches that succeed or fail alone, and share a sync.
func (l *Ledger) AppendEach(ctx context.Context, who chain.Principal, calls []Call) {
	l.appending.Add(1)
	defer l.appending.Add(-1)
	batches := make([]*batch, 0, len(calls))
	for i := range calls {
		if calls[i].Err = firstError(who.Validate(), checkBatch(calls[i].Facts), checkAfter(calls[i].AfterID), l.checkLinks(&calls[i])); calls[i].Err == nil {
			batches = append(batches, newBatch(l, who, &calls[i]))
		}
	}
	submissions := make([]*submission, 0, len(batches))
	for len(batches) > 0 {
		submissions = submissions[:0]
		for _, b := range batches {
			if b.err = b.prepare(ctx); b.err == nil && b.call.AfterID != "" {
				b.err = l.Await(ctx, b.call.AfterID)
			}
			if b.err == nil && len(b.drafts) > 0 {
				submissions = append(submissions, &b.submission)
			}
		}
		if len(submissions) > 0 {
			l.sequencer.submit(submissions...)
		}

		// A batch is stale if an id of it was taken, or a blob of it shredded,
		// since it was prepared. Preparing it again gives the right answer.
		stale := batches[:0]
		for _, b := range batches {
			if b.discardUnused(); errors.Is(b.err, ErrStale) {
				stale = append(stale, b)
			} else {
				if b.err == nil {
					l.expireRedundant(ctx, b.redundant)
				}
				b.finish()
			}
		}
		batches = stale
	}
}

// checkAfter refuses at once an id that no fact can have.
func checkAfter(id string) error {
	if id == "" {
		return nil
	}
	return chain.ValidateText("after_id", id)
}

// Await returns once a fact with the id is durable, as a batch with that AfterID would.
func (l *Ledger) Await(ctx context.Context, id string) error {
	if err := checkAfter(id); err != nil {
		return err
	}
	for patience := time.After(lacunav1.MaxWaitAfter); ; {
		past := l.Past()
		if first, err := past.withID(id, l.terms.text(tagID, id)); first != nil || err != nil {
			return err
		}
		select {
		case <-l.Grown(past.Size()):
		case <-patience:
			return fmt.Errorf("after_id: no fact with this id came within %v: %w", lacunav1.MaxWaitAfter, ErrNotFound)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// link runs in the sequencer's turn.
func (b *batch) link(k *linker) error {
	k.basis = b.basis
	if b.large() {
		b.makeRoomIn(k)
	}
	b.shareNames(k)
	for i := range b.sealers {
		k.carry(b.sealers[i].records)
	}
	for i := range b.drafts {
		if i%prefetchCount == 0 {
			b.prefetchLinks(k, i)
		}
		d := &b.drafts[i]
		if err := b.linkFact(k, d); err != nil {
			return &FactError{d.index, err}
		}
		if f := &d.entry.Fact; b.large() {
			f.Subjects, f.Labels, f.DerivedFrom = nil, nil, nil // its receipt needs none of them
		}
	}
	return nil
}

// makeRoomIn grows the linker's slices once. Growing as they fill would allocate five times as much.
func (b *batch) makeRoomIn(k *linker) {
	const postingsPerFact, encodedRef = 8, 64
	k.shared = slices.Grow(k.shared, len(b.names))
	k.blobs = slices.Grow(k.blobs, len(b.names)+len(b.sealers))
	k.entries = slices.Grow(k.entries, encodedRef*b.mentions)
	k.postings = slices.Grow(k.postings, postingsPerFact*len(b.drafts)+b.mentions+b.links)
}

// shareNames settles the names that were new when the batch was prepared.
func (b *batch) shareNames(k *linker) {
	for i := range b.names {
		name := &b.names[i]
		live := k.share(blobstore.Sealed{Ref: name.ref, Digest: name.digest}, name.record).Ref
		if live != name.ref {
			if b.replacedNames == nil {
				b.replacedNames = map[chain.BlobNumber]chain.BlobRef{}
			}
			b.replacedNames[name.ref.Number] = live
		}
	}
	if b.large() {
		b.names = nil
	}
	replace := func(ref *chain.BlobRef) {
		if live, ok := b.replacedNames[ref.Number]; ok {
			*ref = live
		}
	}
	for i := 0; b.replacedNames != nil && i < len(b.drafts); i++ {
		f := &b.drafts[i].entry.Fact
		for j := range f.Subjects {
			replace(&f.Subjects[j])
		}
		replace(&f.Actor)
	}
}

func (b *batch) linkFact(k *linker, d *draft) (err error) {
	f := &d.entry.Fact
	if k.since(d.idTerm) {
		return ErrStale
	}
	for _, upload := range d.uploads {
		if k.since(claimTerm(upload)) {
			return ErrStale
		}
	}
	revision := k.Revision(f.Stream)
	if expected := b.call.Facts[d.index].ExpectedRevision; expected != nil && *expected != revision {
		// The error may wait for a slow client, and the string itself would keep its whole request.
		return &RevisionError{Stream: strings.Clone(f.Stream), Expected: *expected, Actual: revision}
	}
	f.Revision = revision + 1
	if d.hash, err = k.add(&d.entry); err != nil {
		if broken, ok := errors.AsType[*chain.RuleError](err); ok && broken.Rule == chain.RuleShredded {
			return ErrStale
		}
	}
	return err
}
