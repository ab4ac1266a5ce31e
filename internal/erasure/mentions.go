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
	for _, field := range p.sought.PermanentFields(e) {
		p.showPermanent(e.Seq, field)
	}
}

func (p *plan) showPermanent(seq chain.Seq, field string) {
	list(&p.shown.Permanent, &p.shown.PermanentFields, &lacunav1.PermanentField{Seq: uint64(seq), Field: field})
}

// showMentions tells of what holds the name or the text, and is out of the erasure's reach.
func (p *plan) showMentions(ctx context.Context) error {
	if p.sought == nil {
		return nil
	}
	reasons, err := p.sought.Reasons(ctx, p.state, p.past.Size())
	if err != nil {
		return err
	}
	for _, seq := range reasons {
		p.showPermanent(seq, "reason")
	}
	damaged, err := mentions.Exports(ctx, p.state, p.person, func(export *lacunav1.PastExport) {
		list(&p.shown.Exports, &p.shown.PastExports, export)
	})
	if err != nil {
		return err
	}
	if p.survey != nil {
		p.showSurvey()
		damaged = slices.DeleteFunc(damaged, func(seq chain.Seq) bool { return slices.Contains(p.survey.Unsearched, seq) })
	}
	for _, seq := range damaged {
		list(&p.shown.Unsearched, &p.shown.UnsearchedSeqs, uint64(seq))
	}
	return nil
}

// showSurvey leaves out the facts that the plan speaks of elsewhere.
func (p *plan) showSurvey() {
	spellings := numbersOf(p.leftSpellings())
	untold := func(seq chain.Seq) bool {
		_, root := slices.BinarySearch(p.roots, seq)
		spelled := len(spellings) > 0 && p.state.HasFacts(state.Selection{From: seq, To: seq + 1, Subjects: spellings})
		return !root && !spelled && p.remains().Stays(seq)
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
