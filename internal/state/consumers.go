package state

import (
	"context"
	"iter"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/index"
	"github.com/lacuna-ledger/lacuna/internal/names"
	"github.com/lacuna-ledger/lacuna/internal/terms"
)

// ConsumersOfSpelling returns the consumers that cite a subject in any form of a name's spelling, oldest first.
func (s *State) ConsumersOfSpelling(name string) (consumers []chain.Seq) {
	if !s.standing.ConsumersCiteAnyName() {
		return nil
	}
	for _, number := range s.blobs.Namesakes(name) {
		citing := s.standing.ConsumersCiting(number)
		if len(citing) == 0 {
			continue
		}
		// One that does not open differs at most in letter case, and a fact too many is better than one too few.
		_, text, err := s.blobs.OpenName(number)
		if err != nil || names.Spelling(text) == names.Spelling(name) {
			consumers = append(consumers, citing...)
		}
	}
	slices.Sort(consumers)
	return slices.Compact(consumers)
}

// Confirmations yields the confirmations that list an erasure, oldest first.
func (p *Past) Confirmations(erasure chain.Seq) iter.Seq[chain.Seq] {
	return p.each(terms.Of(terms.Confirms, erasure), false)
}

// ErasuresFrom yields the seq of each erasure from a seq on.
func (p *Past) ErasuresFrom(from chain.Seq) iter.Seq[chain.Seq] {
	return p.s.index.Each(terms.Erasures, index.Span{From: from, To: p.size}, false)
}

// Settled is Past, but first waits for an erasure that is being applied, whose names the lookups may have lost already.
func (s *State) Settled() *Past {
	if last := chain.Seq(s.lastShredding.Load()); last != 0 {
		<-s.Grown(last)
	}
	return s.Past()
}

// CountMatching returns how many facts a selection has, or may have if they are damaged.
// It reads no entry unless there is a period of valid time.
func (s *State) CountMatching(ctx context.Context, sel Selection) (count uint64, _ error) {
	span := s.RecordedIn(sel.Recorded, index.Span{From: sel.From, To: sel.To})
	if span.From >= span.To {
		return 0, nil
	}
	if !sel.Valid.endless() {
		for _, err := range s.Scan(ctx, sel) {
			if _, damaged := fault.DamagedSeq(err); err != nil && !damaged {
				return 0, err
			}
			count++
		}
		return count, nil
	}
	if !sel.indexed() {
		count, _ = s.Count(span.From, span.To)
		return count, nil
	}
	seekers := []index.Seeker{func(from chain.Seq) (chain.Seq, bool) { return max(from, span.From), max(from, span.From) < span.To }}
	for _, anyOf := range s.conditions(&sel) {
		seekers = append(seekers, s.index.Seeker(anyOf, span.To))
	}
	for range index.Intersect(seekers) {
		count++
	}
	return count, nil
}
