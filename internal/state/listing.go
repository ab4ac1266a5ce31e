package state

import (
	"context"
	"iter"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/committed"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/index"
	"github.com/lacuna-ledger/lacuna/internal/terms"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// maxListings keeps the cache of listings under 12 MiB.
const maxListings = 256

// A listing is an erasure entry in a form that all subscribers share, and that is quick to search.
type listing struct {
	// entry lists nothing but what was withheld and named.
	entry *committed.Stored
	// facts ascend, and cascadeFrom has the fact through which each was reached.
	facts, cascadeFrom []chain.Seq
	// partly has those of the facts that keep their remainder.
	partly map[chain.Seq]*entryv1.Erased
}

func (s *State) readListing(seq chain.Seq) (*listing, error) {
	e, err := s.Stored(seq)
	if err != nil {
		return nil, err
	}
	list := &listing{entry: e, partly: map[chain.Seq]*entryv1.Erased{}}
	erasure := e.Record.GetErasure()
	for _, erased := range erasure.GetEntries() {
		if erased.GetPartly() {
			list.partly[chain.Seq(erased.GetSeq())] = erased
		}
		if !erased.GetRecord() {
			list.facts = append(list.facts, chain.Seq(erased.GetSeq()))
			list.cascadeFrom = append(list.cascadeFrom, chain.Seq(erased.GetCascadeFrom()))
		}
	}
	erasure.Entries, erasure.Uncited, erasure.Surviving, erasure.Owed = nil, nil, nil, nil
	return list, nil
}

// erased returns what the entry lists for one of its facts. before is the ledger up to it.
func (l *listing) erased(fact *chain.Entry, before *Past) *entryv1.Erased {
	if erased, ok := l.partly[fact.Seq]; ok {
		return erased
	}
	i, _ := slices.BinarySearch(l.facts, fact.Seq)
	erased := &entryv1.Erased{Seq: uint64(fact.Seq), CascadeFrom: uint64(l.cascadeFrom[i])}
	footprint := fact.Footprint()
	for _, id := range footprint.Taken(nil, before.Shredded) {
		erased.Blobs = append(erased.Blobs, id.Proto())
	}
	return erased
}

// ErasuresFor yields the erasure entries in a span that may bear on a selection.
// If it has fewer facts than there are such entries, it finds them from the facts.
func (s *State) ErasuresFor(ctx context.Context, sel *Selection, in index.Span) (iter.Seq[chain.Seq], error) {
	all := s.index.Each(s.terms.Kind(chain.KindErasure), in, false)
	count := int(s.index.Count(s.terms.Kind(chain.KindErasure), in))
	if !sel.indexed() || count < 2 {
		return all, nil
	}
	before := s.RecordedIn(sel.Recorded, index.Span{To: in.To})
	rarest := s.rarest(sel, before)
	if s.count(rarest, before) >= count {
		return all, nil
	}
	var erasures []chain.Seq
	note := func(by chain.Seq, ok bool) {
		if ok && by >= in.From && by < in.To {
			erasures = append(erasures, by)
		}
	}
	past := s.Past()
	for e, err := range s.EntriesAt(ctx, s.index.EachOf(rarest, before, false)) {
		if _, damaged := fault.DamagedSeq(err); damaged {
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

// ErasureFor returns an erasure entry, cut down to what a selection covers, or nil if that is nothing.
func (s *State) ErasureFor(ctx context.Context, sel *Selection, seq chain.Seq) (*committed.Stored, error) {
	if sel.EveryFact() {
		return s.erasureOfFacts(seq)
	}
	list, err := s.listings.Get(seq, func() (*listing, error) { return s.readListing(seq) })
	if err != nil {
		return nil, err
	}
	whole := list.entry.Record.GetErasure()
	covered := &entryv1.Erasure{
		First: whole.GetFirst(), Remaining: whole.GetRemaining(), Target: whole.GetTarget(), Cascade: whole.GetCascade(),
		Policy: whole.GetPolicy(), DecidedBy: whole.GetDecidedBy(), Withheld: whole.GetWithheld(), RestOf: whole.GetRestOf(), Approval: whole.GetApproval(),
	}
	before := s.RecordedIn(sel.Recorded, index.Span{To: seq})
	for fact, err := range s.matching(ctx, sel, before, index.SeekIn(list.facts)) {
		if err != nil {
			return nil, err
		}
		covered.Entries = append(covered.Entries, list.erased(fact, s.PastAt(seq)))
	}
	for _, blob := range whole.GetNamed() {
		citing := s.index.Seeker(terms.Citing(chain.RefFromProto(blob)), seq)
		for _, err := range s.matching(ctx, sel, before, citing) {
			if err != nil {
				return nil, err
			}
			covered.Named = append(covered.Named, blob)
			break
		}
	}
	if len(covered.GetEntries())+len(covered.GetNamed()) == 0 {
		return nil, nil
	}
	cut := *list.entry
	cut.Record = &entryv1.Record{Reason: cut.Record.GetReason(), Repeats: cut.Record.GetRepeats(), Kind: &entryv1.Record_Erasure{Erasure: covered}}
	return &cut, nil
}

// erasureOfFacts is ErasureFor for a selection of every fact.
func (s *State) erasureOfFacts(seq chain.Seq) (*committed.Stored, error) {
	e, err := s.Stored(seq)
	if err != nil {
		return nil, err
	}
	erasure := e.Record.GetErasure()
	erasure.Entries = slices.DeleteFunc(erasure.Entries, (*entryv1.Erased).GetRecord)
	erasure.Named = slices.DeleteFunc(erasure.Named, func(blob *entryv1.BlobRef) bool { return !s.Past().IsCited(chain.RefFromProto(blob)) })
	erasure.Uncited, erasure.Surviving, erasure.Owed, erasure.Person = nil, nil, nil, nil
	if len(erasure.GetEntries())+len(erasure.GetNamed()) == 0 {
		return nil, nil
	}
	return e, nil
}

// matching yields the selected facts in a span that are among a set of seqs.
// One that is damaged is taken at the index's word, and has only its seq.
func (s *State) matching(ctx context.Context, sel *Selection, in index.Span, among index.Seeker) iter.Seq2[*chain.Entry, error] {
	inSpan := func(from chain.Seq) (chain.Seq, bool) { return max(from, in.From), max(from, in.From) < in.To }
	seekers := []index.Seeker{inSpan, among}
	for _, anyOf := range s.conditions(sel) {
		seekers = append(seekers, s.index.Seeker(anyOf, in.To))
	}
	return func(yield func(*chain.Entry, error) bool) {
		for e, err := range s.EntriesAt(ctx, index.Intersect(seekers)) {
			if seq, damaged := fault.DamagedSeq(err); damaged {
				e, err = &chain.Entry{Seq: seq}, nil
			} else if err == nil && !sel.matches(e) {
				continue
			}
			if !yield(e, err) {
				return
			}
		}
	}
}
