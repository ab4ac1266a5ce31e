// Package forget has the console's pages that decide what is erased and what is kept: erasures, holds, retention rules and approvals.
package forget

import (
	"cmp"
	"embed"
	"net/http"
	"net/url"
	"slices"
	"strconv"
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

type planPage struct {
	*lacunav1.Plan
	Request *lacunav1.ErasureRequest
	// Target is that of a plan that can be changed and confirmed. An approver's has none.
	Target session.Target
	// Removes is false if confirming would do nothing, and Asks is set while a question has no answer.
	Removes, Asks bool
	Questions     []question
	NeedsApproval bool

	// Rows are the entries from the place First to Last, counted from 1, of the All that go.
	Rows             []plannedRow
	First, Last, All uint64
	// Earlier and Later are the places, from 0, at which the neighbouring rows begin.
	Earlier, Later *uint64
	// Turned is set if the address asks for rows.
	Turned bool
	// Sample is some of the facts, by which to tell later who else erased them.
	Sample string
	// Rules are those that the plan of a policy runs, and OtherRules counts the ones that it leaves out.
	Rules      []*lacunav1.RetentionRule
	OtherRules uint64

	// Subject is set if the subject's name survives, and OtherSurvivors counts what else does.
	Subject        *lacunav1.Survivor
	OtherSurvivors uint64
}

type question struct {
	*lacunav1.Question
	// Rows are the first of its facts.
	Rows []plannedRow
}

type plannedRow struct {
	*lacunav1.PlannedEntry
	// Fact is nil if its names could not be read.
	Fact *lacunav1.Entry
}

func newPlanPage(r *web.Request, p *lacunav1.Plan, request *lacunav1.ErasureRequest) planPage {
	page := planPage{
		Plan: p, Request: request, All: p.GetFacts() + p.GetReasons(), OtherSurvivors: p.GetSurviving(),
		NeedsApproval: r.Status.GetRequireApproval(), Turned: r.Query("rows") != "",
		Removes: p.GetFacts()+p.GetReasons()+p.GetNames()+p.GetBlobs()+p.GetStreamNames()+p.GetOwed() > 0,
	}
	if i := slices.IndexFunc(p.GetSurvivors(), (*lacunav1.Survivor).GetSubject); i >= 0 {
		page.Subject = p.GetSurvivors()[i]
		page.OtherSurvivors = p.GetSurviving() - 1
	}
	for _, asked := range p.GetQuestions() {
		page.Asks = page.Asks || asked.GetAnswer() == lacunav1.Answer_ANSWER_UNSPECIFIED
		q := question{Question: asked}
		for _, seq := range web.Head(asked.GetSeqs()) {
			q.Rows = append(q.Rows, rowOf(r, &lacunav1.PlannedEntry{Seq: seq}))
		}
		page.Questions = append(page.Questions, q)
	}
	for _, e := range web.Head(p.GetEntries()) {
		page.Sample += strconv.FormatUint(e.GetSeq(), 10) + " "
	}
	page.addRows(r)
	return page
}

// rowOf does without the names where a read is refused, as on a full disk, on which an erasure must still work.
func rowOf(r *web.Request, planned *lacunav1.PlannedEntry) plannedRow {
	got, _ := r.Ledger.Get(r.Ctx, &lacunav1.GetRequest{Tenant: r.Tenant, Seq: planned.GetSeq()})
	return plannedRow{planned, got.GetEntry()}
}

func (p *planPage) addRows(r *web.Request) {
	first, _ := strconv.ParseUint(r.Query("rows"), 10, 64) // anything else means the first
	listed := uint64(len(p.GetEntries()))
	if first >= listed {
		first = 0
	}
	p.First = first + 1
	p.Last = min(first+web.PageRows, listed)
	for _, e := range p.GetEntries()[first:p.Last] {
		p.Rows = append(p.Rows, rowOf(r, e))
	}
	if first > 0 {
		p.Earlier = new(first - min(first, web.PageRows))
	}
	if p.Last < listed {
		p.Later = new(p.Last)
	}
}

// Listed is how many of the entries that go a plan lists.
func (p planPage) Listed() uint64 { return length(p.GetEntries()) }

// FirstValues, FirstExports and FirstPermanent are as much of those lists as a line has room for.
func (p planPage) FirstValues() []*lacunav1.Total       { return web.Head(p.GetValues()) }
func (p planPage) FirstExports() []*lacunav1.PastExport { return web.Head(p.GetPastExports()) }

func (p planPage) FirstPermanent() []*lacunav1.PermanentField {
	first := web.Head(p.GetPermanentFields())
	for _, place := range first {
		place.Field = strings.NewReplacer("principal", "submitter", "_", " ").Replace(place.GetField())
	}
	return first
}

// StreamsThatStay returns the streams whose names match and do not go.
func (p planPage) StreamsThatStay() []*lacunav1.MatchingStream {
	return slices.DeleteFunc(slices.Clone(p.GetStreams()), func(s *lacunav1.MatchingStream) bool {
		return s.GetFate() == lacunav1.StreamFate_STREAM_FATE_TAKEN
	})
}

// CanTakeStreamNames reports whether choosing that would take any.
func (p planPage) CanTakeStreamNames() bool {
	return !p.Request.GetStreamNames() && slices.ContainsFunc(p.GetStreams(), func(s *lacunav1.MatchingStream) bool {
		needed := s.GetFate() == lacunav1.StreamFate_STREAM_FATE_OWED && s.GetKeptBy() == 0
		return needed || s.GetFate() == lacunav1.StreamFate_STREAM_FATE_LEFT
	})
}

// A choice is one that has been made for a plan, and can be taken back.
type choice struct{ Name, Text string }

// Chosen lists them.
func (p planPage) Chosen() (all []choice) {
	add := func(chosen bool, name, text string) {
		if chosen {
			all = append(all, choice{name, text})
		}
	}
	add(p.Request.GetCascade(), "cascade", "With what was derived from it")
	add(p.Request.GetSkipHeld(), "skip_held", "Without what must be kept")
	add(p.Request.GetWhole(), "whole", "Whole facts, not only the person's fields")
	add(p.Request.GetStreamNames(), "stream_names", "With the names of streams")
	add(p.Request.GetSubstring(), "substring", "Also inside longer words")
	return all
}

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
	page := newPlanPage(r, planned.GetPlan(), request)
	page.Target, err = r.WithPosted(t, wordFields...)
	if err == nil && t.Kind == session.ByPolicy {
		err = page.addRules(r)
	}
	if err != nil {
		return err
	}
	return web.Render(r, templates, "plan", page)
}

func (p *planPage) addRules(r *web.Request) error {
	for after := uint64(0); ; {
		list, err := r.Compliance.ListRetentions(r.Ctx, &lacunav1.ListRetentionsRequest{Tenant: r.Tenant, After: after})
		for _, set := range list.GetRules() {
			switch rule, only := set.GetRule(), p.Request.GetRetentionType(); {
			case rule.GetPolicy() != p.Request.GetRetentionPolicy() || rule.GetEraseAfterSeconds() == 0:
			case only == "" || only == rule.GetType():
				p.Rules = append(p.Rules, set)
			default:
				p.OtherRules++
			}
		}
		after = list.GetNext()
		if after == 0 {
			return err
		}
	}
}
