package replicas

import (
	"context"
	"errors"
	"fmt"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/cluster/consensus"
	clusterv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/cluster/v1"
)

var errUnknownTenant = errors.New("the entries are of a tenant that this member has not been given")

// Deliver gives Raft a leader's entries or snapshot, once this member durably has every secret and
// file that they cite. So an acknowledgement speaks for those too. After an error Raft has not seen them.
func (s *Set) Deliver(ctx context.Context, m *raftpb.Message) error {
	node := s.node.Load()
	s.preparing.Lock()
	defer s.preparing.Unlock()
	// An earlier leader's creation of a tenant must not take the place of a later one's.
	s.term = max(s.term, m.GetTerm(), node.View().Term)
	if m.GetTerm() < s.term {
		return nil
	}
	err := s.prepare(ctx, m)
	if errors.Is(err, errUnknownTenant) {
		// The leader is probing far ahead of this member's log. Raft's answer makes it go back.
		m.Entries = nil
		return node.Step(m)
	}
	if err != nil {
		return err
	}
	return node.Step(m)
}

func (s *Set) prepare(ctx context.Context, m *raftpb.Message) error {
	from := source{set: s, member: m.GetFrom(), term: m.GetTerm()}
	if m.GetType() == raftpb.MsgSnap {
		return s.prepareSnapshot(ctx, from, m.GetSnapshot())
	}
	if err := s.Problem(); err != nil {
		return err
	}
	for _, e := range m.GetEntries() {
		command, _, _, err := consensus.CommandOf(e)
		switch {
		case err != nil:
		case command.GetCreation() != nil:
			err = s.getOrAdd(command.GetTenant()).fetchAll(ctx, from, command.GetCreation())
		case command.GetGroup() != nil:
			r := s.getOrAdd(command.GetTenant())
			err = r.prepareGroup(ctx, from, command.GetGroup())
			if err != nil && !r.served.Load() {
				return errUnknownTenant
			}
		}
		if err != nil {
			return fmt.Errorf("tenant %s: %w", command.GetTenant(), err)
		}
	}
	return nil
}

// prepareSnapshot fetches the chains themselves, since a snapshot only says how long they are.
func (s *Set) prepareSnapshot(ctx context.Context, from source, snapshot *raftpb.Snapshot) error {
	state, err := consensus.StateOf(snapshot)
	if err != nil {
		return err
	}
	for name, t := range state.GetTenants() {
		if err := s.getOrAdd(name).fetchAll(ctx, from, t); err != nil {
			return fmt.Errorf("tenant %s: %w", name, err)
		}
	}
	return nil
}

func (r *replica) prepareGroup(ctx context.Context, from source, g *clusterv1.Group) error {
	l := r.ledger.Load()
	if l == nil || uint64(l.Keys().End()) < g.GetEndBlob() {
		// After a restart the tenant's creation may still be in the log's tail.
		r.fetching.Lock()
		defer r.fetching.Unlock()
		var err error
		l, err = r.open()
		if err != nil {
			return err
		}
		if err := r.fetchSecrets(ctx, from, l, g.GetEndBlob()); err != nil {
			return err
		}
	}
	for _, number := range g.GetLarge() {
		if err := r.fetchLarge(ctx, from, l, chain.BlobNumber(number)); err != nil {
			return err
		}
	}
	return l.AwaitRoom(ctx)
}
