// Package forget has the console's pages that decide what is erased and what is kept: erasures, holds, retention rules and approvals.
package forget

import (
	"cmp"
	"embed"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/lacuna-ledger/lacuna/internal/console/session"
	"github.com/lacuna-ledger/lacuna/internal/console/web"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

//go:embed templates
var templateFiles embed.FS

var templates = web.NewTemplates(templateFiles)

var (
	// choiceFields are what can be chosen for a plan, and wordFields what is typed to confirm it.
	choiceFields = []string{"cascade", "skip_held", "whole", "stream_names", "substring", "spellings", "others", "type"}
	wordFields   = []string{"reason", "policy", "decided_by"}

	answers = map[string]lacunav1.Answer{"take": lacunav1.Answer_ANSWER_TAKE, "leave": lacunav1.Answer_ANSWER_LEAVE}
)

func erasureOf(t session.Target) *lacunav1.ErasureRequest {
	chosen := func(name string) bool { return t.Choices[name] != "" }
	request := &lacunav1.ErasureRequest{
		Subjects: t.Of(session.BySubject), Streams: t.Of(session.ByStream), Origin: t.Origin,
		Cascade: chosen("cascade"), SkipHeld: chosen("skip_held"), Whole: chosen("whole"), StreamNames: chosen("stream_names"),
		Substring: chosen("substring"), Spellings: answers[t.Choices["spellings"]], Others: answers[t.Choices["others"]],
	}
	switch t.Kind {
	case session.ByFacts:
		request.Facts = t.Seqs
	case session.ByRest:
		request.Rest = t.Seqs[0]
	case session.ByText:
		request.Containing = t.Text()
	case session.ByPolicy:
		request.RetentionPolicy = t.Text()
		request.RetentionType = t.Choices["type"]
	}
	return request
}

// TargetForm asks what to erase.
func TargetForm(r *web.Request) error {
	t := session.Target{Kind: cmp.Or(session.Kind(r.Field("kind")), session.BySubject), Texts: []string{r.Field("text")}}
	return showTarget(r, t.With("cascade", r.Field("cascade")).With("skip_held", r.Field("skip_held")))
}

func showTarget(r *web.Request, t session.Target) error {
	if !r.Erases() {
		return web.ErrRole("compliance")
	}
	return web.Render(r, templates, "target", t)
}

// ChooseTarget leads to the plan.
func ChooseTarget(r *web.Request) error {
	t, err := r.PostedTarget()
	if err == nil {
		t, err = r.WithPosted(t, choiceFields...)
	}
	if err != nil {
		return r.Refuse(web.Path+"erase", err)
	}
	return r.GoTo(web.Path + "erase/" + r.Keep(t))
}

// ChangePlan makes the choice that its button sends as "name=value", or turns to other rows. What was typed stays.
func ChangePlan(r *web.Request) error {
	t, err := r.PathTarget()
	if err != nil {
		return err
	}
	if rows := r.Field("rows"); rows != "" {
		return r.Ask(web.Path + "erase/" + t.ID + "?rows=" + url.QueryEscape(rows))
	}
	name, value, _ := strings.Cut(r.Field("choose"), "=")
	if !slices.Contains(choiceFields, name) || len(value) > len("leave") {
		return web.BadInput("a plan has no such choice")
	}
	changed, err := r.WithPosted(t.With(name, value), wordFields...)
	if err != nil {
		return r.Refuse(web.Path+"erase/"+t.ID, err)
	}
	return r.GoTo(web.Path + "erase/" + r.Keep(changed))
}

// Plan shows what an erasure would do.
func Plan(r *web.Request) error {
	t, err := r.PathTarget()
	if err != nil {
		return err
	}
	request := erasureOf(t)
	planned, err := r.Compliance.PlanErasure(r.Ctx, &lacunav1.PlanErasureRequest{Tenant: r.Tenant, Erasure: request})
	if err != nil {
		if err := r.Complain(err); err != nil {
			return err
		}
		return showTarget(r, t)
	}
	// Whatever else was wrong with the form, a different plan must not slip in under it.
	if read := r.Field("plan"); read != "" && read != planned.GetPlan().GetToken() {
		notice, err := whatHappened(r, t)
		if err != nil {
			return err
		}
		notice.Text += " Read the plan as it is now, below."
		r.Warn(http.StatusConflict, notice)
	}
	page := newPlanPage(r, planned.GetPlan(), request, t)
	page.Target, err = r.WithPosted(t, wordFields...)
	if err == nil && t.Kind == session.ByPolicy {
		err = page.addRules(r)
	}
	if err != nil {
		return err
	}
	return web.Render(r, templates, "plan", page)
}
