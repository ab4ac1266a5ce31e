package simulation

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/keyring/keyringtest"
	"github.com/lacuna-ledger/lacuna/internal/rootkey"
	"github.com/lacuna-ledger/lacuna/internal/rootkey/rootkeytest"
	"github.com/lacuna-ledger/lacuna/internal/rotation"
)

// call stands for a call to the key service among the changes to the disk, and meets the same faults.
const call durable.Action = "call to the key service"

// useKeyService puts new roots into a key service, which no power cut touches.
func (w *world) useKeyService() {
	service := new(rootkeytest.Fake)
	service.Decide(func(c rootkeytest.Call) rootkeytest.Fault {
		if w.disk.Stopped() {
			return rootkeytest.Lost
		}
		fault := w.faults.decide(durable.Op{Action: call, Path: c.Method})
		if fault.Stop {
			w.disk.Stop()
		}
		if fault.Stop || fault.Err != nil {
			return rootkeytest.Fault{Err: rootkeytest.Lost.Err, Landed: fault.Landed}
		}
		return rootkeytest.Fault{}
	})
	w.roots = service
}

func (w *world) useRootFolder() {
	folder := rootkey.Folder{Disk: w.disk.Disk(), Path: filepath.Join(w.root, "roots")}
	w.must(folder.Disk.MkdirAll(folder.Path))
	w.roots = folder
}

func (w *world) rotator() *rotation.Rotator { return rotation.New(w.l, func() bool { return false }) }

func (w *world) rotate() {
	w.tell("rotate")
	_, err := w.rotator().Rotate(ctx, who, rotation.Alone, true)
	w.failed(err)
}

func (w *world) moveKeys() {
	w.tell("move the keys")
	if !w.l.Keys().Status().Configured {
		rotator := w.rotator()
		moved, err := rotator.MoveOwn(ctx)
		if err == nil {
			w.oldRootDestroyed = moved.RootLeft == nil
			_, err = rotator.Rotate(ctx, who, rotation.Alone, false)
		}
		w.failed(err)
	}
}

// copyKeys is a backup that nobody knows of. It leaves out a root in the keys folder, as one of a root elsewhere would.
func (w *world) copyKeys() {
	synctest.Wait()
	copied := keyringtest.Copy(w.t, w.options().KeysDir)
	roots, err := filepath.Glob(filepath.Join(copied, "root-*"))
	w.must(err)
	for _, root := range roots {
		w.must(os.Remove(root))
	}
	w.keyCopies = append(w.keyCopies, keyCopy{copied, w.life})
}

type keyCopy struct {
	dir  string
	life int
}

// checkCopiesAreDead holds every rotation in the chain to its word: with all the copies
// and every root that is left, no secret is found of an erasure that it covers.
func (w *world) checkCopiesAreDead() {
	dirs := []string{w.options().KeysDir}
	for _, copied := range w.keyCopies {
		if copied.life == w.life {
			dirs = append(dirs, copied.dir)
		}
	}
	last, err := w.rotator().Last()
	w.must(err)
	if last == nil || len(dirs) == 1 {
		return
	}
	w.faults.paused.Store(true)
	defer w.faults.paused.Store(false)
	haul := keyringtest.Gather(w.t, w.roots, dirs...)
	through := chain.Seq(last.Record.GetRotation().GetThrough())
	for e, err := range w.l.Entries(ctx, w.l.Lineage().Current().First, max(through, w.l.Lineage().Current().First)) {
		w.must(err)
		for id := range e.Shreds() {
			_, found := haul.Secret(id)
			w.require(!found, "rotation %d covers entry %d, and a copy of the keys gives the secret of blob %d", last.Seq, e.Seq, id.Number)
		}
	}
}

// slots returns what either side holds of a blob's secret, as docs/storage.md lays the files out.
func (w *world) slots(number chain.BlobNumber) (held [][]byte) {
	for _, side := range []string{"keyring", "keyring-b"} {
		file, _ := os.ReadFile(filepath.Join(w.options().KeysDir, fmt.Sprintf("%s.%06d", side, number>>22)))
		slot := file[min(int(number%(1<<22)*32), len(file)):]
		if slot = slot[:min(32, len(slot))]; len(bytes.Trim(slot, "\x00")) > 0 {
			held = append(held, slices.Clone(slot))
		}
	}
	return held
}

// keyIn returns some bytes of a root key or a slot that a change puts on the disk. No file may be removed with them in it.
func keyIn(op durable.Op) []byte {
	name := filepath.Base(op.Path)
	var content []byte
	switch {
	case op.Action == durable.Rename && (strings.HasPrefix(name, "root-") || strings.HasPrefix(name, "signing.key")):
		content, _ = os.ReadFile(op.Path)
	case op.Action == durable.Write && strings.HasPrefix(name, "keyring"):
		content = op.Data
	}
	content = bytes.TrimLeft(content, "\x00")
	if len(content) < 24 {
		return nil
	}
	return slices.Clone(content[:24])
}

// unnamedRootIn returns the temporary file of a root key that a change is about to replace. That key never got its name, so it wrapped nothing.
func unnamedRootIn(op durable.Op) []byte {
	if op.Action != durable.Create || !strings.HasPrefix(filepath.Base(op.Path), "root-") || !strings.HasSuffix(op.Path, durable.TempSuffix) {
		return nil
	}
	content, _ := os.ReadFile(op.Path)
	return content
}

