package console

import (
	"fmt"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

type holdsPage struct {
	Holds []hold
	Next  uint64
}

type hold struct {
	*lacunav1.Hold
	FirstFacts []uint64
}

func (v *visit) holds() error {
	list, err := v.compliance.ListHolds(v.ctx, &lacunav1.ListHoldsRequest{Tenant: v.tenant, After: v.fromOrZero(), Origin: v.Query("origin")})
	if err != nil {
		return err
	}
	p := holdsPage{Next: list.GetNext()}
	for _, h := range list.GetHolds() {
		p.Holds = append(p.Holds, hold{h, head(h.GetFacts())})
	}
	return render(v, "holds", p)
}

func (v *visit) placeHold() error {
	t, err := v.postedTarget()
	if err != nil {
		return v.orForm(err, (*visit).holds)
	}
	seqs, err := t.seqs()
	if err != nil {
		return v.orForm(err, (*visit).holds)
	}
	placed, err := v.compliance.PlaceHold(v.ctx, &lacunav1.PlaceHoldRequest{
		Tenant: v.tenant, Facts: seqs, Origin: t.Origin, Stream: t.of(byStream), Subject: t.of(bySubject), Reason: v.Field("reason"),
	})
	if err != nil {
		return v.orForm(err, (*visit).holds)
	}
	notice := fmt.Sprintf("Hold %d is in place. It covers %s now.", placed.GetHold().GetSeq(), count(placed.GetCovers(), "fact", "facts"))
	if placed.GetCovers() == 0 {
		notice += " If you expected some, check the spelling."
	}
	v.swapNotice(notice)
	return v.goTo("holds")
}

func (v *visit) releaseHold() error {
	seq, err := v.seq()
	if err != nil {
		return err
	}
	released, err := v.compliance.ReleaseHold(v.ctx, &lacunav1.ReleaseHoldRequest{
		Tenant: v.tenant, Hold: seq, Origin: v.origin(), Reason: v.Field("release_reason"),
	})
	if err != nil {
		return v.orForm(err, (*visit).holds)
	}
	notice := fmt.Sprintf("Hold %d is released. Nothing was erased.", seq)
	deferred := released.GetDeferred()
	for _, d := range head(deferred) {
		notice += fmt.Sprintf(" Erasure %d left %s because of it, and must be asked for again.", d.GetErasure(), count(d.GetFacts(), "fact", "facts"))
	}
	if more := len(deferred) - shownInList; more > 0 {
		notice += fmt.Sprintf(" So must %d more.", more)
	}
	v.swapNotice(notice)
	return v.goTo("holds")
}
