package restore

import (
	"errors"

	"github.com/lacuna-ledger/lacuna/chain"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// adaptApproval keeps who approved a record, and cites the request only if that waits here for just this.
// A request that came after the snapshot is in no list.
func (p *repeater) adaptApproval(record *entryv1.Record, e listed) {
	approval := chain.ApprovalOf(record)
	if approval == nil {
		return
	}
	approval.Request = p.here(approval.GetRequest())
	broken, ok := errors.AsType[*chain.RuleError](p.check(&chain.Entry{Principal: e.Principal, Record: record}))
	if ok && broken.Rule == chain.RuleApproval {
		approval.Request = 0
	}
}

// endRequest lets a request expire that was approved, if the repeat has not ended it: nothing
// was left of what it asked for, or its hold or rule has another seq here. It must not be approved twice.
func (p *repeater) endRequest(approved listed) error {
	rejection := &entryv1.Rejection{Request: p.here(chain.ApprovalOf(approved.Record).GetRequest()), Expired: true}
	record := &entryv1.Record{Kind: &entryv1.Record_Rejection{Rejection: rejection}}
	if rejection.GetRequest() == 0 || !p.endsSomething(record) {
		return nil
	}
	_, err := p.target.Repeat(chain.Daemon, record)
	return err
}
