package committed

import (
	"errors"
	"fmt"

	"github.com/lacuna-ledger/lacuna/chain"
)

// ErrOtherHistory reports a checkpoint under the ledger's key that is not of its entries.
var ErrOtherHistory = errors.New("it has seen another history of this ledger")

// CheckOwnCheckpoint fails with ErrOtherHistory unless the ledger's first entries
// give the root of the checkpoint. A copy of the data folder signs with the same key, so
// neither a signature nor a length tells whose a checkpoint is.
func (c *Chain) CheckOwnCheckpoint(checkpoint chain.Checkpoint) error {
	if size := c.Size(); checkpoint.Size > size {
		return fmt.Errorf("%w, of %d entries where this one has %d: the data folder is an old copy, or a copy of it has written there",
			ErrOtherHistory, checkpoint.Size, size)
	}
	tree, err := chain.LoadTree(checkpoint.Size, c)
	if err != nil {
		return err
	}
	if tree.Root() != checkpoint.Root {
		return fmt.Errorf("%w, whose first %d entries differ: a copy of the data folder has written there", ErrOtherHistory, checkpoint.Size)
	}
	return nil
}
