package ingest

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/committed"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/names"
	"github.com/lacuna-ledger/lacuna/internal/query"
	"github.com/lacuna-ledger/lacuna/internal/state"
)

// repeatInBatch lets a fact share the receipt of an earlier one of its batch, if the two are the same.
func (b *batch) repeatInBatch(d, first *draft) error {
	if !proto.Equal(first.fact, d.fact) {
		return fmt.Errorf("id: %w: facts[%d] of this batch", fault.ErrConflict, first.index)
	}
	if b.repeats == nil {
		b.repeats = map[int]*draft{}
	}
	b.repeats[d.index] = first
	return nil
}

// repeatInLedger gives a fact the receipt of the entry that has its id, if the two are the same.
func (b *batch) repeatInLedger(d *draft, first *committed.Stored) error {
	field := permanentDifference(&d.entry.Fact, &first.Fact)
	if same, err := b.State.MayBeInStream(&first.Entry, d.fact.GetStream()); err != nil {
		return err
	} else if !same {
		field = "stream"
	}
	var marker *state.Marker
	if field == "" {
		var failure, err error
		field, failure = b.contentDifference(d, &first.Entry)
		// This is asked last, so that an erasure that came meanwhile explains what was missing.
		marker, _, err = b.State.AnyMarker(&first.Entry)
		if marker == nil && cmp.Or(failure, err) != nil {
			return cmp.Or(failure, err)
		}
	}
	if field != "" && marker == nil {
		return fmt.Errorf("id: %w: that of seq %d differs in its %s", fault.ErrConflict, first.Seq, field)
	}

	for i, ref := range contentRefs(&first.Fact) {
		p := &d.contents[i]
		if marker != nil {
			p.Salt = chain.Salt{}
			d.pieces = nil
		}
		if p.upload != nil && *p.upload != ref.Claim {
			b.redundant = append(b.redundant, redundantUpload{*p.upload, first.Seq})
		}
	}
	receipt := d.receipt(&first.Entry, first.Hash)
	receipt.Duplicate = true
	receipt.Erased = query.Marker(marker)
	b.receipts[d.index] = receipt
	return nil
}

// contentDifference names an erasable field in which a fact differs from the first
// with its id, and gives the draft that one's salts. What was shredded cannot differ.
func (b *batch) contentDifference(d *draft, first *chain.Entry) (field string, _ error) {
	for i, ref := range contentRefs(&first.Fact) {
		if same, err := b.sameContent(first, *ref, &d.contents[i], contentNames[i]); !same {
			return contentNames[i], err
		}
	}
	if same, err := b.sameCut(d, first); !same {
		return "personal fields", err
	}
	if len(d.subjects) != len(first.Fact.Subjects) {
		return "subjects", nil
	}
	for i, subject := range d.subjects {
		if same, err := b.sameName(first, first.Fact.Subjects[i], subject); !same {
			return "subjects", err
		}
	}
	if same, err := b.sameName(first, first.Fact.Actor, d.fact.GetActor()); !same {
		return "actor", err
	}
	if same, err := b.sameBytes(first, first.Fact.Signature, signatureOf(d.fact)); !same {
		return "signature", err
	}
	return "", nil
}

// sameName compares a name of format 1 by its spelling, since an import then stored names without outer spaces, and in NFC.
func (b *batch) sameName(first *chain.Entry, ref chain.BlobRef, name string) (bool, error) {
	same, err := b.sameBytes(first, ref, []byte(name))
	if same || err != nil || first.Format != 1 || ref.IsZero() {
		return same, err
	}
	stored, err := b.State.NameText(first, ref)
	return err == nil && names.Spelling(stored) == names.Spelling(name), err
}

func (b *batch) sameBytes(first *chain.Entry, ref chain.BlobRef, data []byte) (bool, error) {
	return b.sameContent(first, ref, &content{present: len(data) > 0, data: data}, "")
}

func (b *batch) sameContent(first *chain.Entry, ref chain.BlobRef, p *content, name string) (bool, error) {
	if p.present == ref.IsZero() || p.digestOnly != ref.DigestOnly {
		return false, nil
	}
	if !p.present {
		return true, nil
	}
	// A retry may cite the same upload, or have uploaded the content again.
	known := p.upload != nil && *p.upload == ref.Claim
	if p.upload != nil && !known {
		_, err := b.openUpload(p)
		known = err != nil && b.shreddedAsRepeat(*p.upload, first.Seq)
		if err != nil && !known {
			return false, fmt.Errorf("%s_ref: %w", name, err)
		}
	}
	blob, err := b.State.Content(first, ref)
	p.Salt = blob.Salt
	if fault.IsErased(err) {
		return true, nil
	}
	return err == nil && (known || blob.Digest == p.digest()), err
}

// shreddedAsRepeat reports whether another retry, even a moment ago, had an upload shredded for repeating a fact.
func (b *batch) shreddedAsRepeat(upload chain.Claim, fact chain.Seq) bool {
	past := b.State.Past()
	ref, _, _ := past.Claimed(upload)
	by, shredded := past.ShreddedBy(ref.Number)
	if !shredded {
		return false
	}
	e, err := b.State.Entry(by)
	return err == nil && chain.Seq(e.Record.GetExpiry().GetDuplicateOf()) == fact
}

func permanentDifference(a, b *chain.Fact) (field string) {
	switch {
	case a.Type != b.Type:
		return "type"
	case a.MediaType != b.MediaType:
		return "media_type"
	case a.EngineCommit != b.EngineCommit:
		return "engine_commit"
	case !sameTime(a.ValidFrom, b.ValidFrom) || !sameTime(a.ValidTo, b.ValidTo):
		return "valid times"
	case !slices.Equal(a.DerivedFrom, b.DerivedFrom) || a.Supersedes != b.Supersedes:
		return "links"
	case !slices.Equal(a.Labels, b.Labels):
		return "labels"
	}
	return ""
}

func sameTime(a, b *time.Time) bool { return a == b || a != nil && b != nil && a.Equal(*b) }
