package forget

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lacuna-ledger/lacuna/internal/console/session"
	"github.com/lacuna-ledger/lacuna/internal/console/web"
	"github.com/lacuna-ledger/lacuna/internal/console/words"
	"github.com/lacuna-ledger/lacuna/internal/names"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Holds lists those in force, beside the form for another.
func Holds(r *web.Request) error {
	list, err := r.Compliance.ListHolds(r.Ctx, &lacunav1.ListHoldsRequest{Tenant: r.Tenant, After: r.From(), Origin: r.Origin()})
	if err != nil {
		return err
	}
	return web.Render(r, templates, "holds", list)
}

// ReleasedHolds lists the others, with both their reasons.
func ReleasedHolds(r *web.Request) error {
	list, err := r.Console.ListReleasedHolds(r.Ctx, &lacunav1.ListReleasedHoldsRequest{Tenant: r.Tenant, Before: r.From(), Origin: r.Origin()})
	if err != nil {
		return err
	}
	return web.Render(r, templates, "released", list)
}

// Hold shows one, in force or not.
func Hold(r *web.Request) error {
	explained, err := r.Explain(r.Seq)
	if err != nil {
		return err
	}
	if explained.GetHold() == nil {
		return status.Errorf(codes.NotFound, "entry %d is not a hold", r.Seq)
	}
	return web.Render(r, templates, "hold", explained)
}

// A holdQuestion has what a text stands for as a person and as a stream, since a hold on the wrong one protects nothing.
type holdQuestion struct {
	Target session.Target
	// PersonFacts counts the retained facts about the name, in any letter case.
	PersonFacts uint64
	Stream      bool
	Near        []*lacunav1.Total
	// Held are the holds that already cover the person's name or some of her facts.
	Held    []*lacunav1.Blocker
	LeftOut web.LeftOut
}

// Doubtful reports whether the hold may not be the one that was meant.
func (q holdQuestion) Doubtful() bool {
	switch q.Target.Kind {
	case session.BySubject:
		return q.PersonFacts == 0
	case session.ByStream:
		return !q.Stream || q.PersonFacts > 0
	}
	return false
}

func questionOf(r *web.Request, t session.Target) (q holdQuestion, _ error) {
	q.Target = t
	if t.Kind != session.BySubject && t.Kind != session.ByStream {
		return q, nil
	}
	person, err := r.TotalsOf(t.Texts)
	if err != nil {
		return q, err
	}
	q.PersonFacts = person.GetFacts() - person.GetErased()
	q.Held = web.Head(slices.DeleteFunc(person.GetBlockers(), func(b *lacunav1.Blocker) bool { return b.GetKind() != "hold" }))
	for _, other := range person.GetOtherSpellings() {
		q.PersonFacts += other.GetFacts()
	}
	first, err := r.FirstOfStream(t.Text())
	q.Stream = first != 0
	return q, err
}

// ChooseHold places a hold, unless there is a question to ask first.
func ChooseHold(r *web.Request) error {
	if !r.Erases() {
		return web.ErrRole("compliance")
	}
	t, err := r.PostedTarget()
	if err == nil {
		t, err = r.WithPosted(t, "reason")
	}
	if err != nil {
		return r.Refuse(web.Path+"holds", err)
	}
	// Where the ledger cannot be read, that is a question too: a hold must still be possible.
	if q, err := questionOf(r, t); err != nil || q.Doubtful() {
		return r.GoTo(web.Path + "hold/" + r.Keep(t))
	}
	return place(r, t, web.Path+"holds")
}

