package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/zeebo/blake3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/lacuna-ledger/lacuna/chain"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// chunkSize leaves room for a message's other fields within 1 MiB.
const chunkSize = 1<<20 - 8<<10

// UploadOptions configure [Client.Upload].
type UploadOptions struct {
	// Shared stores the bytes once for the tenant, for any number of facts to cite.
	Shared bool
	// TTL is how long the upload waits for a fact before it is shredded: by default 7 days.
	TTL time.Duration
}

// Upload stores content for facts to cite by the blob's Ref, in flat memory.
// It is retried only if r can seek.
func (c *Client) Upload(ctx context.Context, r io.Reader, o UploadOptions) (*Blob, error) {
	blob, _, err := c.upload(ctx, r, o, 0)
	if err != nil {
		return nil, err
	}
	return blob, nil
}

// upload returns a blob that the daemon stored even if it fails. Once all is sent, it waits
// for the answer for grace after ctx has ended: an upload can be taken back only by its claim.
func (c *Client) upload(ctx context.Context, r io.Reader, o UploadOptions, grace time.Duration) (*Blob, chain.Digest, error) {
	rewind := rewinder(r)
	retrier := c.retrier
	if rewind == nil {
		retrier.limit = -1
	} else if err := checkLength(r, rewind); err != nil {
		return nil, chain.Digest{}, err
	}
	for {
		hash := blake3.New()
		blob, err := c.uploadOnce(ctx, io.TeeReader(r, hash), o, grace)
		if err == nil {
			digest := chain.Digest(hash.Sum(nil))
			if !matches(blob.GetClaim(), blob.GetSalt(), digest) {
				err = damaged("the daemon's claim is not that of the content that was sent")
			}
			return blob, digest, err
		}
		if err := retrier.wait(ctx, err); err != nil {
			return nil, chain.Digest{}, err
		}
		if err := rewind(); err != nil {
			return nil, chain.Digest{}, err
		}
	}
}

// rewinder returns what takes r back to where it is now, or nil if nothing can.
func rewinder(r io.Reader) func() error {
	seeker, ok := r.(io.Seeker)
	if !ok {
		return nil
	}
	start, err := seeker.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil // a pipe or a terminal
	}
	return func() error {
		_, err := seeker.Seek(start, io.SeekStart)
		return err
	}
}

// checkLength spares sending 16 GiB to hear that there is more.
func checkLength(r io.Reader, rewind func() error) error {
	seeker, _ := r.(io.Seeker)
	start, _ := seeker.Seek(0, io.SeekCurrent)
	if end, err := seeker.Seek(0, io.SeekEnd); err == nil && end-start > lacunav1.MaxBlobSize {
		return overLimit("data", end-start, lacunav1.MaxBlobSize, "bytes")
	}
	return rewind()
}

func (c *Client) uploadOnce(ctx context.Context, r io.Reader, o UploadOptions, grace time.Duration) (*Blob, error) {
	// Cancelling, unlike closing, tells the daemon to keep nothing.
	streaming, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	detach := context.AfterFunc(ctx, cancel)
	defer detach()
	stream, err := c.ledger.Upload(streaming)
	if err != nil {
		return nil, fromRPC(err)
	}
	buffer := make([]byte, chunkSize)
	request := &lacunav1.UploadRequest{Tenant: c.tenant, Shared: o.Shared, Ttl: durationpb.New(o.TTL)}
	for more := true; more; request = new(lacunav1.UploadRequest) {
		request.Data, more, err = fill(r, buffer)
		if err != nil {
			return nil, fmt.Errorf("read the content: %w", err)
		}
		err := stream.Send(request)
		if errors.Is(err, io.EOF) {
			break // the daemon has answered
		}
		if err != nil {
			return nil, fromRPC(err)
		}
	}
	if !detach() {
		return nil, ctx.Err()
	}
	stopGrace := context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	defer stopGrace()
	blob, err := stream.CloseAndRecv()
	return blob, fromRPC(err)
}

// fill is not io.ReadFull, which cannot tell the end from a reader's own
// io.ErrUnexpectedEOF: a truncated body would be stored as if it were whole.
func fill(r io.Reader, buffer []byte) (data []byte, more bool, _ error) {
	for size := 0; size < len(buffer); {
		n, err := r.Read(buffer[size:])
		size += n
		if err == io.EOF {
			return buffer[:size], false, nil
		}
		if err != nil {
			return nil, false, err
		}
	}
	return buffer, true, nil
}

// Download writes the content that has a claim, in flat memory. What it wrote
// has matched the claim only if it returns nil.
func (c *Client) Download(ctx context.Context, claim []byte, w io.Writer) error {
	_, err := c.download(ctx, claim, w)
	return err
}

func (c *Client) download(ctx context.Context, claim []byte, w io.Writer) (chain.Digest, error) {
	var salt []byte
	var written int
	hash := blake3.New()
	retrier := c.retrier
	request := &lacunav1.DownloadRequest{Tenant: c.tenant, Claim: claim}
	err := retrier.run(ctx, func() error {
		skip := written // a new attempt starts over
		return receive(ctx, c.ledger.Download, request, func(r *lacunav1.DownloadResponse) error {
			if salt == nil {
				salt = r.GetSalt()
			}
			skipped := min(skip, len(r.GetData()))
			skip -= skipped
			data := r.GetData()[skipped:]
			if len(data) == 0 {
				return nil
			}
			retrier.progressed()
			written += len(data)
			if _, err := io.MultiWriter(hash, w).Write(data); err != nil {
				return fmt.Errorf("write the content: %w", err)
			}
			return nil
		})
	})
	digest := chain.Digest(hash.Sum(nil))
	if err == nil && !matches(claim, salt, digest) {
		err = damaged("the content that arrived does not match its claim")
	}
	return digest, err
}

// WriteContent writes an entry's payload, view or projection, of any size. It
// downloads what did not come with the entry, and fails with an [*ErasedError] or
// [ErrDamaged] for what is gone. Content that is DigestOnly is that digest's text.
func (c *Client) WriteContent(ctx context.Context, w io.Writer, content *Content) error {
	switch {
	case content == nil:
		return &Error{Fact: -1, Reason: lacunav1.ReasonNotFound, status: status.New(codes.NotFound, "the entry has no such content")}
	case content.GetErased() != nil:
		return newError(codes.NotFound, lacunav1.ReasonErased, &ErasedError{Erasure: content.GetErased().GetErasure()})
	case content.GetDamaged():
		return damaged("the content is damaged or missing, and no erasure explains it; `lacuna verify --deep` shows the extent")
	case !inline(content):
		return c.Download(ctx, content.GetClaim(), w)
	}
	_, err := w.Write(content.GetData())
	return err
}

// Bytes is [Client.WriteContent] into memory.
func (c *Client) Bytes(ctx context.Context, content *Content) ([]byte, error) {
	var b bytes.Buffer
	if err := c.WriteContent(ctx, &b, content); err != nil {
		return nil, err
	}
	return b.Bytes(), nil
}

// inline reports whether content came with its entry.
func inline(content *Content) bool {
	return len(content.GetData()) > 0 || len(content.GetSalt()) > 0 && content.GetSize() == 0
}

func matches(claim, salt []byte, digest chain.Digest) bool {
	if len(salt) != len(chain.Salt{}) {
		return false
	}
	want := chain.Salt(salt).Claim(digest)
	return bytes.Equal(claim, want[:])
}
