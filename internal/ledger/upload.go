package ledger

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const (
	expiryInterval = time.Second
	// maxExpiry is how many uploads one expiry entry lists.
	maxExpiry = 900
)

// Upload stores content for a fact to cite, in flat memory. fill writes the
// content. A ttl of 0 is the default.
func (l *Ledger) Upload(ctx context.Context, who chain.Principal, shared bool, ttl time.Duration, fill func(io.Writer) error) (*lacunav1.UploadResponse, error) {
	if ttl < 0 {
		return nil, invalid("ttl", "is negative")
	} else if ttl == 0 {
		ttl = lacunav1.DefaultUploadTTL
	}
	if err := l.admit(ctx); err != nil {
		return nil, err
	}
	sharing := chain.Own
	if shared {
		sharing = chain.SharedContent
	}
	w, used := l.blobs.NewWriter(sharing), false
	defer func() {
		if used {
			return
		}
		if err := w.Abort(); err != nil {
			l.options.Log.Warn("an unused upload stays until the next start", "error", err)
		}
	}()
	if err := fill(uploadWriter{l, w}); err != nil {
		return nil, err
	}
	record, fresh, err := w.Finish()
	if err != nil {
		l.options.Reserve.Spend(err)
		return nil, writeError(err)
	}

	blob, expires := fresh, timestamppb.New(l.Now().Add(ttl))
	sub := &submission{size: len(record) + 1024}
	sub.link = func(k *linker) error {
		if shared {
			blob = k.share(fresh, record)
		} else {
			k.carry(record)
		}
		upload := &entryv1.Upload{Blob: blob.Ref.Proto(), ExpiresAt: expires}
		e := &chain.Entry{Principal: who, Record: &entryv1.Record{Kind: &entryv1.Record_Upload{Upload: upload}}}
		if err := e.Validate(); err != nil {
			return err
		}
		_, err := k.add(e)
		return err
	}
	l.sequencer.submit(sub)
	used = sub.linked && blob.Ref == fresh.Ref
	l.uploads.expect(expires.AsTime())
	if sub.err != nil {
		return nil, sub.err
	}
	return &lacunav1.UploadResponse{Claim: blob.Ref.Claim[:], Salt: blob.Salt[:], Size: uint64(w.Size()), ExpiresAt: expires}, nil
}

type uploadWriter struct {
	l *Ledger
	w *blobstore.Writer
}

func (u uploadWriter) Write(p []byte) (int, error) {
	if u.w.Size()+int64(len(p)) > lacunav1.MaxBlobSize {
		return 0, invalid("data", fmt.Sprintf("is longer than the limit of %d bytes", int64(lacunav1.MaxBlobSize)))
	}
	n, err := u.w.Write(p)
	u.l.options.Reserve.Spend(err)
	return n, writeError(err)
}

// waitsUntil returns when the last upload of a blob expires, unless a fact has cited it.
func (p *Past) waitsUntil(ref chain.BlobRef) (until time.Time, waits bool) {
	for range p.Citing(ref) {
		return until, false
	}
	for seq := range p.each(claimTerm(ref.Claim), false) {
		if e := p.entry(seq); e != nil && e.Record.GetUpload() != nil {
			if at := e.Record.GetUpload().GetExpiresAt().AsTime(); at.After(until) {
				until, waits = at, true
			}
		}
	}
	return until, waits
}

func (p *Past) expired(ref chain.BlobRef, now time.Time) bool {
	until, waits := p.waitsUntil(ref)
	return waits && !now.Before(until)
}

// uploads knows when to look for expired uploads, and from where.
type uploads struct {
	expiring sync.Mutex
	oldest   chain.Seq // no upload before it is waiting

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
	for now := l.Now(); u.begin(now); {
		past := l.Past()
		expired, err := l.findExpired(ctx, past, now)
		if err == nil && len(expired) > 0 {
			err = l.expire(ctx, past, expired)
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
			if waits = false; l.blobs.HasSecret(ref.Number) && l.isExpiry(by) {
				if err := l.Shred(ctx, by); err != nil { // an earlier attempt failed after its entry
					return nil, err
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

func (l *Ledger) isExpiry(seq chain.Seq) bool {
	return l.Past().has(l.terms.text(tagKind, string(chain.KindExpiry)), seq)
}

func (l *Ledger) expire(ctx context.Context, basis *Past, expired map[chain.BlobNumber]chain.BlobRef) error {
	expiry := new(entryv1.Expiry)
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
	if err := l.Shred(ctx, e.Seq); err != nil {
		return err
	}
	return l.Reclaim(ctx)
}
