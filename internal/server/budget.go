package server

import (
	"context"

	"golang.org/x/sync/semaphore"
)

// A budget shares memory between tenants. There is common room, which one
// tenant may fill, and beside it an allowance for each. So whatever fits in an
// allowance never waits for another tenant, unless four have filled theirs.
type budget struct {
	commonSize, allowanceSize int64
	common                    *semaphore.Weighted
	allowances                *semaphore.Weighted // bounds them together
}

func newBudget(commonSize int64) *budget {
	return &budget{
		commonSize: commonSize, allowanceSize: commonSize / 4,
		common: semaphore.NewWeighted(commonSize), allowances: semaphore.NewWeighted(commonSize),
	}
}

// An account is one tenant's way into a budget.
type account struct {
	*budget
	allowance *semaphore.Weighted
	// turn lets one request of the tenant at a time queue for the common room, so tenants alternate.
	turn *semaphore.Weighted
}

func (b *budget) newAccount() account {
	return account{b, semaphore.NewWeighted(b.allowanceSize), semaphore.NewWeighted(1)}
}

// A grant is room that was taken. The zero value is none.
type grant struct {
	size int64
	from [2]*semaphore.Weighted
}

func (g grant) release() {
	for _, from := range g.from {
		if from != nil {
			from.Release(g.size)
		}
	}
}

func grantOf(size int64, from *semaphore.Weighted) grant {
	return grant{size: size, from: [2]*semaphore.Weighted{from}}
}

func (a account) allowanceOf(size int64) grant {
	return grant{size, [2]*semaphore.Weighted{a.allowance, a.allowances}}
}

// tryTake takes room if there is some now. What is larger than the common room takes all of it.
func (a account) tryTake(size int64) (grant, bool) {
	if a.allowance.TryAcquire(size) {
		if a.allowances.TryAcquire(size) {
			return a.allowanceOf(size), true
		}
		a.allowance.Release(size)
	}
	size = min(size, a.commonSize)
	if a.common.TryAcquire(size) {
		return grantOf(size, a.common), true
	}
	return grant{}, false
}

// take waits for room.
func (a account) take(ctx context.Context, size int64) (grant, error) {
	if held, ok := a.tryTake(size); ok {
		return held, nil
	}
	if size <= a.allowanceSize {
		return a.takeAllowance(ctx, size)
	}
	return a.takeCommon(ctx, size)
}

func (a account) takeAllowance(ctx context.Context, size int64) (grant, error) {
	if err := a.allowance.Acquire(ctx, size); err != nil {
		return grant{}, err
	}
	if err := a.allowances.Acquire(ctx, size); err != nil {
		a.allowance.Release(size)
		return grant{}, err
	}
	return a.allowanceOf(size), nil
}

func (a account) takeCommon(ctx context.Context, size int64) (grant, error) {
	if err := a.turn.Acquire(ctx, 1); err != nil {
		return grant{}, err
	}
	defer a.turn.Release(1)
	size = min(size, a.commonSize)
	if err := a.common.Acquire(ctx, size); err != nil {
		return grant{}, err
	}
	return grantOf(size, a.common), nil
}
