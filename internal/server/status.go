package server

import (
	"context"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// maxIncomplete keeps a status in one message.
const maxIncomplete = 1000

func (a adminService) GetStatus(ctx context.Context, _ *lacunav1.GetStatusRequest) (*lacunav1.GetStatusResponse, error) {
	c := callOf(ctx)
	status := c.tenant.status()
	status.Addr = a.s.addr
	status.HttpAddr = a.s.httpAddr
	status.Version = Version()
	status.Caller = &lacunav1.Caller{Principal: c.Principal.Proto(), Roles: c.Roles.List(), SpansTenants: c.SpansTenants}
	checks := c.tenant.checks()
	if c.SpansTenants {
		checks = append(checks, a.s.checks()...)
	}
	status.Troubles = troublesOf(checks, c.Has(lacunav1.Role_ROLE_ADMIN))
	return status, nil
}

// status is the part of a status that is the same for every caller.
func (t *tenant) status() *lacunav1.GetStatusResponse {
	now := t.ledger.Status()
	id := t.ledger.ID()
	status := &lacunav1.GetStatusResponse{
		Tenant: t.name, Size: uint64(now.Size), Facts: now.Facts, Erased: now.Erased,
		Origin: t.ledger.Origin(), Key: t.ledger.Key(), LedgerId: id[:],
		Writable: now.Unwritable == nil, Verification: t.verification.outcome(),
		Witnesses: t.witnesses.describe(), DeletionLedger: t.recordsDeletions, Copy: t.folder.isCopy(),
		ClockLeadSeconds: uint64(now.ClockLead.Seconds()), UnreadNames: uint64(now.UnreadNames),
	}
	if now.Unwritable != nil {
		status.UnwritableReason = validText(now.Unwritable.Error())
	}
	incomplete := t.ledger.Standing().Incomplete()
	for _, seq := range incomplete[:min(len(incomplete), maxIncomplete)] {
		status.IncompleteErasures = append(status.IncompleteErasures, uint64(seq))
	}
	return status
}

func (t *tenant) summary() *lacunav1.Tenant {
	if t.failure != nil {
		return &lacunav1.Tenant{Name: t.name, Problem: validText(t.failure.Error())}
	}
	status := t.status()
	summary := &lacunav1.Tenant{Name: t.name, Size: status.GetSize(), Facts: status.GetFacts(), Origin: status.GetOrigin(), Problem: status.GetUnwritableReason()}
	if status.GetVerification().GetFindingCount() > 0 {
		summary.Troubles = append(summary.Troubles, "findings")
	}
	if len(status.GetIncompleteErasures()) > 0 {
		summary.Troubles = append(summary.Troubles, "incomplete_erasures")
	}
	for _, trouble := range troublesOf(t.checks(), false) {
		summary.Troubles = append(summary.Troubles, trouble.GetKind())
	}
	return summary
}
