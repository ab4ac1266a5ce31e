package server_test

import (
	"fmt"
	"net/http"
	"sync"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/server"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func (n *neighbours) limitHeavy(limits config.TenantLimits) {
	n.Options.Config.Tenants = map[string]config.Tenant{"heavy": {Limits: limits}}
	n.Restart()
}

func TestATenantKeepsToItsShareOfCallsAndUploads(t *testing.T) {
	t.Parallel()
	n := startNeighbours(t, func(l *config.Limits) { l.Calls, l.Uploads = 40, 4 })
	n.limitHeavy(config.TenantLimits{Share: new(0.25)})
	heavy, light := n.client(n.heavyToken), n.client(n.lightToken)
	refused := make(chan error, 2)
	for range 2 {
		upload := sure(heavy.Upload(t.Context()))
		go func() { refused <- upload.RecvMsg(new(lacunav1.UploadResponse)) }()
	}
	wantOverload(t, <-refused, "limits.share of limits.uploads")
	waitUntil(t, "one upload is left", func() bool { return gaugeOf(t, n.Daemon, "calls_open") == "1" })
	subscribe := func(client lacunav1.LedgerServiceClient) error {
		_, err := sure(client.Subscribe(t.Context(), new(lacunav1.SubscribeRequest))).Recv()
		return err
	}
	for range 9 {
		succeed(t, subscribe(heavy))
	}
	wantOverload(t, subscribe(heavy), "limits.share of limits.calls")
	for range 20 {
		succeed(t, subscribe(light))
	}
}

func TestATenantWithAShareLeavesTheCommonRoomToOthers(t *testing.T) {
	t.Parallel()
	// The common room is 12 MiB, and no batch here fits a tenant's own 3 MiB.
	n := startNeighbours(t, func(l *config.Limits) { l.InFlightMiB = 36 })
	n.limitHeavy(config.TenantLimits{Share: new(0.4)})
	resume := n.stopHeavyDisk(t)
	var callers sync.WaitGroup
	send := func() {
		batch, client := batchOfSize(3500<<10), n.client(n.heavyToken)
		callers.Go(func() {
			if _, err := client.Append(t.Context(), batch); err != nil {
				t.Error(err)
			}
		})
	}
	send()
	<-n.stuck
	send()
	waitUntil(t, "the second batch waits", func() bool { return bytesIn(t, n.Daemon, "arriving_bytes") > 3_500_000 })
	_, err := n.client(n.lightToken).Append(patiently(t), batchOfSize(7<<20))
	succeed(t, err)
	resume()
	callers.Wait()
}

func startWithQuota(t *testing.T) *servertest.Daemon {
	return servertest.Start(t, func(o *server.Options) {
		o.Config.Tenants = map[string]config.Tenant{"default": {Limits: config.TenantLimits{Disk: 8 << 20}}}
	})
}

func TestAQuotaRefusesOnlyNewContentUntilAnErasureMakesRoom(t *testing.T) {
	t.Parallel()
	d := startWithQuota(t)
	d.CreateTenant("other")
	admin := httpAs(t, d, d.AdminToken)
	first := ledgertest.Fact("kept", "x")
	first.Id = "first"
	receipt := sure(d.Ledger().Append(t.Context(), batchOf(first))).GetReceipts()[0]
	client := d.Ledger()
	var refusal error
	waitUntil(t, "the quota is spent", func() bool {
		_, refusal = client.Append(t.Context(), batchOfSize(500<<10))
		return refusal != nil
	})
	wantRefusal(t, refusal, codes.ResourceExhausted, lacunav1.ReasonDiskFull)
	wantText(t, refusal.Error(), "limits.disk is 8.0 MiB")

	// A stop gives the journal's room back, so the quota is lowered by more than that.
	d.Options.Config.Tenants = map[string]config.Tenant{"default": {Limits: config.TenantLimits{Disk: 2 << 20}}}
	d.Restart()
	client = d.Ledger()
	_, err := client.Append(t.Context(), batchOf(ledgertest.Fact("new", "x")))
	wantRefusal(t, err, codes.ResourceExhausted, lacunav1.ReasonDiskFull)
	admin.want(http.StatusInsufficientStorage, "POST", "blobs", "x")
	awaitTroubles(admin, "over_quota")
	admin.want(http.StatusOK, "GET", "/readyz", "")
	if again := sure(client.Append(t.Context(), batchOf(first))).GetReceipts()[0]; again.GetSeq() != receipt.GetSeq() {
		t.Errorf("a retry got %v", again)
	}
	sure(client.Get(t.Context(), &lacunav1.GetRequest{Seq: receipt.GetSeq(), Payload: true}))
	sure(client.Append(t.Context(), &lacunav1.AppendRequest{Tenant: "other", Facts: batchOfSize(1 << 20).GetFacts()}))

	erasure := &lacunav1.ErasureRequest{Stream: "s", Reason: "room"}
	sure(lacunav1.NewComplianceServiceClient(d.Conn(d.AdminToken)).ErasePayload(t.Context(), &lacunav1.ErasePayloadRequest{Erasure: erasure}))
	awaitTroubles(admin)
	sure(client.Append(t.Context(), batchOf(ledgertest.Fact("new", "x"))))
}

func TestAnUploadEndsWhereTheQuotaDoes(t *testing.T) {
	t.Parallel()
	d := startWithQuota(t)
	upload := sure(d.Ledger().Upload(patiently(t)))
	waitUntil(t, "the upload is ended", func() bool { return upload.Send(&lacunav1.UploadRequest{Data: randomBytes(512 << 10)}) != nil })
	_, err := upload.CloseAndRecv()
	wantRefusal(t, err, codes.ResourceExhausted, lacunav1.ReasonDiskFull)
	client := d.Ledger()
	waitUntil(t, "its room is given back", func() bool {
		_, err := client.Append(t.Context(), batchOf(ledgertest.Fact("s", "x")))
		return err == nil
	})
	wantText(t, httpAs(t, d, "").do("GET", "/metrics", "").body, fmt.Sprintf(`lacuna_tenant_disk_quota_bytes{tenant="default"} %g`, float64(8<<20)))
}
