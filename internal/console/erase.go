package console

import (
	"net/http"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const stalePlan = "Nothing was erased. The ledger has changed since you read the plan, and the plan with it. " +
	"Read the new plan below, then confirm again."

type planPage struct {
	// Plan has only the head of each list.
	*lacunav1.Plan
	Target target
	// Removes is false if confirming would do nothing.
	Removes bool
	// Rest is the other entries that the plan lists.
	Rest []*lacunav1.PlannedEntry
	// Subject is set if the subject's name survives, and OtherSurvivors counts what else does.
	Subject        *lacunav1.Survivor
	OtherSurvivors uint64
}

func newPlanPage(p *lacunav1.Plan, t target) planPage {
	page := planPage{
		Plan: p, Target: t, Removes: p.GetFacts()+p.GetReasons()+p.GetNames()+p.GetBlobs() > 0,
		Rest: p.GetEntries()[len(head(p.GetEntries())):], OtherSurvivors: p.GetSurviving(),
	}
	if i := slices.IndexFunc(p.GetSurvivors(), (*lacunav1.Survivor).GetSubject); i >= 0 {
		page.Subject, page.OtherSurvivors = p.GetSurvivors()[i], p.GetSurviving()-1
	}
	p.Entries, p.Blockers, p.PermanentFields = head(p.Entries), head(p.Blockers), head(p.PermanentFields)
	p.LeftBehindSeqs = head(p.LeftBehindSeqs)
	return page
}

func (t target) erasure() (*lacunav1.ErasureRequest, error) {
	seqs, err := t.seqs()
	return &lacunav1.ErasureRequest{
		Facts: seqs, Subject: t.of(bySubject), Stream: t.of(byStream), Containing: t.of(byText), RetentionPolicy: t.of(byPolicy),
		Cascade: t.Cascade, SkipHeld: t.SkipHeld, Origin: t.Origin,
	}, err
}

func (v *visit) targetForm() error { return v.showTarget(target{Kind: bySubject}, nil) }

func (v *visit) showTarget(t target, problem error) error {
	if !v.Erases() {
		return errRole("compliance")
	}
	show := func(v *visit) error { return render(v, "target", t) }
	if problem != nil {
		return v.orForm(problem, show)
	}
	return show(v)
}

func (v *visit) chooseTarget() error {
	t, err := v.postedTarget()
	if err != nil {
		return v.showTarget(t, err)
	}
	return v.goTo("erase/%s", v.keep(t))
}

func (v *visit) pathTarget() (target, *lacunav1.ErasureRequest, error) {
	t, err := v.recall(v.r.PathValue("target"))
	if err != nil {
		return t, nil, err
	}
	request, err := t.erasure()
	return t, request, err
}

func (v *visit) plan() error {
	t, request, err := v.pathTarget()
	if err != nil {
		return v.showTarget(t, err)
	}
	planned, err := v.compliance.PlanErasure(v.ctx, &lacunav1.PlanErasureRequest{Tenant: v.tenant, Erasure: request})
	if err != nil {
		return v.showTarget(t, err)
	}
	p := planned.GetPlan()
	// Whatever else was wrong with the form, a different plan must not slip in under it.
	if read := v.Field("plan"); read != "" && read != p.GetToken() {
		v.Problem, v.code = stalePlan, http.StatusConflict
	}
	return render(v, "plan", newPlanPage(p, t))
}

func (v *visit) erase() error {
	t, request, err := v.pathTarget()
	if err != nil {
		return err
	}
	// Without a plan's token the service would erase whatever matches now.
	if v.Field("plan") == "" || v.Field("understood") == "" {
		return v.orForm(badInput("nothing was erased: read the plan, and tick the box to confirm it"), (*visit).plan)
	}
	request.Reason, request.Policy, request.DecidedBy = v.Field("reason"), v.Field("policy"), v.Field("decided_by")
	done, err := v.compliance.ErasePayload(v.ctx, &lacunav1.ErasePayloadRequest{Tenant: v.tenant, Erasure: request, PlanToken: v.Field("plan")})
	if status.Code(err) == codes.Aborted {
		err = status.Error(codes.Aborted, stalePlan)
	}
	if err != nil {
		return v.orForm(err, (*visit).plan)
	}
	v.forget(t.Text)
	// The page of an erasure tells why that one is not complete. It knows nothing of what the erasure could not reach.
	unread := done.GetPlan().GetDamaged()+done.GetPlan().GetUnreadNames() > 0
	if unread || !done.GetComplete() && (done.GetErasure() == nil || done.GetErasure().GetComplete()) {
		return render(v, "unfinished", done)
	}
	v.swapNotice(outcome(done))
	if done.GetErasure() == nil {
		return v.goTo("erasures")
	}
	return v.goToSeq("erasures/%d", done.GetErasure().GetSeq(), "")
}

func outcome(done *lacunav1.ErasePayloadResponse) string {
	var lines []string
	switch {
	case done.GetErasure() == nil:
		lines = append(lines, "Nothing was left to erase.")
	case done.GetRepeated():
		lines = append(lines, "This was erased already, by the erasure below.")
	case done.GetComplete():
		lines = append(lines, "The erasure is complete.")
	}
	if done.GetPlan().GetMore() {
		lines = append(lines, "More facts are due: run the policy again.")
	}
	return strings.Join(lines, " ")
}
