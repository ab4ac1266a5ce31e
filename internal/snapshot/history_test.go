package snapshot_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/bucket/buckettest"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/restore"
	"github.com/lacuna-ledger/lacuna/internal/snapshot"
	"github.com/lacuna-ledger/lacuna/internal/snapstore"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// forked returns a site whose folders were copied, after the copy has used its store.
func forked(t *testing.T, use func(copied *site, store string)) (*site, restore.Source) {
	s, source := newSite(t)
	s.fill(4, 10, "ada", "bob")
	s.snapshot()
	s.close()
	where := s.where
	where.Dir, where.KeysDir = copyDir(t, where.Dir), copyDir(t, where.KeysDir)
	copied := openSite(t, where, snapshot.Options{Store: source.Store})
	use(copied, source.Store)
	copied.close()
	s = openSite(t, s.where, snapshot.Options{Store: source.Store})
	s.fill(50, 10, "cy")
	return s, source
}

func TestAKeysHalfOfAnotherHistoryIsLeftAlone(t *testing.T) {
	s, source := forked(t, func(copied *site, _ string) { copied.erase(subject("ada")) })
	before := filesUnder(source.Store)
	if _, err := s.Create(ctx, tester, nil); err == nil || !strings.Contains(err.Error(), "another history") {
		t.Errorf("got %v", err)
	}
	if e := s.order(subject("bob")); e.GetComplete() || !maps.EqualFunc(before, filesUnder(source.Store), bytes.Equal) {
		t.Errorf("the store has changed, or the erasure is %v", e)
	}
	must(s.Retire(ctx, tester, source.Store, "a copy wrote to it"))
	check(os.RemoveAll(source.Store + "/keys"))
	s.snapshot()
	restoresAs(t, source, "", s)
}

func TestADataHalfOfAnotherHistoryIsNotBuiltOn(t *testing.T) {
	var foreign string
	s, source := forked(t, func(copied *site, store string) {
		keys := copyDir(t, store+"/keys")
		copied.fill(3, 10, "dee")
		foreign = copied.snapshot().ID
		check(errors.Join(os.RemoveAll(store+"/keys"), os.Rename(keys, store+"/keys")))
	})
	if _, err := s.Create(ctx, tester, nil); err == nil || !strings.Contains(err.Error(), foreign) {
		t.Errorf("got %v", err)
	}
	check(s.Forget(ctx, tester, foreign)) // its segment stays
	s.snapshot()
	verify(t, source)
	restoresAs(t, source, "", s)
}

func TestAnOldKeysHalfIsRefusedForAnEarlierSnapshotToo(t *testing.T) {
	for _, restored := range []bool{false, true} {
		s, source := newSite(t)
		s.fill(2, 10, "ada")
		early := s.snapshot()
		old := restore.Source{Store: source.Store, Keys: copyDir(t, source.Store)}
		if restored {
			s.close()
			s, _ = restoreSite(t, source, restore.Options{}, snapshot.Options{Store: source.Store})
		}
		s.erase(subject("ada"))
		s.snapshot()
		if _, err := old.Restore(ctx, ledgertest.Options(t), restore.Options{Snapshot: early.ID}); err == nil || !strings.Contains(err.Error(), "older than snapshot") {
			t.Errorf("got %v", err)
		}
	}
}

func TestAStoreThatHasLostItsKeysHalfDoesNotVerify(t *testing.T) {
	s, source := newSite(t)
	s.snapshot()
	check(os.RemoveAll(source.Store + "/keys"))
	if len(findings(source, false)) == 0 {
		t.Error("it verifies")
	}
}

// holdOnANewName places a hold while the store takes only so many changes, and restores.
func holdOnANewName(t *testing.T, s *site, source restore.Source, limit func(), listed func() bool) (done bool) {
	s.snapshot()
	s.hold(&lacunav1.PlaceHoldRequest{Subject: "somebody new"})
	limit()
	done = s.Follow(ctx) == nil
	r, _ := restoreSite(t, source, restore.Options{Drill: true}, snapshot.Options{})
	if holds := len(r.Standing().Holds()); listed() && holds != 1 {
		t.Errorf("the store lists the hold, and %d were restored", holds)
	}
	return done
}

func TestAHoldsSecretGoesBeforeItIsListed(t *testing.T) {
	t.Parallel()
	service := buckettest.Start(t)
	var left, manifests atomic.Int64
	allow := func(manifest bool) bool {
		if left.Add(-1) < 0 {
			return false
		}
		if manifest {
			manifests.Add(1)
		}
		return true
	}
	listed := func() bool { return manifests.Load() > 0 }
	for _, remote := range []bool{false, true} {
		for n, done := int64(0), false; !done; n++ {
			left.Store(1 << 20)
			limit := func() { left.Store(n); manifests.Store(0) }
			if remote {
				t.Run(fmt.Sprint("remote", n), func(t *testing.T) {
					c := newCloud(t, service)
					c.service.Decide(func(r *http.Request) buckettest.Fault {
						if r.Method == http.MethodPut && !allow(strings.Contains(r.URL.Path, "/manifests/")) {
							return buckettest.Refuse
						}
						return buckettest.None
					})
					done = holdOnANewName(t, c.site, c.source, limit, listed)
				})
				continue
			}
			source := restore.Source{Store: t.TempDir()}
			disk := durable.Disk{Intercept: func(op durable.Op, do func() error) error {
				if !allow(op.Action == durable.Rename && strings.Contains(op.Path, "manifests")) {
					return errors.New("the machine is lost")
				}
				return do()
			}}
			s := openSite(t, ledgertest.Options(t), snapshot.Options{Store: source.Store, Access: bucket.Access{Disk: disk}})
			done = holdOnANewName(t, s, source, limit, listed)
		}
	}
}

