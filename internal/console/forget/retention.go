package forget

import (
	"fmt"
	"strconv"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/console/session"
	"github.com/lacuna-ledger/lacuna/internal/console/web"
	"github.com/lacuna-ledger/lacuna/internal/console/words"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const (
	daySeconds = 24 * 60 * 60
	maxDays    = chain.MaxPeriodSeconds / daySeconds
	rulesPage  = web.Path + "retention"
)

// ruleFields are those of the form that sets a rule.
var ruleFields = []string{"policy", "type", "rule", "days", "start", "from_type"}

type rulePage struct {
	*lacunav1.ExplainEntryResponse
	Rule *entryv1.Retention
}

// A changePage asks to confirm a rule that is weaker than the one in force, or with no Rule a removal.
type changePage struct {
	Rule   *entryv1.Retention
	Effect *lacunav1.RetentionEffect
	Fields []string
}

// Rules lists those in force, beside the form for another.
func Rules(r *web.Request) error {
	list, err := r.Compliance.ListRetentions(r.Ctx, &lacunav1.ListRetentionsRequest{Tenant: r.Tenant, After: r.From(), Origin: r.Origin()})
	if err != nil {
		return err
	}
	return web.Render(r, templates, "retention", list)
}

func pathRule(r *web.Request) (*entryv1.Retention, error) {
	e, err := r.PathEntry(false)
	rule := e.GetRecord().GetRetention()
	if err == nil && rule == nil {
		return nil, status.Errorf(codes.NotFound, "entry %d is not a retention rule", r.Seq)
	}
	return rule, err
}

// Rule shows one, in force or not.
func Rule(r *web.Request) error {
	explained, err := r.Explain(r.Seq)
	if err != nil {
		return err
	}
	rule, err := pathRule(r)
	if err != nil {
		return err
	}
	return web.Render(r, templates, "rule", rulePage{explained, rule})
}

func postedRule(r *web.Request) (*entryv1.Retention, error) {
	days, err := strconv.ParseUint(r.Field("days"), 10, 64)
	if err != nil || days == 0 || days > maxDays {
		return nil, web.BadInput("the period is a whole number of days, from 1 to " + words.Number(maxDays))
	}
	rule := &entryv1.Retention{
		Policy: r.Field("policy"), Type: r.Field("type"), FromValidFrom: r.Field("start") == "valid", FromType: r.Field("from_type"),
	}
	switch r.Field("rule") {
	case "keep":
		rule.KeepForSeconds = days * daySeconds
	case "erase":
		rule.EraseAfterSeconds = days * daySeconds
	}
	return rule, nil
}

// rehearse returns the posted rule, and what setting it would do.
func rehearse(r *web.Request) (*entryv1.Retention, *lacunav1.RetentionEffect, error) {
	rule, err := postedRule(r)
	if err != nil {
		return nil, nil, err
	}
	shown, err := r.Compliance.SetRetention(r.Ctx, &lacunav1.SetRetentionRequest{Tenant: r.Tenant, Rule: rule, DryRun: true})
	return rule, shown.GetEffect(), err
}

// SetRule sets a rule, but asks first if that ends a protection.
func SetRule(r *web.Request) error {
	rule, effect, err := rehearse(r)
	if err != nil {
		return r.Refuse(rulesPage, err)
	}
	back := rulesPage
	if effect.GetWeaker() {
		back += "/weaker"
		if r.Field("effect") != effect.GetToken() || r.Field("understood") == "" {
			return r.Ask(back)
		}
	}
	set, err := r.Compliance.SetRetention(r.Ctx, &lacunav1.SetRetentionRequest{Tenant: r.Tenant, Rule: rule, Reason: r.Field("reason"), Token: effect.GetToken()})
	if err != nil {
		return r.Refuse(back, err)
	}
	if set.GetWaiting() != nil {
		return r.Tell(rulesPage, waits(r, "The rule is not set", set.GetWaiting()))
	}
	return r.Tell(rulesPage, setNotice(set))
}

func setNotice(set *lacunav1.SetRetentionResponse) session.Notice {
	matches := set.GetEffect().GetMatches()
	notice := session.Notice{Tone: session.Good, Text: fmt.Sprintf("Rule %d is set, and matches %s. Nothing was erased.", set.GetRule().GetSeq(), words.Facts(matches))}
	if set.GetReplaced() != 0 {
		notice.Text += fmt.Sprintf(" It replaces rule %d.", set.GetReplaced())
	}
	if matches == 0 {
		notice.Tone = session.Warn
		notice.Text += " If you expected some, check how the type is spelled."
	}
	return notice
}

// WeakerRule is the question that SetRule asks.
func WeakerRule(r *web.Request) error {
	rule, effect, err := rehearse(r)
	if web.CanBePutRight(err) || err == nil && !effect.GetWeaker() {
		return r.GoTo(rulesPage) // the form is no longer kept, or the rule has been set
	}
	if err != nil {
		return err
	}
	return web.Render(r, templates, "rule_change", changePage{rule, effect, ruleFields})
}

// rehearseRemoval refuses a rule that is no longer in force, whose successor would go in its place.
func rehearseRemoval(r *web.Request) (*lacunav1.RemoveRetentionRequest, *lacunav1.RetentionEffect, error) {
	if !r.Erases() {
		return nil, nil, web.ErrRole("compliance")
	}
	rule, err := pathRule(r)
	if err != nil {
		return nil, nil, err
	}
	req := &lacunav1.RemoveRetentionRequest{Tenant: r.Tenant, Policy: rule.GetPolicy(), Type: rule.GetType(), DryRun: true}
	shown, err := r.Compliance.RemoveRetention(r.Ctx, req)
	if status.Code(err) == codes.NotFound || err == nil && shown.GetEffect().GetReplaces().GetSeq() != r.Seq {
		err = status.Errorf(codes.FailedPrecondition, "rule %d is no longer in force, so nothing was removed", r.Seq)
	}
	return req, shown.GetEffect(), err
}

// RemovalForm says what removing a rule would do.
func RemovalForm(r *web.Request) error {
	_, effect, err := rehearseRemoval(r)
	if status.Code(err) == codes.FailedPrecondition {
		return r.GoTo(web.AtOrigin("retention/%d", r.Seq, r.Origin()))
	}
	if err != nil {
		return err
	}
	return web.Render(r, templates, "rule_change", changePage{Effect: effect})
}

// RemoveRule removes a rule, or asks for that.
func RemoveRule(r *web.Request) error {
	req, effect, err := rehearseRemoval(r)
	if err != nil {
		return r.Refuse(web.AtOrigin("retention/%d", r.Seq, r.Origin()), err)
	}
	form := r.At("retention/%d/remove", r.Seq)
	if effect.GetWeaker() && r.Field("understood") == "" {
		return r.Refuse(form, web.BadInput("nothing was changed: tick the box to confirm it"))
	}
	req.DryRun = false
	req.Token = effect.GetToken()
	req.Reason = r.Field("reason")
	removed, err := r.Compliance.RemoveRetention(r.Ctx, req)
	if err != nil {
		return r.Refuse(form, err)
	}
	if removed.GetWaiting() != nil {
		return r.Tell(rulesPage, waits(r, "The rule is not removed", removed.GetWaiting()))
	}
	return r.Tell(rulesPage, removalNotice(r.Seq))
}

func removalNotice(rule uint64) session.Notice {
	return session.Notice{Tone: session.Good, Text: fmt.Sprintf("Rule %d is removed. Nothing was erased.", rule)}
}
