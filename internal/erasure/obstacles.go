package erasure

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/state"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// Remains is a ledger as an erasure would leave it. It decides which shared blobs are still needed.
type Remains struct {
	Past *state.Past
	// Going has the entries that the erasure takes whole, ascending.
	Going []chain.Seq
	// released has, for each fact that it erases partly, the shared blobs which that fact then no longer needs.
	released map[chain.Seq][]chain.BlobNumber
}

// RemainsOf returns what an erasure would leave of the ledger. Its entries must be ascending.
func RemainsOf(ledger *state.State, erasure *entryv1.Erasure) (Remains, error) {
	r := Remains{Past: ledger.Past()}
	for _, erased := range erasure.GetEntries() {
		seq := chain.Seq(erased.GetSeq())
		if !erased.GetPartly() {
			r.Going = append(r.Going, seq)
			continue
		}
		e, err := ledger.Entry(seq)
		if err != nil {
			return r, err
		}
		var taken []chain.BlobNumber
		for _, id := range erased.GetBlobs() {
			taken = append(taken, chain.BlobNumber(id.GetNumber()))
		}
		r.Trim(e, taken)
	}
	return r, nil
}

// Trim notes that the erasure takes some parts of a fact, and returns the shared blobs which the fact then no longer needs.
func (r *Remains) Trim(e *chain.Entry, parts []chain.BlobNumber) (released []chain.BlobRef) {
	if r.released == nil {
		r.released = map[chain.Seq][]chain.BlobNumber{}
	}
	footprint := e.Footprint()
	gone := func(part chain.BlobNumber) bool { return slices.Contains(parts, part) }
	for ref := range e.Blobs() {
		if ref.Sharing != chain.Own && !footprint.Needs(ref.Number, gone) {
			r.released[e.Seq] = append(r.released[e.Seq], ref.Number)
			released = append(released, ref)
		}
	}
	return released
}

// Stays reports whether an entry is neither wholly erased nor going.
func (r Remains) Stays(seq chain.Seq) bool {
	_, goes := slices.BinarySearch(r.Going, seq)
	return !goes && !r.Past.IsErased(seq)
}

// needs reports whether a fact that cites a blob stays, and has not let go of that blob with a part.
func (r Remains) needs(seq chain.Seq, blob chain.BlobNumber) bool {
	if _, goes := slices.BinarySearch(r.Going, seq); goes || slices.Contains(r.released[seq], blob) {
		return false
	}
	for range r.Past.Needing(slices.Values([]chain.Seq{seq}), blob) {
		return true
	}
	return false
}

// Citing yields the facts that stay and still need a blob. One that has a name as its subject and its actor comes twice.
func (r Remains) Citing(ref chain.BlobRef) iter.Seq[chain.Seq] {
	return func(yield func(chain.Seq) bool) {
		for seq := range r.Past.Citing(ref) {
			if r.needs(seq, ref.Number) && !yield(seq) {
				return
			}
		}
	}
}

// Keeper returns a fact that stays and still needs a blob, or 0 if the blob goes as uncited.
func (r Remains) Keeper(ref chain.BlobRef) chain.Seq {
	// The newest nearly always stays, and finding it alone searches one file of the index.
	if seq, ok := r.Past.LastAbout(ref.Number); ok && r.needs(seq, ref.Number) {
		return seq
	}
	for seq := range r.Citing(ref) {
		return seq
	}
	return 0
}

// Obstacles returns the holds and rules, oldest first, for which the chain would refuse an erasure that
// was planned in another history. at is the time that it would be recorded at, in nanoseconds since 1970.
func Obstacles(ctx context.Context, ledger *state.State, erasure *entryv1.Erasure, at int64) ([]*chain.Entry, error) {
	remains, err := RemainsOf(ledger, erasure)
	if err != nil {
		return nil, err
	}
	// Unlike a plan, the chain knows nothing of blobs that may hold the same name.
	protection := &protection{state: ledger, past: remains.Past, now: at}
	found := map[chain.Seq]*chain.Entry{}
	add := func(obstacles []*chain.Entry) {
		for _, e := range obstacles {
			found[e.Seq] = e
		}
	}
	var touched []chain.Seq
	for _, erased := range erasure.GetEntries() {
		touched = append(touched, chain.Seq(erased.GetSeq()))
	}
	for _, blob := range slices.Concat(erasure.GetUncited(), erasure.GetNamed()) {
		ref := chain.RefFromProto(blob)
		add(protection.holdsOn(ref))
		touched = slices.AppendSeq(touched, remains.Citing(ref))
	}
	slices.Sort(touched)
	for e, err := range ledger.EntriesAt(ctx, slices.Values(slices.Compact(touched))) {
		if err != nil {
			return nil, err
		}
		add(protection.blockers(e))
	}
	bySeq := func(a, b *chain.Entry) int { return cmp.Compare(a.Seq, b.Seq) }
	return slices.SortedFunc(maps.Values(found), bySeq), remains.Past.Err()
}
