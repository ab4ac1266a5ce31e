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
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

var who = ledgertest.Tester

func pick[T any](w *world, from []T) T { return from[w.IntN(len(from))] }

func (w *world) stream() string { return fmt.Sprint(mark, "/", w.IntN(8)) }

// subject returns one of a few people, mostly in her usual form.
func (w *world) subject() string {
	form := pick(w, []string{"%s subject %d", "%s subject %d", "%s subject %d", "%s\u00a0subject  %d ", "%s SUBJECT %d"})
	return fmt.Sprintf(form, mark, w.IntN(8))
}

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
		w.erase, w.eraseSubject, w.eraseSubject, w.eraseRest, w.hold, w.release, w.snapshot, w.checkpoint, w.pause, w.pause,
		w.rotate, w.copyKeys,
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
		f.Stream = streamOf(f.GetSubjects()[0])
	}
	if w.IntN(4) == 0 {
		f.View, f.Actor = w.content(10), mark+" actor"
	}
	if retained := w.retained(); len(retained) > 0 && w.IntN(3) == 0 {
		f.DerivedFrom = []uint64{uint64(pick(w, retained).seq)}
	}
	w.facts, w.byID[f.GetId()] = append(w.facts, f), f
	return f
}

// share makes a fact about more people, and gives some of its subjects a personal field.
func (w *world) share(f *fact) {
	for range w.IntN(3) {
		other := w.subject()
		if !slices.ContainsFunc(f.GetSubjects(), func(name string) bool { return person(name) == person(other) }) {
			f.Subjects = append(f.Subjects, other)
		}
	}
	for _, name := range f.GetSubjects() {
		if w.IntN(3) > 0 {
			w.addPart(f, name)
		}
	}
}

func (w *world) addPart(f *fact, subject string) {
	f.Personal = append(f.Personal, &lacunav1.PersonalField{Subject: subject, Pointer: fmt.Sprint("/p", len(f.parts))})
	f.parts = append(f.parts, &part{subject: subject, value: fmt.Sprintf("%s%x", mark, w.Uint64())})
	f.content = f.render()
	f.Payload = f.content
}

func (w *world) appendFacts() {
	batch := make([]*fact, pick(w, []int{1, 1, 2, 5, 20}))
	for i := range batch {
		batch[i] = w.newFact(w.content(pick(w, []int{0, 100, 100, 9000})))
		if w.IntN(3) == 0 {
			w.share(batch[i])
		}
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
	req := pick(w, []*lacunav1.ErasureRequest{
		{Facts: []uint64{uint64(pick(w, retained).seq)}, Cascade: true}, {Facts: []uint64{uint64(pick(w, retained).seq)}},
		{Stream: pick(w, retained).GetStream()},
	})
	// A stream whose name is erased cannot be asked for.
	if req.GetStream() == "" || slices.ContainsFunc(retained, func(f *fact) bool { return f.isIn(req.GetStream()) }) {
		w.order(req)
	}
}

func (w *world) eraseSubject() {
	w.observe()
	answers := []lacunav1.Answer{lacunav1.Answer_ANSWER_TAKE, lacunav1.Answer_ANSWER_LEAVE}
	w.order(&lacunav1.ErasureRequest{
		Subject: w.subject(), Spellings: pick(w, answers), Others: pick(w, answers), StreamNames: w.IntN(4) == 0,
	})
}

// eraseRest takes what an erasure by subject left.
func (w *world) eraseRest() {
	w.observe()
	debts := slices.DeleteFunc(slices.Collect(w.l.Past().DebtsFrom(0)), func(seq chain.Seq) bool {
		return w.erasureAt(seq).GetTarget() != entryv1.Target_TARGET_SUBJECT
	})
	if len(debts) > 0 {
		take := lacunav1.Answer_ANSWER_TAKE
		w.order(&lacunav1.ErasureRequest{Rest: uint64(pick(w, debts)), Spellings: take, Others: take})
	}
}

// erasureAt returns nil for entry 0.
func (w *world) erasureAt(seq chain.Seq) *entryv1.Erasure {
	e, err := w.l.Entry(seq)
	w.must(err)
	return e.Record.GetErasure()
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
	owed := w.erasureAt(chain.Seq(req.GetRest())).GetOwed()
	o := w.target(req, owed, w.held)
	var planned []string
	for _, e := range plan.GetEntries() {
		planned = append(planned, map[bool]string{true: "part of "}[e.GetPartly()]+fmt.Sprint(e.GetSeq()))
	}
	w.require(fmt.Sprint(planned) == fmt.Sprint(o.taken), "the plan lists %v, and should list %v", planned, o.taken)
	if len(o.taken) == 0 && req.GetRest() == 0 {
		return
	}
	w.doom(req, o, owed)
	resp, err := w.eraser.Erase(ctx, who, req, plan.GetToken())
	if w.failed(err) {
		return
	}
	for _, p := range o.taken {
		state := p.state()
		state.erased, state.shredded, state.scrubbed = true, true, resp.GetComplete()
	}
	if o.bySubject {
		w.checkStreamNameWent(req, o)
	}
}

// doom notes all that an erasure may take.
func (w *world) doom(req *lacunav1.ErasureRequest, o *order, owed []*entryv1.Owed) {
	w.orders = append(w.orders, o)
	for _, p := range o.taken {
		p.state().doomed = true
	}
	for _, f := range w.facts {
		isOwed := func(o *entryv1.Owed) bool { return f.streamName != 0 && o.GetBlob().GetNumber() == f.streamName }
		f.nameDoomed = f.nameDoomed || o.bySubject && f.GetStream() == streamOf(req.GetSubject()) || slices.ContainsFunc(owed, isOwed)
	}
}

// held asks the chain's rules. checkHolds compares those with the model.
func (w *world) held(f *fact) bool {
	past := w.l.Past()
	footprint, _ := past.Footprint(f.seq)
	w.must(past.Err())
	return len(w.l.Standing().Blockers(footprint, 0, past.LastOfType)) > 0
}

func (w *world) hold() {
	holds := []*lacunav1.PlaceHoldRequest{{Stream: w.stream()}, {Stream: streamOf(w.subject())}, {Subject: w.subject()}}
	if retained := w.retained(); len(retained) > 0 {
		holds = append(holds, &lacunav1.PlaceHoldRequest{Facts: []uint64{uint64(pick(w, retained).seq)}})
	}
	req := pick(w, holds)
	req.Reason = mark + " dispute"
	w.placeHold(req)
}

func (w *world) placeHold(req *lacunav1.PlaceHoldRequest) {
	w.tell("hold %q %q %v", req.GetStream(), req.GetSubject(), req.GetFacts())
	if resp, err := w.registry.PlaceHold(ctx, who, req); !w.failed(err) {
		w.holds[chain.Seq(resp.GetHold().GetSeq())] = req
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
