package snapshot_test

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/restore"
	"github.com/lacuna-ledger/lacuna/internal/snapshot"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// watchedSite is a site whose every change to its store goes through watch.
func watchedSite(t *testing.T, watch func(durable.Op)) (*site, restore.Source) {
	store := filepath.Join(t.TempDir(), "store")
	disk := durable.Disk{Intercept: func(op durable.Op, do func() error) error { watch(op); return do() }}
	return openSite(t, ledgertest.Options(t), snapshot.Options{Store: store, Access: bucket.Access{Disk: disk}}), restore.Source{Store: store}
}

func TestEachHalfHoldsOnlyWhatItShould(t *testing.T) {
	s, source := newSite(t)
	seqs := s.fill(20, 100, "ada lovelace")
	s.snapshot()
	secrets, keys, data := s.secrets(seqs...), filesUnder(source.Store+"/keys"), filesUnder(source.Store+"/data")
	if found(keys, secrets) != len(secrets) || found(data, secrets) != 0 {
		t.Error("the secrets are not all in the keys half, and there alone")
	}
	if held := len(bytes.Trim(keys["secrets/00000000"], "\x00")); held > 22*blobstore.SecretSize {
		t.Errorf("the keys half has %d bytes of secrets for 22 blobs", held)
	}
	signingKey := []byte(s.Keys().SigningKey())
	if found(filesUnder(source.Store), [][]byte{signingKey[len(signingKey)-40:], []byte("ada lovelace"), noise(int(seqs[0]), 100)}) != 0 {
		t.Error("the store has the signing key, or something unsealed")
	}
}

func TestASecondSnapshotWritesOnlyTheGrowth(t *testing.T) {
	t.Parallel()
	var written atomic.Int64
	s, source := watchedSite(t, func(op durable.Op) { written.Add(int64(len(op.Data))) })
	s.cite(s.upload(true, 0, noise(1, 300_000)))
	s.fill(9000, 1000, "ada", "bob")
	s.snapshot()
	first, before := written.Swap(0), filesUnder(source.Store+"/data")
	s.cite(s.upload(true, 0, noise(1, 300_000)))
	s.fill(90, 1000, "ada", "bob")
	s.snapshot()
	if second := written.Load(); second < first/120 || second > first/80 {
		t.Errorf("the first snapshot wrote %d bytes, and the second %d", first, second)
	}
	after := filesUnder(source.Store + "/data")
	for name, content := range before {
		if !bytes.Equal(after[name], content) {
			t.Errorf("%s has changed", name)
		}
	}
	verify(t, source)
	restoresAs(t, source, "", s)
}

func TestAScrubOverwritesInPlaceAndCostsTheSameOnAnyLedger(t *testing.T) {
	cost := func(size int) (ops int) {
		var count atomic.Int64
		s, source := watchedSite(t, func(durable.Op) { count.Add(1) })
		seqs := s.fill(size, 10, "ada")
		s.snapshot()
		secret := s.secrets(seqs[3])[:1]
		link := filepath.Join(t.TempDir(), "same file")
		check(os.Link(source.Store+"/keys/secrets/00000000", link))
		count.Store(0)
		if e := s.erase(facts(seqs[3])); !slices.Contains(e.GetStores(), source.Store) {
			t.Errorf("the completion names %v", e.GetStores())
		}
		if found(filesUnder(filepath.Dir(link)), secret)+found(filesUnder(source.Store), secret) > 0 {
			t.Error("the secret survives")
		}
		verify(t, source)
		return int(count.Load())
	}
	if small, large := cost(10), cost(9000); large > small+3 { // its reason may be in another shard
		t.Errorf("a scrub takes %d changes on a small ledger, and %d on a large one", small, large)
	}
}

func TestAnErasureAtAnyStepOfASnapshotLeavesNoSecret(t *testing.T) {
	t.Parallel()
	for step, reached := int64(1), true; reached; step++ {
		var ops atomic.Int64
		var s *site
		var erasing sync.WaitGroup
		var seqs []chain.Seq
		s, source := watchedSite(t, func(durable.Op) {
			if ops.Add(1) == step {
				// The snapshot stalls here, and neither an append nor the shredding waits for it.
				number := must(s.Entry(seqs[0])).Fact.Payload.Number
				erasing.Go(func() { s.order(subject("ada")) })
				s.fill(1, 10, "bob")
				eventually(t, func() bool { return !s.Blobs().HasSecret(number) })
			}
		})
		seqs = append(s.fill(3, 10, "ada"), s.cite(s.upload(false, 0, noise(1, 20_000)), "ada"))
		secrets := s.secrets(seqs...)
		s.snapshot()
		reached = ops.Add(1<<20)-1<<20 >= step
		erasing.Wait()
		if eventually(t, func() bool { return len(s.Standing().Incomplete()) == 0 }); reached && found(filesUnder(source.Store), secrets) > 0 {
			t.Errorf("step %d: a secret survives", step)
		}
		verify(t, source)
		s.close()
	}
}

func TestAnErasureWaitsForAStoreThatTheConfigurationNoLongerNames(t *testing.T) {
	s, source := newSite(t)
	secrets := s.secrets(s.fill(3, 10, "ada")...)
	s.snapshot()
	s.close()
	s = openSite(t, s.where, snapshot.Options{})

	// An empty folder is what an unmounted volume looks like.
	check(errors.Join(os.Rename(source.Store, source.Store+".away"), os.Mkdir(source.Store, 0o700)))
	e := s.order(subject("ada"))
	if e.GetComplete() || !strings.Contains(e.GetTrouble(), "mount it") || len(filesUnder(source.Store)) > 0 {
		t.Errorf("with the store away the erasure is %v", e)
	}
	check(errors.Join(os.Remove(source.Store), os.Rename(source.Store+".away", source.Store)))
	if s.awaitCompletion(e.GetSeq()); found(filesUnder(source.Store), secrets) > 0 {
		t.Error("a secret survives")
	}
	verify(t, source)
}

