package simulation

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/durable/faultdisk"
)

var onlySites = flag.String("sites", "", "sabotage only the sites that match")

// A site is code that asks for a sync, or for a secret to be overwritten.
type site struct {
	// name is the call into package durable, and three of the functions that led to it.
	name string
	// line is where that call is.
	line string
}

func (s site) String() string { return fmt.Sprintf("%s (%s)", s.name, s.line) }

// closures matches what the compiler adds to the names of function literals.
var closures = regexp.MustCompile(`[(*)]|(\.func\d+|-range\d+|\.gowrap\d+).*`)

// sitesOf returns the sites that are asking for a change: its caller, and each line of package durable on the way.
func sitesOf(op durable.Op) (sites []site) {
	if op.Action == faultdisk.SyncPages || op.Action == faultdisk.SyncMeta {
		return []site{{string(op.Action), "bbolt"}}
	} else if !faultdisk.IsSync(op) && op.Action != durable.Write {
		return nil
	}
	var callers [32]uintptr
	var names []string
	var call, line string
	for frames, more := runtime.CallersFrames(callers[:runtime.Callers(2, callers[:])]), true; more && len(names) < 3; {
		var frame runtime.Frame
		frame, more = frames.Next()
		name := closures.ReplaceAllString(frame.Function[strings.LastIndexByte(frame.Function, '/')+1:], "")
		at := lineName(frame.File, frame.Line)
		switch pkg, _, _ := strings.Cut(name, "."); {
		case slices.Contains([]string{"simulation", "faultdisk", "runtime", "sync", "errgroup"}, pkg):
			more = more && (pkg != "simulation" || call == "")
		case pkg == "durable" && !strings.Contains(name, "Reserve"):
			if call == "Sync" || call == "SyncDir" {
				sites = append(sites, site{fmt.Sprintf("%s in %s", op.Action, name), at})
			}
			call = name[strings.LastIndexByte(name, '.')+1:]
		case len(names) == 0 || names[len(names)-1] != name:
			names, line = append(names, name), cmp.Or(line, at)
		}
	}
	if names == nil || op.Action == durable.Write && !slices.Contains(names, "blobstore.keyring.destroy") {
		return nil
	}
	return append(sites, site{fmt.Sprintf("%s of %s in %s", op.Action, call, strings.Join(names, " < ")), line})
}

// A lead is a plan in which a site had something to sync, and the sync at which it first did.
type lead struct {
	plan
	sync int
}

// A survey is every site that the tests reach, with one lead for each thing that it was seen to sync.
type survey struct {
	mu    sync.Mutex
	sites map[site]map[string]lead
}

func (s *survey) watch(p plan) saboteur {
	return func(w *world, op durable.Op, sync int) bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, at := range sitesOf(op) {
			if s.sites[at] == nil {
				s.sites[at] = map[string]lead{}
			}
			waiting := w.disk.Waiting(op)
			key := fmt.Sprint(p.name, p.kill, p.first < sync, hexadecimal.ReplaceAllString(fmt.Sprint(filepath.Base(op.Path), waiting), ""))
			if _, known := s.sites[at][key]; !known && p.play != nil && waiting != nil {
				s.sites[at][key] = lead{p, sync}
			}
		}
		return false
	}
}

var hexadecimal = regexp.MustCompile(`[0-9a-f]{12}|\d+`)

func takeSurvey(t *testing.T) map[site]map[string]lead {
	s := survey{sites: map[site]map[string]lead{}}
	t.Run("survey", func(t *testing.T) {
		for _, scenario := range scenarios {
			t.Run(scenario.name, func(t *testing.T) {
				t.Parallel()
				for p := range scenario.firstFaults(t) {
					if _, err := p.run(t, s.watch(p)); err != nil {
						t.Error(err)
					}
				}
			})
		}
	})
	if err := cmp.Or(runSeeds(t, s.watch(plan{}), 6, calm), runSeeds(t, s.watch(plan{}), 6, mayhem), cutDaemon(t, s.watch(plan{}))); err != nil {
		t.Fatal(err)
	}
	return s.sites
}

