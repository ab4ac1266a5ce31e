package erasure

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/snapstore"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// conclude is the one place that decides whether a caller is told "complete":
// that is when no reason against it is left. It also says what the counts do not.
func (x *Eraser) conclude(ctx context.Context, resp *lacunav1.ErasePayloadResponse, p *plan) error {
	against, err := x.unfinished(ctx, resp.GetErasure(), p)
	if err != nil {
		return err
	}
	if damaged := p.shown.GetDamaged(); damaged > 0 {
		against = append(against, fmt.Sprintf("not complete: entries that may be of this target are damaged, and stay: %d; "+
			"mend them or erase them by seq, and ask again", damaged))
	}
	if p.doubt != nil {
		against = append(against, fmt.Sprintf("not complete: %v", p.doubt))
	}
	// This asks the stores, so it is left out while one is known to be holding the erasure up.
	if len(against) == 0 && x.options.Unreached != nil {
		if err := x.options.Unreached(ctx, p.ErasureRequest); err != nil {
			against = append(against, fmt.Sprintf("not complete: %v", err))
		}
	}
	resp.Complete = len(against) == 0
	resp.Notices = slices.Concat(x.remarks(resp, p), x.stillThere(ctx, resp, p), against)
	return nil
}

// unfinished names the erasures that bear on a target, and are still under way. e is nil if nothing matched.
func (x *Eraser) unfinished(ctx context.Context, e *lacunav1.Erasure, p *plan) ([]string, error) {
	if e != nil && !e.GetComplete() {
		return []string{"the secrets are destroyed here, but the erasure is not complete, and the daemon goes on trying: " +
			cmp.Or(e.GetTrouble(), "its last steps are still running")}, nil
	}
	// An erased name or text cannot be looked up, so any earlier erasure may have taken part of such a target.
	byText := len(p.subjects) > 0 || p.GetContaining() != ""
	incomplete := x.state.Standing().Incomplete()
	if e != nil && byText {
		incomplete = x.awaitEach(ctx, slices.DeleteFunc(incomplete, func(seq chain.Seq) bool { return uint64(seq) > e.GetSeq() }))
	}
	if len(incomplete) > 0 && (e == nil || byText) {
		return []string{fmt.Sprintf("erasures that are not complete yet: %d", len(incomplete))}, nil
	}
	for by := range p.priorErasures {
		if len(incomplete) == 0 {
			break
		}
		marker, err := x.state.MarkerOf(by)
		if err != nil {
			return nil, err
		}
		if slices.Contains(incomplete, marker.Erasure) {
			return []string{fmt.Sprintf("erasure %d took part of this target, and is not complete; the daemon goes on trying", marker.Erasure)}, nil
		}
	}
	return nil, nil
}

// awaitEach tries to finish some erasures now, with the patience for one, and returns those that are still not complete.
func (x *Eraser) awaitEach(ctx context.Context, erasures []chain.Seq) []chain.Seq {
	ctx, cancel := context.WithTimeout(ctx, x.options.Patience)
	defer cancel()
	return slices.DeleteFunc(erasures, func(seq chain.Seq) bool {
		if ctx.Err() == nil {
			_ = x.await(ctx, seq) // a failure leaves it incomplete
		}
		_, complete := x.state.CompletionOf(seq)
		return complete
	})
}

// remarks are the notices that do not keep an erasure from being complete.
func (x *Eraser) remarks(resp *lacunav1.ErasePayloadResponse, p *plan) (remarks []string) {
	say := func(when bool, format string, args ...any) {
		if when {
			remarks = append(remarks, fmt.Sprintf(format, args...))
		}
	}
	if e := resp.GetErasure(); e != nil {
		say(x.options.DeletionLedger == nil && !e.GetRecorded() && (resp.GetRepeated() || removes(p.shown)), NotRecorded)
		stores := slices.DeleteFunc(slices.Clone(e.GetRetired()), snapstore.IsMember)
		members := slices.DeleteFunc(slices.Clone(e.GetRetired()), func(place string) bool { return !snapstore.IsMember(place) })
		say(len(stores) > 0, "retired snapshot stores were not scrubbed, and may still hold the secrets: %s", strings.Join(stores, ", "))
		say(len(members) > 0, "former members of the cluster were not reached, and their disks may still hold the secrets: %s", strings.Join(members, ", "))
		say(p.unmatched > 0, "names that were given and that no retained fact has: %d of %d", p.unmatched, len(p.subjects))
	} else if !unsure(p.shown) {
		say(len(p.subjects) > 0, "nothing was erased: no retained fact has this exact name. "+
			"It is spelled otherwise, was never here, or is erased already, which leaves nothing to look it up by")
		say(p.GetContaining() != "" && p.shown.GetInsideWords() == 0, "nothing was erased: no retained fact holds this text")
	}
	say(p.shown.GetMore(), "more facts are due than one erasure takes; run the policy again")
	return remarks
}

// stillThere keeps a reply from reading as if all of the target were gone. Complete speaks only of what an erasure took.
func (x *Eraser) stillThere(ctx context.Context, resp *lacunav1.ErasePayloadResponse, p *plan) (notices []string) {
	say := func(when bool, format string, args ...any) {
		if when {
			notices = append(notices, fmt.Sprintf(format, args...))
		}
	}
	e := resp.GetErasure()
	// What a repeated request owes may be in the list of another erasure than the first.
	owing := e.GetSeq()
	if resp.GetRepeated() && p.lastOwing() != 0 {
		owing = uint64(p.lastOwing())
	}
	count := cmp.Or(p.shown.GetOwed(), e.GetOwed()+e.GetOwedLater())
	say(count > 0, "not all is gone: facts, parts and names that are still owed: %d; `lacuna erase --rest %d` takes them once they may go", count, owing)
	say(len(e.GetUnconfirmed()) > 0, "consumers that may hold what it took, and have not confirmed it yet: %s; "+
		"`lacuna erasures --unconfirmed` lists it until they have", strings.Join(e.GetUnconfirmed(), ", "))
	say(len(e.GetRemovedUnconfirmed()) > 0, "consumers that may hold what it took, and were removed without confirming it: %s",
		strings.Join(e.GetRemovedUnconfirmed(), ", "))
	say(p.shown.GetMentions() > 0, "facts that mention the subject without being filed under her stay: %d", p.shown.GetMentions())
	say(p.shown.GetHoldingValues() > 0, "facts that hold a value of the subject's personal fields stay: %d; "+
		"`lacuna erase --fact` takes those that the plan lists, and --containing all that hold one value", p.shown.GetHoldingValues())
	say(p.shown.GetUnsoughtParts() > 0, "parts of the subject whose values were not all looked for elsewhere: %d", p.shown.GetUnsoughtParts())
	say(p.shown.GetMentioningUploads() > 0, "uploads that hold the subject's name and wait for a fact stay: %d; --containing takes them",
		p.shown.GetMentioningUploads())
	say(p.shown.GetUnsearched() > 0, "entries that could not be searched for a mention of the subject: %d", p.shown.GetUnsearched())
	say(p.shown.GetInsideWords() > 0, "facts that hold the text only inside a longer word stay: %d; --substring takes them", p.shown.GetInsideWords())
	if p.unmatched > 0 || e == nil && p.GetContaining() != "" {
		total, err := x.book.Total(ctx)
		say(total.Owed > count || err != nil, "an earlier erasure of this target may still owe some of it; `lacuna erasures --owed` lists those that owe anything")
	}
	return notices
}
