package simulation

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/durable/faultdisk"
	"github.com/lacuna-ledger/lacuna/internal/snapshot"
)

var (
	soak      = os.Getenv("LACUNA_SOAK") != ""
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	crashes   = flag.Int("crashes", 60, "how many crashes to simulate; 1 runs one seed")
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
			w.life++
			_, err := w.store().Restore(ctx, w.options(), snapshot.RestoreOptions{Snapshot: from.ID})
			w.must(err)
			w.checkSynced()
			w.rewind(from.Size)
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
	steps := []func(){w.appendFacts, w.upload, w.cite, w.upload, w.hold, w.appendFacts, w.snapshot, w.checkpoint, w.pause, w.erase, w.release, w.erase}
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

// site names the code that asked for a sync, or for a secret to be overwritten.
func site(op durable.Op) string {
	if op.Action != durable.Sync && op.Action != durable.SyncDir && op.Action != durable.Write {
		return ""
	}
	var callers [24]uintptr
	var names []string
	for frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers[:])]); len(names) < 3; {
		frame, more := frames.Next()
		name := frame.Function[strings.LastIndexByte(frame.Function, '/')+1:]
		if strings.HasPrefix(name, "simulation.") && names != nil || !more {
			break
		}
		if !strings.HasPrefix(name, "simulation.") && !strings.HasPrefix(name, "faultdisk.") && !strings.HasPrefix(name, "durable.") {
			names = append(names, strings.NewReplacer("(*", "", ")", "").Replace(name))
		}
	}
	if op.Action == durable.Write && !slices.Contains(names, "blobstore.keyring.destroy") {
		return ""
	}
	return fmt.Sprintf("%s in %s", op.Action, strings.Join(names, " < "))
}

// caught leaves out what one site asks for, and returns the first run that notices.
func caught(t *testing.T, at func(string) bool, seeds uint64, scripts ...func(*world)) error {
	for _, script := range scripts {
		for seed := range seeds {
			err := simulate(t, seed, func(w *world) {
				w.faults.sabotage = func(op durable.Op) bool { return at(site(op)) }
				script(w)
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func TestTheSimulationCanFail(t *testing.T) {
	for _, essential := range []string{"sync in journal.Journal.Append", "sync in blobstore.packWriter.write", "write in blobstore.slots.put"} {
		if err := caught(t, func(site string) bool { return strings.HasPrefix(site, essential) }, 20, mayhem); err == nil {
			t.Errorf("leaving out the %s went unnoticed", essential)
		}
	}
	if !soak {
		return
	}
	sites := map[string]bool{}
	if err := caught(t, func(site string) bool { sites[site] = true; return false }, 6, calm, mayhem); err != nil {
		t.Fatal(err)
	}
	delete(sites, "")
	for _, name := range slices.Sorted(maps.Keys(sites)) {
		if err := caught(t, func(site string) bool { return site == name }, 6, calm, mayhem); err != nil {
			t.Logf("caught: %s: %.90s", name, strings.Split(err.Error(), "\n")[0])
		} else {
			t.Logf("NOT CAUGHT: %s", name)
		}
	}
}
