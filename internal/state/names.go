package state

import (
	"context"
	"fmt"
	"slices"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/index"
	"github.com/lacuna-ledger/lacuna/internal/terms"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// LoadNames opens the shared blobs, and notes the names that the chain cites and
// that did not open. So a lost pack or location never makes a person unknown.
func (s *State) LoadNames() error {
	opened := s.blobs.LoadShared()
	past := s.Past()
	unread := map[chain.BlobNumber]chain.BlobRef{}
	missing := func(number chain.BlobNumber) bool {
		_, known := unread[number]
		_, open := slices.BinarySearch(opened, number)
		return !known && !open
	}
	s.index.Terms(func(term index.Term) {
		tag, n := terms.Split(term)
		number := chain.BlobNumber(n)
		if (tag == terms.Subject || tag == terms.Cites) && missing(number) {
			unread[number] = chain.BlobRef{}
		}
	})
	for hold, err := range s.Records(context.Background(), chain.KindHold, 0) {
		if err != nil {
			return err
		}
		if name := chain.RefFromProto(hold.Record.GetHold().GetSubject()); !name.IsZero() && missing(name.Number) {
			unread[name.Number] = name
		}
	}
	for number, ref := range unread {
		if past.Shredded(number) {
			if s.isStripped(past, number) {
				s.names.stripped = append(s.names.stripped, number)
			}
			continue
		}
		if ref.IsZero() {
			ref = s.citedRef(number)
		}
		if ref.Sharing == chain.SharedName {
			s.names.unread = append(s.names.unread, ref)
		}
	}
	return nil
}

// isStripped reports whether a shredded name is the subject of a retained fact, and nobody asked for that.
// A ledger restored from an older snapshot erases a name without knowing the later facts
// about it, and a restore of a later snapshot brings those back without their name.
func (s *State) isStripped(past *Past, name chain.BlobNumber) bool {
	if len(s.lineage) == 1 {
		return false
	}
	for range past.Retained(past.About(name)) {
		by, _ := past.ShreddedBy(name)
		e, err := s.Entry(by)
		return err != nil || e.Record.GetErasure().GetTarget() != entryv1.Target_TARGET_BLOB
	}
	return false
}

// citedRef returns a shared blob as the facts cite it. If all of those are damaged, it takes it for a name with no claim.
func (s *State) citedRef(number chain.BlobNumber) chain.BlobRef {
	unknown := chain.BlobRef{BlobID: chain.BlobID{Number: number}, Sharing: chain.SharedName}
	for seq := range s.Past().Citing(unknown) {
		e, err := s.Entry(seq)
		if err != nil {
			continue
		}
		for ref := range e.Blobs() {
			if ref.Number == number {
				return ref
			}
		}
	}
	return unknown
}

// Shared returns a live shared blob whose content has a digest.
func (s *State) Shared(sharing chain.Sharing, digest chain.Digest) (blobstore.Sealed, bool) {
	return s.blobs.Lookup(sharing, digest)
}

// UnreadNames returns the live names that did not open at start.
func (s *State) UnreadNames() []chain.BlobRef {
	past := s.Past()
	return slices.DeleteFunc(slices.Clone(s.names.unread), func(ref chain.BlobRef) bool { return past.Shredded(ref.Number) })
}

// FoundName is what the ledger has of one name.
type FoundName struct {
	// Blobs hold the name. There are several if one could not be read when a fact brought it again.
	Blobs []chain.BlobRef
	// Unread are the names of retained facts that may be this one, or any other.
	Unread []UnreadName
}

// UnreadName is a name whose secret is damaged, and a retained fact that cites it.
type UnreadName struct {
	Number chain.BlobNumber
	Fact   chain.Seq
	// Stripped says that the secret is not damaged, but was erased where the fact was not known.
	Stripped bool
}

// FindName looks a subject or an actor up. It recognises a name whose sealed
// bytes are lost by its claim, for as long as the secret is sound.
func (s *State) FindName(name string) (found FoundName) {
	digest := chain.DigestOf([]byte(name))
	for _, blob := range s.blobs.LookupAll(chain.SharedName, digest) {
		found.Blobs = append(found.Blobs, blob.Ref)
	}
	past := s.Past()
	for _, ref := range s.names.unread {
		holds, known := s.blobs.Holds(ref, digest)
		if known && !holds || past.Shredded(ref.Number) {
			continue
		}
		if known {
			found.Blobs = append(found.Blobs, ref)
			continue
		}
		for seq := range past.Retained(past.Citing(ref)) {
			found.Unread = append(found.Unread, UnreadName{Number: ref.Number, Fact: seq})
			break
		}
	}
	for _, number := range s.names.stripped {
		for seq := range past.Retained(past.About(number)) {
			found.Unread = append(found.Unread, UnreadName{Number: number, Fact: seq, Stripped: true})
			break
		}
	}
	return found
}

// Numbers returns the numbers of the name's blobs, and is never nil.
func (n FoundName) Numbers() []chain.BlobNumber {
	numbers := make([]chain.BlobNumber, len(n.Blobs))
	for i, ref := range n.Blobs {
		numbers[i] = ref.Number
	}
	return numbers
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

// AmbiguousNames returns the blobs that may hold the same name as another. A ledger that was never damaged has none.
func (s *State) AmbiguousNames() map[chain.BlobNumber]bool {
	ambiguous := map[chain.BlobNumber]bool{}
	for _, ref := range s.names.unread {
		ambiguous[ref.Number] = true
	}
	for _, number := range s.blobs.Twins() {
		ambiguous[number] = true
	}
	return ambiguous
}

// MayBeSameName reports whether two live blobs hold the same name, or it cannot be told.
func (s *State) MayBeSameName(a, b chain.BlobRef) bool {
	blob, err := s.blobs.Get(a)
	if err != nil {
		a, b = b, a
		blob, err = s.blobs.Get(a)
	}
	if err != nil {
		return true
	}
	holds, known := s.blobs.Holds(b, blob.Digest)
	return holds || !known
}
