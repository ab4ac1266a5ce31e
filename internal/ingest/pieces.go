package ingest

import (
	"bytes"
	"slices"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/personal"
)

// pieces are what is stored of a payload with personal fields.
type pieces struct {
	remainder []byte
	parts     [][]byte
	// remainderSalt is set once the remainder is sealed, or has been compared with a stored one.
	remainderSalt chain.Salt
}

// cut takes the personal fields out of the payload, and gives the entry a part for each subject who has any.
func (d *draft) cut() (err error) {
	given := d.fact.GetPersonal()
	if len(given) == 0 {
		return nil
	}
	owners := make([]int, len(given))
	for i, field := range given {
		owners[i] = slices.Index(d.subjects, field.GetSubject())
	}
	withParts := slices.Compact(slices.Sorted(slices.Values(owners)))
	fields := make([]personal.Field, len(given))
	for i, field := range given {
		fields[i] = personal.Field{Pointer: field.GetPointer(), Part: slices.Index(withParts, owners[i])}
	}
	for _, subject := range withParts {
		d.entry.Fact.Parts = append(d.entry.Fact.Parts, chain.PersonalPart{Subject: subject})
	}
	d.pieces = new(pieces)
	d.pieces.remainder, d.pieces.parts, err = personal.Cut(d.fact.GetPayload(), fields)
	return err
}

// sealPieces seals the remainder and each part, and returns what stands for the whole.
func (b *batch) sealPieces(d *draft) (blobstore.Sealed, error) {
	f := &d.entry.Fact
	whole, err := b.sealOwn(d, d.pieces.remainder, chain.DigestOf(d.pieces.remainder))
	if err != nil {
		return whole, err
	}
	f.Remainder = whole.Ref.Claim
	salts := append(make([]chain.Salt, 0, 4), whole.Salt)
	for i, values := range d.pieces.parts {
		part, err := b.sealOwn(d, values, chain.DigestOf(values))
		if err != nil {
			return whole, err
		}
		f.Parts[i].Blob = part.Ref
		salts = append(salts, part.Salt)
	}
	*d.pieces = pieces{remainderSalt: whole.Salt}
	whole.Salt = chain.WholeSalt(salts)
	whole.Digest = d.contents[payloadContent].digest()
	whole.Ref.Claim = whole.Salt.Claim(whole.Digest)
	return whole, nil
}

// sameCut reports whether a fact, whose payload is that of the first with its id, has the same personal fields.
func (b *batch) sameCut(d *draft, first *chain.Entry) (bool, error) {
	sameSubject := func(a, b chain.PersonalPart) bool { return a.Subject == b.Subject }
	if !slices.EqualFunc(d.entry.Fact.Parts, first.Fact.Parts, sameSubject) {
		return false, nil
	}
	if d.pieces == nil {
		return true, nil
	}
	remainder, err := b.State.Content(first, first.Fact.StoredPayload())
	d.pieces.remainderSalt = remainder.Salt
	return err == nil && bytes.Equal(remainder.Data, d.pieces.remainder), err
}
