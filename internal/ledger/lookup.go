package ledger

import (
	"context"
	"fmt"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/index"
)

// loadNames opens the shared blobs, and notes the names that the chain cites and
// that did not open. So a lost pack or location never makes a person unknown.
func (l *Ledger) loadNames() error {
	opened := l.blobs.LoadShared()
	past := l.Past()
	unread := map[chain.BlobNumber]chain.BlobRef{}
	missing := func(number chain.BlobNumber) bool {
		_, known := unread[number]
		_, open := slices.BinarySearch(opened, number)
		return !known && !open
	}
	l.index.Terms(func(term index.Term) {
		tag, n := numberOf(term)
		if number := chain.BlobNumber(n); (tag == tagSubject || tag == tagCites) && missing(number) {
			unread[number] = chain.BlobRef{}
		}
	})
	for hold, err := range l.Records(context.Background(), chain.KindHold, 0) {
		if err != nil {
			return err
		}
		if name := chain.RefFromProto(hold.Record.GetHold().GetSubject()); !name.IsZero() && missing(name.Number) {
			unread[name.Number] = name
		}
	}
	for number, ref := range unread {
		if past.Shredded(number) {
			continue
		}
		if ref.IsZero() {
			ref = l.citedRef(number)
		}
		if ref.Sharing == chain.SharedName {
			l.names.unread = append(l.names.unread, ref)
		}
	}
	if len(l.names.unread) > 0 {
		l.options.Log.Error("names do not open; run `lacuna verify --deep`", "count", len(l.names.unread))
	}
	return nil
}

// citedRef returns a shared blob as the facts cite it. If all of those are damaged, it takes it for a name with no claim.
func (l *Ledger) citedRef(number chain.BlobNumber) chain.BlobRef {
	unknown := chain.BlobRef{BlobID: chain.BlobID{Number: number}, Sharing: chain.SharedName}
	for seq := range l.Past().Citing(unknown) {
		e, err := l.Entry(seq)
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

// unreadNames returns the live names that did not open at start.
func (l *Ledger) unreadNames() []chain.BlobRef {
	past := l.Past()
	return slices.DeleteFunc(slices.Clone(l.names.unread), func(ref chain.BlobRef) bool { return past.Shredded(ref.Number) })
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
}

// FindName looks a subject or an actor up. It recognises a name whose sealed
// bytes are lost by its claim, for as long as the secret is sound.
func (l *Ledger) FindName(name string) (found FoundName) {
	digest := chain.DigestOf([]byte(name))
	for _, blob := range l.blobs.LookupAll(chain.SharedName, digest) {
		found.Blobs = append(found.Blobs, blob.Ref)
	}
	past := l.Past()
	for _, ref := range l.names.unread {
		holds, known := l.blobs.Holds(ref, digest)
		if known && !holds || past.Shredded(ref.Number) {
			continue
		}
		if known {
			found.Blobs = append(found.Blobs, ref)
			continue
		}
		for seq := range past.retained(past.Citing(ref)) {
			found.Unread = append(found.Unread, UnreadName{ref.Number, seq})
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
	return fmt.Errorf("more facts may have this name, since a name that fact %d cites is %w (names that cannot be read: %d); "+
		"`lacuna verify --deep` lists the facts, which can be restored, or erased with --fact", n.Unread[0].Fact, ErrDamaged, len(n.Unread))
}

// AmbiguousNames returns the blobs that may hold the same name as another. A ledger that was never damaged has none.
func (l *Ledger) AmbiguousNames() map[chain.BlobNumber]bool {
	ambiguous := map[chain.BlobNumber]bool{}
	for _, ref := range l.names.unread {
		ambiguous[ref.Number] = true
	}
	for _, number := range l.blobs.Twins() {
		ambiguous[number] = true
	}
	return ambiguous
}

// MayBeSameName reports whether two live blobs hold the same name, or it cannot be told.
func (l *Ledger) MayBeSameName(a, b chain.BlobRef) bool {
	blob, err := l.blobs.Get(a)
	if err != nil {
		a, b = b, a
		blob, err = l.blobs.Get(a)
	}
	if err != nil {
		return true
	}
	holds, known := l.blobs.Holds(b, blob.Digest)
	return holds || !known
}
