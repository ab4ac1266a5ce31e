package client

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A client with several addresses has three parts:
//
//	members.go    what is known of each member, and which one a call goes to
//	probe.go      asks each member how it is
//	balancer.go   fits both into gRPC
//
// None of them sends a call twice. That is left to the methods that know it to be safe.

const (
	// A member that is silent for suspectAfter gets no new call. Those that it has are ended as soon as another leads.
	suspectAfter = 750 * time.Millisecond
	// They are ended after abandonAfter in any case: the member may lead on, out of this client's reach.
	abandonAfter = 3 * time.Second
)

// A health is how much use a member is. More is better.
type health int

const (
	unreachable health = iota
	unasked
	// unready answers, but has no leader, is behind, or has just failed a call.
	unready
	serving
)

// A standing is what a member last said of itself.
type standing struct {
	health health
	// term is 0 unless it leads.
	term uint64
	// token is the value of [lacunav1.TokenKey].
	token string
}

// A member is one of a client's addresses. The mu of its cluster guards the other fields.
type member struct {
	cluster *cluster
	addr    string

	standing
	// askedAt is when the probe began that it has not answered yet. It is zero between probes.
	askedAt time.Time
	// failedAt is when it last failed a call as unavailable.
	failedAt time.Time
	// socket carries its calls. It is nil if there is none to close.
	socket net.Conn
}

// A cluster is the members that a client was given.
type cluster struct {
	mu      sync.Mutex
	members []*member
	// leadersFound counts the times that a member was found to lead which had not been known to.
	leadersFound *atomic.Uint64
}

func newCluster(addrs []string, leadersFound *atomic.Uint64) *cluster {
	c := &cluster{leadersFound: leadersFound}
	for _, addr := range addrs {
		c.members = append(c.members, &member{cluster: c, addr: addr, standing: standing{health: unasked}})
	}
	return c
}

// compareMembers puts the better one first.
func compareMembers(a, b *member) int {
	return cmp.Or(cmp.Compare(b.term, a.term), cmp.Compare(b.health, a.health), a.failedAt.Compare(b.failedAt))
}

// choose returns the best of the members that are connected. It fails with
// [balancer.ErrNoSubConnAvailable] if the call should wait for more to be known.
func (c *cluster) choose(connected map[*member]balancer.SubConn) (*member, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	candidates := c.takingTheToken()
	slices.SortStableFunc(candidates, compareMembers)
	best := candidates[0]
	leaderFound := best.term > 0 && best.token != lacunav1.TokenUnknown
	if !leaderFound && slices.ContainsFunc(candidates, func(m *member) bool { return m.health == unasked }) {
		return nil, balancer.ErrNoSubConnAvailable
	}
	// The best answers its probes, so it is about to be connected. Only one that is as much use stands in for it.
	for _, m := range candidates {
		deposed := m.term > 0 && m.term < best.term
		if connected[m] != nil && m.health >= best.health && !deposed {
			return m, nil
		}
	}
	if best.health == unreachable && best.token == lacunav1.TokenFirstAdmin {
		// An error that is no status is UNAVAILABLE to the caller, and is waited out by a call that waits for readiness.
		return nil, fmt.Errorf("%s does not answer, and its first admin token works through no other member; "+
			"`lacuna token create` makes one that does", best.addr)
	}
	return nil, balancer.ErrNoSubConnAvailable
}

// takingTheToken returns all members, unless the token is the first admin token of some. It is called with mu held.
func (c *cluster) takingTheToken() []*member {
	owners := slices.DeleteFunc(slices.Clone(c.members), func(m *member) bool { return m.token != lacunav1.TokenFirstAdmin })
	if len(owners) > 0 {
		return owners
	}
	return slices.Clone(c.members)
}

func (m *member) noteAsked() {
	m.cluster.mu.Lock()
	defer m.cluster.mu.Unlock()
	m.askedAt = time.Now()
}

func (m *member) noteUnreachable() {
	m.cluster.mu.Lock()
	defer m.cluster.mu.Unlock()
	m.askedAt = time.Time{}
	m.lower(unreachable)
}

// noteAnswer also judges the others. Silence is measured by the answers of this
// member and not by a clock, so a pause of the client or of its own link condemns nobody.
func (m *member) noteAnswer(answer standing) {
	m.cluster.mu.Lock()
	defer m.cluster.mu.Unlock()
	askedAt := m.askedAt
	m.askedAt = time.Time{}
	if answer.term > m.term {
		m.cluster.leadersFound.Add(1)
	}
	m.standing = answer
	if m.failedAt.After(askedAt) {
		m.lower(unready)
	}
	for _, other := range m.cluster.members {
		silence := askedAt.Sub(other.askedAt)
		if other.askedAt.IsZero() || silence < suspectAfter {
			continue
		}
		other.lower(unreachable)
		canStandIn := m.health == serving && m.token != lacunav1.TokenUnknown
		if canStandIn && (m.term > 0 || silence >= abandonAfter) {
			other.disconnect()
		}
	}
}

// noteOutcome keeps the next attempt of a call from the member that has just failed it, until that one has been asked again.
func (m *member) noteOutcome(outcome balancer.DoneInfo) {
	if status.Code(outcome.Err) != codes.Unavailable {
		return
	}
	m.cluster.mu.Lock()
	defer m.cluster.mu.Unlock()
	m.failedAt = time.Now()
	m.lower(unready)
}

func (m *member) noteSocket(socket net.Conn) {
	m.cluster.mu.Lock()
	defer m.cluster.mu.Unlock()
	m.socket = socket
}

// lower is called with mu held.
func (m *member) lower(to health) {
	m.health = min(m.health, to)
	m.term = 0
}

// disconnect fails the member's calls as a broken connection does. It is called with mu held.
func (m *member) disconnect() {
	if m.socket != nil {
		_ = m.socket.Close() // it may have broken already
		m.socket = nil
	}
}
