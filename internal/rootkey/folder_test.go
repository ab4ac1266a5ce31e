package rootkey_test

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/durable/faultdisk"
	"github.com/lacuna-ledger/lacuna/internal/rootkey"
	"github.com/lacuna-ledger/lacuna/internal/rootkey/rootkeytest"
)

func TestFolderConforms(t *testing.T) { rootkeytest.Conformance(t, rootkey.Folder{Path: t.TempDir()}) }

func TestAMissingFolderIsNeitherMadeNorTakenForEmpty(t *testing.T) {
	folder := rootkey.Folder{Path: filepath.Join(t.TempDir(), "unmounted")}
	root := folder.Root(rootkey.NewID())
	rootkeytest.WantError(t, folder.CheckWritable(), rootkey.ErrRefused)
	rootkeytest.WantError(t, root.Create(t.Context()), rootkey.ErrRefused)
	rootkeytest.WantError(t, root.Destroy(t.Context()), rootkey.ErrRefused)
	_, err := os.Stat(folder.Path)
	if !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the folder was made: %v", err)
	}
	rootkeytest.WantError(t, rootkey.Folder{Path: t.TempDir()}.CheckWritable(), nil)
}

func TestAReadOnlyFolderStillUnwraps(t *testing.T) {
	folder := rootkey.Folder{Path: t.TempDir()}
	root, id := rootkeytest.Create(t, folder)
	wrapped := rootkeytest.Wrap(t, root, 1)
	folder.Disk.Intercept = func(durable.Op, func() error) error { return syscall.EROFS }
	rootkeytest.WantUnwrap(t, folder.Root(id), wrapped, nil)
	rootkeytest.WantError(t, folder.Root(id).Begin(t.Context(), 1), rootkey.ErrRefused)
}

func TestADamagedByteCostsNoRoot(t *testing.T) {
	folder := rootkey.Folder{Path: t.TempDir()}
	root, id := rootkeytest.Create(t, folder)
	wrapped := rootkeytest.Wrap(t, root, 1)
	path := filepath.Join(folder.Path, "root-"+id.String()+".1")
	file, err := os.ReadFile(path)
	rootkeytest.WantError(t, err, nil)
	flip := func(at int) {
		file[at] ^= 1
		rootkeytest.WantError(t, os.WriteFile(path, file, 0o600), nil)
	}
	for _, block := range []int{0, durable.BlockSize} {
		for at := block; at < block+36; at++ {
			flip(at)
			rootkeytest.WantUnwrap(t, root, wrapped, nil)
			flip(at)
		}
	}
	flip(0)
	flip(durable.BlockSize)
	rootkeytest.WantUnwrap(t, root, wrapped, rootkey.ErrRefused)
	_, err = root.Wrap(t.Context(), rootkeytest.DataKey)
	rootkeytest.WantError(t, err, rootkey.ErrRefused)
}

func TestTwoDaemonsDoNotMakeTheSameVersion(t *testing.T) {
	folder := rootkey.Folder{Path: t.TempDir()}
	other, id := rootkeytest.Create(t, folder)
	folder.Disk.Intercept = func(op durable.Op, do func() error) error {
		if op.Action == durable.Create {
			rootkeytest.WantError(t, other.Begin(t.Context(), 1), rootkey.ErrUnavailable)
		}
		return do()
	}
	rootkeytest.WantError(t, folder.Root(id).Begin(t.Context(), 1), nil)
}

// Each change of a rotation fails in turn. The caller goes on as far as it may, and then the power is cut.
func TestAFaultCostsNoVersionInUseAndLeavesNoneThatWasDestroyed(t *testing.T) {
	for _, fault := range []faultdisk.Fault{{Err: syscall.EIO}, {Err: syscall.EIO, Landed: true}} {
		for failing := 0; ; failing++ {
			if !rotateWithFault(t, failing, fault) {
				break
			}
		}
	}
}

func rotateWithFault(t *testing.T, failing int, fault faultdisk.Fault) (reached bool) {
	dir := t.TempDir()
	disk := faultdisk.New(dir)
	changes := 0
	disk.Decide(func(durable.Op) faultdisk.Fault {
		changes++
		if changes-1 == failing {
			return fault
		}
		return faultdisk.Fault{}
	})
	folder := rootkey.Folder{Disk: disk.Disk(), Path: dir}
	id := rootkey.NewID()
	root := folder.Root(id)
	repeat := func(call func() error) {
		err := call()
		if err != nil {
			rootkeytest.WantError(t, err, rootkey.ErrUnavailable)
			rootkeytest.WantError(t, call(), nil)
		}
	}
	cutPower := func() {
		_, err := disk.Lose(faultdisk.Loss{})
		rootkeytest.WantError(t, err, nil)
		root = folder.Root(id)
	}

	repeat(func() error { return root.Create(t.Context()) })
	first := rootkeytest.Wrap(t, root, 1)
	cutPower()
	rootkeytest.WantUnwrap(t, root, first, nil)
	firstKey, err := os.ReadFile(filepath.Join(dir, "root-"+id.String()+".1"))
	rootkeytest.WantError(t, err, nil)

	repeat(func() error { return root.Begin(t.Context(), 1) })
	second := rootkeytest.Wrap(t, root, 2)
	cutPower()
	repeat(func() error { return root.DestroyBefore(t.Context(), 2) })
	cutPower()
	rootkeytest.WantVersions(t, root, 2, 2)
	rootkeytest.WantUnwrap(t, root, second, nil)
	for _, freed := range disk.Freed() {
		if bytes.Contains(freed, firstKey[:32]) {
			t.Errorf("with change %d failed, the drive's free blocks hold the destroyed version", failing)
		}
	}
	return changes > failing
}
