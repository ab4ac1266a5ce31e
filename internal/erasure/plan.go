package erasure

import (
	"cmp"
	"context"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/zeebo/blake3"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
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
	// idle says that an order would add nothing to what the chain has.
	idle    bool
	keepers []chain.Seq
	// mayContain tests a later fact for the text, if that is the target, or for beginning a due fact's period anew.
	mayContain func(*chain.Entry) bool
	// due takes in the facts of a retention run.
	due dueBound

	streamIDs    []chain.StreamID
	subjectBlobs []chain.BlobRef // the blobs of the subjects
	targetBlobs  []chain.BlobRef // those, or the blob that is the target, or uploads that hold the text
	// unmatched counts the subjects that the ledger does not have, and doubt says why it may have more of them.
	unmatched int
	doubt     error
	// damaged has the entries that may be of the target, and could not be read.
	damaged    map[chain.Seq]bool
	leftBehind []chain.Seq
	// roots are the facts of the target, ascending, whether they go or not.
	roots []chain.Seq
	// derived maps what derives from them to the fact that it was reached through.
	derived  map[chain.Seq]chain.Seq
	going    []chain.Seq // ascending
	cited    map[chain.BlobNumber]citation
	blockers map[chain.Seq]*lacunav1.Blocker
	// firstErasedBy is the first entry that erased any of the target.
	firstErasedBy chain.Seq
	// priorErasures holds every entry that erased any of the target, or of what its cascade reached.
	priorErasures map[chain.Seq]bool
}

// plan is step 1.
func (x *Eraser) plan(ctx context.Context, r *request, dry bool) (*plan, error) {
	past := x.state.Past()
	if r.target == entryv1.Target_TARGET_CONTAINING {
		if err := x.search(ctx, r); err != nil {
			return nil, err
		}
		past = x.state.PastAt(r.found.Next)
	}
	p := &plan{
		request: r, state: x.state, past: past, x: x, protection: newProtection(x.state, past), dry: dry,
		erasure: &entryv1.Erasure{Target: r.target, Cascade: r.GetCascade()}, shown: &lacunav1.Plan{Origin: x.state.Origin()},
		derived: map[chain.Seq]chain.Seq{}, cited: map[chain.BlobNumber]citation{}, blockers: map[chain.Seq]*lacunav1.Blocker{},
		priorErasures: map[chain.Seq]bool{}, damaged: map[chain.Seq]bool{},
	}
	for _, step := range []func(context.Context) error{p.expand, p.follow, p.decideNamed, p.decideCited, p.judge} {
		if err := cmp.Or(step(ctx), p.past.Err()); err != nil {
			return nil, err
		}
	}
	return p, nil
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
	p.notePermanent(e)
	if by, erased := p.past.ErasedBy(e.Seq); erased {
		p.priorErasures[by] = true
		if cascadeFrom == 0 {
			p.noteErased(by)
		}
		return nil
	}
	if !e.IsFact() && e.Record.GetReason() == nil {
		return fault.Invalid("facts", fmt.Sprintf("entry %d is of kind %s: it is no fact and has no reason, so it has nothing to erase", e.Seq, e.Kind()))
	}
	if blockers := p.protection.blockers(e); len(blockers) > 0 {
		p.shown.Withheld++
		for _, by := range blockers {
			p.blocker(by).Facts++
		}
		return nil
	}
	if p.full() {
		return fault.Invalid("erasure", fmt.Sprintf("reaches more than the limit of %d facts; erase it in parts, by stream or by fact", p.x.options.MaxFacts))
	}
	p.take(e, cascadeFrom)
	return nil
}

func (p *plan) full() bool { return len(p.going) == p.x.options.MaxFacts }

