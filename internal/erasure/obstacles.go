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
	// Going has the entries that the erasure takes, ascending.
	Going []chain.Seq
}

// Stays reports whether an entry is neither erased nor going.
func (r Remains) Stays(seq chain.Seq) bool {
	_, goes := slices.BinarySearch(r.Going, seq)
	return !goes && !r.Past.IsErased(seq)
}

// Citing yields the facts that cite a blob and stay. One that has a name as its subject and its actor comes twice.
func (r Remains) Citing(ref chain.BlobRef) iter.Seq[chain.Seq] {
	return func(yield func(chain.Seq) bool) {
		for seq := range r.Past.Citing(ref) {
			if r.Stays(seq) && !yield(seq) {
				return
			}
		}
	}
}

// Keeper returns a fact that cites a blob and stays, or 0 if the blob goes as uncited.
func (r Remains) Keeper(ref chain.BlobRef) chain.Seq {
	// The newest nearly always stays, and finding it alone searches one file of the index.
	if seq, ok := r.Past.LastAbout(ref.Number); ok && r.Stays(seq) {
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
	remains := Remains{Past: ledger.Past()}
	// Unlike a plan, the chain knows nothing of blobs that may hold the same name.
	protection := &protection{state: ledger, past: remains.Past, now: at}
	found := map[chain.Seq]*chain.Entry{}
	add := func(obstacles []*chain.Entry) {
		for _, e := range obstacles {
			found[e.Seq] = e
		}
	}
	for _, erased := range erasure.GetEntries() {
		remains.Going = append(remains.Going, chain.Seq(erased.GetSeq()))
	}
	touched := slices.Clone(remains.Going)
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
