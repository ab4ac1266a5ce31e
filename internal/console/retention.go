package console

import (
	"fmt"
	"strconv"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const (
	daySeconds = uint64(day / time.Second)
	maxDays    = chain.MaxPeriodSeconds / daySeconds
)

func (r *pageRequest) retention() error {
	request := &lacunav1.ListRetentionsRequest{Tenant: r.tenant, After: r.fromOrZero(), Origin: r.origin()}
	list, err := r.compliance.ListRetentions(r.ctx, request)
	if err != nil {
		return err
	}
	return render(r, "retention", list)
}

func (r *pageRequest) setRetention() error {
	days, err := strconv.ParseUint(r.Field("days"), 10, 64)
	if err != nil || days == 0 || days > maxDays {
		return r.orForm(badInput("the period is a whole number of days, from 1 to "+number(maxDays)), r.retention)
	}
	rule := &entryv1.Retention{Policy: r.Field("policy"), Type: r.Field("type")}
	switch r.Field("rule") {
	case "keep":
		rule.KeepForSeconds = days * daySeconds
	case "erase":
		rule.EraseAfterSeconds = days * daySeconds
	}
	set, err := r.compliance.SetRetention(r.ctx, &lacunav1.SetRetentionRequest{Tenant: r.tenant, Rule: rule})
	if err != nil {
		return r.orForm(err, r.retention)
	}
	notice := fmt.Sprintf("Rule %d is set. Nothing was erased.", set.GetRule().GetSeq())
	if set.GetReplaced() != 0 {
		notice += fmt.Sprintf(" It replaces rule %d.", set.GetReplaced())
	}
	r.swapNotice(notice)
	return r.goTo("retention")
}
