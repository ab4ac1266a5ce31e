package main

import (
	"context"
	"errors"
	"time"

	"github.com/lacuna-ledger/lacuna/internal/bench/postgres"
	"github.com/lacuna-ledger/lacuna/internal/bench/tlog"
	"github.com/lacuna-ledger/lacuna/internal/bench/workload"
)

// table and groupedTable are PostgreSQL's stores, and tileLog is Tessera's.
type (
	table struct {
		*postgres.Table
		feed *workload.Feed
	}
	groupedTable struct {
		*postgres.Grouped
		feed *workload.Feed
	}
	tileLog struct {
		*tlog.Log
		feed *workload.Feed
	}
)

func (t *tileLog) Bytes(context.Context) (int64, error) { return diskUse(t.Dir) }

// dropPeers gives back the peers' memory and disk space.
func (b *bench) dropPeers(ctx context.Context) error {
	b.server = nil
	b.table = nil
	b.log = nil
	return b.peers.close(ctx)
}

func (b *bench) tableFor(ctx context.Context, g ground, after *cleanups) (_ *table, err error) {
	if g == scratch {
		return b.newTable(ctx, after)
	}
	if g == big {
		return b.filledTable(ctx, b.bigFacts, after)
	}
	if b.table == nil {
		b.table, err = b.filledTable(ctx, b.facts, &b.peers)
	}
	return b.table, err
}

func (b *bench) filledTable(ctx context.Context, facts int, after *cleanups) (*table, error) {
	t, err := b.newTable(ctx, after)
	if err != nil {
		return nil, err
	}
	b.progress.Printf("preparing a table of %d facts", facts)
	if err := errors.Join(b.fill(ctx, t.feed, t.Appender, facts, b.fitting(largeBatches.size)), t.Vacuum(ctx), t.Settle(ctx)); err != nil {
		return nil, err
	}
	return t, nil
}

func (b *bench) startPostgres(ctx context.Context) error {
	if b.server != nil {
		return nil
	}
	o := postgres.Options{Bin: b.postgres, Dir: b.newPath("postgres")}
	if b.certificate != nil {
		o.Certificate = b.certificate.CertPEM
		o.Key = b.certificate.KeyPEM
	}
	server, err := postgres.Start(ctx, o)
	if err != nil {
		return err
	}
	b.server = server
	b.peers.add(func(context.Context) error { return server.Close() })
	b.progress.Printf("PostgreSQL %s", server.Version())
	return nil
}

func (b *bench) newTable(ctx context.Context, after *cleanups) (*table, error) {
	if err := b.startPostgres(ctx); err != nil {
		return nil, err
	}
	t, err := b.server.NewTable(ctx)
	if err != nil {
		return nil, err
	}
	after.add(func(ctx context.Context) error { return errors.Join(t.Verify(ctx), t.Close(ctx)) })
	return &table{t, b.source.Feed(0)}, nil
}

func (b *bench) newGroupedTable(ctx context.Context, after *cleanups) (*groupedTable, error) {
	if err := b.startPostgres(ctx); err != nil {
		return nil, err
	}
	t, err := b.server.NewGrouped(ctx)
	if err != nil {
		return nil, err
	}
	after.add(func(ctx context.Context) error { return errors.Join(t.Verify(ctx), t.Close(ctx)) })
	return &groupedTable{t, b.source.Feed(0)}, nil
}

func (b *bench) logFor(ctx context.Context, r *row, after *cleanups) (*tileLog, error) {
	if r.ground == scratch {
		return b.newLog(r.batching, after)
	}
	if b.log != nil {
		return b.log, nil
	}
	// A batch of whole bundles leaves no partial ones to count against Tessera's size.
	const wholeBundles = 4096
	t, err := b.newLog(tlog.Batching{Size: wholeBundles, Age: time.Second / 2}, &b.peers)
	if err != nil {
		return nil, err
	}
	b.progress.Printf("preparing a Tessera log of %d facts", b.facts)
	if err := errors.Join(b.fill(ctx, t.feed, t.Appender, b.facts, wholeBundles), t.Finish()); err != nil {
		return nil, err
	}
	b.log = t
	return t, nil
}

func (b *bench) newLog(batching tlog.Batching, after *cleanups) (*tileLog, error) {
	t, err := tlog.New(b.newPath("tessera"), batching)
	if err != nil {
		return nil, err
	}
	after.add(func(context.Context) error { return t.Close() })
	return &tileLog{t, b.source.Feed(0)}, nil
}
