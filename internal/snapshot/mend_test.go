package snapshot_test

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/lacuna-ledger/lacuna/blobstore"
	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/bucket/buckettest"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/restore"
	"github.com/lacuna-ledger/lacuna/internal/snapshot"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// harms are what becomes of a file of a store. Nil removes it.
var harms = map[string]func([]byte) []byte{
	"removed":      func([]byte) []byte { return nil },
	"emptied":      func([]byte) []byte { return []byte{} },
	"halved":       func(b []byte) []byte { return b[:len(b)/2] },
	"a byte short": func(b []byte) []byte { return b[:len(b)-1] },
}

// harmEachFile damages one file of each kind in each way. Each time a plain
// verification must say so, and the next snapshot must make up for it.
func harmEachFile(t *testing.T, s *site, source restore.Source, store bucket.Bucket) {
	s.fill(4, 10, "ada", "bob")
	s.cite(s.upload(false, 0, noise(1, 600_000)))
	s.fill(1000, 1, "cy")
	s.erase(subject("cy")) // enough for a page
	era, _, _ := strings.Cut(s.snapshot().ID, "-")
	for _, folder := range []string{"data/" + era, "data/" + era + "/large", "keys/secrets", "keys/records/" + era} {
		for how, harm := range harms {
			name := folder + "/" + must(store.List(ctx, folder))[0]
			if left := harm(must(bucket.Read(ctx, store, name, 1<<24))); left == nil {
				check(store.Remove(ctx, name))
			} else {
				check(bucket.Write(ctx, store, name, left))
			}
			if len(findings(restore.Source{Store: source.Store, Access: source.Access}, false)) == 0 {
				t.Errorf("%s, %s, goes unseen", name, how)
			}
			s.fill(1, 10, "dee")
			s.snapshot()
			if all := findings(source, true); len(all) > 0 {
				t.Fatalf("%s, %s, is not made up for: %v", name, how, all[0])
			}
		}
	}
	restoresAs(t, source, "", s)
}

func TestWhatIsMissingOrCutShortIsSeenAndCopiedAgain(t *testing.T) {
	t.Parallel()
	t.Run("folder", func(t *testing.T) {
		s, source := newSite(t)
		harmEachFile(t, s, source, bucket.Folder{Dir: source.Store})
	})
	t.Run("remote", func(t *testing.T) {
		c := newCloud(t, buckettest.Start(t))
		harmEachFile(t, c.site, c.source, must(c.source.Access.Open(c.source.Store)))
	})
}

func TestAShardThatAHoldMadeAnewIsFilledAgain(t *testing.T) {
	s, source := newSite(t)
	s.fill(4, 10, "ada")
	s.snapshot()
	check(os.Remove(source.Store + "/keys/secrets/00000000"))
	s.hold(&lacunav1.PlaceHoldRequest{Subject: "bob"})
	check(s.Follow(ctx))
	s.snapshot()
	restoresAs(t, source, "", s)
}

// flip changes a bit of the file under dir that holds needle, in place. A second call undoes it.
func flip(dir string, needle []byte) (again func()) {
	for name, content := range filesUnder(dir) {
		if at := bytes.Index(content, needle); at >= 0 {
			name = strings.TrimSuffix(name, unwrapped)
			b := must(os.ReadFile(filepath.Join(dir, name)))[at+len(needle)/2:][:1]
			again = func() {
				b[0] ^= 1
				f := must(os.OpenFile(filepath.Join(dir, name), os.O_WRONLY, 0))
				must(f.WriteAt(b, int64(at+len(needle)/2)))
				check(f.Close())
			}
			again()
			return again
		}
	}
	panic("no file holds it")
}

// sealedBytes returns some of the stored bytes of a fact's payload.
func (s *site) sealedBytes(seq chain.Seq) []byte {
	check(s.Flush())
	number := must(s.Entry(seq)).Fact.Payload.Number
	record, large, err := s.Blobs().NewExporter().Append(nil, number)
	check(err)
	if !large {
		return record
	}
	chunks := must(s.Blobs().ExportChunks(number))
	defer chunks.Close()
	return must(io.ReadAll(chunks))
}