// HoldQuestion says what a hold would cover, and what may have been meant.
func HoldQuestion(r *web.Request) error {
	t, err := r.PathTarget()
	if err != nil {
		return err
	}
	if !r.Erases() {
		return web.ErrRole("compliance")
	}
	t, err = r.WithPosted(t, "reason")
	if err != nil {
		return err
	}
	q, err := questionOf(r, t)
	if err == nil && q.Doubtful() {
		var found *lacunav1.FindPeopleResponse
		found, err = r.Console.FindPeople(r.Ctx, &lacunav1.FindPeopleRequest{Tenant: r.Tenant, Texts: t.Texts, Containing: true})
		q.Near = web.Head(slices.DeleteFunc(found.GetPeople(), func(p *lacunav1.Total) bool { return names.Folded(p.GetName()) == names.Folded(t.Text()) }))
	}
	if err != nil {
		r.Unread = words.Problem(err)
	} else if t.Kind == session.BySubject && !q.Doubtful() {
		q.LeftOut = r.LeftOutOf(t.Texts, t.ID, true)
	}
	return web.Render(r, templates, "hold_question", q)
}

// PlaceHold answers the question: with the target as it stands, or with the person or stream that a button names.
func PlaceHold(r *web.Request) error {
	t, err := r.PathTarget()
	if err != nil {
		return err
	}
	back := web.Path + "hold/" + t.ID
	if person := r.Field("person"); person != "" {
		t = session.Target{Kind: session.BySubject, Texts: []string{person}}
	} else if r.Field("stream") != "" {
		t.Kind = session.ByStream
	}
	return place(r, t, back)
}

func place(r *web.Request, t session.Target, back string) error {
	req := &lacunav1.PlaceHoldRequest{
		Tenant: r.Tenant, Origin: t.Origin, Streams: t.Of(session.ByStream), Subjects: t.Of(session.BySubject), Reason: r.Field("reason"),
	}
	if t.Kind == session.ByFacts {
		req.Facts = t.Seqs
	}
	placed, err := r.Compliance.PlaceHold(r.Ctx, req)
	if err != nil {
		return r.Refuse(back, err)
	}
	seq := placed.GetHold().GetSeq()
	notice := session.Notice{Tone: session.Good, Text: fmt.Sprintf("Hold %d is in place. It covers %s now.", seq, words.Facts(placed.GetCovers()))}
	if placed.GetCovers() == 0 {
		notice.Tone = session.Warn
	}
	return r.Tell(r.At("holds/%d", seq), notice)
}

// ReleaseHold ends a hold, or asks for that.
func ReleaseHold(r *web.Request) error {
	released, err := r.Compliance.ReleaseHold(r.Ctx, &lacunav1.ReleaseHoldRequest{
		Tenant: r.Tenant, Hold: r.Seq, Origin: r.Origin(), Reason: r.Field("release_reason"),
	})
	page := web.AtOrigin("holds/%d", r.Seq, cmp.Or(r.Origin(), r.Status.GetOrigin()))
	if err != nil {
		return r.Refuse(page, err)
	}
	if released.GetWaiting() != nil {
		return r.Tell(page, waits(r, "The hold is not released", released.GetWaiting()))
	}
	return r.Tell(page, releaseNotice(r, r.Seq, released))
}

func releaseNotice(r *web.Request, hold uint64, released *lacunav1.ReleaseHoldResponse) session.Notice {
	notice := session.Notice{Tone: session.Good, Text: fmt.Sprintf("Hold %d is released. Nothing was erased.", hold)}
	deferred := released.GetDeferred()
	for _, d := range web.Head(deferred) {
		notice.Points = append(notice.Points, fmt.Sprintf("Erasure %d left %s because of it.", d.GetErasure(), cmp.Or(words.Some(d.GetFacts(), "fact", "facts"), "a name")))
		notice.Links = append(notice.Links, r.LinkTo("Finish erasure #%d", "erasures/%d", d.GetErasure()))
	}
	if more := len(deferred) - web.ShownInList; more > 0 {
		notice.Points = append(notice.Points, fmt.Sprintf("So did %d more.", more))
		notice.Links = append(notice.Links, session.Link{Text: "See all that is owed", Address: web.Path + "erasures?only=owed"})
	}
	return notice
}
