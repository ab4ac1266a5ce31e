package erasure

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/zeebo/blake3"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
)

// vouch makes the token stand for a decision that the plan keeps no list of.
func (p *plan) vouch(kind byte, numbers ...uint64) {
	text := binary.AppendUvarint([]byte{kind}, uint64(len(numbers)))
	for _, number := range numbers {
		text = binary.AppendUvarint(text, number)
	}
	if p.vouched == nil {
		p.vouched = blake3.New()
	}
	_, _ = p.vouched.Write(text)
}

// token stands for what the plan removes, withholds, owes, asks and leaves behind. It is made
// of the origin, seqs and blob numbers alone, so it tells nothing of any content or name.
func (p *plan) token() string {
	e := p.erasure
	text := fmt.Appendf(nil, "%s %v %v %d %d %d %d %d %d %d %v;", p.state.Origin(), e.GetTarget(), e.GetCascade(), e.GetRestOf(),
		len(p.going), len(p.leftBehind), len(e.GetUncited()), len(e.GetNamed()), p.shown.GetDamaged(), p.shown.GetUnreadNames(),
		slices.Sorted(slices.Values(numbersOf(p.spellings))))
	if p.vouched != nil {
		text = p.vouched.Sum(text)
	}
	for _, seq := range slices.Concat(p.going, p.leftBehind) {
		text = binary.AppendUvarint(text, uint64(seq))
	}
	for _, ref := range slices.Concat(e.GetUncited(), e.GetNamed()) {
		text = binary.AppendUvarint(text, ref.GetNumber())
	}
	for _, w := range e.GetWithheld() {
		text = binary.AppendUvarint(binary.AppendUvarint(text, w.GetBy()), w.GetFacts())
	}
	sum := blake3.Sum256(text)
	return hex.EncodeToString(sum[:16]) + p.bound()
}

// review fails the order for a fact that came after the plan and would have been in it.
// One that would only be left behind is added to a plan that nobody has confirmed.
func (p *plan) review(e *chain.Entry, confirmed bool) error {
	derives := false
	for link := range e.Fact.Links() {
		derives = derives || p.reaches(link)
	}
	belongs := slices.Contains(p.streamIDs, e.Fact.StreamID()) || p.citesNamesake(e) || derives && (p.erasure.GetCascade() || confirmed)
	if belongs || p.mayContain != nil && p.mayContain(e) {
		return fmt.Errorf("%w: fact %d came after the plan, and may belong in it", fault.ErrStale, e.Seq)
	}
	if derives {
		p.derived[e.Seq] = e.Seq
		p.leaveBehind(e.Seq)
	}
	return nil
}
