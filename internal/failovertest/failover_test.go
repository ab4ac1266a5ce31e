//go:build linux && !race

package failovertest

import (
	"flag"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

var (
	faultCount = flag.Int("faults", 5, "how many faults to do: first each kind in turn, then any, for any time")
	only       = flag.String("only", "", "do only the faults whose names hold this text")
	rounds     = flag.Int("rounds", 1, "how often to restart every member")
	seed       = flag.Uint64("seed", 1, "chooses the faults and their lengths")
)

const defaultElectionTimeout = 800 * time.Millisecond

func TestCallsAreLinearizableThroughKillsPausesAndPartitions(t *testing.T) {
	faults := slices.DeleteFunc(slices.Clone(allFaults), func(f fault) bool { return !strings.Contains(f.name, *only) })
	if len(faults) == 0 {
		t.Fatalf("no fault's name holds %q", *only)
	}
	c := startCluster(t, defaultElectionTimeout)
	ways := []way{c.goClient()}
	for _, m := range c.members {
		ways = append(ways, c.stub(m.addr))
	}
	l := startLoad(t, true, ways...)
	l.awaitProgress()

	random := rand.New(rand.NewPCG(*seed, 0))
	pauses := map[string][]time.Duration{}
	for i := range *faultCount {
		f := faults[i%len(faults)]
		length := defaultElectionTimeout
		if i >= len(faults) {
			f = faults[random.IntN(len(faults))]
			length = time.Duration(random.Int64N(int64(4 * defaultElectionTimeout)))
		}
		leader := c.awaitLeader()
		others := c.others(leader)
		follower := random.IntN(2)
		began := l.now()
		undo := f.do(leader, others[follower], others[1-follower])
		if !f.stopsAll {
			l.awaitProgress()
			pauses[f.name] = append(pauses[f.name], l.longestPause(began).Round(time.Millisecond))
		}
		time.Sleep(began + length - l.now())
		undo()
		l.awaitProgress()
	}
	for name, all := range pauses {
		slices.Sort(all)
		t.Logf("%s %d times: the Go client paused for %s at the median, and %s at most", name, len(all), all[len(all)/2], all[len(all)-1])
	}
	checkRun(t, c, l)
}

func TestARollingRestartDropsNoCall(t *testing.T) {
	// No election is needed, and with this timeout a busy machine causes none.
	c := startCluster(t, 5*time.Second)
	backwards := c.addrs()
	slices.Reverse(backwards)
	l := startLoad(t, false, c.goClient(), c.stub(c.addrs()...), c.stub(backwards...))
	l.awaitProgress()
	began := l.now()
	for range *rounds {
		// The leader goes first, and the next leader after it or last.
		leader := c.awaitLeader()
		for _, m := range append([]*member{leader}, c.others(leader)...) {
			m.stop()
			l.awaitProgress()
			m.start()
			c.awaitLeader()
		}
	}
	t.Logf("%d restarts: the Go client paused for %s at most", 3**rounds, l.longestPause(began).Round(time.Millisecond))
	checkRun(t, c, l)
}

func checkRun(t *testing.T, c *cluster, l *load) {
	c.awaitLeader()
	history := l.finish(c)
	counts := map[kind]int{}
	for _, e := range history {
		counts[e.kind]++
	}
	t.Logf("%d calls in %s, %d of them without an answer: %d appends, %d refused ones, %d reads, %d erasures; %d sights of content and %d of markers",
		l.calls, l.now().Round(time.Second), l.failures, counts[appended], counts[refused], counts[listed], counts[erased], counts[sawContent], counts[sawMarker])
	must(t, checkLinearizable(history))
	checkForgeriesAreFound(t, history, l.now())
	c.stopAndVerify()
}
