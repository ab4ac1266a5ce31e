package accesslog

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/durable/faultdisk"
)

// A life is a log's, with every kind of write in it, and what its callers were told.
type life struct {
	*rig
	next uint64
	// given has when each fact was given, and promised those that must be in the log whatever happens.
	given    map[uint64]time.Time
	promised []uint64
	// unflushed are given, and not promised yet.
	unflushed []uint64
}

func (l *life) give(by Caller) {
	l.next++
	at := l.time()
	if l.disk.Stopped() || l.read(by, l.next) != nil {
		return
	}
	l.given[l.next] = at
	l.unflushed = append(l.unflushed, l.next)
	if by == officer {
		l.promised = append(l.promised, l.next)
	}
}

func (l *life) flushed(err error) {
	if err == nil {
		l.promised = append(l.promised, l.unflushed...)
	}
}

func (l *life) restart(clean bool) {
	if clean {
		l.flushed(l.Close())
	}
	l.unflushed = nil
	l.open()
}

func (l *life) live() {
	l.open()
	both := func() {
		l.give(service)
		l.give(officer)
		l.give(service)
	}
	both()
	l.flushed(l.Flush())
	l.pass(time.Hour)
	both()
	l.restart(true)
	both()
	l.restart(false)
	l.give(service)
	l.pass(time.Hour)
	l.give(service)
	l.flushed(l.Cut())
	both()
	l.restart(true)
	l.give(service)
}

// check runs after the next start.
func (l *life) check() error {
	lines, gaps := l.ask(Question{Principal: service.Principal.Name})
	officers, _ := l.ask(Question{Principal: officer.Principal.Name})
	var logged []uint64
	for _, line := range append(lines, officers...) {
		logged = append(logged, line.GetSeqs()...)
	}
	for seq, at := range l.given {
		switch {
		case slices.Contains(logged, seq):
		case slices.Contains(l.promised, seq):
			return fmt.Errorf("fact %d was promised to be in the log", seq)
		case !inGap(gaps, at):
			return fmt.Errorf("fact %d, given at %v, is neither in the log nor in a gap of %v", seq, at, gaps)
		}
	}
	slices.Sort(logged)
	if len(slices.Compact(slices.Clone(logged))) != len(logged) {
		return fmt.Errorf("a fact is in the log twice: %v", logged)
	}
	if findings := l.findings(); findings != nil {
		return fmt.Errorf("%v", findings)
	}
	return nil
}

// everyFault gives each change of a life a fault in turn, and then cuts the power. skip picks syncs that are left out.
func everyFault(t *testing.T, faults []faultdisk.Fault, skip func(durable.Op) bool) error {
	for _, fault := range faults {
		for at, reached := 0, true; reached; at++ {
			// The first cut is at random, the second loses all, and each later one keeps one change to a folder.
			for cut, names := 0, 0; cut < names+2; cut++ {
				l := &life{rig: newRig(t), given: map[uint64]time.Time{}}
				changes := 0
				l.disk.Decide(func(op durable.Op) faultdisk.Fault {
					changes++
					if changes-1 == at {
						return fault
					}
					return faultdisk.Fault{Skip: skip(op)}
				})
				l.live()
				reached = changes > at
				l.must(l.journal.close())
				l.disk.Decide(nil)
				if cut == 0 {
					l.must(l.disk.PowerCut(rand.New(rand.NewPCG(1, uint64(at)))))
				} else {
					names = sure(l.disk.Lose(faultdisk.Loss{KeepNames: 1 << cut >> 2}))
				}
				l.open()
				if err := errors.Join(l.check(), l.journal.close()); err != nil {
					return fmt.Errorf("%+v at change %d, cut %d: %w", fault, at, cut, err)
				}
			}
		}
	}
	return nil
}

func TestEveryReadIsInTheLogOrInAGapAfterAnyFault(t *testing.T) {
	t.Parallel()
	faults := []faultdisk.Fault{{Stop: true}, {Err: syscall.ENOSPC}, {Err: syscall.EIO, Landed: true}}
	if err := everyFault(t, faults, func(durable.Op) bool { return false }); err != nil {
		t.Error(err)
	}
}

func TestEachSyncIsNeeded(t *testing.T) {
	t.Parallel()
	isSegment := func(path string) bool { return filepath.Base(path)[0] == '2' }
	for name, skip := range map[string]func(durable.Op) bool{
		"the folder's name":  func(op durable.Op) bool { return filepath.Base(op.For) == Folder },
		"a new journal":      func(op durable.Op) bool { return filepath.Base(op.Path) == journalName+durable.TempSuffix },
		"a journal's name":   func(op durable.Op) bool { return filepath.Base(op.For) == journalName },
		"a journal's frame":  func(op durable.Op) bool { return filepath.Base(op.Path) == journalName },
		"a segment":          func(op durable.Op) bool { return op.Action == durable.Sync && isSegment(op.Path) },
		"a segment's name":   func(op durable.Op) bool { return isSegment(op.For) },
		"the file of a stop": func(op durable.Op) bool { return filepath.Base(op.Path) == stoppedName+durable.TempSuffix },
	} {
		syncs := func(op durable.Op) bool { return faultdisk.IsSync(op) && skip(op) }
		if everyFault(t, []faultdisk.Fault{{Stop: true}}, syncs) == nil {
			t.Errorf("the sync of %s was left out, and nothing noticed", name)
		}
	}
}
