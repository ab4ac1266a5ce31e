package chain

import (
	"fmt"
	"iter"

	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// History answers questions about the entries before the one being checked.
// The sequencer answers from its index, the verifier from what it has read.
type History interface {
	// Revision returns the stream's last revision, or 0.
	Revision(stream StreamID) uint64
	// IsFact reports whether seq is an earlier entry, and a fact.
	IsFact(seq Seq) bool
	// Erased reports whether an erasure took the whole entry, and whether it cascaded.
	Erased(seq Seq) (erased, cascade bool)
	// Shredded reports whether a blob was ordered shredded by reference, or in the erasure of a part.
	Shredded(number BlobNumber) bool
	// Footprint is asked only about entries that an erasure lists or that cite a blob it names.
	Footprint(seq Seq) (Footprint, bool)
	// Citing yields the facts, erased or not, that cite a blob. It is asked
	// only about blobs that an erasure or an expiry lists by reference.
	Citing(ref BlobRef) iter.Seq[Seq]
	// LastOfType is asked only for an erasure that has `from_types` set.
	LastOfType(stream StreamID, factType string) (Times, bool)
}

// Rule names one of the rules that entries obey.
type Rule string

// The rules. docs/format.md states each.
const (
	RuleOpening    Rule = "opening"
	RuleRevision   Rule = "revision"
	RuleLink       Rule = "link"
	RuleShredded   Rule = "shredded"
	RuleErasure    Rule = "erasure"
	RuleHold       Rule = "hold"
	RuleRetention  Rule = "retention"
	RuleCredential Rule = "credential"
	RuleFormat     Rule = "format"
	RuleApproval   Rule = "approval"
	RuleRepeat     Rule = "repeat"
	RuleRotation   Rule = "rotation"
	RuleConsumer   Rule = "consumer"
)

// RuleError reports an entry that may not follow the ones before it.
type RuleError struct {
	Rule    Rule
	Problem string
}

func (e *RuleError) Error() string { return e.Problem }

// Rules decides whether an entry may come next. The sequencer and the verifier
// both ask it, so what one writes the other accepts.
type Rules struct {
	History  History
	Standing *Standing

	// letGo has the shared views and projections that the erasure at hand has yet to account for, each with a
	// fact that it trims. A verifier sets it, since it meets an erasure entry by entry and not as a whole.
	letGo map[BlobNumber]Seq
}

// Check returns a [*RuleError] if e, which must be valid, breaks a rule.
func (r Rules) Check(e *Entry) error {
	if opens := e.Record.GetOpening() != nil; opens != (e.Seq == 0) {
		return &RuleError{RuleOpening, "entry 0, and no other, opens the chain"}
	}
	if err := r.Standing.checkFormat(e); err != nil {
		return err
	}
	for ref := range e.Blobs() {
		if r.History.Shredded(ref.Number) {
			return &RuleError{RuleShredded, fmt.Sprintf("blob %d has been shredded", ref.Number)}
		}
	}
	if e.IsFact() {
		return r.checkFact(&e.Fact)
	}
	if err := r.Standing.checkApproval(e); err != nil {
		return err
	}
	if err := r.Standing.checkConsumers(e); err != nil {
		return err
	}
	switch kind := e.Record.GetKind().(type) {
	case *entryv1.Record_Erasure:
		return r.checkErasure(e)
	case *entryv1.Record_Expiry:
		return r.checkExpiry(kind.Expiry)
	case *entryv1.Record_Hold:
		return r.checkHold(kind.Hold)
	case *entryv1.Record_Rotation:
		if through := Seq(kind.Rotation.GetThrough()); through > e.Seq {
			return &RuleError{RuleRotation, fmt.Sprintf("the rotation claims to cover the entries before %d, which is after it", through)}
		}
	}
	return r.Standing.check(e.Record)
}

func (r Rules) checkFact(f *Fact) error {
	if want := r.History.Revision(f.StreamID()) + 1; f.Revision != want {
		return &RuleError{RuleRevision, fmt.Sprintf("the fact has revision %d, and its stream's next is %d", f.Revision, want)}
	}
	for link := range f.Links() {
		field := "derived_from"
		if link == f.Supersedes && link != 0 {
			field = "supersedes"
		}
		if !r.History.IsFact(link) {
			return &RuleError{RuleLink, fmt.Sprintf("%s: seq %d is not an earlier fact", field, link)}
		}
		if _, cascade := r.History.Erased(link); cascade {
			return &RuleError{RuleLink, fmt.Sprintf("%s: fact %d was erased with everything derived from it", field, link)}
		}
	}
	return nil
}

func (r Rules) checkHold(h *entryv1.Hold) error {
	for _, seq := range h.GetFacts() {
		if !r.History.IsFact(Seq(seq)) {
			return &RuleError{RuleHold, fmt.Sprintf("seq %d is not a fact", seq)}
		}
	}
	return nil
}

func (r Rules) checkExpiry(expiry *entryv1.Expiry) error {
	for _, blob := range expiry.GetBlobs() {
		for seq := range r.History.Citing(RefFromProto(blob)) {
			return &RuleError{RuleErasure, fmt.Sprintf("blob %d cannot expire: fact %d cites it", blob.GetNumber(), seq)}
		}
	}
	return nil
}
