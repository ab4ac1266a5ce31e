package export_test

import (
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
)

const twoParts = `{"amount":900,"his":73519,"hers":"diver"}`

func TestAnErasedPartMakesAFactNoLongerHers(t *testing.T) {
	l := ledgertest.New(t)
	seq := ledgertest.Append(t, l, fact("s", twoParts, bob, "/his", zoe, "/hers"))[0]
	ledgertest.ErasePart(t, l, seq, 0)
	if got := run(t, l, &request{Subject: bob}); got.Entries != nil {
		t.Errorf("his export has %v", got)
	}
	for _, req := range []*request{{Subject: zoe}, {Stream: "s"}} {
		got := run(t, l, req)
		lacks(t, got, "Bob", "73519")
		if string(got.GetEntries()[0].GetRemainder().GetData()) != `{"amount":900,"his":null,"hers":"diver"}` || got.Shared != nil {
			t.Errorf("%v gives %v", req, got)
		}
	}
}

func TestAnErasedPartOfAThirdRevealsNobodyElses(t *testing.T) {
	l := ledgertest.New(t)
	seq := ledgertest.Append(t, l, fact("s", twoParts, "Cy Young", "/amount", bob, "/his", zoe, "/hers"))[0]
	ledgertest.ErasePart(t, l, seq, 0)
	got := run(t, l, &request{Subject: zoe})
	lacks(t, got, "Bob", "73519")
	if string(got.GetEntries()[0].GetRemainder().GetData()) != `{"amount":null,"his":null,"hers":"diver"}` {
		t.Errorf("got %v", got)
	}
}

func TestDamageNeverWidensAnExportNorPassesUnsaid(t *testing.T) {
	o := ledgertest.Options(t)
	l, err := ledger.Open(o)
	if err != nil {
		t.Fatal(err)
	}
	e, err := l.Entry(ledgertest.Append(t, l, fact("s", twoParts, bob, "/his", zoe, "/hers"))[0])
	if err != nil {
		t.Fatal(err)
	}
	ledgertest.Close(t, l)
	for blob, want := range map[chain.BlobNumber]string{
		e.Fact.Parts[0].Blob.Number: `{"hers":"diver"}`, e.Fact.Parts[1].Blob.Number: "", e.Fact.Payload.Number: "",
	} {
		ledgertest.WithDamagedSecret(t, o, blob, func(l *ledger.Ledger) {
			got := run(t, l, &request{Subject: zoe})
			lacks(t, got, "Bob", "73519")
			remainder := got.GetEntries()[0].GetRemainder()
			if string(remainder.GetData()) != want || remainder.GetDamaged() != (want == "") || got.SetApart == nil {
				t.Errorf("with blob %d damaged: got %v", blob, got)
			}
		})
	}
}
