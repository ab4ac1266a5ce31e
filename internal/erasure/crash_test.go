package erasure_test

import (
	"context"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/deletionledger"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/durable/faultdisk"
	"github.com/lacuna-ledger/lacuna/internal/erasure"
	"github.com/lacuna-ledger/lacuna/internal/keyring/keyringtest"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
)

// A machine has a ledger, a snapshot store and a deletion ledger on a disk that fails.
type machine struct {
	*bench
	disk *faultdisk.Disk
}

func (m *machine) start() {
	m.l = must(ledger.Open(ledger.Options{Dir: filepath.Join(m.root, "data"), KeysDir: filepath.Join(m.root, "keys"), Disk: m.disk.Disk()}))
}

func (m *machine) startEraser() {
	m.Eraser = erasure.Start(m.l.State, m.l.Writer, erasure.Options{
		Retry: time.Millisecond,
		Copies: store(func(context.Context) error {
			return m.disk.Disk().WriteFile(filepath.Join(m.root, "scrubbed"), nil)
		}),
		DeletionLedger: deletionledger.New(deletionledger.Options{Dir: filepath.Join(m.root, "deletions"), Retention: time.Hour, Disk: m.disk.Disk()}),
	})
}

func (m *machine) recorded() (removals []deletionledger.Removal) {
	for r, err := range deletionledger.Read(filepath.Join(m.root, "deletions")) {
		if err == nil && r.Line.Event == deletionledger.Removed && !slices.Contains(removals, r.Line.Removal) {
			removals = append(removals, r.Line.Removal)
		}
	}
	return removals
}

// eraseWithFault erases a subject of two facts, with a fault at one change to the disk, which it returns.
func eraseWithFault(t *testing.T, at int, fault faultdisk.Fault) (m *machine, blobs []chain.BlobRef, hit durable.Op, acknowledged bool) {
	m = &machine{bench: &bench{t: t, root: t.TempDir()}}
	m.disk = faultdisk.New(m.root)
	m.start()
	m.startEraser()
	m.add(fact("s", "one", "Ada"), fact("s", "two", "Ada"), fact("s", "three", "Bob"))
	blobs = slices.AppendSeq(slices.Collect(must(m.l.Entry(1)).Blobs()), must(m.l.Entry(2)).Blobs())
	blobs = slices.DeleteFunc(blobs, func(ref chain.BlobRef) bool { return ref.Sharing == chain.SharedStream }) // Bob's fact is in it too
	if err := m.l.Flush(); err != nil {
		t.Fatal(err)
	}
	m.disk.Decide(func(op durable.Op) faultdisk.Fault {
		if at--; at != -1 {
			return faultdisk.Fault{}
		}
		hit = op
		return fault
	})
	_, err := m.try(&request{Subject: "Ada"}, "")
	m.disk.Decide(nil)
	return m, blobs, hit, err == nil
}

// wantAllOrNothing waits for an erasure that was ordered, and holds every record against what happened.
func (m *machine) wantAllOrNothing(blobs []chain.BlobRef, acknowledged bool) {
	m.add(fact("s", "four")) // whatever was linked is durable after this
	eventually(m.t, "the completion", func() bool { return len(m.l.Standing().Incomplete()) == 0 })
	ordered := len(slices.Collect(m.l.Past().Erasures(false))) > 0
	if ordered {
		m.wantErased(1, 2)
	} else if m.wantErased(); acknowledged {
		m.t.Error("an acknowledged erasure was lost")
	}
	if recorded := m.recorded(); ordered != (len(recorded) == 3) || !ordered && len(recorded) > 0 {
		m.t.Errorf("ordered: %v; recorded: %v", ordered, recorded)
	}
	for _, blob := range blobs {
		if m.l.Blobs().HasSecret(blob.Number) == ordered {
			m.t.Errorf("ordered: %v, and so is the secret of blob %d there", ordered, blob.Number)
		}
	}
	m.Close()
	ledgertest.Close(m.t, m.l)
}

func TestAPowerCutAtEveryChangeEndsInAWholeErasureOrNone(t *testing.T) {
	var paths string
	for at, more := 0, true; more; at++ {
		m, blobs, hit, acknowledged := eraseWithFault(t, at, faultdisk.Fault{Err: faultdisk.ErrOff, Landed: at%2 == 0, Stop: true})
		more, paths = hit.Path != "", paths+" "+filepath.Base(hit.Path)
		m.disk.Stop()
		m.Close()
		_ = m.l.Close() // the machine is off
		if err := m.disk.PowerCut(rand.New(rand.NewPCG(1, uint64(at)))); err != nil {
			t.Fatal(err)
		}
		_, found := keyringtest.Gather(t, nil, filepath.Join(m.root, "keys")).Secret(blobs[0].BlobID)
		if found && len(m.recorded()) > 0 {
			t.Fatalf("change %d: the deletion ledger tells of a removal, and the secret is there", at)
		}
		m.start()
		m.startEraser()
		m.wantAllOrNothing(blobs, acknowledged)
	}
	for _, step := range []string{"journal", "keyring", ".pack", "scrubbed", ".jsonl"} {
		if !strings.Contains(paths, step) {
			t.Errorf("no crash came in %s:%s", step, paths)
		}
	}
}

func TestAnErrorAtEveryChangeIsOvercomeWithoutARestart(t *testing.T) {
	for at, more := 0, true; more; at++ {
		m, blobs, hit, acknowledged := eraseWithFault(t, at, faultdisk.Fault{Err: syscall.EIO})
		more = hit.Path != ""
		m.wantAllOrNothing(blobs, acknowledged)
	}
}
