package server_test

import (
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// requireApproval restarts a daemon with that setting, and returns the token of a second principal.
func requireApproval(d *servertest.Daemon, expiry time.Duration) string {
	settings := d.Options.Config.Tenants["default"]
	settings.RequireApproval = true
	settings.ApprovalExpiry = config.Duration(expiry)
	d.Options.Config.Tenants = map[string]config.Tenant{"default": settings}
	d.Restart()
	return d.Token(lacunav1.Role_ROLE_COMPLIANCE)
}

func appendAbout(t *testing.T, d *servertest.Daemon, subjects ...string) {
	for _, subject := range subjects {
		fact := &lacunav1.NewFact{Stream: "s", Type: "t", Payload: []byte("x"), Subjects: []string{subject}}
		sure(d.Ledger().Append(t.Context(), &lacunav1.AppendRequest{Facts: []*lacunav1.NewFact{fact}}))
	}
}

func askToErase(t *testing.T, d *servertest.Daemon, subject string) *lacunav1.Waiting {
	req := &lacunav1.ErasePayloadRequest{Erasure: &lacunav1.ErasureRequest{Subject: subject, Reason: "case 7"}}
	return sure(lacunav1.NewComplianceServiceClient(d.Conn(d.AdminToken)).ErasePayload(t.Context(), req)).GetWaiting()
}

// awaitShredding returns once the daemon has shredded the words of a request.
func awaitShredding(t *testing.T, d *servertest.Daemon, request uint64) {
	t.Helper()
	entries := d.Ledger()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if sure(entries.Get(t.Context(), &lacunav1.GetRequest{Seq: request})).GetEntry().GetErased() != nil {
			return
		}
	}
	t.Fatalf("request %d keeps its words", request)
}

func TestRequestsAreDecidedOverHTTP(t *testing.T) {
	const root = "/api/v1/tenants/default"
	d := servertest.Start(t)
	second := httpAs(t, d, requireApproval(d, 0))
	first := httpAs(t, d, d.AdminToken)
	appendAbout(t, d, "Ada", "Bob")
	first.want(http.StatusOK, "POST", root+"/erasures", `{"erasure": {"subject": "Ada", "reason": "case 7"}}`)
	first.want(http.StatusOK, "POST", root+"/erasures", `{"erasure": {"subject": "Bob", "reason": "case 8"}}`)
	if status := sure(d.Admin().GetStatus(t.Context(), new(lacunav1.GetStatusRequest))); status.GetWaitingRequests() != 2 || status.GetErased() != 0 {
		t.Fatalf("while both wait: %v", status)
	}
	second.want(http.StatusOK, "GET", root+"/approvals?after=4", "")
	second.want(http.StatusOK, "GET", root+"/approvals/4", "")
	first.want(http.StatusBadRequest, "POST", root+"/approvals/4/approve", "{}")
	second.want(http.StatusOK, "POST", root+"/approvals/4/approve", "{}")
	second.want(http.StatusOK, "POST", root+"/approvals/5/reject", `{"reason": "no"}`)
	second.want(http.StatusNotFound, "POST", root+"/approvals/2/approve", "{}")
	if status := sure(d.Admin().GetStatus(t.Context(), new(lacunav1.GetStatusRequest))); status.GetWaitingRequests() != 0 || status.GetErased() != 1 {
		t.Errorf("after both were decided: %v", status)
	}
}

func TestTheDaemonExpiresARequestAlsoOnceApprovalIsTurnedOff(t *testing.T) {
	d := servertest.Start(t)
	var ahead atomic.Int64
	d.Options.Now = func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }
	requireApproval(d, time.Hour)
	appendAbout(t, d, "Ada")
	request := askToErase(t, d, "Ada").GetRequest()
	d.Options.Config.Tenants = nil
	d.Restart()
	ahead.Store(int64(time.Hour))
	awaitShredding(t, d, request)
	if e := sure(d.Ledger().Get(t.Context(), &lacunav1.GetRequest{Seq: request + 1})).GetEntry(); !e.GetRecord().GetRejection().GetExpired() {
		t.Errorf("after the request comes %v", e)
	}
}

func TestARestoreKeepsDecisionsAndApprovesNothingUnseen(t *testing.T) {
	b := servertest.StartBackedUp(t)
	d := b.Daemon
	second := requireApproval(d, 0)
	appendAbout(t, d, "Ada", "Bob", "Cy", "Di")
	approved := askToErase(t, d, "Ada").GetRequest()
	rejected := askToErase(t, d, "Bob").GetRequest()
	undecided := askToErase(t, d, "Cy")
	b.TakeSnapshot()
	lost := askToErase(t, d, "Di")
	desk := lacunav1.NewApprovalServiceClient(d.Conn(second))
	sure(desk.Approve(t.Context(), &lacunav1.ApproveRequest{Request: approved}))
	sure(desk.Reject(t.Context(), &lacunav1.RejectRequest{Request: rejected, Reason: "no"}))

	b.LoseAndRestore()
	desk = lacunav1.NewApprovalServiceClient(d.Conn(second))
	awaitShredding(t, d, approved)
	awaitShredding(t, d, rejected)
	if listed := sure(desk.ListApprovals(t.Context(), new(lacunav1.ListApprovalsRequest))).GetRequests(); len(listed) != 1 ||
		listed[0].GetErasure().GetSubject() != "Cy" {
		t.Errorf("after the restore wait %v", listed)
	}
	for waiting, want := range map[*lacunav1.Waiting]codes.Code{undecided: codes.Aborted, lost: codes.FailedPrecondition} {
		_, err := desk.Approve(t.Context(), &lacunav1.ApproveRequest{Request: waiting.GetRequest(), Origin: waiting.GetOrigin()})
		if status.Code(err) != want {
			t.Errorf("approving request %d: got %v, want %v", waiting.GetRequest(), err, want)
		}
	}
	if erased := sure(d.Admin().GetStatus(t.Context(), new(lacunav1.GetStatusRequest))).GetErased(); erased != 1 {
		t.Errorf("%d facts are erased", erased)
	}
}
