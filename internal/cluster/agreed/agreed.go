// Package agreed says what each command in a cluster's Raft log does to the state that all members share.
// It has no I/O and no clock, so every member comes to the same state, whatever its disk holds.
package agreed

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	clusterv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/cluster/v1"
)

// ErrRejected reports a committed command that does not fit the state, and so does nothing.
var ErrRejected = errors.New("the cluster rejected the command")

// Encode returns a command as a Raft entry holds it, with room to append a body of a size.
func Encode(c *clusterv1.Command, bodySize int) []byte {
	size := proto.Size(c)
	data := binary.AppendUvarint(make([]byte, 0, binary.MaxVarintLen64+size+bodySize), uint64(size))
	data, _ = proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(data, c) // its texts were checked where they came in
	return data
}

// DecodeAliased returns the command of a Raft entry, and its body as a part of data.
func DecodeAliased(data []byte) (_ *clusterv1.Command, body []byte, _ error) {
	encoded, n := protowire.ConsumeBytes(data)
	if n < 0 {
		return nil, nil, fmt.Errorf("decode a command: %w", protowire.ParseError(n))
	}
	c := new(clusterv1.Command)
	if err := proto.Unmarshal(encoded, c); err != nil {
		return nil, nil, fmt.Errorf("decode a command: %w", err)
	}
	if c.GetKind() == nil {
		return nil, nil, errors.New("a command is of a kind that this build does not know; upgrade this member")
	}
	return c, data[n:], nil
}

// EnterTerm comes before every entry, and reports whether it is the first of its term. That one closes
// every lease: the new leader cannot know which secrets the last one has sealed with.
func EnterTerm(s *clusterv1.State, term uint64) bool {
	if term == s.GetTerm() {
		return false
	}
	s.Term = term
	for _, t := range s.GetTenants() {
		closeLeases(t, t.GetLeased(), t.GetSize())
	}
	return true
}

// Apply changes the state by a command, or fails with ErrRejected and changes nothing.
func Apply(s *clusterv1.State, c *clusterv1.Command) error {
	t := s.GetTenants()[c.GetTenant()]
	switch kind := c.GetKind().(type) {
	case *clusterv1.Command_Member:
		return putMember(s, kind.Member)
	case *clusterv1.Command_Removal:
		return removeMember(s, kind.Removal)
	case *clusterv1.Command_Creation:
		return create(s, kind.Creation)
	case *clusterv1.Command_Lead:
		s.Leads = withLead(s.GetLeads(), kind.Lead)
		return nil
	}
	if t == nil {
		return rejected("there is no tenant %q", c.GetTenant())
	}
	switch kind := c.GetKind().(type) {
	case *clusterv1.Command_Group:
		return extend(t, kind.Group)
	case *clusterv1.Command_Lease:
		return lease(t, kind.Lease)
	case *clusterv1.Command_Positions:
		t.Positions = kind.Positions
	case *clusterv1.Command_Withdrawal:
		if kind.Withdrawal >= t.GetClosed() {
			t.Withdrawn = append(t.Withdrawn, kind.Withdrawal)
		}
	}
	return nil
}

func rejected(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrRejected, fmt.Sprintf(format, args...))
}

func create(s *clusterv1.State, t *clusterv1.Tenant) error {
	if s.GetTenants()[t.GetName()] != nil {
		return rejected("tenant %s exists already", t.GetName())
	}
	if s.Tenants == nil {
		s.Tenants = map[string]*clusterv1.Tenant{}
	}
	s.Tenants[t.GetName()] = proto.CloneOf(t)
	return nil
}

func extend(t *clusterv1.Tenant, g *clusterv1.Group) error {
	if g.GetFirst() != t.GetSize() || !bytes.Equal(g.GetParent(), t.GetLast()) {
		return rejected("the group does not follow the last entry")
	}
	if g.GetEndBlob() != 0 && (g.GetFirstBlob() < t.GetClosed() || g.GetEndBlob() > t.GetLeased()) {
		return rejected("the group has a blob whose lease is not open")
	}
	t.Size = g.GetNext()
	t.Last = g.GetLast()
	t.Cited = max(t.GetCited(), g.GetEndBlob())
	return nil
}

// lease grants the last lease again to its own leader, whose disk may have failed to take it.
func lease(t *clusterv1.Tenant, l *clusterv1.Lease) error {
	isNext := l.GetFirst() == t.GetLeased()
	isRepeat := l.GetEnd() == t.GetLeased() && l.GetFirst() >= max(t.GetClosed(), t.GetCited())
	if !isNext && !isRepeat {
		return rejected("the slots from %d on are not the next to lease", l.GetFirst())
	}
	t.Leased = l.GetEnd()
	closeLeases(t, l.GetClosed(), l.GetClosedSince())
	return nil
}

func closeLeases(t *clusterv1.Tenant, closed, since uint64) {
	if closed <= t.GetClosed() {
		return
	}
	t.Closed = closed
	t.ClosedSince = since
	t.Withdrawn = slices.DeleteFunc(t.Withdrawn, func(number uint64) bool { return number < closed })
}

// Named returns the member that has a name, or nil.
func Named(members []*clusterv1.Member, name string) *clusterv1.Member {
	return find(members, func(m *clusterv1.Member) bool { return m.GetName() == name })
}

// WithID returns the member that has an id, or nil.
func WithID(members []*clusterv1.Member, id uint64) *clusterv1.Member {
	return find(members, func(m *clusterv1.Member) bool { return m.GetId() == id })
}

func find(members []*clusterv1.Member, matches func(*clusterv1.Member) bool) *clusterv1.Member {
	if i := slices.IndexFunc(members, matches); i >= 0 {
		return members[i]
	}
	return nil
}

// Voters returns the members that vote.
func Voters(members []*clusterv1.Member) []*clusterv1.Member {
	return slices.DeleteFunc(slices.Clone(members), func(m *clusterv1.Member) bool { return !m.GetVoter() })
}

// The lists of members are replaced and never changed, so a reader may keep one.
func without(members []*clusterv1.Member, id uint64) []*clusterv1.Member {
	return slices.DeleteFunc(slices.Clone(members), func(m *clusterv1.Member) bool { return m.GetId() == id })
}

// putMember adds a learner, or gives one its vote.
func putMember(s *clusterv1.State, m *clusterv1.Member) error {
	known := Named(s.GetMembers(), m.GetName())
	switch {
	case WithID(s.GetRemoved(), m.GetId()) != nil:
		return rejected("the folder of %s was removed from the cluster; empty it", m.GetName())
	case known != nil && known.GetId() != m.GetId():
		return rejected("another member is named %s", m.GetName())
	case (known != nil) != m.GetVoter():
		return rejected("%s must be added once, and then be given its vote", m.GetName())
	}
	s.Members = append(without(s.GetMembers(), m.GetId()), m)
	return nil
}

func removeMember(s *clusterv1.State, m *clusterv1.Member) error {
	left := without(s.GetMembers(), m.GetId())
	switch {
	case len(left) == len(s.GetMembers()):
		return rejected("%s is no member", m.GetName())
	case len(Voters(left)) == 0:
		return rejected("%s is the last member that votes", m.GetName())
	}
	s.Members = left
	s.Removed = append(slices.Clip(s.GetRemoved()), m)
	for _, t := range s.GetTenants() {
		t.Exposed = t.GetLeased()
	}
	return nil
}
