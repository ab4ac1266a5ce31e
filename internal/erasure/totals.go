package erasure

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/lacuna-ledger/lacuna/chain"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A citation is a shared blob that facts have cited. If it is a name, the counts are of the facts about it.
type citation struct {
	ref           chain.BlobRef
	facts, partly uint32
}

type citations map[chain.BlobNumber]citation

func (all citations) add(ref chain.BlobRef) {
	if all[ref.Number].ref.IsZero() {
		all[ref.Number] = citation{ref: ref}
	}
}

func (all citations) count(subject chain.BlobRef, partly bool) {
	c := all[subject.Number]
	c.ref = subject
	c.facts++
	if partly {
		c.partly++
	}
	all[subject.Number] = c
}

// countType adds a fact to the totals by type.
func (p *plan) countType(e *chain.Entry, partly bool) {
	total := p.types[e.Fact.Type]
	if total == nil {
		// A copy, since one string would keep all the entries that were read with it.
		total = &lacunav1.Total{Name: strings.Clone(e.Fact.Type)}
		p.types[total.GetName()] = total
	}
	total.Facts++
	if partly {
		total.Partly++
	}
}

// total shows whose facts go, and of which types.
func (p *plan) total(context.Context) (err error) {
	p.shown.Types = slices.SortedFunc(maps.Values(p.types), func(a, b *lacunav1.Total) int {
		return cmp.Or(cmp.Compare(b.GetFacts(), a.GetFacts()), strings.Compare(a.GetName(), b.GetName()))
	})
	p.shown.Types = slices.Clone(p.shown.Types[:min(len(p.types), lacunav1.MaxListed)])
	p.shown.People, err = p.people(p.cited)
	if p.aboutNobody > 0 {
		others := p.shown.GetPeople()
		p.shown.People = append(others[:min(len(others), lacunav1.MaxListed-1)], &lacunav1.Total{Facts: p.aboutNobody})
	}
	return err
}

// people returns the names that the most facts are about. It opens only those.
func (p *plan) people(all citations) (totals []*lacunav1.Total, _ error) {
	var largest []citation
	keepLargest := func() {
		slices.SortFunc(largest, func(a, b citation) int {
			return cmp.Or(cmp.Compare(b.facts, a.facts), cmp.Compare(a.ref.Number, b.ref.Number))
		})
		largest = largest[:min(len(largest), lacunav1.MaxListed)]
	}
	least := citation{facts: 1, ref: chain.BlobRef{BlobID: chain.BlobID{Number: ^chain.BlobNumber(0)}}}
	for _, c := range all {
		if c.facts < least.facts || c.facts == least.facts && c.ref.Number > least.ref.Number {
			continue
		}
		largest = append(largest, c)
		if len(largest) == 2*lacunav1.MaxListed {
			keepLargest()
			least = largest[len(largest)-1]
		}
	}
	keepLargest()
	for _, c := range largest {
		text, err := nameText(p.state, c.ref)
		if err != nil {
			return nil, err
		}
		totals = append(totals, &lacunav1.Total{
			Name: text, Number: uint64(c.ref.Number), Facts: uint64(c.facts), Partly: uint64(c.partly), Subject: slices.Contains(p.person, c.ref.Number),
		})
	}
	return totals, nil
}

// hideShredded takes out of a plan the names and values that its erasure has shredded, which no reply may hold.
func (x *Eraser) hideShredded(shown *lacunav1.Plan) {
	shown.Values = nil
	past := x.state.Past()
	people := slices.Clone(shown.GetPeople())
	for _, question := range shown.GetQuestions() {
		people = append(people, question.GetPeople()...)
	}
	for _, total := range people {
		if past.Shredded(chain.BlobNumber(total.GetNumber())) {
			total.Name = ""
		}
	}
	if shown.GetStreamNames() == 0 {
		return
	}
	for _, stream := range shown.GetStreams() {
		if stream.GetFate() == lacunav1.StreamFate_STREAM_FATE_TAKEN {
			stream.Name = ""
		}
	}
	for _, planned := range slices.Concat(shown.GetEntries(), shown.GetWholeEntries()) {
		e, err := x.state.Entry(chain.Seq(planned.GetSeq()))
		if err != nil || past.Shredded(e.Fact.StreamName.Number) {
			planned.Stream = ""
		}
	}
}
