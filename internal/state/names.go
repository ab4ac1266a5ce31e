package state

import (
	"context"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/index"
	"github.com/lacuna-ledger/lacuna/internal/terms"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// namingKinds are the records that cite names.
var namingKinds = []chain.Kind{chain.KindHold, chain.KindExtension, chain.KindConsumer}

// LoadNames opens the shared blobs, and notes the names that the chain cites and
// that did not open. So a lost pack or location never makes a person unknown.
func (s *State) LoadNames() error {
	opened := roaring64.New()
	for _, number := range s.blobs.LoadShared() {
		opened.Add(uint64(number))
	}
	past := s.Past()
	unread := map[chain.BlobNumber]chain.BlobRef{}
	missing := func(number chain.BlobNumber) bool {
		_, known := unread[number]
		return !known && !opened.Contains(uint64(number))
	}
	s.index.Terms(func(term index.Term) {
		tag, n := terms.Split(term)
		number := chain.BlobNumber(n)
		if (tag == terms.Subject || tag == terms.Cites) && missing(number) {
			unread[number] = chain.BlobRef{BlobID: chain.BlobID{Number: number}, Sharing: chain.SharedName}
		}
		if tag == terms.InStream && missing(number) {
			unread[number] = chain.BlobRef{BlobID: chain.BlobID{Number: number}, Sharing: chain.SharedStream}
		}
	})
	for hold, err := range s.RecordsOf(context.Background(), namingKinds, 0, s.Size()) {
		if err != nil {
			return err
		}
		for _, name := range chain.CitedNames(hold.Record) {
			if missing(name.Number) {
				unread[name.Number] = name
			}
		}
	}
	for number, ref := range unread {
		if past.Shredded(number) {
			if s.isStripped(past, number) {
				s.names.stripped = append(s.names.stripped, number)
			}
			continue
		}
		ref = s.citedRef(ref)
		if ref.Sharing == chain.SharedName {
			s.names.unread = append(s.names.unread, ref)
		}
		if ref.Sharing == chain.SharedStream {
			s.names.unreadStreams = append(s.names.unreadStreams, ref)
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
	for seq := range past.Needing(past.About(name), name) {
		by, _ := past.ShreddedBy(name)
		if trim, trimmed := past.FirstTrim(seq); trimmed && trim <= by {
			continue // she lost her part, which was under another of her names, or she is also the actor
		}
		e, err := s.Entry(by)
		return err != nil || e.Record.GetErasure().GetTarget() != entryv1.Target_TARGET_BLOB
	}
	return false
}

// citedRef returns a shared blob as the facts cite it. If none can be read, it returns what is known of it.
func (s *State) citedRef(known chain.BlobRef) chain.BlobRef {
	for seq := range s.Past().Citing(known) {
		e, err := s.Entry(seq)
		if err != nil {
			continue
		}
		for ref := range e.Blobs() {
			if ref.Number == known.Number {
				return ref
			}
		}
	}
	return known
}

// Shared returns a live shared blob whose content has a digest.
func (s *State) Shared(sharing chain.Sharing, digest chain.Digest) (blobstore.Sealed, bool) {
	return s.blobs.Lookup(sharing, digest)
}

// UnreadNames returns the live names, of people and of streams, that did not open at start.
func (s *State) UnreadNames() []chain.BlobRef {
	past := s.Past()
	return slices.DeleteFunc(slices.Concat(s.names.unread, s.names.unreadStreams), func(ref chain.BlobRef) bool { return past.Shredded(ref.Number) })
}
