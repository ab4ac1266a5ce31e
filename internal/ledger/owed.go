package ledger

import (
	"context"
	"iter"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/index"
	"github.com/lacuna-ledger/lacuna/internal/keytable"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// maxListings keeps the cache of listings under 12 MiB.
const maxListings = 256

// A listing is an erasure entry in a form that all subscribers share, and that is quick to search.
type listing struct {
	// entry lists nothing but what was withheld and named.
	entry *Stored
	// facts ascend, and cascadeFrom has the fact through which each was reached.
	facts, cascadeFrom []chain.Seq
}

func (l *Ledger) listing(seq chain.Seq) (*listing, error) {
	key := keytable.Numbers(uint64(seq), 0)
	known, ok, generation := l.listings.get(key)
	if ok {
		return known, nil
	}
	e, err := l.Stored(seq)
	if err != nil {
		return nil, err
	}
	list := &listing{entry: e}
	erasure := e.Record.GetErasure()
	for _, erased := range erasure.GetEntries() {
		if !erased.GetRecord() {
			list.facts = append(list.facts, chain.Seq(erased.GetSeq()))
			list.cascadeFrom = append(list.cascadeFrom, chain.Seq(erased.GetCascadeFrom()))
		}
	}
	erasure.Entries, erasure.Uncited, erasure.Surviving = nil, nil, nil
	l.listings.put(key, list, generation)
	return list, nil
}

func (l *Ledger) erasureTerm() index.Term { return l.terms.text(tagKind, string(chain.KindErasure)) }

func (l *Ledger) isErasure(seq chain.Seq) bool {
	return l.index.Count(l.erasureTerm(), index.Span{From: seq, To: seq + 1}) > 0
}

// erasuresFor yields the erasure entries in a span that may bear on a selection.
// If it has fewer facts than there are such entries, it finds them from the facts.
func (l *Ledger) erasuresFor(ctx context.Context, s *Selection, in index.Span) (iter.Seq[chain.Seq], error) {
	all := l.index.Each(l.erasureTerm(), in, false)
	count := int(l.index.Count(l.erasureTerm(), in))
	if s.everyFact() || count < 2 {
		return all, nil
	}
	before := index.Span{To: in.To}
	terms := l.rarest(s, before)
	if l.count(terms, before) >= count {
		return all, nil
	}
	var erasures []chain.Seq
	note := func(by chain.Seq, ok bool) {
		if ok && by >= in.From && by < in.To {
			erasures = append(erasures, by)
		}
	}
	past := l.Past()
	for e, err := range l.EntriesAt(ctx, l.index.EachOf(terms, before, false)) {
		if _, damaged := DamagedSeq(err); damaged {
			return all, nil
		}
		if err != nil {
			return nil, err
		}
		note(past.ErasedBy(e.Seq))
		for ref := range e.Blobs() {
			note(past.ShreddedBy(ref.Number))
		}
	}
	slices.Sort(erasures)
	return slices.Values(slices.Compact(erasures)), nil
}

// owedErasure returns an erasure entry, cut down to what a selection covers, or nil if that is nothing.
func (l *Ledger) owedErasure(ctx context.Context, s *Selection, seq chain.Seq) (*Stored, error) {
	if s.everyFact() {
		return l.erasureOfFacts(seq)
	}
	list, err := l.listing(seq)
	if err != nil {
		return nil, err
	}
	whole := list.entry.Record.GetErasure()
	owed := &entryv1.Erasure{
		First: whole.GetFirst(), Remaining: whole.GetRemaining(), Target: whole.GetTarget(), Cascade: whole.GetCascade(),
		Policy: whole.GetPolicy(), DecidedBy: whole.GetDecidedBy(), Withheld: whole.GetWithheld(),
	}
	for fact, err := range l.matching(ctx, s, seq, index.SeekIn(list.facts)) {
		if err != nil {
			return nil, err
		}
		i, _ := slices.BinarySearch(list.facts, fact.Seq)
		erased := &entryv1.Erased{Seq: uint64(fact.Seq), CascadeFrom: uint64(list.cascadeFrom[i])}
		for _, id := range fact.OwnBlobs() {
			erased.Blobs = append(erased.Blobs, id.Proto())
		}
		owed.Entries = append(owed.Entries, erased)
	}
	for _, blob := range whole.GetNamed() {
		citing := l.index.Seeker(citingTerms(chain.RefFromProto(blob)), seq)
		for _, err := range l.matching(ctx, s, seq, citing) {
			if err != nil {
				return nil, err
			}
			owed.Named = append(owed.Named, blob)
			break
		}
	}
	if len(owed.GetEntries())+len(owed.GetNamed()) == 0 {
		return nil, nil
	}
	cut := *list.entry
	cut.Record = &entryv1.Record{Reason: cut.Record.GetReason(), Repeats: cut.Record.GetRepeats(), Kind: &entryv1.Record_Erasure{Erasure: owed}}
	return &cut, nil
}

// erasureOfFacts is owedErasure for a selection of every fact.
func (l *Ledger) erasureOfFacts(seq chain.Seq) (*Stored, error) {
	e, err := l.Stored(seq)
	if err != nil {
		return nil, err
	}
	erasure := e.Record.GetErasure()
	erasure.Entries = slices.DeleteFunc(erasure.Entries, (*entryv1.Erased).GetRecord)
	erasure.Named = slices.DeleteFunc(erasure.Named, func(blob *entryv1.BlobRef) bool {
		for range l.Past().Citing(chain.RefFromProto(blob)) {
			return false
		}
		return true
	})
	erasure.Uncited, erasure.Surviving = nil, nil
	if len(erasure.GetEntries())+len(erasure.GetNamed()) == 0 {
		return nil, nil
	}
	return e, nil
}

// matching yields the selected facts before a size that are among a set of seqs.
// One that is damaged is taken at the index's word, and has only its seq.
func (l *Ledger) matching(ctx context.Context, s *Selection, size chain.Seq, among index.Seeker) iter.Seq2[*chain.Entry, error] {
	seekers := []index.Seeker{among}
	for _, terms := range l.conditions(s) {
		seekers = append(seekers, l.index.Seeker(terms, size))
	}
	return func(yield func(*chain.Entry, error) bool) {
		for e, err := range l.EntriesAt(ctx, index.Intersect(seekers)) {
			if seq, damaged := DamagedSeq(err); damaged {
				e, err = &chain.Entry{Seq: seq}, nil
			} else if err == nil && !s.matches(e) {
				continue
			}
			if !yield(e, err) {
				return
			}
		}
	}
}
