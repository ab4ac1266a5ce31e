package erasure

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/zeebo/blake3"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/recurrence"
	"github.com/lacuna-ledger/lacuna/internal/state"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A plan is what an erasure would do to the ledger at one size.
type plan struct {
	*request
	state      *state.State
	past       *state.Past
	x          *Eraser
	protection *protection
	// dry is set for a plan that is only shown. It leaves the entries out of erasure.
	dry bool
	// considered counts the entries that the plan has looked at.
	considered int

	erasure *entryv1.Erasure // as it will be ordered
	shown   *lacunav1.Plan   // as people read it
	refusal error
	// idle says that an order would add nothing to what the chain has, and bare that it would only take the words of requests.
	idle, bare bool
	keepers    []chain.Seq
	// mayContain tests a later fact for the text, if that is the target, or for beginning a due fact's period anew.
	mayContain func(*chain.Entry) bool
	// due takes in the facts of a retention run.
	due dueBound

	streamIDs []chain.StreamID
	// person has the numbers of the names of the person whom the erasure is about, if it is about one.
	person     []chain.BlobNumber
	recurrence recurrence.Person
	// spellings are the names that differ from hers only in letter case, and folded is what all of them share.
	spellings []chain.BlobRef
	folded    map[string]bool
	// targetBlobs go whoever cites them: her names, the blob that is the target, or actors and uploads that hold the text.
	targetBlobs []chain.BlobRef
	// rest has the facts that an earlier erasure owes, if that is the target.
	rest map[chain.Seq]restFact
	// unmatched counts the subjects that the ledger does not have, and doubt says why it may have more of them.
	unmatched int
	doubt     error
	// damaged has the entries that may be of the target, and could not be read.
	damaged    map[chain.Seq]bool
	leftBehind []chain.Seq
	// roots are the facts of the target, ascending, whether they go or not.
	roots []chain.Seq
	// derived maps what derives from them to the fact that it was reached through.
	derived map[chain.Seq]chain.Seq
	// going are the entries that go whole, ascending, and goingParts the parts that go without their facts.
	going      []chain.Seq
	goingParts map[chain.BlobNumber]bool
	left       Remains
	cited      citations
	blockers   map[chain.Seq]*lacunav1.Blocker
	// requests are those for approval whose words go.
	requests []chain.Seq

	types          map[string]*lacunav1.Total
	aboutNobody    uint64
	others         citations
	othersQuestion *lacunav1.Question

	streamMatches    map[chain.BlobNumber]*streamMatch
	permanentStreams map[string]bool

	// owedBy has the earlier erasures, ascending, of which each owes all that the plan does.
	owedBy []chain.Seq
	// owedWhole has the facts that are owed whole, while another spelling could owe them again.
	owedWhole map[chain.Seq]bool
	vouched   *blake3.Hasher

	// firstErasedBy is the first entry that erased any of the target.
	firstErasedBy chain.Seq
	// priorErasures holds every entry that erased any of the target, or of what its cascade reached.
	priorErasures map[chain.Seq]bool
}

