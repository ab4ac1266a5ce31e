package server_test

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/datadir"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/server"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func TestAppendsGoOnPastAStalledSnapshotAndSubscriber(t *testing.T) {
	store, stalled, resumed := t.TempDir(), make(chan struct{}), make(chan struct{})
	stall, resume := sync.OnceFunc(func() { close(stalled) }), sync.OnceFunc(func() { close(resumed) })
	defer resume()
	d := servertest.Start(t, func(o *server.Options) {
		o.Config.Tenants = map[string]config.Tenant{datadir.DefaultTenant: {Snapshots: config.Snapshots{Store: store}}}
		o.Disk.Intercept = func(op durable.Op, do func() error) error {
			if op.Action == durable.Write && strings.HasPrefix(op.Path, filepath.Join(store, "data")) {
				stall()
				<-resumed
			}
			return do()
		}
	})
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	client, fact := d.Ledger(), ledgertest.Fact("s", string(randomBytes(4<<10)))
	fact.Labels = map[string]string{}
	for i := range 4 {
		fact.Labels[fmt.Sprint("label-", i)] = strings.Repeat("x", 250)
	}
	batch := batchOf(slices.Repeat([]*lacunav1.NewFact{fact}, 1000)...)
	sure(client.Append(ctx, batch))

	slow := lacunav1.NewLedgerServiceClient(d.Conn(d.AdminToken, grpc.WithStaticStreamWindowSize(64<<10)))
	subscription := sure(slow.Subscribe(ctx, &lacunav1.SubscribeRequest{Payloads: true, Filter: &lacunav1.Filter{Stream: "s"}}))
	waitUntil(t, "the subscriber has stalled", func() bool { return gaugeOf(t, d, "unsent_bytes") != "0" })
	snapshot := sure(d.Admin().CreateSnapshot(ctx, new(lacunav1.CreateSnapshotRequest)))
	select {
	case <-stalled:
	case <-ctx.Done():
		t.Fatal("the snapshot wrote nothing")
	}

	// More than may wait in the journal, so the database has to take it.
	const batches = 8
	for range batches {
		sure(client.Append(ctx, batch))
	}
	waitUntil(t, "all is applied", func() bool { return gaugeOf(t, d, `applier_lag_entries{tenant="default"}`) == "0" })

	resume()
	sure(pagesOf(snapshot, nil))
	for heard := 0; heard < (batches+1)*len(batch.Facts); {
		heard += len(sure(subscription.Recv()).GetEntries())
	}
}
