package erasure

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/lacuna-ledger/lacuna/chain"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// The answers to a question. A plan shows the facts about others as going until that question has one,
// and the facts under other spellings as staying.
const (
	unanswered = lacunav1.Answer_ANSWER_UNSPECIFIED
	take       = lacunav1.Answer_ANSWER_TAKE
	leave      = lacunav1.Answer_ANSWER_LEAVE
)

// othersIn returns the people beside the person who would lose something if a fact went whole.
func (p *plan) othersIn(e *chain.Entry) (others []chain.BlobRef) {
	if len(p.person) == 0 {
		return nil
	}
	for i, subject := range e.Fact.Subjects {
		if !slices.Contains(p.person, subject.Number) && p.isStillAbout(e, i) && !p.past.Shredded(subject.Number) {
			others = append(others, subject)
		}
	}
	return others
}

// askAboutOthers puts a fact to the question.
func (p *plan) askAboutOthers(e *chain.Entry, others []chain.BlobRef) {
	list(&p.othersQuestion.Facts, &p.othersQuestion.Seqs, uint64(e.Seq))
	for _, other := range others {
		p.others.count(other, false)
	}
}

// leftSpellings returns the names that differ from the person's only in letter case, and stay.
func (p *plan) leftSpellings() []chain.BlobRef {
	if p.GetSpellings() == take {
		return nil
	}
	return p.spellings
}

// spelled yields the facts that the question about spellings is over, oldest first.
func (p *plan) spelled() iter.Seq[chain.Seq] {
	return func(yield func(chain.Seq) bool) {
		for seq := range p.past.Retained(p.past.About(numbersOf(p.spellings)...)) {
			if (p.rest == nil || p.rest[seq].spelled) && !yield(seq) {
				return
			}
		}
	}
}

// ask shows the questions, and owes what is under a spelling that is left.
func (p *plan) ask(ctx context.Context) (err error) {
	if len(p.spellings) > 0 {
		if err := p.askAboutSpellings(ctx); err != nil {
			return err
		}
	}
	if p.othersQuestion.GetFacts() > 0 {
		p.shown.Questions = append(p.shown.Questions, p.othersQuestion)
		p.othersQuestion.People, err = p.people(p.others)
	}
	return err
}

func (p *plan) askAboutSpellings(ctx context.Context) error {
	question := &lacunav1.Question{Name: lacunav1.QuestionSpellings, Answer: p.GetSpellings()}
	p.shown.Questions = append(p.shown.Questions, question)
	people := citations{}
	err := p.each(ctx, p.spelled(), func(e *chain.Entry) error {
		about := false
		for i, subject := range e.Fact.Subjects {
			if slices.Contains(p.spellings, subject) && p.isStillAbout(e, i) {
				people.count(subject, false)
				about = true
			}
		}
		if !about {
			return nil
		}
		list(&question.Facts, &question.Seqs, uint64(e.Seq))
		if p.GetSpellings() != leave || !p.remains().Stays(e.Seq) || p.owedWhole[e.Seq] {
			return nil
		}
		spellings := numbersOf(p.spellings)
		parts := p.retained(partsOf(e, spellings))
		if len(parts) == 0 && len(partsOf(e, slices.Concat(p.person, spellings))) > 0 {
			return nil // if the name is hers, her part was all that she had here
		}
		return p.oweFact(e.Seq, 0, parts, entryv1.Cause_CAUSE_SPELLING)
	})
	if err != nil {
		return err
	}
	for _, name := range p.spellings {
		// One that only acted is about no fact, and is listed all the same.
		text, err := nameText(p.state, name)
		if err != nil {
			return err
		}
		total := &lacunav1.Total{Name: text, Number: uint64(name.Number), Facts: uint64(people[name.Number].facts)}
		if len(question.GetPeople()) < lacunav1.MaxListed {
			question.People = append(question.People, total)
		}
	}
	return nil
}

// oweSpellings owes the names that were left, unless they go with their last facts. So it comes after decideCited.
func (p *plan) oweSpellings(context.Context) error {
	if p.GetSpellings() != leave {
		return nil
	}
	for _, name := range p.spellings {
		goes := slices.ContainsFunc(p.erasure.GetUncited(), func(ref *entryv1.BlobRef) bool { return ref.GetNumber() == uint64(name.Number) })
		if goes {
			continue
		}
		if err := p.oweBlob(name, entryv1.Cause_CAUSE_SPELLING); err != nil {
			return err
		}
	}
	return nil
}

// openQuestions returns the refusal of a plan whose questions are not all answered. It is logged, so it names nobody.
func openQuestions(p *lacunav1.Plan) error {
	var open []string
	for _, q := range p.GetQuestions() {
		if q.GetAnswer() != unanswered {
			continue
		}
		what := fmt.Sprintf("%d of the facts would go whole though they are also, or only, about someone else", q.GetFacts())
		if q.GetName() == lacunav1.QuestionSpellings {
			what = fmt.Sprintf("%d of the ledger's names differ from the subject's only in letter case", len(q.GetPeople()))
		}
		open = append(open, fmt.Sprintf("%s: answer with --%s take or --%[2]s leave", what, q.GetName()))
	}
	if len(open) == 0 {
		return nil
	}
	return &chain.RuleError{Rule: chain.RuleErasure, Problem: "the erasure is refused while a question is open, which its plan shows; " + strings.Join(open, "; ")}
}

func numbersOf(refs []chain.BlobRef) (numbers []chain.BlobNumber) {
	for _, ref := range refs {
		numbers = append(numbers, ref.Number)
	}
	return numbers
}
