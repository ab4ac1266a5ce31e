package accesslog

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/durable/faultdisk"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/state"
	accesslogv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/accesslog/v1"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func full(durable.Op) faultdisk.Fault { return faultdisk.Fault{Err: syscall.ENOSPC} }

func TestRepeatedReadsAndRefusalsWriteNothing(t *testing.T) {
	r := startRig(t)
	again := func() {
		r.must(errors.Join(r.read(service, 1, 2), r.read(officer, 1, 2)))
		r.Refuse(Caller{Call: "Get"}, lacunav1.RefusalUnauthenticated)
		r.must(r.Flush())
	}
	again()
	syncs := r.countSyncs()
	for range 1000 {
		r.pass(time.Second)
		again()
	}
	if n := syncs.Load(); n != 0 {
		t.Errorf("nothing new was given, and there were %d syncs", n)
	}
	r.must(r.Cut())
	if size := sure(os.Stat(r.segments()[0])).Size(); size > 512 {
		t.Errorf("the segment has %d bytes", size)
	}
	if lines, _ := r.ask(Question{Refused: true}); len(lines) != 1 || lines[0].GetRefused() != 1001 || lines[0].GetPrincipal() != nil {
		t.Errorf("the refusals are %v", lines)
	}
}

func TestReadsThatWaitShareASync(t *testing.T) {
	r := startRig(t)
	syncs := r.countSyncs()
	r.turn <- struct{}{}
	var readers sync.WaitGroup
	for seq := range uint64(64) {
		readers.Go(func() {
			if err := r.read(officer, seq); err != nil {
				t.Error(err)
			}
		})
	}
	for waiting := 0; waiting < 64; time.Sleep(time.Millisecond) {
		r.mu.Lock()
		if r.batch != nil {
			waiting = len(r.batch.reads)
		}
		r.mu.Unlock()
	}
	r.Record(officer, &Given{Names: []uint64{7}}) // a plan does not wait, though the disk hangs
	<-r.turn
	readers.Wait()
	if n := syncs.Load(); n != 1 {
		t.Errorf("64 reads took %d syncs", n)
	}
}

func TestOnAFullDiskOnlyNewAwaitedReadsAreRefused(t *testing.T) {
	r := startRig(t)
	r.must(r.read(officer, 1))
	r.disk.Decide(full)
	if err := r.read(officer, 2); !errors.Is(err, fault.ErrDiskFull) || r.Failure() == nil {
		t.Errorf("the read gave %v, and the log says %v", err, r.Failure())
	}
	r.must(errors.Join(r.read(officer, 1), r.read(service, 3)))
	r.disk.Decide(nil)
	r.must(errors.Join(r.Flush(), r.Failure(), r.Close()))
	r.open()
	lines, gaps := r.ask(about(1, 2, 3))
	if len(lines) != 2 || !slices.Equal(lines[0].GetSeqs(), []uint64{1}) || !slices.Equal(lines[1].GetSeqs(), []uint64{3}) || gaps != nil {
		t.Errorf("the log has %v, with the gaps %v", lines, gaps)
	}
	if lines, _ := r.ask(Question{Refused: true}); len(lines) != 1 || lines[0].GetRefusal() != lacunav1.RefusalUnlogged {
		t.Errorf("the refusals are %v", lines)
	}
}

func TestMemoryIsBoundedAndWhatIsDroppedIsAGap(t *testing.T) {
	scattered := uint64(0)
	for name, give := range map[string]func(*rig, int){
		"hours": func(r *rig, i int) { r.pass(time.Hour); r.must(r.read(service, 1)) },
		"principals": func(r *rig, i int) {
			for j := range maxRows {
				r.must(r.read(callerNamed(fmt.Sprint(j)), 1))
			}
		},
		"scattered facts": func(r *rig, _ int) {
			// Each stretch of 65,536 seqs then takes a bitmap of 8 KiB.
			seqs := make([]uint64, 1<<16)
			for range 2*maxBitmaps/(2*len(seqs)) + 1 {
				for i := range seqs {
					scattered += 16
					seqs[i] = scattered
				}
				r.must(r.read(service, seqs...))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := startRig(t)
			r.disk.Decide(full)
			for i := range maxWaiting + 2 {
				give(r, i)
			}
			if len(r.waiting) != maxWaiting || len(r.current.rows) > maxRows {
				t.Errorf("%d periods wait, beside one of %d rows", len(r.waiting), len(r.current.rows))
			}
			r.wantGaps(about(1), lacunav1.GapUnwritten)
		})
	}
}

