package cluster

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"go.etcd.io/raft/v3/raftpb"

	"github.com/lacuna-ledger/lacuna/internal/cluster/agreed"
	"github.com/lacuna-ledger/lacuna/internal/cluster/consensus"
	"github.com/lacuna-ledger/lacuna/internal/cluster/raftlog"
	"github.com/lacuna-ledger/lacuna/internal/datadir"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	clusterv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/cluster/v1"
)

// Stopped is what the folder of a member that does not run knows, with all of its Raft log taken as committed.
type Stopped struct {
	Identity
	// Term and Index are those of the log's last entry. Of two members, the one with the higher term has more, or else that with the higher index.
	Term, Index uint64
	// State lists the members and the tenants. It is empty if the member was never given them.
	State *clusterv1.State
	// Tails has, by tenant, what the log has beyond its base.
	Tails map[string]*ledger.Tail
}

// ReadStopped changes nothing. The folder belongs to a cluster, and its daemon does not run.
func ReadStopped(dir datadir.Dir, identity Identity) (_ *Stopped, err error) {
	log, _, err := raftlog.Open(raftlog.Options{Dir: dir.ClusterDir(), Member: identity.ID}, true)
	if err != nil {
		return nil, fmt.Errorf("read the Raft log: %w", err)
	}
	defer func() { err = errors.Join(err, log.Close()) }()
	base, _ := log.Snapshot() // the log is in memory, so neither of these fails
	last, _ := log.LastIndex()
	s := &Stopped{Identity: identity, Term: base.GetMetadata().GetTerm(), Index: base.GetMetadata().GetIndex(), Tails: map[string]*ledger.Tail{}}
	s.State, err = consensus.StateOf(base)
	if err != nil {
		return nil, err
	}
	for name, t := range s.State.GetTenants() {
		s.Tails[name] = &ledger.Tail{Confirmed: ledger.TailPart{Positions: t.GetPositions()}}
	}
	if last == s.Index {
		return s, nil
	}
	entries, err := log.Entries(s.Index+1, last+1, math.MaxUint64)
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		if err := s.apply(e, e.GetIndex() <= log.HardState().GetCommit()); err != nil {
			return nil, fmt.Errorf("read Raft entry %d: %w", e.GetIndex(), err)
		}
	}
	return s, nil
}

func (s *Stopped) apply(e *raftpb.Entry, isConfirmed bool) error {
	s.Term = e.GetTerm()
	s.Index = e.GetIndex()
	agreed.EnterTerm(s.State, e.GetTerm())
	command, body, _, err := consensus.CommandOf(e)
	if err != nil || command == nil {
		return err
	}
	// A command that is rejected does nothing on any member.
	if isTaken := agreed.Apply(s.State, command) == nil; !isTaken || command.GetTenant() == "" {
		return nil
	}
	if command.GetCreation() != nil {
		s.Tails[command.GetTenant()] = new(ledger.Tail)
	}
	part := &s.Tails[command.GetTenant()].Unconfirmed
	if isConfirmed {
		part = &s.Tails[command.GetTenant()].Confirmed
	}
	if positions := command.GetPositions(); positions != nil {
		part.Positions = positions
	}
	if command.GetGroup() != nil && !part.Add(body) {
		return fmt.Errorf("its group is %w", fault.ErrDamaged)
	}
	return nil
}

// Votes reports whether the member was one that votes.
func (s *Stopped) Votes() bool { return agreed.WithID(s.State.GetMembers(), s.ID).GetVoter() }

// WasRemoved reports whether the member knows that its cluster went on without it.
func (s *Stopped) WasRemoved() bool {
	return s.Expelled != "" || agreed.WithID(s.State.GetRemoved(), s.ID) != nil
}

// Holders returns every member that may have secrets, this one and the removed ones too.
func (s *Stopped) Holders() []*clusterv1.Member {
	all := slices.Concat(s.State.GetMembers(), s.State.GetRemoved())
	if agreed.WithID(all, s.ID) == nil {
		all = append(all, &clusterv1.Member{Id: s.ID, Name: s.Name})
	}
	return all
}
