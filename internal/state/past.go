package state

import (
	"cmp"
	"iter"
	"strings"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/committed"
	"github.com/lacuna-ledger/lacuna/internal/index"
	"github.com/lacuna-ledger/lacuna/internal/terms"
)

// Past is the ledger up to a size, and answers from the index. It is the
// [chain.History] of the entry that comes next. It belongs to one goroutine.
type Past struct {
	s    *State
	size chain.Seq
	err  error
	// lastOfType remembers the answers of that method.
	lastOfType map[streamAndType]*chain.Times
}

// Past returns the entries that are committed so far. Later ones do not change its answers.
func (s *State) Past() *Past { return &Past{s: s, size: s.Size()} }

// PastAt returns the ledger as it was at a size, or as it is now if that is smaller.
func (s *State) PastAt(size chain.Seq) *Past { return &Past{s: s, size: min(size, s.Size())} }

// Size returns the number of entries that p covers.
func (p *Past) Size() chain.Seq { return p.size }

// Err returns the first entry that could not be read. Answers since then may be wrong.
func (p *Past) Err() error { return p.err }

// entry returns nil, and sets Err, if the entry cannot be read.
func (p *Past) entry(seq chain.Seq) *committed.Stored {
	e, err := p.s.Stored(seq)
	p.err = cmp.Or(p.err, err)
	return e
}

func (p *Past) last(term index.Term) (chain.Seq, bool) {
	return p.s.index.Last(term, index.Span{To: p.size})
}

func (p *Past) each(term index.Term, reverse bool) iter.Seq[chain.Seq] {
	return p.s.index.Each(term, index.Span{To: p.size}, reverse)
}

// has reports whether the entry at seq has a term.
func (p *Past) has(seq chain.Seq, term index.Term) bool {
	_, ok := p.s.index.Last(term, index.Span{From: seq, To: seq + 1})
	return ok
}

// HasSince reports whether any entry from a seq on has a term.
func (p *Past) HasSince(from chain.Seq, term index.Term) bool {
	_, ok := p.s.index.Last(term, index.Span{From: from, To: p.size})
	return ok
}

// lastMatching returns the last entry that has a term and matches, or nil.
func (p *Past) lastMatching(term index.Term, matches func(*chain.Entry) bool) *committed.Stored {
	for before := p.size; ; {
		seq, ok := p.s.index.Last(term, index.Span{To: before})
		if !ok {
			return nil
		}
		if e := p.entry(seq); e == nil || matches(&e.Entry) {
			return e
		}
		before = seq
	}
}

// WithID returns the fact that has an id, or nil.
func (p *Past) WithID(id string) *committed.Stored {
	return p.lastMatching(p.s.terms.ID(id), func(e *chain.Entry) bool { return e.Fact.ID == id })
}

// Revision implements [chain.History].
func (p *Past) Revision(stream chain.StreamID) uint64 {
	last := p.lastMatching(p.s.terms.Stream(stream), func(e *chain.Entry) bool { return e.Fact.StreamID() == stream })
	if last == nil {
		return 0
	}
	return last.Fact.Revision
}

type streamAndType struct {
	stream   chain.StreamID
	factType string
}

// maxLastOfType bounds what a Past remembers, at a few MiB.
const maxLastOfType = 1 << 15

// LastOfType implements [chain.History].
func (p *Past) LastOfType(stream chain.StreamID, factType string) (chain.Times, bool) {
	key := streamAndType{stream, factType}
	times, known := p.lastOfType[key]
	if !known {
		if p.lastOfType == nil || len(p.lastOfType) == maxLastOfType {
			p.lastOfType = map[streamAndType]*chain.Times{}
		}
		times = p.findLastOfType(stream, factType)
		key.stream.Text = strings.Clone(stream.Text)
		p.lastOfType[key] = times
	}
	if times == nil {
		return chain.Times{}, false
	}
	return *times, true
}

func (p *Past) findLastOfType(stream chain.StreamID, factType string) *chain.Times {
	ofType := p.s.terms.Type(factType)
	for seq := range p.each(p.s.terms.Stream(stream), true) {
		if !p.has(seq, ofType) {
			continue
		}
		e := p.entry(seq)
		if e == nil {
			return nil
		}
		if e.Fact.StreamID() == stream && e.Fact.Type == factType {
			return new(e.Times())
		}
	}
	return nil
}

// Claimed returns the payload, remainder, view, projection or upload that has a claim,
// and the last entry that owns or uploaded it. The blob may have been shredded.
func (p *Past) Claimed(claim chain.Claim) (claimed chain.BlobRef, _ *chain.Entry, _ bool) {
	owner := p.lastMatching(terms.Claim(claim), func(e *chain.Entry) bool {
		if e.Fact.Payload.Claim == claim {
			claimed = e.Fact.Payload
		}
		for ref := range e.Blobs() {
			if ref.Claim == claim {
				claimed = ref
			}
		}
		return !claimed.IsZero()
	})
	if owner == nil {
		return claimed, nil, false
	}
	return claimed, &owner.Entry, true
}

// IsFact implements [chain.History].
func (p *Past) IsFact(seq chain.Seq) bool {
	return seq < p.size && !p.has(seq, terms.Of(terms.Record, seq))
}

// Is reports whether the entry at seq is a record of a kind.
func (p *Past) Is(kind chain.Kind, seq chain.Seq) bool { return p.has(seq, p.s.terms.Kind(kind)) }

// Superseded reports whether a fact has a correction.
func (p *Past) Superseded(seq chain.Seq) bool {
	return p.HasSince(seq, terms.Of(terms.Supersedes, seq))
}