func TestSinceAndUntilPickLinesAndGaps(t *testing.T) {
	r := startRig(t)
	r.readInHours(1, 50)
	r.open()
	q := about(1, 2, 26, 27, 28, 50)
	q.Since = born.Add(25 * time.Hour)
	q.Until = born.Add(27 * time.Hour)
	if lines, gaps := r.ask(q); len(lines) != 2 || lines[0].GetSeqs()[0] != 26 || gaps != nil {
		t.Errorf("the answer is %v, with the gaps %v", lines, gaps)
	}
	q.Until = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)
	r.wantGaps(q, lacunav1.GapCrash)
}

func TestALogThatBeginsLaterSaysSo(t *testing.T) {
	r := newRig(t)
	r.options.New = false
	r.pass(day)
	r.open()
	r.wantGaps(about(1), lacunav1.GapBeforeLog)
}

func TestOnlyADayWithReadsGetsADigestAndOnlyOnce(t *testing.T) {
	r := startRig(t)
	r.readInHours(1, 2)
	r.pass(13*time.Hour + 30*time.Minute)
	r.Refuse(Caller{Call: "Get"}, lacunav1.RefusalUnauthenticated)
	r.digest()
	if r.entries != 0 {
		t.Error("a day got its digest within an hour of its end")
	}
	for range 3 {
		r.pass(day)
		r.digest()
	}
	if r.entries != 1 {
		t.Errorf("there are %d digests", r.entries)
	}
	// A clock that is set back must not add to a day that has its digest.
	r.pass(-4 * day)
	r.must(errors.Join(r.read(service, 9), r.Cut()))
	if findings := r.findings(); findings != nil {
		t.Error(findings)
	}
}

func TestEachRemovedOrAlteredSegmentIsAFindingAndAGap(t *testing.T) {
	damages := map[string]func(r *rig, path string){
		"removed":   func(r *rig, path string) { r.must(os.Remove(path)) },
		"flipped":   func(r *rig, path string) { flipByte(r.t, path, 50) },
		"truncated": func(r *rig, path string) { r.must(os.Truncate(path, 0)) },
		"rewritten without its rows": func(r *rig, path string) {
			s, _, err := decodeFrame(sure(os.ReadFile(path)))
			r.must(err)
			s.Rows = nil
			r.must(os.WriteFile(path, sure(encodeFrame(s)), 0o600))
		},
	}
	for name, damage := range damages {
		for i := range 5 {
			hasDigest := i < 3
			if !hasDigest && name == "rewritten without its rows" {
				continue // nothing vouches for the present day
			}
			r := startRig(t)
			r.pass(12 * time.Hour)
			r.readInHours(1, 5)
			r.digest()
			if findings := r.findings(); findings != nil {
				t.Fatal(findings)
			}
			damage(r, r.segments()[i])
			_, gaps := r.ask(about(1))
			at := born.Add(time.Duration(12+i)*time.Hour + time.Minute)
			if r.findings() == nil || !inGap(gaps, at, lacunav1.GapDamaged, lacunav1.GapMissing) {
				t.Errorf("segment %d was %s: the findings are %v, and the gaps %v", i, name, r.findings(), gaps)
			}
			r.must(r.Close())
			if sure(Verify(t.Context(), r.files, r.known, r.time)) == nil {
				t.Errorf("segment %d was %s, and the stopped folder has no finding", i, name)
			}
		}
	}
}

func inGap(gaps []*lacunav1.AccessGap, at time.Time, causes ...string) bool {
	return slices.ContainsFunc(gaps, func(gap *lacunav1.AccessGap) bool {
		return !at.Before(gap.GetFrom().AsTime()) && !at.After(gap.GetTo().AsTime()) && (causes == nil || slices.Contains(causes, gap.GetCause()))
	})
}

func TestDamageToTheOpenHourIsAGap(t *testing.T) {
	for _, cause := range []string{lacunav1.GapDamaged, lacunav1.GapMissing} {
		r := startRig(t)
		r.readInHours(1, 1)
		r.must(errors.Join(r.read(service, 2), r.Close()))
		if path := r.files.Path(pathOf(stoppedName)); cause == lacunav1.GapDamaged {
			flipByte(t, path, 20)
			if sure(Verify(t.Context(), r.files, r.known, r.time)) == nil {
				t.Error("there is no finding")
			}
		} else {
			r.must(os.Remove(path))
		}
		r.open()
		r.wantGaps(about(2), cause)
	}
}

