package restore

import (
	"testing"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func TestPiecesThatOpenAndGiveAnotherPayloadAreAFinding(t *testing.T) {
	l := ledgertest.New(t)
	fact := ledgertest.Fact("loan", `{"borrower":"born 1980"}`)
	fact.Personal = []*lacunav1.PersonalField{{Subject: "Ada", Pointer: "/borrower"}}
	e, err := l.Entry(ledgertest.Append(t, l, fact)[0])
	if err != nil {
		t.Fatal(err)
	}
	var copies []blobstore.Copy
	for ref := range e.Blobs() {
		b := blobstore.Copy{Ref: ref}
		l.Blobs().ExportSecrets(b.Secret[:], ref.Number)
		b.Envelope, _, err = l.Blobs().NewExporter().Append(nil, ref.Number)
		if err != nil {
			t.Fatal(err)
		}
		copies = append(copies, b)
	}
	cited := make([]citation, len(copies))
	cited[0].cut = &e.Fact
	for want := range uint64(2) {
		r := &reading{report: func(chain.Finding) {}}
		if err := newBlobCheck(r).checkWholes(t.Context(), copies, cited); err != nil || r.findings != want {
			t.Errorf("%d findings, want %d: %v", r.findings, want, err)
		}
		e.Fact.Payload.Claim[0]++
	}
}