func runSeeds(t *testing.T, sabotage saboteur, seeds uint64, script func(*world)) error {
	for seed := range seeds {
		if err := simulate(t, seed, func(w *world) {
			w.faults.set(func(op durable.Op) bool { return sabotage(w, op, 0) })
			script(w)
		}); err != nil {
			return err
		}
	}
	return nil
}

func leaveOut(match func(site) bool) saboteur {
	return func(_ *world, op durable.Op, _ int) bool { return slices.ContainsFunc(sitesOf(op), match) }
}

// reach is for how many syncs after one that was left out the power is cut, and then at the end.
const reach = 30

// catch leaves out what a site asks for, and returns the first broken promise.
// Failing that, it returns the first sign of something that was left unsynced.
func catch(t *testing.T, at site, leads map[string]lead) error {
	sabotage := leaveOut(func(s site) bool { return s == at })
	if strings.Contains(at.name, "server.") {
		return cutDaemon(t, sabotage)
	}
	ordered := slices.SortedFunc(maps.Values(leads), func(a, b lead) int {
		return cmp.Or(cmp.Compare(b.first, a.first), cmp.Compare(a.name, b.name))
	})
	for _, l := range ordered {
		if _, err := l.run(t, sabotage); err != nil {
			return err
		}
	}
	unsynced := runSeeds(t, sabotage, 6, calm)
	settled := unsynced != nil || covered[at.name] != ""
	if settled { // the search that finds nothing is the long one
		ordered = slices.DeleteFunc(ordered, func(l lead) bool { return l.first != never })
	}
	for _, l := range ordered {
		for p := range l.cutsFrom(l.sync, l.sync+reach) {
			if _, err := p.cuts(t, sabotage); err != nil {
				return err
			}
		}
	}
	// A later sync that fails drops what this one should have saved.
	for _, l := range ordered {
		for first := l.sync; l.first == never && first < l.sync+reach; first++ {
			p := l.plan
			p.first = first
			if _, err := p.run(t, sabotage); err != nil {
				return err
			}
		}
	}
	if settled {
		return unsynced
	}
	return runSeeds(t, sabotage, 6, mayhem)
}

func TestTheSimulationCanFail(t *testing.T) {
	for _, essential := range []string{"sync of Sync in journal.Journal.Append", "sync of Sync in blobstore.packWriter.write", "write of WriteAt in blobstore.slots.put"} {
		if runSeeds(t, leaveOut(func(s site) bool { return strings.HasPrefix(s.name, essential) }), 20, mayhem) == nil {
			t.Errorf("leaving out the %s went unnoticed", essential)
		}
	}
}

func TestLeavingOutAnySyncIsNoticed(t *testing.T) {
	if !soak {
		t.Skip("part of `make soak`")
	}
	sites := takeSurvey(t)
	checkEverySyncIsReached(t, sites)
	for _, at := range slices.SortedFunc(maps.Keys(sites), func(a, b site) int { return cmp.Compare(a.String(), b.String()) }) {
		if !regexp.MustCompile(*onlySites).MatchString(at.String()) {
			continue
		}
		t.Run("", func(t *testing.T) {
			t.Parallel()
			report(t, at, catch(t, at, sites[at]))
		})
	}
}

func report(t *testing.T, at site, noticed error) {
	switch why := covered[at.name]; {
	case noticed != nil && why != "":
		t.Errorf("%v is listed as covered, and is needed: %v", at, noticed)
	case noticed != nil:
		lines := strings.Split(noticed.Error(), "\n")
		t.Logf("caught: %v: %.160s; %.110s", at, lines[0], lines[len(lines)-1])
	case why != "":
		t.Logf("covered: %v: %s", at, why)
	default:
		t.Errorf("NOT CAUGHT: %v", at)
	}
}
