package chain

import (
	"fmt"
	"iter"
	"slices"

	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// History answers questions about the entries before the one being checked.
// The sequencer answers from its index, the verifier from what it has read.
type History interface {
	// Revision returns the stream's last revision, or 0.
	Revision(stream string) uint64
	// IsFact reports whether seq is an earlier entry, and a fact.
	IsFact(seq Seq) bool
	// Erased reports whether an erasure lists the entry, and whether it cascaded.
	Erased(seq Seq) (erased, cascade bool)
	// Shredded reports whether a shared blob or an upload was ordered shredded.
	Shredded(number BlobNumber) bool
	// Footprint is asked only about entries that an erasure lists or that cite a blob it names.
	Footprint(seq Seq) (Footprint, bool)
	// Citing yields the facts, erased or not, that cite a blob. It is asked
	// only about blobs that an erasure or an expiry lists by reference.
	Citing(ref BlobRef) iter.Seq[Seq]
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
}

// Check returns a [*RuleError] if e, which must be valid, breaks a rule.
func (r Rules) Check(e *Entry) error {
	if opens := e.Record.GetOpening() != nil; opens != (e.Seq == 0) {
		return &RuleError{RuleOpening, "entry 0, and no other, opens the chain"}
	}
	for ref := range e.Blobs() {
		if r.History.Shredded(ref.Number) {
			return &RuleError{RuleShredded, fmt.Sprintf("blob %d has been shredded", ref.Number)}
		}
	}
	if e.IsFact() {
		return r.checkFact(&e.Fact)
	}
	switch kind := e.Record.GetKind().(type) {
	case *entryv1.Record_Erasure:
		return r.checkErasure(kind.Erasure, e.RecordedAt)
	case *entryv1.Record_Expiry:
		return r.checkExpiry(kind.Expiry)
	case *entryv1.Record_Hold:
		return r.checkHold(kind.Hold)
	}
	return r.Standing.check(e.Record)
}

func (r Rules) checkFact(f *Fact) error {
	if want := r.History.Revision(f.Stream) + 1; f.Revision != want {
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

func (r Rules) checkErasure(erasure *entryv1.Erasure, at int64) error {
	if first := Seq(erasure.GetFirst()); first != 0 && !slices.Contains(r.Standing.Incomplete(), first) {
		return &RuleError{RuleErasure, fmt.Sprintf("entry %d is not an erasure under way", first)}
	}
	listed := make([]Seq, 0, len(erasure.GetEntries()))
	for _, erased := range erasure.GetEntries() {
		seq := Seq(erased.GetSeq())
		if len(listed) > 0 && seq <= listed[len(listed)-1] {
			return &RuleError{RuleErasure, "the erased entries are not ascending"}
		}
		listed = append(listed, seq)
		if err := r.checkErased(erased, at); err != nil {
			return err
		}
	}
	for _, blob := range erasure.GetUncited() {
		if err := r.checkShredded(RefFromProto(blob), listed, func(citing Seq) error {
			return &RuleError{RuleErasure, fmt.Sprintf("blob %d is listed as uncited, but fact %d cites it", blob.GetNumber(), citing)}
		}); err != nil {
			return err
		}
	}
	for _, blob := range erasure.GetNamed() {
		if err := r.checkShredded(RefFromProto(blob), listed, func(citing Seq) error {
			_, err := r.erasable(citing, at)
			return err
		}); err != nil {
			return err
		}
	}
	return nil
}

func (r Rules) checkErased(erased *entryv1.Erased, at int64) error {
	seq := Seq(erased.GetSeq())
	if already, _ := r.History.Erased(seq); already {
		return &RuleError{RuleErasure, fmt.Sprintf("entry %d is erased already", seq)}
	}
	footprint, err := r.erasable(seq, at)
	if err != nil {
		return err
	}
	if erased.GetRecord() == footprint.IsFact() {
		return &RuleError{RuleErasure, fmt.Sprintf("entry %d is listed as the wrong kind of entry", seq)}
	}
	same := func(own BlobID, listed *entryv1.BlobId) bool { return own == IDFromProto(listed) }
	if !slices.EqualFunc(footprint.Own, erased.GetBlobs(), same) {
		return &RuleError{RuleErasure, fmt.Sprintf("the blobs listed for entry %d are not its own", seq)}
	}
	if from := Seq(erased.GetCascadeFrom()); from != 0 && !slices.Contains(footprint.Links, from) {
		return &RuleError{RuleErasure, fmt.Sprintf("fact %d does not derive from fact %d", seq, from)}
	}
	return nil
}

func (r Rules) erasable(seq Seq, at int64) (Footprint, error) {
	footprint, ok := r.History.Footprint(seq)
	if !ok || !footprint.IsFact() && len(footprint.Own) == 0 {
		return footprint, &RuleError{RuleErasure, fmt.Sprintf("seq %d is neither a fact nor an entry with a reason", seq)}
	}
	blockers := r.Standing.Blockers(footprint, at)
	switch {
	case len(blockers) == 0:
		return footprint, nil
	case blockers[0].Kind() == KindHold:
		return footprint, &RuleError{RuleHold, fmt.Sprintf("fact %d is under hold %d", seq, blockers[0].Seq)}
	}
	return footprint, &RuleError{RuleRetention, fmt.Sprintf("fact %d is kept by retention rule %d", seq, blockers[0].Seq)}
}

// checkShredded calls retained for each fact that cites the blob and stays.
func (r Rules) checkShredded(ref BlobRef, listed []Seq, retained func(Seq) error) error {
	if r.History.Shredded(ref.Number) {
		return &RuleError{RuleErasure, fmt.Sprintf("blob %d is shredded already", ref.Number)}
	}
	if r.Standing.HoldsName(ref.Number) {
		return &RuleError{RuleHold, fmt.Sprintf("name %d is the subject of a hold", ref.Number)}
	}
	for seq := range r.History.Citing(ref) {
		if _, goes := slices.BinarySearch(listed, seq); goes {
			continue
		}
		if erased, _ := r.History.Erased(seq); !erased {
			if err := retained(seq); err != nil {
				return err
			}
		}
	}
	return nil
}
