package simulation

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"
	"testing/synctest"
	"time"

	"golang.org/x/mod/sumdb/tlog"

	"github.com/lacuna-ledger/lacuna/chain"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// check holds an open ledger against all that its callers were told.
func (w *world) check() {
	w.observe()
	w.checkpoint()
	for _, c := range w.signed {
		root, err := tlog.TreeHash(int64(c.Size), w.l)
		w.require(err == nil && root == c.Root, "the checkpoint of size %d belongs to another history: %v", c.Size, err)
	}
	w.checkHolds()
	for _, u := range w.uploads {
		if !u.cited && time.Now().Before(u.expires) {
			_, r, err := w.l.Download(u.claim)
			w.must(err)
			content, err := io.ReadAll(r)
			w.require(errors.Join(err, r.Close()) == nil && bytes.Equal(content, u.content), "an upload reads wrong: %v", err)
		}
	}
	source, err := w.l.Source()
	w.must(err)
	var findings []chain.Finding
	_, err = source.VerifyDeep(ctx, chain.Verifier{Report: func(f chain.Finding) { findings = append(findings, f) }})
	w.require(err == nil && findings == nil, "verifying found %v, %v", findings, err)
	w.checkStore()
	w.checkCopiesAreDead()
}

func (w *world) checkHolds() {
	for seq, hold := range w.holds {
		w.require(slices.ContainsFunc(w.l.Standing().Holds(), func(e *chain.Entry) bool { return e.Seq == seq }), "hold %d is gone", seq)
		for _, f := range w.retained() {
			w.require(!f.isCoveredBy(hold) || w.held(f), "hold %d does not cover fact %d", seq, f.seq)
		}
	}
}

// observe reads the whole ledger, checks it, and learns the outcome of calls that failed.
func (w *world) observe() {
	synctest.Wait()
	var entries []*lacunav1.Entry
	req := &lacunav1.ReadRequest{Filter: &lacunav1.Filter{All: true}, Payloads: true, Context: true}
	w.must(w.l.Read(ctx, req, func(page *lacunav1.ReadResponse) error {
		entries = append(entries, page.GetEntries()...)
		return nil
	}))
	for seq := range w.seen {
		w.require(int(seq) < len(entries), "entry %d is lost", seq)
	}
	for _, e := range entries {
		f := w.byID[e.GetId()]
		w.require((f != nil) == (e.GetKind() == "fact"), "nobody sent entry %d", e.GetSeq())
		if w.place(f, chain.Seq(e.GetSeq()), chain.Hash(e.GetHash())); f != nil {
			w.checkFact(f, e)
		}
	}
	for _, batch := range w.batches {
		w.require(!slices.ContainsFunc(batch, func(f *fact) bool { return (f.seq == 0) != (batch[0].seq == 0) }), "the batch of %s landed in part", batch[0].GetId())
	}
	w.checkErasures(entries)
}

// place notes that a caller was shown an entry, which from then on may never change.
func (w *world) place(f *fact, seq chain.Seq, hash chain.Hash) {
	before, known := w.seen[seq]
	w.require(!known || before == hash, "entry %d has changed", seq)
	if w.seen[seq] = hash; f == nil || f.seq == seq {
		return
	}
	w.require(f.seq == 0 && !f.refused, "%s was refused or is at %d, and is now at %d", f.GetId(), f.seq, seq)
	f.seq = seq
	e, err := w.l.Entry(seq)
	w.must(err)
	digest := chain.DigestOf(f.content)
	f.telltales = append(f.telltales, digest[:])
	f.streamName = uint64(e.Fact.StreamName.Number)
	w.learn(&f.secrecy, e, slices.Collect(e.Blobs())...)
	for _, stored := range e.Fact.Parts {
		p := f.partOf(f.GetSubjects()[stored.Subject])
		p.number = stored.Blob.Number
		w.learn(&p.secrecy, e, stored.Blob, e.Fact.View)
	}
}

// learn notes the secrets and salts of those blobs that are an entry's own.
func (w *world) learn(s *secrecy, e *chain.Entry, refs ...chain.BlobRef) {
	for _, ref := range refs {
		if blob, err := w.l.Content(e, ref); err == nil && ref.Sharing == chain.Own {
			secret := w.l.Keys().Secret(ref.Number)
			s.blobs = append(s.blobs, ref.Number)
			s.secrets = append(append(s.secrets, secret[:]), w.slots(ref.Number)...)
			s.telltales = append(s.telltales, blob.Salt[:])
		}
	}
}

