package export

import (
	"context"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/query"
	"github.com/lacuna-ledger/lacuna/internal/search"
	"github.com/lacuna-ledger/lacuna/internal/state"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A person is whom an export by subject is for. It belongs to one goroutine.
type person struct {
	state *state.State
	// names are the blobs of all her names, and words the words in them.
	names []chain.BlobNumber
	words []string
	// basis is a size that the ledger had before the page at hand was rendered.
	basis chain.Seq
	// plainStreams says of the streams seen lately whether their names are known to name nobody else.
	plainStreams map[chain.StreamID]bool
	// othersValues has the values of the other subjects seen lately.
	othersValues map[chain.BlobNumber]search.Set
}

func newPerson(l *state.State, t *target) *person {
	p := &person{state: l, names: t.Subjects, basis: t.To, plainStreams: map[chain.StreamID]bool{}}
	p.othersValues = map[chain.BlobNumber]search.Set{}
	for _, name := range t.names {
		p.words = append(p.words, wordsOf(name)...)
	}
	return p
}

func (p *person) is(name chain.BlobRef) bool { return slices.Contains(p.names, name.Number) }

// cutDown takes from a page all that is not hers, and must come last before the page is sent.
// If an erasure has touched the page meanwhile, it begins again.
func (p *person) cutDown(ctx context.Context, page *lacunav1.ExportFactsResponse) error {
	entries := page.GetEntries()
	for {
		facts, err := p.fill(ctx, page, entries)
		if err != nil {
			return err
		}
		size := p.state.Size()
		touched := slices.ContainsFunc(facts, p.touched)
		p.basis = size
		if !touched {
			return nil
		}
		again := query.New(p.state).NewPage(query.Include{Payload: true, Context: true})
		for _, entry := range entries {
			if err := again.Add(p.state.Stored(chain.Seq(entry.GetSeq()))); err != nil {
				return err
			}
		}
		entries, err = again.Take()
		if err != nil {
			return err
		}
	}
}

// touched reports whether an erasure has taken anything of a fact since the basis.
func (p *person) touched(e *chain.Entry) bool {
	if !p.state.ShreddedSince(p.basis) {
		return false
	}
	past := p.state.Past()
	for ref := range e.Blobs() {
		if past.ShreddedFrom(p.basis, ref.Number) {
			return true
		}
	}
	return p.state.ErasedSince(e, p.basis)
}

// fill puts into a page what is hers of some entries, and returns the facts that it has content of.
func (p *person) fill(ctx context.Context, page *lacunav1.ExportFactsResponse, entries []*lacunav1.Entry) (facts []*chain.Entry, _ error) {
	page.Entries = nil
	page.Shared = nil
	page.SetApart = nil
	for _, entry := range entries {
		if entry.GetDamaged() {
			page.Entries = append(page.Entries, entry) // it has nothing but its seq
			continue
		}
		e, err := p.state.Entry(chain.Seq(entry.GetSeq()))
		if err != nil {
			return nil, err
		}
		f := p.newFact(e, entry)
		if !f.isHers {
			continue
		}
		if err := f.cutDown(ctx); err != nil {
			return nil, err
		}
		if err := p.checkStream(ctx, e, f.entry); err != nil {
			return nil, err
		}
		facts = append(facts, e)
		page.Entries = append(page.Entries, f.entry)
		if f.isShared {
			page.Shared = append(page.Shared, entry.GetSeq())
		}
		if f.isSetApart {
			page.SetApart = append(page.SetApart, entry.GetSeq())
		}
	}
	return facts, nil
}
