package chain

import (
	"fmt"
	"slices"
)

// judgeSince holds the chain that was read against a checkpoint that the caller's key signed.
func (r *replay) judgeSince() {
	if r.broken {
		return
	}
	since := r.Since
	size := r.tree.Size()
	// The restores from the one that replaced the caller's key on.
	var later []Restore
	if i := slices.IndexFunc(r.summary.Restores, func(restore Restore) bool { return restore.OldKey == r.Key }); i >= 0 {
		later = r.summary.Restores[i:]
	}
	switch {
	case len(later) == 0 && r.key != r.Key:
		r.find(0, DamageKey, "the chain is signed by "+r.key+", and never had the key that was given")
	case len(later) > 0 && later[0].Seq < since.Size:
		r.find(later[0].Seq, DamageRollback, fmt.Sprintf("a restore kept %d entries of the %d in the checkpoint that was given, "+
			"which cannot show that those stayed the same; give a checkpoint from before the snapshot", later[0].Seq, since.Size))
	case size < since.Size:
		r.find(size, DamageRollback, fmt.Sprintf("the chain has %d entries, and the checkpoint that was given has %d", size, since.Size))
	case r.rootAtSince != since.Root:
		r.find(0, DamageFork, fmt.Sprintf("this is not the chain of the checkpoint that was given: they part at %s", oneOf(0, since.Size-1)))
	default:
		for _, restore := range later {
			if !slices.Contains(r.AcceptRestores, restore.Seq) {
				r.find(restore.Seq, DamageRestored, restore.describe())
			}
		}
	}
}
