package state

import (
	"errors"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/committed"
	"github.com/lacuna-ledger/lacuna/internal/index"
)

// ErrNotNext reports a group that was linked onto another chain than the one that is here.
var ErrNotNext = errors.New("the group does not follow the last entry")

// Apply makes a committed group visible, and keeps its memory. A group
// that does not decode, or does not follow the head, changes nothing.
func (s *State) Apply(g Group) error {
	effects, err := s.effectsOf(g)
	if err != nil {
		return err
	}
	// The head moves last, so that all else is ready for a reader of the new entries.
	for _, sealed := range g.Blobs {
		if err := s.blobs.Stage(sealed); err != nil {
			return err
		}
	}
	if size := s.Size() + chain.Seq(len(g.Entries)); size > s.index.Next() {
		s.index.Add(effects.postings, size)
		s.index.Freeze(false)
	}
	for _, record := range effects.records {
		s.applyRecord(record)
		// A batch that has seen the new head must not find a name that was erased before it.
		s.HideShredded(record)
	}
	s.recordedAt.Store(effects.recordedAt)
	s.Extend(g.Entries, g.Size())
	return nil
}

// effects is what a group changes, beside the chain and the blobs.
type effects struct {
	postings []index.Posting
	// An erasure among the records has lost its list of entries, which is in the postings and may be a million long.
	records    []*chain.Entry
	recordedAt int64
}

func (s *State) effectsOf(g Group) (effects, error) {
	head := s.Head()
	// After a crash, the index may be ahead of bbolt.
	indexed := s.index.Next()
	var found effects
	var e chain.Entry
	for i, encoded := range g.Entries {
		err := committed.DecodeAliased(&e, head.Size+chain.Seq(i), encoded)
		if i == 0 && (e.Seq != head.Size || e.Previous != head.Last) {
			err = errors.Join(ErrNotNext, err)
		}
		if err != nil {
			return found, err
		}
		if e.Seq >= indexed {
			found.postings = s.terms.AppendPostings(found.postings, &e)
		}
		if i == 0 { // the others are probably like the first
			found.postings = slices.Grow(found.postings, min(len(found.postings)*len(g.Entries), g.Size()))
		}
		if erasure := e.Record.GetErasure(); erasure != nil {
			erasure.Entries, erasure.Owed = nil, nil
		}
		if !e.IsFact() {
			found.records = append(found.records, new(e))
		}
		found.recordedAt = e.RecordedAt
	}
	return found, nil
}

// applyRecord puts a record in force.
func (s *State) applyRecord(e *chain.Entry) {
	s.standing.Apply(e)
	s.textStreams.apply(e)
	switch e.Kind() {
	case chain.KindOpening, chain.KindRestoration:
		s.lineage = s.lineage.After(e)
	case chain.KindErasure, chain.KindExpiry:
		s.lastShredding.Store(uint64(e.Seq))
	case chain.KindCredential, chain.KindRevocation:
		if changed := s.onCredentials.Load(); changed != nil {
			(*changed)(s.standing.Credentials())
		}
	}
}

// HideShredded takes out of the lookups the shared blobs that a committed record orders shredded.
func (s *State) HideShredded(e *chain.Entry) {
	names := false
	for _, blob := range e.ShredsByRef() {
		ref := chain.RefFromProto(blob)
		if ref.Sharing != chain.Own {
			s.blobs.Unshare(ref.Number)
		}
		names = names || ref.Sharing == chain.SharedName || ref.Sharing == chain.SharedStream
	}
	if names {
		s.names.forget()
	}
}
