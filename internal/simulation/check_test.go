package simulation

import (
	"bytes"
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
	for seq := range w.holds {
		w.require(slices.ContainsFunc(w.l.Standing().Holds(), func(e *chain.Entry) bool { return e.Seq == seq }), "hold %d is gone", seq)
	}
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
	for ref := range e.Blobs() {
		if blob, err := w.l.Content(e, ref); err == nil && ref.Sharing == chain.Own {
			f.secrets, f.telltales = append(f.secrets, w.secret(ref.Number)), append(f.telltales, blob.Salt[:])
		}
	}
}

func (w *world) checkFact(f *fact, e *lacunav1.Entry) {
	if e.GetErased() != nil {
		w.require(f.doomed, "fact %d is erased, and no plan showed it", f.seq)
		w.require(e.GetPayload().GetData() == nil && e.GetView().GetData() == nil && e.GetSubjects()[0].GetName() == "", "erased fact %d shows content", f.seq)
		f.erased = true
		return
	}
	w.require(!f.erased, "fact %d was erased, and is back", f.seq)
	w.require(bytes.Equal(e.GetPayload().GetData(), f.content) && bytes.Equal(e.GetView().GetData(), f.GetView()) &&
		e.GetSubjects()[0].GetName() == f.GetSubjects()[0] && e.GetActor().GetName() == f.GetActor(), "fact %d reads wrong: %v", f.seq, e.GetSubjects())
}

// checkErasures demands that each erasure took exactly the facts of one plan.
func (w *world) checkErasures(entries []*lacunav1.Entry) {
	for _, e := range entries {
		order := e.GetRecord().GetErasure()
		if order == nil {
			if seq := e.GetRecord().GetCompletion().GetErasure(); seq != 0 {
				for _, erased := range entries[seq].GetRecord().GetErasure().GetEntries() {
					w.byID[entries[erased.GetSeq()].GetId()].scrubbed = true
				}
			}
			continue
		}
		var took []*fact
		for _, erased := range order.GetEntries() {
			took = append(took, w.byID[entries[erased.GetSeq()].GetId()])
		}
		w.require(slices.ContainsFunc(w.orders, func(plan []*fact) bool { return slices.Equal(plan, took) }), "erasure %d matches no plan", e.GetSeq())
	}
}

// checkSettled demands what is due once the faults have ended.
func (w *world) checkSettled() {
	status := w.l.Status()
	w.require(status.Unwritable == nil && status.Unflushed == 0, "the ledger has not caught up: %+v", status)
	w.require(len(w.l.Standing().Incomplete()) == 0, "erasures %v stay incomplete", w.l.Standing().Incomplete())
	recorded := w.checkFiles()
	for _, f := range w.facts {
		w.require(!f.erased || f.recorded || recorded[f.seq], "the deletion ledger has no line for fact %d", f.seq)
	}
}