// plan is step 1.
func (x *Eraser) plan(ctx context.Context, r *request, dry bool) (*plan, error) {
	if err := x.search(ctx, r); err != nil {
		return nil, err
	}
	past := x.state.Past()
	if r.target == entryv1.Target_TARGET_CONTAINING {
		past = x.state.PastAt(r.found.Next)
	}
	p := x.newPlan(r, past, dry)
	for _, step := range []func(context.Context) error{
		p.identify, p.matchStreams, // whom is it about?
		p.expand, p.follow, p.ask, p.total, // which facts and parts go?
		p.decideNamed, p.decideStreams, p.decideCited, p.oweSpellings, p.findRequests, // what goes with them?
		p.showMentions, p.judge,
	} {
		if err := cmp.Or(step(ctx), p.past.Err()); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (x *Eraser) newPlan(r *request, past *state.Past, dry bool) *plan {
	return &plan{
		request: r, state: x.state, past: past, x: x, protection: newProtection(x.state, past), dry: dry,
		erasure: &entryv1.Erasure{Target: r.target, Cascade: r.GetCascade()}, shown: &lacunav1.Plan{Origin: x.state.Origin()},
		derived: map[chain.Seq]chain.Seq{}, cited: citations{}, blockers: map[chain.Seq]*lacunav1.Blocker{},
		priorErasures: map[chain.Seq]bool{}, damaged: map[chain.Seq]bool{}, goingParts: map[chain.BlobNumber]bool{}, left: Remains{Past: past},
		types: map[string]*lacunav1.Total{}, others: citations{}, othersQuestion: &lacunav1.Question{Name: lacunav1.QuestionOthers, Answer: r.GetOthers()},
		streamMatches: map[chain.BlobNumber]*streamMatch{}, permanentStreams: map[string]bool{}, owedWhole: map[chain.Seq]bool{},
	}
}

// step counts the work on one entry. A plan that grows large waits here for its turn.
func (p *plan) step(ctx context.Context) error {
	p.considered++
	if p.considered >= largePlan {
		return p.x.admit(ctx, p.request)
	}
	return nil
}

// each calls visit with the entries that can be read, and notes the others.
func (p *plan) each(ctx context.Context, seqs iter.Seq[chain.Seq], visit func(*chain.Entry) error) error {
	for e, err := range p.state.EntriesAt(ctx, seqs) {
		if seq, damaged := fault.DamagedSeq(err); damaged {
			p.noteDamaged(seq)
			continue
		}
		if err := cmp.Or(err, p.step(ctx)); err != nil {
			return err
		}
		if err := visit(e); err != nil {
			return err
		}
	}
	return nil
}

// noteDamaged shows an entry that the plan cannot judge, unless it is erased.
func (p *plan) noteDamaged(seq chain.Seq) {
	if !p.past.IsErased(seq) && !p.damaged[seq] {
		p.damaged[seq] = true
		list(&p.shown.Damaged, &p.shown.DamagedSeqs, uint64(seq))
	}
}

// unsure reports whether the target may have more than the plan could see.
func unsure(p *lacunav1.Plan) bool { return p.GetDamaged()+p.GetUnreadNames() > 0 }

// consider decides what becomes of an entry of the target, or of one that the cascade reached.
func (p *plan) consider(e *chain.Entry, cascadeFrom chain.Seq) error {
	p.noteText(e)
	if by, erased := p.past.ErasedBy(e.Seq); erased {
		p.notePrior(e, by)
		return nil
	}
	if !e.IsFact() && e.Record.GetReason() == nil {
		return fault.Invalid("facts", fmt.Sprintf("entry %d is of kind %s: it is no fact and has no reason, so it has nothing to erase", e.Seq, e.Kind()))
	}
	extent, err := p.extentOf(e)
	if err != nil {
		return err
	}
	if extent.erasedBy != 0 {
		p.notePrior(e, extent.erasedBy)
		return nil
	}
	var others []chain.BlobRef
	if len(extent.parts) == 0 {
		others = p.othersIn(e)
	}
	blockers := p.protection.blockers(e)
	if len(others) > 0 && p.GetOthers() == leave {
		p.askAboutOthers(e, others)
		return p.leaveToOthers(e, cascadeFrom, extent, len(blockers) > 0)
	}
	if len(blockers) > 0 {
		p.shown.Withheld++
		for _, by := range blockers {
			p.blocker(by).Facts++
		}
		return p.oweFact(e.Seq, cascadeFrom, extent.parts, entryv1.Cause_CAUSE_WITHHELD)
	}
	if len(others) > 0 {
		p.askAboutOthers(e, others)
	}
	return p.take(e, cascadeFrom, extent)
}

// leaveToOthers owes a fact that stays for someone else's sake. If only damage made it go whole, her parts go all the same.
func (p *plan) leaveToOthers(e *chain.Entry, cascadeFrom chain.Seq, whole extent, protected bool) error {
	if whole.because == lacunav1.WholeBecause_WHOLE_BECAUSE_DAMAGED && !protected {
		if err := p.take(e, cascadeFrom, extent{parts: p.retained(partsOf(e, p.person))}); err != nil {
			return err
		}
	}
	return p.oweFact(e.Seq, cascadeFrom, nil, entryv1.Cause_CAUSE_OTHERS)
}

// notePrior notes the erasure that has taken an entry already, or the person's parts of it.
func (p *plan) notePrior(e *chain.Entry, by chain.Seq) {
	p.priorErasures[by] = true
	if p.derived[e.Seq] == 0 {
		p.noteErased(by)
	}
}

func (p *plan) full() bool {
	return p.shown.GetFacts()+p.shown.GetReasons() == uint64(p.x.options.MaxFacts)
}

func (p *plan) take(e *chain.Entry, cascadeFrom chain.Seq, extent extent) error {
	if p.full() {
		return fault.Invalid("erasure", fmt.Sprintf("reaches more than the limit of %d facts; erase it in parts, by stream or by fact", p.x.options.MaxFacts))
	}
	partly := len(extent.parts) > 0
	if !p.dry {
		erased := &entryv1.Erased{Seq: uint64(e.Seq), CascadeFrom: uint64(cascadeFrom), Record: !e.IsFact(), Partly: partly}
		footprint := e.Footprint()
		for _, id := range footprint.Taken(extent.parts, p.past.Shredded) {
			erased.Blobs = append(erased.Blobs, id.Proto())
		}
		p.erasure.Entries = append(p.erasure.Entries, erased)
	}
	p.showTaken(e, cascadeFrom, extent)
	if partly {
		p.takeParts(e, extent.parts)
		return nil
	}
	p.going = append(p.going, e.Seq)
	if e.IsFact() {
		p.noteCitations(e)
	}
	return nil
}

func (p *plan) takeParts(e *chain.Entry, parts []chain.BlobNumber) {
	for _, part := range parts {
		p.goingParts[part] = true
		p.vouch('p', uint64(e.Seq), uint64(part))
	}
	for _, released := range p.left.Trim(e, parts) {
		p.cited.add(released)
	}
	for _, part := range e.Fact.Parts {
		if p.goingParts[part.Blob.Number] {
			p.cited.count(e.Fact.Subjects[part.Subject], true)
		}
	}
}

func (p *plan) showTaken(e *chain.Entry, cascadeFrom chain.Seq, extent extent) {
	partly := len(extent.parts) > 0
	planned := func() *lacunav1.PlannedEntry {
		stream, _ := p.state.StreamText(e) // a name that is erased or damaged is left out
		return &lacunav1.PlannedEntry{
			Seq: uint64(e.Seq), Kind: string(e.Kind()), CascadeFrom: uint64(cascadeFrom), Partly: partly, WholeBecause: extent.because,
			// Copies, since one string would keep all the entries that were read with it.
			Stream: stream, Type: strings.Clone(e.Fact.Type),
		}
	}
	if len(p.shown.GetEntries()) < lacunav1.MaxListed {
		p.shown.Entries = append(p.shown.Entries, planned())
	}
	if !e.IsFact() {
		p.shown.Reasons++
		return
	}
	p.shown.Facts++
	p.countType(e, partly)
	if cascadeFrom != 0 {
		p.shown.Cascaded++
	}
	if partly {
		p.shown.Partly++
	} else if e.Fact.HasParts() {
		p.shown.Whole++
		if len(p.shown.GetWholeEntries()) < lacunav1.MaxListed {
			p.shown.WholeEntries = append(p.shown.WholeEntries, planned())
		}
	}
}

func (p *plan) noteErased(by chain.Seq) {
	p.shown.AlreadyErased++
	p.firstErasedBy = min(cmp.Or(p.firstErasedBy, by), by)
}

func (p *plan) blocker(by *chain.Entry) *lacunav1.Blocker {
	b := p.blockers[by.Seq]
	if b == nil {
		b = &lacunav1.Blocker{Seq: uint64(by.Seq), Kind: string(by.Kind()), Policy: by.Record.GetRetention().GetPolicy()}
		p.blockers[by.Seq] = b
	}
	return b
}

// follow finds what derives from the target, also by way of facts that are
// erased or withheld. The cascade takes those facts, or else they are left behind.
func (p *plan) follow(ctx context.Context) error {
	for queue := slices.Clip(p.roots); len(queue) > 0; queue = queue[1:] {
		for seq := range p.past.Derived(queue[0]) {
			if !p.erasure.GetCascade() && len(p.derived) == p.x.options.MaxFacts {
				break // these are only counted
			}
			if !p.reaches(seq) {
				p.derived[seq] = queue[0]
				queue = append(queue, seq)
			}
			if err := p.step(ctx); err != nil {
				return err
			}
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	derived := slices.Sorted(maps.Keys(p.derived))
	if !p.erasure.GetCascade() {
		for seq := range p.past.Retained(slices.Values(derived)) {
			p.leaveBehind(seq)
		}
		return nil
	}
	err := p.each(ctx, slices.Values(derived), func(e *chain.Entry) error { return p.consider(e, p.derived[e.Seq]) })
	slices.Sort(p.going)
	p.sortEntries()
	return err
}

func (p *plan) sortEntries() {
	slices.SortFunc(p.erasure.Entries, func(a, b *entryv1.Erased) int { return cmp.Compare(a.GetSeq(), b.GetSeq()) })
}

func (p *plan) leaveBehind(seq chain.Seq) {
	p.leftBehind = append(p.leftBehind, seq)
	list(&p.shown.LeftBehind, &p.shown.LeftBehindSeqs, uint64(seq))
}

// reaches reports whether a fact is of the target, or derives from it.
func (p *plan) reaches(seq chain.Seq) bool {
	_, root := slices.BinarySearch(p.roots, seq)
	return root || p.derived[seq] != 0
}

// hasConsidered is reaches, but for the facts that are only left behind.
func (p *plan) hasConsidered(seq chain.Seq) bool {
	return p.reaches(seq) && (p.erasure.GetCascade() || p.derived[seq] == 0)
}

// list counts an item, and keeps it if there is room.
func list[T any](count *uint64, items *[]T, item T) {
	*count++
	if len(*items) < lacunav1.MaxListed {
		*items = append(*items, item)
	}
}
