package forget

import (
	"slices"
	"strconv"
	"strings"

	"github.com/lacuna-ledger/lacuna/internal/console/session"
	"github.com/lacuna-ledger/lacuna/internal/console/web"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A planPage is a plan as its templates need it.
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
	LeftOut        web.LeftOut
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

func newPlanPage(r *web.Request, p *lacunav1.Plan, request *lacunav1.ErasureRequest, t session.Target) planPage {
	page := planPage{
		Plan: p, Request: request, Target: t, All: p.GetFacts() + p.GetReasons(), OtherSurvivors: p.GetSurviving(),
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
	// The plan itself asks about other letter cases.
	if subjects := lacunav1.OneAndMore(request.GetSubject(), request.GetSubjects()); len(subjects) > 0 {
		page.LeftOut = r.LeftOutOf(subjects, t.ID, true)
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

func (p *planPage) addRules(r *web.Request) error {
	only := p.Request.GetRetentionType()
	for set, err := range r.AllRules() {
		rule := set.GetRule()
		switch {
		case err != nil:
			return err
		case rule.GetPolicy() != p.Request.GetRetentionPolicy() || rule.GetEraseAfterSeconds() == 0:
		case only == "" || only == rule.GetType():
			p.Rules = append(p.Rules, set)
		default:
			p.OtherRules++
		}
	}
	return nil
}
