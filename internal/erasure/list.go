package erasure

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"math"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/query"
	"github.com/lacuna-ledger/lacuna/internal/search"
	"github.com/lacuna-ledger/lacuna/internal/state"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const (
	defaultPage = 100
	// pageSize ends a page. With one more item of the largest kind, a page stays under 4 MiB.
	pageSize = 512 << 10
	// maxExamined is how many erasures one page of a search looks at.
	maxExamined = 10_000
)

// firstEntry returns an erasure's first entry, and what was withheld from it.
func firstEntry(ctx context.Context, ledger *state.State, seq chain.Seq) (*chain.Entry, []*entryv1.Withheld, error) {
	first, err := ledger.FirstPart(seq)
	if err != nil {
		return nil, nil, err
	}
	if first.Kind() != chain.KindErasure {
		return nil, nil, fmt.Errorf("erasure %d: %w", seq, fault.ErrNotFound)
	}
	var withheld []*entryv1.Withheld
	for part := first; ; {
		e := part.Record.GetErasure()
		withheld = append(withheld, e.GetWithheld()...)
		if e.GetRemaining() == 0 || len(e.GetEntries()) > 0 || len(e.GetWithheld()) == 0 {
			return first, withheld, ctx.Err()
		}
		part, err = ledger.Entry(part.Seq + 1)
		if err != nil {
			return nil, nil, err
		}
	}
}

// Erasure returns one erasure. It reads the same few entries however large that is.
func (x *Eraser) Erasure(ctx context.Context, seq chain.Seq) (*lacunav1.Erasure, error) {
	first, withheld, err := firstEntry(ctx, x.state, seq)
	if err != nil {
		return nil, err
	}
	order := first.Record.GetErasure()
	e := &lacunav1.Erasure{
		Seq: uint64(seq), OrderedAt: timestamppb.New(first.FirstTime()), Repeats: first.Record.GetRepeats(), OrderedBy: first.Principal.Proto(), DecidedBy: order.GetDecidedBy(),
		Target: order.GetTarget(), Cascade: order.GetCascade(), Policy: order.GetPolicy(),
		Withheld: withheld[:min(len(withheld), lacunav1.MaxListed)], RestOf: order.GetRestOf(),
		ApprovedBy: order.GetApproval().GetBy(), Request: order.GetApproval().GetRequest(),
	}
	end := seq + 1 + chain.Seq(order.GetRemaining())
	_, whole := x.state.Count(seq, end)
	e.Partly = x.state.CountTrimmed(seq, end)
	e.Facts = whole + e.GetPartly()
	count, err := x.book.Of(ctx, seq, end)
	if err != nil {
		return nil, err
	}
	e.Owed = count.Owed
	e.OwedFree = count.Free
	e.OwedLater = count.Later
	e.Reason, err = query.Reason(x.state, first, first.Record.GetReason())
	if err != nil {
		return nil, err
	}
	if err := x.addConsumers(ctx, e); err != nil {
		return nil, err
	}
	at, complete := x.state.CompletionOf(seq)
	if !complete {
		e.Trouble = x.trouble(seq)
		return e, nil
	}
	completion, err := x.state.Entry(at)
	if err != nil {
		return nil, err
	}
	e.Complete = true
	e.Completion = uint64(at)
	e.CompletedAt = timestamppb.New(completion.FirstTime())
	done := completion.Record.GetCompletion()
	e.Stores = done.GetStores()
	e.Retired = done.GetRetired()
	e.Recorded = done.GetRecorded()
	return e, nil
}

// Erasures returns a page of erasures, newest first.
func (x *Eraser) Erasures(ctx context.Context, req *lacunav1.ListErasuresRequest) (_ *lacunav1.ListErasuresResponse, err error) {
	if err := x.state.CheckPosition(req.GetOrigin(), chain.Seq(req.GetBefore())); err != nil {
		return nil, err
	}
	var text *search.Text
	if req.GetFind() != "" {
		text, err = search.NewText("find", req.GetFind())
		if err != nil {
			return nil, err
		}
	}
	page := &lacunav1.ListErasuresResponse{DeletionLedger: x.options.DeletionLedger != nil, Origin: x.state.Origin()}
	limit := min(int(cmp.Or(req.GetLimit(), defaultPage)), lacunav1.MaxListed)
	var size, examined int
	candidates, err := x.candidates(ctx, req)
	if err != nil {
		return nil, err
	}
	for seq := range candidates {
		examined++
		if len(page.GetErasures()) == limit || size >= pageSize || examined > maxExamined {
			page.Next = uint64(seq) + 1
			break
		}
		e, err := x.Erasure(ctx, seq)
		if err != nil {
			return nil, err
		}
		if req.GetUnconfirmed() && len(e.GetUnconfirmed()) == 0 {
			continue
		}
		words := []string{e.GetReason().GetText(), e.GetPolicy(), e.GetDecidedBy().GetName()}
		// A reason that cannot be read may hold the text.
		if text == nil || e.GetReason().GetDamaged() || slices.ContainsFunc(words, func(s string) bool { return text.In([]byte(s)) }) {
			page.Erasures = append(page.Erasures, e)
			size += proto.Size(e)
		}
	}
	return page, nil
}

func (x *Eraser) candidates(ctx context.Context, req *lacunav1.ListErasuresRequest) (_ iter.Seq[chain.Seq], err error) {
	before := chain.Seq(cmp.Or(req.GetBefore(), math.MaxUint64))
	if !req.GetIncomplete() && !req.GetOwed() {
		return x.state.PastAt(before).Erasures(true), nil
	}
	incomplete := x.incomplete()
	seqs := slices.Clone(incomplete)
	if req.GetOwed() {
		seqs, err = x.book.Erasures(ctx)
	}
	seqs = slices.DeleteFunc(seqs, func(seq chain.Seq) bool {
		_, underWay := slices.BinarySearch(incomplete, seq)
		return seq >= before || req.GetIncomplete() && !underWay
	})
	slices.Reverse(seqs)
	return slices.Values(seqs), err
}
