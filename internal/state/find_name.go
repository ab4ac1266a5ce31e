package state

import (
	"fmt"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/names"
)

// FoundName is what the ledger has of one name.
type FoundName struct {
	// Blobs hold the name, in any of the forms that have its spelling.
	Blobs []chain.BlobRef
	// OtherCases are the names that differ from it only in letter case.
	OtherCases []OpenedName
	// Unread are the names of retained facts that may be this one, or any other.
	Unread []UnreadName
}

// OpenedName is a name's blob, and its text as it was sent.
type OpenedName struct {
	chain.BlobRef
	Text string
}

// UnreadName is a name that does not open, and a retained fact that cites it.
type UnreadName struct {
	Number chain.BlobNumber
	Fact   chain.Seq
	// Stripped says that it is not damaged, but was erased where the fact was not known.
	Stripped bool
}

// FindName looks a subject or an actor up by her spelling. It recognises a name whose sealed bytes are
// lost by its claim, if the secret is sound and the name was sent just so. Any other may be another form of it.
func (s *State) FindName(name string) (found FoundName) {
	past := s.Past()
	spelling := names.Spelling(name)
	unread := s.names.unread
	for _, number := range s.blobs.Namesakes(name) {
		ref, text, err := s.blobs.OpenName(number)
		switch {
		case err != nil:
			known := chain.BlobRef{BlobID: chain.BlobID{Number: number}, Sharing: chain.SharedName}
			unread = append(slices.Clip(unread), s.citedRef(known))
		case names.Spelling(text) == spelling:
			found.Blobs = append(found.Blobs, ref)
		case names.Folded(text) == names.Folded(name):
			found.OtherCases = append(found.OtherCases, OpenedName{ref, text})
		}
	}
	for _, ref := range unread {
		if s.Past().Shredded(ref.Number) {
			continue
		}
		if s.hasText(ref, name) || s.hasText(ref, spelling) {
			found.Blobs = append(found.Blobs, ref)
			continue
		}
		for seq := range past.Needing(past.Citing(ref), ref.Number) {
			found.Unread = append(found.Unread, UnreadName{Number: ref.Number, Fact: seq})
			break
		}
	}
	for _, number := range s.names.stripped {
		for seq := range past.Needing(past.About(number), number) {
			found.Unread = append(found.Unread, UnreadName{Number: number, Fact: seq, Stripped: true})
			break
		}
	}
	return found
}

// hasText reports whether a blob is known by its claim to hold a text.
func (s *State) hasText(ref chain.BlobRef, text string) bool {
	holds, _ := s.blobs.Holds(ref, chain.DigestOf([]byte(text)))
	return holds
}

// Numbers returns the numbers of the name's blobs, and is never nil.
func (n FoundName) Numbers() []chain.BlobNumber {
	numbers := make([]chain.BlobNumber, len(n.Blobs))
	for i, ref := range n.Blobs {
		numbers[i] = ref.Number
	}
	return numbers
}

// InAnyCase returns the name's blobs, and those of its other cases.
func (n FoundName) InAnyCase() []chain.BlobRef {
	all := slices.Clone(n.Blobs)
	for _, other := range n.OtherCases {
		all = append(all, other.BlobRef)
	}
	return all
}

// OtherSpellings returns the spellings of the other cases, each once.
func (n FoundName) OtherSpellings() (spellings []string) {
	for _, other := range n.OtherCases {
		spellings = append(spellings, names.Spelling(other.Text))
	}
	slices.Sort(spellings)
	return slices.Compact(spellings)
}

// Doubt returns an error that matches ErrDamaged if the name may have more blobs than were found.
func (n FoundName) Doubt() error {
	if len(n.Unread) == 0 {
		return nil
	}
	if n.Unread[0].Stripped {
		return fmt.Errorf("more facts may have this name, since fact %d is %w: its subject's name was erased after a restore of an older snapshot, "+
			"which lacked the fact (names that cannot be read: %d); it can be erased with --fact", n.Unread[0].Fact, fault.ErrDamaged, len(n.Unread))
	}
	return fmt.Errorf("more facts may have this name, since a name that fact %d cites is %w (names that cannot be read: %d); "+
		"`lacuna verify --deep` lists the facts, which can be restored, or erased with --fact", n.Unread[0].Fact, fault.ErrDamaged, len(n.Unread))
}

// HoldsOnNamesakes returns the holds that list a name in any spelling or letter case, oldest first.
func (s *State) HoldsOnNamesakes(name string) (holds []chain.Seq) {
	if !s.standing.HoldsAnyName() {
		return nil
	}
	for _, number := range s.blobs.Namesakes(name) {
		for _, hold := range s.standing.HoldsOn(number) {
			holds = append(holds, hold.Seq)
		}
	}
	slices.Sort(holds)
	return slices.Compact(holds)
}

// AmbiguousNames returns the names of people that do not open, and so may be another form of any other.
func (s *State) AmbiguousNames() map[chain.BlobNumber]bool {
	ambiguous := map[chain.BlobNumber]bool{}
	for _, ref := range s.names.unread {
		ambiguous[ref.Number] = true
	}
	return ambiguous
}

// MayBeSameName reports whether two live blobs hold the same name in any spelling or case, or it cannot be told.
func (s *State) MayBeSameName(a, b chain.BlobRef) bool {
	first, firstErr := s.blobs.Get(a)
	second, secondErr := s.blobs.Get(b)
	return firstErr != nil || secondErr != nil || names.Folded(string(first.Data)) == names.Folded(string(second.Data))
}
