package server

import (
	"context"
	"fmt"
	"io"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/ingest"
	"github.com/lacuna-ledger/lacuna/internal/query"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// downloadChunk is the most content in one message of a download.
const downloadChunk = 256<<10 - 64

type ledgerService struct {
	lacunav1.UnimplementedLedgerServiceServer
	s *Server
}

func (ledgerService) Append(ctx context.Context, req *lacunav1.AppendRequest) (*lacunav1.AppendResponse, error) {
	if err := checkProofs(req); err != nil {
		return nil, err
	}
	c := callOf(ctx)
	batch := []ingest.Call{{Facts: req.GetFacts(), AfterID: req.GetAfterId(), Origin: req.GetOrigin()}}
	if c.tenant.ledger.AppendEach(ctx, c.Principal, batch); batch[0].Err != nil {
		return nil, batch[0].Err
	}
	return c.tenant.acknowledge(batch[0].Receipts, req.GetProofs())
}

func checkProofs(req *lacunav1.AppendRequest) error {
	if n := len(req.GetFacts()); req.GetProofs() && n > lacunav1.MaxProofs {
		return chain.OverLimit("proofs", n, lacunav1.MaxProofs, "facts to prove")
	}
	return nil
}

func (t *tenant) acknowledge(receipts []*lacunav1.Receipt, proofs bool) (_ *lacunav1.AppendResponse, err error) {
	for i := 0; proofs && i < len(receipts); i++ {
		if receipts[i].Proof, err = t.prove(chain.Seq(receipts[i].GetSeq())); err != nil {
			return nil, fmt.Errorf("the facts are stored, but their proofs failed: %w", err)
		}
	}
	return &lacunav1.AppendResponse{Receipts: receipts, Origin: t.ledger.Origin()}, nil
}

func (ledgerService) Get(ctx context.Context, req *lacunav1.GetRequest) (*lacunav1.GetResponse, error) {
	return callOf(ctx).tenant.get(req.GetSeq(), req.GetOrigin(), includeOf(req))
}

func includeOf(req *lacunav1.GetRequest) query.Include {
	return query.Include{Payload: req.GetPayload(), Context: req.GetContext()}
}

func (t *tenant) get(seq uint64, origin string, include query.Include) (*lacunav1.GetResponse, error) {
	if err := t.ledger.CheckSeqs(origin, seq); err != nil {
		return nil, err
	}
	entry, err := t.ledger.Get(chain.Seq(seq), include)
	return &lacunav1.GetResponse{Entry: entry, Origin: t.ledger.Origin()}, err
}

func (ledgerService) Read(req *lacunav1.ReadRequest, stream lacunav1.LedgerService_ReadServer) error {
	return callOf(stream.Context()).tenant.ledger.Read(stream.Context(), req, stream.Send)
}

func (ledgerService) Subscribe(req *lacunav1.SubscribeRequest, stream lacunav1.LedgerService_SubscribeServer) error {
	return callOf(stream.Context()).tenant.ledger.Subscribe(stream.Context(), req, stream.Send)
}

func (ledgerService) Download(req *lacunav1.DownloadRequest, stream lacunav1.LedgerService_DownloadServer) (err error) {
	if len(req.GetClaim()) != len(chain.Claim{}) {
		return &chain.FieldError{Field: "claim", Problem: "is not 32 bytes"}
	}
	blob, content, err := callOf(stream.Context()).tenant.ledger.Download(chain.Claim(req.GetClaim()))
	if err != nil {
		return err
	}
	defer func() { _ = content.Close() }() // it only read
	// One byte more than a small blob, so that its end is seen in the same read.
	chunk := make([]byte, min(blob.Size+1, downloadChunk))
	for part := (&lacunav1.DownloadResponse{Salt: blob.Salt[:], Size: uint64(blob.Size)}); ; part = new(lacunav1.DownloadResponse) {
		n, err := io.ReadFull(content, chunk)
		// Compared as they are: an error that wraps one of these is damage, not the end.
		last := err == io.EOF || err == io.ErrUnexpectedEOF
		if err != nil && !last {
			return err
		}
		part.Data = chunk[:n]
		if err := stream.Send(part); err != nil || last {
			return err
		}
	}
}
