package ledger

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

const (
	expiryInterval = time.Second
	// maxExpiry is how many uploads one expiry entry lists.
	maxExpiry = 900
)

// waitsUntil returns when the last upload of a blob expires, unless a fact has cited it.
func (p *Past) waitsUntil(ref chain.BlobRef) (until time.Time, waits bool) {
	for range p.Citing(ref) {
		return until, false
	}
	if seq, ok := p.last(claimTerm(ref.Claim)); ok {
		if e := p.entry(seq); e != nil && e.Record.GetUpload() != nil {
			return e.Record.GetUpload().GetExpiresAt().AsTime(), true
		}
	}
	return until, false
}

func (p *Past) expired(ref chain.BlobRef, _ time.Time) bool {
	until, waits := p.waitsUntil(ref)
	return waits && !p.l.Clock().Before(until)
}

// uploads knows when to look for expired uploads, and from where.
type uploads struct {
	expiring sync.Mutex
	oldest   chain.Seq // no upload before it is waiting
	// unfinished are the expiries whose shredding failed, perhaps with only sealed bytes left to show it.
	unfinished []chain.Seq

	mu   sync.Mutex
	due  time.Time // zero at start, when any may be
	idle bool      // none is waiting
}

func (u *uploads) expect(at time.Time) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.idle || at.Before(u.due) {
		u.due, u.idle = at, false
	}
}

// begin reports whether an upload may have expired, and leaves it to the caller to say when the next will.
func (u *uploads) begin(now time.Time) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.idle || now.Before(u.due) {
		return false
	}
	u.idle = true
	return true
}

func (l *Ledger) expireUploads(ctx context.Context) {
	ticker := time.NewTicker(expiryInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if err := l.ExpireUploads(ctx); err != nil && ctx.Err() == nil {
			l.options.Log.Warn("expired uploads were not shredded", "error", err)
		}
	}
}

// ExpireUploads shreds the uploads that no fact cited in time. The ledger calls it by itself.
func (l *Ledger) ExpireUploads(ctx context.Context) error {
	u := &l.uploads
	u.expiring.Lock()
	defer u.expiring.Unlock()
	for now := l.Clock(); u.begin(now); {
		past := l.Past()
		expired, err := l.findExpired(ctx, past, now)
		if err == nil && len(expired) > 0 {
			err = l.expire(ctx, past, expired, 0)
		}
		if err == nil {
			err = l.shredExpiries(ctx)
		}
		if errors.Is(err, ErrStale) || err == nil && len(expired) == maxExpiry {
			u.expect(now)
		} else if err != nil {
			u.expect(now.Add(time.Minute))
			return err
		}
	}
	return nil
}

func (l *Ledger) findExpired(ctx context.Context, past *Past, now time.Time) (map[chain.BlobNumber]chain.BlobRef, error) {
	u := &l.uploads
	expired, settled := map[chain.BlobNumber]chain.BlobRef{}, true
	for e, err := range l.Records(ctx, chain.KindUpload, u.oldest) {
		if err != nil || e.Seq >= past.Size() || len(expired) == maxExpiry {
			return expired, firstError(err, past.Err())
		}
		ref := chain.RefFromProto(e.Record.GetUpload().GetBlob())
		until, waits := past.waitsUntil(ref)
		if by, shredded := past.ShreddedBy(ref.Number); shredded {
			if waits = false; l.blobs.HasSecret(ref.Number) { // an earlier attempt may have failed after its entry
				if order := past.entry(by); order != nil && order.Kind() == chain.KindExpiry {
					u.unfinished = append(u.unfinished, by)
				}
			}
		}
		if settled = settled && !waits && past.Err() == nil; settled {
			u.oldest = e.Seq + 1
		} else if waits && now.Before(until) {
			u.expect(until)
		} else if waits {
			expired[ref.Number] = ref
		}
	}
	return expired, past.Err()
}

func (l *Ledger) expire(ctx context.Context, basis *Past, expired map[chain.BlobNumber]chain.BlobRef, duplicateOf chain.Seq) error {
	expiry := &entryv1.Expiry{DuplicateOf: uint64(duplicateOf)}
	for _, ref := range expired {
		expiry.Blobs = append(expiry.Blobs, ref.Proto())
	}
	e := &chain.Entry{Principal: chain.Daemon, Record: &entryv1.Record{Kind: &entryv1.Record_Expiry{Expiry: expiry}}}
	sub := &submission{essential: true, size: e.MaxSize() + 2}
	sub.link = func(k *linker) error {
		k.basis = basis.Size()
		for _, ref := range expired {
			if k.since(claimTerm(ref.Claim)) || k.since(number(tagCites, ref.Number)) || k.Shredded(ref.Number) {
				return ErrStale
			}
		}
		_, err := k.add(e)
		return err
	}
	if l.sequencer.submit(sub); sub.err != nil {
		return sub.err
	}
	if err := l.shredExpiries(ctx, e.Seq); err != nil {
		return err
	}
	return l.Reclaim(ctx)
}

// shredExpiries first tries the unfinished ones again, since a start repeats only the last.
func (l *Ledger) shredExpiries(ctx context.Context, seqs ...chain.Seq) (err error) {
	u := &l.uploads
	due := slices.Concat(u.unfinished, seqs)
	slices.Sort(due)
	u.unfinished = slices.DeleteFunc(slices.Compact(due), func(seq chain.Seq) bool {
		failure := l.Shred(ctx, seq)
		err = errors.Join(err, failure)
		return failure == nil
	})
	return err
}

// A redundantUpload is one that a retry cited in place of a fact's own content.
type redundantUpload struct {
	claim chain.Claim
	of    chain.Seq
}

// expireRedundant shreds such uploads at once. Left to wait, each would be a
// copy of a fact's content that the fact's erasure knows nothing of.
func (l *Ledger) expireRedundant(ctx context.Context, uploads []redundantUpload) {
	if len(uploads) == 0 {
		return
	}
	l.uploads.expiring.Lock()
	defer l.uploads.expiring.Unlock()
	for _, u := range uploads {
		past := l.Past()
		ref, _, ok := past.Claimed(u.claim)
		if _, waits := past.waitsUntil(ref); !ok || !waits || ref.Sharing != chain.Own || past.Shredded(ref.Number) {
			continue
		}
		err := l.expire(context.WithoutCancel(ctx), past, map[chain.BlobNumber]chain.BlobRef{ref.Number: ref}, u.of)
		if err != nil && !errors.Is(err, ErrStale) {
			l.options.Log.Warn("an upload that repeats a fact stays until it expires", "blob", ref.Number, "error", err)
			l.uploads.expect(l.Now())
		}
	}
}

// duplicated reports whether an upload was shredded for repeating a fact.
func (p *Past) duplicated(claim chain.Claim, fact chain.Seq) bool {
	ref, _, _ := p.Claimed(claim)
	by, shredded := p.ShreddedBy(ref.Number)
	if !shredded {
		return false
	}
	e := p.entry(by)
	return e != nil && chain.Seq(e.Record.GetExpiry().GetDuplicateOf()) == fact
}

// Waiting returns the blob that e uploads, if no fact has cited it and it is not shredded.
func (p *Past) Waiting(e *chain.Entry) (chain.BlobRef, bool) {
	ref := chain.RefFromProto(e.Record.GetUpload().GetBlob())
	if ref.IsZero() || p.Shredded(ref.Number) {
		return ref, false
	}
	_, waits := p.waitsUntil(ref)
	return ref, waits
}
