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
	b.confirm(b.plan("subject", "ada")).says("billing has not confirmed yet", "mail has not confirmed yet")
	b.get("/console/").says("2 consumers have yet to confirm")
	b.get("/console/erasures?only=unconfirmed").says("Not confirmed by billing")
	if _, err := consumers.Acknowledge(t.Context(), &lacunav1.AcknowledgeRequest{Name: "billing", Seq: 4}); err != nil {
		t.Fatal(err)
	}
	b.get("/console/erasures/4").says("billing said on", "mail has not confirmed yet")
	signInAs(t, d, auditor).get("/console/system").says("All confirmed", "1 not confirmed", "The oldest is #4").lacks("Remove")
	b.post("/console/consumers/remove", "name", "mail").says("Reason", "required")
	b.post("/console/consumers/remove", "name", "mail", "reason", "retired").says("It leaves 1 erasure unconfirmed")
	b.get("/console/erasures/4").says("mail was removed on").lacks("Still open")
	b.get("/console/entries/1").says("The consumer billing was created")
}

func TestTheStateOfTheKeysIsShownWithoutTheirHome(t *testing.T) {
	d := servertest.Start(t)
	record(t, d, loan("loan/1", "ada"))
	b := signInAs(t, d, compliance)
	b.get("/console/system").says("Kept with the files", "None yet", "Within 1 hour of the next erasure")
	certificate := b.confirm(b.plan("subject", "ada")).says("has not changed its keys since")
	b.get("/console/system").says("for 1 erasure")
	rotated, err := d.Admin().RotateKeys(t.Context(), new(lacunav1.RotateKeysRequest))
	if err != nil {
		t.Fatal(err)
	}
	home := rotated.GetStatus().GetRoot()
	b.get("/console/system").lacks("None yet", "for 1 erasure", home)
	b.get(certificate.path).says("keeps its root key with its files")
	signIn(t, d, d.AdminToken).get("/console/system").says(home)
}
