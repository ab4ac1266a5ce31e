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

func (v *visit) entries() error {
	l, err := v.list(&lacunav1.ReadRequest{Filter: &lacunav1.Filter{All: true}, From: v.from(), Reverse: true, Limit: pageRows})
	if err != nil {
		return err
	}
	return render(v, "search", searchPage{listing: l, Target: target{Kind: targetKind(v.Field("kind")), Text: v.Field("text")}})
}

func (v *visit) search() error {
	t, err := v.postedTarget()
	if err != nil {
		return v.orForm(err, (*visit).entries)
	}
	seqs, err := t.seqs()
	if len(seqs) > 1 {
		err = badInput("give one entry number")
	}
	if err != nil {
		return v.orForm(err, (*visit).entries)
	}
	if t.Kind == byFacts {
		return v.goToSeq("entries/%d", seqs[0], t.Origin)
	}
	return v.goTo("search/%s", v.keep(t))
}

func (v *visit) results() (err error) {
	var p searchPage
	if p.Target, err = v.recall(v.r.PathValue("target")); err != nil {
		return err
	}
	switch t := p.Target; t.Kind {
	case byText:
		err = v.tolerateDamage(v.find(&p))
	case bySubject:
		p.listing, err = v.list(&lacunav1.ReadRequest{Filter: &lacunav1.Filter{Subject: t.Text}, From: v.from(), Reverse: true, Limit: pageRows})
	case byStream:
		p.listing, err = v.list(&lacunav1.ReadRequest{Filter: &lacunav1.Filter{Stream: t.Text}, From: v.from(), Limit: pageRows})
		// A timeline is reached through one of its facts, and a damaged entry may be of any stream.
		if i := slices.IndexFunc(p.Entries, func(e *lacunav1.Entry) bool { return !e.GetDamaged() }); i >= 0 {
			return v.goToSeq("entries/%d/stream", p.Entries[i].GetSeq(), "")
		}
	default:
		return errNoPage
	}
	if err != nil {
		return v.orForm(err, func(v *visit) error { return render(v, "search", p) })
	}
	return render(v, "search", p)
}

func (v *visit) find(p *searchPage) error {
	request := &lacunav1.FindRequest{Tenant: v.tenant, Text: p.Target.Text, From: v.fromOrZero(), Origin: v.origin(), Limit: pageRows}
	started := time.Now()
	for found, err := range lacunav1.Responses(v.ctx, v.compliance.Find, request) {
		if err != nil {
			return err
		}
		p.Entries, p.Damaged = append(p.Entries, found.GetEntries()...), p.Damaged+uint64(len(found.GetDamaged()))
		p.Next, p.More = found.GetNext(), found.GetNext() < found.GetSize()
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

func (v *visit) derived() (err error) {
	var p derivedPage
	if p.Fact, err = v.pathFact(); err != nil {
		return err
	}
	if p.listing, err = v.list(&lacunav1.ReadRequest{Filter: &lacunav1.Filter{DerivedFrom: p.Fact.GetSeq()}, From: v.from(), Limit: pageRows}); err != nil {
		return err
	}
	return render(v, "derived", p)
}