func (w *world) checkFact(f *fact, e *lacunav1.Entry) {
	if e.GetStream() == "" {
		w.require(f.nameDoomed, "the stream of fact %d has lost its name, and no erasure was about its person", f.seq)
		f.nameless = true
	}
	w.require(e.GetStream() == f.GetStream() && !f.nameless || e.GetStream() == "", "the stream of fact %d is wrong, or back", f.seq)
	if e.GetErased() != nil {
		w.require(e.GetPayload().GetData() == nil && e.GetView().GetData() == nil, "erased fact %d shows content", f.seq)
	}
	if e.GetErased() != nil && e.GetRemainder() == nil {
		w.require(f.doomed, "fact %d is erased, and no plan showed it", f.seq)
		w.require(!isReadable(e), "erased fact %d shows a name", f.seq)
		f.erased = true
		return
	}
	w.require(!f.erased, "fact %d was erased, and is back", f.seq)
	w.checkSubjects(f, e)
	if len(f.about()) < len(f.GetSubjects()) {
		w.require(e.GetErased() != nil && bytes.Equal(e.GetRemainder().GetData(), f.render()), "the remainder of fact %d reads wrong", f.seq)
		return
	}
	w.require(bytes.Equal(e.GetPayload().GetData(), f.content) && bytes.Equal(e.GetView().GetData(), f.GetView()), "fact %d reads wrong", f.seq)
}

// checkSubjects learns which parts are erased.
func (w *world) checkSubjects(f *fact, e *lacunav1.Entry) {
	w.require(e.GetActor().GetName() == f.GetActor() && len(e.GetSubjects()) == len(f.GetSubjects()), "the names of fact %d read wrong", f.seq)
	for i, name := range f.GetSubjects() {
		shown, p := e.GetSubjects()[i], f.partOf(name)
		if p != nil && shown.GetErased() != nil {
			w.require(p.doomed && shown.GetName() == "", "a part of fact %d is erased, and no plan showed it", f.seq)
			p.erased = true
			continue
		}
		w.require(shown.GetName() == name && (p == nil || !p.erased), "subject %d of fact %d reads wrong, or is back: %v", i, f.seq, shown)
	}
}

// checkStreamNameWent follows an erasure by subject that took something of her in the stream that is named after her.
// Unless a fact or a hold needs that name, it must be gone.
func (w *world) checkStreamNameWent(req *lacunav1.ErasureRequest, o *order) {
	stream := streamOf(req.GetSubject())
	i := slices.IndexFunc(o.taken, func(p piece) bool { return p.isIn(stream) })
	if i < 0 {
		return
	}
	name := chain.BlobNumber(o.taken[i].streamName)
	needs := func(f *fact) bool { return f.isIn(stream) && (!req.GetStreamNames() || w.held(f)) }
	needed := w.l.Standing().HoldsName(name) || slices.ContainsFunc(w.retained(), needs)
	w.require(w.l.Past().Shredded(name) != needed, "the name of her stream is shredded: %v, and needed: %v", !needed, needed)
	w.observe()
}

// checkErasures demands that each erasure took exactly the pieces of one plan, and owes what that left.
func (w *world) checkErasures(entries []*lacunav1.Entry) {
	for _, e := range entries {
		if seq := e.GetRecord().GetCompletion().GetErasure(); seq != 0 {
			for _, p := range w.orderOf(entries[seq], entries).taken {
				p.state().scrubbed = true
			}
		}
		if e.GetRecord().GetErasure() == nil {
			continue
		}
		did := w.orderOf(e, entries)
		matches := func(o *order) bool {
			return slices.Equal(o.taken, did.taken) && (!o.bySubject || slices.Equal(o.owed, did.owed))
		}
		w.require(slices.ContainsFunc(w.orders, matches), "erasure %d takes %v and owes %v, which matches no plan", e.GetSeq(), did.taken, did.owed)
	}
}

// orderOf returns what an erasure lists.
func (w *world) orderOf(e *lacunav1.Entry, entries []*lacunav1.Entry) (o order) {
	factAt := func(seq uint64) *fact { return w.byID[entries[seq].GetId()] }
	for _, erased := range e.GetRecord().GetErasure().GetEntries() {
		var trimmed []uint64
		for _, id := range erased.GetBlobs() {
			if erased.GetPartly() {
				trimmed = append(trimmed, id.GetNumber())
			}
		}
		o.taken = append(o.taken, pieceOf(factAt(erased.GetSeq()), trimmed))
	}
	for _, owed := range e.GetRecord().GetErasure().GetOwed() {
		if owed.GetSeq() != 0 {
			o.owed = append(o.owed, pieceOf(factAt(owed.GetSeq()), owed.GetParts()))
		}
	}
	slices.SortFunc(o.owed, func(a, b piece) int { return cmp.Compare(a.seq, b.seq) })
	return o
}

// checkSettled demands what is due once the faults have ended.
func (w *world) checkSettled() {
	status := w.l.Status()
	w.require(status.Unwritable == nil && status.Unflushed == 0, "the ledger has not caught up: %+v", status)
	w.require(len(w.l.Standing().Incomplete()) == 0, "erasures %v stay incomplete", w.l.Standing().Incomplete())
	recorded := w.checkFiles()
	for _, p := range w.pieces() {
		w.require(!p.state().erased || p.state().recorded || recorded[removal{p.seq, p.part != nil}], "the deletion ledger has no line for %v", p)
	}
}