func TestSegmentsExpireHereAndInAStoreAndNeverEarly(t *testing.T) {
	r := startRig(t)
	store := bucket.Folder{Dir: t.TempDir()}
	r.readInHours(1, 2)
	r.pass(5 * day)
	r.readInHours(3, 1)
	r.pass(2 * day)
	r.digest()
	r.must(errors.Join(r.NewBackup().CopyTo(t.Context(), store, r.known), r.Close()))

	r.options.Retention = time.Hour
	r.open()
	if removed := sure(r.Expire(t.Context(), r.known)); removed != 0 {
		t.Errorf("a shorter retention removed %d segments at once", removed)
	}
	r.pass(5 * day)
	if here, there := sure(r.Expire(t.Context(), r.known)), sure(r.ExpireIn(t.Context(), store, r.known)); here != 2 || there != 2 {
		t.Errorf("%d segments expired, and %d in the store", here, there)
	}
	if findings := append(r.findings(), sure(Verify(t.Context(), store, r.known, r.time))...); findings != nil {
		t.Error(findings)
	}
	r.wantGaps(about(1), lacunav1.GapExpired)
	if lines, _ := r.ask(about(1, 2, 3)); len(lines) != 1 {
		t.Errorf("the log has %v", lines)
	}
}

func TestASpoiledCopyIsMadeAgainAndASoundOneKept(t *testing.T) {
	r := startRig(t)
	store := bucket.Folder{Dir: t.TempDir()}
	backup := r.NewBackup()
	r.readInHours(1, 3)
	r.must(backup.CopyTo(t.Context(), store, r.known))
	names := sure(listSegments(t.Context(), store))
	flipByte(t, store.Path(pathOf(names[0])), 50)
	r.must(os.Remove(store.Path(pathOf(names[1]))))
	flipByte(t, r.segments()[2], 50)
	r.must(backup.CopyTo(t.Context(), store, r.known))
	findings := sure(Verify(t.Context(), store, r.known, r.time))
	if now := sure(listSegments(t.Context(), store)); findings != nil || !slices.Equal(now, names) {
		t.Errorf("the store has %v, and the findings %v", now, findings)
	}
}

func TestACopyThatWasInterruptedEndsDurable(t *testing.T) {
	r := startRig(t)
	r.readInHours(1, 2)
	for at, changes := 1, 1; at <= changes; at++ {
		root := t.TempDir()
		disk := faultdisk.New(root)
		store := bucket.Folder{Disk: disk.Disk(), Dir: root}
		changes = 0
		disk.Decide(func(durable.Op) faultdisk.Fault {
			changes++
			return faultdisk.Fault{Stop: changes == at}
		})
		if err := r.NewBackup().CopyTo(t.Context(), store, r.known); (err != nil) != disk.Stopped() {
			t.Errorf("with change %d failing, the copy gave %v", at, err)
		}
		disk.Decide(nil)
		disk.Restart()
		r.must(r.NewBackup().CopyTo(t.Context(), store, r.known))
		sure(disk.Lose(faultdisk.Loss{}))
		if findings := sure(Verify(t.Context(), store, r.known, r.time)); findings != nil || len(sure(listSegments(t.Context(), store))) != 2 {
			t.Errorf("after a failure at change %d the store lacks a segment, or has the findings %v", at, findings)
		}
	}
}

func TestSeqsThatARestoreLostAreNotTakenForNewFacts(t *testing.T) {
	r := startRig(t)
	store := bucket.Folder{Dir: t.TempDir()}
	r.must(errors.Join(r.read(service, 4, 5), r.NewBackup().CopyTo(t.Context(), store, r.known), r.read(service, 3)))

	restored := newRig(t)
	restored.pass(time.Minute)
	restored.options.New = false
	restored.options.Lineage = append(restored.options.Lineage, state.Era{Key: "example.org/2+0+k", First: 5})
	restored.options.Began = append(restored.options.Began, restored.time())
	restored.must(Restore(t.Context(), store, local(restored.options)))
	restored.open()
	restored.must(restored.read(officer, 5))
	lines, _ := restored.ask(about(3, 4, 5))
	if len(lines) != 2 || !slices.Equal(lines[0].GetSeqs(), []uint64{4}) || lines[0].GetOrigin() == lines[1].GetOrigin() {
		t.Errorf("the log has %v", lines)
	}
	restored.wantGaps(about(3), lacunav1.GapRestore)
	// Fact 5 may have been hers.
	hers := about(3)
	hers.AboutPerson = true
	restored.wantGaps(hers, lacunav1.GapLostFacts+" "+lacunav1.GapRestore)
}

