package chain

import (
	"cmp"
	"errors"
	"fmt"

	"golang.org/x/mod/sumdb/tlog"
)

// A replay checks each entry against the ones before it.
type replay struct {
	Verifier
	summary Summary
	tree    Tree
	rules   Rules
	history *verifierHistory // nil in a quick run

	// trimmed has the facts that are partly erased so far.
	trimmed map[Seq]bool

	signed []byte
	stated Checkpoint // what signed says, before anything vouches for it
	key    string     // the key in force
	marks  []Mark     // for the next Trust
	held   comparison
	// rootAtSince is the root that the chain had at the size of Since.
	rootAtSince tlog.Hash

	next       Seq // the seq that the next entry should have
	previous   Hash
	recordedAt int64
	malformed  bool // the previous entry has a finding of its own
	unlinked   bool // the previous entry did not hold the hash of the one before it
	broken     bool // some finding already explains whatever else differs
}

func newReplay(v Verifier, signed []byte) *replay {
	r := &replay{Verifier: v, signed: signed, trimmed: map[Seq]bool{}}
	var err error
	r.stated, err = ReadCheckpoint(signed)
	if err != nil {
		r.find(0, DamageCheckpoint, err.Error())
	}
	if t := v.Trust; t != nil && v.Quick && v.Since == nil && r.stated.Origin == OriginOf(t.Key) && r.stated.Size >= t.Size() {
		r.resume(t)
	}
	return r
}

func (r *replay) checkRules(shreddings *Shreddings) {
	r.history = newVerifierHistory(shreddings)
	r.rules = Rules{History: r.history, Standing: NewStanding(), letGo: map[BlobNumber]Seq{}}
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
	unsupported := e.err != nil && errors.Is(e.err, ErrUnsupported)
	if e.err != nil {
		r.blameLink(false)
		damage := DamageMalformed
		if unsupported {
			damage = DamageUnsupported
		}
		r.find(r.next, damage, e.err.Error())
		r.broken = true
	} else {
		r.place(e)
		r.checkEntryRules(e)
	}
	r.malformed = e.err != nil && !unsupported // the next link tells a newer entry from an altered one
	r.previous = e.hash
	r.next++
	r.tree.Add(e.leaf, r.Node)
	r.mark(e.hash)
	if r.Since != nil && r.tree.Size() == r.Since.Size {
		r.rootAtSince = r.tree.Root()
	}
	if r.tree.Size() == r.stated.Size {
		r.checkCheckpoint()
	}
}

// place checks that e is the entry that belongs here.
func (r *replay) place(e *examined) {
	linked := e.Seq == 0 || e.Previous == r.previous
	switch {
	case e.Seq != r.next:
		r.blameLink(false)
		r.find(r.next, DamageSequence, fmt.Sprintf("entry %d stands where entry %d belongs", e.Seq, r.next))
		r.broken = true
		if !linked {
			r.next = e.Seq // entries were dropped or moved, rather than this one's number changed
		}
		e.Seq = r.next
	case !linked && e.Seq == r.summary.From:
		r.fork(e.Seq - 1)
	case !linked && !r.unlinked && r.tree.Size()+1 == r.stated.Size && r.relinks(e):
		r.find(e.Seq, DamageAltered, "its link to the entry before it is not the one that was signed")
		r.broken = true
	case !r.malformed:
		r.blameLink(!linked)
	}
	if e.RecordedAt < r.recordedAt {
		r.find(r.next, DamageTime, "it was recorded before the entry that it follows")
	}
	r.recordedAt = e.RecordedAt
}

// blameLink blames a broken link one entry late. An entry whose own link was
// altered breaks the next link too, and then its predecessor is not to blame.
func (r *replay) blameLink(unlinked bool) {
	if r.unlinked && !unlinked {
		r.find(r.next-2, DamageAltered, "its hash is not the one that the next entry holds")
	} else if r.unlinked && unlinked {
		r.find(r.next-1, DamageAltered, "it links to neither the entry before it nor the one after")
		unlinked = false
	}
	r.unlinked = unlinked
	r.broken = r.broken || unlinked
}

