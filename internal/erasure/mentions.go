package erasure

import (
	"context"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/committed"
	"github.com/lacuna-ledger/lacuna/internal/mentions"
	"github.com/lacuna-ledger/lacuna/internal/state"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// noteText shows where a fact will go on holding the subject's name or the text, outside its content.
func (p *plan) noteText(e *chain.Entry) {
	p.noteStream(e)
	if p.sought == nil {
		return
	}
	for _, field := range p.sought.PermanentFields(e, p.values()) {
		p.showPermanent(e.Seq, field)
	}
}

// values returns nil unless the erasure is about a person.
func (p *plan) values() *mentions.Values {
	if p.survey == nil {
		return nil
	}
	return p.survey.Values
}

func (p *plan) showPermanent(seq chain.Seq, field string) {
	list(&p.shown.Permanent, &p.shown.PermanentFields, &lacunav1.PermanentField{Seq: uint64(seq), Field: field})
}

// showMentions tells of what holds the name, one of her values or the text, and is out of the erasure's reach.
func (p *plan) showMentions(ctx context.Context) error {
	if p.survey != nil {
		p.showSurvey()
	}
	if p.sought != nil {
		if err := p.sought.RecordFields(ctx, p.state, p.past.Size(), p.values(), p.showPermanent); err != nil {
			return err
		}
	}
	damaged, err := mentions.Exports(ctx, p.state, p.person, func(export *lacunav1.PastExport) {
		list(&p.shown.Exports, &p.shown.PastExports, export)
	})
	for _, seq := range damaged {
		if p.survey == nil || seq < p.survey.BrokeOff && !slices.Contains(p.survey.Unsearched, seq) {
			list(&p.shown.Unsearched, &p.shown.UnsearchedSeqs, uint64(seq))
		}
	}
	return err
}

// showSurvey leaves out the facts that the plan speaks of elsewhere.
func (p *plan) showSurvey() {
	spellings := numbersOf(p.leftSpellings())
	untold := func(seq chain.Seq) bool {
		_, root := slices.BinarySearch(p.roots, seq)
		spelled := len(spellings) > 0 && p.state.HasFacts(state.Selection{From: seq, To: seq + 1, Subjects: spellings})
		return !root && !spelled && p.remains().Stays(seq)
	}
	p.shown.MentioningUploads = p.survey.Uploads
	if values := p.values(); values != nil {
		p.shown.UnsoughtParts = values.Unsought
		p.shown.Values = values.Holding(p.remains().Stays, func(seq chain.Seq) {
			list(&p.shown.HoldingValues, &p.shown.HoldingValueSeqs, uint64(seq))
		})
	}
	for _, seq := range p.survey.Facts {
		if untold(seq) {
			list(&p.shown.Mentions, &p.shown.MentionSeqs, uint64(seq))
		}
	}
	for _, seq := range p.survey.Unsearched {
		if untold(seq) {
			list(&p.shown.Unsearched, &p.shown.UnsearchedSeqs, uint64(seq))
		}
	}
	for seq := range committed.Between(p.survey.BrokeOff, p.survey.Size) {
		if untold(seq) {
			list(&p.shown.Unsearched, &p.shown.UnsearchedSeqs, uint64(seq))
		}
	}
}
