package faultdisk

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/lacuna-ledger/lacuna/internal/durable"
)

// The two syncs within a [durable.Commit], each of which gets a Fault of its own.
const (
	SyncPages durable.Action = "sync of bbolt's pages"
	SyncMeta  durable.Action = "sync of bbolt's meta page"
)

// The chain's file has pages of this size, and the first two are its meta pages.
const (
	boltPage  = 16 << 10
	boltMetas = 2 * boltPage
)

// commit runs a bbolt transaction, whose writes go past the interceptor. It learns
// them from the pages that changed, and replays them in bbolt's order: the new
// pages, a sync, one meta page, a sync.
func (d *Disk) commit(path string, do func() error) error {
	f := d.file(path)
	if f == nil {
		return fmt.Errorf("commit %s: it was not made through the disk", path)
	}
	before, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if len(f.synced) == 0 || slices.ContainsFunc(f.pending, func(w write) bool { return w.truncate }) {
		*f = file{synced: slices.Clone(before), known: true} // bbolt wrote and synced the first pages as it opened the file
	}
	if err := do(); err != nil {
		return err
	}
	after, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	f.synced = write{offset: int64(len(after))}.onto(f.synced) // bbolt syncs a new size before it writes
	sync := func() error { f.sync(); return nil }

	// Held against the drive, so as not to miss a page that a failed sync left only in the cache.
	f.pending = append(f.pending, changedPages(f.synced, after, boltMetas, len(after))...)
	if err := d.attempt(durable.Op{Action: SyncPages, Path: path}, sync); err != nil {
		if d.stopped {
			return errors.Join(err, putBack(path, before[:boltMetas]))
		}
		// bbolt has committed and cannot be made to roll back, so the failure shows at its second sync.
		f.pending = changedPages(f.synced, after, boltMetas, len(after))
		f.sync()
		return err
	}
	f.pending = append(f.pending, changedPages(before, after, 0, boltMetas)...)
	return d.attempt(durable.Op{Action: SyncMeta, Path: path}, sync)
}

func changedPages(before, after []byte, from, to int) (writes []write) {
	for at := from; at < to; at += boltPage {
		if page := after[at : at+boltPage]; !bytes.Equal(page, before[at:at+boltPage]) {
			writes = append(writes, write{offset: int64(at), data: page})
		}
	}
	return writes
}

// putBack undoes, in the cache, a write to the start of a file that the process did not live to make.
func putBack(path string, start []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.Write(start)
	return errors.Join(err, f.Close())
}
