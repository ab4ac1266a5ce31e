package admission

import (
	"slices"

	"google.golang.org/grpc/mem"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/server/refusal"
)

const (
	// smallRequest is the weight below which the bound on calls is bound enough.
	// Such requests, an erasure or a status among them, never wait behind batches.
	smallRequest = 4 << 10
	// maxLastingRequest bounds the request of a stream, which may stay for days and so holds no budget.
	maxLastingRequest = 32 << 10
)

// Receive returns the room that the request holds, which the caller must release even after an error.
func (c *Call) Receive(request any) (Grant, error) {
	in := inbound{message: request}
	if err := c.read(&in); err != nil {
		return Grant{}, err
	}
	if in.err != nil {
		return Grant{}, in.err
	}
	if in.tenant == "" && c.Tenant != nil {
		in.tenant = c.Tenant.Name // only the first message of an upload names it
	}
	held, err := c.gate.admit(c, &in)
	if err != nil {
		return Grant{}, err
	}
	if !c.Method.clientStreams && !c.receiving.Swap(false) {
		return held, c.gate.TooManyArriving() // turnAway came first
	}
	return held, in.decode()
}

func (c *Call) read(in *inbound) error {
	if early := c.early; early != nil {
		c.early = nil
		return codec{}.Unmarshal(mem.BufferSlice{mem.SliceBuffer(early.encoded)}, in)
	}
	if err := c.ServerStream.RecvMsg(in); err != nil {
		return err
	}
	c.conn.took(in.size)
	return nil
}

// turnAway ends a call unless its one request has been let in: a client that is
// told of an overload relies on nothing having been done.
func (c *Call) turnAway(err error) {
	if c.receiving.Swap(false) {
		c.End(err)
	}
}

// admit waits until there is room to work on a request.
func (g *Gate) admit(c *Call, in *inbound) (Grant, error) {
	if in.weight < smallRequest {
		return Grant{}, nil
	}
	if c.Method.open {
		return Grant{}, chain.OverLimit("request", in.weight, smallRequest, "bytes")
	}
	if c.Method.serverStreams && !c.Method.clientStreams {
		if in.size > maxLastingRequest {
			return Grant{}, chain.OverLimit("request", in.size, maxLastingRequest, "bytes")
		}
		return Grant{}, nil
	}
	weight := int64(in.weight)
	payer := g.shareOf(c.Caller.Tenant)
	if c.Caller.SpansTenants && in.tenant != "" {
		payer = g.shareOf(in.tenant)
	}
	if in.afterID != "" {
		// In the working budget it could keep out the very batch that it waits for.
		if g.early.TryAcquire(weight) {
			return Grant{size: weight, from: g.early}, nil
		}
	} else if held, ok := payer.working.tryTake(weight); ok {
		return held, nil
	}

	// Its connection's count may have been dropped before the call began, so it is counted anew.
	size := min(int64(in.size), g.working.commonSize)
	arriving := g.arriving.Add(size)
	defer g.arriving.Add(-size)
	waiting := payer.waiting.Add(size)
	defer payer.waiting.Add(-size)
	// However small its share, a tenant may have one request waiting.
	if arriving > g.maxArriving || waiting > max(size, payer.limits.Part(g.maxArriving/4*3)) {
		return Grant{}, g.TooManyArriving()
	}
	if in.afterID != "" {
		t, err := c.TenantNamed(in.tenant)
		if err != nil {
			return Grant{}, err
		}
		if err := t.Ledger.Await(c.ctx, in.afterID); err != nil {
			return Grant{}, err
		}
	}
	return payer.working.Take(c.ctx, weight)
}

// shed ends the calls that are arriving on the busiest connections. One at a
// time is spared, and is no longer counted: some large request must get through.
func (g *Gate) shed() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.arriving.Load() <= g.maxArriving {
		return
	}
	var victims []*Call
	for _, conn := range g.busiest() {
		g.arriving.Add(-conn.arriving.Swap(0))
		conn.eachCall(func(c *Call) { victims = append(victims, c) })
	}
	slices.SortFunc(victims, func(a, b *Call) int { return a.started.Compare(b.started) })
	err := g.TooManyArriving()
	for _, c := range victims {
		if (g.spared == nil || !g.spared.receiving.Load()) && !c.Method.clientStreams {
			g.spared = c
		}
		if c != g.spared {
			c.turnAway(err)
		}
	}
}

// busiest returns the busy connections of one tenant: the one that has the most bytes
// arriving on busy connections, or waiting for room. It is called with mu held.
func (g *Gate) busiest() []*connection {
	busy := g.maxArriving / int64(2*len(g.connections)+1)
	connections := map[*share][]*connection{}
	arriving := map[*share]int64{}
	for conn := range g.connections {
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

// TooManyArriving is the refusal of a request for which there is no room.
func (g *Gate) TooManyArriving() error {
	return refusal.Overloaded("more requests are arriving than limits.in_flight_mib (%d) has room for", g.Limits.InFlightMiB)
}

// heaviest returns the share with the most bytes. Callers with no credential have the share nil.
func heaviest(bytes map[*share]int64) (most *share) {
	for sh, n := range bytes {
		if n > bytes[most] {
			most = sh
		}
	}
	return most
}