// CorrectionOf returns the last fact that supersedes a fact.
func (p *Past) CorrectionOf(seq chain.Seq) (chain.Seq, bool) {
	return p.last(terms.Of(terms.Supersedes, seq))
}

// lastShredding looks from a seq on for a term that only erasures and expiries have.
func (p *Past) lastShredding(term index.Term, from chain.Seq) (chain.Seq, bool) {
	if !p.s.ShreddedSince(from) {
		return 0, false
	}
	return p.s.index.Last(term, index.Span{From: from, To: min(p.size, chain.Seq(p.s.lastShredding.Load())+1)})
}

// ErasedBy returns the erasure entry that takes the whole of an entry. It may be a later part of its erasure.
func (p *Past) ErasedBy(seq chain.Seq) (chain.Seq, bool) {
	return p.lastShredding(terms.Of(terms.Erases, seq), seq+1)
}

// IsErased reports whether an erasure has taken the whole of an entry.
func (p *Past) IsErased(seq chain.Seq) bool {
	_, erased := p.ErasedBy(seq)
	return erased
}

// Erased implements [chain.History].
func (p *Past) Erased(seq chain.Seq) (erased, cascade bool) {
	by, erased := p.ErasedBy(seq)
	return erased, erased && p.has(by, terms.Of(terms.Cascades, by))
}

// Retained yields those of seqs that are not erased, or only partly.
func (p *Past) Retained(seqs iter.Seq[chain.Seq]) iter.Seq[chain.Seq] {
	return func(yield func(chain.Seq) bool) {
		for seq := range seqs {
			if !p.IsErased(seq) && !yield(seq) {
				return
			}
		}
	}
}

// ShreddedBy returns the erasure or expiry entry that lists a blob by reference, or with a fact that it erases partly.
func (p *Past) ShreddedBy(blob chain.BlobNumber) (chain.Seq, bool) {
	return p.lastShredding(terms.Of(terms.ShredsBlob, blob), 0)
}

// Shredded implements [chain.History].
func (p *Past) Shredded(blob chain.BlobNumber) bool { return p.ShreddedFrom(0, blob) }

// ShreddedFrom is Shredded for a blob that is known to have been alive when the ledger had a size.
func (p *Past) ShreddedFrom(size chain.Seq, blob chain.BlobNumber) bool {
	_, ok := p.lastShredding(terms.Of(terms.ShredsBlob, blob), size)
	return ok
}

// Footprint implements [chain.History].
func (p *Past) Footprint(seq chain.Seq) (chain.Footprint, bool) {
	if seq < p.size {
		if e := p.entry(seq); e != nil {
			return e.Footprint(), true
		}
	}
	return chain.Footprint{}, false
}

// Citing implements [chain.History]. The newest facts come first, but a name's
// facts as a subject all come before those as an actor.
func (p *Past) Citing(ref chain.BlobRef) iter.Seq[chain.Seq] {
	return func(yield func(chain.Seq) bool) {
		for _, term := range terms.Citing(ref) {
			for seq := range p.each(term, true) {
				isUpload := ref.Sharing == chain.Own && !p.IsFact(seq)
				if !isUpload && !yield(seq) {
					return
				}
			}
		}
	}
}

// IsCited reports whether any fact, erased or not, cites a blob.
func (p *Past) IsCited(ref chain.BlobRef) bool {
	for range p.Citing(ref) {
		return true
	}
	return false
}

// WaitsUntil returns when the last upload of a blob expires, unless a fact has cited it.
func (p *Past) WaitsUntil(ref chain.BlobRef) (until time.Time, waits bool) {
	if p.IsCited(ref) {
		return until, false
	}
	_, last, ok := p.Claimed(ref.Claim)
	if !ok || last.Record.GetUpload() == nil {
		return until, false
	}
	return last.Record.GetUpload().GetExpiresAt().AsTime(), true
}

// Waiting returns the blob that e uploads, if no fact has cited it and it is not shredded.
func (p *Past) Waiting(e *chain.Entry) (chain.BlobRef, bool) {
	ref := chain.RefFromProto(e.Record.GetUpload().GetBlob())
	return ref, !ref.IsZero() && !p.Shredded(ref.Number) && !p.IsCited(ref)
}

// Expired reports whether a blob is an upload that no fact cited in time.
func (p *Past) Expired(ref chain.BlobRef) bool {
	until, waits := p.WaitsUntil(ref)
	return waits && !p.s.Clock().Before(until)
}

// About yields the facts, oldest first, that have any of the names as a subject.
func (p *Past) About(names ...chain.BlobNumber) iter.Seq[chain.Seq] {
	return p.s.Candidates(Selection{To: p.size, Subjects: append([]chain.BlobNumber{}, names...)})
}

// LastAbout returns the newest fact that has a name as a subject.
func (p *Past) LastAbout(name chain.BlobNumber) (chain.Seq, bool) {
	return p.last(terms.Of(terms.Subject, name))
}

// Derived yields the facts, oldest first, that derive from a fact or supersede it.
func (p *Past) Derived(from chain.Seq) iter.Seq[chain.Seq] {
	return p.s.index.Each(terms.Of(terms.Derives, from), index.Span{From: from, To: p.size}, false)
}

// DecisionOn returns the record that approves or rejects a request.
func (p *Past) DecisionOn(request chain.Seq) (chain.Seq, bool) {
	return p.last(terms.Of(terms.Decides, request))
}

// Erasures yields the seq of each erasure.
func (p *Past) Erasures(reverse bool) iter.Seq[chain.Seq] { return p.each(terms.Erasures, reverse) }

// OfKind yields the seq of each record of a kind.
func (p *Past) OfKind(kind chain.Kind, reverse bool) iter.Seq[chain.Seq] {
	return p.each(p.s.terms.Kind(kind), reverse)
}