func TestListingAHoldCostsTheSameAfterManyOthers(t *testing.T) {
	s, _ := newSite(t)
	s.snapshot()
	placed := 0
	place := func(count int) {
		for range count {
			placed++
			s.hold(&lacunav1.PlaceHoldRequest{Subject: fmt.Sprint("person ", placed)})
		}
	}
	allocations := func() uint64 {
		least := ^uint64(0)
		for range 5 {
			place(1)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			check(s.Follow(ctx))
			runtime.ReadMemStats(&after)
			least = min(least, after.Mallocs-before.Mallocs)
		}
		return least
	}
	early := allocations()
	place(500)
	if late := allocations(); late > 2*early {
		t.Errorf("a hold took %d allocations at first, and %d after 500 others", early, late)
	}
}

func TestAnInterruptedForgetFinishesByItself(t *testing.T) {
	t.Parallel()
	for n, reached := int64(1), true; reached; n += 2 {
		s, source := newSite(t)
		early := s.snapshot()
		secrets := s.secrets(s.fill(2, 10, "ada")...)
		late := s.snapshot()
		s.close()
		var ops atomic.Int64
		disk := durable.Disk{Intercept: func(_ durable.Op, do func() error) error {
			if ops.Add(1) >= n {
				return errors.New("the machine stops")
			}
			return do()
		}}
		r, _ := restoreSite(t, source, restore.Options{Snapshot: early.ID}, snapshot.Options{Store: source.Store, Access: bucket.Access{Disk: disk}})
		reached = r.Forget(ctx, tester, late.ID) != nil
		r.close()
		verify(t, source)

		r = openSite(t, r.where, snapshot.Options{Store: source.Store})
		if len(must(r.Later(ctx))) == 0 && found(filesUnder(source.Store), secrets) > 0 {
			t.Errorf("change %d: the lost facts' secrets are there, and no erasure would say so", n)
		}
		check(r.Follow(ctx))
		if _, err := source.Find(ctx, late.ID); err == nil {
			verify(t, source) // it had not begun
		} else if found(filesUnder(source.Store), secrets) > 0 || len(must(r.Later(ctx))) > 0 {
			t.Errorf("change %d: the forget is not finished", n)
		}
		r.close()
	}
}

func TestSnapshotsGoOnAfterTheClockWasAhead(t *testing.T) {
	var ahead atomic.Int64
	where, source := ledgertest.Options(t), restore.Source{Store: t.TempDir()}
	where.Now = func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }
	o := snapshot.Options{Store: source.Store}
	s := openSite(t, where, o)
	ahead.Store(int64(400 * 24 * time.Hour))
	early := s.snapshot()
	ahead.Store(0)
	if last := must(s.Last(ctx)).Time; last.After(time.Now()) {
		t.Errorf("the last snapshot is from %v", last)
	}

	newest := func() snapstore.Snapshot { return must(source.Find(ctx, "")) }
	for range 2 {
		seq := s.fill(1, 10, "ada")[0]
		must(s.CreateIfDue(ctx, time.Nanosecond))
		if newest().Size <= seq {
			t.Error("no snapshot was due")
		}
	}
	if taken := newest().Time; taken.After(time.Now()) {
		t.Errorf("the newest was taken at %v", taken)
	}

	ahead.Store(int64(800 * 24 * time.Hour))
	s.snapshot()
	ahead.Store(0)
	r, _ := restoreSite(t, source, restore.Options{Snapshot: early.ID}, o)
	if want := r.snapshot().ID; newest().ID != want {
		t.Errorf("after a restore the newest is %s, want %s", newest().ID, want)
	}
	r.close()
	if want := s.snapshot().ID; newest().ID != want {
		t.Errorf("back on the first ledger the newest is %s, want %s", newest().ID, want)
	}
}

func TestASnapshotThatWasNeverFinishedCountsAsALaterOne(t *testing.T) {
	s, source := newSite(t)
	s.snapshot()
	secrets := s.secrets(s.fill(2, 10, "ada")...)
	unfinished := s.snapshot().ID
	s.close()
	check(os.Remove(source.Store + "/data/snapshots/" + unfinished))

	r, _ := restoreSite(t, source, restore.Options{}, snapshot.Options{Store: source.Store})
	if later := must(r.Later(ctx)); len(later) != 1 || later[0] != unfinished {
		t.Fatalf("the store holds facts that the restore lost, and the later snapshots are %v", later)
	}
	check(r.Forget(ctx, tester, unfinished))
	if later := must(r.Later(ctx)); len(later) > 0 || found(filesUnder(source.Store), secrets) > 0 {
		t.Errorf("a secret survives, or the later snapshots are %v", later)
	}
	verify(t, source)
}
