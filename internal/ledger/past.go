package ledger

import (
	"context"
	"iter"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/index"
)

// Past is the ledger up to a size, and answers from the index. It is the
// [chain.History] of the entry that comes next. It belongs to one goroutine.
type Past struct {
	l    *Ledger
	span index.Span
	err  error
}

var _ chain.History = (*Past)(nil)

// Past returns the ledger as it is now.
func (l *Ledger) Past() *Past { return &Past{l: l, span: index.Span{To: l.Size()}} }

// Size returns the number of entries that p covers.
func (p *Past) Size() chain.Seq { return p.span.To }

// Err returns the first entry that could not be read. Answers since then may be wrong.
func (p *Past) Err() error { return p.err }

func (p *Past) entry(seq chain.Seq) *chain.Entry {
	e, err := p.l.Entry(seq)
	if err != nil && p.err == nil {
		p.err = err
	}
	return e
}

func (p *Past) last(term index.Term) (chain.Seq, bool) { return p.l.index.Last(term, p.span) }

// is reports whether the entry at seq has a term that is made from its own seq.
func (p *Past) is(t tag, seq chain.Seq) bool {
	_, ok := p.l.index.Last(number(t, seq), index.Span{From: seq, To: seq + 1})
	return ok
}

func (p *Past) each(term index.Term, reverse bool) iter.Seq[chain.Seq] {
	return p.l.index.Each(term, p.span, reverse)
}

// Revision implements [chain.History].
func (p *Past) Revision(stream string) uint64 {
	// What is being linked is left out: the sequencer would have known had it been this stream.
	term, span := p.l.terms.text(tagStream, stream), index.Span{To: min(p.span.To, p.l.Size())}
	for {
		seq, ok := p.l.index.Last(term, span)
		if !ok {
			return 0
		}
		e := p.entry(seq)
		if span.To = seq; e == nil {
			return 0
		} else if e.Fact.Stream == stream {
			return e.Fact.Revision
		}
	}
}

// IsFact implements [chain.History].
func (p *Past) IsFact(seq chain.Seq) bool {
	return seq < p.span.To && !p.is(tagRecord, seq)
}

// ErasedBy returns the erasure entry that lists an entry. It may be a later part of its erasure.
func (p *Past) ErasedBy(seq chain.Seq) (chain.Seq, bool) {
	return p.lastShredding(number(tagErases, seq), seq+1)
}

// lastShredding looks for a term that only erasures and expiries have, so it skips what came after the last of them.
func (p *Past) lastShredding(term index.Term, from chain.Seq) (chain.Seq, bool) {
	last := chain.Seq(p.l.lastShredding.Load())
	if last == 0 || last < from {
		return 0, false
	}
	return p.l.index.Last(term, index.Span{From: from, To: min(p.span.To, last+1)})
}

func (p *Past) retained(seqs iter.Seq[chain.Seq]) iter.Seq[chain.Seq] {
	return func(yield func(chain.Seq) bool) {
		for seq := range seqs {
			if _, erased := p.ErasedBy(seq); !erased && !yield(seq) {
				return
			}
		}
	}
}

// Erased implements [chain.History].
func (p *Past) Erased(seq chain.Seq) (erased, cascade bool) {
	by, erased := p.ErasedBy(seq)
	return erased, erased && p.is(tagCascades, by)
}

// ShreddedBy returns the erasure or expiry entry that lists a blob by reference.
func (p *Past) ShreddedBy(blob chain.BlobNumber) (chain.Seq, bool) { return p.shreddedSince(0, blob) }

func (p *Past) shreddedSince(from chain.Seq, blob chain.BlobNumber) (chain.Seq, bool) {
	return p.lastShredding(number(tagShredsBlob, blob), from)
}

// Shredded implements [chain.History].
func (p *Past) Shredded(blob chain.BlobNumber) bool {
	_, ok := p.ShreddedBy(blob)
	return ok
}

// Footprint implements [chain.History].
func (p *Past) Footprint(seq chain.Seq) (chain.Footprint, bool) {
	if seq < p.span.To {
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
		for _, term := range citingTerms(ref) {
			for seq := range p.each(term, true) {
				if (ref.Sharing != chain.Own || p.IsFact(seq)) && !yield(seq) {
					return
				}
			}
		}
	}
}

func citingTerms(ref chain.BlobRef) []index.Term {
	switch ref.Sharing {
	case chain.SharedName:
		return []index.Term{number(tagSubject, ref.Number), number(tagCites, ref.Number)}
	case chain.SharedContent:
		return []index.Term{number(tagCites, ref.Number)}
	default:
		return []index.Term{claimTerm(ref.Claim)}
	}
}

// About yields the facts, oldest first, that have any of the names as a subject.
func (p *Past) About(names ...chain.BlobNumber) iter.Seq[chain.Seq] {
	return p.l.Candidates(Selection{To: p.span.To, Subjects: append([]chain.BlobNumber{}, names...)})
}

// Derived yields the facts, oldest first, that derive from a fact or supersede it.
func (p *Past) Derived(from chain.Seq) iter.Seq[chain.Seq] {
	return p.l.index.Each(number(tagDerives, from), index.Span{From: from, To: p.span.To}, false)
}

// Erasures yields the seq of each erasure.
func (p *Past) Erasures(reverse bool) iter.Seq[chain.Seq] {
	return p.each(number(tagErasures, 0), reverse)
}

// Claimed returns the payload, view, projection or upload that has a claim,
// and the last entry that owns or uploaded it. The blob may have been shredded.
func (p *Past) Claimed(claim chain.Claim) (chain.BlobRef, *chain.Entry, bool) {
	for seq := range p.each(claimTerm(claim), true) {
		e := p.entry(seq)
		if e == nil {
			break
		}
		for ref := range e.Blobs() {
			if ref.Claim == claim {
				return ref, e, true
			}
		}
	}
	return chain.BlobRef{}, nil, false
}

// Records yields the records of one kind from a seq on, as EntriesAt does.
func (l *Ledger) Records(ctx context.Context, kind chain.Kind, from chain.Seq) iter.Seq2[*chain.Entry, error] {
	return l.EntriesAt(ctx, l.index.Each(l.terms.text(tagKind, string(kind)), index.Span{From: from, To: l.Size()}, false))
}

// CompletionOf returns the seq of the entry that completes an erasure.
func (l *Ledger) CompletionOf(erasure chain.Seq) (chain.Seq, bool) {
	return l.Past().last(number(tagCompletes, erasure))
}

// Count returns how many facts were recorded, and how many were erased, by the entries in a span.
func (l *Ledger) Count(from, to chain.Seq) (facts, erased uint64) {
	span := index.Span{From: from, To: to}
	return uint64(to-from) - l.index.Count(number(tagRecords, 0), span), l.index.Count(number(tagErasedFacts, 0), span)
}
