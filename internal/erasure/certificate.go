package erasure

import (
	"context"
	"fmt"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/committed"
)

// Certify returns the seqs that an erasure's certificate proves: its entries, its completion, and its consumers' answers.
func (x *Eraser) Certify(ctx context.Context, seq chain.Seq) ([]chain.Seq, error) {
	first, _, err := firstEntry(ctx, x.state, seq)
	if err != nil {
		return nil, err
	}
	completion, complete := x.state.CompletionOf(seq)
	if !complete {
		problem := fmt.Sprintf("erasure %d is not complete, so it has no certificate yet", seq)
		if trouble := x.trouble(seq); trouble != "" {
			problem += ": " + trouble
		}
		return nil, &chain.RuleError{Rule: chain.RuleErasure, Problem: problem}
	}
	seqs := slices.Collect(committed.Between(seq, seq+1+chain.Seq(first.Record.GetErasure().GetRemaining())))
	answers, err := x.answersTo(ctx, seq)
	return slices.Concat(seqs, []chain.Seq{completion}, answers), err
}
