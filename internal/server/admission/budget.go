package admission

import (
	"context"

	"golang.org/x/sync/semaphore"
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
}

func (b *budget) newAccount() Account {
	return Account{b, semaphore.NewWeighted(b.AllowanceSize), semaphore.NewWeighted(1)}
}

// A Grant is room that was taken. The zero value is none.
type Grant struct {
	size           int64
	from, alsoFrom *semaphore.Weighted
}

// Release gives the room back, and must be called once.
func (g Grant) Release() {
	if g.from != nil {
		g.from.Release(g.size)
	}
	if g.alsoFrom != nil {
		g.alsoFrom.Release(g.size)
	}
}

// tryTake takes room if there is some now. What is larger than the common room takes all of it.
func (a Account) tryTake(size int64) (Grant, bool) {
	if a.allowance.TryAcquire(size) {
		if a.allowances.TryAcquire(size) {
			return Grant{size, a.allowance, a.allowances}, true
		}
		a.allowance.Release(size)
	}
	size = min(size, a.commonSize)
	if a.common.TryAcquire(size) {
		return Grant{size: size, from: a.common}, true
	}
	return Grant{}, false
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
	return Grant{size, a.allowance, a.allowances}, nil
}

// TakeCommon waits for common room.
func (a Account) TakeCommon(ctx context.Context, size int64) (Grant, error) {
	if err := a.turn.Acquire(ctx, 1); err != nil {
		return Grant{}, err
	}
	defer a.turn.Release(1)
	size = min(size, a.commonSize)
	if err := a.common.Acquire(ctx, size); err != nil {
		return Grant{}, err
	}
	return Grant{size: size, from: a.common}, nil
}
