package main

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// A coldStore can forget what it has read.
type coldStore interface {
	counted
	Read(context.Context, uint64) (size int, err error)
	// chill starts the store's server anew, and drops its files from the page cache.
	chill(context.Context) error
}

// readCold is read-64 with no warm-up, on a store that has nothing in memory but what its start has read.
func readCold[S coldStore](ctx context.Context, b *bench, store S) (sample, error) {
	if err := store.chill(ctx); err != nil {
		return sample{}, err
	}
	calls := lookUps(store, S.Read)
	return b.rate(func() (int, error) { return repeatFor(ctx, calls, unlimited, b.duration) })
}

func (l *ledger) chill(ctx context.Context) error {
	// The kernel keeps the pages that a process has mapped, so the files go first while there is none.
	if err := l.stop(ctx); err != nil {
		return err
	}
	if err := dropFiles(l.Data().Path); err != nil {
		return err
	}
	if err := l.serve(ctx); err != nil {
		return err
	}
	return dropFiles(l.Data().Path)
}

func (t *table) chill(ctx context.Context) error {
	if err := t.Restart(ctx); err != nil {
		return err
	}
	return dropFiles(t.Dir())
}

// dropFiles takes a folder out of the page cache.
func dropFiles(dir string) error {
	syscall.Sync()
	return eachFile(dir, func(f *os.File) error { return unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED) })
}

// eachFile opens the files under a folder in turn. Their server may remove one meanwhile.
func eachFile(dir string, use func(*os.File) error) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		var f *os.File
		if err == nil && entry.Type().IsRegular() {
			f, err = os.Open(path)
		}
		if f != nil {
			err = errors.Join(use(f), f.Close())
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
}
