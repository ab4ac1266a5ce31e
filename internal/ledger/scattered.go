package ledger

import (
	"context"
	"iter"

	"github.com/lacuna-ledger/lacuna/chain"
)

// minScattered is how many entries make it worth telling the disk of them ahead.
const minScattered = 16

// Scattered is EntriesAt for a caller that wants every one of the seqs, which
// ascend and may lie all over a chain that is not in memory.
func (f *Files) Scattered(ctx context.Context, seqs iter.Seq[chain.Seq]) iter.Seq2[*chain.Entry, error] {
	return f.EntriesAt(ctx, func(yield func(chain.Seq) bool) {
		var batch []chain.Seq
		drain := func() bool {
			if len(batch) >= minScattered {
				f.db.WillRead(batch)
			}
			for _, seq := range batch {
				if !yield(seq) {
					return false
				}
			}
			batch = batch[:0]
			return true
		}
		for seq := range seqs {
			if batch = append(batch, seq); len(batch) == 2*fetchCount && !drain() {
				return
			}
		}
		drain()
	})
}

// LastAbout returns the newest fact that has a name as a subject.
func (p *Past) LastAbout(name chain.BlobNumber) (chain.Seq, bool) {
	return p.last(number(tagSubject, name))
}
