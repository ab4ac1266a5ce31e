package snapshot_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/records"
	"github.com/lacuna-ledger/lacuna/internal/restore"
	"github.com/lacuna-ledger/lacuna/internal/snapshot"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func TestAnErasureReachesAnOldCopyOfTheDataHalf(t *testing.T) {
	s, source := newSite(t)
	seqs := s.fill(40, 500, "ada", "bob")
	s.cite(s.upload(false, 0, noise(1, 600_000)), "bob")
	taken, oldKey, secrets := s.snapshot(), s.Key(), s.secrets(seqs[0], seqs[2])
	tape := t.TempDir()
	check(os.CopyFS(tape+"/data", os.DirFS(source.Store+"/data")))
	lost := s.fill(5, 10, "ada", "cy")
	highest := must(s.Entry(lost[4])).Fact.Payload.Number
	s.erase(subject("ada"))
	check(s.Follow(ctx))
	want, size := s.contents(taken.Size), s.Size()
	s.close()
	check(os.RemoveAll(filepath.Dir(s.where.Dir)))

	r, restored := restoreSite(t, restore.Source{Store: tape, Keys: source.Store}, restore.Options{}, snapshot.Options{})
	same(t, r.contents(taken.Size), want)
	if _, named := r.Name("ada"); named || r.Status().Erased != 20 || found(filesUnder(filepath.Dir(r.where.Dir)), secrets) > 0 {
		t.Errorf("the subject is not erased: %+v", r.Status())
	}
	if r.Key() == oldKey || r.Key() != restored.Key || r.ID() != s.ID() || restored.Lost != size-taken.Size || len(r.Standing().Incomplete()) > 0 {
		t.Errorf("restored %+v", restored)
	}
	erasures := must(r.eraser.Erasures(ctx, new(lacunav1.ListErasuresRequest))).GetErasures()
	if len(erasures) != 1 || !strings.Contains(erasures[0].GetReason().String(), "case 41") {
		t.Errorf("the erasures are %v", erasures)
	}
	if next := must(r.Entry(r.fill(1, 10, "ada")[0])).Fact.Payload.Number; next < highest+1<<34 {
		t.Errorf("blob %d follows blob %d, which was lost", next, highest)
	}
}

func TestEverySnapshotRestoresWithEveryKindOfLaterErasure(t *testing.T) {
	var skew atomic.Int64
	where, store := ledgertest.Options(t), t.TempDir()
	where.Now = func() time.Time { return time.Now().Add(time.Duration(skew.Load())) }
	s, source := openSite(t, where, snapshot.Options{Store: store}), restore.Source{Store: store}
	var ids []string
	step := func() { ids = append(ids, s.snapshot().ID) }

	roots := s.fill(6, 50, "ada", "bob", "cy")
	view, own, late, unused := s.upload(true, 0, noise(1, 20_000)), s.upload(false, 0, noise(2, 20_000)), s.upload(true, 0, noise(3, 99)), s.upload(false, time.Hour, noise(4, 99))
	expiring := s.secrets(s.Size() - 1)
	s.cite(view, "bob")
	hold := s.hold(&lacunav1.PlaceHoldRequest{Subject: "dee"})
	step()
	derived := ledgertest.Fact("derived", "x", "eve")
	derived.DerivedFrom = []uint64{uint64(roots[2])}
	ledgertest.Append(t, s.Ledger, derived)
	s.cite(view, "eve")
	s.cite(own, "ada")
	onlyCiting := s.cite(late)
	many := s.fill(5000, 1, "fay") // an erasure of several entries
	step()
	first := s.erase(subject("ada"))
	s.erase(&lacunav1.ErasureRequest{Facts: []uint64{uint64(roots[2])}, Cascade: true})
	step()
	s.erase(&lacunav1.ErasureRequest{Blob: view[:]})
	s.erase(facts(onlyCiting))
	s.erase(facts(chain.Seq(first.GetSeq()), chain.Seq(hold)))
	s.release(hold)
	s.erase(subject("dee"))
	s.erase(facts(many[1:]...))
	skew.Store(int64(2 * time.Hour))
	check(errors.Join(s.ExpireUploads(ctx), s.Follow(ctx)))

	if _, _, err := s.Download(unused); err == nil || found(filesUnder(store), expiring) > 0 {
		t.Error("the expired upload's secret survives")
	}
	verify(t, source)
	for _, id := range ids {
		restoresAs(t, source, id, s).close()
	}
}

