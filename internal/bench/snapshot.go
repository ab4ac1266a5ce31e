package main

import (
	"context"
	"errors"
	"os"
	"time"
)

// snapshot times the first snapshot of a copy of the ledger, and keeps the store for the other trials.
func snapshot(ctx context.Context, b *bench, original *ledger) (_ sample, err error) {
	if err := os.RemoveAll(b.snapshotStore); err != nil {
		return sample{}, err
	}
	b.snapshotStore = ""
	l, err := original.clone(ctx)
	if err != nil {
		return sample{}, err
	}
	defer func() { err = errors.Join(err, l.close(ctx)) }()
	l.Snapshots = b.newPath("snapshots")
	if err := errors.Join(os.Mkdir(l.Snapshots, 0o700), l.serve(ctx)); err != nil {
		return sample{}, err
	}
	s, err := b.moveWith(ctx, l, l.Snapshots, "snapshot", "create")
	if err == nil {
		b.snapshotStore = l.Snapshots
	}
	return s, err
}

func restore(ctx context.Context, b *bench, original *ledger) (_ sample, err error) {
	if b.snapshotStore == "" {
		if _, err := snapshot(ctx, b, original); err != nil {
			return sample{}, err
		}
	}
	l, err := original.twin()
	if err != nil {
		return sample{}, err
	}
	s, err := b.moveWith(ctx, l, b.snapshotStore, "restore", "--from", b.snapshotStore)
	if err != nil {
		return s, errors.Join(err, l.discard())
	}
	return s, l.close(ctx)
}

func copySnapshot(ctx context.Context, b *bench, _ *ledger) (sample, error) {
	to := b.newPath("copy")
	s, err := moving(b.snapshotStore, func() error { return copyFolder(ctx, b.snapshotStore, to) })
	return s, errors.Join(err, os.RemoveAll(to))
}

func (b *bench) moveWith(ctx context.Context, l *ledger, store string, command ...string) (sample, error) {
	return b.watch(ctx, l, func() (sample, error) {
		return moving(store, func() error {
			_, err := l.Run(ctx, command...)
			return err
		})
	})
}

// moving times work that fills or reads a snapshot store, in the store's MiB a second.
func moving(store string, work func() error) (sample, error) {
	quiesce()
	began := time.Now()
	if err := work(); err != nil {
		return sample{}, err
	}
	took := time.Since(began)
	size, err := diskUse(store)
	return sample{value: float64(size) / mib / took.Seconds()}, err
}
