package simulation

import (
	"flag"
	"fmt"
	"os"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/lacuna-ledger/lacuna/internal/durable/faultdisk"
)

var (
	soak      = os.Getenv("LACUNA_SOAK") != ""
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	crashes   = flag.Int("crashes", 60, "how many crashes to simulate; 1 runs one seed")
	sample    = flag.Int("sample", 47, "break the scenarios at one sync in so many; 1 is every one")
)

var failures = []faultdisk.Fault{
	{Err: syscall.EIO}, {Err: syscall.EIO, Landed: true}, {Err: syscall.ENOSPC}, {Err: syscall.ENOSPC, Landed: true},
	{Stop: true}, {Stop: true, Landed: true},
}

// mayhem interleaves steps, faults and restarts.
func mayhem(w *world) {
	restart := func(how ending) {
		if w.end(how); w.IntN(4) == 0 {
			w.arm(w.IntN(25), 1, pick(w, failures))
		}
		w.start()
	}
	if w.IntN(2) == 0 {
		w.useKeyService()
	}
	if w.IntN(3) == 0 {
		w.encryptStore()
	}
	w.arm(w.IntN(120), 1, pick(w, failures))
	w.start()
	for range 60 {
		if w.IntN(4) == 0 {
			w.arm(w.IntN(pick(w, []int{4, 16, 40})), pick(w, []int{1, 1, 1, 8}), pick(w, failures))
		}
		w.step()
		switch synctest.Wait(); {
		case w.disk.Stopped() || w.IntN(12) == 0:
			restart(pick(w, []ending{kill, powerCut, powerCut}))
		case w.IntN(30) == 0:
			restart(stop)
		case w.IntN(30) == 0:
			w.settle()
		case w.IntN(30) == 0:
			w.restore()
		}
	}
	w.settle()
	restart(powerCut)
	w.settle()
	w.checkRoomGivenBack()
}

func TestInvariantsHoldThroughFaultsAndCrashes(t *testing.T) {
	seed, done := *firstSeed, 0
	for ; done < *crashes; seed++ {
		if err := simulate(t, seed, func(w *world) { mayhem(w); done += w.crashes }); err != nil {
			t.Fatalf("replay with -seed %d -crashes 1: %v", seed, err)
		}
	}
	t.Logf("%d crashes in %d seeds", done, seed-*firstSeed)
}

// calm takes steps with no fault. Whenever all is still, everything that was written must have been synced.
func calm(w *world) {
	w.start()
	for i := range 120 {
		w.checkSynced()
		switch w.step(); {
		case i%40 == 20:
			w.end(stop)
			w.checkSynced()
			w.start()
		case i%40 == 39 && len(w.snapshots) > 0:
			from := pick(w, w.snapshots)
			w.settle()
			w.end(stop)
			w.restoreFrom(from)
			w.checkSynced()
			w.start()
		}
	}
}

func TestNothingIsLeftUnsynced(t *testing.T) {
	for seed := range uint64(3) {
		if err := simulate(t, seed, calm); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

// tour makes every kind of change once, from an empty folder to a clean stop.
func tour(w *world) {
	w.start()
	steps := []func(){w.appendFacts, w.upload, w.cite, w.upload, w.hold, w.appendFacts, w.snapshot, w.checkpoint, w.pause, w.erase, w.release, w.erase, w.rotate}
	for _, step := range steps {
		if step(); w.disk.Stopped() || w.faults.struck.Load() > 0 {
			return
		}
		synctest.Wait()
	}
	w.end(stop)
}

func TestEachChangeFailsInTurnAndThenOneOfTheRecovery(t *testing.T) {
	const seed, recoveryChanges = 3, 30
	var changes int
	if err := simulate(t, seed, func(w *world) { tour(w); synctest.Wait(); changes = w.faults.changes }); err != nil {
		t.Fatal(err)
	}
	for change := range changes {
		for kind, fault := range failures {
			// The quick run gives each third change one kind of fault. The soak gives each every kind.
			if !soak && (change%3 != 0 || kind != change/3%len(failures)) {
				continue
			}
			second := (change*7 + kind) % recoveryChanges
			err := simulate(t, seed, func(w *world) {
				w.arm(change, 1, fault)
				if tour(w); w.l != nil && !w.disk.Stopped() && change%2 == 0 {
					w.appendFacts() // the same run goes on after the fault
				}
				w.end(kill + ending(change/2%2))
				w.arm(second, 1, fault)
				w.start()
				w.appendFacts()
				w.heal()
				w.end(powerCut)
				w.start()
				w.settle()
			})
			if err != nil {
				t.Fatalf("change %d of %d with %+v, then change %d of the recovery: %v", change, changes, fault, second, err)
			}
		}
	}
	t.Logf("%d changes", changes)
}

// brief is a small life: a fact, a large upload, a fact that cites it, and the erasure of both.
func brief(w *world) {
	w.do(w.appendOne, w.citeLarge, w.eraseAll, w.stop)
}

func TestEveryPairOfAFaultAndOneInTheRecovery(t *testing.T) {
	// It reports whether each fault struck, and so whether there are more changes to try.
	run := func(t *testing.T, first, second int, fault faultdisk.Fault, how ending) (struck [2]bool) {
		err := simulate(t, uint64(first), func(w *world) {
			w.start()
			w.arm(first, 1, fault)
			brief(w)
			struck[0] = w.faults.struck.Load() > 0
			w.heal()
			w.end(how)
			w.arm(second, 1, fault)
			w.start()
			w.sleep(applied)() // the recovery includes applying the journal, and finishing the erasure
			struck[1] = w.faults.struck.Load() > 1
			w.heal()
			w.end(powerCut)
			w.start()
			w.settle()
		})
		if err != nil {
			t.Fatalf("change %d, then change %d of the recovery: %v", first, second, err)
		}
		return struck
	}
	for kind, fault := range failures {
		t.Run(fmt.Sprintf("%+v", fault), func(t *testing.T) {
			t.Parallel()
			pairs, stride := 0, 1
			if !soak {
				stride = 18
			}
			for _, how := range []ending{kill, powerCut} {
				for first, struck := (3*kind)%stride, [2]bool{true}; struck[0]; first += stride {
					for second := (first + kind) % stride; ; second += stride {
						if struck = run(t, first, second, fault, how); !struck[1] {
							break
						}
						pairs++
					}
				}
			}
			t.Logf("%d pairs", pairs)
		})
	}
}
