package server

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/config"
)

const (
	// smallRequest is the weight below which the bound on calls is bound enough.
	// Such requests, an erasure or a status among them, never wait behind batches.
	smallRequest = 4 << 10
	// maxLastingRequest bounds the request of a stream, which may stay for days and so holds no budget.
	maxLastingRequest = 32 << 10

	patrolInterval = 250 * time.Millisecond
)

// bounds keeps the memory that callers can claim in three parts:
//
//	arriving   requests read from sockets and not yet let in; past the limit they are shed
//	working    requests in handlers; past the limit the next waits, and counts as arriving
//	unsent     responses that wait for a client; past the limit those streams are ended
type bounds struct {
	limits                                        config.Limits
	maxArriving, maxWorking, maxUnsent, maxBodies int64

	calls, anonymous, uploads atomic.Int64
	arriving, unsent          atomic.Int64
	working                   *semaphore.Weighted
	// bodies is like working, for HTTP requests on their way to becoming calls.
	bodies *semaphore.Weighted

	mu          sync.Mutex
	connections map[*connection]struct{}
	spared      *call
}

func newBounds(limits config.Limits) *bounds {
	third := int64(limits.InFlightMiB) << 20 / 3
	return &bounds{
		limits: limits, maxArriving: 2 * third, maxWorking: third, maxUnsent: 2 * third, maxBodies: third / 2,
		working: semaphore.NewWeighted(third), bodies: semaphore.NewWeighted(third / 2), connections: map[*connection]struct{}{},
	}
}

func (b *bounds) enter(c *call) error {
	if open := b.countOf(c); open.Add(1) > int64(b.limits.Calls) {
		open.Add(-1)
		return overloaded(fmt.Sprintf("%d calls are under way, which is limits.calls", b.limits.Calls))
	}
	c.receiving.Store(true)
	c.conn.mu.Lock()
	defer c.conn.mu.Unlock()
	c.conn.calls[c] = struct{}{}
	return nil
}

// countOf counts the calls that need no credential apart, so that they cannot crowd out the others.
func (b *bounds) countOf(c *call) *atomic.Int64 {
	if c.method.open {
		return &b.anonymous
	}
	return &b.calls
}

func (b *bounds) leave(c *call) {
	c.receiving.Store(false)
	b.release(c.held)
	b.countOf(c).Add(-1)
	c.conn.mu.Lock()
	defer c.conn.mu.Unlock()
	delete(c.conn.calls, c)
}

// admit waits until there is room to work on a request, and returns what to release.
func (b *bounds) admit(c *call, weight int) (int64, error) {
	if weight < smallRequest {
		return 0, nil
	}
	if c.method.open {
		return 0, chain.OverLimit("request", weight, smallRequest, "bytes")
	}
	if c.method.serverStreams && !c.method.clientStreams {
		if weight > maxLastingRequest {
			return 0, chain.OverLimit("request", weight, maxLastingRequest, "bytes")
		}
		return 0, nil
	}
	held := min(int64(weight), b.maxWorking)
	if b.working.TryAcquire(held) {
		return held, nil
	}
	// Its connection's count may have been dropped before the call began, so it is counted anew.
	defer b.arriving.Add(-held)
	if b.arriving.Add(held) > b.maxArriving {
		return 0, overloaded(b.tooManyArriving())
	}
	if err := b.working.Acquire(c.ctx, held); err != nil {
		return 0, err
	}
	return held, nil
}

func (b *bounds) release(held int64) {
	if held > 0 {
		b.working.Release(held)
	}
}

// each visits every call. visit must not wait.
func (b *bounds) each(visit func(*call)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for conn := range b.connections {
		conn.each(visit)
	}
}

// shed ends the calls that are arriving on the busiest connections. One at a
// time is spared, and is no longer counted: some large request must get through.
func (b *bounds) shed() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.arriving.Load() <= b.maxArriving {
		return
	}
	var victims []*call
	busy := b.maxArriving / int64(2*len(b.connections)+1)
	for conn := range b.connections {
		if conn.arriving.Load() >= busy {
			b.arriving.Add(-conn.arriving.Swap(0))
			conn.each(func(c *call) { victims = append(victims, c) })
		}
	}
	slices.SortFunc(victims, func(a, b *call) int { return a.started.Compare(b.started) })
	err := overloaded(b.tooManyArriving())
	for _, c := range victims {
		if (b.spared == nil || !b.spared.receiving.Load()) && !c.method.clientStreams {
			b.spared = c
		}
		if c != b.spared {
			c.turnAway(err)
		}
	}
}

func (b *bounds) tooManyArriving() string {
	return fmt.Sprintf("more requests are arriving than limits.in_flight_mib (%d) has room for", b.limits.InFlightMiB)
}

// sending counts a response from when it is encoded until gRPC takes it.
func (b *bounds) sending(c *call, size int) {
	if b.unsent.Add(int64(size)) > b.maxUnsent {
		err := overloaded("the client reads too slowly, and too many others do")
		b.each(func(other *call) {
			if other.sending.Load() > 0 {
				b.sent(other)
				other.end(err)
			}
		})
	}
	c.sending.Store(int64(size))
}

func (b *bounds) sent(c *call) { b.unsent.Add(-c.sending.Swap(0)) }

func (b *bounds) endStreams(err error) {
	b.each(func(c *call) {
		if c.method.streams() {
			c.end(err)
		}
	})
}

func (b *bounds) patrol(ctx context.Context) {
	ticker := time.NewTicker(patrolInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-ticker.C:
			b.endLapsed(now)
		}
	}
}

// endLapsed ends the streams whose credential has lapsed, and the calls whose request is overdue.
func (b *bounds) endLapsed(now time.Time) {
	b.each(func(c *call) {
		if c.Identity != nil && c.method.streams() {
			if err := c.Check(now); err != nil {
				c.end(err)
			}
		}
		if !c.method.clientStreams && c.receiving.Load() && now.Sub(c.started) > time.Duration(b.limits.SlowClient) {
			c.turnAway(overloaded(fmt.Sprintf("the request did not arrive and find room within limits.slow_client (%s)", b.limits.SlowClient)))
		}
	})
}
