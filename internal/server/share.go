package server

import (
	"fmt"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A share is what one tenant has of the daemon's bounds.
type share struct {
	calls, uploads     atomic.Int64
	waiting            atomic.Int64 // bytes of requests that wait for room
	queued             atomic.Int64 // bytes of pages that gRPC has yet to write
	working, bodies    account
	responses, relayed account
	turns              map[string]*turns // by method
}

// The shares that are no tenant's. A tenant's name cannot have a space.
const (
	// firstAdminShare counts the first admin's calls, which may be for any tenant.
	firstAdminShare = "first admin"
	// unknownShare keeps the number of shares bounded, whatever names are asked for.
	unknownShare = "no tenant"
)

func (s *Server) shareOf(name string) *share {
	b := s.bounds
	found, ok := b.shares.Load(name)
	if !ok {
		name = strings.Clone(name) // it may point into a request
		if name != firstAdminShare && s.tenants.get(name) == nil {
			name = unknownShare
		}
		found, _ = b.shares.LoadOrStore(name, b.newShare())
	}
	sh, _ := found.(*share)
	return sh
}

func (b *bounds) newShare() *share {
	sh := &share{
		working: b.working.newAccount(), bodies: b.bodies.newAccount(),
		responses: b.responses.newAccount(), relayed: b.relayed.newAccount(),
		turns: map[string]*turns{},
	}
	for method, atOnce := range costlyMethods {
		sh.turns[method] = &turns{running: semaphore.NewWeighted(atOnce)}
	}
	return sh
}

// shareFor returns the share that pays for a request, which may name a tenant.
func (c *call) shareFor(named string) *share {
	if !c.SpansTenants || named == "" {
		return c.s.shareOf(c.Tenant)
	}
	return c.s.shareOf(named)
}

// slots bounds a number of things that are under way.
type slots struct {
	what  string // as in the limit's name
	limit int64
	taken atomic.Int64
}

// takeSlot takes one for the tenant whose count is mine. Where there are other
// tenants, it leaves them a slot for every four that this one has.
func (s *Server) takeSlot(from *slots, mine *atomic.Int64) error {
	free := from.limit - from.taken.Add(1)
	had := mine.Add(1) - 1
	switch {
	case free < 0:
		from.giveBack(mine)
		return overloaded(fmt.Sprintf("%d %s are under way, which is limits.%s", from.limit, from.what, from.what))
	case 4*free < had && len(s.tenants.all()) > 1:
		from.giveBack(mine)
		return overloaded(fmt.Sprintf("this tenant has %d %s under way, and the rest of limits.%s (%d) is for the others", had, from.what, from.what, from.limit))
	}
	return nil
}

func (s *slots) giveBack(mine *atomic.Int64) {
	mine.Add(-1)
	s.taken.Add(-1)
}

// costlyMethods hold a whole file in memory or take every core, however small
// their request. So many calls of each run at once for a tenant.
var costlyMethods = map[string]int64{
	lacunav1.AuditService_Disclose_FullMethodName:            2,
	lacunav1.AuditService_ReadTile_FullMethodName:            8,
	lacunav1.ComplianceService_GetCertificate_FullMethodName: 2,
	lacunav1.ComplianceService_Find_FullMethodName:           4,
}

// turns is one tenant's queue for a costly method.
type turns struct {
	running *semaphore.Weighted
	waiting atomic.Int64
}

// takeTurn waits until a call may run. The patrol ends one that stalls while others wait.
func (c *call) takeTurn() error {
	if !c.method.costly {
		return nil
	}
	queue := c.s.shareOf(c.tenant.name).turns[c.method.name]
	queue.waiting.Add(1)
	defer queue.waiting.Add(-1)
	if err := queue.running.Acquire(c.ctx, 1); err != nil {
		return err
	}
	c.turn.Store(queue)
	return nil
}

func (c *call) endTurn() {
	if queue := c.turn.Load(); queue != nil {
		queue.running.Release(1)
	}
}
