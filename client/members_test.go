package client

import (
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

type fakeSubConn struct{ balancer.SubConn }

// chosen returns the address that a call goes to while all are connected, or "wait".
func chosen(c *cluster) string {
	return chosenAmong(c, c.members...)
}

// chosenAmong is chosen while only some are connected.
func chosenAmong(c *cluster, some ...*member) string {
	connected := map[*member]balancer.SubConn{}
	for _, m := range some {
		connected[m] = fakeSubConn{}
	}
	m, err := c.choose(connected)
	if errors.Is(err, balancer.ErrNoSubConnAvailable) {
		return "wait"
	}
	return m.addr
}

func TestWhichMemberIsChosen(t *testing.T) {
	follows, unknown := standing{health: serving}, standing{health: unasked}
	leads := func(term uint64, token string) standing { return standing{health: serving, term: term, token: token} }
	for _, c := range []struct {
		a, b standing
		want string
	}{
		{follows, leads(3, ""), "b"},
		{leads(3, ""), leads(4, ""), "b"},
		{standing{health: unready}, follows, "b"},
		{standing{health: unreachable}, standing{health: unready}, "b"},
		{unknown, leads(3, ""), "b"},
		{follows, unknown, "wait"},
		{leads(3, lacunav1.TokenUnknown), unknown, "wait"},
		{leads(3, lacunav1.TokenUnknown), standing{health: unready, token: lacunav1.TokenFirstAdmin}, "b"},
	} {
		members := newCluster([]string{"a", "b"}, new(atomic.Uint64))
		members.members[0].standing = c.a
		members.members[1].standing = c.b
		if got := chosen(members); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestWhoStandsInForAMemberThatIsNotYetConnected(t *testing.T) {
	follows := standing{health: serving}
	leads := standing{health: serving, term: 4}
	deposed := standing{health: serving, term: 3}
	leaderless := standing{health: unready}
	silent := standing{health: unreachable}
	for _, c := range []struct {
		best, connected standing
		want            string
	}{
		{leads, follows, "connected"},
		{leads, leads, "connected"},
		{leads, deposed, "wait"},
		{leads, leaderless, "wait"},
		{leads, standing{health: unasked}, "wait"},
		{leads, silent, "wait"},
		{follows, follows, "connected"},
		{follows, leaderless, "wait"},
		{follows, silent, "wait"},
		{leaderless, leaderless, "connected"},
		{leaderless, silent, "wait"},
		{silent, silent, "connected"},
	} {
		members := newCluster([]string{"best", "connected"}, new(atomic.Uint64))
		members.members[0].standing = c.best
		members.members[1].standing = c.connected
		if got := chosenAmong(members, members.members[1]); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestAMemberThatFailedACallIsLeftUntilItIsAskedAgain(t *testing.T) {
	c := newCluster([]string{"a", "b"}, new(atomic.Uint64))
	a := c.members[0]
	leads := standing{health: serving, term: 1}
	a.standing = leads
	c.members[1].health = unready

	a.askedAt = time.Now().Add(-time.Millisecond)
	a.noteOutcome(balancer.DoneInfo{Err: status.Error(codes.Unavailable, "")})
	a.noteAnswer(leads)
	if got := chosen(c); got != "b" {
		t.Errorf("after an answer from before the failure, got %s", got)
	}
	a.noteAsked()
	a.noteAnswer(leads)
	a.noteOutcome(balancer.DoneInfo{Err: status.Error(codes.NotFound, "")})
	if got := chosen(c); got != "a" {
		t.Errorf("after a later answer, got %s", got)
	}
}

func TestWhenTheCallsOfASilentMemberAreBrokenOff(t *testing.T) {
	for _, c := range []struct {
		silence            time.Duration
		other              standing
		suspect, brokenOff bool
	}{
		{suspectAfter / 2, standing{health: serving, term: 2}, false, false},
		{suspectAfter, standing{health: serving, term: 2}, true, true},
		{suspectAfter, standing{health: serving}, true, false},
		{abandonAfter, standing{health: serving}, true, true},
		{abandonAfter, standing{health: unready}, true, false},
		{abandonAfter, standing{health: serving, term: 2, token: lacunav1.TokenUnknown}, true, false},
	} {
		members := newCluster([]string{"silent", "other"}, new(atomic.Uint64)).members
		silent, other := members[0], members[1]
		silent.socket, _ = net.Pipe()
		// The client itself has been paused since, which must not count.
		other.askedAt = time.Now().Add(-time.Hour)
		silent.askedAt = other.askedAt.Add(-c.silence)
		other.noteAnswer(c.other)
		if (silent.health == unreachable) != c.suspect || (silent.socket == nil) != c.brokenOff {
			t.Errorf("%+v: its health is %d, and its socket %v", c, silent.health, silent.socket)
		}
	}
}
