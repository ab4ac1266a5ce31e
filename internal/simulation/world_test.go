package simulation

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"filippo.io/age"

	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/deletionledger"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/durable/faultdisk"
	"github.com/lacuna-ledger/lacuna/internal/erasure"
	"github.com/lacuna-ledger/lacuna/internal/holds"
	"github.com/lacuna-ledger/lacuna/internal/keyring"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/rootkey"
	"github.com/lacuna-ledger/lacuna/internal/snapshot"
)

var ctx = context.Background()

// A world is one machine. Its clock is synctest's, so a pause costs nothing
// and the background work happens at the same steps in every run of a seed.
type world struct {
	*rand.Rand
	model
	t    *testing.T
	root string
	disk *faultdisk.Disk

	l        *ledger.Ledger
	eraser   *erasure.Eraser
	registry *holds.Registry
	keeper   *snapshot.Keeper
	unfollow func()
	tiered   bool
	// identities open the snapshot store, if that is encrypted to recipients.
	identities []age.Identity
	recipients []string
	// damaged says that a scenario has spoilt a file, which verifying the stopped ledger would find.
	damaged bool
	// skew is how far the machine's clock is ahead of the true one.
	skew atomic.Int64

	// roots is where new roots are made, or nil for the keys folder.
	roots     rootkey.Home
	keyCopies []keyCopy
	// oldRootDestroyed is set once a move of the keys has said so.
	oldRootDestroyed bool

	faults  faults
	crashes int
	story   []string
}

// faults decides each change's fault.
type faults struct {
	mu      sync.Mutex
	changes int
	// onlySyncs makes the syncs and the calls to the key service the only changes that are counted and struck.
	onlySyncs bool
	armed     []armed
	struck    atomic.Int64
	// sabotage, if set, picks changes that are silently left out.
	sabotage func(durable.Op) bool
	// paused is set while the test itself calls the key service.
	paused atomic.Bool
	// keys has some bytes of each root key and each write of slots.
	keys [][]byte
}

// An armed fault strikes the changes from one up to another.
type armed struct {
	from, to int
	fault    faultdisk.Fault
}

func (f *faults) decide(op durable.Op) faultdisk.Fault {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.paused.Load() {
		return faultdisk.Fault{}
	}
	if unused := unnamedRootIn(op); unused != nil {
		f.keys = slices.DeleteFunc(f.keys, func(key []byte) bool { return bytes.Contains(unused, key) })
	}
	if key := keyIn(op); key != nil {
		f.keys = append(f.keys, key)
	}
	counts := !f.onlySyncs || faultdisk.IsSync(op) || op.Action == call
	if counts {
		f.changes++
	}
	for _, a := range f.armed {
		if f.changes > a.from && f.changes <= a.to && counts {
			f.struck.Add(1)
			return a.fault
		}
	}
	return faultdisk.Fault{Skip: f.sabotage != nil && f.sabotage(op)}
}

func (f *faults) count() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.changes
}

func (f *faults) set(sabotage func(durable.Op) bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.sabotage = sabotage
}

type violation struct{ error }

// simulate runs a script in a new world, and returns the first thing that went wrong.
func simulate(t *testing.T, seed uint64, script func(*world)) (err error) {
	root, err := os.MkdirTemp(os.Getenv("LACUNA_SIMULATION_DIR"), "simulation")
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(root)
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, Rand: rand.New(rand.NewPCG(seed, 0)), model: newModel(), root: root, disk: faultdisk.New(root)}
		w.disk.Decide(w.faults.decide)
		defer func() {
			cause := recover()
			w.disk.Stop()
			_ = w.close() // the disk is off
			if v, ok := cause.(violation); ok {
				err = fmt.Errorf("%w\nafter: %q", v.error, w.story[max(0, len(w.story)-25):])
			} else if cause != nil {
				panic(cause)
			}
		}()
		script(w)
	})
	return err
}

func (w *world) require(ok bool, format string, args ...any) {
	if !ok {
		panic(violation{fmt.Errorf(format, args...)})
	}
}

func (w *world) must(err error) { w.require(err == nil, "%w", err) }

func (w *world) tell(format string, args ...any) {
	w.story = append(w.story, fmt.Sprintf(format, args...))
}

// arm makes count changes fail, after some more have succeeded.
func (w *world) arm(after, count int, fault faultdisk.Fault) {
	synctest.Wait()
	w.tell("arm %+v for %d after %d", fault, count, after)
	w.faults.mu.Lock()
	defer w.faults.mu.Unlock()
	from := w.faults.changes + after
	w.faults.armed = append(w.faults.armed, armed{from, from + count, fault})
}