func TestARestoreAppliesLaterHoldsRulesAndRevocations(t *testing.T) {
	s, source := newSite(t)
	seqs := s.fill(3, 10, "ada", "bob", "cy")
	credential := &entryv1.Credential{Name: "billing", Roles: []string{"writer"}, TokenHash: make([]byte, 32)}
	token := must(s.Record(ctx, tester, records.Draft{Record: &entryv1.Record{Kind: &entryv1.Record_Credential{Credential: credential}}}))
	early := s.hold(&lacunav1.PlaceHoldRequest{Subject: "cy"})
	s.snapshot()

	lost := s.fill(1, 10, "dee")[0]
	s.release(early)
	s.release(s.hold(&lacunav1.PlaceHoldRequest{Stream: "about-2"}))
	s.hold(&lacunav1.PlaceHoldRequest{Facts: []uint64{uint64(lost)}})
	s.hold(&lacunav1.PlaceHoldRequest{Facts: []uint64{uint64(seqs[0]), uint64(lost)}})
	s.hold(&lacunav1.PlaceHoldRequest{Subject: "bob"})
	s.hold(&lacunav1.PlaceHoldRequest{Subject: "dee"})
	must(s.registry.SetRetention(ctx, tester, &lacunav1.SetRetentionRequest{Rule: &entryv1.Retention{Policy: "tax", Type: "invoice", KeepForSeconds: 1e6}}))
	must(s.Record(ctx, tester, records.Draft{Record: &entryv1.Record{Kind: &entryv1.Record_Revocation{Revocation: &entryv1.Revocation{Credential: uint64(token.Seq)}}}}))
	check(s.Follow(ctx))

	r := restoresAs(t, source, "", s)
	r.fill(1, 10, "dee")
	for name, held := range map[string]bool{"ada": true, "bob": true, "cy": false, "dee": true} {
		req := subject(name)
		req.Reason = "asked"
		if _, err := r.eraser.Erase(ctx, tester, req, ""); (err != nil) != held {
			t.Errorf("erasing %s: %v", name, err)
		}
	}
	if standing := r.Standing(); len(standing.Holds()) != 3 || len(standing.Retentions()) != 1 || len(standing.Credentials()) != 0 {
		t.Errorf("in force: %v, %v, %v", standing.Holds(), standing.Retentions(), standing.Credentials())
	}
}

func TestARestoredLedgerScrubsTheOldStoreAndSpoilsNoSnapshot(t *testing.T) {
	s, source := newSite(t)
	seqs := s.fill(6, 10, "ada", "bob", "cy")
	early := s.snapshot()
	s.fill(4, 10, "bob", "cy")
	s.erase(subject("ada"))
	s.hold(&lacunav1.PlaceHoldRequest{Stream: "about-1"})
	must(s.registry.SetRetention(ctx, tester, &lacunav1.SetRetentionRequest{Rule: &entryv1.Retention{Policy: "tax", Type: "other", KeepForSeconds: 1e6}}))
	late, secrets := s.snapshot(), s.secrets(seqs[1], seqs[4])
	s.close()

	before := filesUnder(source.Store)
	r, _ := restoreSite(t, source, restore.Options{Snapshot: early.ID}, snapshot.Options{Store: source.Store})
	if check(r.Follow(ctx)); !maps.EqualFunc(before, filesUnder(source.Store), bytes.Equal) {
		t.Error("the restored ledger wrote to the store, with nothing new")
	}
	hold := r.Standing().Holds()[0].Seq
	r.release(uint64(hold))
	r.erase(subject("bob"))
	r.erase(facts(hold))
	if found(filesUnder(source.Store), secrets) > 0 {
		t.Error("a secret survives in the old store")
	}
	r.fill(2, 10, "dee")
	own := r.snapshot()
	verify(t, source)
	restoresAs(t, source, own.ID, r).close()
	restoresAs(t, source, early.ID, r).close()

	// The later snapshot has facts about bob that the erasure never knew, and a hold in its way.
	again, _ := restoreSite(t, source, restore.Options{Snapshot: late.ID}, snapshot.Options{})
	if _, named := again.Name("bob"); named || again.Status().Erased != 4 || strings.Contains(fmt.Sprint(again.contents(again.Size())), "damaged") {
		t.Errorf("the later snapshot restores as %+v", again.Status())
	}
}

