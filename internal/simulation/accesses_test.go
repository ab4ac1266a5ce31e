package simulation

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/accesslog"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/durable/faultdisk"
	"github.com/lacuna-ledger/lacuna/internal/state"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// An accessLife is an access log's, with every kind of write in it, and what its callers were told.
type accessLife struct {
	log     *accesslog.Log
	options accesslog.Options
	disk    *faultdisk.Disk
	now     time.Time

	last uint64
	// given has when each fact was given. Those in promised must be in the log whatever happens, and unflushed are the rest.
	given               map[uint64]time.Time
	promised, unflushed []uint64
}

var someReader = accesslog.Caller{Principal: chain.Principal{Name: "reader", Source: entryv1.Source_SOURCE_TOKEN}, Call: "Read"}

func (l *accessLife) clock() time.Time {
	l.now = l.now.Add(time.Microsecond)
	return l.now
}

func (l *accessLife) give(awaited bool) {
	l.last++
	at := l.clock()
	if l.log.Read(ctx, someReader, &accesslog.Given{Facts: []uint64{l.last}}, awaited) != nil {
		return
	}
	l.given[l.last] = at
	l.unflushed = append(l.unflushed, l.last)
	if awaited {
		l.promised = append(l.promised, l.last)
	}
}

func (l *accessLife) flushed(err error) {
	if err == nil {
		l.promised = append(l.promised, l.unflushed...)
	}
}

// kill ends the process, if there is one, and leaves the disk stopped.
func (l *accessLife) kill() {
	l.disk.Stop()
	if l.log != nil {
		_ = l.log.Close() // the disk is off
	}
	l.log = nil
	l.unflushed = nil
}

func (l *accessLife) start() (err error) {
	l.kill()
	l.disk.Restart()
	l.log, err = accesslog.Open(l.options)
	l.options.New = false
	return err
}

// live takes the steps until the power is cut. After any other stop of the disk, which is a kill, it starts again.
func (l *accessLife) live(isCut func() bool) error {
	lazy := func() { l.give(false) }
	awaited := func() { l.give(true) }
	hour := func() { l.now = l.now.Add(time.Hour) }
	flush := func() { l.flushed(l.log.Flush()) }
	cut := func() { l.flushed(l.log.Cut()) }
	stop := func() {
		l.flushed(l.log.Close())
		l.log = nil
	}
	for _, step := range []func(){
		lazy, awaited, lazy, flush, hour, lazy, awaited, stop, lazy, awaited, l.kill, lazy, hour, lazy, cut, awaited, lazy, stop, lazy,
	} {
		for !isCut() && (l.log == nil || l.disk.Stopped()) {
			if err := l.start(); err != nil {
				return err
			}
		}
		if isCut() {
			return nil
		}
		step()
	}
	return nil
}

func (l *accessLife) check() error {
	var logged []uint64
	known := new(accesslog.Digests)
	gaps, err := l.log.Answer(ctx, accesslog.Question{Principal: someReader.Principal.Name}, known, func(line *lacunav1.Access) error {
		logged = append(logged, line.GetSeqs()...)
		return nil
	})
	if err != nil {
		return err
	}
	for seq, at := range l.given {
		covers := func(gap *lacunav1.AccessGap) bool {
			return !at.Before(gap.GetFrom().AsTime()) && !at.After(gap.GetTo().AsTime())
		}
		switch {
		case slices.Contains(logged, seq):
		case slices.Contains(l.promised, seq):
			return fmt.Errorf("the read of fact %d was durable, and is not in the log", seq)
		case !slices.ContainsFunc(gaps, covers):
			return fmt.Errorf("the read of fact %d at %v is neither in the log nor in a gap of %v", seq, at, gaps)
		}
	}
	slices.Sort(logged)
	if len(slices.Compact(slices.Clone(logged))) != len(logged) {
		return fmt.Errorf("a read is in the log twice: %v", logged)
	}
	for _, gap := range gaps {
		if gap.GetCause() == lacunav1.GapDamaged || gap.GetCause() == lacunav1.GapMissing {
			return fmt.Errorf("a crash passes for damage: %v", gap)
		}
	}
	findings, err := l.log.Verify(ctx, known)
	if findings != nil {
		return fmt.Errorf("%v", findings)
	}
	return err
}

// An accessPlan gives one change a fault, and cuts the power at another or at the end.
type accessPlan struct {
	fault          faultdisk.Fault
	faultAt, cutAt int
}

// run tries a cut at random, one that loses all, and one for each change to a folder that keeps only that.
func (p accessPlan) run(t *testing.T, sabotage saboteur) (changes int, _ error) {
	for outcome, names := 0, 0; outcome < names+2; outcome++ {
		root := t.TempDir()
		w := &world{root: root, disk: faultdisk.New(root)}
		l := &accessLife{disk: w.disk, now: time.Date(2031, 3, 1, 9, 0, 0, 0, time.UTC), given: map[uint64]time.Time{}}
		l.options = accesslog.Options{
			Dir: root, Disk: w.disk.Disk(), Retention: accesslog.DefaultRetention, New: true, Now: l.clock, Clock: l.clock,
			Lineage: state.Lineage{{Key: "example.org/1+0+k"}}, Began: []time.Time{l.now},
		}
		changes = 0
		w.disk.Decide(func(op durable.Op) faultdisk.Fault {
			changes++
			if changes == p.faultAt {
				return p.fault
			}
			return faultdisk.Fault{Stop: changes >= p.cutAt, Skip: sabotage != nil && sabotage(w, op, 0)}
		})
		err := l.live(func() bool { return changes >= p.cutAt })
		l.kill()
		w.disk.Decide(nil)
		var cutErr error
		if outcome == 0 {
			cutErr = w.disk.PowerCut(rand.New(rand.NewPCG(uint64(p.faultAt), uint64(p.cutAt))))
		} else {
			names, cutErr = w.disk.Lose(faultdisk.Loss{KeepNames: 1 << outcome >> 2})
		}
		if err := errors.Join(err, cutErr, l.start()); err != nil {
			return changes, err
		}
		if err := errors.Join(l.check(), l.log.Close(), os.RemoveAll(root)); err != nil {
			return changes, fmt.Errorf("%w\nin an access log: %+v, outcome %d", err, p, outcome)
		}
	}
	return changes, nil
}

// cutAccessLog cuts the power at each change of a life, and gives each change each fault. If thorough, it also cuts soon after each fault.
func cutAccessLog(t *testing.T, sabotage saboteur, thorough bool) error {
	changes, err := accessPlan{cutAt: never}.run(t, sabotage)
	if err != nil {
		return err
	}
	var plans, further []accessPlan
	for at := 1; at <= changes; at++ {
		plans = append(plans, accessPlan{cutAt: at})
		for _, fault := range []faultdisk.Fault{{Stop: true}, {Err: syscall.ENOSPC}, {Err: syscall.EIO, Landed: true}} {
			plans = append(plans, accessPlan{fault, at, never})
			for later := 1; thorough && later <= 10; later++ {
				further = append(further, accessPlan{fault, at, at + later})
			}
		}
	}
	for _, p := range append(plans, further...) {
		if _, err := p.run(t, sabotage); err != nil {
			return err
		}
	}
	return nil
}

func TestEveryReadIsInTheAccessLogOrInAGap(t *testing.T) {
	t.Parallel()
	if err := cutAccessLog(t, nil, soak); err != nil {
		t.Fatal(err)
	}
}
