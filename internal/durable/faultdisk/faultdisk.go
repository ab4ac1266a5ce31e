// Package faultdisk is a disk for tests that fails on demand and loses power.
//
// Changes go to real files, which play the kernel's cache. Beside them it keeps
// what a drive would hold: only what was synced is certain, and after a power
// cut each other write, and each change to a folder, is kept, lost or torn.
// That includes the pages of a bbolt commit.
package faultdisk

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/lacuna-ledger/lacuna/internal/durable"
)

// ErrOff is what every change fails with between a Stop and the next start.
var ErrOff = errors.New("the machine is off")

// Fault is what becomes of one change. The zero value lets it succeed.
type Fault struct {
	// Err, if set, is reported. The change is lost unless Landed is set. As on
	// Linux, a lost sync forgets its writes, which reads still see.
	Err    error
	Landed bool
	// Stop ends the process in the middle of the change.
	Stop bool
	// Skip reports success for a sync, and does nothing.
	Skip bool
}

// Disk covers one folder, which starts empty.
type Disk struct {
	root string

	mu      sync.Mutex
	top     *folder
	decide  func(durable.Op) Fault
	stopped bool
	freed   [][]byte
}

// New returns the disk of an empty folder.
func New(root string) *Disk { return &Disk{root: root, top: newFolder()} }

// Disk returns the disk as the code under test uses it.
func (d *Disk) Disk() durable.Disk { return durable.Disk{Intercept: d.intercept} }

// Decide sets the function that picks each change's fault. It is called in the
// goroutine of the change, and for one change at a time. Nil picks none.
func (d *Disk) Decide(decide func(durable.Op) Fault) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.decide = decide
}

// Stop makes every change fail, as if the process had ended.
func (d *Disk) Stop() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stopped = true
}

// Stopped reports whether Stop was called, or a Fault stopped the process.
func (d *Disk) Stopped() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.stopped
}

// Restart lets changes through again, as after a kill: the cache has survived.
func (d *Disk) Restart() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stopped = false
}

// Freed returns what the drive held of each file that has been removed or
// replaced since the last call. A real one keeps that in its free blocks.
func (d *Disk) Freed() (contents [][]byte) {
	d.mu.Lock()
	defer d.mu.Unlock()
	contents, d.freed = d.freed, nil
	return contents
}

// Unsynced returns the paths, within the disk's folder, whose content or name a power cut could still change.
func (d *Disk) Unsynced() (paths []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	var walk func(dir string, f *folder)
	walk = func(dir string, f *folder) {
		for name := range f.synced {
			if _, stays := f.now[name]; !stays {
				paths = append(paths, filepath.Join(dir, name))
			}
		}
		for name, n := range f.now {
			if f.synced[name] != n || n.file != nil && len(n.file.pending) > 0 {
				paths = append(paths, filepath.Join(dir, name))
			}
			if n.folder != nil {
				walk(filepath.Join(dir, name), n.folder)
			}
		}
	}
	walk("", d.top)
	return paths
}

// Waiting describes what a sync would make durable, and is empty if that is nothing.
// It is for the function given to Decide, and no other.
func (d *Disk) Waiting(op durable.Op) (changes []string) {
	if dir := d.folder(op.Path); dir != nil {
		for _, links := range dir.pending {
			changes = append(changes, links[0].name)
		}
	} else if f := d.file(op.Path); f != nil {
		if !f.known {
			changes = append(changes, "the file")
		}
		for _, w := range f.pending {
			changes = append(changes, fmt.Sprint("a write at ", w.offset))
		}
	}
	return changes
}

func (d *Disk) intercept(op durable.Op, do func() error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.stopped {
		return ErrOff
	}
	return d.attempt(op, func() error { return d.apply(op, do) })
}

// attempt makes a change, or does to it what its fault says.
func (d *Disk) attempt(op durable.Op, change func() error) (err error) {
	var fault Fault
	if d.decide != nil {
		fault = d.decide(op)
	}
	if fault.Stop {
		d.stopped, fault.Err = true, ErrOff
	}
	switch {
	case fault.Skip:
	case fault.Err == nil || fault.Landed:
		err = change()
	case IsSync(op) && !fault.Stop:
		if f := d.file(op.Path); f != nil {
			f.forget()
		}
	}
	if fault.Err != nil {
		err = errors.Join(err, &os.PathError{Op: string(op.Action), Path: op.Path, Err: fault.Err})
	}
	return err
}

// IsSync reports whether a change is a sync of any kind.
func IsSync(op durable.Op) bool {
	return op.Action == durable.Sync || op.Action == durable.SyncDir || op.Action == SyncPages || op.Action == SyncMeta
}

func (d *Disk) apply(op durable.Op, do func() error) error {
	if op.Action == durable.Commit {
		return d.commit(op.Path, do)
	}
	if !IsSync(op) { // real syncs would only cost time
		if err := do(); err != nil {
			return err
		}
	}
	if op.Action == durable.SyncDir {
		if dir := d.folder(op.Path); dir != nil {
			dir.sync()
		}
		return nil
	}
	parent, name := d.folder(filepath.Dir(op.Path)), filepath.Base(op.Path)
	if parent == nil {
		return fmt.Errorf("%s %s: its folder was not made through the disk", op.Action, op.Path)
	}
	f := parent.now[name].file
	switch op.Action {
	case durable.Mkdir:
		parent.change(link{name, node{folder: newFolder()}})
	case durable.Create:
		if f == nil {
			parent.change(link{name, node{file: new(file)}})
		} else {
			f.pending = append(f.pending, write{truncate: true})
		}
	case durable.Rename:
		d.free(d.file(op.To))
		parent.change(link{filepath.Base(op.To), parent.now[name]}, link{name: name})
	case durable.Remove:
		d.free(f)
		parent.change(link{name: name})
	default:
		if f != nil { // or else it was removed while open
			f.apply(op)
		}
	}
	return nil
}

func (d *Disk) free(f *file) {
	if f != nil {
		d.freed = append(d.freed, f.synced)
	}
}

func (d *Disk) folder(path string) *folder {
	if path == d.root {
		return d.top
	}
	if parent := filepath.Dir(path); parent != path {
		if dir := d.folder(parent); dir != nil {
			return dir.now[filepath.Base(path)].folder
		}
	}
	return nil
}

func (d *Disk) file(path string) *file {
	if dir := d.folder(filepath.Dir(path)); dir != nil {
		return dir.now[filepath.Base(path)].file
	}
	return nil
}
