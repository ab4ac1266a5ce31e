package snapshot_test

import (
	"os"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/restore"
	"github.com/lacuna-ledger/lacuna/internal/snapshot"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func TestAnIncompleteSnapshotIsReportedAlsoAfterARestart(t *testing.T) {
	var hours atomic.Int64
	where := ledgertest.Options(t)
	where.Now = func() time.Time { return time.Unix(1_800_000_000+3600*hours.Load(), 0) }
	o := snapshot.Options{Store: t.TempDir()}
	s := openSite(t, where, o)
	s.snapshot()
	good := must(s.Last(ctx)).Time
	expect := func(when string, lastGood time.Time, problem string) {
		t.Helper()
		_, err := s.CreateIfDue(ctx, time.Hour)
		if (err == nil) != (problem == "") || err != nil && !strings.Contains(err.Error(), problem) {
			t.Errorf("%s: the schedule says %v, want %q", when, err, problem)
		}
		if last, _ := s.Last(ctx); !last.Time.Equal(lastGood) {
			t.Errorf("%s: the last good one is from %v, want %v", when, last, lastGood)
		}
	}
	restart := func() {
		s.close()
		s = openSite(t, where, o)
	}

	mend := flip(where.Dir+"/blobs", s.sealedBytes(s.cite(s.upload(false, 0, noise(1, 600_000)))))
	hours.Add(1)
	expect("when it is taken", good, "lacks")
	size := s.Size()
	expect("before the next is due", good, "lacks")
	s.Keeper = must(snapshot.New(s.Ledger, o))
	expect("after a restart", good, "lacks")
	if s.Size() != size {
		t.Error("a snapshot was taken before its time")
	}

	mend()
	hours.Add(1)
	expect("once the blob opens, with nothing appended", where.Now(), "")
	restart()
	check(os.Rename(o.Store+"/data", o.Store+"/away"))
	expect("while the store is away", time.Time{}, "not known")
	check(os.Rename(o.Store+"/away", o.Store+"/data"))
	expect("once it is back", where.Now(), "")
}

func TestRepeatingARecordCostsTheSameUnderManyHolds(t *testing.T) {
	const later = 40
	for name, record := range map[string]func(*site, chain.Seq){
		"release": func(s *site, _ chain.Seq) { s.release(s.hold(&lacunav1.PlaceHoldRequest{Stream: "held"})) },
		"erasure": func(s *site, fact chain.Seq) { s.erase(facts(fact)) },
	} {
		// bytesEach returns how much a restore allocates for each later record.
		bytesEach := func(holds int) int64 {
			s, source := newSite(t)
			seqs := s.fill(later, 10, "ada")
			for range holds {
				s.hold(&lacunav1.PlaceHoldRequest{Stream: "other"})
			}
			s.snapshot()
			allocated := func() int64 {
				var before, after runtime.MemStats
				runtime.ReadMemStats(&before)
				must(source.Restore(ctx, ledgertest.Options(t), restore.Options{}))
				runtime.ReadMemStats(&after)
				return int64(after.TotalAlloc - before.TotalAlloc)
			}
			without := min(allocated(), allocated())
			for _, seq := range seqs {
				record(s, seq)
			}
			check(s.Follow(ctx))
			return (min(allocated(), allocated()) - without) / later
		}
		// A list of all holds takes 8 bytes for each, and more while it grows.
		const many = 2000
		few, crowded := bytesEach(1), bytesEach(many)
		t.Logf("each %s: %d bytes under one hold, %d under %d", name, few, crowded, many)
		if crowded > few+8*many {
			t.Errorf("the cost of each %s grows with the holds", name)
		}
	}
}