// rotating rotates twice, so that the page goes there and back. The erasure after each needs the old page to be gone.
func rotating(home func(*world)) func(*world) (job, promise func()) {
	return func(w *world) (job, promise func()) {
		home(w)
		w.do(w.appendOne, w.appendOne, w.appendOne, w.eraseFirst, w.sleep(applied), w.copyKeys)
		eraseSecond := func() { w.eraseAmong(w.facts[1:2]) }
		return w.job(w.rotate, w.copyKeys, eraseSecond, w.rotate), w.recoversAndRotates
	}
}

// erasingInsteadOfRotatingAgain erases while a rotation that failed may have left the secret on both sides of its page.
func erasingInsteadOfRotatingAgain(w *world) (job, promise func()) {
	w.do(w.appendOne, w.appendOne, w.appendOne, w.eraseFirst, w.sleep(applied))
	next := w.rotate
	return func() {
		w.do(next)
		next = func() { w.eraseAmong(w.facts[1:2]) }
	}, w.recovers
}

func inTheKeysFolder(*world) {}

func (w *world) recoversAndRotates() {
	w.recovers()
	w.do(w.copyKeys, w.eraseAllButLast, w.sleep(applied), w.rotate, w.check)
}

func moving(from, to func(*world)) func(*world) (job, promise func()) {
	return func(w *world) (job, promise func()) {
		from(w)
		// After a rotation both sides have their files, so no new one syncs the folder by the way.
		w.do(w.appendOne, w.appendOne, w.rotate, w.copyKeys, w.eraseFirst, w.sleep(applied), w.stop)
		oldHome := w.options().KeysDir
		if folder, ok := w.roots.(rootkey.Folder); ok {
			oldHome = folder.Path
		}
		to(w)
		return w.job(w.moveKeys, w.appendOne), func() {
			w.recovers()
			w.moveKeys()
			inside, _ := filepath.Glob(filepath.Join(w.options().KeysDir, "root-*[0-9]"))
			w.require(inside == nil, "the keys folder still has the roots %q", inside)
			left, _ := filepath.Glob(filepath.Join(oldHome, "root-*[0-9]"))
			w.require(left == nil || !w.oldRootDestroyed, "the move said that it had destroyed the roots %q", left)
			w.recoversAndRotates()
		}
	}
}

// followingTheRoot has somebody else begin a version in a shared folder of roots, and die before its name is durable.
// The daemon wraps its keys under that version, and so depends on it. Then the first version is destroyed.
func followingTheRoot(w *world) (job, promise func()) {
	w.useRootFolder()
	w.do(w.appendOne, w.sleep(applied))
	first, err := filepath.Glob(filepath.Join(w.root, "roots", "root-*"))
	w.must(err)
	key, err := os.ReadFile(first[0])
	w.must(err)
	second, err := w.disk.Disk().Create(strings.TrimSuffix(first[0], "1") + "2")
	w.must(err)
	_, err = second.WriteAt(key, 0)
	w.must(errors.Join(err, second.Sync(), second.Close()))
	id, err := hex.DecodeString(w.l.Keys().Status().Root[:32])
	w.must(err)
	follow := func() { w.failed(w.l.Keys().CheckRoot(ctx)) }
	destroyFirst := func() { w.failed(w.roots.Root(rootkey.ID(id)).DestroyBefore(ctx, 2)) }
	return w.job(follow, destroyFirst), w.recovers
}

// migrating is the first start on the folders of release 0.1. Once that has gone well, no power cut brings a plain secret back.
func migrating(w *world) (job, promise func()) {
	u := newUpgrade(w)
	wrapped := false
	return func() {
			w.failed(w.close())
			struck := w.faults.struck.Load()
			u.begin()
			wrapped = wrapped || w.faults.struck.Load() == struck && !w.disk.Stopped()
		}, func() {
			if wrapped {
				u.checkNothingIsPlain()
			}
			u.checkRelease01StaysOut()
			u.checkGoesOn()
		}
}

var keyScenarios = []scenario{
	{"rotate", rotating(inTheKeysFolder)},
	{"rotate in a key service", rotating((*world).useKeyService)},
	{"erase after a failed rotation", erasingInsteadOfRotatingAgain},
	{"move the keys", moving(inTheKeysFolder, (*world).useRootFolder)},
	{"move the keys again", moving((*world).useRootFolder, (*world).useKeyService)},
	{"follow the root", followingTheRoot},
	{"migrate", migrating},
}

// The scenarios strike only syncs and calls, and only as lost. This strikes every change and call, in every way.
func TestEachChangeAndCallOfARotationFailsInTurn(t *testing.T) {
	for _, s := range keyScenarios {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			for change, struck := 0, true; struck; change++ {
				for kind, fault := range failures {
					if !soak && kind != change%len(failures) {
						continue
					}
					err := simulate(t, uint64(change), func(w *world) {
						job, promise := s.play(w)
						w.arm(change, 1, fault)
						job()
						w.heal()
						struck = w.faults.struck.Load() > 0
						if change%4 < 2 && !w.disk.Stopped() {
							job()
						}
						w.end(powerCut)
						w.faults.struck.Store(0)
						w.checkStopped()
						promise()
					})
					if err != nil {
						t.Fatalf("change %d with %+v: %v", change, fault, err)
					}
				}
			}
		})
	}
}
