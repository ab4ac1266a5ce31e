package durable

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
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
	inPlace, err := r.inPlace()
	if err != nil {
		return err
	}
	if !inPlace {
		if err := r.create(); err != nil {
			return err
		}
	}
	r.held.Store(true)
	return nil
}

// inPlace removes a reserve of zeros, which may take no room at all.
func (r *Reserve) inPlace() (bool, error) {
	f, err := r.disk.Open(r.path, true)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	var start [32]byte
	_, err = f.ReadAt(start[:], 0)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	if err := errors.Join(err, f.Close()); err != nil {
		return false, err
	}
	if start == [len(start)]byte{} {
		return false, r.disk.Remove(r.path)
	}
	return true, nil
}

func (r *Reserve) create() error {
	free, total, err := Room(filepath.Dir(r.path))
	if err != nil {
		return err
	}
	size := min(maxReserve, total/8)
	if free < 2*size {
		return fmt.Errorf("%d bytes are free, and writes resume at %d: %w", free, 2*size, unix.ENOSPC)
	}
	return r.disk.Replace(r.path, func(f *File) error {
		// A file system can neither compress nor deduplicate random bytes.
		_, err := io.CopyBuffer(io.NewOffsetWriter(f, 0), io.LimitReader(rand.Reader, int64(size)), make([]byte, 256<<10))
		return err
	})
}

// Room returns the free bytes and the size of the file system that holds path.
func Room(path string) (free, size uint64, _ error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(path, &stat); err != nil {
		return 0, 0, &fs.PathError{Op: "statfs", Path: path, Err: err}
	}
	block := uint64(stat.Bsize)
	return stat.Bavail * block, stat.Blocks * block, nil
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

// Retry runs write, and once more if the disk was full and the reserve could be given up.
func (r *Reserve) Retry(write func() error) error {
	err := write()
	if r.Spend(err) {
		err = write()
	}
	return err
}
