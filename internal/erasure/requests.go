package erasure

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// ShredRequest erases, in the daemon's name, the sealed words of a request for approval. It does nothing if they are gone.
func (x *Eraser) ShredRequest(ctx context.Context, seq chain.Seq) error {
	e, err := x.state.Entry(seq)
	if err != nil {
		return err
	}
	if e.Kind() != chain.KindRequest {
		return fmt.Errorf("request %d: %w; that entry is of kind %s", seq, fault.ErrNotFound, e.Kind())
	}
	if e.Record.GetReason() == nil {
		return nil
	}
	r := &request{ErasureRequest: &lacunav1.ErasureRequest{Facts: []uint64{uint64(seq)}}, target: entryv1.Target_TARGET_REQUEST}
	_, erasure, err := x.order(ctx, chain.Daemon, r, "")
	if err != nil || erasure == 0 {
		return err
	}
	return x.await(ctx, erasure)
}

// takeRequests adds the sealed words of the approved request to an erasure. No token stands for them.
func (p *plan) takeRequests(context.Context) error {
	seq := chain.Seq(p.approval.GetRequest())
	if seq == 0 || !p.remains().Stays(seq) {
		return nil
	}
	e, err := p.state.Entry(seq)
	if err != nil || e.Record.GetReason() == nil {
		return err
	}
	words := chain.RefFromProto(e.Record.GetReason())
	p.erasure.Entries = append(p.erasure.Entries, &entryv1.Erased{Seq: uint64(seq), Record: true, Blobs: []*entryv1.BlobId{words.BlobID.Proto()}})
	slices.SortFunc(p.erasure.Entries, func(a, b *entryv1.Erased) int { return cmp.Compare(a.GetSeq(), b.GetSeq()) })
	return nil
}
