package clustersim

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"time"

	"google.golang.org/grpc"

	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/durable/faultdisk"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// atOnce is how many faults may be in force together.
const atOnce = 3

// A fault returns once it is over, and reports whether it took place.
type fault struct {
	name   string
	weight int
	strike func(*world, *rand.Rand) bool
}

// These two keep the operator busy while the next faults strike.
const (
	diskEmptied   = "a disk is emptied"
	membersChange = "the members change"
)

var faults = []fault{
	{"messages are dropped", 2, func(w *world, r *rand.Rand) bool { return w.endure(r, &condition{drop: 0.6 * r.Float64()}) }},
	{"messages are delayed", 2, func(w *world, r *rand.Rand) bool { return w.endure(r, &condition{delay: r.Float64()}) }},
	{"messages are repeated", 2, func(w *world, r *rand.Rand) bool { return w.endure(r, &condition{repeat: r.Float64()}) }},
	{"connections break", 1, (*world).breakConnections},
	{"a member is cut off", 3, (*world).cutOff},
	{"a partition", 3, (*world).partition},
	{"the leader is paused", 3, (*world).pauseLeader},
	{"the lead is handed over", 1, (*world).handOver},
	{"a restart", 2, (*world).restart},
	{"a disk fails for a while", 2, (*world).failDisk},
	{"a kill", 1, (*world).killOne},
	{"a power cut on one", 3, func(w *world, r *rand.Rand) bool { return w.cutPower(r, w.victim(r)) }},
	{"a power cut on several", 1, func(w *world, r *rand.Rand) bool { return w.cutPower(r, w.several(r)...) }},
	{"a power cut on all", 1, func(w *world, r *rand.Rand) bool { return w.cutPower(r, w.machines...) }},
	{diskEmptied, 1, (*world).emptyADisk},
	{membersChange, 1, (*world).changeMembers},
}

// makeFaults returns once so many have taken place, and are over.
func (w *world) makeFaults(count int) {
	var deck []fault
	for _, f := range faults {
		deck = append(deck, slices.Repeat([]fault{f}, f.weight)...)
	}
	random := w.stream(1)
	slots := make(chan struct{}, atOnce)
	var running sync.WaitGroup
	for drawn := 0; w.ctx.Err() == nil; drawn++ {
		if drawn >= count {
			running.Wait()
		}
		if w.counts.all()[faultsMade] >= count {
			break
		}
		// Faults come in bursts, and between two the cluster must get somewhere. Its founding is not always spared.
		if drawn%4 == 3 || drawn == 0 && w.seed%3 != 2 {
			w.awaitProgress()
		}
		w.sleep(time.Duration(random.Int64N(int64(electionTimeout))))
		f := deck[random.IntN(len(deck))]
		own := w.stream(random.Uint64())
		if f.name == diskEmptied || f.name == membersChange {
			w.awaitOperator()
		}
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			w.log.Info("a fault begins", "fault", f.name, "number", drawn)
			if f.strike(w, own) {
				w.counts.addAll(map[string]int{faultsMade: 1, faultsMade + ": " + f.name: 1})
			}
			w.log.Info("a fault ends", "fault", f.name, "number", drawn)
		})
	}
	running.Wait()
}

func (w *world) awaitProgress() {
	before := w.counts.all()[factsLanded]
	w.await("no fact lands", func() bool { return w.counts.all()[factsLanded] >= before+2 })
}

// await holds further faults back meanwhile.
func (w *world) await(failure string, isDone func() bool) {
	deadline := time.Now().Add(*patience)
	for !isDone() && w.ctx.Err() == nil {
		if time.Now().After(deadline) {
			w.report(stuck, "%s: %v", failure, w.checkLevel())
		}
		w.sleep(electionTimeout / 4)
	}
}

// last waits for as long as a fault does: mostly an election or two, and sometimes until connections are given up.
func (w *world) last(r *rand.Rand) {
	longest := 5 * electionTimeout
	if r.IntN(12) == 0 {
		longest = 20 * electionTimeout
	}
	w.sleep(time.Duration(r.Int64N(int64(longest))))
}

func (w *world) endure(r *rand.Rand, c *condition) bool {
	lift := w.network.impose(c)
	w.last(r)
	lift()
	return true
}

func (w *world) anyMachine(r *rand.Rand) *machine { return w.machines[r.IntN(len(w.machines))] }

func (w *world) anyMember(r *rand.Rand) *machine {
	members := w.operator.members()
	return members[r.IntN(len(members))]
}

func (w *world) leader() *machine {
	address := w.network.lastLeader()
	return w.machines[max(0, slices.IndexFunc(w.machines, func(m *machine) bool { return m.address == address }))]
}

// victim returns any member, and more often the leader.
func (w *world) victim(r *rand.Rand) *machine {
	if r.IntN(3) == 0 {
		return w.leader()
	}
	return w.anyMember(r)
}

