package ingest

import (
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/names"
)

// CheckPermanent refuses an id, type or label that would keep the name of one of the fact's subjects for ever.
func CheckPermanent(f *chain.Fact, subjects []string) error {
	var room [chain.MaxTextSize]byte
	for i, subject := range subjects {
		name := names.AppendWords(room[:0], subject)
		var field string
		switch {
		case name.IsShort():
			continue
		case name.In(f.ID) && !spellsByChance(f.ID, name):
			field = "id"
		case name.In(f.Type):
			field = "type"
		case slices.ContainsFunc(f.Labels, func(l chain.Label) bool { return name.In(l.Key) || name.In(l.Value) }):
			field = "labels"
		default:
			continue
		}
		return fault.Invalid(field, fmt.Sprintf("holds the name of the fact's subject %d, but this field is permanent and can never be erased; "+
			"keep the name to the subjects, the stream and the payload", i+1))
	}
	return nil
}

// spellsByChance reports whether an id is a UUID, and the name only some of its digits.
func spellsByChance(id string, name names.Words) bool {
	const digits = 32
	return len(name) < digits && uuid.Validate(id) == nil
}
