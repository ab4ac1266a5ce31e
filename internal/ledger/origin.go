package ledger

import (
	"fmt"
	"unicode/utf8"

	"github.com/lacuna-ledger/lacuna/chain"
)

// RestoredError reports a remembered seq that a restore has lost, or may have.
type RestoredError struct {
	// Origin is the ledger's origin now.
	Origin string
	// Resume is the first seq that may stand for another entry than the caller has seen.
	Resume chain.Seq
}

func (e *RestoredError) Error() string {
	return fmt.Sprintf("the ledger was restored, and the seqs from %[1]d on may stand for other entries than before: "+
		"drop what you have from seq %[1]d on, and resume there with the origin %[2]s", e.Resume, e.Origin)
}

// CheckPosition fails with a [*RestoredError] unless the entries before a position
// are the same here as under the origin that it came with. No origin is no check.
func (l *Ledger) CheckPosition(origin string, position chain.Seq) error {
	if origin == "" || origin == l.Origin() {
		return nil
	}
	// An origin that is not in the lineage branched off at a place that this ledger cannot know.
	var shared chain.Seq
	for i, restored := range l.lineage[1:] {
		if l.lineage[i].Origin() == origin {
			shared = restored.First
		}
	}
	if position > shared {
		return &RestoredError{Origin: l.Origin(), Resume: shared}
	}
	return nil
}

// CheckSeqs is CheckPosition for the seqs of entries.
func (l *Ledger) CheckSeqs(origin string, seqs ...uint64) error {
	for _, seq := range seqs {
		after := max(seq, seq+1) // the largest seq has none after it
		if err := l.CheckPosition(origin, chain.Seq(after)); err != nil {
			return err
		}
	}
	return nil
}

// checkLink is CheckSeqs for a field in which 0 is no seq.
func (l *Ledger) checkLink(origin string, seq uint64) error {
	if seq == 0 {
		return nil
	}
	return l.CheckSeqs(origin, seq)
}

// checkLinks is CheckSeqs for the facts that a batch derives from or supersedes.
func (l *Ledger) checkLinks(call *Call) error {
	if !utf8.ValidString(call.Origin) {
		return invalid("origin", "is not valid UTF-8")
	}
	for i, fact := range call.Facts {
		err := firstError(l.CheckSeqs(call.Origin, fact.GetDerivedFrom()...), l.checkLink(call.Origin, fact.GetSupersedes()))
		if err != nil {
			return &FactError{i, err}
		}
	}
	return nil
}

// checkResumption is CheckPosition for a subscriber, who would never learn of a
// mistake. So a position with no origin counts as one from before every restore.
func (l *Ledger) checkResumption(origin string, position chain.Seq) error {
	if origin == "" {
		origin = l.lineage[0].Origin()
	}
	if err := l.CheckPosition(origin, position); err != nil {
		return err
	}
	if size := l.Size(); position > size {
		return invalid("from", fmt.Sprintf("is %d, past the end of the ledger, whose next entry is %d", position, size))
	}
	return nil
}