// relinks reports whether mending the link of the last entry, which no later one
// vouches for, gives the root that was signed.
func (r *replay) relinks(last *examined) bool {
	mended := last.Entry
	tree := r.tree.Clone()
	mended.Previous = r.previous
	encoded, err := mended.Append(nil)
	tree.Add(tlog.RecordHash(encoded), nil)
	return err == nil && tree.Root() == r.stated.Root
}

func (r *replay) checkEntryRules(e *examined) {
	if e.IsFact() {
		r.summary.Facts++
	} else {
		r.record(&e.Entry)
	}
	if r.history == nil {
		return
	}
	var err error
	if r.history.wasAnnounced(&e.Entry) {
		err = r.rules.Check(&e.Entry)
	} else {
		r.find(r.next, DamageIndex, "the list of erasures that came with the chain does not hold this entry as it stands")
	}
	err = cmp.Or(err, r.history.add(&e.Entry))
	if err != nil {
		r.find(r.next, DamageRule, err.Error())
	}
	if !e.IsFact() {
		r.rules.Standing.Apply(&e.Entry)
	}
}

func (r *replay) record(e *Entry) {
	for _, erased := range e.Record.GetErasure().GetEntries() {
		if erased.GetPartly() {
			r.trimmed[Seq(erased.GetSeq())] = true
		} else if !erased.GetRecord() {
			delete(r.trimmed, Seq(erased.GetSeq()))
			r.summary.Erased++
		}
	}
	if opening := e.Record.GetOpening(); opening != nil && e.Seq == 0 {
		r.key = opening.GetKey()
	}
	if restoration := e.Record.GetRestoration(); restoration != nil {
		r.restore(e.Seq, restoration)
	}
}

// checkCheckpoint is called once the tree has the size that the checkpoint states.
func (r *replay) checkCheckpoint() {
	last := r.next - 1
	checkpoint, err := OpenCheckpoint(r.signed, r.key)
	r.summary.Key = r.key
	r.summary.Checkpoint = checkpoint
	switch {
	case r.broken:
	case err != nil:
		r.find(last, DamageCheckpoint, err.Error())
	case r.tree.Root() == checkpoint.Root:
		r.summary.Trust = &Trust{
			Format: trustFormat, Key: r.key, Checkpoint: string(r.signed),
			RecordedAt: r.recordedAt, Edge: r.tree.Clone().peaks, Marks: r.marks,
		}
	case r.stated.Size == r.summary.From:
		r.fork(last)
	default:
		r.find(last, DamageCheckpoint, "the entries up to this one do not give the root that was signed: "+
			"this entry was altered, or the chain was rewritten")
	}
}

func (r *replay) finish() Summary {
	r.blameLink(false)
	size := r.tree.Size()
	signed := r.stated.Size
	switch {
	case size < signed && r.next < signed:
		r.find(r.next, DamageSequence, fmt.Sprintf("the chain ends after %d entries, but its checkpoint has %d", size, signed))
	case size > signed && signed > 0 && !r.UnsignedTail && !r.broken:
		r.find(signed, DamageCheckpoint, "the checkpoint does not cover the entries from this one on")
	}
	if r.history != nil {
		r.summary.Incomplete = r.rules.Standing.Incomplete()
		for _, seq := range r.history.unmet() {
			if !r.broken {
				r.find(seq, DamageIndex, "the list of erasures that came with the chain holds an entry that the chain does not")
			}
		}
	}
	r.judgeTrust()
	r.summary.Size = size
	r.summary.PartlyErased = uint64(len(r.trimmed))
	if r.summary.Findings > 0 {
		r.summary.Trust = nil
	}
	return r.summary
}
