package cli

import (
	"testing"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func TestCheckTakesAReceiptAsTheAPIGivesIt(t *testing.T) {
	t.Parallel()
	u := typist{t, servertest.Start(t)}
	const payload = `{"amount":120,"name":"Ada Byron"}`
	fact := ledgertest.Fact("loan", payload)
	fact.View = []byte("the view")
	fact.Personal = []*lacunav1.PersonalField{{Subject: "Ada Byron", Pointer: "/name"}}
	request := &lacunav1.AppendRequest{Facts: []*lacunav1.NewFact{ledgertest.Fact("loan", "other"), fact}, Proofs: true}
	both, err := u.daemon.Ledger().Append(t.Context(), request)
	if err != nil {
		t.Fatal(err)
	}
	one := &lacunav1.AppendResponse{Receipts: both.GetReceipts()[1:]}
	proof := u.saves(u.runs(0, "", "prove 2"))
	originals := []string{"--key", u.key(), "--payload", u.saves(payload), "--view", u.saves("the view"), "--personal", "Ada=/name"}

	for _, form := range []protojson.MarshalOptions{{}, {UseProtoNames: true, EmitUnpopulated: true, Multiline: true}} {
		for _, text := range []string{form.Format(both), form.Format(one), form.Format(one.GetReceipts()[0])} {
			u.says("is the view, byte for byte", 0, "", "check", append(originals, proof, "--receipt", u.saves(text))...)
		}
		for _, text := range []string{form.Format(one), form.Format(one.GetReceipts()[0])} {
			u.says("The remainder was cut from", 0, "", "check", append(originals, u.saves(text))...)
		}
		u.says("holds 2 receipts", cmdline.ExitUsage, "", "check", append(originals, u.saves(form.Format(both)))...)
		other := u.saves(form.Format(both.GetReceipts()[0]))
		u.says("no receipt of seq 2", cmdline.ExitFindings, "", "check", append(originals, proof, "--receipt", other)...)
	}
	for _, text := range []string{"", "{}", `{"code":7,"message":"denied"}`, `{"seq":"2","hash":"?"}`} {
		u.says("not a receipt", cmdline.ExitFailure, "", "check", append(originals, proof, "--receipt", u.saves(text))...)
	}
}
