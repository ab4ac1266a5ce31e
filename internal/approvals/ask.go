package approvals

import (
	"cmp"
	"context"
	"fmt"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/holds"
	"github.com/lacuna-ledger/lacuna/internal/query"
	"github.com/lacuna-ledger/lacuna/internal/records"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const (
	// maxWaiting bounds the requests that are kept in memory, and that each new one is compared with.
	maxWaiting = 1000
	// maxWords is the most bytes in the words of a request. It has room for every name and the longest reason, however escaped.
	maxWords = 1 << 20
	// noPlan is a token that no plan has, so an erasure with it can take no fact, name or blob.
	noPlan = "none"
)

// Holds returns the ledger's holds and rules, behind this desk if approval is required.
func (d *Desk) Holds() *holds.Registry {
	if !d.options.Required {
		return d.holds
	}
	return d.holds.Behind(d.askFor)
}

// askFor is a [holds.Gate] that appends a request in the record's place.
func (d *Desk) askFor(ctx context.Context, who chain.Principal, draft records.Draft) (*chain.Entry, *lacunav1.Waiting, error) {
	asked := &entryv1.Request{Release: draft.Record.GetRelease(), Retention: draft.Record.GetRetention(), Repeal: draft.Record.GetRepeal()}
	if release := asked.GetRelease(); release != nil {
		if _, err := d.holds.InForce(release.GetHold()); err != nil {
			return nil, nil, err
		}
	}
	waiting, err := d.ask(ctx, who, asked, draft)
	return nil, waiting, err
}

// Erase erases a target or, if approval is required, asks for that. The request is bound to the plan that the answer shows.
func (d *Desk) Erase(ctx context.Context, who chain.Principal, req *lacunav1.ErasePayloadRequest) (*lacunav1.ErasePayloadResponse, error) {
	if !d.options.Required {
		return d.eraser.Erase(ctx, who, req.GetErasure(), req.GetPlanToken())
	}
	rehearsal, err := d.eraser.Rehearse(ctx, req.GetErasure(), req.GetPlanToken())
	if err := cmp.Or(err, rehearsal.Refusal); err != nil {
		return nil, err
	}
	if rehearsal.Idle {
		// There is nothing to approve, and the caller is told whether an earlier erasure is complete.
		return d.eraser.Erase(ctx, who, req.GetErasure(), noPlan)
	}
	token := rehearsal.Plan.GetToken()
	if req.GetPlanToken() != "" && req.GetPlanToken() != token {
		return nil, fmt.Errorf("%w since the plan was made, and nothing was asked for; make the plan again", fault.ErrStale)
	}
	words, err := protojson.Marshal(&lacunav1.ErasePayloadRequest{Erasure: req.GetErasure(), PlanToken: token})
	if err != nil {
		return nil, err
	}
	if len(words) > maxWords {
		return nil, fault.Invalid("facts", fmt.Sprintf("take %d bytes in a request for approval, and the limit is %d; ask for them in parts",
			len(words), maxWords))
	}
	waiting, err := d.ask(ctx, who, &entryv1.Request{Erasure: true}, records.Draft{Reason: string(words)})
	if err != nil {
		return nil, err
	}
	notice := fmt.Sprintf("not complete: nothing is erased until a second principal approves request %d", waiting.GetRequest())
	return &lacunav1.ErasePayloadResponse{Plan: rehearsal.Plan, Waiting: waiting, Notices: []string{notice}}, nil
}

// ask appends a request with the words and the check of a draft, unless the caller has just that one waiting.
func (d *Desk) ask(ctx context.Context, who chain.Principal, asked *entryv1.Request, draft records.Draft) (*lacunav1.Waiting, error) {
	waiting := d.Waiting()
	e, err := d.findSame(waiting, who, asked, draft.Reason)
	if err != nil {
		return nil, err
	}
	if e == nil {
		if len(waiting) >= maxWaiting {
			return nil, refusef("%d requests wait, which is the limit; approve or reject some first", len(waiting))
		}
		asked.ExpiresAt = timestamppb.New(d.state.Now().Add(d.options.Expiry))
		draft.Record = &entryv1.Record{Kind: &entryv1.Record_Request{Request: asked}}
		e, err = d.records.Record(ctx, who, draft)
		if err != nil {
			return nil, err
		}
	}
	return &lacunav1.Waiting{Request: uint64(e.Seq), ExpiresAt: e.Record.GetRequest().GetExpiresAt(), Origin: d.state.Origin()}, nil
}

// findSame lets a call be repeated. A new rule is always asked for anew, since it may now replace another.
func (d *Desk) findSame(waiting []*chain.Entry, who chain.Principal, asked *entryv1.Request, words string) (*chain.Entry, error) {
	if asked.GetRetention() != nil {
		return nil, nil
	}
	for _, e := range waiting {
		other := proto.CloneOf(e.Record.GetRequest())
		other.ExpiresAt = nil
		if e.Principal != who || !proto.Equal(other, asked) {
			continue
		}
		otherWords, err := query.Reason(d.state, e, e.Record.GetReason())
		if err != nil || otherWords.GetText() == words {
			return e, err
		}
	}
	return nil, nil
}
