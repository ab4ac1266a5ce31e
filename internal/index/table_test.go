package index

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
)

func TestATableThatIsSortedInPartsKeepsEveryPosting(t *testing.T) {
	x, err := Open(durable.Disk{}, t.TempDir(), chain.LedgerID{}, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer x.Close()
	// One term has more postings than a part holds.
	const entries, common = 2*tableSize + 1000, Term(1 << 63)
	random := rand.New(rand.NewPCG(1, 2))
	var postings []Posting
	for seq := range chain.Seq(entries) {
		postings = append(postings, Posting{common, seq}, Posting{Term(random.Uint64()), seq})
	}
	x.Add(postings, entries)
	x.Freeze(true)
	if wrote, err := x.Persist(); !wrote || err != nil {
		t.Fatal(wrote, err)
	}
	all := Span{To: entries}
	if seqs := slices.Collect(x.Each(common, all, false)); len(seqs) != entries || !slices.IsSorted(seqs) {
		t.Errorf("the common term has %d of %d entries, or they are out of order", len(seqs), entries)
	}
	for _, p := range postings {
		if p.Term == common {
			continue
		}
		if seq, ok := x.Last(p.Term, all); !ok || seq != p.Seq {
			t.Fatalf("%v is found at %d, %v", p, seq, ok)
		}
	}
}
