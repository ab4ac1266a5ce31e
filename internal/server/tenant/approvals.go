package tenant

import (
	"time"

	"github.com/lacuna-ledger/lacuna/internal/approvals"
)

// startApprovals puts a tenant's erasures, holds and rules behind its desk, and starts the job that expires requests.
func (t *Tenant) startApprovals() {
	o := approvals.Options{Required: t.config.RequireApproval, Expiry: time.Duration(t.config.ApprovalExpiry)}
	t.Approvals = approvals.New(t.Ledger.State, t.Ledger.Writer, t.Eraser, o)
	t.Holds = t.Approvals.Holds()
	t.repeat(approvalsFailed, t.Approvals.Tidy)
}