func (p *plan) take(e *chain.Entry, cascadeFrom chain.Seq) {
	p.going = append(p.going, e.Seq)
	if !p.dry {
		erased := &entryv1.Erased{Seq: uint64(e.Seq), CascadeFrom: uint64(cascadeFrom), Record: !e.IsFact()}
		footprint := e.Footprint()
		for _, id := range footprint.Taken(nil, p.past.Shredded) {
			erased.Blobs = append(erased.Blobs, id.Proto())
		}
		p.erasure.Entries = append(p.erasure.Entries, erased)
	}
	if len(p.shown.GetEntries()) < lacunav1.MaxListed {
		stream, _ := p.state.StreamText(e) // a name that is erased or damaged is left out
		p.shown.Entries = append(p.shown.Entries, &lacunav1.PlannedEntry{
			Seq: uint64(e.Seq), Kind: string(e.Kind()), CascadeFrom: uint64(cascadeFrom),
			// Copies, since one string would keep all the entries that were read with it.
			Stream: stream, Type: strings.Clone(e.Fact.Type),
		})
	}
	if !e.IsFact() {
		p.shown.Reasons++
		return
	}
	p.shown.Facts++
	if cascadeFrom != 0 {
		p.shown.Cascaded++
	}
	p.noteCitations(e)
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
			if !p.GetCascade() && len(p.derived) == p.x.options.MaxFacts {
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
	if !p.GetCascade() {
		for seq := range p.past.Retained(slices.Values(derived)) {
			p.leaveBehind(seq)
		}
		return nil
	}
	err := p.each(ctx, slices.Values(derived), func(e *chain.Entry) error { return p.consider(e, p.derived[e.Seq]) })
	slices.Sort(p.going)
	slices.SortFunc(p.erasure.Entries, func(a, b *entryv1.Erased) int { return cmp.Compare(a.GetSeq(), b.GetSeq()) })
	return err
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

// list counts an item, and keeps it if there is room.
func list[T any](count *uint64, items *[]T, item T) {
	*count++
	if len(*items) < lacunav1.MaxListed {
		*items = append(*items, item)
	}
}

func removes(p *lacunav1.Plan) bool { return p.GetFacts()+p.GetReasons()+p.GetNames()+p.GetBlobs() > 0 }

// judge decides whether the erasure is refused, and whether it is needed.
func (p *plan) judge(ctx context.Context) error {
	for _, seq := range slices.Sorted(maps.Keys(p.blockers)) {
		b := p.blockers[seq]
		p.erasure.Withheld = append(p.erasure.Withheld, &entryv1.Withheld{By: b.GetSeq(), Facts: b.GetFacts()})
		if len(p.shown.GetBlockers()) < lacunav1.MaxListed {
			p.shown.Blockers = append(p.shown.Blockers, b)
		}
	}
	if len(p.blockers) > 0 && !p.skipHeld {
		p.refusal = refusalBy(p.shown.GetBlockers()[0], len(p.blockers)-1)
		p.shown.Refusal = p.refusal.Error()
	}
	if unsure(p.shown) {
		p.erasure.Target = entryv1.Target_TARGET_FACTS // its record and certificate must not speak for the whole target
	}
	deferred, err := p.firstErasure(ctx)
	// An order that removes nothing is still worth its entry if it says what a hold deferred.
	known := !slices.ContainsFunc(p.erasure.GetWithheld(), func(w *entryv1.Withheld) bool { return !deferred[w.GetBy()] })
	p.idle = !removes(p.shown) && (known || p.target == entryv1.Target_TARGET_RETENTION)
	return err
}

// firstErasure shows the first erasure of any of the target, and returns what withheld facts from it.
func (p *plan) firstErasure(ctx context.Context) (map[uint64]bool, error) {
	if p.firstErasedBy == 0 {
		return nil, nil
	}
	part, err := p.state.Entry(p.firstErasedBy)
	if err != nil {
		return nil, err
	}
	p.shown.FirstErasure = uint64(part.ErasureSeq())
	_, withheld, err := firstEntry(ctx, p.state, part.ErasureSeq())
	by := map[uint64]bool{}
	for _, w := range withheld {
		by[w.GetBy()] = true
	}
	return by, err
}

func refusalBy(b *lacunav1.Blocker, others int) error {
	rule := chain.RuleHold
	by := fmt.Sprintf("hold %d", b.GetSeq())
	if b.GetKind() != string(chain.KindHold) {
		rule = chain.RuleRetention
		by = fmt.Sprintf("retention rule %d of policy %q", b.GetSeq(), b.GetPolicy())
	}
	what := fmt.Sprintf("%d of the facts", b.GetFacts())
	if b.GetFacts() == 0 {
		what = "the name or blob"
	}
	if others > 0 {
		what += fmt.Sprintf(", beside %d more of its like", others)
	}
	return &chain.RuleError{Rule: rule, Problem: fmt.Sprintf("%s keeps %s, so the erasure is refused; --skip-held erases the rest", by, what)}
}

// token stands for what the plan removes, withholds and leaves behind. It is made
// of the origin, seqs and blob numbers alone, so it tells nothing of any content or name.
func (p *plan) token() string {
	e := p.erasure
	text := fmt.Appendf(nil, "%s %v %v %d %d %d %d %d %d;", p.state.Origin(), e.GetTarget(), e.GetCascade(),
		len(p.going), len(p.leftBehind), len(e.GetUncited()), len(e.GetNamed()), p.shown.GetDamaged(), p.shown.GetUnreadNames())
	for _, seq := range slices.Concat(p.going, p.leftBehind) {
		text = binary.AppendUvarint(text, uint64(seq))
	}
	for _, ref := range slices.Concat(e.GetUncited(), e.GetNamed()) {
		text = binary.AppendUvarint(text, ref.GetNumber())
	}
	for _, w := range e.GetWithheld() {
		text = binary.AppendUvarint(binary.AppendUvarint(text, w.GetBy()), w.GetFacts())
	}
	sum := blake3.Sum256(text)
	return hex.EncodeToString(sum[:16]) + p.bound()
}

// review fails the order for a fact that came after the plan and would have been in it.
// One that would only be left behind is added to a plan that nobody has confirmed.
func (p *plan) review(e *chain.Entry, confirmed bool) error {
	derives := false
	for link := range e.Fact.Links() {
		derives = derives || p.reaches(link)
	}
	belongs := slices.Contains(p.streamIDs, e.Fact.StreamID()) || p.isAbout(e) || derives && (p.GetCascade() || confirmed)
	if belongs || p.mayContain != nil && p.mayContain(e) {
		return fmt.Errorf("%w: fact %d came after the plan, and may belong in it", fault.ErrStale, e.Seq)
	}
	if derives {
		p.derived[e.Seq] = e.Seq
		p.leaveBehind(e.Seq)
	}
	return nil
}

// isAbout reports whether a fact has one of the target's subjects.
func (p *plan) isAbout(e *chain.Entry) bool {
	return slices.ContainsFunc(e.Fact.Subjects, func(name chain.BlobRef) bool { return slices.Contains(p.subjectBlobs, name) })
}