func TestABlobThatWasLeftOutCountsUntilItIsCopiedOrErased(t *testing.T) {
	for _, size := range []int{100, 600_000} {
		s, source := newSite(t)
		seqs := []chain.Seq{s.cite(s.upload(false, 0, noise(1, size))), s.cite(s.upload(false, 0, noise(2, size)))}
		mend := flip(s.where.Dir+"/blobs", s.sealedBytes(seqs[0]))
		flip(s.where.Dir+"/blobs", s.sealedBytes(seqs[1]))
		for i, step := range []struct {
			do      func()
			damaged int64
		}{{func() {}, 2}, {func() {}, 2}, {mend, 1}, {func() { s.erase(facts(seqs[1])) }, 0}} {
			step.do()
			s.fill(1, 10, "bob")
			if created := must(s.Create(ctx, tester, nil)); created.Damaged != step.damaged {
				t.Errorf("size %d, snapshot %d: %d are damaged, want %d", size, i, created.Damaged, step.damaged)
			}
			if all := findings(source, false); (len(all) > 0) != (step.damaged > 0) {
				t.Errorf("size %d, snapshot %d: found %v", size, i, all)
			}
			if last := must(s.Last(ctx)).Time; last.IsZero() != (step.damaged > 0) {
				t.Errorf("size %d, snapshot %d: the last good one is from %v", size, i, last)
			}
		}
		restoresAs(t, source, "", s)
	}
}

func TestWritingASegmentAgainKeepsWhatOnlyTheStoreHas(t *testing.T) {
	s, source := newSite(t)
	seqs := s.fill(2, 100, "ada")
	s.snapshot()
	mend := flip(s.where.Dir+"/blobs", s.sealedBytes(seqs[0]))
	flip(source.Store+"/data", s.sealedBytes(seqs[1]))
	s.snapshot()
	mend()
	restoresAs(t, source, "", s)
}

func TestADamagedEntryThatDecodesIsNotCopied(t *testing.T) {
	for damaged := range 3 {
		where := ledgertest.Options(t)
		l := must(ledger.Open(where))
		types := []string{"the-first-type", "the-second-type", "the-third-type"}
		for _, factType := range types {
			ledgertest.Append(t, l, &lacunav1.NewFact{Stream: "s", Type: factType, Payload: []byte("x")})
			for range 20 {
				ledgertest.Append(t, l, ledgertest.Fact("filler", "x"))
			}
		}
		check(l.Close())
		path := where.Dir + "/chain.db"
		check(os.WriteFile(path, bytes.ReplaceAll(must(os.ReadFile(path)), []byte(types[damaged]), []byte(strings.ToUpper(types[damaged]))), 0o600))
		l = must(ledger.Open(where))
		store := t.TempDir()
		_, err := must(snapshot.New(l, snapshot.Options{Store: store})).Create(ctx, tester, nil)
		if !errors.Is(err, fault.ErrDamaged) || found(filesUnder(store), [][]byte{[]byte("-TYPE")}) > 0 {
			t.Errorf("%s: %v", types[damaged], err)
		}
		check(l.Close())
	}
}

func TestADamagedSecretReplacesNoGoodOne(t *testing.T) {
	t.Run("remote", func(t *testing.T) {
		c := newCloud(t, buckettest.Start(t))
		seqs := c.fill(3, 10, "ada")
		c.snapshot()
		good := c.secrets(seqs[0])[:1]
		flip(c.where.KeysDir, good[0])
		e := c.order(facts(seqs[1]))
		if e.GetComplete() || found(c.decrypted(), good) == 0 {
			t.Errorf("the good copy is gone, or the erasure is %v", e)
		}
		r, _ := restoreSite(t, c.source, restore.Options{Drill: true}, snapshot.Options{})
		if _, erased := r.Past().ErasedBy(seqs[1]); !erased {
			t.Error("a restore lacks the erasure")
		}
		c.order(facts(seqs[0]))
		c.awaitCompletion(e.GetSeq())
		verify(t, c.source)
	})
	t.Run("folder", func(t *testing.T) {
		s, source := newSite(t)
		s.snapshot()
		hold := s.hold(&lacunav1.PlaceHoldRequest{Subject: "ada"})
		check(s.Follow(ctx))
		good := s.secrets(chain.Seq(hold))[:1]
		mend := flip(s.where.KeysDir, good[0])
		must(s.Create(ctx, tester, nil))
		if mend(); found(filesUnder(source.Store), good) == 0 {
			t.Error("the good copy is gone")
		}
	})
}

