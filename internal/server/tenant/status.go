package tenant

import (
	"github.com/lacuna-ledger/lacuna/internal/server/refusal"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// maxIncomplete keeps a status in one message.
const maxIncomplete = 1000

// Status returns the part of a status that is the same for every caller.
func (t *Tenant) Status() *lacunav1.GetStatusResponse {
	now := t.Ledger.Status()
	id := t.Ledger.ID()
	status := &lacunav1.GetStatusResponse{
		Tenant: t.Name, Size: uint64(now.Size), Facts: now.Facts, Erased: now.Erased,
		Origin: t.Ledger.Origin(), Key: t.Ledger.Key(), LedgerId: id[:],
		Writable: now.Unwritable == nil, Verification: t.verification.outcome(),
		Witnesses: t.witnessStatus(), DeletionLedger: t.deletions != nil, Copy: t.folder.isCopy(),
		ClockLeadSeconds: uint64(now.ClockLead.Seconds()), UnreadNames: uint64(now.UnreadNames),
	}
	status.RequireApproval = t.config.RequireApproval
	status.WaitingRequests = uint64(len(t.Approvals.Waiting()))
	if now.Unwritable != nil {
		status.UnwritableReason = refusal.ValidText(now.Unwritable.Error())
	}
	owed, err := t.Eraser.Owed().Total(t.ctx)
	status.Owed = owed.Owed
	status.OwedFree = owed.Free
	status.OwedUnsure = err != nil
	incomplete := t.Ledger.Standing().Incomplete()
	for _, seq := range incomplete[:min(len(incomplete), maxIncomplete)] {
		status.IncompleteErasures = append(status.IncompleteErasures, uint64(seq))
	}
	return status
}

// Summary returns the tenant's row in a list of tenants.
func (t *Tenant) Summary() *lacunav1.Tenant {
	if t.Failure != nil {
		return &lacunav1.Tenant{Name: t.Name, Problem: refusal.ValidText(t.Failure.Error())}
	}
	status := t.Status()
	summary := &lacunav1.Tenant{
		Name: t.Name, Size: status.GetSize(), Facts: status.GetFacts(), Origin: status.GetOrigin(), Problem: status.GetUnwritableReason(),
	}
	if status.GetVerification().GetFindingCount() > 0 {
		summary.Troubles = append(summary.Troubles, "findings")
	}
	if len(status.GetIncompleteErasures()) > 0 {
		summary.Troubles = append(summary.Troubles, "incomplete_erasures")
	}
	for _, trouble := range TroublesOf(t.Checks(), false) {
		summary.Troubles = append(summary.Troubles, trouble.GetKind())
	}
	return summary
}