func TestRetiringAStoreCompletesErasuresAndSaysSo(t *testing.T) {
	s, source := newSite(t)
	s.fill(4, 10, "ada", "bob")
	s.snapshot()
	check(os.RemoveAll(source.Store))
	if _, err := s.Create(ctx, tester, nil); err == nil {
		t.Error("a snapshot went into the place of a store that is away")
	}
	waiting := s.order(subject("ada"))
	if _, err := s.Retire(ctx, tester, source.Store+"x", "lost"); !errors.Is(err, fault.ErrNotFound) {
		t.Errorf("retiring what is no store: %v", err)
	}
	must(s.Retire(ctx, tester, source.Store+"/", "lost"))
	for _, e := range []*lacunav1.Erasure{s.awaitCompletion(waiting.GetSeq()), s.erase(subject("bob"))} {
		if !slices.Equal(e.GetRetired(), []string{source.Store}) || slices.Contains(e.GetStores(), source.Store) {
			t.Errorf("the erasure is %v", e)
		}
	}
	s.snapshot()
	restoresAs(t, source, "", s)
}

func TestAnOldKeysHalfThatIsPutBackIsScrubbedAgain(t *testing.T) {
	s, source := newSite(t)
	secrets := s.secrets(s.fill(3, 10, "ada")...)
	s.fill(3, 10, "bob")
	s.snapshot()
	old := copyDir(t, source.Store+"/keys")
	s.erase(subject("ada"))
	s.snapshot()
	check(errors.Join(os.RemoveAll(source.Store+"/keys"), os.Rename(old, source.Store+"/keys")))
	if _, err := source.Restore(ctx, ledgertest.Options(t), restore.Options{}); err == nil || !strings.Contains(err.Error(), "older than snapshot") {
		t.Errorf("a restore with it: %v", err)
	}
	if s.erase(subject("bob")); found(filesUnder(source.Store), secrets) > 0 {
		t.Error("a secret survives")
	}
}

func TestAStoreTakesOneLedger(t *testing.T) {
	s, source := newSite(t)
	s.snapshot()
	before := filesUnder(source.Store)
	for _, o := range []snapshot.Options{{Store: source.Store, Keys: t.TempDir()}, {Store: t.TempDir(), Keys: source.Store}} {
		other := openSite(t, ledgertest.Options(t), o)
		if _, err := other.Create(ctx, tester, nil); err == nil || !strings.Contains(err.Error(), "a store of its own") || len(other.Stores()) > 0 {
			t.Errorf("got %v", err)
		}
	}
	if !maps.EqualFunc(before, filesUnder(source.Store), bytes.Equal) {
		t.Error("the store has changed")
	}
}

func TestForget(t *testing.T) {
	s, source := newSite(t)
	s.cite(s.upload(false, 0, noise(1, 20_000)))
	first := s.snapshot()
	s.fill(3, 10, "ada")
	second := s.snapshot()
	if page, more, err := s.List(ctx, "", 1); err != nil || !more || page[0].ID != first.ID {
		t.Errorf("the first page is %v, %v, %v", page, more, err)
	} else if page, more, _ = s.List(ctx, first.ID, 1); more || page[0].ID != second.ID {
		t.Errorf("the second page is %v", page)
	}
	check(s.Forget(ctx, tester, first.ID))
	for _, id := range []string{first.ID, "../keys/secrets/00000000", ""} {
		if err := s.Forget(ctx, tester, id); !errors.Is(err, fault.ErrNotFound) {
			t.Errorf("forget %q: %v", id, err)
		}
	}
	restoresAs(t, source, "", s)
	check(s.Forget(ctx, tester, second.ID))
	if left := filesUnder(source.Store + "/data"); len(left) > 0 {
		t.Errorf("%d files are left", len(left))
	}
	s.snapshot()
	verify(t, source)
}

func TestTheScheduleRestsWhileNothingHappens(t *testing.T) {
	s, source := newSite(t)
	seq := s.fill(1, 10, "ada")[0]
	must(s.CreateIfDue(ctx, time.Nanosecond))
	size := s.Size()
	if newest := must(source.Find(ctx, "")); newest.Size <= seq || size != newest.Size+1 {
		t.Fatalf("the newest snapshot has %d entries of %d", newest.Size, size)
	}
	check(s.Follow(ctx))
	must(s.CreateIfDue(ctx, time.Nanosecond))
	if s.Size() != size {
		t.Error("snapshots go on")
	}
}

func TestHurryWaitsForTheStoreButNotForOneThatHangs(t *testing.T) {
	var hang sync.Mutex
	s, source := watchedSite(t, func(durable.Op) { hang.Lock(); defer hang.Unlock() })
	s.snapshot()
	running, stop := context.WithCancel(ctx)
	var follower sync.WaitGroup
	follower.Go(func() { s.RunFollower(running) })
	defer follower.Wait()
	defer stop()

	hang.Lock()
	s.hold(&lacunav1.PlaceHoldRequest{Subject: "ada"})
	brief, cancel := context.WithTimeout(ctx, time.Millisecond)
	defer cancel()
	s.Hurry(brief)
	hang.Unlock()
	s.hold(&lacunav1.PlaceHoldRequest{Subject: "bob"})
	s.Hurry(ctx)
	if holds := restoresAs(t, source, "", s).Standing().Holds(); len(holds) != 2 {
		t.Errorf("%d holds were restored", len(holds))
	}
}