func TestAnErasureFromAnotherEraPassesHoldsAndRulesAndLeavesThemInForce(t *testing.T) {
	s, source := newSite(t)
	s.fill(4, 10, "ada", "bob")
	s.snapshot()
	r, _ := restoreSite(t, source, restore.Options{}, snapshot.Options{})
	s.hold(&lacunav1.PlaceHoldRequest{Stream: "about-0"})
	s.hold(&lacunav1.PlaceHoldRequest{Subject: "ada"})
	must(s.registry.SetRetention(ctx, tester, &lacunav1.SetRetentionRequest{Rule: &entryv1.Retention{Policy: "tax", Type: "noted", KeepForSeconds: 1e6}}))
	s.snapshot()
	r.erase(subject("ada"))

	again, _ := restoreSite(t, source, restore.Options{}, snapshot.Options{})
	rules := again.Standing().Retentions()
	if again.Status().Erased != 2 || len(again.Standing().Holds()) != 1 || rules[0].Record.GetRetention().GetKeepForSeconds() != 1e6 {
		t.Errorf("restored %+v, with %v", again.Status(), rules)
	}
}

func TestADrillNeverTouchesTheStore(t *testing.T) {
	s, source := newSite(t)
	s.fill(2, 10, "ada")
	s.snapshot()
	before := filesUnder(source.Store)
	if e := restoresAs(t, source, "", s).erase(subject("ada")); len(e.GetRetired()) != 1 || !maps.EqualFunc(before, filesUnder(source.Store), bytes.Equal) {
		t.Errorf("the store has changed, or the erasure does not mention it: %v", e)
	}
}

func TestARestoreOverwritesNothing(t *testing.T) {
	s, source := newSite(t)
	s.fill(2, 10, "ada")
	s.snapshot()
	s.close()
	before := filesUnder(filepath.Dir(s.where.Dir))
	for _, into := range []ledger.Options{s.where, {Dir: s.where.Dir, KeysDir: t.TempDir()}, {Dir: t.TempDir(), KeysDir: s.where.KeysDir}} {
		if _, err := source.Restore(ctx, into, restore.Options{}); err == nil || !strings.Contains(err.Error(), "overwrites nothing") {
			t.Errorf("got %v", err)
		}
	}
	if !maps.EqualFunc(before, filesUnder(filepath.Dir(s.where.Dir)), bytes.Equal) {
		t.Error("the ledger has changed")
	}
}

func TestAHoldFromAnotherEraCoversTheSameNameHere(t *testing.T) {
	s, source := newSite(t)
	early := s.snapshot()
	seq := s.fill(1, 10, "ada")[0]
	late := s.snapshot()
	r, _ := restoreSite(t, source, restore.Options{Snapshot: early.ID}, snapshot.Options{})
	r.hold(&lacunav1.PlaceHoldRequest{Subject: "ada"})
	check(r.Follow(ctx))

	again := restoresAs(t, source, late.ID, s)
	name, _ := again.Name("ada")
	if e := must(again.Entry(seq)); name != e.Fact.Subjects[0] || len(again.Standing().Blockers(e.Footprint(), 0, nil)) != 1 {
		t.Error("the hold is on a second blob with the same name")
	}
}

func TestLostFactsGoWithTheLastSnapshotThatHoldsThem(t *testing.T) {
	s, source := newSite(t)
	s.fill(2, 10, "ada")
	early := s.snapshot()
	lost := s.secrets(s.fill(2, 10, "bob")...)
	later := []string{s.snapshot().ID, s.snapshot().ID}
	s.close()
	r, restored := restoreSite(t, source, restore.Options{Snapshot: early.ID}, snapshot.Options{Store: source.Store})
	r.fill(2, 10, "cy")
	r.snapshot()
	if !restored.Overtaken || len(must(r.Later(ctx))) != 2 {
		t.Errorf("the later snapshots are %v", must(r.Later(ctx)))
	}
	for i, left := range []int{len(lost), 0} {
		if check(r.Forget(ctx, tester, later[i])); found(filesUnder(source.Store), lost) != left {
			t.Errorf("with %d forgotten, %d secrets should be left", i+1, left)
		}
		verify(t, source)
	}
	restoresAs(t, source, early.ID, r)
}
