package state

import (
	"context"
	"fmt"
	"iter"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/index"
	"github.com/lacuna-ledger/lacuna/internal/terms"
)

// Records yields the records of one kind from a seq on, as EntriesAt does.
func (s *State) Records(ctx context.Context, kind chain.Kind, from chain.Seq) iter.Seq2[*chain.Entry, error] {
	return s.RecordsOf(ctx, []chain.Kind{kind}, from, s.Size())
}

// RecordsOf yields the records of several kinds between two seqs, in order, as EntriesAt does.
func (s *State) RecordsOf(ctx context.Context, kinds []chain.Kind, from, to chain.Seq) iter.Seq2[*chain.Entry, error] {
	var wanted []index.Term
	for _, kind := range kinds {
		wanted = append(wanted, s.terms.Kind(kind))
	}
	return s.EntriesAt(ctx, s.index.EachOf(wanted, index.Span{From: from, To: to}, false))
}

// FirstPart returns the entry by which an erasure or an expiry is known.
func (s *State) FirstPart(seq chain.Seq) (*chain.Entry, error) {
	first, err := s.Entry(seq)
	if err == nil && (!first.IsShredding() || first.ErasureSeq() != seq) {
		return nil, fmt.Errorf("erasure %d: %w; that entry begins no erasure", seq, fault.ErrNotFound)
	}
	return first, err
}

// Parts yields the entries of an erasure, or the one entry of an expiry, as EntriesAt does.
func (s *State) Parts(ctx context.Context, seq chain.Seq) iter.Seq2[*chain.Entry, error] {
	first, err := s.FirstPart(seq)
	if err != nil {
		return func(yield func(*chain.Entry, error) bool) { yield(nil, err) }
	}
	return s.Entries(ctx, seq, seq+1+chain.Seq(first.Record.GetErasure().GetRemaining()))
}

// CompletionOf returns the seq of the entry that completes an erasure.
func (s *State) CompletionOf(erasure chain.Seq) (chain.Seq, bool) {
	return s.Past().last(terms.Of(terms.Completes, erasure))
}

// Count returns how many facts were recorded, and how many were erased, by the entries in a span.
func (s *State) Count(from, to chain.Seq) (facts, erased uint64) {
	span := index.Span{From: from, To: to}
	return uint64(to-from) - s.index.Count(terms.Records, span), s.index.Count(terms.ErasedFacts, span)
}

// CountTrimmed returns how often the entries in a span erase part of a fact.
func (s *State) CountTrimmed(from, to chain.Seq) uint64 {
	return s.index.Count(terms.TrimmedFacts, index.Span{From: from, To: to})
}
