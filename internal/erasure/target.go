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

// maxSearches is how often a search goes on over what was appended while it ran.
const maxSearches = 4

// expand considers each entry of the target, oldest first.
func (p *plan) expand(ctx context.Context) error {
	switch p.target {
	case entryv1.Target_TARGET_STREAM:
		return p.expandStream(ctx)
	case entryv1.Target_TARGET_SUBJECT:
		return p.expandSubject(ctx)
	case entryv1.Target_TARGET_CONTAINING:
		p.mayContain = search.MayMatch(ctx, p.state, p.texts[0], search.InsideWord)
		for _, seq := range p.found.Damaged {
			p.noteDamaged(seq)
		}
		for _, upload := range p.found.Uploads {
			if !p.past.Shredded(upload.Number) && !slices.Contains(p.targetBlobs, upload) {
				p.targetBlobs = append(p.targetBlobs, upload)
			}
		}
		return p.expandSeqs(ctx, slices.Values(p.found.Matches))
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
	return p.consider(e, 0)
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

func (p *plan) expandSubject(ctx context.Context) error {
	var numbers []chain.BlobNumber
	for _, subject := range p.subjects {
		name := p.state.FindName(subject)
		p.doubt = name.Doubt()
		p.shown.UnreadNames = uint64(len(name.Unread))
		if len(name.Blobs) == 0 {
			p.unmatched++
		}
		for _, ref := range name.Blobs {
			if !p.past.Shredded(ref.Number) && !slices.Contains(p.subjectBlobs, ref) {
				p.subjectBlobs = append(p.subjectBlobs, ref)
				numbers = append(numbers, ref.Number)
			}
		}
	}
	if len(numbers) == 0 {
		return nil
	}
	p.targetBlobs = p.subjectBlobs
	if err := p.expandSeqs(ctx, p.past.About(numbers...)); err != nil {
		return err
	}
	return p.noteReasons(ctx)
}

func (p *plan) expandBlob() error {
	ref, owner, ok := p.past.Claimed(chain.Claim(p.GetBlob()))
	if !ok {
		return cmp.Or(p.past.Err(), fmt.Errorf("no content has this claim: %w", fault.ErrNotFound))
	}
	if ref.Sharing == chain.Own && owner.IsFact() && owner.Fact.Payload == ref {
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

// search brings what a request has found up to the ledger's end.
func (x *Eraser) search(ctx context.Context, r *request) error {
	for searches := 0; searches < maxSearches && r.found.Next < x.state.Size(); searches++ {
		for s, err := range search.Facts(ctx, x.state, r.texts[0], r.found.Next, x.state.Size()) {
			if err != nil {
				return err
			}
			r.found.Matches = append(r.found.Matches, s.Facts()...)
			r.found.Damaged = append(r.found.Damaged, s.Damaged...)
			r.found.Uploads = slices.Concat(r.found.Uploads, s.Uploads, s.UploadsInsideWords)
			r.found.Next = s.Next
		}
	}
	return nil
}
