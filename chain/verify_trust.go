package chain

import (
	"fmt"
	"slices"

	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// A comparison is how far the chain has been held against the marks of a Trust.
type comparison struct {
	next    int // the mark to come
	agreed  Seq // the entries before this one are the trusted ones
	differs *Mark
	// restored is the entry at which the trusted key gave way to another, or 0.
	restored Seq
}

// resume starts a quick run where a Trust ends.
func (r *replay) resume(t *Trust) {
	size := t.Size()
	r.summary.From, r.next, r.tree = size, size, Tree{size, slices.Clone(t.Edge)}
	r.key, r.previous, r.recordedAt = t.Key, t.Marks[len(t.Marks)-1].Hash, t.RecordedAt
	r.held = comparison{next: len(t.Marks), agreed: size}
	r.marks = slices.DeleteFunc(slices.Clone(t.Marks), func(m Mark) bool { return !isMark(m.Seq, r.stated.Size) })
	if size == r.stated.Size {
		r.checkCheckpoint()
	}
}

// mark takes in the hash of the entry that was just added.
func (r *replay) mark(hash Hash) {
	seq := r.tree.Size() - 1
	if isMark(seq, r.stated.Size) {
		r.marks = append(r.marks, Mark{seq, hash})
	}
	c := &r.held
	if r.Trust == nil || c.next == len(r.Trust.Marks) || r.Trust.Marks[c.next].Seq != seq || c.differs != nil || c.restored != 0 {
		return
	}
	if mark := &r.Trust.Marks[c.next]; mark.Hash == hash {
		c.next++
		c.agreed = seq + 1
	} else {
		c.differs = mark
	}
}

// fork reports a quick run's chain that does not go on from the trusted one.
func (r *replay) fork(last Seq) {
	r.find(last, DamageFork, "the chain up to this entry is not the one that was verified before; "+
		"a full run says more closely where they part")
	r.broken = true
}

// restore passes from the key in force to the one that a restoration names.
func (r *replay) restore(seq Seq, restoration *entryv1.Restoration) {
	restore := Restore{Seq: seq, OldKey: r.key, NewKey: restoration.GetKey()}
	kept, keptErr := OpenCheckpoint(restoration.GetCheckpoint(), r.key)
	last, lastErr := OpenCheckpoint(restoration.GetLastCheckpoint(), r.key)
	r.summary.Restores = append(r.summary.Restores, restore)
	reuses := func(old Restore) bool { return OriginOf(old.OldKey) == restoration.GetOrigin() }
	switch {
	case r.broken:
	case keptErr != nil || lastErr != nil:
		r.find(seq, DamageRule, "a checkpoint that the restoration cites is not signed by the key that it replaces")
	case kept.Size != seq || kept.Root != r.tree.Root() || last.Size < seq || last.Size == seq && last != kept:
		r.find(seq, DamageRule, "the checkpoints that the restoration cites do not fit the entries before it")
	case slices.ContainsFunc(r.summary.Restores, reuses):
		r.find(seq, DamageRule, "the restoration goes on under an origin that the ledger has had before")
	}
	signed := max(last.Size, seq)
	if r.Trust != nil && r.Trust.Key == r.key {
		signed = max(signed, r.Trust.Size())
		r.held.restored = seq
	}
	r.summary.Restores[len(r.summary.Restores)-1].Lost, r.key = uint64(signed-seq), restore.NewKey
}

// judgeTrust holds the chain that was read against what the caller knew of it.
func (r *replay) judgeTrust() {
	if r.Since != nil {
		r.judgeSince()
	} else if key := r.summary.Key; r.Key != "" && key != "" && key != r.Key {
		r.find(0, DamageKey, "the chain is signed by "+key+", which is not the key that was given")
	}
	if r.Trust == nil || r.broken {
		return
	}
	c := r.held
	trusted := r.Trust.Size()
	size := r.tree.Size()
	switch {
	case r.key != r.Trust.Key && c.restored == 0:
		r.changedKey()
	case c.differs != nil:
		r.find(c.agreed, DamageFork, "this is not the chain that was verified before: they part at "+oneOf(c.agreed, c.differs.Seq))
	case c.restored != 0:
		r.reportRestores()
	case size < trusted:
		r.find(size, DamageRollback, fmt.Sprintf("the chain has %d entries, and had %d when it was verified before", size, trusted))
	case r.stated.Size < trusted:
		r.summary.Trust = r.Trust // after a crash the stored checkpoint is behind the one that was handed out
	}
}

func (r *replay) changedKey() {
	detail := "the chain is signed by " + r.key + ", and never had the key that was trusted"
	if agreed := r.held.agreed; agreed > 0 {
		detail += fmt.Sprintf("; its first %d entries are the trusted ones, "+
			"so it is a copy from before a restore, or was restored from one", agreed)
	}
	r.find(r.held.agreed, DamageKey, detail)
}

// reportRestores reports each restoration since the trusted key that the caller has
// not accepted. The old key signs nothing about it, so it is never taken for granted.
func (r *replay) reportRestores() {
	c := r.held
	trusted := r.Trust.Size()
	for _, restore := range r.summary.Restores {
		if restore.Seq < c.restored || slices.Contains(r.AcceptRestores, restore.Seq) {
			continue
		}
		detail := restore.describe()
		if restore.Seq == c.restored && trusted > restore.Seq {
			detail += fmt.Sprintf(", of which %d were verified before", trusted-restore.Seq)
			if c.agreed < restore.Seq {
				detail += fmt.Sprintf("; the trust file cannot show that %s stayed the same", entriesFrom(c.agreed, restore.Seq-1))
			}
		}
		r.find(restore.Seq, DamageRestored, detail)
	}
}

func oneOf(first, last Seq) string {
	if first == last {
		return entriesFrom(first, last)
	}
	return "one of " + entriesFrom(first, last)
}

func entriesFrom(first, last Seq) string {
	if first == last {
		return fmt.Sprint("entry ", first)
	}
	return fmt.Sprintf("entries %d to %d", first, last)
}