func TestARestoreFromAFolderKeepsItsLastHour(t *testing.T) {
	for _, stopsCleanly := range []bool{false, true} {
		r := startRig(t)
		r.readInHours(1, 1)
		r.must(r.read(officer, 2))
		if stopsCleanly {
			r.must(r.Close())
		}
		restored := newRig(t)
		restored.pass(2 * time.Hour)
		restored.options.New = false
		restored.options.Lineage = append(restored.options.Lineage, state.Era{Key: "example.org/2+0+k", First: 5})
		restored.options.Began = append(restored.options.Began, restored.time())
		restored.must(Restore(t.Context(), r.files, local(restored.options)))
		restored.open()
		if lines, _ := restored.ask(about(1, 2)); len(lines) != 2 || len(restored.findings()) > 0 {
			t.Errorf("the log has %v, and the findings %v", lines, restored.findings())
		}
		restored.wantGaps(about(2), lacunav1.GapRestore)
	}
}

func TestAStoppedMembersFolderMustHaveItsOwnSegmentsAndNoCopies(t *testing.T) {
	for _, c := range []struct {
		name   string
		of     uint64
		joined bool
		missed bool
	}{
		{"its own", 1, true, true},
		{"another member's", 2, false, false},
		{"a single daemon's, on the founder", 0, false, true},
		{"a single daemon's, on another member", 0, true, false},
	} {
		r := newRig(t)
		r.options.Membership = Membership{Member: &accesslogv1.Member{Id: 1}, Joined: c.joined}
		r.open()
		r.known.add(&chain.Entry{Seq: 1, Record: &entryv1.Record{Kind: &entryv1.Record_AccessDigest{AccessDigest: &entryv1.AccessDigest{
			Day: timestamppb.New(born.Truncate(day)), Origin: r.options.Lineage.Current().Origin(), Member: c.of,
			Segments: 1, Digest: make([]byte, hashSize), ExpiresAt: timestamppb.New(born.Add(day)),
		}}}})
		killed := sure(Verify(t.Context(), r.files, r.known, r.time))
		r.must(r.Close())
		stopped := sure(Verify(t.Context(), r.files, r.known, r.time))
		if (len(killed) > 0) != c.missed || (len(stopped) > 0) != c.missed {
			t.Errorf("without a segment that is %s, the findings are %v after a kill, and %v after a stop", c.name, killed, stopped)
		}
	}
}

// BenchmarkAYear asks about one person, where 20 principals have each read 1,000 of a million facts in every hour, and one all of them.
func BenchmarkAYear(b *testing.B) {
	r := newRig(b)
	r.options.Retention = DefaultRetention
	r.options.Disk = durable.Disk{Intercept: func(op durable.Op, do func() error) error {
		if faultdisk.IsSync(op) {
			return nil
		}
		return do()
	}}
	r.open()
	random := rand.New(rand.NewPCG(1, 1))
	seqs := make([]uint64, 1000)
	for range 365 * 24 {
		for principal := range 20 {
			for i := range seqs {
				seqs[i] = uint64(i)*1000 + random.Uint64N(1000)
			}
			r.must(r.read(callerNamed(fmt.Sprint("service-", principal)), seqs...))
		}
		all := roaring64.New()
		all.AddRange(0, 1_000_000)
		r.current.touch(key{Caller: service}, r.now()).fresh[facts] = all
		r.pass(time.Hour)
		r.must(r.Flush())
	}
	r.digest()
	q := about()
	for range 50 {
		q.Entries.Add(random.Uint64N(1_000_000))
	}
	for b.Loop() {
		if lines, gaps := r.ask(q); len(lines) < 365*24 || gaps != nil {
			b.Fatalf("%d lines, and the gaps %v", len(lines), gaps)
		}
	}
}

// BenchmarkRead is what the log adds to the read of one fact in a million by a reader, at random.
func BenchmarkRead(b *testing.B) {
	r := newRig(b)
	r.options.Disk = durable.Disk{}
	r.options.Now = time.Now
	r.open()
	for i := 1; b.Loop(); i++ {
		r.must(r.Read(context.Background(), service, &Given{Facts: []uint64{rand.Uint64N(1_000_000)}}, false))
		if i%100_000 == 0 {
			r.must(r.Flush())
		}
	}
}
