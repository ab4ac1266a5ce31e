package simulation

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

var who = ledgertest.Tester

func pick[T any](w *world, from []T) T { return from[w.IntN(len(from))] }

func (w *world) stream() string  { return fmt.Sprint("stream/", w.IntN(8)) }
func (w *world) subject() string { return fmt.Sprint(mark, " subject ", w.IntN(12)) }

// content is the mark and then noise, which takes room even when compressed.
func (w *world) content(size int) []byte {
	noise := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(w.Uint32()), byte(w.Uint32()), byte(w.Uint32())}).Read(noise) // it cannot fail
	return fmt.Appendf(nil, "%s %d %s", mark, w.Uint64(), noise)
}

// step does one thing that a user or time does.
func (w *world) step() {
	pick(w, []func(){
		w.appendFacts, w.appendFacts, w.appendFacts, w.appendFacts, w.retry, w.upload, w.cite,
		w.erase, w.erase, w.hold, w.release, w.snapshot, w.checkpoint, w.pause, w.pause,
	})()
}

func (w *world) pause() {
	d := pick(w, []time.Duration{time.Millisecond, 250 * time.Millisecond, 250 * time.Millisecond, 20 * time.Second})
	w.tell("pause %v", d)
	time.Sleep(d)
}

func (w *world) newFact(content []byte) *fact {
	f := &fact{content: content, NewFact: &lacunav1.NewFact{
		Id: fmt.Sprint("fact-", len(w.facts)), Stream: w.stream(), Type: "t", Payload: content, Subjects: []string{w.subject()},
	}}
	if w.IntN(4) == 0 {
		f.View, f.Actor = w.content(10), mark+" actor"
	}
	if retained := w.retained(); len(retained) > 0 && w.IntN(3) == 0 {
		f.DerivedFrom = []uint64{uint64(pick(w, retained).seq)}
	}
	w.facts, w.byID[f.GetId()] = append(w.facts, f), f
	return f
}

func (w *world) appendFacts() {
	batch := make([]*fact, pick(w, []int{1, 1, 2, 5, 20}))
	for i := range batch {
		batch[i] = w.newFact(w.content(pick(w, []int{0, 100, 100, 9000})))
	}
	if w.IntN(10) == 0 {
		batch[len(batch)-1].ExpectedRevision = new(uint64(1 << 40))
	}
	w.batches = append(w.batches, batch)
	w.send(batch)
}

func (w *world) retry() {
	if len(w.batches) > 0 {
		if batch := w.batches[max(0, len(w.batches)-1-w.IntN(3))]; !batch[0].refused {
			w.send(batch)
		}
	}
}

func (w *world) send(batch []*fact) {
	w.tell("append %d from %s", len(batch), batch[0].GetId())
	facts := make([]*lacunav1.NewFact, len(batch))
	for i, f := range batch {
		facts[i] = proto.CloneOf(f.NewFact)
	}
	receipts, err := w.l.Append(ctx, who, facts)
	if _, refused := errors.AsType[*fault.FactError](err); refused {
		last := batch[len(batch)-1]
		w.require(last.ExpectedRevision != nil || last.GetPayloadRef() != "" || len(w.orders) > 0 && isRule(err), "a sound batch was refused: %w", err)
		for _, f := range batch {
			w.require(f.seq == 0, "the retry of %s was refused: %w", f.GetId(), err)
			f.refused = true
		}
	} else if !w.failed(err) {
		for i, f := range batch {
			w.place(f, chain.Seq(receipts[i].GetSeq()), chain.Hash(receipts[i].GetHash()))
		}
	}
}

func isRule(err error) bool {
	_, broken := errors.AsType[*chain.RuleError](err)
	return broken
}

// The sizes of an upload that goes to a pack, and of one that gets a file.
const small, large = 100, 20_000

func (w *world) upload() {
	w.put(w.content(pick(w, []int{small, large})), w.IntN(2) == 0, pick(w, []time.Duration{15 * time.Second, time.Hour}))
}

