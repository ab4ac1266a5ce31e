package snapshot_test

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/restore"
	"github.com/lacuna-ledger/lacuna/internal/snapshot"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// loan appends a fact with a view, and a personal field each of Ada and Bob.
func (s *site) loan() chain.Seq {
	fact := ledgertest.Fact("loan", `{"amount":100,"borrower":"born 1980","guarantor":"born 1975"}`)
	fact.View = []byte("a view of both")
	fact.Personal = []*lacunav1.PersonalField{{Subject: "Ada", Pointer: "/borrower"}, {Subject: "Bob", Pointer: "/guarantor"}}
	return ledgertest.Append(s.t, s.Ledger, fact)[0]
}

func (s *site) remainder(seq chain.Seq) string {
	pieces, err := s.Pieces(must(s.Entry(seq)))
	if err != nil {
		return err.Error()
	}
	payload, _, err := pieces.Join()
	check(err)
	return string(payload)
}

func (s *site) secret(ref chain.BlobRef) []byte {
	secret := make([]byte, blobstore.SecretSize)
	s.Blobs().ExportSecrets(secret, ref.Number)
	return secret
}

func TestAScrubReachesPartsAndTheNamesOfStreams(t *testing.T) {
	s, source := newSite(t)
	loan, own := s.loan(), s.add("user-ada", "Ada")
	fact := must(s.Entry(loan)).Fact
	gone := [][]byte{s.secret(fact.Parts[0].Blob), s.secret(fact.View), s.secret(fact.Subjects[0]), s.secret(must(s.Entry(own)).Fact.StreamName)}
	s.snapshot()
	if found(filesUnder(source.Store), gone) != len(gone) || restoresAs(t, source, "", s).remainder(loan) != s.remainder(loan) {
		t.Fatal("the snapshot lacks a piece")
	}
	s.erase(subject("Ada"))
	if found(filesUnder(source.Store), append(gone, []byte("user-ada"))) > 0 {
		t.Error("the store keeps a secret of hers")
	}
	verify(t, source)
	r := restoresAs(t, source, "", s)
	if got := r.remainder(loan); got != `{"amount":100,"borrower":null,"guarantor":"born 1975"}` {
		t.Errorf("the loan is %s", got)
	}
	if e := must(r.Entry(r.add("user-ada"))); e.Fact.Revision != 1 {
		t.Error("the name of her stream is back")
	}
	s.snapshot()
	restoresAs(t, source, "", s)
}

func TestTwoErasErasingOneFactLeaveWhatNeitherTook(t *testing.T) {
	const whole = "whole"
	erase := func(s *site, loan chain.Seq, targets string) {
		for _, target := range strings.Fields(targets) {
			if target == whole {
				s.erase(facts(loan))
			} else {
				s.erase(subject(target))
			}
		}
	}
	choices := []string{"Ada", "Bob", whole, "Ada Bob", "Bob whole"}
	for _, first := range choices {
		for _, second := range choices {
			t.Run(first+", "+second, func(t *testing.T) {
				t.Parallel()
				s, source := newSite(t)
				loan := s.loan()
				s.snapshot()
				other, _ := restoreSite(t, source, restore.Options{}, snapshot.Options{})
				erase(s, loan, first)
				erase(other, loan, second)

				r, _ := restoreSite(t, source, restore.Options{Drill: true}, snapshot.Options{})
				took := func(target string) bool { return strings.Contains(first+second, target) }
				got := r.remainder(loan)
				if took(whole) != r.Past().IsErased(loan) {
					t.Errorf("the loan is %s", got)
				}
				for name, value := range map[string]string{"Ada": "1980", "Bob": "1975"} {
					_, named := r.Name(name)
					if want := !took(name) && !took(whole); strings.Contains(got, value) != want || named != want {
						t.Errorf("the loan is %s, and %s is known: %v", got, name, named)
					}
				}
			})
		}
	}
}

// owed returns what the ledger's erasures list as owed, and the one that lists it.
func (s *site) owed() (erasure uint64, owed []string) {
	for e, err := range s.EntriesAt(ctx, s.Past().DebtsFrom(0)) {
		check(err)
		erasure = uint64(e.Seq)
		for _, o := range e.Record.GetErasure().GetOwed() {
			owed = append(owed, fmt.Sprint(o.GetSeq(), o.GetParts(), o.GetBlob().GetSharing()))
		}
	}
	return erasure, owed
}

func TestWhatIsOwedIsCutDownToWhatWasRestored(t *testing.T) {
	s, source := newSite(t)
	loan, own := s.loan(), s.add("user-ada", "Ada")
	s.snapshot()
	s.add("other", "Ada") // the only fact that the erasure takes
	lost := s.add("mail-of-ada", "Ada")
	hold := s.hold(&lacunav1.PlaceHoldRequest{Facts: []uint64{uint64(loan), uint64(own), uint64(lost)}})
	debt := s.order(&lacunav1.ErasureRequest{Subject: "Ada", SkipHeld: true}).GetSeq()
	_, all := s.owed()

	r := restoresAs(t, source, "", s)
	here, owed := r.owed()
	ofLost := func(o string) bool { return strings.HasPrefix(o, fmt.Sprint(lost, " ")) }
	if len(owed) != len(all)-2 || slices.ContainsFunc(owed, ofLost) {
		t.Errorf("%q are owed, of %q", owed, all)
	}
	r.release(uint64(r.Standing().Holds()[0].Seq))
	r.erase(&lacunav1.ErasureRequest{Rest: here})

	s.release(hold)
	s.erase(&lacunav1.ErasureRequest{Rest: debt})
	again := restoresAs(t, source, "", s)
	for _, paid := range []*site{r, again} {
		last := must(paid.Entry(slices.Collect(paid.Past().Erasures(true))[0])).Record.GetErasure()
		_, named := paid.Name("Ada")
		if last.GetTarget() != entryv1.Target_TARGET_REST || last.GetRestOf() != here || named || len(must(paid.FindStream("user-ada")).Names) > 0 {
			t.Errorf("her name is known: %v, after %v", named, last)
		}
		same(t, paid.contents(own+1), s.contents(own+1))
	}
}

func TestADamagedPartIsAFindingAndTheOthersRestore(t *testing.T) {
	s, source := newSite(t)
	loan, sound := s.loan(), s.loan()
	s.snapshot()
	path := source.Store + "/keys/secrets/00000000"
	secret := s.secret(must(s.Entry(loan)).Fact.Parts[1].Blob)
	check(os.WriteFile(path, bytes.Replace(must(os.ReadFile(path)), secret, make([]byte, len(secret)), 1), 0o600))
	if all := findings(source, true); len(all) != 1 || all[0].Seq != loan {
		t.Errorf("found %v", all)
	}
	where := ledgertest.Options(t)
	must(source.Restore(ctx, where, restore.Options{AllowDamage: true, Drill: true}))
	r := openSite(t, where, snapshot.Options{})
	if !strings.Contains(r.remainder(loan), "damaged") || r.remainder(sound) != s.remainder(sound) {
		t.Errorf("the loans are %s and %s", r.remainder(loan), r.remainder(sound))
	}
	r.erase(facts(loan))
}
