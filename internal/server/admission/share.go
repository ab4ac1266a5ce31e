package admission

import (
	"strings"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/server/refusal"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A share is what one tenant has of the daemon's bounds.
type share struct {
	limits             config.TenantLimits
	calls, uploads     atomic.Int64
	waiting            atomic.Int64 // bytes of requests that wait for room
	queued             atomic.Int64 // bytes of pages that gRPC has yet to write
	working, bodies    Account
	responses, relayed Account
	turns              map[string]*turns // by method
}

// The shares that are no tenant's. A tenant's name cannot have a space.
const (
	// firstAdminShare counts the first admin's calls, which may be for any tenant.
	firstAdminShare = "first admin"
	// unknownShare keeps the number of shares bounded, whatever names are asked for.
	unknownShare = "no tenant"
)

func (g *Gate) shareOf(name string) *share {
	found, ok := g.shares.Load(name)
	if !ok {
		name = strings.Clone(name) // it may point into a request
		if name != firstAdminShare && g.Tenants.Get(name) == nil {
			name = unknownShare
		}
		found, _ = g.shares.LoadOrStore(name, g.newShare(g.Tenants.Config.Tenants[name].Limits))
	}
	return found.(*share)
}

func (g *Gate) newShare(limits config.TenantLimits) *share {
	sh := &share{
		working: g.working.newAccount(limits), bodies: g.bodies.newAccount(limits),
		responses: g.responses.newAccount(limits), relayed: g.relayed.newAccount(limits),
		limits: limits, turns: map[string]*turns{},
	}
	for method, atOnce := range costlyMethods {
		sh.turns[method] = &turns{running: semaphore.NewWeighted(atOnce)}
	}
	return sh
}

// Bodies returns a tenant's room for the bodies of HTTP requests.
func (g *Gate) Bodies(tenant string) Account { return g.shareOf(tenant).bodies }

// slots bounds a number of things that are under way.
type slots struct {
	what  string // as in the limit's name
	limit int64
	taken atomic.Int64
}

// takeSlot takes one for the tenant whose count is mine. Where there are other
// tenants, it leaves them a slot for every four that this one has.
func (g *Gate) takeSlot(from *slots, mine *atomic.Int64, limits config.TenantLimits) (giveBack func(), _ error) {
	free := from.limit - from.taken.Add(1)
	had := mine.Add(1) - 1
	giveBack = func() {
		mine.Add(-1)
		from.taken.Add(-1)
	}
	switch {
	case free < 0:
		giveBack()
		return nil, refusal.Overloaded("%d %s are under way, which is limits.%s", from.limit, from.what, from.what)
	case limits.Share != nil && had >= limits.Part(from.limit):
		giveBack()
		return nil, refusal.Overloaded("this tenant has %d %s under way, which is its limits.share of limits.%s (%d)",
			had, from.what, from.what, from.limit)
	case 4*free < had && len(g.Tenants.All()) > 1:
		giveBack()
		return nil, refusal.Overloaded("this tenant has %d %s under way, and the rest of limits.%s (%d) is for the others",
			had, from.what, from.what, from.limit)
	}
	return giveBack, nil
}

func (c *Call) takeCallSlot() (giveBack func(), _ error) {
	g := c.gate
	switch {
	case c.Method.open:
		return g.takeSlot(&g.anonymous, new(atomic.Int64), config.TenantLimits{})
	case c.Caller.SpansTenants:
		c.share = g.shareOf(firstAdminShare)
	default:
		c.share = g.shareOf(c.Caller.Tenant)
	}
	return g.takeSlot(&g.calls, &c.share.calls, c.share.limits)
}

// costlyMethods hold a whole file in memory or take every core, however small
// their request. So many calls of each run at once for a tenant.
var costlyMethods = map[string]int64{
	lacunav1.AccessService_ListAccesses_FullMethodName:       2,
	lacunav1.AuditService_Disclose_FullMethodName:            2,
	lacunav1.AuditService_ReadTile_FullMethodName:            8,
	lacunav1.AuditService_VerifyDeep_FullMethodName:          1,
	lacunav1.ComplianceService_GetCertificate_FullMethodName: 2,
	lacunav1.ComplianceService_Find_FullMethodName:           4,
}

// turns is one tenant's queue for a costly method.
type turns struct {
	running *semaphore.Weighted
	waiting atomic.Int64
}

// takeTurn waits until a call may run. The patrol ends one that stalls while others wait.
func (c *Call) takeTurn() error {
	queue := c.gate.shareOf(c.Tenant.Name).turns[c.Method.name]
	if queue == nil {
		return nil
	}
	queue.waiting.Add(1)
	defer queue.waiting.Add(-1)
	if err := queue.running.Acquire(c.ctx, 1); err != nil {
		return err
	}
	c.turn.Store(queue)
	return nil
}