func TestASnapshotDuringAnOutageOfTheTierFailsAndTheNextIsWhole(t *testing.T) {
	c := newCloud(t, buckettest.Start(t))
	check(c.UseTier(must(c.service.Access.Open("s3://"+c.name+"/tier")), 0))
	c.cite(c.upload(false, 0, noise(1, 600_000)))
	check(errors.Join(c.Flush(), c.Blobs().Offload(ctx, time.Now().Add(time.Hour))))
	c.service.Decide(func(r *http.Request) buckettest.Fault {
		if strings.Contains(r.URL.Path, "/tier/") {
			return buckettest.NotFound
		}
		return buckettest.None
	})
	if _, err := c.Create(ctx, tester, nil); !errors.Is(err, blobstore.ErrUnreachable) {
		t.Errorf("during the outage: %v", err)
	}
	c.service.Decide(nil)
	c.snapshot()
	restoresAs(t, c.source, "", c.site)
}

func TestASnapshotFailsIfTheStoreDoesNotListWhatItTook(t *testing.T) {
	c := newCloud(t, buckettest.Start(t))
	c.fill(3, 10, "ada")
	c.service.Decide(func(r *http.Request) buckettest.Fault {
		if strings.Contains(r.URL.Query().Get("prefix"), "/data/") {
			return buckettest.NoObjects
		}
		return buckettest.None
	})
	if _, err := c.Create(ctx, tester, nil); err == nil {
		t.Error("it succeeded")
	}
}

func TestADataHalfThatIsAwayIsNotTakenForEmpty(t *testing.T) {
	o := snapshot.Options{Store: t.TempDir() + "/data", Keys: t.TempDir()}
	source := restore.Source{Store: o.Store, Keys: o.Keys}
	whileAway := func(do func()) {
		check(os.Rename(o.Store, o.Store+".away"))
		do()
		check(errors.Join(os.RemoveAll(o.Store), os.Rename(o.Store+".away", o.Store)))
	}
	s := openSite(t, ledgertest.Options(t), o)
	early := s.snapshot()
	s.fill(1, 10, "ada")
	s.snapshot()
	whileAway(func() {
		if _, err := s.Create(ctx, tester, nil); err == nil {
			t.Error("a snapshot went into the mount point")
		}
	})
	s.close()
	r, _ := restoreSite(t, source, restore.Options{Snapshot: early.ID}, o)
	whileAway(func() {
		if later, err := r.Later(ctx); err == nil {
			t.Errorf("the later snapshots are %v", later)
		}
		if _, err := r.Create(ctx, tester, nil); err == nil {
			t.Error("after a restore, a snapshot went into the mount point")
		}
	})
}

func TestASnapshotOfAnUnchangedStoreReadsNoContent(t *testing.T) {
	service := buckettest.Start(t)
	o := snapshot.Options{Store: service.Bucket("data", minio.MakeBucketOptions{}), Keys: t.TempDir(), Access: service.Access}
	s := openSite(t, ledgertest.Options(t), o)
	var requests atomic.Int64
	service.Decide(func(r *http.Request) buckettest.Fault {
		requests.Add(1)
		if r.Method == http.MethodGet && r.URL.RawQuery == "" && !strings.Contains(r.URL.Path, "/snapshots/") {
			t.Errorf("it read %s", r.URL.Path)
		}
		return buckettest.None
	})
	var counts []int64
	for i := range 6 {
		s.cite(s.upload(false, 0, noise(i, 20_000)))
		s.snapshot()
		counts = append(counts, requests.Swap(0))
		s.close()
		s = openSite(t, s.where, o)
	}
	if counts[5] != counts[1] {
		t.Errorf("the snapshots took %v requests", counts)
	}
}
