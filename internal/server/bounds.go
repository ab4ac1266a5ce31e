package server

import (
	"context"
	"fmt"
	"maps"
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

// bounds keeps the memory that callers can claim in these parts:
//
//	arriving    requests read from sockets and not yet let in; past the limit they are shed
//	working     requests in handlers; past the limit the next waits, and counts as arriving
//	early       batches that wait for the fact that they follow; past the limit they wait as arriving
//	responses   large facts on their way to a client; past the limit the next waits
//	unsent      pages of streams that wait for a client; past the limit those streams are ended
//	queued      pages that gRPC has taken and not written; past the limit a stream that would add to them is ended
//
// Each tenant has a [share], so that the one that causes a shortage is the one that feels it.
type bounds struct {
	limits                 config.Limits
	maxArriving, maxUnsent int64

	calls, uploads slots
	// anonymous counts the calls that need no credential, so that they cannot crowd out the others.
	anonymous                   atomic.Int64
	arriving, unsent, parcelled atomic.Int64
	working, responses          *budget
	// bodies is like working, and relayed like responses, for what passes through the HTTP port.
	bodies, relayed *budget
	early           *semaphore.Weighted
	shares          sync.Map // by tenant

	mu          sync.Mutex
	connections map[*connection]struct{}
	spared      *call
}

func newBounds(limits config.Limits) *bounds {
	third := int64(limits.InFlightMiB) << 20 / 3
	return &bounds{
		limits: limits, maxArriving: 2 * third, maxUnsent: 2 * third,
		calls:   slots{what: "calls", limit: int64(limits.Calls)},
		uploads: slots{what: "uploads", limit: int64(limits.Uploads)},
		working: newBudget(third), responses: newBudget(third), bodies: newBudget(third / 2), relayed: newBudget(third / 2),
		early: semaphore.NewWeighted(third), connections: map[*connection]struct{}{},
	}
}

func (b *bounds) enter(c *call) error {
	if err := b.count(c); err != nil {
		return err
	}
	c.receiving.Store(true)
	c.conn.mu.Lock()
	defer c.conn.mu.Unlock()
	c.conn.calls[c] = struct{}{}
	return nil
}

func (b *bounds) count(c *call) error {
	if c.method.open {
		if b.anonymous.Add(1) > b.calls.limit {
			b.anonymous.Add(-1)
			return overloaded(fmt.Sprintf("%d calls are under way, which is limits.calls", b.calls.limit))
		}
		return nil
	}
	name := c.Tenant
	if c.SpansTenants {
		name = firstAdminShare
	}
	c.share = c.s.shareOf(name)
	return c.s.takeSlot(&b.calls, &c.share.calls)
}

func (b *bounds) leave(c *call) {
	c.receiving.Store(false)
	c.held.release()
	c.endTurn()
	if c.method.open {
		b.anonymous.Add(-1)
	} else {
		b.calls.giveBack(&c.share.calls)
	}
	c.conn.mu.Lock()
	defer c.conn.mu.Unlock()
	delete(c.conn.calls, c)
}

// admit waits until there is room to work on a request.
func (b *bounds) admit(c *call, in *inbound) (grant, error) {
	if in.weight < smallRequest {
		return grant{}, nil
	}
	if c.method.open {
		return grant{}, chain.OverLimit("request", in.weight, smallRequest, "bytes")
	}
	if c.method.serverStreams && !c.method.clientStreams {
		if in.weight > maxLastingRequest {
			return grant{}, chain.OverLimit("request", in.weight, maxLastingRequest, "bytes")
		}
		return grant{}, nil
	}
	weight, payer := int64(in.weight), c.shareFor(in.tenant)
	if in.afterID != "" {
		// In the working budget it could keep out the very batch that it waits for.
		if b.early.TryAcquire(weight) {
			return grantOf(weight, b.early), nil
		}
	} else if held, ok := payer.working.tryTake(weight); ok {
		return held, nil
	}

	// Its connection's count may have been dropped before the call began, so it is counted anew.
	size := min(int64(in.size), b.working.commonSize)
	arriving := b.arriving.Add(size)
	defer b.arriving.Add(-size)
	waiting := payer.waiting.Add(size)
	defer payer.waiting.Add(-size)
	if arriving > b.maxArriving || waiting > b.maxArriving/4*3 {
		return grant{}, overloaded(b.tooManyArriving())
	}
	if in.afterID != "" {
		t, err := c.tenantNamed(in.tenant)
		if err != nil {
			return grant{}, err
		}
		if err := t.ledger.Await(c.ctx, in.afterID); err != nil {
			return grant{}, err
		}
	}
	return payer.working.take(c.ctx, weight)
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
	for _, conn := range b.busiest() {
		b.arriving.Add(-conn.arriving.Swap(0))
		conn.each(func(c *call) { victims = append(victims, c) })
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

// busiest returns the busy connections of the tenant that has the most arriving on such. It is called with mu held.
func (b *bounds) busiest() []*connection {
	busy := b.maxArriving / int64(2*len(b.connections)+1)
	connections, arriving := map[*share][]*connection{}, map[*share]int64{}
	for conn := range b.connections {
		if size := conn.arriving.Load(); size >= busy {
			sh := conn.sender()
			if connections[sh] == nil && sh != nil {
				arriving[sh] = sh.waiting.Load()
			}
			connections[sh] = append(connections[sh], conn)
			arriving[sh] += size
		}
	}
	return connections[heaviest(arriving)]
}

func (b *bounds) tooManyArriving() string {
	return fmt.Sprintf("more requests are arriving than limits.in_flight_mib (%d) has room for", b.limits.InFlightMiB)
}

// addUnsent counts memory that a stream holds while it waits for its client.
func (b *bounds) addUnsent(c *call, size int64) {
	if b.unsent.Add(size) > b.maxUnsent {
		b.endSlowReaders(c.share, size)
	}
	c.unsent.Add(size)
}

func (b *bounds) dropUnsent(c *call, size int64) {
	c.unsent.Add(-size)
	b.unsent.Add(-size)
}

// endSlowReaders ends the waiting streams of the tenant that has the most unsent, counting what one is about to add.
func (b *bounds) endSlowReaders(adding *share, size int64) {
	total, unsent := size, map[*share]int64{adding: size}
	b.each(func(c *call) {
		if c.ended.Load() == nil { // an ended stream drops what it holds in a moment
			held := c.unsent.Load()
			total += held
			unsent[c.share] += held
		}
	})
	if total <= b.maxUnsent {
		return
	}
	slowest, err := heaviest(unsent), slowReader()
	b.each(func(c *call) {
		if c.share == slowest && c.unsent.Load() > 0 {
			c.end(err)
		}
	})
}

func slowReader() error { return overloaded("the client reads too slowly, and too many others do") }

// heaviest returns the share with the most bytes. Callers with no credential have the share nil.
func heaviest(bytes map[*share]int64) (most *share) {
	for sh, n := range bytes {
		if n > bytes[most] {
			most = sh
		}
	}
	return most
}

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
			b.closeStalled(now)
		}
	}
}

func (b *bounds) closeStalled(now time.Time) {
	b.mu.Lock()
	connections := slices.Collect(maps.Keys(b.connections))
	b.mu.Unlock()
	for _, conn := range connections {
		if conn.stalled(now, time.Duration(b.limits.SlowClient)) {
			_ = conn.Close() // only the client that is cut off could care
		}
	}
}

// endLapsed ends the streams whose credential has lapsed, the calls whose
// request is overdue, and those that stall in a turn that others wait for.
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
		queue, since := c.turn.Load(), c.sendingSince.Load()
		if queue != nil && since != nil && queue.waiting.Load() > 0 && now.Sub(*since) > time.Duration(b.limits.SlowClient) {
			c.end(overloaded(fmt.Sprintf("the client took nothing for limits.slow_client (%s), and other calls wait for their turn", b.limits.SlowClient)))
		}
	})
}
