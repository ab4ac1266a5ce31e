package audit

import (
	"context"

	"github.com/lacuna-ledger/lacuna/chain"
)

// Inspect checks the blobs of an entry that no daemon would write, as a deep verification does.
func (s Source) Inspect(ctx context.Context, e *chain.Entry) []chain.Finding {
	blobs, err := s.OpenBlobs()
	if err != nil {
		panic(err)
	}
	_, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	d := &deepCheck{Source: s, blobs: blobs, fail: fail, sharedSeen: newSharedSeen(s.To), postings: newPostingsCheck(s)}
	return d.inspect([]*chain.Entry{e}, new(chain.Shreddings))
}
