package ledger

import (
	"context"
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
