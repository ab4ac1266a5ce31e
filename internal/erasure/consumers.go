package erasure

import (
	"context"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/consumers"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// addConsumers says who has confirmed an erasure, and who has not.
func (x *Eraser) addConsumers(ctx context.Context, e *lacunav1.Erasure) error {
	answers, err := consumers.Answers(ctx, x.state, chain.Seq(e.GetSeq()))
	for _, answer := range answers {
		switch {
		case answer.Confirmation != 0:
			e.Confirmed = append(e.Confirmed, answer.Name)
		case answer.Dismissal != 0:
			e.RemovedUnconfirmed = append(e.RemovedUnconfirmed, answer.Name)
		default:
			e.Unconfirmed = append(e.Unconfirmed, answer.Name)
		}
	}
	return err
}

// answersTo returns the seqs of the confirmations of an erasure, and of the removals of consumers that gave none.
func (x *Eraser) answersTo(ctx context.Context, erasure chain.Seq) (seqs []chain.Seq, _ error) {
	answers, err := consumers.Answers(ctx, x.state, erasure)
	for _, answer := range answers {
		if seq := max(answer.Confirmation, answer.Dismissal); seq != 0 {
			seqs = append(seqs, seq)
		}
	}
	return seqs, err
}
