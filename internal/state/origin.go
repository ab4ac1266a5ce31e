package state

import (
	"fmt"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
)

// CheckPosition fails with a [*fault.RestoredError] unless the entries before a position
// are the same here as under the origin that it came with. No origin is no check.
func (s *State) CheckPosition(origin string, position chain.Seq) error {
	if origin == "" || origin == s.Origin() {
		return nil
	}
	// An origin that is not in the lineage branched off at a place that this ledger cannot know.
	var shared chain.Seq
	for i, restored := range s.lineage[1:] {
		if s.lineage[i].Origin() == origin {
			shared = restored.First
		}
	}
	if position > shared {
		return &fault.RestoredError{Origin: s.Origin(), Resume: shared}
	}
	return nil
}

// CheckSeqs is CheckPosition for the seqs of entries.
func (s *State) CheckSeqs(origin string, seqs ...uint64) error {
	for _, seq := range seqs {
		after := max(seq, seq+1) // the largest seq has none after it
		if err := s.CheckPosition(origin, chain.Seq(after)); err != nil {
			return err
		}
	}
	return nil
}

// CheckLink is CheckSeqs for a field in which 0 is no seq.
func (s *State) CheckLink(origin string, seq uint64) error {
	if seq == 0 {
		return nil
	}
	return s.CheckSeqs(origin, seq)
}

// CheckResumption is CheckPosition for a subscriber, who would never learn of a
// mistake. So a position with no origin counts as one from before every restore.
func (s *State) CheckResumption(origin string, position chain.Seq) error {
	if origin == "" {
		origin = s.lineage[0].Origin()
	}
	if err := s.CheckPosition(origin, position); err != nil {
		return err
	}
	return s.CheckWithin(position)
}

// CheckWithin refuses a position past the end, where a reader would take silence for an answer.
func (s *State) CheckWithin(position chain.Seq) error {
	if size := s.Size(); position > size {
		return fault.Invalid("from", fmt.Sprintf("is %d, past the end of the ledger, whose next entry is %d", position, size))
	}
	return nil
}
