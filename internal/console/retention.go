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

type retentionPage struct {
	*lacunav1.ListRetentionsResponse
	// Weaker is the token of an effect that the form must confirm.
	Weaker string
}

func (r *pageRequest) retention() error { return r.showRetention("") }

func (r *pageRequest) showRetention(weaker string) error {
	request := &lacunav1.ListRetentionsRequest{Tenant: r.tenant, After: r.fromOrZero(), Origin: r.origin()}
	list, err := r.compliance.ListRetentions(r.ctx, request)
	if err != nil {
		return err
	}
	return render(r, "retention", retentionPage{list, weaker})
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
	request := &lacunav1.SetRetentionRequest{Tenant: r.tenant, Rule: rule, Reason: r.Field("reason"), DryRun: true}
	shown, err := r.compliance.SetRetention(r.ctx, request)
	if err != nil {
		return r.orForm(err, r.retention)
	}
	effect := shown.GetEffect()
	if effect.GetWeaker() && (r.Field("effect") != effect.GetToken() || r.Field("understood") == "") {
		problem := fmt.Sprintf("nothing was changed: this is weaker than rule %d, and %s would lose its protection now; "+
			"give a reason and confirm it", effect.GetReplaces().GetSeq(), count(effect.GetReleased(), "fact", "facts"))
		return r.orForm(badInput(problem), func() error { return r.showRetention(effect.GetToken()) })
	}
	request.DryRun = false
	request.Token = effect.GetToken()
	set, err := r.compliance.SetRetention(r.ctx, request)
	if err != nil {
		return r.orForm(err, r.retention)
	}
	if set.GetWaiting() != nil {
		r.swapNotice(waits("The rule is not set", set.GetWaiting()))
		return r.goTo("retention")
	}
	notice := fmt.Sprintf("Rule %d is set, and matches %s. Nothing was erased.", set.GetRule().GetSeq(), count(effect.GetMatches(), "fact", "facts"))
	if set.GetReplaced() != 0 {
		notice += fmt.Sprintf(" It replaces rule %d.", set.GetReplaced())
	}
	r.swapNotice(notice)
	return r.goTo("retention")
}
