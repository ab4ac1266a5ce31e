package browse

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/internal/cli/present"
	"github.com/lacuna-ledger/lacuna/internal/console/web"
	"github.com/lacuna-ledger/lacuna/internal/console/words"
	"github.com/lacuna-ledger/lacuna/internal/handout"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// maxLines is how many lines of the access log a page shows, the newest.
const maxLines = 200

type readersPage struct {
	// Of completes "Who has read …".
	Of string
	// Readers has everyone, the last to read first.
	Readers []*reader
	// Lines are the newest of Total.
	Lines []accessLine
	Total uint64
	// Gaps are the periods that the log cannot speak for.
	Gaps []string
}

type reader struct {
	Principal *entryv1.Principal
	Last      *timestamppb.Timestamp
}

type accessLine struct {
	*lacunav1.Access
	Did string
}

// Latest returns the few readers that another page has room for.
func (p *readersPage) Latest() []*reader { return web.Head(p.Readers) }

func listReaders(r *web.Request, req *lacunav1.ListAccessesRequest) (*readersPage, error) {
	req.Tenant = r.Tenant
	req.Origin = r.Origin()
	p := new(readersPage)
	for page, err := range lacunav1.Responses(r.Ctx, r.Accesses.ListAccesses, req) {
		if err != nil {
			return p, r.TolerateDamage(err)
		}
		for _, access := range page.GetAccesses() {
			p.add(access)
		}
		for _, gap := range page.GetGaps() {
			p.Gaps = append(p.Gaps, fmt.Sprintf("From %s to %s, since %s.", words.When(gap.GetFrom()), words.When(gap.GetTo()), present.GapCause(gap)))
		}
	}
	slices.Reverse(p.Lines)
	slices.SortFunc(p.Readers, func(a, b *reader) int { return b.Last.AsTime().Compare(a.Last.AsTime()) })
	return p, nil
}

func (p *readersPage) add(a *lacunav1.Access) {
	p.Total++
	p.Lines = append(p.Lines[max(len(p.Lines)+1-maxLines, 0):], accessLine{a, handout.Did(a, "fact")})
	i := slices.IndexFunc(p.Readers, func(known *reader) bool { return proto.Equal(known.Principal, a.GetPrincipal()) })
	if i < 0 {
		p.Readers = append(p.Readers, &reader{a.GetPrincipal(), a.GetLast()})
	} else if known := p.Readers[i]; a.GetLast().AsTime().After(known.Last.AsTime()) {
		known.Last = a.GetLast()
	}
}

// showReaders shows the lines of the period that the address gives.
func showReaders(r *web.Request, of string, req *lacunav1.ListAccessesRequest) error {
	since, sinceErr := querySpan(r, "since")
	until, untilErr := querySpan(r, "until")
	if since != nil {
		req.Since = timestamppb.New(since.From)
	}
	if until != nil {
		req.Until = endOf(until)
	}
	p, err := listReaders(r, req)
	if err := r.Complain(cmp.Or(err, sinceErr, untilErr)); err != nil {
		return err
	}
	p.Of = of
	return web.Render(r, templates, "readers", p)
}

// ReadersOfPerson lists who was given a person's facts or names.
func ReadersOfPerson(r *web.Request) error {
	t, err := pathPerson(r)
	if err != nil {
		return err
	}
	person, err := r.TotalsOf(t.Texts)
	if err != nil {
		return err
	}
	return showReaders(r, "the facts about "+words.Series(t.Texts...), &lacunav1.ListAccessesRequest{Subjects: knownNames(person.GetSpellings())})
}

// ReadersOfFact lists who was given a fact.
func ReadersOfFact(r *web.Request) error {
	return showReaders(r, fmt.Sprint("fact #", r.Seq), &lacunav1.ListAccessesRequest{Fact: r.Seq})
}

// ReadersOfErasure lists who had been given what an erasure took.
func ReadersOfErasure(r *web.Request) error {
	return showReaders(r, fmt.Sprintf("the facts that erasure #%d took", r.Seq), &lacunav1.ListAccessesRequest{Erasure: r.Seq})
}
