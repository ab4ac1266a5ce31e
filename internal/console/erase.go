package console

import (
	"fmt"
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
	// Asks is set while a question has no answer.
	Asks bool
	// Rest is the other entries that the plan lists.
	Rest []*lacunav1.PlannedEntry
	// Subject is set if the subject's name survives, and OtherSurvivors counts what else does.
	Subject        *lacunav1.Survivor
	OtherSurvivors uint64
}

func newPlanPage(p *lacunav1.Plan, t target) planPage {
	page := planPage{
		Plan: p, Target: t, Removes: p.GetFacts()+p.GetReasons()+p.GetNames()+p.GetBlobs()+p.GetStreamNames()+p.GetOwed() > 0,
		Rest: p.GetEntries()[len(head(p.GetEntries())):], OtherSurvivors: p.GetSurviving(),
	}
	if i := slices.IndexFunc(p.GetSurvivors(), (*lacunav1.Survivor).GetSubject); i >= 0 {
		page.Subject = p.GetSurvivors()[i]
		page.OtherSurvivors = p.GetSurviving() - 1
	}
	for _, question := range p.GetQuestions() {
		page.Asks = page.Asks || question.GetAnswer() == lacunav1.Answer_ANSWER_UNSPECIFIED
	}
	p.Entries = head(p.Entries)
	p.MentionSeqs = head(p.MentionSeqs)
	p.HoldingValueSeqs = head(p.HoldingValueSeqs)
	p.Values = head(p.Values)
	p.InsideWordSeqs = head(p.InsideWordSeqs)
	p.PastExports = head(p.PastExports)
	p.Blockers = head(p.Blockers)
	p.PermanentFields = head(p.PermanentFields)
	p.LeftBehindSeqs = head(p.LeftBehindSeqs)
	return page
}

// StreamsThatStay returns the streams whose names match and do not go.
func (p planPage) StreamsThatStay() []*lacunav1.MatchingStream {
	return slices.DeleteFunc(slices.Clone(p.GetStreams()), func(s *lacunav1.MatchingStream) bool {
		return s.GetFate() == lacunav1.StreamFate_STREAM_FATE_TAKEN
	})
}

func (t target) erasure() *lacunav1.ErasureRequest {
	return &lacunav1.ErasureRequest{
		Facts: t.Seqs, Subject: t.of(bySubject), Stream: t.of(byStream), Containing: t.of(byText), RetentionPolicy: t.of(byPolicy),
		Cascade: t.Cascade, SkipHeld: t.SkipHeld, Origin: t.Origin, Spellings: t.Spellings, Others: t.Others,
	}
}

func (r *pageRequest) targetForm() error { return r.showTarget(target{Kind: bySubject}, nil) }

func (r *pageRequest) showTarget(t target, problem error) error {
	if !r.Erases() {
		return errRole("compliance")
	}
	show := func() error { return render(r, "target", t) }
	if problem != nil {
		return r.orForm(problem, show)
	}
	return show()
}

func (r *pageRequest) chooseTarget() error {
	t, err := r.postedTarget()
	if err != nil {
		return r.showTarget(t, err)
	}
	return r.goTo("erase/%s", r.keep(t))
}

func (r *pageRequest) plan() error {
	t, err := r.recall(r.request.PathValue("target"))
	if err != nil {
		return r.showTarget(t, err)
	}
	planned, err := r.compliance.PlanErasure(r.ctx, &lacunav1.PlanErasureRequest{Tenant: r.tenant, Erasure: t.erasure()})
	if err != nil {
		return r.showTarget(t, err)
	}
	p := planned.GetPlan()
	// Whatever else was wrong with the form, a different plan must not slip in under it.
	if read := r.Field("plan"); read != "" && read != p.GetToken() {
		r.Problem = stalePlan
		r.code = http.StatusConflict
	}
	return render(r, "plan", newPlanPage(p, t))
}

func (r *pageRequest) erase() error {
	t, err := r.recall(r.request.PathValue("target"))
	if err != nil {
		return err
	}
	// Without a plan's token the service would erase whatever matches now.
	if r.Field("plan") == "" || r.Field("understood") == "" {
		return r.orForm(badInput("nothing was erased: read the plan, and tick the box to confirm it"), r.plan)
	}
	request := t.erasure()
	request.Reason = r.Field("reason")
	request.Policy = r.Field("policy")
	request.DecidedBy = r.Field("decided_by")
	done, err := r.compliance.ErasePayload(r.ctx, &lacunav1.ErasePayloadRequest{Tenant: r.tenant, Erasure: request, PlanToken: r.Field("plan")})
	if status.Code(err) == codes.Aborted {
		err = status.Error(codes.Aborted, stalePlan)
	}
	if err != nil {
		return r.orForm(err, r.plan)
	}
	r.forget(t.Text)
	if done.GetWaiting() != nil {
		r.swapNotice(waits("Nothing was erased", done.GetWaiting()))
		return r.goTo("erasures")
	}
	// The page of an erasure tells why that one is not complete. It knows nothing of what the erasure could not reach.
	unread := done.GetPlan().GetDamaged()+done.GetPlan().GetUnreadNames() > 0
	if unread || !done.GetComplete() && (done.GetErasure() == nil || done.GetErasure().GetComplete()) {
		return render(r, "unfinished", done)
	}
	r.swapNotice(outcome(done))
	if done.GetErasure() == nil {
		return r.goTo("erasures")
	}
	return r.goToSeq("erasures/%d", done.GetErasure().GetSeq(), "")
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
	if owed := done.GetErasure().GetOwed(); owed > 0 {
		lines = append(lines, fmt.Sprintf("It left %s, recorded as owed.", count(owed, "fact or name", "facts or names")))
	}
	if done.GetPlan().GetMore() {
		lines = append(lines, "More facts are due: run the policy again.")
	}
	return strings.Join(lines, " ")
}

// waits tells of a request that needs a second principal.
func waits(notDone string, waiting *lacunav1.Waiting) string {
	return fmt.Sprintf("%s yet. Request %d waits for a second person's approval until %s: they run `lacuna approve %[2]d`.",
		notDone, waiting.GetRequest(), when(waiting.GetExpiresAt()))
}
