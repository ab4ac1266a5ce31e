package server

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/tiles"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// auditPageSize is about the most bytes in one response of a file or a list.
const auditPageSize = 512 << 10

type auditService struct {
	lacunav1.UnimplementedAuditServiceServer
}

func (auditService) GetCheckpoint(ctx context.Context, req *lacunav1.GetCheckpointRequest) (*lacunav1.GetCheckpointResponse, error) {
	t := callOf(ctx).tenant
	signed, size, err := t.ledger.Checkpoint()
	if err == nil && req.GetWitnessed() {
		signed, err = t.witnesses.Checkpoint(ctx, size)
	}
	if err != nil {
		return nil, err
	}
	checkpoint, err := chain.ReadCheckpoint(signed)
	return &lacunav1.GetCheckpointResponse{Checkpoint: signed, Size: uint64(checkpoint.Size), Key: t.ledger.Key()}, err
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
	l := callOf(stream.Context()).tenant.ledger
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
	l := callOf(stream.Context()).tenant.ledger
	to, err := sizeUpTo(l, "to", req.GetTo())
	if err != nil {
		return err
	}
	page, size := new(lacunav1.ReadShreddingsResponse), 0
	for encoded, err := range l.Shreddings(stream.Context(), to) {
		if err != nil {
			return err
		}
		if page.Entries, size = append(page.Entries, encoded), size+len(encoded); size >= auditPageSize {
			if err := stream.Send(page); err != nil {
				return err
			}
			page, size = new(lacunav1.ReadShreddingsResponse), 0
		}
	}
	return stream.Send(page)
}

func (auditService) Prove(ctx context.Context, req *lacunav1.ProveRequest) (*lacunav1.ProveResponse, error) {
	t := callOf(ctx).tenant
	if err := t.ledger.CheckSeqs(req.GetOrigin(), req.GetSeq()); err != nil {
		return nil, err
	}
	seqs, past := []chain.Seq{chain.Seq(req.GetSeq())}, t.ledger.Past()
	if erasure, erased := past.ErasedBy(seqs[0]); erased {
		seqs = append(seqs, erasure)
	}
	proof, err := t.witnesses.Prove(ctx, seqs...)
	if err != nil {
		return nil, err
	}
	return &lacunav1.ProveResponse{Proof: proof.Marshal()}, nil
}

func (auditService) Disclose(req *lacunav1.DiscloseRequest, stream lacunav1.AuditService_DiscloseServer) error {
	c := callOf(stream.Context())
	if err := c.tenant.ledger.CheckSeqs(req.GetOrigin(), req.GetSeq()); err != nil {
		return err
	}
	proof, err := c.tenant.ledger.Disclose(stream.Context(), c.Principal, chain.Seq(req.GetSeq()), c.tenant.witnesses.Prove)
	if err != nil {
		return err
	}
	for part := range slices.Chunk(proof.Marshal(), auditPageSize) {
		// A slow client must not go on receiving what has been erased since.
		if err := c.tenant.ledger.Retains(chain.Seq(req.GetSeq()), proof.Disclosure); err != nil {
			return err
		}
		if err := stream.Send(&lacunav1.DiscloseResponse{Data: part}); err != nil {
			return err
		}
	}
	return nil
}

func (auditService) ProveConsistency(ctx context.Context, req *lacunav1.ProveConsistencyRequest) (*lacunav1.ProveConsistencyResponse, error) {
	l := callOf(ctx).tenant.ledger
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
	tile, err := tiles.Read(stream.Context(), callOf(stream.Context()).tenant.ledger, req.GetPath())
	if err != nil {
		return err
	}
	for part := range slices.Chunk(tile, auditPageSize) {
		if err := stream.Send(&lacunav1.ReadTileResponse{Data: part}); err != nil {
			return err
		}
	}
	return nil
}