func (w *world) put(content []byte, shared bool, ttl time.Duration) {
	u := &upload{content: content}
	w.tell("upload %d bytes", len(u.content))
	resp, err := w.l.Upload(ctx, who, shared, ttl, func(to io.Writer) error {
		_, err := to.Write(u.content)
		return err
	})
	if !w.failed(err) {
		u.claim, u.expires = chain.Claim(resp.GetClaim()), resp.GetExpiresAt().AsTime()
		w.uploads = append(w.uploads, u)
	}
}

func (w *world) cite() {
	if len(w.uploads) > 0 {
		w.citeUpload(w.uploads[max(0, len(w.uploads)-1-w.IntN(2))])
	}
}

func (w *world) citeUpload(u *upload) {
	f := w.newFact(u.content)
	f.Payload, f.PayloadRef, u.cited = nil, lacunav1.ClaimPrefix+u.claim.String(), true
	w.batches = append(w.batches, []*fact{f})
	w.send([]*fact{f})
}

func (w *world) erase() {
	w.observe()
	retained := w.retained()
	if len(retained) == 0 {
		return
	}
	w.order(pick(w, []*lacunav1.ErasureRequest{
		{Facts: []uint64{uint64(pick(w, retained).seq)}, Cascade: true}, {Facts: []uint64{uint64(pick(w, retained).seq)}},
		{Stream: pick(w, retained).GetStream()}, {Subject: pick(w, retained).GetSubjects()[0]},
	}))
}

func (w *world) order(req *lacunav1.ErasureRequest) {
	req.Reason, req.SkipHeld = mark+" reason", true
	w.tell("erase %v", req)
	size := w.l.Size()
	plan, err := w.eraser.Plan(ctx, req)
	w.must(err)
	if status := w.l.Status(); status.Unwritable != nil || status.Size != size {
		return // an entry that the model does not know of may bear on the plan
	}
	facts := w.target(req, w.held)
	var want, planned []uint64
	for _, f := range facts {
		want, f.doomed = append(want, uint64(f.seq)), true
	}
	for _, e := range plan.GetEntries() {
		planned = append(planned, e.GetSeq())
	}
	w.require(slices.Equal(want, planned), "the plan lists %v, and should list %v", planned, want)
	if len(facts) == 0 {
		return
	}
	w.orders = append(w.orders, facts)
	if resp, err := w.eraser.Erase(ctx, who, req, plan.GetToken()); !w.failed(err) {
		for _, f := range facts {
			f.erased, f.shredded, f.scrubbed = true, true, resp.GetComplete()
		}
	}
}

func (w *world) held(f *fact) bool {
	return slices.ContainsFunc(w.l.Standing().Holds(), func(e *chain.Entry) bool {
		hold := e.Record.GetHold()
		return hold.GetStream() == f.GetStream() || slices.Contains(hold.GetFacts(), uint64(f.seq))
	})
}

func (w *world) hold() {
	req := &lacunav1.PlaceHoldRequest{Stream: w.stream(), Reason: mark + " dispute"}
	if retained := w.retained(); len(retained) > 0 && w.IntN(2) == 0 {
		req.Stream, req.Facts = "", []uint64{uint64(pick(w, retained).seq)}
	}
	w.placeHold(req)
}

func (w *world) placeHold(req *lacunav1.PlaceHoldRequest) {
	w.tell("hold %q %v", req.GetStream(), req.GetFacts())
	if resp, err := w.registry.PlaceHold(ctx, who, req); !w.failed(err) {
		w.holds[chain.Seq(resp.GetHold().GetSeq())] = true
	}
}

func (w *world) release() {
	if len(w.holds) > 0 {
		hold := pick(w, slices.Sorted(maps.Keys(w.holds)))
		w.tell("release %d", hold)
		delete(w.holds, hold)
		_, err := w.registry.ReleaseHold(ctx, who, &lacunav1.ReleaseHoldRequest{Hold: uint64(hold), Reason: mark + " settled"})
		w.failed(err)
	}
}

func (w *world) checkpoint() {
	signed, _, err := w.l.Checkpoint()
	w.must(err)
	checkpoint, err := chain.OpenCheckpoint(signed, w.l.Key())
	w.must(err)
	w.signed = append(w.signed, checkpoint)
}
