package client_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync/atomic"
	"testing"
	"testing/iotest"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/client"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// onRead runs when it is read, and is empty.
type onRead func()

func (f onRead) Read([]byte) (int, error) {
	f()
	return 0, io.EOF
}

func TestAnAppendThatFailsLeavesNoUpload(t *testing.T) {
	large := noise(2 << 20)
	stale := func(payload []byte) *client.Fact {
		return &client.Fact{Stream: "s", Type: "t", Subjects: []string{"Lee"}, Payload: payload, ExpectedRevision: new(uint64(7))}
	}
	viewAfterPayload := func(ctx context.Context, c *client.Client, end io.Reader) error {
		view := io.MultiReader(bytes.NewReader(large), end)
		_, err := c.AppendFrom(ctx, fact("s", string(large)), client.Sources{View: view})
		return err
	}
	for name, fail := range map[string]func(context.Context, *client.Client) error{
		"a stale revision": func(ctx context.Context, c *client.Client) error {
			_, err := c.Append(ctx, stale(large))
			return err
		},
		"another fact of the batch": func(ctx context.Context, c *client.Client) error {
			_, err := c.AppendBatch(ctx, []*client.Fact{fact("a", string(large)), fact("b", string(large)), stale(nil)})
			return err
		},
		"a later upload": func(ctx context.Context, c *client.Client) error {
			return viewAfterPayload(ctx, c, iotest.ErrReader(io.ErrUnexpectedEOF))
		},
		"the caller gives up": func(ctx context.Context, c *client.Client) error {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			return viewAfterPayload(ctx, c, onRead(cancel))
		},
	} {
		t.Run(name, func(t *testing.T) {
			_, c := start(t)
			if err := fail(t.Context(), c); err == nil || errors.As(err, new(*client.UploadsLeftError)) {
				t.Fatalf("got %v", err)
			}
			uploads := 0
			for _, e := range readAll(t, c, &client.Query{Filter: &client.Filter{All: true}}) {
				blob := e.GetRecord().GetUpload().GetBlob()
				if blob == nil {
					continue
				}
				uploads++
				if c.Download(t.Context(), blob.GetClaim(), io.Discard) == nil {
					t.Errorf("the upload of entry %d still reads", e.GetSeq())
				}
			}
			if uploads == 0 {
				t.Error("nothing was uploaded")
			}
		})
	}
}

// A refuser takes uploads, and fails appends and cancellations.
type refuser struct {
	lacunav1.UnimplementedLedgerServiceServer
	code codes.Code
	// stored runs once an upload has arrived whole.
	stored  func()
	cancels atomic.Int64
}

func serveLedger(t *testing.T, service lacunav1.LedgerServiceServer, o client.Options) *client.Client {
	listener, server := listen(t), grpc.NewServer()
	lacunav1.RegisterLedgerServiceServer(server, service)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return dial(t, listener.Addr().String(), o)
}

func (r *refuser) Append(_ context.Context, request *lacunav1.AppendRequest) (*lacunav1.AppendResponse, error) {
	if !request.GetProofs() { // the client asks whether the fact was erased
		return nil, status.Error(codes.NotFound, "no such upload")
	}
	return nil, status.Error(r.code, "the append failed")
}

func (r *refuser) Upload(stream lacunav1.LedgerService_UploadServer) error {
	var content []byte
	for {
		request, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		content = append(content, request.GetData()...)
	}
	if r.stored != nil {
		r.stored()
	}
	claim := chain.Salt{}.Claim(chain.DigestOf(content))
	return stream.SendAndClose(&client.Blob{Claim: claim[:], Salt: make([]byte, 32), Ref: lacunav1.ClaimPrefix + claim.String()})
}

func (r *refuser) CancelUpload(context.Context, *lacunav1.CancelUploadRequest) (*lacunav1.CancelUploadResponse, error) {
	r.cancels.Add(1)
	return nil, status.Error(codes.Unavailable, "away")
}

func TestOnlyAKnownOutcomeCancelsAndAFailureToIsReported(t *testing.T) {
	for code, known := range map[codes.Code]bool{codes.Aborted: true, codes.PermissionDenied: true, codes.Unavailable: false, codes.Internal: false} {
		r := &refuser{code: code}
		_, err := serveLedger(t, r, client.Options{RetryFor: -1}).Append(t.Context(), fact("s", string(noise(2<<20))), client.WithProof())
		left, reported := errors.AsType[*client.UploadsLeftError](err)
		if reported != known || known != (r.cancels.Load() > 0) || known && len(left.Uploads) != 1 {
			t.Errorf("%v: %d cancellations, and %v", code, r.cancels.Load(), err)
		}
		if status.Code(err) != code || errors.Is(err, client.ErrUnavailable) != (code == codes.Unavailable) {
			t.Errorf("%v: the append's own error is lost in %v", code, err)
		}
	}
}

func TestAnUploadThatIsStoredAsTheCallerGivesUpIsCancelled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	r := &refuser{stored: cancel}
	_, err := serveLedger(t, r, client.Options{RetryFor: -1}).Append(ctx, fact("s", string(noise(2<<20))), client.WithProof())
	if !errors.Is(err, context.Canceled) || r.cancels.Load() != 1 {
		t.Errorf("%d cancellations, and %v", r.cancels.Load(), err)
	}
}
