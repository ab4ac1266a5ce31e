package simulation

import (
	"testing"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// An operator restores an older snapshot, erases there, and then restores a later one after all.
func TestAFactThatComesBackWithoutItsSubjectIsNotTakenForAbsent(t *testing.T) {
	for _, bySubject := range []bool{true, false} {
		err := simulate(t, 1, func(w *world) {
			tr := newTrial(w, map[string]int{})
			defer tr.shutDown(kill)
			tr.boot()
			for range 2 {
				f, request := tr.invent(small)
				f.subject = trialSubjects[0]
				request.Subjects = []string{f.subject}
				tr.submit([]*personalFact{f}, []*lacunav1.NewFact{request})
				tr.takeSnapshot()
			}
			first := tr.history[0]
			req := &lacunav1.ErasureRequest{Facts: []uint64{uint64(first.seq)}}
			if bySubject {
				req = &lacunav1.ErasureRequest{Subject: first.subject}
			}
			tr.shutDown(stop)
			tr.must(tr.restoreBackup(tr.backups[0]))
			tr.erase(req, func(f *personalFact) bool { return f == first })
			tr.shutDown(stop)
			tr.must(tr.restoreBackup(tr.backups[1]))

			again := func() bool {
				return tr.erase(&lacunav1.ErasureRequest{Subject: first.subject}, func(*personalFact) bool { return true }).GetComplete()
			}
			tr.require(!again(), "an erasure of the subject is called complete, and her second fact is readable")
			tr.ask()
			tr.erase(&lacunav1.ErasureRequest{Facts: []uint64{uint64(tr.history[1].seq)}}, func(*personalFact) bool { return true })
			tr.require(again(), "the doubt outlasts the fact")
		})
		if err != nil {
			t.Errorf("erased by subject: %t: %v", bySubject, err)
		}
	}
}
