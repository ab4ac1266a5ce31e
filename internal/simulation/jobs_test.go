package simulation

import (
	"crypto/rand"
	"slices"
	"strings"
	"testing/synctest"
	"time"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// do opens the ledger if it is closed, and takes steps until a fault strikes.
func (w *world) do(steps ...func()) {
	struck := w.faults.struck.Load()
	if w.l == nil {
		steps = slices.Concat([]func(){func() { w.failed(w.open()) }, w.check}, steps)
	}
	for _, step := range steps {
		if synctest.Wait(); w.disk.Stopped() || w.faults.struck.Load() > struck {
			return
		}
		step()
	}
}

func (w *world) job(steps ...func()) func() { return func() { w.do(steps...) } }

// recovers is the promise of every job on a ledger.
func (w *world) recovers() {
	if w.l == nil {
		w.start()
	}
	w.settle()
	w.checkRoomGivenBack()
}

// recoversAndSnapshots shows whether a snapshot can build on what an interrupted one left.
func (w *world) recoversAndSnapshots() {
	w.start()
	w.snapshot()
	w.recovers()
}

// recoversWithoutMendingTheStore checks the store as the cut left it, since the ledger may have been lost in that cut.
func (w *world) recoversWithoutMendingTheStore() {
	w.checkStore()
	w.recovers()
}

func (w *world) stop() { w.end(stop) }

func (w *world) sleep(d time.Duration) func() { return func() { time.Sleep(d) } }

func (w *world) appendSized(sizes ...int) {
	var batch []*fact
	for _, size := range sizes {
		f := w.newFact(w.content(size))
		f.DerivedFrom, batch = nil, append(batch, f)
	}
	w.batches = append(w.batches, batch)
	w.send(batch)
}

func (w *world) appendOne() { w.appendSized(small) }

// appendBulk appends so much that erasing it is worth rewriting its pack.
func (w *world) appendBulk() { w.appendSized(large, large) }

// refuseMany has so many secrets given up that the next lease destroys them.
func (w *world) refuseMany() {
	for range 2 {
		batch := make([]*fact, 70)
		for i := range batch {
			batch[i] = w.newFact(w.content(0))
		}
		batch[len(batch)-1].ExpectedRevision = new(uint64(1 << 40))
		w.send(batch)
	}
}

func (w *world) citeLarge() {
	before := len(w.uploads)
	if w.put(w.content(large), false, time.Hour); len(w.uploads) > before {
		w.citeUpload(w.uploads[before])
	}
}

// holdAtLength gives a reason that fills a page of a snapshot store's list.
func (w *world) holdAtLength() {
	for range 2 {
		var reason strings.Builder
		for reason.Len() < lacunav1.MaxReasonSize-100 {
			reason.WriteString(rand.Text())
		}
		w.placeHold(&lacunav1.PlaceHoldRequest{Stream: "elsewhere", Reason: mark + reason.String()})
	}
}

func (w *world) eraseAll()        { w.eraseAmong(w.facts) }
func (w *world) eraseFirst()      { w.eraseAmong(w.facts[:1]) }
func (w *world) eraseAllButLast() { w.eraseAmong(w.facts[:len(w.facts)-1]) }

func (w *world) eraseAmong(facts []*fact) {
	w.observe()
	req := new(lacunav1.ErasureRequest)
	for _, f := range facts {
		if f.seq != 0 && !f.erased {
			req.Facts = append(req.Facts, uint64(f.seq))
		}
	}
	if req.Facts != nil {
		w.order(req)
	}
}

// offload moves all that it can. Files have the real time, which is far ahead of the world's.
func (w *world) offload() { w.failed(w.l.Blobs().Offload(ctx, time.Now().AddDate(1000, 0, 0))) }
