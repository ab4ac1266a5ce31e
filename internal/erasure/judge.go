package erasure

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func removes(p *lacunav1.Plan) bool {
	return p.GetFacts()+p.GetReasons()+p.GetNames()+p.GetStreamNames()+p.GetBlobs() > 0
}

// judge decides whether the erasure is refused, and whether it is needed.
func (p *plan) judge(ctx context.Context) error {
	for _, seq := range slices.Sorted(maps.Keys(p.blockers)) {
		b := p.blockers[seq]
		p.erasure.Withheld = append(p.erasure.Withheld, &entryv1.Withheld{By: b.GetSeq(), Facts: b.GetFacts()})
		if len(p.shown.GetBlockers()) < lacunav1.MaxListed {
			p.shown.Blockers = append(p.shown.Blockers, b)
		}
	}
	p.refusal = openQuestions(p.shown)
	if p.isHeldUp() {
		p.refusal = refusalBy(p.shown.GetBlockers()[0], len(p.blockers)-1)
	}
	if p.refusal != nil {
		p.shown.Refusal = p.refusal.Error()
	}
	if unsure(p.shown) {
		p.erasure.Target = entryv1.Target_TARGET_FACTS // its record and certificate must not speak for the whole target
	}
	if p.shown.GetOwed() > 0 {
		for _, name := range p.person {
			p.erasure.Person = append(p.erasure.Person, uint64(name))
		}
	}
	return p.judgeIdle(ctx)
}

func (p *plan) isHeldUp() bool { return len(p.blockers) > 0 && !p.skipHeld }

// judgeIdle finds the erasure that came first. An order that removes nothing is
// still worth its entry if no one erasure owes all that it does, or it says what a hold deferred as none before it did.
func (p *plan) judgeIdle(ctx context.Context) error {
	var first chain.Seq
	if p.firstErasedBy != 0 {
		marker, err := p.state.MarkerOf(p.firstErasedBy)
		if err != nil {
			return err
		}
		first = marker.Erasure
	}
	deferred := map[uint64]bool{}
	for _, erasure := range []chain.Seq{first, p.lastOwing()} {
		if erasure == 0 {
			continue
		}
		_, withheld, err := firstEntry(ctx, p.state, erasure)
		if err != nil {
			return err
		}
		for _, w := range withheld {
			deferred[w.GetBy()] = true
		}
	}
	newDebt := p.shown.GetOwed() > 0 && len(p.owedBy) == 0
	news := newDebt || slices.ContainsFunc(p.erasure.GetWithheld(), func(w *entryv1.Withheld) bool { return !deferred[w.GetBy()] })
	p.bare = !removes(p.shown) && (!news || p.target == entryv1.Target_TARGET_RETENTION)
	p.idle = p.bare && len(p.requests) == 0
	if p.bare {
		first = cmp.Or(first, p.lastOwing())
	}
	p.shown.FirstErasure = uint64(first)
	return nil
}

func refusalBy(b *lacunav1.Blocker, others int) error {
	rule := chain.RuleHold
	by := fmt.Sprintf("hold %d", b.GetSeq())
	if b.GetKind() != string(chain.KindHold) {
		rule = chain.RuleRetention
		by = fmt.Sprintf("retention rule %d of policy %q", b.GetSeq(), b.GetPolicy())
	}
	what := fmt.Sprintf("%d of the facts", b.GetFacts())
	if b.GetFacts() == 0 {
		what = "the name or blob"
	}
	if others > 0 {
		what += fmt.Sprintf(", beside %d more of its like", others)
	}
	return &chain.RuleError{Rule: rule, Problem: fmt.Sprintf("%s keeps %s, so the erasure is refused; --skip-held erases the rest", by, what)}
}
