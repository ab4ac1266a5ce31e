package erasure

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/search"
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
		for _, seq := range p.found.Damaged {
			list(&p.shown.Damaged, &p.shown.DamagedSeqs, uint64(seq))
		}
		return p.expandSeqs(ctx, slices.Values(p.found.Matches))
	case entryv1.Target_TARGET_BLOB:
		return p.expandBlob()
	case entryv1.Target_TARGET_RETENTION:
		return p.expandRetention(ctx)
	default:
		seqs := ascending(p.GetFacts())
		if last := seqs[len(seqs)-1]; last >= p.past.Size() {
			return fmt.Errorf("entry %d: %w: the ledger ends at %d", last, ledger.ErrNotFound, p.past.Size()-1)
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

func (p *plan) expandSeqs(ctx context.Context, seqs iter.Seq[chain.Seq]) error {
	for e, err := range p.l.Scattered(ctx, seqs) {
		if err != nil {
			return err
		}
		if err := p.root(e); err != nil {
			return err
		}
	}
	return nil
}

func (p *plan) expandStream(ctx context.Context) error {
	for s, err := range p.l.Scan(ctx, ledger.Selection{To: p.past.Size(), Stream: p.GetStream()}) {
		if err != nil {
			return err
		}
		if err := p.root(&s.Entry); err != nil {
			return err
		}
	}
	if len(p.roots) == 0 {
		return fmt.Errorf("no fact has this stream: %w", ledger.ErrNotFound)
	}
	return nil
}

func (p *plan) expandSubject(ctx context.Context) error {
	name, ok := p.l.Name(p.GetSubject())
	if !ok || p.past.Shredded(name.Number) {
		return nil
	}
	p.subject, p.named = name, name
	if err := p.expandSeqs(ctx, p.past.About(name.Number)); err != nil {
		return err
	}
	return p.noteReasons(ctx)
}

func (p *plan) expandBlob() error {
	ref, owner, ok := p.past.Claimed(chain.Claim(p.GetBlob()))
	if !ok {
		return fmt.Errorf("no content has this claim: %w", ledger.ErrNotFound)
	}
	if ref.Sharing == chain.Own && owner.IsFact() && owner.Fact.Payload == ref {
		return p.root(owner)
	}
	if p.GetCascade() {
		return invalid("cascade", "starts from facts, and this blob is not a fact's own payload, so the facts that cite it stay")
	}
	by, erased := p.past.ShreddedBy(ref.Number)
	if !erased && ref.Sharing == chain.Own {
		by, erased = p.past.ErasedBy(owner.Seq)
	}
	if !erased {
		p.named = ref
		return nil
	}
	e, err := p.l.Entry(by)
	if err == nil && e.Kind() == chain.KindExpiry {
		return fmt.Errorf("this upload expired before a fact cited it, and entry %d had it shredded: %w", by, ledger.ErrNotFound)
	}
	p.noteErased(by)
	return err
}

// search brings what a request has found up to the ledger's end.
func (x *Eraser) search(ctx context.Context, r *request) error {
	for searches := 0; searches < maxSearches && r.found.Next < x.l.Size(); searches++ {
		for s, err := range search.Facts(ctx, x.l, r.text, r.found.Next, x.l.Size()) {
			if err != nil {
				return err
			}
			r.found = search.Stretch{Matches: append(r.found.Matches, s.Matches...), Damaged: append(r.found.Damaged, s.Damaged...), Next: s.Next}
		}
	}
	return nil
}
