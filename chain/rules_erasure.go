package chain

import (
	"fmt"
	"maps"
	"slices"

	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// An erasureCheck holds one erasure entry against the rules.
type erasureCheck struct {
	Rules
	erasure *entryv1.Erasure
	at      int64
	// whole has the entries that it takes whole, ascending, and trimmed the blobs that it takes of the others.
	whole   []Seq
	trimmed map[BlobNumber]bool
}

func (r Rules) checkErasure(e *Entry) error {
	erasure := e.Record.GetErasure()
	if first := Seq(erasure.GetFirst()); first != 0 && !slices.Contains(r.Standing.Incomplete(), first) {
		return &RuleError{RuleErasure, fmt.Sprintf("entry %d is not an erasure under way", first)}
	}
	c := &erasureCheck{Rules: r, erasure: erasure, at: e.RecordedAt, trimmed: map[BlobNumber]bool{}}
	if c.letGo == nil {
		c.letGo = map[BlobNumber]Seq{}
	} else if erasure.GetFirst() == 0 {
		clear(c.letGo)
	}
	for i, erased := range erasure.GetEntries() {
		if i > 0 && erased.GetSeq() <= erasure.GetEntries()[i-1].GetSeq() {
			return &RuleError{RuleErasure, "the erased entries are not ascending"}
		}
		if err := c.erased(erased); err != nil {
			return err
		}
	}
	for _, blob := range erasure.GetUncited() {
		err := c.shredded(RefFromProto(blob), func(citing Seq) error {
			return &RuleError{RuleErasure, fmt.Sprintf("blob %d is listed as uncited, but fact %d cites it", blob.GetNumber(), citing)}
		})
		if err != nil {
			return err
		}
	}
	for _, blob := range erasure.GetNamed() {
		if err := c.named(RefFromProto(blob)); err != nil {
			return err
		}
	}
	for _, owed := range erasure.GetOwed() {
		if seq := Seq(owed.GetSeq()); seq != 0 && !r.History.IsFact(seq) {
			return &RuleError{RuleErasure, fmt.Sprintf("seq %d is listed as owed, and is not a fact", seq)}
		}
	}
	if e.Record.GetRepeats() != nil {
		return nil // a restore leaves out the blobs that it did not get back
	}
	return c.accountsForContext(e)
}

// accountsForContext checks that an erasure shreds, or admits that it leaves, each shared view and projection of the facts that it trims.
func (c *erasureCheck) accountsForContext(e *Entry) error {
	for _, ref := range e.ShredsByRef() {
		delete(c.letGo, BlobNumber(ref.GetNumber()))
	}
	for _, number := range c.erasure.GetSurviving() {
		delete(c.letGo, BlobNumber(number))
	}
	if c.erasure.GetRemaining() > 0 || len(c.letGo) == 0 {
		return nil
	}
	blob := slices.Min(slices.Collect(maps.Keys(c.letGo)))
	return &RuleError{RuleErasure, fmt.Sprintf("fact %d loses a part, and blob %d of its context is neither shredded nor listed as surviving",
		c.letGo[blob], blob)}
}

func (c *erasureCheck) erased(erased *entryv1.Erased) error {
	seq := Seq(erased.GetSeq())
	if already, _ := c.History.Erased(seq); already {
		return &RuleError{RuleErasure, fmt.Sprintf("entry %d is erased already", seq)}
	}
	footprint, ok := c.History.Footprint(seq)
	if !ok || !footprint.IsFact() && len(footprint.Own) == 0 {
		return &RuleError{RuleErasure, fmt.Sprintf("seq %d is neither a fact nor an entry with a reason", seq)}
	}
	if err := c.unprotected(footprint); err != nil {
		return err
	}
	if erased.GetRecord() == footprint.IsFact() {
		return &RuleError{RuleErasure, fmt.Sprintf("entry %d is listed as the wrong kind of entry", seq)}
	}
	if from := Seq(erased.GetCascadeFrom()); from != 0 && !slices.Contains(footprint.Links, from) {
		return &RuleError{RuleErasure, fmt.Sprintf("fact %d does not derive from fact %d", seq, from)}
	}
	var parts []BlobNumber
	if erased.GetPartly() {
		parts = c.trim(&footprint, erased)
		if len(parts) == 0 {
			return &RuleError{RuleErasure, fmt.Sprintf("entry %d is listed as partly erased, and with no part of its own", seq)}
		}
	} else {
		c.whole = append(c.whole, seq)
	}
	same := func(own BlobID, listed *entryv1.BlobId) bool { return own == IDFromProto(listed) }
	if !slices.EqualFunc(footprint.Taken(parts, c.History.Shredded), erased.GetBlobs(), same) {
		return &RuleError{RuleErasure, fmt.Sprintf("the blobs listed for entry %d are not its own", seq)}
	}
	return nil
}

// trim notes what goes of a fact that is partly erased, and returns the parts among that.
func (c *erasureCheck) trim(footprint *Footprint, erased *entryv1.Erased) (parts []BlobNumber) {
	for _, id := range erased.GetBlobs() {
		number := BlobNumber(id.GetNumber())
		c.trimmed[number] = true
		if footprint.IsPart(number) {
			parts = append(parts, number)
		}
	}
	for _, blob := range footprint.Context {
		if blob != 0 && !c.isGone(blob) && footprint.Needs(blob, c.History.Shredded) {
			c.letGo[blob] = footprint.Seq
		}
	}
	return parts
}

func (c *erasureCheck) unprotected(footprint Footprint) error {
	blockers := c.Standing.Blockers(footprint, c.at, c.lastOfType)
	switch {
	case len(blockers) == 0:
		return nil
	case blockers[0].Kind() == KindHold:
		return &RuleError{RuleHold, fmt.Sprintf("fact %d is under hold %d", footprint.Seq, blockers[0].Seq)}
	}
	return &RuleError{RuleRetention, fmt.Sprintf("fact %d is kept by retention rule %d", footprint.Seq, blockers[0].Seq)}
}

// lastOfType finds nothing unless the erasure has said that it would be asked, and then no such period has begun.
func (c *erasureCheck) lastOfType(stream StreamID, factType string) (Times, bool) {
	if !c.erasure.GetFromTypes() {
		return Times{}, false
	}
	return c.History.LastOfType(stream, factType)
}

// named checks a blob that goes whoever cites it. A remainder or a part goes only with an entry in the list, which says so.
func (c *erasureCheck) named(ref BlobRef) error {
	return c.shredded(ref, func(citing Seq) error {
		footprint, ok := c.History.Footprint(citing)
		if !ok {
			return &RuleError{RuleErasure, fmt.Sprintf("seq %d is not a fact", citing)}
		}
		if len(footprint.Parts) > 0 && (footprint.IsPart(ref.Number) || footprint.Own[0].Number == ref.Number) {
			return &RuleError{RuleErasure, fmt.Sprintf("blob %d is a piece of the payload of fact %d, and cannot go alone", ref.Number, citing)}
		}
		return c.unprotected(footprint)
	})
}

// shredded checks a blob that goes by reference, and calls needed with each fact that stays and needs it.
func (c *erasureCheck) shredded(ref BlobRef, needed func(Seq) error) error {
	if c.isGone(ref.Number) {
		return &RuleError{RuleErasure, fmt.Sprintf("blob %d is shredded already", ref.Number)}
	}
	if c.Standing.HoldsName(ref.Number) {
		return &RuleError{RuleHold, fmt.Sprintf("name %d is the subject of a hold", ref.Number)}
	}
	for seq := range c.History.Citing(ref) {
		if _, goes := slices.BinarySearch(c.whole, seq); goes {
			continue
		}
		if erased, _ := c.History.Erased(seq); erased {
			continue
		}
		if footprint, ok := c.History.Footprint(seq); ok && !footprint.Needs(ref.Number, c.isGone) {
			continue
		}
		if err := needed(seq); err != nil {
			return err
		}
	}
	return nil
}

func (c *erasureCheck) isGone(blob BlobNumber) bool {
	return c.trimmed[blob] || c.History.Shredded(blob)
}
