package browse

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/internal/console/session"
	"github.com/lacuna-ledger/lacuna/internal/console/web"
	"github.com/lacuna-ledger/lacuna/internal/console/words"
	"github.com/lacuna-ledger/lacuna/internal/names"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// maxNames bounds what a session keeps of one person.
const maxNames = 32

type personPage struct {
	*lacunav1.GetPersonResponse
	Target session.Target
	web.Listing
	// First and Last are the places of the page's rows among the chosen facts, from 1.
	First, Last uint64
	Filtered    bool
	Years       chart
	// Near and Readers cost a look at every name and at the access log, so only the first page has them.
	Near    []*lacunav1.Total
	Readers *readersPage
}

func pathPerson(r *web.Request) (session.Target, error) {
	t, err := r.PathTarget()
	if err == nil && t.Kind != session.BySubject {
		return t, web.ErrNoPage
	}
	return t, err
}

// Person shows all that the ledger has of one person.
func Person(r *web.Request) error {
	t, err := pathPerson(r)
	if err != nil {
		return err
	}
	req, problem := personRequest(r, t)
	if err := r.Complain(problem); err != nil {
		return err
	}
	p := personPage{Target: t, Filtered: req.GetType() != "" || req.GetDated() != nil || req.GetShared() || req.GetRetained()}
	p.GetPersonResponse, err = r.Console.GetPerson(r.Ctx, req)
	if err != nil {
		return err
	}
	p.Rows, err = r.Rows(p.GetEntries())
	if err != nil {
		return err
	}
	p.addPager()
	p.Years = yearChart(p.GetYears())
	p.Near = p.GetOtherSpellings()
	if !p.Filtered && req.GetBeyond() == 0 && !req.GetNewer() {
		err = cmp.Or(p.addNear(r), p.addReaders(r))
	}
	if err != nil {
		return err
	}
	return web.Render(r, templates, "person", p)
}

// personRequest chooses no period if the one that was typed cannot be read.
func personRequest(r *web.Request, t session.Target) (*lacunav1.GetPersonRequest, error) {
	req := &lacunav1.GetPersonRequest{
		Tenant: r.Tenant, Subjects: t.Texts, Beyond: r.From(), Origin: r.Origin(),
		Type: r.Query("type"), Shared: r.Query("shared") != "", Retained: r.Query("retained") != "",
	}
	if back := r.Number("back"); back != nil {
		req.Beyond = *back
		req.Newer = true
	}
	since, sinceErr := querySpan(r, "since")
	until, untilErr := querySpan(r, "until")
	if err := cmp.Or(sinceErr, untilErr); err != nil || since == nil && until == nil {
		return req, err
	}
	if since != nil && until != nil && !since.From.Before(until.To) {
		return req, web.BadInput("the period ends before it begins")
	}
	req.Dated = new(lacunav1.Period)
	if since != nil {
		req.Dated.From = timestamppb.New(since.From)
	}
	if until != nil {
		req.Dated.To = endOf(until)
	}
	return req, nil
}

func (p *personPage) addPager() {
	if len(p.Rows) == 0 {
		return
	}
	p.First = p.GetSkipped() + 1
	p.Last = p.GetSkipped() + uint64(len(p.Rows))
	if p.First > 1 {
		p.Previous = new(p.Rows[0].GetSeq())
	}
	if p.Last < p.GetMatching() {
		p.Next = new(p.Rows[len(p.Rows)-1].GetSeq())
	}
}

// Retained counts her facts that are not wholly erased.
func (p personPage) Retained() uint64 { return p.GetFacts() - p.GetErased() }

func (p *personPage) addNear(r *web.Request) (err error) {
	p.Near, err = r.NearNames(p.Target.Texts)
	return err
}

func (p *personPage) addReaders(r *web.Request) (err error) {
	if r.Erases() && p.GetFacts() > 0 {
		p.Readers, err = listReaders(r, &lacunav1.ListAccessesRequest{Subjects: knownNames(p.GetSpellings())})
	}
	return err
}

// knownNames leaves out the names that the ledger does not have, which the access log and an export refuse.
func knownNames(spellings []*lacunav1.Total) (known []string) {
	for _, name := range spellings {
		if name.GetNumber() != 0 {
			known = append(known, name.GetName())
		}
	}
	return known
}

// yearChart has a bar for each year from her first fact to her last, or for each that has a fact if those are too far apart.
func yearChart(years []*lacunav1.Total) (c chart) {
	const mostBars = 130
	if len(years) < 2 {
		return c
	}
	counts := map[int]uint64{}
	var shown []int
	for _, total := range years {
		var year int
		_, _ = fmt.Sscan(total.GetName(), &year) // the service wrote it
		counts[year] = total.GetFacts()
		shown = append(shown, year)
	}
	if first, last := shown[0], shown[len(shown)-1]; last-first < mostBars {
		shown = nil
		for year := first; year <= last; year++ {
			shown = append(shown, year)
		}
	}
	for _, year := range shown {
		c.Bars = append(c.Bars, bar{Label: fmt.Sprintf("%04d", year), Count: counts[year]})
	}
	c.draw()
	return c
}

// ChangeNames adds one of a person's names, or takes one away.
func ChangeNames(r *web.Request) error {
	t, err := pathPerson(r)
	if err != nil {
		return err
	}
	text, err := r.PostedText()
	others := slices.DeleteFunc(slices.Clone(t.Texts), func(name string) bool { return names.Spelling(name) == names.Spelling(text) })
	if r.Field("drop") == "" {
		others = append(others, text)
	}
	if len(others) == 0 || len(others) > maxNames {
		err = web.BadInput("a person has from 1 to " + words.Number(maxNames) + " names here")
	}
	if err == nil {
		_, err = r.TotalsOf(others)
	}
	if err != nil {
		return r.Refuse(web.Path+"people/"+t.ID, err)
	}
	return r.GoTo(web.Path + "people/" + r.Keep(session.Target{Kind: session.BySubject, Texts: others}))
}
