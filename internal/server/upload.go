package server

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"

	"github.com/lacuna-ledger/lacuna/chain"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func (l ledgerService) Upload(stream lacunav1.LedgerService_UploadServer) error {
	bounds := l.s.bounds
	defer bounds.uploads.Add(-1)
	if bounds.uploads.Add(1) > int64(bounds.limits.Uploads) {
		return overloaded(fmt.Sprintf("%d uploads are under way, which is limits.uploads", bounds.limits.Uploads))
	}
	first, err := stream.Recv()
	if errors.Is(err, io.EOF) {
		return &chain.FieldError{Field: "request", Problem: "is required: an upload has at least one message"}
	} else if err != nil {
		return err
	}
	c := callOf(stream.Context())
	response, err := c.tenant.ledger.Upload(c.ctx, c.Principal, first.GetShared(), first.GetTtl().AsDuration(), func(w io.Writer) error {
		for part := first; ; {
			if _, err := w.Write(part.GetData()); err != nil {
				return err
			}
			if part, err = stream.Recv(); errors.Is(err, io.EOF) {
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

func (ledgerService) CancelUpload(ctx context.Context, req *lacunav1.CancelUploadRequest) (*lacunav1.CancelUploadResponse, error) {
	if len(req.GetClaim()) != len(chain.Claim{}) {
		return nil, &chain.FieldError{Field: "claim", Problem: "is not 32 bytes"}
	}
	c := callOf(ctx)
	cited, err := c.tenant.ledger.CancelUpload(ctx, c.Principal, chain.Claim(req.GetClaim()))
	return &lacunav1.CancelUploadResponse{Cited: cited}, err
}
