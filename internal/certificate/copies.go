package certificate

import (
	"fmt"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
)

// Copies says what became of the erased secrets in copies of the keys that the daemon
// does not manage: volume snapshots, file backups, and blocks that a disk keeps after an overwrite.
type Copies string

// Only the first is a claim. docs/format.md gives the rule for each.
const (
	CopiesDead       Copies = "dead"
	CopiesPartlyDead Copies = "partly-dead"
	CopiesRootInside Copies = "root-inside"
	CopiesNotRotated Copies = "not-rotated"
)

// readRotation takes the entry that follows the completion, and the erasure's own.
func (c *Certificate) readRotation(e *chain.Entry, orders []*chain.Entry) error {
	rotation := e.Record.GetRotation()
	if chain.Seq(rotation.GetThrough()) <= c.Erasure {
		return fmt.Errorf("the rotation in entry %d began before erasure %d was shredded", e.Seq, c.Erasure)
	}
	c.Rotation = e.Seq
	c.RotatedAt = e.Time()
	if !rotation.GetOutside() {
		c.Copies = CopiesRootInside
		return nil
	}
	c.Copies = CopiesDead
	for _, order := range orders {
		for id := range order.Shreds() {
			if uint64(id.Number) < rotation.GetFirstProtectedBlob() {
				c.Copies = CopiesPartlyDead
			}
		}
	}
	return nil
}

// CopiesInWords says in a sentence or two whether earlier copies of the keys can still open what was erased.
func (c *Certificate) CopiesInWords() string {
	rotation := fmt.Sprintf("the rotation of %s (entry %d)", c.RotatedAt.Format(time.RFC3339), c.Rotation)
	switch c.Copies {
	case CopiesDead:
		return "Dead. They no longer open what was erased, since " + rotation + " destroyed the root key that they need."
	case CopiesPartlyDead:
		return "NOT all dead. Those under the present root key are, since " + rotation + ". But some of what was erased is older " +
			"than that root, and copies from before an upgrade, a move of the root, a restore or the loss of a member may still open it."
	case CopiesRootInside:
		return "NOT dead. At " + rotation + " the root key was in the keys folder, so a copy of that folder still opens what was erased."
	}
	return "NOT dead yet. This certificate shows no rotation after the erasure, so they still open what was erased."
}
