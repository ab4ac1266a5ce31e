package admission

import (
	"context"

	"golang.org/x/sync/semaphore"

	"github.com/lacuna-ledger/lacuna/internal/config"
)

// A budget shares memory between tenants. There is common room, which one
// tenant may fill, and beside it an allowance for each. So whatever fits in an
// allowance never waits for another tenant, unless four have filled theirs.
type budget struct {
	commonSize    int64
	AllowanceSize int64 // the most that TakeAllowance can give
	common        *semaphore.Weighted
	allowances    *semaphore.Weighted // bounds them together
}

func newBudget(commonSize int64) *budget {
	return &budget{
		commonSize: commonSize, AllowanceSize: commonSize / 4,
		common: semaphore.NewWeighted(commonSize), allowances: semaphore.NewWeighted(commonSize),
	}
}

// An Account is one tenant's way into a budget.
type Account struct {
	*budget
	allowance *semaphore.Weighted
	// turn lets one request of the tenant at a time queue for the common room, so tenants alternate.
	turn *semaphore.Weighted
	// part bounds what the tenant has of the common room. What is larger takes all of it.
	part     *semaphore.Weighted
	partSize int64
}

func (b *budget) newAccount(limits config.TenantLimits) Account {
	partSize := limits.Part(b.commonSize)
	return Account{b, semaphore.NewWeighted(b.AllowanceSize), semaphore.NewWeighted(1), semaphore.NewWeighted(partSize), partSize}
}

// A Grant is room that was taken. The zero value is none.
type Grant struct {
	size, alsoSize int64
	from, alsoFrom *semaphore.Weighted
}

// Release gives the room back, and must be called once.
func (g Grant) Release() {
	if g.from != nil {
		g.from.Release(g.size)
	}
	if g.alsoFrom != nil {
		g.alsoFrom.Release(g.alsoSize)
	}
}

// tryTake takes room if there is some now. What is larger than the common room takes all of it.
func (a Account) tryTake(size int64) (Grant, bool) {
	if a.allowance.TryAcquire(size) {
		if a.allowances.TryAcquire(size) {
			return Grant{size, size, a.allowance, a.allowances}, true
		}
		a.allowance.Release(size)
	}
	held := a.inCommon(size)
	if a.part.TryAcquire(held.alsoSize) {
		if a.common.TryAcquire(held.size) {
			return held, true
		}
		a.part.Release(held.alsoSize)
	}
	return Grant{}, false
}

func (a Account) inCommon(size int64) Grant {
	return Grant{min(size, a.commonSize), min(size, a.partSize), a.common, a.part}
}

// Take waits for room.
func (a Account) Take(ctx context.Context, size int64) (Grant, error) {
	if held, ok := a.tryTake(size); ok {
		return held, nil
	}
	if size <= a.AllowanceSize {
		return a.TakeAllowance(ctx, size)
	}
	return a.TakeCommon(ctx, size)
}

// TakeAllowance waits for room in the tenant's allowance.
func (a Account) TakeAllowance(ctx context.Context, size int64) (Grant, error) {
	if err := a.allowance.Acquire(ctx, size); err != nil {
		return Grant{}, err
	}
	if err := a.allowances.Acquire(ctx, size); err != nil {
		a.allowance.Release(size)
		return Grant{}, err
	}
	return Grant{size, size, a.allowance, a.allowances}, nil
}

// TakeCommon waits for common room.
func (a Account) TakeCommon(ctx context.Context, size int64) (Grant, error) {
	if err := a.turn.Acquire(ctx, 1); err != nil {
		return Grant{}, err
	}
	defer a.turn.Release(1)
	held := a.inCommon(size)
	if err := a.part.Acquire(ctx, held.alsoSize); err != nil {
		return Grant{}, err
	}
	if err := a.common.Acquire(ctx, held.size); err != nil {
		a.part.Release(held.alsoSize)
		return Grant{}, err
	}
	return held, nil
}
