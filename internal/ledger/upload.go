package ledger

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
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

	u := &upload{who: who, fresh: fresh, record: record, expires: l.Clock().Add(ttl)}
	sub := &submission{link: u.link, size: len(record) + 1024, err: ErrStale}
	for errors.Is(sub.err, ErrStale) {
		l.sequencer.submit(sub)
	}
	used = sub.linked && u.blob.Ref == fresh.Ref
	l.uploads.expect(u.expires)
	if sub.err != nil {
		return nil, sub.err
	}
	return &lacunav1.UploadResponse{
		Claim: u.blob.Ref.Claim[:], Salt: u.blob.Salt[:], Size: uint64(w.Size()), ExpiresAt: timestamppb.New(u.expires),
	}, nil
}

// CancelUpload shreds an upload that who made, unless a fact has cited it.
func (l *Ledger) CancelUpload(ctx context.Context, who chain.Principal, claim chain.Claim) (cited bool, _ error) {
	l.uploads.expiring.Lock()
	defer l.uploads.expiring.Unlock()
	for {
		past := l.Past()
		ref, owner, ok := past.Claimed(claim)
		switch {
		case past.Err() != nil:
			return false, past.Err()
		case !ok || ref.Sharing != chain.Own || owner.Principal != who:
			return false, fmt.Errorf("no upload of yours that is not shared has this claim: %w", ErrNotFound)
		case owner.IsFact():
			return true, nil
		case past.Shredded(ref.Number):
			return false, l.shredExpiries(ctx)
		}
		err := l.expire(context.WithoutCancel(ctx), past, map[chain.BlobNumber]chain.BlobRef{ref.Number: ref}, 0)
		if !errors.Is(err, ErrStale) {
			return false, err
		}
	}
}

// An upload is sealed content on its way into the chain.
type upload struct {
	who         chain.Principal
	fresh, blob blobstore.Sealed // blob is another if the same bytes were shared already
	record      []byte
	expires     time.Time
}

func (u *upload) link(k *linker) error {
	if u.blob = u.fresh; u.fresh.Ref.Sharing == chain.Own {
		k.carry(u.record)
	} else if u.blob = k.share(u.fresh, u.record); u.blob.Ref != u.fresh.Ref {
		// A renewal never shortens the wait, so the last upload of a blob speaks for all.
		if k.basis = k.first; k.since(claimTerm(u.blob.Ref.Claim)) {
			return ErrStale // that one cannot be read until it is durable
		}
		if until, waits := k.waitsUntil(u.blob.Ref); waits && until.After(u.expires) {
			u.expires = until
		}
	}
	e := &chain.Entry{Principal: u.who, Record: &entryv1.Record{Kind: &entryv1.Record_Upload{
		Upload: &entryv1.Upload{Blob: u.blob.Ref.Proto(), ExpiresAt: timestamppb.New(u.expires)},
	}}}
	if err := e.Validate(); err != nil {
		return err
	}
	_, err := k.add(e)
	return err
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
