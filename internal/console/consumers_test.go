package console_test

import (
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func TestTheCertificateSaysWhichConsumersHaveConfirmed(t *testing.T) {
	d := servertest.Start(t)
	consumers := lacunav1.NewConsumerServiceClient(d.Conn(d.AdminToken))
	for _, name := range []string{"billing", "mail"} {
		if _, err := consumers.CreateConsumer(t.Context(), &lacunav1.CreateConsumerRequest{Name: name}); err != nil {
			t.Fatal(err)
		}
	}
	record(t, d, loan("loan/1", "ada"))
	b := signIn(t, d, d.AdminToken)
	b.confirm(b.plan("subject", "ada")).says("billing: NOT confirmed", "mail: NOT confirmed")
	if _, err := consumers.Acknowledge(t.Context(), &lacunav1.AcknowledgeRequest{Name: "billing", Seq: 4}); err != nil {
		t.Fatal(err)
	}
	b.get("/console/erasures/4").says("billing: confirmed, by its own statement", "mail: NOT confirmed")
	b.get("/console/entries/1").says("The consumer billing was created")
}
