package snapshot_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/records"
	"github.com/lacuna-ledger/lacuna/internal/restore"
	"github.com/lacuna-ledger/lacuna/internal/snapshot"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func (s *site) add(stream string, subjects ...string) chain.Seq {
	return ledgertest.Append(s.t, s.Ledger, ledgertest.Fact(stream, "x", subjects...))[0]
}

// isHeld asks the chain's rules, as a verifier does.
func (s *site) isHeld(seq chain.Seq) bool {
	return len(s.Standing().Blockers(must(s.Entry(seq)).Footprint(), s.Now().UnixNano(), s.Past().LastOfType)) > 0
}

func (s *site) holdNames(h records.Hold) chain.Seq {
	h.Reason = "litigation"
	return must(s.Hold(ctx, tester, h)).Seq
}

func TestALaterHoldKeepsAllItsNames(t *testing.T) {
	s, source := newSite(t)
	kept := []chain.Seq{s.add("loan-1", "Ada"), s.add("loan-2", "ADA"), s.add("file-7", "Cy")}
	free := s.add("loan-3", "Dee")
	s.snapshot()
	s.holdNames(records.Hold{Subjects: []string{"Ada", "Bob"}})
	s.holdNames(records.Hold{Streams: []string{"file-7", "file-of-nobody-yet"}})
	s.add("loan-4", "bob") // it extends the first hold
	check(s.Follow(ctx))

	r, restored := restoreSite(t, source, restore.Options{Drill: true}, snapshot.Options{})
	kept = append(kept, r.add("loan-5", "Bob"), r.add("loan-5", "bob"), r.add("loan-5", "BOB "), r.add("file-of-nobody-yet"))
	for _, seq := range kept {
		if !r.isHeld(seq) {
			t.Errorf("fact %d is not held", seq)
		}
	}
	if r.isHeld(free) || len(restored.Omitted) > 0 || restored.Repeated[chain.KindExtension] != 1 {
		t.Errorf("restored %+v", restored)
	}
	if found(filesUnder(source.Store), [][]byte{[]byte("loan-"), []byte("file-")}) > 0 {
		t.Error("the store has a stream's name in clear")
	}
}

func TestAHoldOnMoreNamesThanAnEntryTakesIsRestoredAndPutBackWhole(t *testing.T) {
	s, source := newSite(t)
	var names []string
	for i := range 1100 {
		names = append(names, fmt.Sprint("person ", i))
	}
	s.add("a", names[0])
	s.snapshot()
	other, _ := restoreSite(t, source, restore.Options{}, snapshot.Options{})
	s.holdNames(records.Hold{Subjects: names})
	check(s.Follow(ctx))
	other.erase(subject(names[0]))

	r, restored := restoreSite(t, source, restore.Options{Drill: true}, snapshot.Options{})
	holds := r.Standing().Holds()
	if len(holds) != 1 || len(r.Standing().NamesOf(holds[0].Seq)) != len(names)-1 || !r.isHeld(r.add("a", names[1099])) {
		t.Errorf("%d holds after %+v", len(holds), restored)
	}
}

func TestAHoldFromAnotherEraCoversTheSpellingsAndStreamsHere(t *testing.T) {
	s, source := newSite(t)
	early := s.snapshot()
	seqs := []chain.Seq{s.add("a", "Zoë Müller"), s.add("a", "ZOË MÜLLER"), s.add("a", "Zoe\u0308\u00a0Müller"), s.add("file-7")}
	late := s.snapshot()
	r, _ := restoreSite(t, source, restore.Options{Snapshot: early.ID}, snapshot.Options{})
	r.holdNames(records.Hold{Subjects: []string{"Zoë müller"}})
	r.holdNames(records.Hold{Streams: []string{"file-7"}})
	check(r.Follow(ctx))

	again, restored := restoreSite(t, source, restore.Options{Snapshot: late.ID, Drill: true}, snapshot.Options{})
	if again.Size() != restored.Size {
		t.Error("the restore left it to the first start to extend the hold")
	}
	for _, seq := range append(seqs, again.add("file-7")) {
		if !again.isHeld(seq) {
			t.Errorf("fact %d is not held", seq)
		}
	}
	if ids := must(again.FindStream("file-7")).IDs(); len(ids) != 1 {
		t.Errorf("the stream has become %v", ids)
	}
}

func TestARestoreSaysWhichNamesAHoldHasLost(t *testing.T) {
	for _, released := range []bool{false, true} {
		s, source := newSite(t)
		ada := s.add("a", "Ada")
		s.snapshot()
		path := source.Store + "/keys/secrets/00000000"
		before := must(os.ReadFile(path))
		hold := must(s.Hold(ctx, tester, records.Hold{Subjects: []string{"Ada", "Bob"}})).Seq
		if released {
			s.release(uint64(hold))
		}
		check(s.Follow(ctx))
		check(os.WriteFile(path, before, 0o600))

		r, restored := restoreSite(t, source, restore.Options{Drill: true}, snapshot.Options{})
		said := slices.ContainsFunc(restored.Omitted, func(o restore.Omission) bool { return strings.Contains(o.Problem, "NOT cover 1 ") })
		if said == released || r.isHeld(ada) == released {
			t.Errorf("released %v: %+v", released, restored.Omitted)
		}
	}
}

func TestARestoreSaysThatAHoldHasLostANameToAnotherEra(t *testing.T) {
	s, source := newSite(t)
	s.add("a", "Ada")
	early := s.snapshot()
	s.add("a", "Ada")
	s.hold(&lacunav1.PlaceHoldRequest{Subject: "Ada"})
	late := s.snapshot()
	r, _ := restoreSite(t, source, restore.Options{Snapshot: early.ID}, snapshot.Options{})
	r.release(uint64(r.Standing().Holds()[0].Seq))
	r.erase(subject("Ada"))
	s.hold(&lacunav1.PlaceHoldRequest{Subject: "Ada"})
	check(s.Follow(ctx))

	_, restored := restoreSite(t, source, restore.Options{Snapshot: late.ID, Drill: true}, snapshot.Options{})
	if len(restored.Omitted) != 2 || !strings.Contains(restored.Omitted[1].Problem, "NO LONGER covers") {
		t.Errorf("it says %+v", restored.Omitted)
	}
}

func TestARestoreNamesTheFactsThatLoseTheirStreamsNameToAnotherEra(t *testing.T) {
	s, source := newSite(t)
	s.add("user-ada", "Ada")
	early := s.snapshot()
	later := s.add("user-ada")
	late := s.snapshot()
	r, _ := restoreSite(t, source, restore.Options{Snapshot: early.ID}, snapshot.Options{})
	r.erase(subject("Ada"))
	if lost := must(r.Later(ctx)); len(lost) != 1 || lost[0] != late.ID {
		t.Errorf("the later snapshots are %v", lost)
	}

	_, restored := restoreSite(t, source, restore.Options{Snapshot: late.ID, Drill: true}, snapshot.Options{})
	if len(restored.Omitted) != 1 || !strings.HasSuffix(restored.Omitted[0].Problem, fmt.Sprintf("[%d]", later)) {
		t.Errorf("it says %+v", restored.Omitted)
	}
}
