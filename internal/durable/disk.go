// Package durable is the one way that Lacuna changes files, and so the one
// place where tests inject faults. Files and folders are for their owner only.
package durable

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// Action is a kind of change to the disk.
type Action string

// The actions that an interceptor sees.
const (
	Create   Action = "create"
	Mkdir    Action = "mkdir"
	Write    Action = "write"
	Truncate Action = "truncate"
	Sync     Action = "sync"
	SyncDir  Action = "syncdir"
	Rename   Action = "rename"
	Remove   Action = "remove"
	// Commit is a transaction of a library that writes and syncs its own file.
	Commit Action = "commit"
)

// Op describes one change.
type Op struct {
	Action Action
	Path   string
	To     string // of a Rename
	For    string // of a SyncDir that is for one file or folder: its path
	Offset int64  // of a Write; the new size of a Truncate
	Data   []byte // of a Write
}

// Disk changes files. The zero value is the real disk.
type Disk struct {
	// Intercept, if set, runs in place of each change, which it may make by calling do.
	Intercept func(op Op, do func() error) error
}

// Do makes a change through the interceptor.
func (d Disk) Do(op Op, do func() error) error {
	if d.Intercept != nil {
		return d.Intercept(op, do)
	}
	return do()
}

// MkdirAll makes a folder and its missing parents, durably.
func (d Disk) MkdirAll(path string) error {
	parent := filepath.Dir(path)
	if _, err := os.Stat(path); err == nil {
		// An earlier call may have made it and got no further. Then the parent is ours to open.
		if err := d.syncName(path); !errors.Is(err, fs.ErrPermission) && !errors.Is(err, syscall.EROFS) && !errors.Is(err, syscall.EINVAL) {
			return err
		}
		return nil
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := d.MkdirAll(parent); err != nil {
		return err
	}
	err := d.Do(Op{Action: Mkdir, Path: path}, func() error { return os.Mkdir(path, 0o700) })
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return d.syncName(path)
}

// SyncDir makes the creations, renames and removals in a folder durable.
func (d Disk) SyncDir(path string) error {
	return d.syncFolder(Op{Action: SyncDir, Path: path})
}

// syncName makes the name of a file or folder durable.
func (d Disk) syncName(path string) error {
	return d.syncFolder(Op{Action: SyncDir, Path: filepath.Dir(path), For: path})
}

func (d Disk) syncFolder(op Op) error {
	return d.Do(op, func() error {
		dir, err := os.Open(op.Path)
		if err != nil {
			return err
		}
		return errors.Join(dir.Sync(), dir.Close())
	})
}

// Rename moves a file within its folder, durably.
func (d Disk) Rename(from, to string) error {
	if err := d.Do(Op{Action: Rename, Path: from, To: to}, func() error { return os.Rename(from, to) }); err != nil {
		return err
	}
	return d.syncName(to)
}

// Remove deletes a file if it exists. That is durable only after SyncDir.
func (d Disk) Remove(path string) error {
	err := d.Do(Op{Action: Remove, Path: path}, func() error { return os.Remove(path) })
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// TempSuffix ends the name of a file that Replace has not finished.
const TempSuffix = ".tmp"

// Replace gives path the content that fill writes, whole or not at all, durably.
func (d Disk) Replace(path string, fill func(*File) error) error {
	temp := path + TempSuffix
	f, err := d.Create(temp)
	if err != nil {
		return err
	}
	if err = fill(f); err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err != nil {
		return errors.Join(err, d.Remove(temp))
	}
	return d.Rename(temp, path)
}

// WriteFile is Replace for content that is in memory.
func (d Disk) WriteFile(path string, data []byte) error {
	return d.Replace(path, func(f *File) error {
		_, err := f.WriteAt(data, 0)
		return err
	})
}
