package console

import (
	"slices"
	"time"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// searchPatience is how long one page of a text search reads before it offers to go on.
const searchPatience = 5 * time.Second

type searchPage struct {
	listing
	// Target is empty on the page of the latest entries.
	Target target
	// Damaged counts the facts that a text search could not read.
	Damaged uint64
}

func (r *pageRequest) entries() error {
	l, err := r.list(&lacunav1.ReadRequest{Filter: &lacunav1.Filter{All: true}, From: r.from(), Reverse: true, Limit: pageRows})
	if err != nil {
		return err
	}
	return render(r, "search", searchPage{listing: l, Target: target{Kind: targetKind(r.Field("kind")), Text: r.Field("text")}})
}

func (r *pageRequest) search() error {
	t, err := r.postedTarget()
	if len(t.Seqs) > 1 {
		err = badInput("give one entry number")
	}
	if err != nil {
		return r.orForm(err, r.entries)
	}
	if t.Kind == byFacts {
		return r.goToSeq("entries/%d", t.Seqs[0], t.Origin)
	}
	return r.goTo("search/%s", r.keep(t))
}

func (r *pageRequest) results() (err error) {
	var p searchPage
	p.Target, err = r.recall(r.request.PathValue("target"))
	if err != nil {
		return err
	}
	switch t := p.Target; t.Kind {
	case byText:
		err = r.tolerateDamage(r.find(&p))
	case bySubject:
		p.listing, err = r.list(&lacunav1.ReadRequest{Filter: &lacunav1.Filter{Subject: t.Text}, From: r.from(), Reverse: true, Limit: pageRows})
	case byStream:
		p.listing, err = r.list(&lacunav1.ReadRequest{Filter: &lacunav1.Filter{Stream: t.Text}, From: r.from(), Limit: pageRows})
		// A timeline is reached through one of its facts, and a damaged entry may be of any stream.
		if i := slices.IndexFunc(p.Entries, func(e *lacunav1.Entry) bool { return !e.GetDamaged() }); i >= 0 {
			return r.goToSeq("entries/%d/stream", p.Entries[i].GetSeq(), "")
		}
	default:
		return errNoPage
	}
	if err != nil {
		return r.orForm(err, func() error { return render(r, "search", p) })
	}
	return render(r, "search", p)
}

func (r *pageRequest) find(p *searchPage) error {
	request := &lacunav1.FindRequest{Tenant: r.tenant, Text: p.Target.Text, From: r.fromOrZero(), Origin: r.origin(), Limit: pageRows}
	started := time.Now()
	for found, err := range lacunav1.Responses(r.ctx, r.compliance.Find, request) {
		if err != nil {
			return err
		}
		p.Entries = append(p.Entries, found.GetEntries()...)
		p.Damaged += uint64(len(found.GetDamaged()))
		p.Next = found.GetNext()
		p.More = found.GetNext() < found.GetSize()
		if time.Since(started) > searchPatience {
			break
		}
	}
	return nil
}

type derivedPage struct {
	listing
	Fact *lacunav1.Entry
}

func (r *pageRequest) derived() (err error) {
	var p derivedPage
	p.Fact, err = r.pathFact()
	if err != nil {
		return err
	}
	filter := &lacunav1.Filter{DerivedFrom: p.Fact.GetSeq()}
	p.listing, err = r.list(&lacunav1.ReadRequest{Filter: filter, From: r.from(), Limit: pageRows})
	if err != nil {
		return err
	}
	return render(r, "derived", p)
}
