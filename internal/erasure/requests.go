package erasure

import (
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

// findRequests finds the requests for approval whose sealed words hold the name or the text.
func (p *plan) findRequests(ctx context.Context) error {
	if p.sought == nil {
		return nil
	}
	found, damaged, err := p.sought.Requests(ctx, p.state, p.past)
	for _, seq := range damaged {
		p.noteDamaged(seq)
	}
	p.requests = found
	p.shown.Requests = uint64(len(found))
	return err
}

// takeRequests adds their words to an erasure, and those of the request that it approves. No token stands for them.
func (p *plan) takeRequests() error {
	if approved := chain.Seq(p.approval.GetRequest()); approved != 0 && !slices.Contains(p.requests, approved) {
		p.requests = append(p.requests, approved)
	}
	for _, seq := range p.requests {
		e, err := p.state.Entry(seq)
		if err != nil {
			return err
		}
		if e.Record.GetReason() == nil || !p.remains().Stays(seq) {
			continue
		}
		words := chain.RefFromProto(e.Record.GetReason())
		p.erasure.Entries = append(p.erasure.Entries, &entryv1.Erased{Seq: uint64(seq), Record: true, Blobs: []*entryv1.BlobId{words.BlobID.Proto()}})
	}
	if len(p.requests) > 0 {
		p.sortEntries()
	}
	return nil
}
