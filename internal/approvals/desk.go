// Package approvals makes an erasure, a release or a weaker keep rule wait for a second principal.
//
//	1 ask     ask.go     append a request, whose sealed words say what is asked for and why
//	2 decide  decide.go  another principal has exactly that done in the asker's name, or anyone rejects it
//	3 tidy    tidy.go    close what has expired, and shred the words of every request that no longer waits
//
// The chain's rules see to it that a request is decided once, in time, and not approved by who made it.
package approvals

import (
	"cmp"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/erasure"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/holds"
	"github.com/lacuna-ledger/lacuna/internal/query"
	"github.com/lacuna-ledger/lacuna/internal/records"
	"github.com/lacuna-ledger/lacuna/internal/state"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// DefaultExpiry is how long a request waits, unless the options say otherwise.
const DefaultExpiry = 7 * 24 * time.Hour

// Options are all optional.
type Options struct {
	// Required makes new calls wait. Without it, the requests that wait already can still be decided.
	Required bool
	Expiry   time.Duration
}

// Desk has the requests of one ledger. It is safe for concurrent use.
type Desk struct {
	state   *state.State
	records *records.Writer
	eraser  *erasure.Eraser
	holds   *holds.Registry
	options Options

	// tidied is a seq below which no request has words any more.
	tidied atomic.Uint64
}

// New returns a ledger's desk.
func New(ledger *state.State, writer *records.Writer, eraser *erasure.Eraser, o Options) *Desk {
	o.Expiry = cmp.Or(o.Expiry, DefaultExpiry)
	return &Desk{state: ledger, records: writer, eraser: eraser, holds: holds.New(ledger, writer), options: o}
}

// Waiting returns the requests that can still be decided, oldest first.
func (d *Desk) Waiting() []*chain.Entry {
	return slices.DeleteFunc(d.state.Standing().Requests(), func(e *chain.Entry) bool { return d.hasExpired(e) || d.hasLostWords(e) })
}

// hasExpired goes by recorded time, as the chain's rules do.
func (d *Desk) hasExpired(request *chain.Entry) bool {
	return !d.state.Now().Before(request.Record.GetRequest().GetExpiresAt().AsTime())
}

func (d *Desk) hasLostWords(request *chain.Entry) bool { return d.state.Past().IsErased(request.Seq) }

// List returns a page of the requests that wait.
func (d *Desk) List(req *lacunav1.ListApprovalsRequest) (_ *lacunav1.ListApprovalsResponse, err error) {
	if err := d.state.CheckSeqs(req.GetOrigin(), req.GetAfter()); err != nil {
		return nil, err
	}
	resp := &lacunav1.ListApprovalsResponse{Origin: d.state.Origin()}
	resp.Requests, resp.Next, err = holds.Page(d.Waiting(), req.GetAfter(), d.show)
	return resp, err
}

// show opens a request's words.
func (d *Desk) show(e *chain.Entry) (*lacunav1.WaitingRequest, error) {
	words, err := query.Reason(d.state, e, e.Record.GetReason())
	if err != nil {
		return nil, err
	}
	asked := e.Record.GetRequest()
	shown := &lacunav1.WaitingRequest{
		Seq: uint64(e.Seq), AskedAt: timestamppb.New(e.FirstTime()), AskedBy: e.Principal.Proto(), ExpiresAt: asked.GetExpiresAt(),
		Kind: string(kindOf(asked)), Reason: words,
		Hold: asked.GetRelease().GetHold(), Rule: asked.GetRetention(), Removes: asked.GetRepeal().GetRule(),
	}
	if !asked.GetErasure() || words.GetText() == "" {
		return shown, nil
	}
	call := new(lacunav1.ErasePayloadRequest)
	if protojson.Unmarshal([]byte(words.GetText()), call) != nil {
		// The parser's error would quote the words.
		shown.Reason = &lacunav1.Reason{Damaged: true}
		return shown, nil //nolint:nilerr // it is shown as damaged
	}
	shown.Erasure = call.GetErasure()
	shown.PlanToken = call.GetPlanToken()
	shown.Reason = &lacunav1.Reason{Text: call.GetErasure().GetReason()}
	return shown, nil
}

// kindOf returns the kind of the record that a request asks for.
func kindOf(asked *entryv1.Request) chain.Kind {
	switch {
	case asked.GetRelease() != nil:
		return chain.KindRelease
	case asked.GetRetention() != nil:
		return chain.KindRetention
	case asked.GetRepeal() != nil:
		return chain.KindRepeal
	}
	return chain.KindErasure
}

// waitingAt returns the request at a seq, or says why none waits there.
func (d *Desk) waitingAt(origin string, seq uint64) (*lacunav1.WaitingRequest, error) {
	if err := d.state.CheckSeqs(origin, seq); err != nil {
		return nil, err
	}
	past := d.state.Past()
	if seq >= uint64(past.Size()) || !past.Is(chain.KindRequest, chain.Seq(seq)) {
		return nil, fmt.Errorf("request %d: %w; `lacuna approvals` lists those that wait", seq, fault.ErrNotFound)
	}
	e, err := d.state.Entry(chain.Seq(seq))
	if err != nil {
		return nil, err
	}
	if at, decided := past.DecisionOn(e.Seq); decided {
		return nil, d.decidedAt(e.Seq, at)
	}
	if d.hasExpired(e) {
		return nil, refusef("request %d has expired; ask again", seq)
	}
	shown, err := d.show(e)
	if marker := shown.GetReason().GetErased(); marker != nil {
		return nil, refusef("request %d is closed, since erasure %d took its words; ask again if anything is left", seq, marker.GetErasure())
	}
	return shown, err
}

// decidedAt says how a request ended.
func (d *Desk) decidedAt(request, decision chain.Seq) error {
	e, err := d.state.Entry(decision)
	if err != nil {
		return err
	}
	rejection := e.Record.GetRejection()
	switch {
	case rejection == nil:
		return refusef("request %d was approved already, in entry %d", request, decision)
	case rejection.GetExpired():
		return refusef("request %d has expired; ask again", request)
	case e.Principal == chain.Daemon:
		return refusef("request %d is closed, since an erasure took its words; ask again if anything is left", request)
	}
	return refusef("request %d was rejected in entry %d", request, decision)
}

func refusef(format string, args ...any) error {
	return &chain.RuleError{Rule: chain.RuleApproval, Problem: fmt.Sprintf(format, args...)}
}
