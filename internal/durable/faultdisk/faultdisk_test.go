package faultdisk_test

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/durable/faultdisk"
)

// outcomes returns every content that many power cuts leave in a file that
// held "old!" when change ran.
func outcomes(t *testing.T, change func(d *faultdisk.Disk, path string) error) map[string]bool {
	t.Helper()
	seen, base := map[string]bool{}, t.TempDir()
	for seed := range uint64(100) {
		root, err := os.MkdirTemp(base, "")
		if err != nil {
			t.Fatal(err)
		}
		d, path := faultdisk.New(root), filepath.Join(root, "a", "file")
		err = errors.Join(d.Disk().MkdirAll(filepath.Dir(path)), d.Disk().WriteFile(path, []byte("old!")), change(d, path))
		if err := errors.Join(err, d.PowerCut(rand.New(rand.NewPCG(seed, 0)))); err != nil {
			t.Fatal(err)
		}
		content, _ := os.ReadFile(path)
		seen[string(content)] = true
	}
	return seen
}

func overwrite(then func(*faultdisk.Disk, *durable.File) error) func(*faultdisk.Disk, string) error {
	return func(d *faultdisk.Disk, path string) error {
		f, err := d.Disk().Open(path, false)
		if err != nil {
			return err
		}
		_, err = f.WriteAt([]byte("NEW"), 0)
		return errors.Join(err, then(d, f), f.Close())
	}
}

func TestOnlyWhatIsSyncedIsCertain(t *testing.T) {
	unsynced := outcomes(t, overwrite(func(*faultdisk.Disk, *durable.File) error { return nil }))
	if !unsynced["old!"] || !unsynced["NEW!"] || len(unsynced) < 3 {
		t.Errorf("an unsynced write should be lost, kept and torn, and left %v", unsynced)
	}
	synced := outcomes(t, overwrite(func(_ *faultdisk.Disk, f *durable.File) error { return f.Sync() }))
	if !synced["NEW!"] || len(synced) != 1 {
		t.Errorf("a synced write left %v", synced)
	}
	removed := outcomes(t, func(d *faultdisk.Disk, path string) error { return d.Disk().Remove(path) })
	if !removed["old!"] || !removed[""] {
		t.Errorf("an unsynced removal left %v", removed)
	}
}

func TestASecondSyncDoesNotMakeUpForAFailedOne(t *testing.T) {
	left := outcomes(t, overwrite(func(d *faultdisk.Disk, f *durable.File) error {
		d.Decide(func(durable.Op) faultdisk.Fault { return faultdisk.Fault{Err: syscall.EIO} })
		if err := f.Sync(); !errors.Is(err, syscall.EIO) {
			t.Errorf("the sync gave %v", err)
		}
		d.Decide(nil)
		return f.Sync()
	}))
	if !left["old!"] || len(left) != 1 {
		t.Errorf("left %v", left)
	}
}

func TestAFileThatWasNeverSyncedMayBeLostDespiteItsName(t *testing.T) {
	for _, loss := range []faultdisk.Loss{{}, {KeepFiles: true}} {
		root := t.TempDir()
		d, path := faultdisk.New(root), filepath.Join(root, "file")
		f, err := d.Disk().Create(path)
		if err != nil {
			t.Fatal(err)
		}
		if err := errors.Join(f.Close(), d.Disk().SyncDir(root)); err != nil {
			t.Fatal(err)
		}
		if _, err := d.Lose(loss); err != nil {
			t.Fatal(err)
		}
		if _, err := os.Stat(path); (err == nil) != loss.KeepFiles {
			t.Errorf("%+v left %v", loss, err)
		}
	}
}

func TestALossKeepsTheChosenNames(t *testing.T) {
	for keep := range uint64(4) {
		root := t.TempDir()
		d, paths := faultdisk.New(root), []string{filepath.Join(root, "a"), filepath.Join(root, "b")}
		err := errors.Join(d.Disk().WriteFile(paths[0], []byte("a")), d.Disk().WriteFile(paths[1], []byte("b")), d.Disk().Remove(paths[0]), d.Disk().Remove(paths[1]))
		names, lossErr := d.Lose(faultdisk.Loss{KeepNames: keep})
		if freed := d.Freed(); err != nil || lossErr != nil || names != 2 || len(freed) != 2 || string(freed[1]) != "b" {
			t.Fatalf("%d names, freed %q: %v, %v", names, freed, err, lossErr)
		}
		for i, path := range paths {
			if _, err := os.Stat(path); (err != nil) != (keep>>i&1 == 1) {
				t.Errorf("keeping the removals %b left %s: %v", keep, path, err)
			}
		}
	}
}

func TestReplaceIsWholeOrNotAtAll(t *testing.T) {
	for steps := range 6 {
		left := outcomes(t, func(d *faultdisk.Disk, path string) error {
			n := 0
			d.Decide(func(durable.Op) faultdisk.Fault { n++; return faultdisk.Fault{Stop: n > steps} })
			if err := d.Disk().WriteFile(path, []byte("replaced")); (err == nil) != (steps == 5) {
				t.Fatalf("stopping after %d steps gave %v", steps, err)
			}
			return nil
		})
		if delete(left, "replaced"); len(left) > 1 || left["old!"] == (steps == 5) {
			t.Errorf("stopping after %d steps left %v", steps, left)
		}
	}
}