// several returns at least two machines, in their order.
func (w *world) several(r *rand.Rand) (some []*machine) {
	chosen := r.Perm(len(w.machines))[:2+r.IntN(len(w.machines)-2)]
	slices.Sort(chosen)
	for _, i := range chosen {
		some = append(some, w.machines[i])
	}
	return some
}

func (w *world) breakConnections(r *rand.Rand) bool {
	w.network.reset(w.victim(r).address)
	return true
}

// isolating blocks all that a machine sends or is sent.
func isolating(m *machine) func(from, to string) bool {
	return func(from, to string) bool { return from == m.address || to == m.address }
}

func (w *world) cutOff(r *rand.Rand) bool {
	return w.endure(r, &condition{blocks: isolating(w.victim(r))})
}

// partition parts the machines into two sides. Sometimes one side still hears the other, or one machine reaches both.
func (w *world) partition(r *rand.Rand) bool {
	inside := map[string]bool{}
	for _, m := range w.several(r) {
		inside[m.address] = true
	}
	isOneWay := r.IntN(3) == 0
	var bridge string
	if r.IntN(3) == 0 {
		bridge = w.anyMember(r).address
	}
	return w.endure(r, &condition{blocks: func(from, to string) bool {
		return inside[from] != inside[to] && (inside[from] || !isOneWay) && from != bridge && to != bridge
	}})
}

// pauseLeader stops its Raft, so that it goes on believing that it leads. Its clients still reach it.
func (w *world) pauseLeader(r *rand.Rand) bool {
	m := w.leader()
	m.busy.Lock()
	defer m.busy.Unlock()
	lift := w.network.impose(&condition{paused: m.address, blocks: isolating(m)})
	w.sleep(2 * electionTimeout)
	w.last(r)
	lift()
	return true
}

func (w *world) handOver(r *rand.Rand) bool {
	request := &lacunav1.TransferLeadRequest{Name: w.anyMember(r).name}
	return nil == w.anyMember(r).call(func(ctx context.Context, conn *grpc.ClientConn) error {
		_, err := lacunav1.NewClusterServiceClient(conn).TransferLead(ctx, request)
		return err
	})
}

// restart compacts the member's log, so that whoever is behind it needs a snapshot.
func (w *world) restart(r *rand.Rand) bool {
	m := w.victim(r)
	m.busy.Lock()
	defer m.busy.Unlock()
	m.stop()
	w.noteStoredCheckpoints(m)
	w.last(r)
	m.start()
	return true
}

func (w *world) killOne(r *rand.Rand) bool {
	m := w.victim(r)
	m.busy.Lock()
	defer m.busy.Unlock()
	m.kill(r, false)
	w.last(r)
	m.start()
	return true
}

// failDisk fails some of a member's changes, as lost or as landed. A daemon that ends over that is started again.
func (w *world) failDisk(r *rand.Rand) bool {
	m := w.victim(r)
	m.busy.Lock()
	defer m.busy.Unlock()
	luck := w.stream(r.Uint64())
	share := r.Float64() / 2
	m.disk.Decide(func(durable.Op) faultdisk.Fault {
		if luck.Float64() >= share {
			return faultdisk.Fault{}
		}
		w.counts.add("changes to a disk that failed")
		return faultdisk.Fault{Err: syscall.EIO, Landed: luck.IntN(2) == 0}
	})
	w.last(r)
	m.disk.Decide(nil)
	if m.daemon != nil && len(m.daemon.Failed()) > 0 {
		m.stop()
	}
	m.start()
	return true
}

// cutPower is given machines in their order. Some lose it again as they start.
func (w *world) cutPower(r *rand.Rand, machines ...*machine) bool {
	for _, m := range machines {
		m.busy.Lock()
	}
	var each sync.WaitGroup
	for _, m := range machines {
		own := w.stream(r.Uint64())
		each.Go(func() {
			defer m.busy.Unlock()
			m.cutPower(own, false)
			w.last(own)
			if own.IntN(5) == 0 {
				m.cutPower(own, true)
			}
			m.start()
		})
	}
	each.Wait()
	return true
}

func (w *world) emptyADisk(r *rand.Rand) bool {
	m := w.victim(r)
	return w.operator.change(func(members []*machine) []*machine {
		if len(members) < 3 || !slices.Contains(members, m) {
			return nil
		}
		m.busy.Lock()
		defer m.busy.Unlock()
		m.kill(r, false)
		w.noteStoredCheckpoints(m)
		m.emptyDisk()
		m.start()
		return members
	})
}

// changeMembers removes a running member or adds one, so that the cluster has up to one more or fewer than it began with.
func (w *world) changeMembers(r *rand.Rand) bool {
	leaving := w.victim(r)
	grows := r.IntN(2) == 0
	return w.operator.change(func(members []*machine) []*machine {
		if len(members) < w.size || len(members) == w.size && grows {
			spare := slices.IndexFunc(w.machines, func(m *machine) bool { return !slices.Contains(members, m) })
			return append(members, w.machines[spare])
		}
		if !slices.Contains(members, leaving) {
			return nil
		}
		return slices.DeleteFunc(members, func(m *machine) bool { return m == leaving })
	})
}
