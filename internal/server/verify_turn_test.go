package server_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/server"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func TestAClientThatStallsInAVerificationGivesWay(t *testing.T) {
	t.Parallel()
	d := servertest.Start(t, func(o *server.Options) { o.Config.Limits.SlowClient = config.Duration(time.Second) })
	d.Damaged = true
	// Each fact becomes a finding, and together they are more than gRPC takes for a client that does not read.
	const batches, facts = 8, 1000
	for range batches {
		sure(d.Ledger().Append(t.Context(), batchOf(slices.Repeat([]*lacunav1.NewFact{ledgertest.Fact("s", "x")}, facts)...)))
	}
	d.Stop()
	for _, path := range sure(filepath.Glob(filepath.Join(d.Dir.TenantDir("default"), "blobs", "*.pack"))) {
		pack := sure(os.ReadFile(path))
		clear(pack[min(len(pack), 1<<10):])
		succeed(t, os.WriteFile(path, pack, 0o600))
	}
	d.Restart()

	slow := lacunav1.NewAuditServiceClient(d.Conn(d.AdminToken, grpc.WithStaticStreamWindowSize(64<<10)))
	stalled := sure(slow.VerifyDeep(t.Context(), new(lacunav1.VerifyDeepRequest)))
	sure(stalled.Header()) // it has the turn
	next := lacunav1.NewAuditServiceClient(d.Conn(d.AdminToken))
	if _, err := pagesOf(next.VerifyDeep(patiently(t), new(lacunav1.VerifyDeepRequest))); err != nil {
		t.Fatalf("the next verification: %v", err)
	}
	_, err := pagesOf(stalled, nil)
	wantOverload(t, err, "limits.slow_client")
}
