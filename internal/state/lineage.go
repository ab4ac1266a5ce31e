package state

import (
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
)

// Era is the stretch of a chain that one key signs.
type Era struct {
	Key string `json:"key"`
	// First is the seq of the opening or the restoration that names the key.
	First     chain.Seq        `json:"first"`
	FirstBlob chain.BlobNumber `json:"first_blob"`
}

// Origin returns the first line of the era's checkpoints.
func (e Era) Origin() string { return chain.OriginOf(e.Key) }

// Lineage is the eras of a chain, oldest first.
type Lineage []Era

// After returns the lineage of a chain that goes on with an entry.
func (l Lineage) After(e *chain.Entry) Lineage {
	if opening := e.Record.GetOpening(); opening != nil {
		return Lineage{{Key: opening.GetKey(), FirstBlob: 1}}
	}
	if restoration := e.Record.GetRestoration(); restoration != nil {
		return append(l, Era{restoration.GetKey(), e.Seq, chain.BlobNumber(restoration.GetFirstBlob())})
	}
	return l
}

// Current returns the last era.
func (l Lineage) Current() Era { return l[len(l)-1] }

// At returns the era of an entry.
func (l Lineage) At(seq chain.Seq) Era {
	for _, era := range slices.Backward(l[1:]) {
		if era.First <= seq {
			return era
		}
	}
	return l[0]
}

// Reach returns where a key's era ends in a chain of that size, or 0 if it has no such era.
func (l Lineage) Reach(key string, size chain.Seq) chain.Seq {
	for _, era := range slices.Backward(l) {
		if era.Key == key {
			return size
		}
		size = min(size, era.First)
	}
	return 0
}

// Common returns how many of the first size entries another chain shares, or will.
func (l Lineage) Common(other Lineage, size chain.Seq) (common chain.Seq) {
	for _, era := range l {
		common = max(common, min(l.Reach(era.Key, size), other.Reach(era.Key, size)))
	}
	return common
}

// Lineage returns the ledger's eras, which must not be changed.
func (s *State) Lineage() Lineage { return s.lineage }

// Origin returns the first line of the ledger's checkpoints.
func (s *State) Origin() string { return s.lineage.Current().Origin() }

// Key returns the key that verifies the ledger's checkpoints.
func (s *State) Key() string { return s.lineage.Current().Key }
