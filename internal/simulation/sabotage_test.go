package simulation

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/durable/faultdisk"
)

var onlyPoints = flag.String("points", "", "sabotage only the points that match")

// A lead is a plan in which a route had something to sync, and the sync at which it first did.
type lead struct {
	plan
	sync int
}

// A sighting is what the tests saw of one route.
type sighting struct {
	points map[point]bool
	// leads has one lead for each thing that the route was seen to sync.
	leads map[string]lead
}

func (s sighting) names() []string {
	var names []string
	for p := range s.points {
		names = append(names, p.String())
	}
	slices.Sort(names)
	return names
}

// A survey is every route that the tests take.
type survey struct {
	mu     sync.Mutex
	routes map[route]sighting
}

func (s *survey) watch(p plan) saboteur {
	return func(w *world, op durable.Op, sync int) bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, r := range routesOf(op) {
			if _, known := s.routes[r]; !known {
				s.routes[r] = sighting{map[point]bool{}, map[string]lead{}}
			}
			seen := s.routes[r]
			seen.points[point{w.nameOf(op), p.name}] = true
			waiting := w.disk.Waiting(op)
			key := fmt.Sprint(p.name, p.kill, p.first < sync, hexadecimal.ReplaceAllString(fmt.Sprint(filepath.Base(op.Path), waiting), ""))
			if _, known := seen.leads[key]; !known && p.play != nil && waiting != nil {
				seen.leads[key] = lead{p, sync}
			}
		}
		return false
	}
}

var hexadecimal = regexp.MustCompile(`[0-9a-f]{12}|\d+`)

// takeSurvey runs each job. If thorough, it also runs each after every fault, and adds random runs.
func takeSurvey(t *testing.T, thorough bool) map[route]sighting {
	s := survey{routes: map[route]sighting{}}
	t.Run("survey", func(t *testing.T) {
		for _, scenario := range scenarios {
			t.Run(scenario.name, func(t *testing.T) {
				t.Parallel()
				plans := slices.Values([]plan{{scenario: scenario, first: never, cutAt: never}})
				if thorough {
					plans = scenario.firstFaults(t)
				}
				for p := range plans {
					if _, err := p.run(t, s.watch(p)); err != nil {
						t.Error(err)
					}
				}
			})
		}
	})
	_, err := cutDaemonAt(t, never, faultdisk.Loss{}, s.watch(plan{scenario: scenario{name: firstStart}}))
	if thorough {
		err = cmp.Or(err, cutAccessLog(t, s.watch(plan{scenario: scenario{name: accessLog}}), false))
		random := s.watch(plan{scenario: scenario{name: randomRun}})
		err = cmp.Or(err, runSeeds(t, random, 6, calm), runSeeds(t, random, 6, mayhem))
	}
	if err != nil {
		t.Fatal(err)
	}
	return s.routes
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

// reach is for how many syncs after one that was left out the power is cut, and then at the end.
const reach = 30

// catch leaves out what comes by one route, and returns the first broken promise.
// Failing that, it returns the first sign of something that was left unsynced.
func catch(t *testing.T, r route, seen sighting) error {
	sabotage := func(_ *world, op durable.Op, _ int) bool { return slices.Contains(routesOf(op), r) }
	// The scenarios need the lines of package durable.
	if seen.isIn(accessLog) && !r.withinDurable() {
		return cutAccessLog(t, sabotage, true)
	}
	if seen.onlyIn(firstStart) {
		return cutDaemon(t, sabotage)
	}
	ordered := slices.SortedFunc(maps.Values(seen.leads), func(a, b lead) int {
		return cmp.Or(cmp.Compare(b.first, a.first), cmp.Compare(a.name, b.name))
	})
	for _, l := range ordered {
		if _, err := l.run(t, sabotage); err != nil {
			return err
		}
	}
	unsynced := runSeeds(t, sabotage, 6, calm)
	settled := unsynced != nil || excuse(r, seen) != ""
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
	for _, essential := range []string{"sync of data/tenants/T/journal.N", "sync of data/tenants/T/blobs/N.pack", "shredding of keys/T/keyring.N"} {
		leaveOut := func(w *world, op durable.Op, _ int) bool { return w.nameOf(op) == essential }
		if runSeeds(t, leaveOut, 20, mayhem) == nil {
			t.Errorf("leaving out the %s went unnoticed", essential)
		}
	}
}

func TestLeavingOutAnySyncIsNoticed(t *testing.T) {
	if !soak {
		t.Skip("part of `make soak`")
	}
	routes := takeSurvey(t, true)
	checkEverySyncIsReached(t, routes)
	wanted := regexp.MustCompile(*onlyPoints)
	for _, r := range slices.SortedFunc(maps.Keys(routes), func(a, b route) int { return cmp.Compare(a.String(), b.String()) }) {
		if !slices.ContainsFunc(routes[r].names(), wanted.MatchString) {
			continue
		}
		t.Run(strings.ReplaceAll(r.String(), "/", "."), func(t *testing.T) {
			t.Parallel()
			report(t, r, routes[r], catch(t, r, routes[r]))
		})
	}
}

func report(t *testing.T, r route, seen sighting, noticed error) {
	switch why := excuse(r, seen); {
	case noticed != nil && why != "":
		t.Errorf("%q is listed as covered, and is needed by way of %v: %v", seen.names(), r, noticed)
	case noticed != nil:
		lines := strings.Split(noticed.Error(), "\n")
		t.Logf("caught: %s, by way of %v: %.160s; %.110s", seen.names()[0], r, lines[0], lines[len(lines)-1])
	case why != "":
		t.Logf("covered: %s, by way of %v: %s", seen.names()[0], r, why)
	default:
		t.Errorf("NOT CAUGHT: %q, by way of %v", seen.names(), r)
	}
}
