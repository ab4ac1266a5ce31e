package keyring_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/keyring"
	"github.com/lacuna-ledger/lacuna/internal/rootkey"
)

// withCopiedRoots returns a rig whose folder of roots was copied, and which is now configured with the copy.
func withCopiedRoots(t *testing.T) (_ *rig, original string) {
	original = t.TempDir()
	r := newRig(t, rootkey.Folder{Path: original})
	check(r.take(10))
	copied := t.TempDir()
	check(os.CopyFS(copied, os.DirFS(original)))
	r.o.Roots.Home = rootkey.Folder{Path: copied}
	r.reopen()
	return r, original
}

func TestAFolderOfRootsThatWasCopiedStillOpensTheKeysWhenTheOriginalGoes(t *testing.T) {
	r, original := withCopiedRoots(t)
	check(r.erase(3))
	if _, err := r.Rotate(t.Context()); !errors.Is(err, keyring.ErrRootCopied) {
		t.Errorf("a rotation that leaves a copy of its root gave %v", err)
	}
	check(os.RemoveAll(original))
	r.reopen()
	r.rotate()
	check(r.verify())
}

func TestAMoveDestroysTheCopyOfTheRootInItsNewFolder(t *testing.T) {
	r, _ := withCopiedRoots(t)
	earlier := r.copy()
	check(r.erase(3))
	moved := must(r.Move(t.Context()))
	if open := r.recoverable(earlier); open != nil || moved.RootLeft != nil {
		t.Errorf("the move gave %+v, and an earlier copy gives %v", moved, open)
	}
	r.reopen()
	check(r.verify())
}

func TestAnotherPathToTheFolderOfRootsIsNoCopy(t *testing.T) {
	folder := t.TempDir()
	r := newRig(t, rootkey.Folder{Path: folder})
	check(r.take(10))
	link := filepath.Join(t.TempDir(), "link")
	check(os.Symlink(folder, link))
	r.o.Roots.Home = rootkey.Folder{Path: link}
	r.reopen()
	r.rotate()
	check(must(r.Move(t.Context())).RootLeft)
	r.reopen()
	check(r.verify())
}
