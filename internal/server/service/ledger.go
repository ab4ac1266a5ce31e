package service

import (
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"strings"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/ingest"
	"github.com/lacuna-ledger/lacuna/internal/query"
	"github.com/lacuna-ledger/lacuna/internal/server/admission"
	"github.com/lacuna-ledger/lacuna/internal/server/tenant"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// downloadChunk is the most content in one message of a download.
const downloadChunk = 256<<10 - 64

var errClaimSize = &chain.FieldError{Field: "claim", Problem: "is not 32 bytes"}

type ledgerService struct {
	lacunav1.UnimplementedLedgerServiceServer
	*Daemon
}

func (ledgerService) Append(ctx context.Context, req *lacunav1.AppendRequest) (*lacunav1.AppendResponse, error) {
	if err := checkProofs(req); err != nil {
		return nil, err
	}
	c := admission.CallOf(ctx)
	batch := []ingest.Call{{Facts: req.GetFacts(), AfterID: req.GetAfterId(), Origin: req.GetOrigin()}}
	c.Tenant.Ledger.AppendEach(ctx, c.Caller.Principal, batch)
	if batch[0].Err != nil {
		return nil, batch[0].Err
	}
	return acknowledge(c.Tenant, batch[0].Receipts, req.GetProofs())
}

func checkProofs(req *lacunav1.AppendRequest) error {
	if n := len(req.GetFacts()); req.GetProofs() && n > lacunav1.MaxProofs {
		return chain.OverLimit("proofs", n, lacunav1.MaxProofs, "facts to prove")
	}
	return nil
}

// acknowledge answers an append that succeeded.
func acknowledge(t *tenant.Tenant, receipts []*lacunav1.Receipt, proofs bool) (*lacunav1.AppendResponse, error) {
	if proofs {
		if err := addProofs(t, receipts); err != nil {
			return nil, fmt.Errorf("the facts are stored, but their proofs failed: %w", err)
		}
	}
	return &lacunav1.AppendResponse{Receipts: receipts, Origin: t.Ledger.Origin()}, nil
}

func addProofs(t *tenant.Tenant, receipts []*lacunav1.Receipt) error {
	seqs := make([]chain.Seq, len(receipts))
	for i, receipt := range receipts {
		seqs[i] = chain.Seq(receipt.GetSeq())
	}
	files, err := t.Ledger.ProveEach(seqs)
	for i, file := range files {
		receipts[i].Proof = file
	}
	return err
}

func (ledgerService) Get(ctx context.Context, req *lacunav1.GetRequest) (*lacunav1.GetResponse, error) {
	c := admission.CallOf(ctx)
	return c.AnswerWithFact(reader(c.Tenant, req))
}

// reader returns what reads the fact of a request. It keeps no part of the request.
func reader(t *tenant.Tenant, req *lacunav1.GetRequest) admission.Read {
	seq := req.GetSeq()
	origin := strings.Clone(req.GetOrigin())
	include := query.Include{Payload: req.GetPayload(), Context: req.GetContext()}
	return func() (*lacunav1.GetResponse, error) {
		if err := t.Ledger.CheckSeqs(origin, seq); err != nil {
			return nil, err
		}
		entry, err := t.Ledger.Get(chain.Seq(seq), include)
		return &lacunav1.GetResponse{Entry: entry, Origin: t.Ledger.Origin()}, err
	}
}

func (ledgerService) Read(req *lacunav1.ReadRequest, stream lacunav1.LedgerService_ReadServer) error {
	return tenantOf(stream.Context()).Ledger.Read(stream.Context(), req, stream.Send)
}

func (ledgerService) Subscribe(req *lacunav1.SubscribeRequest, stream lacunav1.LedgerService_SubscribeServer) error {
	l := tenantOf(stream.Context()).Ledger
	beat := newHeartbeat(stream.Send, func(last *lacunav1.SubscribeResponse) *lacunav1.SubscribeResponse {
		return &lacunav1.SubscribeResponse{Next: last.GetNext(), Origin: last.GetOrigin(), SubjectNumbers: last.GetSubjectNumbers()}
	})
	defer beat.stop()
	// The first match may be far away.
	beat.startAt(&lacunav1.SubscribeResponse{Next: req.GetFrom(), Origin: l.Origin(), SubjectNumbers: req.GetSubjectNumbers()})
	return l.Subscribe(stream.Context(), req, beat.send)
}

func (ledgerService) Download(req *lacunav1.DownloadRequest, stream lacunav1.LedgerService_DownloadServer) error {
	if len(req.GetClaim()) != len(chain.Claim{}) {
		return errClaimSize
	}
	blob, content, err := tenantOf(stream.Context()).Ledger.Download(chain.Claim(req.GetClaim()))
	if err != nil {
		return err
	}
	defer content.Close()
	// One byte more than a small blob, so that its end is seen in the same read.
	chunk := make([]byte, min(blob.Size+1, downloadChunk))
	part := &lacunav1.DownloadResponse{Salt: blob.Salt[:], Size: uint64(blob.Size)}
	for {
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
		part = new(lacunav1.DownloadResponse)
	}
}

func (ledgerService) Upload(stream lacunav1.LedgerService_UploadServer) error {
	c := admission.CallOf(stream.Context())
	upload, err := c.BeginUpload()
	if err != nil {
		return err
	}
	defer upload.End()
	ttl := upload.First.GetTtl().AsDuration()
	response, err := c.Tenant.Ledger.Upload(c.Context(), c.Caller.Principal, upload.First.GetShared(), ttl, upload.CopyTo)
	if err != nil {
		return err
	}
	response.Ref = lacunav1.ClaimPrefix + hex.EncodeToString(response.GetClaim())
	return stream.SendAndClose(response)
}

func (ledgerService) CancelUpload(ctx context.Context, req *lacunav1.CancelUploadRequest) (*lacunav1.CancelUploadResponse, error) {
	if len(req.GetClaim()) != len(chain.Claim{}) {
		return nil, errClaimSize
	}
	c := admission.CallOf(ctx)
	cited, err := c.Tenant.Ledger.CancelUpload(ctx, c.Caller.Principal, chain.Claim(req.GetClaim()))
	return &lacunav1.CancelUploadResponse{Cited: cited}, err
}
