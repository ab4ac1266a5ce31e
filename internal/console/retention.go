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

func (v *visit) retention() error {
	list, err := v.compliance.ListRetentions(v.ctx, &lacunav1.ListRetentionsRequest{Tenant: v.tenant, After: v.fromOrZero(), Origin: v.Query("origin")})
	if err != nil {
		return err
	}
	return render(v, "retention", list)
}

func (v *visit) setRetention() error {
	days, err := strconv.ParseUint(v.Field("days"), 10, 64)
	if err != nil || days == 0 || days > maxDays {
		return v.orForm(badInput("the period is a whole number of days, from 1 to "+number(maxDays)), (*visit).retention)
	}
	rule := &entryv1.Retention{Policy: v.Field("policy"), Type: v.Field("type")}
	switch v.Field("rule") {
	case "keep":
		rule.KeepForSeconds = days * daySeconds
	case "erase":
		rule.EraseAfterSeconds = days * daySeconds
	}
	set, err := v.compliance.SetRetention(v.ctx, &lacunav1.SetRetentionRequest{Tenant: v.tenant, Rule: rule})
	if err != nil {
		return v.orForm(err, (*visit).retention)
	}
	notice := fmt.Sprintf("Rule %d is set. Nothing was erased.", set.GetRule().GetSeq())
	if set.GetReplaced() != 0 {
		notice += fmt.Sprintf(" It replaces rule %d.", set.GetReplaced())
	}
	v.swapNotice(notice)
	return v.goTo("retention")
}
