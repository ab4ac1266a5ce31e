package client

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc/codes"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// cleanUpTime is how long each step of taking back an upload may outlast the caller's context.
const cleanUpTime = 10 * time.Second

// UploadsLeftError is content that the client uploaded for facts that did not
// land, and then failed to take back. No erasure of a subject reaches it, so
// give each claim to [Client.CancelUpload]; otherwise it stays until its ExpiresAt.
//
// It comes joined to the error of the append. It does not unwrap to Cause,
// which would pass for the append's own.
type UploadsLeftError struct {
	Uploads []*Blob
	Cause   error
}

func (e *UploadsLeftError) Error() string {
	var uploads []string
	for _, blob := range e.Uploads {
		uploads = append(uploads, blob.GetRef()+" until "+blob.GetExpiresAt().AsTime().Format(time.RFC3339))
	}
	return fmt.Sprintf("content that was uploaded for it could not be taken back (%v), and stays readable: %s",
		e.Cause, strings.Join(uploads, ", "))
}

// CancelUpload shreds now an upload that this credential made, and that is not
// shared. It leaves one that a fact has cited, and reports that.
func (c *Client) CancelUpload(ctx context.Context, claim []byte) (cited bool, _ error) {
	response, err := retry(ctx, c.retrier, c.ledger.CancelUpload, &lacunav1.CancelUploadRequest{Tenant: c.tenant, Claim: claim})
	return response.GetCited(), err
}

// takeBack cancels the uploads of an append that failed, even if ctx has ended. It returns the append's error.
func (c *Client) takeBack(ctx context.Context, uploads []*Blob, failure error) error {
	for i, blob := range uploads {
		limited, stop := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTime)
		_, err := c.CancelUpload(limited, blob.GetClaim())
		stop()
		if err != nil {
			return errors.Join(failure, &UploadsLeftError{Uploads: uploads[i:], Cause: err})
		}
	}
	return failure
}

// refused reports whether an append that was sent is known not to have landed.
func refused(err error) bool {
	failure, ok := errors.AsType[*Error](err)
	if !ok {
		return false
	}
	switch failure.status.Code() {
	case codes.Unavailable, codes.Canceled, codes.DeadlineExceeded, codes.Internal, codes.Unknown:
		return false
	default:
		return true
	}
}
