package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/sequencer"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Offer sends the file of a large blob to the other members of a cluster, so that no
// commit waits for it. If no entry will cite the blob, withdraw must be called.
type Offer func(context.Context, chain.BlobNumber) (withdraw func())

// Upload stores content for a fact to cite, in flat memory. fill writes the
// content. A ttl of 0 is the default.
func (in *Intake) Upload(ctx context.Context, who chain.Principal, shared bool, ttl time.Duration, fill func(io.Writer) error) (*lacunav1.UploadResponse, error) {
	if ttl < 0 {
		return nil, fault.Invalid("ttl", "is negative")
	}
	if err := in.o.Admit(ctx); err != nil {
		return nil, err
	}
	sharing := chain.Own
	if shared {
		sharing = chain.SharedContent
	}
	w := in.o.Blobs.NewWriter(sharing)
	used := false
	withdraw := func() {}
	defer func() {
		if used {
			return
		}
		defer withdraw()
		if err := w.Abort(); err != nil {
			in.o.Log.Warn("an unused upload stays until the next start", "error", err)
		}
	}()
	if err := fill(uploadWriter{w, in.o.Reserve}); err != nil {
		return nil, err
	}
	sealed, fresh, err := w.Finish()
	if err != nil {
		in.o.Reserve.Spend(err)
		return nil, fault.OfDisk(err)
	}

	if in.o.Offer != nil && blobstore.IsLarge(sealed) {
		withdraw = in.o.Offer(ctx, fresh.Ref.Number)
	}
	const entrySize = 1024
	u := &upload{who: who, fresh: fresh, sealed: sealed, expires: in.o.State.Clock().Add(cmp.Or(ttl, lacunav1.DefaultUploadTTL))}
	submission := &sequencer.Submission{Link: u.link, Size: len(sealed) + entrySize, Err: fault.ErrStale}
	for errors.Is(submission.Err, fault.ErrStale) {
		submission.Basis = in.o.State.Size()
		in.o.Sequencer.Submit(submission)
	}
	used = submission.Linked && u.blob.Ref == fresh.Ref
	in.expiries.expect(u.expires)
	if submission.Err != nil {
		return nil, submission.Err
	}
	return &lacunav1.UploadResponse{
		Claim: u.blob.Ref.Claim[:], Salt: u.blob.Salt[:], Size: uint64(w.Size()), ExpiresAt: timestamppb.New(u.expires),
	}, nil
}

// An upload is sealed content on its way into the chain.
type upload struct {
	who         chain.Principal
	fresh, blob blobstore.Sealed // blob is another if the same bytes were shared already
	sealed      []byte
	expires     time.Time
}

func (u *upload) link(o *sequencer.Overlay) error {
	if u.fresh.Ref.Sharing == chain.Own {
		u.blob = u.fresh
		o.Carry(u.sealed)
	} else {
		u.blob = o.Share(&u.fresh, u.sealed)
	}
	if !o.TakeClaim(u.blob.Ref.Claim) {
		return fault.ErrStale // another upload of the same bytes may not be readable yet
	}
	// A renewal never shortens the wait, so the last upload of a blob speaks for all.
	if until, waits := o.WaitsUntil(u.blob.Ref); waits && until.After(u.expires) {
		u.expires = until
	}
	e := &chain.Entry{Principal: u.who, Record: &entryv1.Record{Kind: &entryv1.Record_Upload{
		Upload: &entryv1.Upload{Blob: u.blob.Ref.Proto(), ExpiresAt: timestamppb.New(u.expires)},
	}}}
	if err := e.Validate(); err != nil {
		return err
	}
	_, err := o.Add(e)
	return err
}

type uploadWriter struct {
	w       *blobstore.Writer
	reserve *durable.Reserve
}

func (u uploadWriter) Write(p []byte) (int, error) {
	if u.w.Size()+int64(len(p)) > lacunav1.MaxBlobSize {
		return 0, fault.Invalid("data", fmt.Sprintf("is longer than the limit of %d bytes", int64(lacunav1.MaxBlobSize)))
	}
	// An upload under way must not take the room that a full disk keeps for erasures.
	if err := u.reserve.Hold(); err != nil {
		return 0, fault.OfDisk(err)
	}
	n, err := u.w.Write(p)
	u.reserve.Spend(err)
	return n, fault.OfDisk(err)
}
