package ledger

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/index"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// repeat reports whether the batch or the ledger has this very fact already.
func (b *batch) repeat(past *Past, d *draft, fact *lacunav1.NewFact) (bool, error) {
	if first, ok := b.ids[fact.GetId()]; ok {
		if index := b.drafts[first].index; !proto.Equal(b.call.Facts[index], fact) {
			return false, fmt.Errorf("id: %w: facts[%d] of this batch", ErrConflict, index)
		}
		if b.repeats == nil {
			b.repeats = map[int]int{}
		}
		b.repeats[d.index] = first
		return true, nil
	}
	d.idTerm = b.l.terms.text(tagID, fact.GetId())
	first, err := past.withID(fact.GetId(), d.idTerm)
	if first == nil || err != nil {
		return false, err
	}
	return true, b.repeatReceipt(past, d, fact, first)
}

// withID returns the fact that has an id, whose term is given, or nil.
func (p *Past) withID(id string, term index.Term) (*Stored, error) {
	for span := p.span; ; {
		seq, ok := p.l.index.Last(term, span)
		if !ok {
			return nil, nil
		}
		s, err := p.l.Stored(seq)
		if span.To = seq; err != nil || s.Fact.ID == id {
			return s, err
		}
	}
}

func (b *batch) repeatReceipt(past *Past, d *draft, fact *lacunav1.NewFact, first *Stored) error {
	field, err := b.difference(past, d, fact, first)
	// Asked last, so that an erasure that came meanwhile explains what was missing.
	marker, markerErr := b.l.Marker(first.Seq)
	if marker != nil && permanentDifference(&d.entry.Fact, &first.Fact) == "" {
		field, err = "", nil
		for i := range d.parts {
			d.parts[i].Salt = chain.Salt{}
		}
	}
	if err := errors.Join(err, markerErr); err != nil {
		return err
	}
	if field != "" {
		return fmt.Errorf("id: %w: that of seq %d differs in its %s", ErrConflict, first.Seq, field)
	}
	receipt := &lacunav1.Receipt{Duplicate: true, Erased: marker}
	again := draft{entry: first.Entry, hash: first.Hash, parts: d.parts}
	again.fillReceipt(receipt, timestamppb.New(first.Time()), new(arena))
	if b.earlier == nil {
		b.earlier = make([]*lacunav1.Receipt, len(b.call.Facts))
	}
	b.earlier[d.index] = receipt
	for i, ref := range contentRefs(&first.Fact) {
		if upload := d.parts[i].upload; upload != nil && *upload != ref.Claim {
			b.redundant = append(b.redundant, redundantUpload{*upload, first.Seq})
		}
	}
	return nil
}

// difference names a field in which a fact differs from the first with its id,
// and gives the draft that one's salts. What was shredded cannot differ.
func (b *batch) difference(past *Past, d *draft, fact *lacunav1.NewFact, first *Stored) (field string, _ error) {
	if field := permanentDifference(&d.entry.Fact, &first.Fact); field != "" {
		return field, nil
	}
	for i, ref := range contentRefs(&first.Fact) {
		p := &d.parts[i]
		if p.present == ref.IsZero() || p.digestOnly != ref.DigestOnly {
			return partNames[i], nil
		}
		// A retry may have uploaded the content again.
		if p.known = p.upload != nil && *p.upload == ref.Claim; p.upload != nil && !p.known {
			// If it is gone, that may be the work of another retry, even a moment ago.
			if _, err := p.resolve(past); err != nil {
				if p.known = b.l.Past().duplicated(*p.upload, first.Seq); !p.known {
					return "", fmt.Errorf("%s_ref: %w", partNames[i], err)
				}
			}
		}
		if same, err := b.samePart(first, *ref, p); !same {
			return partNames[i], err
		}
	}
	var subjects []string
	for _, subject := range fact.GetSubjects() {
		if !slices.Contains(subjects, subject) {
			subjects = append(subjects, subject)
		}
	}
	if len(subjects) != len(first.Fact.Subjects) {
		return "subjects", nil
	}
	for i, subject := range subjects {
		if same, err := b.sameBytes(first, first.Fact.Subjects[i], []byte(subject)); !same {
			return "subjects", err
		}
	}
	if same, err := b.sameBytes(first, first.Fact.Actor, []byte(fact.GetActor())); !same {
		return "actor", err
	}
	if same, err := b.sameBytes(first, first.Fact.Signature, signatureBlob(fact)); !same {
		return "signature", err
	}
	return "", nil
}

func (b *batch) sameBytes(first *Stored, ref chain.BlobRef, content []byte) (bool, error) {
	if ref.IsZero() || len(content) == 0 {
		return ref.IsZero() && len(content) == 0, nil
	}
	return b.samePart(first, ref, &part{content: content})
}

func (b *batch) samePart(first *Stored, ref chain.BlobRef, p *part) (bool, error) {
	if p.Salt = (chain.Salt{}); ref.IsZero() {
		return true, nil
	}
	blob, err := b.l.Content(&first.Entry, ref)
	if _, erased := errors.AsType[*ErasedError](err); erased {
		return true, nil
	} else if err != nil {
		return false, err
	}
	p.Salt = blob.Salt
	return p.known || blob.Digest == p.digest(), nil
}

func permanentDifference(a, b *chain.Fact) (field string) {
	switch {
	case a.Stream != b.Stream:
		return "stream"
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
