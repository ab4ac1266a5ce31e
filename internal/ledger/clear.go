package ledger

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// clear removes everything in a ledger's folders but the file that says why, and any other that is kept. It overwrites
// the keys first. The removals need not be durable while that file is there.
func (o Options) clear(kept ...string) error {
	return errors.Join(o.empty(o.KeysDir, true, kept), o.empty(o.Dir, false, kept))
}

// clearDurably is clear for a caller that removes the mark next, once nothing else can come back.
func (o Options) clearDurably(kept ...string) error {
	if err := o.clear(kept...); err != nil {
		return err
	}
	if err := o.Disk.SyncDir(o.KeysDir); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return o.Disk.SyncDir(o.Dir)
}

func (o Options) empty(dir string, overwrite bool, kept []string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if slices.Contains(kept, entry.Name()) {
			continue
		}
		path := filepath.Join(dir, entry.Name())
		if entry.IsDir() {
			err = errors.Join(err, o.empty(path, overwrite, nil))
		} else if overwrite {
			err = errors.Join(err, o.zero(path))
		}
		if err == nil {
			err = o.Disk.Remove(path)
		}
	}
	return err
}

func (o Options) zero(path string) error {
	f, err := o.Disk.Open(path, false)
	if err != nil {
		return err
	}
	size, err := f.Size()
	return errors.Join(err, f.Zero(0, size), f.Sync(), f.Close())
}
