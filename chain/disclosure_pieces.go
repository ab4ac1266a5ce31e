package chain

import (
	"errors"
	"slices"
)

var errPiecesDisclosed = errors.New("the disclosed pieces of the payload are not what the entry claims")

// Joined returns the payload that the disclosed pieces of a fact give, with `null` for each value of a part that
// is not disclosed. It is nil if the remainder is not disclosed. [Disclosure.Check] holds the pieces to their claims.
func (d *Disclosure) Joined(f *Fact) (payload []byte, gaps []Gap, _ error) {
	if d == nil || d.Remainder == nil {
		return nil, nil, nil
	}
	parts := make([][]byte, len(f.Parts))
	for i := range parts {
		if part := at(d.PersonalParts, i); part != nil {
			parts[i] = append([]byte{}, part.Content...) // an empty part must not pass for one that is left out
		}
	}
	return Join(d.Remainder.Content, parts)
}

// checkPieces checks that pieces which match their claims fit together, and give the whole if all are there.
func (d *Disclosure) checkPieces(f *Fact) error {
	pieces := []*Opened{d.Remainder}
	for i := range f.Parts {
		pieces = append(pieces, at(d.PersonalParts, i))
	}
	var salts []Salt
	for _, piece := range pieces {
		if piece != nil {
			salts = append(salts, Salt(piece.Salt))
		}
	}
	if len(salts) == 0 {
		return nil
	}
	payload, _, err := d.Joined(f)
	byDigest := slices.ContainsFunc(pieces, func(piece *Opened) bool { return piece != nil && len(piece.Digest) > 0 })
	switch {
	case err != nil || byDigest:
		return errPiecesDisclosed
	case len(salts) < len(pieces) && d.Payload != nil:
		// Whoever has the whole has every piece, and could only leave one out to hide that they disagree.
		return errPiecesDisclosed
	case len(salts) == len(pieces) && WholeSalt(salts).Claim(DigestOf(payload)) != f.Payload.Claim:
		return errPiecesDisclosed
	}
	return nil
}

// at returns the zero value past the end of a list.
func at[T any](list []T, i int) (item T) {
	if i < len(list) {
		return list[i]
	}
	return item
}
