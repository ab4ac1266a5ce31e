package forget

import (
	"fmt"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lacuna-ledger/lacuna/internal/console/session"
	"github.com/lacuna-ledger/lacuna/internal/console/web"
	"github.com/lacuna-ledger/lacuna/internal/console/words"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Erase confirms a plan.
func Erase(r *web.Request) error {
	t, err := r.PathTarget()
	if err != nil {
		return r.GoTo(web.Path + "erase/" + r.HTTP.PathValue("target")) // that page says what became of it
	}
	plan := web.Path + "erase/" + t.ID
	// Without a plan's token the service would erase whatever matches now.
	if r.Field("plan") == "" || r.Field("understood") == "" {
		return r.Refuse(plan, web.BadInput("nothing was erased: read the plan, and tick the box to confirm it"))
	}
	request := erasureOf(t)
	request.Reason = r.Field("reason")
	request.Policy = r.Field("policy")
	request.DecidedBy = r.Field("decided_by")
	done, err := r.Compliance.ErasePayload(r.Ctx, &lacunav1.ErasePayloadRequest{Tenant: r.Tenant, Erasure: request, PlanToken: r.Field("plan")})
	switch {
	case t.Kind == session.ByPolicy && status.Code(err) == codes.NotFound:
		return overtaken(r, t, nil)
	case err != nil:
		return r.Refuse(plan, err)
	case done.GetWaiting() != nil:
		notice := waits(r, "Nothing was erased", done.GetWaiting())
		r.Forget(session.Target{ID: t.ID}, notice)
		return r.Tell(notice.Links[0].Address, session.Notice{Tone: notice.Tone, Title: notice.Title, Text: notice.Text})
	case done.GetComplete() && (done.GetErasure() == nil || done.GetRepeated()):
		return overtaken(r, t, done.GetErasure())
	}
	return erased(r, t, done)
}

// erased ends a form that has had a target erased.
func erased(r *web.Request, t session.Target, done *lacunav1.ErasePayloadResponse) error {
	e := done.GetErasure()
	var links []session.Link
	if e != nil {
		links = append(links, r.LinkTo("See erasure #%d", "erasures/%d", e.GetSeq()))
	}
	// The page of an erasure tells why that one is not complete. It knows nothing of what the erasure could not reach.
	unread := done.GetPlan().GetDamaged()+done.GetPlan().GetUnreadNames() > 0
	if unread || !done.GetComplete() && (e == nil || e.GetComplete()) {
		notice := unfinished(done)
		notice.Links = links
		r.Forget(t, notice)
		return r.Tell(web.Path+"erasures", notice)
	}
	r.Forget(t, session.Notice{Title: "This plan was carried out", Text: "It is no longer kept, since it held what is now erased.", Links: links})
	if e == nil {
		return r.Tell(web.Path+"erasures", session.Notice{Tone: session.Warn, Text: "Nothing was erased: all that was asked for had gone by then."})
	}
	if !done.GetComplete() {
		return r.GoTo(r.At("erasures/%d", e.GetSeq()))
	}
	return r.Tell(r.At("erasures/%d", e.GetSeq()), completed(done))
}

func completed(done *lacunav1.ErasePayloadResponse) session.Notice {
	notice := session.Notice{Tone: session.Good, Text: "The erasure is complete."}
	if done.GetRepeated() {
		notice.Text = "This was erased already, by the erasure below."
	}
	point := func(n uint64, one, many, rest string) {
		if n > 0 {
			notice.Tone = session.Warn
			notice.Points = append(notice.Points, words.Count(n, one, many)+" "+rest)
		}
	}
	p := done.GetPlan()
	point(done.GetErasure().GetOwed(), "fact or name is", "facts or names are", "left, and recorded as owed.")
	point(p.GetMentions(), "other fact still mentions", "other facts still mention", "the name: "+someOf(p.GetMentionSeqs()))
	point(p.GetHoldingValues(), "fact still holds", "facts still hold", "a value of the person's: "+someOf(p.GetHoldingValueSeqs()))
	if p.GetMore() {
		notice.Points = append(notice.Points, "More facts are due: run the policy again.")
	}
	return notice
}

func someOf(seqs []uint64) string { return words.Runs(slices.Sorted(slices.Values(seqs))) + "." }

func unfinished(done *lacunav1.ErasePayloadResponse) session.Notice {
	notice := session.Notice{Tone: session.Bad, Title: "This request is not complete", Text: "Nothing was erased, and something may remain."}
	if e := done.GetErasure(); e != nil {
		notice.Text = fmt.Sprintf("Erasure %d took %s, and more may remain.", e.GetSeq(), words.Facts(e.GetFacts()))
	}
	notice.Text += " Tell whoever runs this ledger, and ask again once it is put right."
	if damaged := done.GetPlan().GetDamagedSeqs(); len(damaged) > 0 {
		notice.Points = append(notice.Points, "These entries could not be searched: "+someOf(damaged))
	}
	for _, line := range done.GetNotices() {
		notice.Points = append(notice.Points, words.Plain(line))
	}
	return notice
}

// waits tells of a request that needs a second principal.
func waits(r *web.Request, notDone string, waiting *lacunav1.Waiting) session.Notice {
	return session.Notice{
		Tone: session.Warn, Title: notDone + " yet",
		Text:  fmt.Sprintf("It waits for a second person's approval until %s. They find it under Approvals.", words.When(waiting.GetExpiresAt())),
		Links: []session.Link{r.LinkTo("See request #%d", "approvals/%d", waiting.GetRequest())},
	}
}
