package clustersim

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/metadata"

	"github.com/lacuna-ledger/lacuna/internal/cluster/peers"
)

var (
	firstSeed = flag.Uint64("seed", 0, "the seed of the first run")
	allFaults = flag.Int("faults", 60, "how many faults all runs have together")
	runFaults = flag.Int("each", 30, "how many faults one run has")
	patience  = flag.Duration("patience", 3*time.Minute, "how long a cluster in which nothing is wrong any more may take to recover")
	logsDir   = flag.String("logs", "", "a folder for the daemons' log of each run that fails")
)

const (
	electionTimeout = 100 * time.Millisecond
	callTimeout     = 5 * time.Second
)

// A promise is what a finding has broken.
type promise string

const (
	lost        promise = "nothing acknowledged is lost"
	conflict    promise = "no two checkpoints conflict"
	sealedTwice promise = "no secret seals twice"
	inRaftFile  promise = "no secret is in a Raft file"
	notErased   promise = "no secret of a complete erasure is on any member"
	stale       promise = "nothing is served after its erasure"
	stuck       promise = "the cluster recovers"
)

// The counts that show whether a run has tested anything.
const (
	faultsMade    = "faults"
	factsLanded   = "facts acknowledged"
	erasuresDone  = "erasures complete"
	secretsSealed = "secrets that sealed a blob"
	snapshotsSent = "snapshots sent"
)

// counts says how often each thing has happened.
type counts struct {
	mu sync.Mutex
	of map[string]int
}

func (c *counts) add(what string) { c.addAll(map[string]int{what: 1}) }

func (c *counts) addAll(more map[string]int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.of == nil {
		c.of = map[string]int{}
	}
	for what, count := range more {
		c.of[what] += count
	}
}

func (c *counts) all() map[string]int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.of)
}

// A world is one cluster, from its founding to its last check.
type world struct {
	t    *testing.T
	seed uint64
	root string
	log  *slog.Logger
	// ctx carries the admin token, and ends at the first finding.
	ctx    context.Context
	giveUp context.CancelFunc

	// size is the number of founders. machines has those, and then a spare one.
	size     int
	machines []*machine
	network  *network
	watch    *watch
	operator operator
	answers  answers
	counts   counts
	// ending tells the clients to begin nothing more.
	ending atomic.Bool

	mu       sync.Mutex
	findings map[promise]int
}

func (w *world) keyFile() string { return filepath.Join(w.root, "cluster.key") }

// stream returns one of the seed's sources of chance.
func (w *world) stream(number uint64) *rand.Rand { return rand.New(rand.NewPCG(w.seed, number)) }

// must is for the simulation's own work.
func (w *world) must(err error) {
	if err != nil {
		w.t.Helper()
		w.t.Error(err)
		w.giveUp()
	}
}

// report fails the test, and shows the first few findings against each promise.
func (w *world) report(broken promise, format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	finding := fmt.Sprintf(format, args...)
	w.findings[broken]++
	if w.findings[broken] <= 3 {
		w.t.Errorf("broken: %s: %s", broken, finding)
		w.log.Error("broken", "finding", finding)
	}
	w.giveUp()
}

func (w *world) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-w.ctx.Done():
	}
}

// insist tries until it succeeds, and reports whether it has.
func (w *world) insist(what string, try func() error) bool {
	deadline := time.Now().Add(*patience)
	for w.ctx.Err() == nil {
		err := try()
		switch {
		case err == nil:
			return true
		case !w.ending.Load():
			deadline = time.Now().Add(*patience)
		case time.Now().After(deadline):
			w.report(stuck, "%s: %v", what, err)
		}
		w.sleep(electionTimeout / 4)
	}
	return false
}

// simulate runs the world of a seed, and returns its counts.
func simulate(t *testing.T, seed uint64, faults int) map[string]int {
	w := &world{t: t, seed: seed, root: t.TempDir(), size: 3 + 2*int(seed%2), findings: map[promise]int{}}
	w.ctx, w.giveUp = context.WithCancel(metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer "+adminToken))
	defer w.giveUp()
	defer w.keepLog()()
	w.network = newNetwork(w.stream(0), &w.counts)
	w.watch = newWatch(w)
	w.must(os.WriteFile(w.keyFile(), []byte(peers.NewKey()), 0o600))
	for _, name := range strings.Split("abcdef", "")[:w.size+1] {
		w.machines = append(w.machines, newMachine(w, name))
	}
	w.startAll()

	var people sync.WaitGroup
	w.startOperator(&people)
	w.startClients(&people)
	w.makeFaults(faults)
	w.startAll()
	w.ending.Store(true)
	people.Wait()
	w.insist("the members do not come level", w.checkLevel)
	w.readEverything()
	isAtRest := w.ctx.Err() == nil && w.insist("the members do not come level", w.checkLevel)
	for _, m := range w.machines {
		m.stop()
	}
	w.checkFolders(isAtRest)
	return w.counts.all()
}

func (w *world) startAll() {
	for _, m := range w.machines {
		m.busy.Lock()
		m.start()
		m.busy.Unlock()
	}
}

// keepLog gives the world its log. The result closes that.
func (w *world) keepLog() (done func()) {
	w.log = slog.New(slog.DiscardHandler)
	if *logsDir == "" {
		return func() {}
	}
	file, err := os.Create(filepath.Join(*logsDir, fmt.Sprintf("seed-%d.log", w.seed)))
	if err != nil {
		w.t.Fatal(err)
	}
	w.log = slog.New(slog.NewTextHandler(file, &slog.HandlerOptions{Level: slog.LevelDebug}))
	return func() {
		w.must(file.Close())
		if !w.t.Failed() {
			w.must(os.Remove(file.Name()))
		}
	}
}

func TestTheClusterKeepsItsPromises(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(400)) // each start of a daemon makes much garbage
	var total counts
	t.Run("seed", func(t *testing.T) {
		for run := range (*allFaults + *runFaults - 1) / *runFaults {
			seed := *firstSeed + uint64(run)
			t.Run(fmt.Sprint(seed), func(t *testing.T) {
				t.Parallel()
				total.addAll(simulate(t, seed, *runFaults))
			})
		}
	})
	all := total.all()
	for _, what := range slices.Sorted(maps.Keys(all)) {
		t.Logf("%8d %s", all[what], what)
	}
	for _, what := range []string{faultsMade, factsLanded, erasuresDone, secretsSealed, snapshotsSent} {
		if all[what] == 0 {
			t.Errorf("there were no %s", what)
		}
	}
}
