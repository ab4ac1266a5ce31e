package browse

import (
	"cmp"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/lacuna-ledger/lacuna/internal/console/session"
	"github.com/lacuna-ledger/lacuna/internal/console/web"
	"github.com/lacuna-ledger/lacuna/internal/names"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// searchPatience is how long one page of a text search reads before it offers to go on.
const searchPatience = 5 * time.Second

type searchPage struct {
	web.Listing
	// Target has no id on the page of the latest entries.
	Target session.Target
	// Damaged counts the facts that a text search could not read.
	Damaged uint64
	Leads   leads
}

// About returns the first few people whom the rows are about. Where names are numbers, that leads from a real name to the person.
func (p searchPage) About() (people []string) {
	for _, row := range p.Rows {
		for _, subject := range row.GetSubjects() {
			if name := subject.GetName(); name != "" && !slices.Contains(people, name) {
				people = append(people, name)
			}
		}
	}
	return web.Head(people)
}

// leads are what else a text may stand for, whatever it was searched as.
type leads struct {
	People   *lacunav1.FindPeopleResponse
	Erasures *lacunav1.ListErasuresResponse
	Holds    []*lacunav1.Hold
	Released []*lacunav1.ReleasedHold
	Requests []*lacunav1.WaitingRequest
	// Stream is a fact of the stream of that name, and Entry the entry of that number. Either may be 0.
	Stream, Entry uint64
}

// Any reports whether there is a lead.
func (l leads) Any() bool {
	return len(l.People.GetPeople())+len(l.Erasures.GetErasures())+len(l.Holds)+len(l.Released)+len(l.Requests) > 0 || l.Stream+l.Entry > 0
}

// Cut reports whether a list of holds or requests may have more.
func (l leads) Cut() bool { return max(len(l.Holds), len(l.Released), len(l.Requests)) == web.PageRows }

// Entries lists the latest entries, under the search form.
func Entries(r *web.Request) error {
	l, err := r.ListPage(&lacunav1.ReadRequest{Filter: &lacunav1.Filter{All: true}, Reverse: true})
	if err != nil {
		return err
	}
	typed := session.Target{Kind: session.Kind(r.Field("kind")), Texts: []string{r.Field("text")}}
	return web.Render(r, templates, "search", searchPage{Listing: l, Target: typed})
}

// Search goes straight to the person, stream or entry if the text is exactly one, and otherwise to what it may stand for.
func Search(r *web.Request) error {
	t, err := r.PostedTarget()
	if len(t.Seqs) > 1 {
		err = web.BadInput("give one entry number")
	}
	var next string
	if err == nil {
		next, err = exactMatch(r, t)
	}
	if err != nil {
		return r.Refuse(web.Path+"entries", err)
	}
	if next == "" {
		next = web.Path + "search/" + r.Keep(t)
	}
	return r.GoTo(next)
}

// exactMatch returns an address, or "".
func exactMatch(r *web.Request, t session.Target) (string, error) {
	switch t.Kind {
	case session.ByFacts:
		return web.AtOrigin("entries/%d", t.Seqs[0], cmp.Or(t.Origin, r.Status.GetOrigin())), nil
	case session.ByStream:
		first, err := r.FirstOfStream(t.Text())
		if first == 0 {
			return "", err
		}
		return r.At("entries/%d/stream", first), nil
	case session.BySubject:
		p, err := r.TotalsOf(t.Texts)
		if p.GetFacts()+p.GetDamaged() == 0 && len(p.GetBlockers()) == 0 {
			return "", err
		}
		return web.Path + "people/" + r.Keep(t), nil
	}
	return "", nil
}

// Results shows the facts that hold a text, and what else that may stand for.
func Results(r *web.Request) (err error) {
	var p searchPage
	p.Target, err = r.PathTarget()
	if err != nil {
		return err
	}
	if p.Target.Kind == session.ByText {
		err = r.TolerateDamage(p.find(r))
	}
	if err == nil && r.From() == 0 {
		err = p.Leads.follow(r, p.Target.Text())
	}
	if err := r.Complain(err); err != nil {
		return err
	}
	return web.Render(r, templates, "search", p)
}

func (p *searchPage) find(r *web.Request) (err error) {
	request := &lacunav1.FindRequest{Tenant: r.Tenant, Text: p.Target.Text(), From: r.From(), Origin: r.Origin(), Limit: web.PageRows}
	started := time.Now()
	var entries []*lacunav1.Entry
	var failure error
	for found, err := range lacunav1.Responses(r.Ctx, r.Compliance.Find, request) {
		failure = err
		entries = append(entries, found.GetEntries()...)
		p.Damaged += uint64(len(found.GetDamaged()))
		p.Next = nil
		if found.GetNext() < found.GetSize() {
			p.Next = new(found.GetNext())
		}
		if time.Since(started) > searchPatience {
			break
		}
	}
	p.Rows, err = r.Rows(entries)
	return cmp.Or(failure, err)
}

// follow looks wherever the person's role may. A text that cannot be a name or a stream is none.
func (l *leads) follow(r *web.Request, text string) error {
	var failures []error
	note := func(err error) {
		if err := r.TolerateDamage(err); !web.CanBePutRight(err) {
			failures = append(failures, err)
		}
	}
	if seqs, _ := web.ParseSeqs(text); len(seqs) == 1 && seqs[0] < r.Status.GetSize() {
		l.Entry = seqs[0]
	}
	var err error
	l.Stream, err = r.FirstOfStream(text)
	note(err)
	if r.Reads() {
		l.People, err = r.Console.FindPeople(r.Ctx, &lacunav1.FindPeopleRequest{Tenant: r.Tenant, Texts: []string{text}, Containing: true})
		note(err)
	}
	if r.Erases() {
		l.Erasures, err = r.Compliance.ListErasures(r.Ctx, &lacunav1.ListErasuresRequest{Tenant: r.Tenant, Find: text, Limit: web.ShownInList})
		note(err)
		note(l.findReasons(r, text))
	}
	return cmp.Or(failures...)
}

// findReasons finds the holds and requests whose reasons hold a text. One that cannot be read may.
func (l *leads) findReasons(r *web.Request, text string) error {
	mayHold := func(reason *lacunav1.Reason) bool {
		return reason.GetDamaged() || strings.Contains(names.Folded(reason.GetText()), names.Folded(text))
	}
	var holdsErr, releasedErr, requestsErr error
	l.Holds, holdsErr = firstMatches(r.AllHolds(), func(h *lacunav1.Hold) bool { return mayHold(h.GetReason()) })
	l.Requests, requestsErr = firstMatches(r.AllRequests(), func(w *lacunav1.WaitingRequest) bool { return mayHold(w.GetReason()) })
	l.Released, releasedErr = firstMatches(r.AllReleased(), func(h *lacunav1.ReleasedHold) bool {
		return mayHold(h.GetHold().GetReason()) || mayHold(h.GetRelease().GetReason())
	})
	return cmp.Or(holdsErr, releasedErr, requestsErr)
}

// firstMatches returns at most a page of them.
func firstMatches[T any](all iter.Seq2[T, error], matches func(T) bool) (found []T, _ error) {
	for item, err := range all {
		if err != nil || len(found) == web.PageRows {
			return found, err
		}
		if matches(item) {
			found = append(found, item)
		}
	}
	return found, nil
}
