package clustersim

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// An operator removes and adds members, amid the faults, until the cluster has the folders that it should.
type operator struct {
	wanted atomic.Pointer[[]*machine]
	// idle has a token while every wanted member knows that all of them vote. work has it otherwise.
	idle, work chan struct{}
}

func (o *operator) members() []*machine { return slices.Clone(*o.wanted.Load()) }

// awaitOperator returns once the last change is over. Until then a cluster may have no member to spare.
func (w *world) awaitOperator() {
	w.await("the members do not change", func() bool { return len(w.operator.idle) > 0 })
}

// change reports whether the operator was idle, and choose has named the next members.
func (o *operator) change(choose func(members []*machine) []*machine) bool {
	select {
	case <-o.idle:
	default:
		return false
	}
	next := choose(o.members())
	if next == nil {
		o.idle <- struct{}{}
		return false
	}
	o.wanted.Store(&next)
	o.work <- struct{}{}
	return true
}

func (w *world) startOperator(people *sync.WaitGroup) {
	o := &w.operator
	o.wanted.Store(new(w.machines[:w.size]))
	o.idle = make(chan struct{}, 1)
	o.work = make(chan struct{}, 1)
	o.work <- struct{}{}
	random := w.stream(2)
	people.Go(func() {
		for w.ctx.Err() == nil && (!w.ending.Load() || len(o.work) > 0) {
			if len(o.work) == 0 {
				w.sleep(electionTimeout / 4)
				continue
			}
			<-o.work
			w.insist("the members do not change", func() error { return w.operate(random) })
			o.idle <- struct{}{}
		}
	})
}

// operate takes the next step, and fails unless none is left.
func (w *world) operate(random *rand.Rand) error {
	status, err := w.leader().status()
	if err != nil {
		return err
	}
	if status.GetLeader() == "" {
		return fmt.Errorf("there is no leader: %v", status)
	}
	wanted := w.operator.members()
	through := w.anyMember(random)
	for _, listed := range status.GetMembers() {
		if !slices.ContainsFunc(wanted, func(m *machine) bool { return m.id() == listed.GetId() }) {
			return errors.Join(fmt.Errorf("%s is still listed", listed.GetName()), through.remove(listed.GetName()))
		}
	}
	for _, m := range wanted {
		id := m.id()
		if slices.ContainsFunc(status.GetRemoved(), func(removed *lacunav1.RemovedMember) bool { return removed.GetId() == id }) {
			m.startEmpty()
		}
		if !slices.ContainsFunc(status.GetMembers(), func(listed *lacunav1.ClusterMember) bool { return listed.GetId() == id }) {
			return errors.Join(fmt.Errorf("%s is not listed", m.name), through.add(m))
		}
	}
	return w.checkMembers(func(*lacunav1.ClusterMember) bool { return true })
}

func (m *machine) startEmpty() {
	m.busy.Lock()
	defer m.busy.Unlock()
	m.stop()
	m.emptyDisk()
	m.start()
}

func (m *machine) remove(name string) error {
	return m.call(func(ctx context.Context, conn *grpc.ClientConn) error {
		_, err := lacunav1.NewClusterServiceClient(conn).RemoveMember(ctx, &lacunav1.RemoveMemberRequest{Name: name, Reason: "the simulation"})
		return err
	})
}

func (m *machine) add(other *machine) error {
	return m.call(func(ctx context.Context, conn *grpc.ClientConn) error {
		_, err := lacunav1.NewClusterServiceClient(conn).AddMember(ctx, &lacunav1.AddMemberRequest{Name: other.name, Addr: other.address})
		return err
	})
}

// checkMembers fails unless each wanted member says that just the wanted ones vote, and each of them is as it should be.
func (w *world) checkMembers(isWell func(*lacunav1.ClusterMember) bool) error {
	wanted := w.operator.members()
	for _, m := range wanted {
		status, err := m.status()
		if err != nil {
			return err
		}
		isAmiss := func(listed *lacunav1.ClusterMember) bool {
			isWanted := slices.ContainsFunc(wanted, func(m *machine) bool { return m.id() == listed.GetId() })
			return !isWanted || !listed.GetVoter() || !isWell(listed)
		}
		if len(status.GetMembers()) != len(wanted) || slices.ContainsFunc(status.GetMembers(), isAmiss) {
			return fmt.Errorf("the status is %v", status)
		}
	}
	return nil
}

func (w *world) checkLevel() error {
	return w.checkMembers(func(m *lacunav1.ClusterMember) bool { return m.GetProblem() == "" && m.GetLag() == 0 })
}
