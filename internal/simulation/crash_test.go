package simulation

import (
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/durable/faultdisk"
)

// A scenario is one short job, small enough to be broken in every way.
type scenario struct {
	name string
	// play prepares a world, and returns the job, and what must hold after the power cut.
	// The job ends at its first fault, and is then run once more, as its user would.
	play func(w *world) (job, promise func())
}

// never is a sync that no scenario reaches.
const never = 1 << 30

// A plan says how a scenario goes wrong. Only syncs are counted: just before
// each, the most is at stake, and any earlier state is one that a cut can leave.
type plan struct {
	scenario
	// The first fault is a kill, or else a sync that fails. The cache survives it.
	first int
	kill  bool
	// The power is cut at a later sync, or else once the job is done.
	cutAt int
	loss  faultdisk.Loss
	// torn, if not 0, seeds a random loss in its place.
	torn uint64
}

func (p plan) String() string {
	first, cut, loss := "", "at the end", fmt.Sprintf("%+v", p.loss)
	if p.first != never && p.kill {
		first = fmt.Sprintf("a kill at sync %d, then ", p.first)
	} else if p.first != never {
		first = fmt.Sprintf("sync %d fails, then ", p.first)
	}
	if p.cutAt != never {
		cut = fmt.Sprint("at sync ", p.cutAt)
	}
	if p.torn != 0 {
		loss = "torn"
	}
	return fmt.Sprintf("%q: %sa cut %s, %s", p.name, first, cut, loss)
}

// An outcome says what there was to vary.
type outcome struct{ syncs, names int }

// A saboteur picks changes to leave out. It is told how many syncs the job has reached, or 0 outside the job.
type saboteur func(w *world, op durable.Op, sync int) bool

func (p plan) run(t *testing.T, sabotage saboteur) (o outcome, _ error) {
	err := simulate(t, 1, func(w *world) {
		w.faults.onlySyncs = true
		job, promise := p.play(w)
		synctest.Wait()
		base := w.faults.count()
		if sabotage != nil {
			w.faults.set(func(op durable.Op) bool { return sabotage(w, op, w.faults.changes-base) })
		}
		w.arm(p.first, 1, faultdisk.Fault{Err: syscall.EIO, Stop: p.kill})
		w.arm(p.cutAt, 1, faultdisk.Fault{Stop: true})
		job()
		if synctest.Wait(); w.faults.count()-base > p.first && w.faults.count()-base <= p.cutAt {
			if w.disk.Stopped() {
				w.end(kill)
			}
			job()
		}
		w.heal()
		w.end(kill)
		w.faults.set(nil)
		o.syncs, o.names = w.faults.count()-base, w.cut(p)
		promise()
	})
	if err != nil {
		return o, fmt.Errorf("%w\nin %v", err, p)
	}
	return o, nil
}

func (w *world) cut(p plan) (names int) {
	w.tell("power cut")
	var err error
	if p.torn != 0 {
		err = w.disk.PowerCut(rand.New(rand.NewPCG(p.torn, 0)))
	} else {
		names, err = w.disk.Lose(p.loss)
	}
	w.must(err)
	w.faults.struck.Store(0)
	w.checkFiles()
	w.checkStopped()
	return names
}

// cuts tries the ways in which the power cut of a plan can turn out.
func (p plan) cuts(t *testing.T, sabotage saboteur) (runs int, _ error) {
	o, err := p.run(t, sabotage)
	for other := range p.variants(o.names) {
		if runs++; err != nil {
			return runs, err
		}
		_, err = other.run(t, sabotage)
	}
	return runs + 1, err
}

// variants yields every subset of up to three changes to folders. Of more, it
// yields each alone and all but each. Then come writes that land out of order, or torn.
func (p plan) variants(names int) iter.Seq[plan] {
	all := uint64(1)<<names - 1
	losses := map[faultdisk.Loss]bool{{KeepNames: all, KeepLastWrite: true}: true, {KeepNames: all, KeepFiles: true}: true, {KeepNames: all}: true}
	for i := range names {
		losses[faultdisk.Loss{KeepNames: 1 << i}], losses[faultdisk.Loss{KeepNames: all &^ (1 << i)}] = true, true
	}
	delete(losses, faultdisk.Loss{})
	return func(yield func(plan) bool) {
		for p.loss = range losses {
			if !yield(p) {
				return
			}
		}
		p.loss, p.torn = faultdisk.Loss{}, uint64(p.first)<<32|uint64(p.cutAt)+1
		yield(p)
	}
}

// firstFaults yields a plan with no first fault, and then one for each kill and each failed sync.
func (s scenario) firstFaults(t *testing.T) iter.Seq[plan] {
	return func(yield func(plan) bool) {
		p := plan{scenario: s, first: never, cutAt: never}
		o, err := p.run(t, nil)
		if err != nil {
			t.Fatal(err)
		}
		for i := 0; yield(p) && i < 2*o.syncs; i++ {
			p.first, p.kill = i/2, i%2 == 0
		}
	}
}

// cutsFrom yields the plan with its cut at the end, and then at each sync from one up to another.
func (p plan) cutsFrom(from, to int) iter.Seq[plan] {
	return func(yield func(plan) bool) {
		for at := from; yield(p) && at < to; at++ {
			p.cutAt = at
		}
	}
}

func TestACutAtEachSyncAfterAFaultAtAnother(t *testing.T) {
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			plans, runs := 0, 0
			for p := range s.firstFaults(t) {
				if plans++; plans > 1 && plans%*sample != 0 {
					continue
				}
				o, err := p.run(t, nil)
				if err != nil {
					t.Fatal(err)
				}
				for p := range p.cutsFrom((p.first+1)%(never+1), o.syncs) {
					if p.cutAt != never && (plans+p.cutAt)%*sample != 0 {
						continue
					}
					n, err := p.cuts(t, nil)
					if runs += n; err != nil {
						t.Fatal(err)
					}
				}
			}
			t.Logf("%d power cuts", runs)
		})
	}
}

// A job that is run again sees what the first run left in the cache, and must not
// take it for durable. For the shortest jobs, the quick run tries that at every sync.
func TestASecondRunTrustsNothingThatTheFirstLeftUnsynced(t *testing.T) {
	for _, s := range scenarios {
		if !slices.Contains([]string{"append", "upload", "follow", "reindex"}, s.name) {
			continue
		}
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			for p := range s.firstFaults(t) {
				_, err := p.run(t, nil)
				if s.name == "append" { // these fall in the first commit after the fault
					p.loss.KeepLastWrite = true
					for p.cutAt = p.first + 1; err == nil && p.cutAt <= p.first+2; p.cutAt++ {
						_, err = p.run(t, nil)
					}
				}
				if err != nil {
					t.Fatal(err)
				}
			}
		})
	}
}

// What the first run has renamed, the second can read, and a power cut in the second can still take back.
func TestASecondRunTrustsNothingBeforeItReplacesAnEncryptedShard(t *testing.T) {
	t.Parallel()
	s := scenarios[slices.IndexFunc(scenarios, func(s scenario) bool { return s.name == "erase, encrypted" })]
	for p := range s.firstFaults(t) {
		if !p.kill || p.first > 10 { // by then the shard has been replaced
			continue
		}
		o, err := p.run(t, nil)
		for p.cutAt = p.first + 1; err == nil && p.cutAt < o.syncs; p.cutAt++ {
			_, err = p.run(t, nil)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}
