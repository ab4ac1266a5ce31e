package export

import (
	"fmt"
	"strings"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/query"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func TestAPageLacksWhatWasErasedAfterItWasRendered(t *testing.T) {
	for _, erased := range [][]int{{0}, {1}, {0, 1}} {
		l := ledgertest.New(t)
		f := ledgertest.Fact("s", `{"hers":"diver","his":"plumber","third":"baker"}`)
		f.Personal = []*lacunav1.PersonalField{{Subject: "Ida", Pointer: "/hers"}, {Subject: "Bob", Pointer: "/his"}, {Subject: "Cyd", Pointer: "/third"}}
		seq := ledgertest.Append(t, l, f)[0]
		ledgertest.ErasePart(t, l, seq, 2)
		target, err := findTarget(l.State, &lacunav1.ExportFactsRequest{Subject: "Ida"})
		if err != nil {
			t.Fatal(err)
		}
		rendered, err := l.Get(seq, query.Include{Payload: true})
		if err != nil {
			t.Fatal(err)
		}
		for _, part := range erased {
			ledgertest.ErasePart(t, l, seq, part)
		}
		page := &lacunav1.ExportFactsResponse{Entries: []*lacunav1.Entry{rendered}}
		if err := newPerson(l.State, target).cutDown(t.Context(), page); err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(page); strings.Contains(got, "plumber") || strings.Contains(got, "diver") == (erased[0] == 0) {
			t.Errorf("with the parts %v erased meanwhile: got %s", erased, got)
		}
	}
}
