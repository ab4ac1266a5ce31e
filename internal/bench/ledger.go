package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/lacuna-ledger/lacuna/internal/bench/daemon"
	"github.com/lacuna-ledger/lacuna/internal/bench/workload"
	"github.com/lacuna-ledger/lacuna/internal/datadir"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// ledger is Lacuna's store.
type ledger struct {
	*daemon.Daemon
	bench        *bench
	feed         *workload.Feed
	acknowledged atomic.Uint64
	// The facts that it was prepared with have the seqs from first on.
	first, prepared uint64
	// erased counts the prepared facts that are erased, and extraNames the streams and subjects beyond the workload's.
	erased, extraNames uint64
	// blobs are the claims of the large blobs that were written.
	blobs [][]byte
}

func (b *bench) blankLedger() (*ledger, error) {
	d := &daemon.Daemon{Binary: b.binary, Home: b.newPath("lacuna"), TLS: b.certificate, Patience: b.patience}
	l := &ledger{bench: b, feed: b.source.Feed(0), Daemon: d}
	return l, os.Mkdir(l.Home, 0o700)
}

// newLedger makes a ledger with some facts in it, and leaves it serving.
func (b *bench) newLedger(ctx context.Context, facts int) (*ledger, error) {
	l, err := b.blankLedger()
	if err != nil {
		return nil, err
	}
	if err := l.prepare(ctx, facts); err != nil {
		return nil, errors.Join(err, l.discard())
	}
	return l, nil
}

func (l *ledger) prepare(ctx context.Context, facts int) error {
	if err := l.Start(ctx); err != nil {
		return err
	}
	status, err := l.Status(ctx)
	if err != nil {
		return err
	}
	l.first = status.GetSize()
	l.prepared = uint64(facts)
	return l.fill(ctx, facts, nil)
}

// fill appends the next events, after rename has seen each of them.
func (l *ledger) fill(ctx context.Context, facts int, rename func(*workload.Event)) error {
	defer l.Settle(ctx)
	return l.bench.fill(ctx, l.feed, func() appender {
		write := l.appender(stockStub)
		return func(ctx context.Context, events []workload.Event) error {
			for i := 0; rename != nil && i < len(events); i++ {
				rename(&events[i])
			}
			return write(ctx, events)
		}
	}, facts, l.bench.fitting(largeBatches.size))
}

// twin has no files yet, and is expected to come to hold what l does.
func (l *ledger) twin() (*ledger, error) {
	twin, err := l.bench.blankLedger()
	twin.feed = l.bench.source.Feed(l.feed.Taken())
	twin.first = l.first
	twin.prepared = l.prepared
	twin.acknowledged.Store(l.acknowledged.Load())
	return twin, err
}

func (l *ledger) clone(ctx context.Context) (*ledger, error) {
	twin, err := l.twin()
	if err := errors.Join(err, l.stop(ctx)); err != nil {
		return nil, err
	}
	if err := copyFolder(ctx, l.Data().Path, twin.Data().Path); err != nil {
		return nil, err
	}
	// The original has no store, so the copy may pass for a ledger of its own.
	return twin, os.Remove(filepath.Join(twin.Data().TenantDir(datadir.DefaultTenant), "marker"))
}

// Len is the number of facts that the ledger was prepared with.
func (l *ledger) Len() uint64 { return l.prepared }

func (l *ledger) names() uint64 { return l.feed.Names() + l.extraNames }

// Bytes counts the tenant's data, journal and keys, but not the room that the daemon reserves for erasure.
func (l *ledger) Bytes(context.Context) (int64, error) {
	return diskUse(l.Data().TenantDir(datadir.DefaultTenant), l.Data().KeysDir(datadir.DefaultTenant))
}

func (l *ledger) stub() lacunav1.LedgerServiceClient { return lacunav1.NewLedgerServiceClient(l.Conn) }

func (l *ledger) serve(ctx context.Context) error {
	if l.Serving() {
		return nil
	}
	defer l.Settle(ctx)
	return l.Start(ctx)
}

// stop first checks that the ledger holds exactly the facts that were counted.
func (l *ledger) stop(ctx context.Context) error {
	if !l.Serving() {
		return nil
	}
	status, err := l.Status(ctx)
	if want := l.acknowledged.Load(); err == nil && (status.GetFacts() != want || status.GetErased() != l.erased) {
		err = fmt.Errorf("the ledger holds %d facts with %d erased, but acknowledged %d and %d", status.GetFacts(), status.GetErased(), want, l.erased)
	}
	return errors.Join(err, l.Stop(ctx))
}

// close deep-verifies the ledger, and removes it.
func (l *ledger) close(ctx context.Context) error {
	err := l.stop(ctx)
	if ctx.Err() == nil {
		err = errors.Join(err, l.verify(ctx, "--deep"))
	}
	return errors.Join(err, l.discard())
}

func (l *ledger) discard() error {
	l.Kill()
	return os.RemoveAll(l.Home)
}
