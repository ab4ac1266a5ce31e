// Package recurrence decides whether erasing a person's part of a payload is enough, or what stays would still tell of her.
package recurrence

import (
	"errors"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/search"
	"github.com/lacuna-ledger/lacuna/internal/state"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// None is the answer if the parts can go alone.
const None = lacunav1.WholeBecause_WHOLE_BECAUSE_UNSPECIFIED

// A Person has the names that must not stay in a payload. It belongs to one goroutine.
type Person struct{ name *search.Text }

// Of returns the person who has some names.
func Of(names []string) Person {
	var texts []*search.Text
	for _, name := range names {
		if isDistinct(name) {
			texts = append(texts, search.Name(name))
		}
	}
	return Person{search.Any(texts...)}
}

// IsNamedIn reports whether content holds one of her names as whole words. The zero Person has none.
func (p Person) IsNamedIn(content []byte) bool { return p.name != nil && p.name.WordIn(content) }

// Outside looks in the remainder and the other retained parts of a fact for her names, and for the values of her
// parts that could identify her. It returns why the fact must go whole, or None. The context goes with any part.
func (p Person) Outside(ledger *state.State, e *chain.Entry, hers []chain.BlobNumber) (lacunav1.WholeBecause, error) {
	pieces, err := ledger.Pieces(e)
	if err != nil {
		return unread(err)
	}
	// Joining all the pieces first shows that they fit, and so that hers are JSON.
	if _, _, err := pieces.Join(); err != nil {
		return unread(err)
	}
	var values []*search.Text
	for i, part := range e.Fact.Parts {
		if !slices.Contains(hers, part.Blob.Number) || pieces.Parts[i].Data == nil {
			continue
		}
		texts, err := Identifying(pieces.Parts[i].Data)
		if err != nil {
			return unread(err)
		}
		for _, text := range texts {
			values = append(values, search.Name(text))
		}
		pieces.Parts[i].Data = nil
	}
	left, _, err := pieces.Join()
	switch {
	case err != nil:
		return unread(err)
	case p.IsNamedIn(left):
		return lacunav1.WholeBecause_WHOLE_BECAUSE_NAME_RECURS, nil
	case len(values) > 0 && search.Any(values...).WordIn(left):
		return lacunav1.WholeBecause_WHOLE_BECAUSE_VALUE_RECURS, nil
	}
	return None, nil
}

// unread says what the failure to read a piece means.
func unread(err error) (lacunav1.WholeBecause, error) {
	if errors.Is(err, fault.ErrDamaged) {
		return lacunav1.WholeBecause_WHOLE_BECAUSE_DAMAGED, nil
	}
	if fault.IsErased(err) {
		return None, nil // a later erasure took the fact, which makes the plan stale
	}
	return None, err
}
