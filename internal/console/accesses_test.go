package console_test

import (
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func TestPagesAreInTheAccessLogUnderTheirVisitor(t *testing.T) {
	t.Parallel()
	d := servertest.Start(t)
	if _, err := d.Ledger().Append(t.Context(), &lacunav1.AppendRequest{Facts: []*lacunav1.NewFact{ledgertest.Fact("s", "hers", "ada")}}); err != nil {
		t.Fatal(err)
	}
	signInAs(t, d, lacunav1.Role_ROLE_READER).get("/console/entries/1")
	signInAs(t, d, lacunav1.Role_ROLE_AUDITOR).crawl()
	readers := map[string]bool{}
	list := lacunav1.NewAccessServiceClient(d.Conn(d.AdminToken)).ListAccesses
	for page, err := range lacunav1.Responses(t.Context(), list, &lacunav1.ListAccessesRequest{Fact: 1}) {
		if err != nil {
			t.Fatal(err)
		}
		for _, line := range page.GetAccesses() {
			readers[line.GetPrincipal().GetName()] = true
		}
	}
	if len(readers) != 1 || !readers["token-1"] {
		t.Errorf("the fact was given to %v, and only the reader saw it", readers)
	}
}

func TestASearchOrAHoldIsNotLoggedAsAReadOfFacts(t *testing.T) {
	t.Parallel()
	d := servertest.Start(t)
	record(t, d, loan("loan/1", "Ada Byron"))
	b := signInAs(t, d, compliance)
	b.post("/console/search", "kind", "subject", "text", "byron").says("Ada Byron")
	b.post("/console/holds", "kind", "subject", "text", "Ada Byron", "reason", "dispute").says("is in place")
	b.get("/console/entries/1/readers").says("No read is on record")
}
