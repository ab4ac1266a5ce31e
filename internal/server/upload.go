package server

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func (l ledgerService) Upload(stream lacunav1.LedgerService_UploadServer) error {
	c, uploads := callOf(stream.Context()), &l.s.bounds.uploads
	if err := l.s.takeSlot(uploads, &c.share.uploads); err != nil {
		return err
	}
	parts := uploadParts{stream, newPatience(l.s.config.Limits)}
	first, err := parts.next()
	// Only now is it known whose upload one of the first admin is.
	uploads.giveBack(&c.share.uploads)
	if errors.Is(err, io.EOF) {
		return &chain.FieldError{Field: "request", Problem: "is required: an upload has at least one message"}
	} else if err != nil {
		return err
	}
	owner := l.s.shareOf(c.tenant.name)
	if err := l.s.takeSlot(uploads, &owner.uploads); err != nil {
		return err
	}
	defer uploads.giveBack(&owner.uploads)
	response, err := c.tenant.ledger.Upload(c.ctx, c.Principal, first.GetShared(), first.GetTtl().AsDuration(), func(w io.Writer) error {
		for part := first; ; {
			if _, err := w.Write(part.GetData()); err != nil {
				return err
			}
			part.Data = nil // the first part outlives its room in the budget
			part, err = parts.next()
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
		}
	})
	if err != nil {
		return err
	}
	response.Ref = lacunav1.ClaimPrefix + hex.EncodeToString(response.GetClaim())
	return stream.SendAndClose(response)
}

// uploadParts ends an upload whose client stalls, since it holds one of few slots.
type uploadParts struct {
	stream   lacunav1.LedgerService_UploadServer
	patience patience
}

func (u *uploadParts) next() (*lacunav1.UploadRequest, error) {
	c, started := callOf(u.stream.Context()), time.Now()
	tooSlow := func() error {
		return overloaded(fmt.Sprintf("less than %d KiB of the upload arrived within limits.slow_client (%s)", progressStep>>10, c.s.config.Limits.SlowClient))
	}
	timer := time.AfterFunc(u.patience.left, func() { c.end(tooSlow()) })
	part, err := u.stream.Recv()
	if !timer.Stop() {
		return nil, tooSlow() // the client is told so, even if the end has just come
	}
	u.patience.waited(time.Since(started), len(part.GetData()))
	return part, err
}

func (ledgerService) CancelUpload(ctx context.Context, req *lacunav1.CancelUploadRequest) (*lacunav1.CancelUploadResponse, error) {
	if len(req.GetClaim()) != len(chain.Claim{}) {
		return nil, &chain.FieldError{Field: "claim", Problem: "is not 32 bytes"}
	}
	c := callOf(ctx)
	cited, err := c.tenant.ledger.CancelUpload(ctx, c.Principal, chain.Claim(req.GetClaim()))
	return &lacunav1.CancelUploadResponse{Cited: cited}, err
}
