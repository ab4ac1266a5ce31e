package snapshot_test

import (
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/snapshot"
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
