package chain

import (
	"errors"
	"fmt"
)

// A replay checks each entry against the ones before it.
type replay struct {
	Verifier
	summary Summary
	signed  []byte
	rules   Rules
	past    *recollection
	tree    Tree

	next       Seq // the seq that the next entry should have
	previous   Hash
	recordedAt int64
	unreadable bool // the previous entry has a finding of its own
	unlinked   bool // the previous entry did not hold the hash of the one before it
	broken     bool // some finding already explains a root that differs
}

func newReplay(v Verifier, signed []byte, shreddings *Shreddings) *replay {
	past := newRecollection(shreddings)
	return &replay{Verifier: v, signed: signed, past: past, rules: Rules{History: past, Standing: NewStanding()}}
}

func (r *replay) find(seq Seq, damage Damage, detail string) {
	r.summary.Findings++
	r.Report(Finding{seq, damage, detail})
}

func (r *replay) batch(b *batch) {
	for i := range b.entries {
		r.entry(&b.entries[i])
	}
	for _, f := range b.findings {
		r.find(f.Seq, f.Damage, f.Detail)
	}
	if r.Progress != nil {
		r.Progress(r.tree.Size())
	}
}

func (r *replay) entry(e *examined) {
	if e.err != nil {
		r.settleLink(false)
		damage := DamageMalformed
		if errors.Is(e.err, ErrUnsupported) {
			damage = DamageUnsupported
		}
		r.find(r.next, damage, e.err.Error())
		r.broken = true
	} else {
		r.place(e)
		r.obey(&e.Entry)
	}
	r.unreadable = e.err != nil
	r.previous = e.hash
	r.next++
	r.tree.Add(e.leaf, r.Node)
	if c := r.summary.Checkpoint; r.tree.Size() == c.Size && r.tree.Root() != c.Root && !r.broken {
		r.find(r.next-1, DamageCheckpoint, "the entries up to this one do not give the root that was signed: "+
			"this entry was altered, or the chain was rewritten")
	}
}

// place checks that e is the entry that belongs here.
func (r *replay) place(e *examined) {
	linked := e.Seq == 0 || e.Previous == r.previous
	switch {
	case e.Seq != r.next:
		r.settleLink(false)
		r.find(r.next, DamageSequence, fmt.Sprintf("entry %d stands where entry %d belongs", e.Seq, r.next))
		r.broken = true
		if !linked {
			r.next = e.Seq // entries were dropped or moved, rather than this one's number changed
		}
	case !r.unreadable:
		r.settleLink(!linked)
	}
	if e.RecordedAt < r.recordedAt {
		r.find(r.next, DamageTime, "it was recorded before the entry that it follows")
	}
	r.recordedAt = e.RecordedAt
}

// settleLink blames a broken link one entry late. An entry whose own link was
// altered breaks the next link too, and then its predecessor is not to blame.
func (r *replay) settleLink(unlinked bool) {
	if r.unlinked && !unlinked {
		r.find(r.next-2, DamageAltered, "its hash is not the one that the next entry holds")
	} else if r.unlinked && unlinked {
		r.find(r.next-1, DamageAltered, "it links to neither the entry before it nor the one after")
		unlinked = false
	}
	r.unlinked = unlinked
	r.broken = r.broken || unlinked
}

func (r *replay) obey(e *Entry) {
	if !r.past.foretold(e) {
		r.find(r.next, DamageIndex, "the list of erasures that came with the chain does not hold this entry as it stands")
	} else if err := r.rules.Check(e); err != nil {
		r.find(r.next, DamageRule, err.Error())
	}
	r.summary.Erased += r.past.add(e)
	if e.IsFact() {
		r.summary.Facts++
		return
	}
	r.rules.Standing.Apply(e)
	if opening := e.Record.GetOpening(); opening != nil && e.Seq == 0 {
		r.summary.Key = opening.GetKey()
		var err error
		if r.summary.Checkpoint, err = OpenCheckpoint(r.signed, opening.GetKey()); err != nil {
			r.find(0, DamageCheckpoint, err.Error())
		}
	}
}

func (r *replay) finish() Summary {
	size := r.tree.Size()
	if c := r.summary.Checkpoint; r.unlinked && c.Size == size {
		// No later entry vouches for the last one, so either may be the altered one.
		r.find(r.next-1, DamageAltered, "it does not link to the entry before it")
	}
	r.settleLink(false)
	if signed := r.summary.Checkpoint.Size; size < signed && r.next < signed {
		r.find(r.next, DamageSequence, fmt.Sprintf("the chain ends after %d entries, but %d were signed", size, signed))
	} else if size == 0 {
		r.find(0, DamageSequence, "the chain has no entries")
	}
	for _, seq := range r.past.unmet() {
		r.find(seq, DamageIndex, "the list of erasures that came with the chain holds an entry that the chain does not")
	}
	r.summary.Size, r.summary.Incomplete = size, r.rules.Standing.Incomplete()
	return r.summary
}
