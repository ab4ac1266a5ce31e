package service

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/server/admission"
	"github.com/lacuna-ledger/lacuna/internal/server/refusal"
	"github.com/lacuna-ledger/lacuna/internal/tiles"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// auditPageSize is about the most bytes in one response of a file or a list.
const auditPageSize = 512 << 10

type auditService struct {
	lacunav1.UnimplementedAuditServiceServer
}

func (auditService) GetCheckpoint(ctx context.Context, req *lacunav1.GetCheckpointRequest) (*lacunav1.GetCheckpointResponse, error) {
	t := tenantOf(ctx)
	signed, size, err := t.Ledger.Checkpoint()
	if err == nil && req.GetWitnessed() {
		signed, err = t.Witnesses().Checkpoint(ctx, size)
	}
	if err != nil {
		return nil, err
	}
	checkpoint, err := chain.ReadCheckpoint(signed)
	return &lacunav1.GetCheckpointResponse{Checkpoint: signed, Size: uint64(checkpoint.Size), Key: t.Ledger.Key()}, err
}

// sizeUpTo checks a size that a request names, where 0 is the whole chain.
func sizeUpTo(l *ledger.Ledger, field string, asked uint64) (chain.Seq, error) {
	size := l.Size()
	if chain.Seq(asked) > size {
		return 0, fmt.Errorf("%s: size %d: %w: the ledger has %d entries", field, asked, fault.ErrNotFound, size)
	}
	return cmp.Or(chain.Seq(asked), size), nil
}

func (auditService) ReadEntries(req *lacunav1.ReadEntriesRequest, stream lacunav1.AuditService_ReadEntriesServer) error {
	l := tenantOf(stream.Context()).Ledger
	to, err := sizeUpTo(l, "to", req.GetTo())
	if err != nil {
		return err
	}
	for entries, err := range l.Encoded(stream.Context(), chain.Seq(req.GetFrom()), to) {
		if err != nil {
			return err
		}
		if err := stream.Send(&lacunav1.ReadEntriesResponse{Entries: entries}); err != nil {
			return err
		}
	}
	return nil
}

func (auditService) ReadShreddings(req *lacunav1.ReadShreddingsRequest, stream lacunav1.AuditService_ReadShreddingsServer) error {
	l := tenantOf(stream.Context()).Ledger
	to, err := sizeUpTo(l, "to", req.GetTo())
	if err != nil {
		return err
	}
	page := new(lacunav1.ReadShreddingsResponse)
	size := 0
	for encoded, err := range l.Shreddings(stream.Context(), to) {
		if err != nil {
			return err
		}
		page.Entries = append(page.Entries, encoded)
		size += len(encoded)
		if size >= auditPageSize {
			if err := stream.Send(page); err != nil {
				return err
			}
			page = new(lacunav1.ReadShreddingsResponse)
			size = 0
		}
	}
	return stream.Send(page)
}

func (auditService) Prove(ctx context.Context, req *lacunav1.ProveRequest) (*lacunav1.ProveResponse, error) {
	t := tenantOf(ctx)
	if err := t.Ledger.CheckSeqs(req.GetOrigin(), req.GetSeq()); err != nil {
		return nil, err
	}
	seqs, err := t.Ledger.WithErasures(chain.Seq(req.GetSeq()))
	if err != nil {
		return nil, err
	}
	proof, err := t.Witnesses().Prove(ctx, seqs...)
	if err != nil {
		return nil, err
	}
	return &lacunav1.ProveResponse{Proof: proof.Marshal()}, nil
}

func (auditService) Disclose(req *lacunav1.DiscloseRequest, stream lacunav1.AuditService_DiscloseServer) error {
	c := admission.CallOf(stream.Context())
	if err := c.Tenant.Ledger.CheckSeqs(req.GetOrigin(), req.GetSeq()); err != nil {
		return err
	}
	proof, err := c.Tenant.Ledger.Disclose(stream.Context(), c.Caller.Principal, chain.Seq(req.GetSeq()), c.Tenant.Witnesses().Prove)
	if err != nil {
		return err
	}
	return sendParts(proof.Marshal(), auditPageSize, func(part []byte) error {
		// A slow client must not go on receiving what has been erased since.
		if err := c.Tenant.Ledger.Retains(chain.Seq(req.GetSeq()), proof); err != nil {
			return err
		}
		return stream.Send(&lacunav1.DiscloseResponse{Data: part})
	})
}

func (auditService) ProveConsistency(ctx context.Context, req *lacunav1.ProveConsistencyRequest) (*lacunav1.ProveConsistencyResponse, error) {
	l := tenantOf(ctx).Ledger
	if req.GetOldSize() == 0 || req.GetOldSize() > req.GetNewSize() {
		return nil, &chain.FieldError{Field: "old_size", Problem: "must be from 1 up to new_size"}
	}
	size, err := sizeUpTo(l, "new_size", req.GetNewSize())
	if err != nil {
		return nil, err
	}
	proof, err := l.ProveConsistency(chain.Seq(req.GetOldSize()), size)
	resp := new(lacunav1.ProveConsistencyResponse)
	for _, hash := range proof {
		resp.Hashes = append(resp.Hashes, hash[:])
	}
	return resp, err
}

func (auditService) ReadTile(req *lacunav1.ReadTileRequest, stream lacunav1.AuditService_ReadTileServer) error {
	tile, err := tiles.Read(stream.Context(), tenantOf(stream.Context()).Ledger, req.GetPath())
	if err != nil {
		return err
	}
	return sendParts(tile, auditPageSize, func(part []byte) error { return stream.Send(&lacunav1.ReadTileResponse{Data: part}) })
}

// A response to VerifyDeep is sent once it has this many findings, or the last is this old.
const (
	deepPageFindings = 256
	deepPageAge      = 200 * time.Millisecond
)

func (auditService) VerifyDeep(_ *lacunav1.VerifyDeepRequest, stream lacunav1.AuditService_VerifyDeepServer) error {
	ctx, cancel := context.WithCancelCause(stream.Context())
	defer cancel(nil)
	t := tenantOf(ctx)
	source, err := t.Source()
	if err != nil {
		return err
	}
	size := uint64(source.Size())
	page := &lacunav1.VerifyDeepResponse{Size: size}
	sentAt := time.Now()
	sendPage := func() {
		if err := stream.Send(page); err != nil {
			cancel(err)
		}
		page = &lacunav1.VerifyDeepResponse{Checked: page.GetChecked(), Size: size}
		sentAt = time.Now()
	}
	summary, err := t.VerifyDeep(ctx, source, chain.Verifier{
		Report: func(f chain.Finding) {
			page.Findings = append(page.Findings, &lacunav1.Finding{Seq: uint64(f.Seq), Damage: string(f.Damage), Detail: refusal.ValidText(f.Detail)})
			if len(page.Findings) == deepPageFindings {
				sendPage()
			}
		},
		Progress: func(checked chain.Seq) {
			page.Checked = uint64(checked)
			if time.Since(sentAt) >= deepPageAge {
				sendPage()
			}
		},
	})
	if err := cmp.Or(context.Cause(ctx), err); err != nil {
		return err
	}
	page.Blobs = &summary.Blobs
	sendPage()
	return context.Cause(ctx)
}
