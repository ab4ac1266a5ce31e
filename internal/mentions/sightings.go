package mentions

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/search"
	"github.com/lacuna-ledger/lacuna/internal/state"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const (
	// maxSightings bounds a search for values to 16 MiB. It breaks off there, and says so.
	maxSightings = 1 << 20
	// maxRemembered bounds what it remembers of shared blobs.
	maxRemembered = 1 << 12
)

var errTooMany = errors.New("too many facts hold a value")

// A sighting is a value in a fact, outside the person's own parts.
type sighting struct {
	seq    chain.Seq
	place  uint16
	inHers bool
}

// addStretch takes what a search for the values has found. It returns the entries that could not be searched, and the seq that it came to.
func (v *Values) addStretch(ctx context.Context, ledger *state.State, stretch search.Stretch) (unsearched []chain.Seq, reached chain.Seq) {
	unsearched = stretch.Damaged
	for _, seq := range stretch.Facts() {
		err := v.addFact(ctx, ledger, seq)
		if errors.Is(err, fault.ErrDamaged) {
			unsearched = append(unsearched, seq)
		} else if err != nil {
			return unsearched, seq
		}
	}
	return unsearched, stretch.Next
}

// addFact reads again a fact that holds some value, to learn which and where.
func (v *Values) addFact(ctx context.Context, ledger *state.State, seq chain.Seq) error {
	e, err := ledger.Entry(seq)
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	inHers := slices.ContainsFunc(e.Fact.Subjects, v.isHers)
	if inHers && !e.Fact.HasParts() {
		return nil // it goes whole, or is owed
	}
	places, err := v.placesIn(ledger, e, inHers)
	for _, place := range places {
		if !inHers {
			v.all[place].elsewhere++
		}
		if !v.tells(place, inHers) {
			continue
		}
		if len(v.sightings) == maxSightings {
			return errTooMany
		}
		v.sightings = append(v.sightings, sighting{seq: seq, place: uint16(place), inHers: inHers})
	}
	return err
}

// placesIn returns the values that a fact holds outside her parts, and notes who else has them in theirs.
func (v *Values) placesIn(ledger *state.State, e *chain.Entry, inHers bool) (places []int, failure error) {
	f := &e.Fact
	look := func(ref chain.BlobRef) []int {
		found, err := v.placesInBlob(ledger, e, ref)
		if !fault.IsErased(err) {
			failure = cmp.Or(failure, err)
		}
		places = append(places, found...)
		return found
	}
	look(f.StoredPayload())
	for _, part := range f.Parts {
		if owner := f.Subjects[part.Subject]; !v.isHers(owner) {
			v.addOwner(owner.Number, look(part.Blob))
		}
	}
	// Her own facts lose their context with her parts.
	if !inHers {
		look(f.View)
		look(f.Projection)
		for _, name := range append(slices.Clip(f.Subjects), f.Actor) {
			if !v.isHers(name) {
				look(name)
			}
		}
	}
	slices.Sort(places)
	return slices.Compact(places), failure
}

func (v *Values) addOwner(owner chain.BlobNumber, places []int) {
	for _, place := range places {
		value := &v.all[place]
		if len(value.owners) < sharedFrom && !slices.Contains(value.owners, owner) {
			value.owners = append(value.owners, owner)
		}
	}
}

func (v *Values) placesInBlob(ledger *state.State, e *chain.Entry, ref chain.BlobRef) ([]int, error) {
	if ref.IsZero() || ref.DigestOnly {
		return nil, nil
	}
	if places, known := v.shared[ref.Number]; known {
		if err := ledger.CheckRetained(e, ref); err != nil {
			return nil, err
		}
		return places, nil
	}
	blob, err := ledger.Content(e, ref)
	if err != nil {
		return nil, err
	}
	places, err := v.placesInContent(ledger, e, ref, blob)
	if err == nil && ref.Sharing == chain.SharedContent {
		if len(v.shared) == maxRemembered {
			clear(v.shared)
		}
		v.shared[ref.Number] = places
	}
	return places, err
}

func (v *Values) placesInContent(ledger *state.State, e *chain.Entry, ref chain.BlobRef, blob blobstore.Blob) ([]int, error) {
	if !blob.Large {
		return v.set.Which(blob.Data), nil
	}
	r, err := ledger.Reader(e, ref, blob)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return v.set.WhichInStream(r)
}

// Holding calls visit with each fact that stays and holds a value which means her there, oldest first.
// It returns those values with how many of the facts hold each, the largest first.
func (v *Values) Holding(stays func(chain.Seq) bool, visit func(chain.Seq)) []*lacunav1.Total {
	totals := map[uint16]*lacunav1.Total{}
	var last chain.Seq
	for _, s := range v.sightings {
		if !v.tells(int(s.place), s.inHers) || !stays(s.seq) {
			continue
		}
		if totals[s.place] == nil {
			totals[s.place] = &lacunav1.Total{Name: v.all[s.place].text}
		}
		totals[s.place].Facts++
		if s.seq != last {
			visit(s.seq)
		}
		last = s.seq
	}
	largest := slices.SortedFunc(maps.Values(totals), func(a, b *lacunav1.Total) int {
		return cmp.Or(cmp.Compare(b.GetFacts(), a.GetFacts()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return largest[:min(len(largest), lacunav1.MaxListed)]
}
