package durable

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// maxReserve is room for the entries of an erasure, which take some tens of bytes a fact.
const maxReserve = 16 << 20

// IsFull reports whether err comes from a full disk or a spent quota.
func IsFull(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }

// Reserve is a file that keeps room on a disk, so that erasure still works
// once the disk is full. A nil Reserve keeps none.
type Reserve struct {
	disk Disk
	path string
	mu   sync.Mutex
	held atomic.Bool
}

// NewReserve returns the reserve kept at path. Hold creates the file.
func NewReserve(disk Disk, path string) *Reserve { return &Reserve{disk: disk, path: path} }

// Hold succeeds if the reserve is in place or there is ample room to put it
// back. Writes that can wait for more room call it first.
func (r *Reserve) Hold() error {
	if r == nil || r.held.Load() {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, err := os.Stat(r.path); err != nil {
		if err := r.create(); err != nil {
			return err
		}
	}
	r.held.Store(true)
	return nil
}

func (r *Reserve) create() error {
	var stat unix.Statfs_t
	if err := unix.Statfs(filepath.Dir(r.path), &stat); err != nil {
		return err
	}
	block := uint64(stat.Bsize)
	size := min(maxReserve, stat.Blocks*block/8)
	if free := stat.Bavail * block; free < 2*size {
		return fmt.Errorf("%d bytes are free, and writes resume at %d: %w", free, 2*size, unix.ENOSPC)
	}
	return r.disk.Replace(r.path, func(f *File) error { return f.Zero(0, int64(size)) })
}

// Spend gives the room up, if err says that the disk is full, and reports whether it does.
func (r *Reserve) Spend(err error) bool {
	if r == nil || !IsFull(err) {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.held.Store(false)
	// Some file systems free the blocks only once the removal is durable.
	return r.disk.Remove(r.path) == nil && r.disk.SyncDir(filepath.Dir(r.path)) == nil
}
