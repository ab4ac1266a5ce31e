package restore

import (
	"fmt"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/erasure"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// narrow makes whole list what the entries of an erasure take from this ledger, and leave owed in it.
func (p *repeater) narrow(whole *entryv1.Erasure, entries []listed) (matters bool, _ error) {
	whole.Remaining = 0
	whole.Entries, whole.Uncited, whole.Named = nil, nil, nil
	whole.Surviving, whole.Withheld, whole.Owed = nil, nil, nil
	var uncited, named []*entryv1.BlobRef
	for _, e := range entries {
		original := e.Record.GetErasure()
		for _, erased := range original.GetEntries() {
			if chain.Seq(erased.GetSeq()) >= p.list.common {
				named = append(named, p.earlierBlobs(erased)...)
			} else if left := p.narrowErased(erased); left != nil {
				whole.Entries = append(whole.Entries, left)
			}
		}
		uncited = append(uncited, original.GetUncited()...)
		named = append(named, original.GetNamed()...)
		p.narrowKept(whole, original)
	}
	if len(whole.GetOwed()) == 0 && len(entries[0].Record.GetErasure().GetOwed()) > 0 {
		whole.Withheld = nil // none of those facts is here
	}
	whole.RestOf = p.here(whole.GetRestOf())
	whole.Person = slices.DeleteFunc(whole.Person, func(name uint64) bool {
		return len(whole.GetOwed()) == 0 || !p.hasName(chain.BlobNumber(name))
	})
	remains, err := erasure.RemainsOf(p.state, whole)
	if err != nil {
		return false, err
	}
	whole.Named = p.known(named)
	for _, ref := range p.known(uncited) {
		// An era that was restored from an earlier snapshot did not know of every fact here.
		if remains.Keeper(chain.RefFromProto(ref)) != 0 {
			whole.Named = append(whole.Named, ref)
		} else {
			whole.Uncited = append(whole.Uncited, ref)
		}
	}
	p.omitNameless(entries[0], whole.Named, remains)
	return len(whole.Entries)+len(whole.Uncited)+len(whole.Named)+len(whole.Owed) > 0, remains.Past.Err()
}

// omitNameless says so if an erasure takes a name from facts that its era did not know. No lookup by that name finds them now.
func (p *repeater) omitNameless(e listed, named []*entryv1.BlobRef, remains erasure.Remains) {
	var nameless []chain.Seq
	for _, blob := range named {
		if ref := chain.RefFromProto(blob); ref.Sharing == chain.SharedName || ref.Sharing == chain.SharedStream {
			nameless = slices.AppendSeq(nameless, remains.Citing(ref))
		}
	}
	nameless = slices.DeleteFunc(nameless, func(seq chain.Seq) bool { return seq < p.list.common })
	slices.Sort(nameless)
	nameless = slices.Compact(nameless)
	if len(nameless) > 0 {
		const shown = 100
		p.omit(e, fmt.Sprintf("did not know of %d of the restored facts, which STAY without the name of a person or stream that it took; "+
			"erase them with --fact if they are due: %v", len(nameless), nameless[:min(len(nameless), shown)]))
	}
}

// narrowErased returns what is left to take of a restored entry, or nil. Another era may have taken other parts of it.
func (p *repeater) narrowErased(erased *entryv1.Erased) *entryv1.Erased {
	seq := chain.Seq(erased.GetSeq())
	if p.past.IsErased(seq) {
		return nil
	}
	footprint, ok := p.past.Footprint(seq)
	if !ok || len(footprint.Parts) == 0 {
		return erased
	}
	var parts []chain.BlobNumber
	if erased.GetPartly() {
		for _, id := range erased.GetBlobs() {
			if number := chain.BlobNumber(id.GetNumber()); footprint.IsPart(number) && !p.past.Shredded(number) {
				parts = append(parts, number)
			}
		}
		if len(parts) == 0 {
			return nil
		}
	}
	left := &entryv1.Erased{Seq: erased.GetSeq(), CascadeFrom: erased.GetCascadeFrom(), Partly: erased.GetPartly()}
	for _, id := range footprint.Taken(parts, p.past.Shredded) {
		left.Blobs = append(left.Blobs, id.Proto())
	}
	return left
}

// narrowKept adds to whole what one entry of an erasure says has stayed, as far as this ledger has it.
func (p *repeater) narrowKept(whole, original *entryv1.Erasure) {
	for _, number := range original.GetSurviving() {
		if p.target.Blobs().HasSecret(chain.BlobNumber(number)) {
			whole.Surviving = append(whole.Surviving, number)
		}
	}
	for _, withheld := range original.GetWithheld() {
		if by := p.here(withheld.GetBy()); by != 0 {
			whole.Withheld = append(whole.Withheld, &entryv1.Withheld{By: by, Facts: withheld.GetFacts()})
		}
	}
	for _, owed := range original.GetOwed() {
		if p.isStillThere(owed) {
			whole.Owed = append(whole.Owed, owed)
		}
	}
}

// isStillThere reports whether this ledger has anything of what is owed.
func (p *repeater) isStillThere(owed *entryv1.Owed) bool {
	if owed.GetBlob() != nil {
		return p.isKnown(chain.RefFromProto(owed.GetBlob()))
	}
	seq := chain.Seq(owed.GetSeq())
	if seq >= p.list.common || p.past.IsErased(seq) {
		return false
	}
	isRetained := func(part uint64) bool { return !p.past.Shredded(chain.BlobNumber(part)) }
	return len(owed.GetParts()) == 0 || slices.ContainsFunc(owed.GetParts(), isRetained)
}

// hasName reports whether any entry here cites a person's name, be it shredded or not.
func (p *repeater) hasName(number chain.BlobNumber) bool {
	return p.isCited(chain.BlobRef{BlobID: chain.BlobID{Number: number}, Sharing: chain.SharedName})
}

// earlierBlobs returns the blobs of a lost entry that a restored record cites: an
// upload from before the snapshot, or the reason of a record that was repeated.
func (p *repeater) earlierBlobs(erased *entryv1.Erased) (refs []*entryv1.BlobRef) {
	for _, id := range erased.GetBlobs() {
		if ref, ok := p.blobs.gone[chain.BlobNumber(id.GetNumber())]; ok {
			refs = append(refs, ref.Proto())
		}
	}
	return refs
}

// known leaves the blobs that the restored entries cite, and that are not ordered shredded yet.
func (p *repeater) known(refs []*entryv1.BlobRef) []*entryv1.BlobRef {
	return slices.DeleteFunc(refs, func(r *entryv1.BlobRef) bool { return !p.isKnown(chain.RefFromProto(r)) })
}

func (p *repeater) isKnown(ref chain.BlobRef) bool {
	return p.isCited(ref) && !p.past.Shredded(ref.Number)
}

func (p *repeater) isCited(ref chain.BlobRef) bool {
	_, gone := p.blobs.gone[ref.Number]
	return gone || p.target.Blobs().HasSecret(ref.Number) || p.firsts.Before(ref, p.Head.Size)
}

// narrowExpiry leaves the uploads whose secrets did not come back. The others
// expire here in their own time. One that a fact cites here cannot expire, so
// then the record becomes an erasure that names them.
func (p *repeater) narrowExpiry(record *entryv1.Record) bool {
	gone := slices.DeleteFunc(p.known(record.GetExpiry().GetBlobs()), func(ref *entryv1.BlobRef) bool {
		return p.target.Blobs().HasSecret(chain.BlobNumber(ref.GetNumber()))
	})
	record.GetExpiry().Blobs = gone
	if chain.Seq(record.GetExpiry().GetDuplicateOf()) >= p.list.common {
		record.GetExpiry().DuplicateOf = 0
	}
	for _, ref := range gone {
		if p.past.IsCited(chain.RefFromProto(ref)) {
			record.Kind = &entryv1.Record_Erasure{Erasure: &entryv1.Erasure{
				Target: entryv1.Target_TARGET_BLOB, DecidedBy: chain.Daemon.Proto(), Named: gone,
			}}
			return true
		}
	}
	return len(gone) > 0
}
