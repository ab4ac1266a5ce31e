package erasure

import (
	"iter"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/committed"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/state"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func TestClearedSpansHideNoRetainedFactAndCoverTheErased(t *testing.T) {
	const count = 16 * minCleared
	l := ledgertest.Open(t, ledgertest.Options(t))
	x := Start(l.State, l.Writer, Options{})
	defer x.Close()
	facts := make([]*lacunav1.NewFact, count)
	for i := range facts {
		facts[i] = ledgertest.Fact("s", "x")
	}
	seqs, factType := ledgertest.Append(t, l, facts...), facts[0].GetType()
	erase := func(seqs []chain.Seq) {
		req := &lacunav1.ErasureRequest{Reason: "case 7"}
		for _, seq := range seqs {
			req.Facts = append(req.Facts, uint64(seq))
		}
		if _, err := x.Erase(t.Context(), ledgertest.Tester, req, ""); err != nil {
			t.Fatal(err)
		}
	}
	first := func(limit int, scan iter.Seq2[*committed.Stored, error]) (seqs []chain.Seq) {
		for s, err := range scan {
			if err != nil {
				t.Fatal(err)
			}
			if seqs = append(seqs, s.Seq); len(seqs) == limit {
				break
			}
		}
		return seqs
	}
	compare := func(limit int, before chain.Seq) {
		got := first(limit, x.cleared.retained(t.Context(), l.State, factType, before))
		if want := first(limit, l.Scan(t.Context(), state.Selection{To: before, Types: []string{factType}, Retained: true})); !slices.Equal(got, want) {
			t.Fatalf("before %d, with spans %v: got %v, want %v", before, x.cleared.of(factType), got, want)
		}
	}

	held := seqs[count/2]
	seqs = slices.Delete(seqs, count/2, count/2+1)
	random := rand.New(rand.NewPCG(1, 2))
	for range 12 {
		erase(seqs[random.IntN(count-3*minCleared):][:1+random.IntN(2*minCleared)])
		for range 6 {
			compare(1+random.IntN(count), chain.Seq(random.IntN(int(l.Size()))))
		}
	}
	erase(seqs)
	compare(count, l.Size())
	compare(count, held/2)
	compare(1, l.Size())
	var covered chain.Seq
	for _, span := range x.cleared.of(factType) {
		covered += span.To - span.From
	}
	if covered != l.Size()-1 {
		t.Errorf("the spans %v leave out more than fact %d of %d entries", x.cleared.of(factType), held, l.Size())
	}
}
