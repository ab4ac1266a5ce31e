package console

import (
	"fmt"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func (r *pageRequest) holds() error {
	list, err := r.compliance.ListHolds(r.ctx, &lacunav1.ListHoldsRequest{Tenant: r.tenant, After: r.fromOrZero(), Origin: r.origin()})
	if err != nil {
		return err
	}
	return render(r, "holds", list)
}

func (r *pageRequest) placeHold() error {
	t, err := r.postedTarget()
	if err != nil {
		return r.orForm(err, r.holds)
	}
	placed, err := r.compliance.PlaceHold(r.ctx, &lacunav1.PlaceHoldRequest{
		Tenant: r.tenant, Facts: t.Seqs, Origin: t.Origin, Stream: t.of(byStream), Subject: t.of(bySubject), Reason: r.Field("reason"),
	})
	if err != nil {
		return r.orForm(err, r.holds)
	}
	notice := fmt.Sprintf("Hold %d is in place. It covers %s now.", placed.GetHold().GetSeq(), count(placed.GetCovers(), "fact", "facts"))
	if placed.GetCovers() == 0 {
		notice += " If you expected some, check the spelling."
	}
	r.swapNotice(notice)
	return r.goTo("holds")
}

func (r *pageRequest) releaseHold() error {
	released, err := r.compliance.ReleaseHold(r.ctx, &lacunav1.ReleaseHoldRequest{
		Tenant: r.tenant, Hold: r.seq, Origin: r.origin(), Reason: r.Field("release_reason"),
	})
	if err != nil {
		return r.orForm(err, r.holds)
	}
	if released.GetWaiting() != nil {
		r.swapNotice(waits("The hold is not released", released.GetWaiting()))
		return r.goTo("holds")
	}
	notice := fmt.Sprintf("Hold %d is released. Nothing was erased.", r.seq)
	deferred := released.GetDeferred()
	for _, d := range head(deferred) {
		notice += fmt.Sprintf(" Erasure %d left %s because of it: `lacuna erase --rest %[1]d` finishes it.",
			d.GetErasure(), count(d.GetFacts(), "fact", "facts"))
	}
	if more := len(deferred) - shownInList; more > 0 {
		notice += fmt.Sprintf(" So did %d more.", more)
	}
	r.swapNotice(notice)
	return r.goTo("holds")
}
