package erasure

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/search"
	"github.com/lacuna-ledger/lacuna/internal/state"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// expand considers each entry of the target, oldest first.
func (p *plan) expand(ctx context.Context) error {
	switch p.target {
	case entryv1.Target_TARGET_STREAM:
		return p.expandStream(ctx)
	case entryv1.Target_TARGET_SUBJECT:
		return p.expandSeqs(ctx, p.past.About(p.person...))
	case entryv1.Target_TARGET_CONTAINING:
		return p.expandContaining(ctx)
	case entryv1.Target_TARGET_REST:
		return p.expandRest(ctx)
	case entryv1.Target_TARGET_BLOB:
		return p.expandBlob()
	case entryv1.Target_TARGET_RETENTION:
		return p.expandRetention(ctx)
	default:
		if err := p.state.CheckSeqs(p.GetOrigin(), p.GetFacts()...); err != nil {
			return err
		}
		seqs := ascending(p.GetFacts())
		if last := seqs[len(seqs)-1]; last >= p.past.Size() {
			return fmt.Errorf("entry %d: %w: the ledger ends at %d", last, fault.ErrNotFound, p.past.Size()-1)
		}
		return p.expandSeqs(ctx, slices.Values(seqs))
	}
}

func ascending(given []uint64) []chain.Seq {
	seqs := make([]chain.Seq, len(given))
	for i, seq := range given {
		seqs[i] = chain.Seq(seq)
	}
	slices.Sort(seqs)
	return slices.Compact(seqs)
}

func (p *plan) root(e *chain.Entry) error {
	p.roots = append(p.roots, e.Seq)
	return p.consider(e, p.rest[e.Seq].cascadeFrom)
}

// expandSeqs makes roots of the entries that are damaged too, since the index knows what derives from them.
func (p *plan) expandSeqs(ctx context.Context, seqs iter.Seq[chain.Seq]) error {
	err := p.each(ctx, seqs, func(e *chain.Entry) error {
		if p.target == entryv1.Target_TARGET_STREAM && !slices.Contains(p.streamIDs, e.Fact.StreamID()) {
			return nil // the index has only hashes of streams
		}
		return p.root(e)
	})
	for seq := range p.damaged {
		if _, unsearched := slices.BinarySearch(p.found.Damaged, seq); !unsearched {
			p.roots = append(p.roots, seq)
		}
	}
	slices.Sort(p.roots)
	return err
}

func (p *plan) expandStream(ctx context.Context) error {
	for i, stream := range p.streams {
		found, err := p.state.FindStream(stream)
		if err != nil {
			return err
		}
		p.streamIDs = append(p.streamIDs, found.IDs()...)
		if !p.state.HasFacts(state.Selection{To: p.past.Size(), Streams: found.IDs()}) {
			return fmt.Errorf("no fact has %s: %w", Which("stream", i, p.streams), fault.ErrNotFound)
		}
		if !p.GetStreamNames() {
			continue
		}
		if found.Text != "" {
			p.showPermanentStream(found.Text)
		}
		for _, name := range found.Names {
			p.streamMatches[name.Number] = &streamMatch{ref: name, listed: true}
		}
	}
	return p.expandSeqs(ctx, p.state.Candidates(state.Selection{To: p.past.Size(), Streams: p.streamIDs}))
}

// Which points to one of a request's names without repeating it, since errors are logged.
func Which(field string, i int, names []string) string {
	if len(names) == 1 {
		return "this " + field
	}
	return fmt.Sprintf("%s %d of the %d given", field, i+1, len(names))
}

// expandContaining takes the facts that hold the text. One that holds it only in its actor's name loses only that name.
func (p *plan) expandContaining(ctx context.Context) error {
	p.mayContain = search.MayMatch(ctx, p.state, p.sought.Text, p.sought.Least)
	for _, seq := range p.found.Damaged {
		p.noteDamaged(seq)
	}
	matches := p.found.Matches
	blobs := slices.Clone(p.found.Uploads)
	inside := slices.Clone(p.found.InsideWords)
	for _, actor := range p.found.Actors {
		if actor.Match >= p.sought.Least {
			blobs = append(blobs, actor.Name)
		} else {
			inside = append(inside, actor.Seq)
		}
	}
	if p.GetSubstring() {
		matches = slices.Sorted(slices.Values(slices.Concat(matches, inside)))
		blobs = append(blobs, p.found.UploadsInsideWords...)
		inside = nil
	}
	slices.SortFunc(blobs, func(a, b chain.BlobRef) int { return cmp.Compare(a.Number, b.Number) })
	p.targetBlobs = slices.DeleteFunc(slices.Compact(blobs), func(ref chain.BlobRef) bool { return p.past.Shredded(ref.Number) })
	slices.Sort(inside)
	for seq := range p.past.Retained(slices.Values(slices.Compact(inside))) {
		list(&p.shown.InsideWords, &p.shown.InsideWordSeqs, uint64(seq))
	}
	return p.expandSeqs(ctx, slices.Values(matches))
}

func (p *plan) expandBlob() error {
	ref, owner, ok := p.past.Claimed(chain.Claim(p.GetBlob()))
	if !ok {
		return cmp.Or(p.past.Err(), fmt.Errorf("no content has this claim: %w", fault.ErrNotFound))
	}
	if ref.Sharing == chain.Own && owner.IsFact() && (owner.Fact.Payload == ref || owner.Fact.StoredPayload() == ref) {
		return p.root(owner)
	}
	if p.GetCascade() {
		return fault.Invalid("cascade", "starts from facts, and this blob is not a fact's own payload, so the facts that cite it stay")
	}
	by, erased := p.past.ShreddedBy(ref.Number)
	if !erased && ref.Sharing == chain.Own {
		by, erased = p.past.ErasedBy(owner.Seq)
	}
	if !erased {
		p.targetBlobs = []chain.BlobRef{ref}
		return nil
	}
	e, err := p.state.Entry(by)
	if err == nil && e.Kind() == chain.KindExpiry {
		return fmt.Errorf("this upload expired before a fact cited it, and entry %d had it shredded: %w", by, fault.ErrNotFound)
	}
	p.noteErased(by)
	return err
}
