package erasure

import (
	"context"
	"fmt"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
)

func notAnErasure(seq chain.Seq) error { return fmt.Errorf("erasure %d: %w", seq, fault.ErrNotFound) }

// Certify returns the seqs that an erasure's certificate proves: its entries, and then its completion.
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
	var seqs []chain.Seq
	for i := range chain.Seq(first.Record.GetErasure().GetRemaining()) + 1 {
		seqs = append(seqs, seq+i)
	}
	return append(seqs, completion), nil
}