// heal withdraws the faults that have not struck yet.
func (w *world) heal() {
	synctest.Wait()
	w.faults.mu.Lock()
	defer w.faults.mu.Unlock()
	w.faults.armed = nil
}

// failed reports whether a call met a fault. Any other failure is a violation.
func (w *world) failed(err error) bool {
	if err != nil {
		synctest.Wait()
		w.tell("failed: %v", err)
		w.require(w.faults.struck.Load() > 0 || w.disk.Stopped(), "with no fault, a call failed: %w", err)
	}
	return err != nil
}

func (w *world) home() string { return filepath.Join(w.root, fmt.Sprint("life-", w.life)) }

func (w *world) options() ledger.Options {
	return ledger.Options{
		Dir: filepath.Join(w.home(), "data", "tenants", "t"), KeysDir: filepath.Join(w.home(), "keys", "t"),
		Tenant: "t", Disk: w.disk.Disk(), Now: w.clock, Roots: keyring.Roots{Home: w.roots},
	}
}

// clock is the time as the machine has it.
func (w *world) clock() time.Time { return time.Now().Add(time.Duration(w.skew.Load())) }

func (w *world) deletionLedgerDir() string { return filepath.Join(w.home(), "deletions", "t") }

func (w *world) tier() bucket.Bucket {
	return bucket.Folder{Disk: w.disk.Disk(), Dir: filepath.Join(w.root, "tier")}
}

const retention = 1000 * time.Hour

func (w *world) deletionLedger(now func() time.Time) *deletionledger.Ledger {
	return deletionledger.New(deletionledger.Options{Tenant: "t", Dir: w.deletionLedgerDir(), Retention: retention, Disk: w.disk.Disk(), Now: now})
}

func (w *world) open() (err error) {
	if w.l, err = ledger.Open(w.options()); err != nil {
		return err
	}
	w.checkNoStraySecret()
	if w.tiered {
		w.must(w.l.UseTier(w.tier(), 0))
	}
	w.must(w.serve())
	return nil
}

// serve starts what the daemon runs beside an open ledger.
func (w *world) serve() (err error) {
	removals := w.deletionLedger(w.clock)
	w.keeper, err = snapshot.New(w.l, snapshot.Options{Store: w.store().Store, Tenant: "t", Access: w.store().Access, Recipients: w.recipients})
	if err != nil {
		return err
	}
	following, cancel := context.WithCancel(ctx)
	var follower sync.WaitGroup
	follower.Go(func() { w.keeper.RunFollower(following) })
	w.unfollow = func() { cancel(); follower.Wait() }
	w.registry = holds.New(w.l.State, w.l.Writer)
	w.eraser = erasure.Start(w.l.State, w.l.Writer, erasure.Options{Copies: w.keeper, DeletionLedger: removals})
	return nil
}

func (w *world) close() (err error) {
	if w.eraser != nil {
		w.eraser.Close()
		w.unfollow()
	}
	if w.l != nil {
		err = w.l.Close()
	}
	w.l, w.eraser = nil, nil
	return err
}

// An ending is how a run of the daemon ends.
type ending int

const (
	stop ending = iota
	kill
	powerCut
)

func (w *world) end(how ending) {
	synctest.Wait()
	w.tell("end by %s", [...]string{"stop", "kill", "power cut"}[how])
	if how != stop {
		w.disk.Stop()
		w.crashes++
	}
	if err := w.close(); how == stop {
		w.failed(err)
	}
	if w.disk.Restart(); how == powerCut {
		w.must(w.disk.PowerCut(w.Rand))
		w.checkFiles()
	}
}

// start opens the ledger, however often armed faults break its recovery, and checks it.
func (w *world) start() {
	for {
		struck := w.faults.struck.Load()
		err := w.open()
		if synctest.Wait(); err == nil && !w.disk.Stopped() {
			break
		}
		w.require(w.faults.struck.Load() > struck, "with no fault, the ledger does not open: %w", errors.Join(err))
		w.tell("recovery failed: %v", err)
		w.end(kill + ending(w.IntN(2)))
	}
	w.tell("started")
	w.check()
}

// settle gives the background work time to get over the last fault, and checks that it does.
func (w *world) settle() {
	if w.heal(); w.disk.Stopped() {
		w.end(kill + ending(w.IntN(2)))
		w.start()
	}
	time.Sleep(70 * time.Second)
	synctest.Wait()
	w.faults.struck.Store(0)
	w.check()
	w.checkSettled()
}
