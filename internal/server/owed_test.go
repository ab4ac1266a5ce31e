package server_test

import (
	"net/http"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func TestTheMetricsFollowWhatIsOwed(t *testing.T) {
	d := servertest.Start(t)
	officer := lacunav1.NewComplianceServiceClient(d.Conn(d.AdminToken))
	want := func(owed, free string) {
		t.Helper()
		wantText(t, httpAs(t, d, "").want(http.StatusOK, "GET", "/metrics", "").body,
			`lacuna_owed{tenant="default"} `+owed+"\n", `lacuna_owed_free{tenant="default"} `+free+"\n", `lacuna_owed_unsure{tenant="default"} 0`)
	}
	erase := func(req *lacunav1.ErasureRequest) uint64 {
		return sure(officer.ErasePayload(t.Context(), &lacunav1.ErasePayloadRequest{Erasure: req})).GetErasure().GetSeq()
	}
	sure(d.Ledger().Append(t.Context(), batchOf(ledgertest.Fact("held", "x", "Eve"), ledgertest.Fact("s", "x", "Eve"))))
	hold := sure(officer.PlaceHold(t.Context(), &lacunav1.PlaceHoldRequest{Stream: "held", Reason: "in court"})).GetHold().GetSeq()
	first := erase(&lacunav1.ErasureRequest{Subject: "Eve", SkipHeld: true, Reason: "case 7"})
	want("2", "0") // the fact, and her name

	sure(officer.ReleaseHold(t.Context(), &lacunav1.ReleaseHoldRequest{Hold: hold, Reason: "settled"}))
	want("2", "2")
	erase(&lacunav1.ErasureRequest{Rest: first})
	want("0", "0")
}
