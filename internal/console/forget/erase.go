package forget

import (
	"fmt"
	"slices"
	"strconv"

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

// overtaken ends a form whose plan had nothing left to take. First is the erasure that took it, if the service knows.
func overtaken(r *web.Request, t session.Target, first *lacunav1.Erasure) error {
	notice, err := whatHappened(r, t)
	if err != nil {
		return err
	}
	if len(notice.Links) == 0 && first != nil {
		notice.Links = append(notice.Links, r.LinkTo("See erasure #%d", "erasures/%d", first.GetSeq()))
	}
	r.Forget(t, notice)
	if t.Kind == session.ByPolicy {
		return r.Tell(web.Path+"retention", notice)
	}
	return r.Tell(web.Path+"erasures", notice)
}

// whatHappened says what has changed a plan since it was read. Its form tells the ledger's size then, and some of its facts.
func whatHappened(r *web.Request, t session.Target) (session.Notice, error) {
	notice := session.Notice{Tone: session.Warn, Title: "Nothing was erased", Text: "The ledger has changed since you read the plan."}
	seen, _ := strconv.ParseUint(r.Field("seen"), 10, 64) // without it, any entry may be new
	sample, _ := web.ParseSeqs(r.Field("sample"))         // a plan may have no facts
	causes := causes{r: r, notice: &notice, since: seen, told: map[uint64]bool{}}
	for _, seq := range web.Head(sample) {
		if err := r.TolerateDamage(causes.ofFact(seq)); err != nil {
			return notice, err
		}
	}
	if t.Kind == session.ByPolicy {
		rules, _ := web.ParseSeqs(r.Field("rules"))
		for _, seq := range rules {
			if err := r.TolerateDamage(causes.ofRule(seq)); err != nil {
				return notice, err
			}
		}
	}
	return notice, nil
}

// causes adds to a notice the records that came between a plan and its confirmation.
type causes struct {
	r      *web.Request
	notice *session.Notice
	since  uint64
	told   map[uint64]bool
}

func (c causes) add(seq uint64, point, linkText, path string) {
	if seq >= c.since && !c.told[seq] {
		c.told[seq] = true
		c.notice.Points = append(c.notice.Points, point)
		c.notice.Links = append(c.notice.Links, c.r.LinkTo(linkText, path, seq))
	}
}

func (c causes) ofFact(seq uint64) error {
	r := c.r
	e, err := r.Get(seq, false)
	if err != nil {
		return err
	}
	if by := e.GetErased().GetErasure(); by >= max(c.since, 1) {
		got, err := r.Compliance.GetErasure(r.Ctx, &lacunav1.GetErasureRequest{Tenant: r.Tenant, Seq: by})
		if err != nil {
			return err
		}
		order := got.GetErasure()
		point := fmt.Sprintf("%s erased facts of this plan first, on %s.", words.Who(order.GetOrderedBy()), words.When(order.GetOrderedAt()))
		c.add(by, point, "See erasure #%d", "erasures/%d")
	}
	explained, err := r.Explain(seq)
	for _, p := range explained.GetProtections() {
		if p.GetKind() == "hold" {
			c.add(p.GetSeq(), "A hold has been placed on facts of this plan.", "See hold #%d", "holds/%d")
		} else {
			c.add(p.GetSeq(), "A new rule says that facts of this plan must be kept.", "See rule #%d", "retention/%d")
		}
	}
	return err
}

func (c causes) ofRule(seq uint64) error {
	explained, err := c.r.Explain(seq)
	ended := explained.GetEnded()
	if ended == nil {
		return err
	}
	who, when := words.Who(ended.GetDecidedBy()), words.When(ended.GetDecidedAt())
	if ended.GetKind() != "retention" {
		c.add(ended.GetSeq(), fmt.Sprintf("%s removed rule %d on %s.", who, seq, when), "See the removal, #%d", "entries/%d")
		return nil
	}
	next, err := c.r.Get(ended.GetSeq(), false)
	point := fmt.Sprintf("%s changed the rule on %s. It now says: %s.", who, when, words.Rule(next.GetRecord().GetRetention()))
	c.add(ended.GetSeq(), point, "See rule #%d", "retention/%d")
	return err
}

// waits tells of a request that needs a second principal.
func waits(r *web.Request, notDone string, waiting *lacunav1.Waiting) session.Notice {
	return session.Notice{
		Tone: session.Warn, Title: notDone + " yet",
		Text:  fmt.Sprintf("It waits for a second person's approval until %s. They find it under Approvals.", words.When(waiting.GetExpiresAt())),
		Links: []session.Link{r.LinkTo("See request #%d", "approvals/%d", waiting.GetRequest())},
	}
}
