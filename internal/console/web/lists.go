package web

import (
	"iter"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// all yields the items of a list that a service gives in pages. An error comes last.
func all[T any](page func(from uint64) (items []T, next uint64, _ error)) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for from := uint64(0); ; {
			items, next, err := page(from)
			if err != nil {
				yield(*new(T), err)
				return
			}
			for _, item := range items {
				if !yield(item, nil) {
					return
				}
			}
			if next == 0 {
				return
			}
			from = next
		}
	}
}

// AllHolds yields the holds in force.
func (r *Request) AllHolds() iter.Seq2[*lacunav1.Hold, error] {
	return all(func(from uint64) ([]*lacunav1.Hold, uint64, error) {
		page, err := r.Compliance.ListHolds(r.Ctx, &lacunav1.ListHoldsRequest{Tenant: r.Tenant, After: from})
		return page.GetHolds(), page.GetNext(), err
	})
}

// AllReleased yields the holds that were released.
func (r *Request) AllReleased() iter.Seq2[*lacunav1.ReleasedHold, error] {
	return all(func(from uint64) ([]*lacunav1.ReleasedHold, uint64, error) {
		page, err := r.Console.ListReleasedHolds(r.Ctx, &lacunav1.ListReleasedHoldsRequest{Tenant: r.Tenant, Before: from})
		return page.GetHolds(), page.GetNext(), err
	})
}

// AllRules yields the retention rules in force.
func (r *Request) AllRules() iter.Seq2[*lacunav1.RetentionRule, error] {
	return all(func(from uint64) ([]*lacunav1.RetentionRule, uint64, error) {
		page, err := r.Compliance.ListRetentions(r.Ctx, &lacunav1.ListRetentionsRequest{Tenant: r.Tenant, After: from})
		return page.GetRules(), page.GetNext(), err
	})
}

// AllRequests yields the requests that wait for approval.
func (r *Request) AllRequests() iter.Seq2[*lacunav1.WaitingRequest, error] {
	return all(func(from uint64) ([]*lacunav1.WaitingRequest, uint64, error) {
		page, err := r.Approvals.ListApprovals(r.Ctx, &lacunav1.ListApprovalsRequest{Tenant: r.Tenant, After: from})
		return page.GetRequests(), page.GetNext(), err
	})
}
