package snapshot_test

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/bucket"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/durable/faultdisk"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/records"
	"github.com/lacuna-ledger/lacuna/internal/restore"
	"github.com/lacuna-ledger/lacuna/internal/snapshot"
	"github.com/lacuna-ledger/lacuna/internal/snapstore"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

func TestDamageToAnyFileOfAStoreIsFound(t *testing.T) {
	s, source := newSite(t)
	s.fill(4, 10, "ada", "bob")
	s.cite(s.upload(false, 0, noise(1, 20_000)))
	s.snapshot()
	s.fill(1000, 1, "cy")
	s.erase(subject("cy")) // enough for a page
	s.snapshot()
	for name, content := range filesUnder(source.Store) {
		path := filepath.Join(source.Store, name)
		first := 0
		if strings.Contains(name, "secrets") {
			first = 32 // no blob has the number 0
		}
		for _, at := range []int{first, first + 70, len(content) / 2, len(content) - 3} {
			if first > 0 && content[at] == 0 && at > len(content)/2 {
				continue
			}
			damaged := slices.Clone(content)
			damaged[at] ^= 0x04
			if check(os.WriteFile(path, damaged, 0o600)); len(findings(source, true)) == 0 && (first == 0 || at <= len(content)/2) {
				t.Errorf("%s: byte %d flipped goes unseen", name, at)
			}
		}
		if check(os.WriteFile(path, content[:first+10], 0o600)); len(findings(source, true)) == 0 {
			t.Errorf("%s: cut short goes unseen", name)
		}
		check(os.WriteFile(path, content, 0o600))
	}
	verify(t, source)
}

func TestASecretThatOutlivesItsScrubIsAFindingAndIsNotRestored(t *testing.T) {
	s, source := newSite(t)
	secrets := s.secrets(s.fill(1, 10, "ada")...)
	s.snapshot()
	path := source.Store + "/keys/secrets/00000000"
	old := must(os.ReadFile(path))
	s.erase(subject("ada"))
	check(os.WriteFile(path, append(old, must(os.ReadFile(path))[len(old):]...), 0o600))
	if all := findings(source, true); len(all) != 2 || all[0].Damage != chain.DamageSecret {
		t.Errorf("found %v", all)
	}
	if r := restoresAs(t, source, "", s); found(filesUnder(r.where.KeysDir), secrets) > 0 {
		t.Error("the secret came back")
	}
}

func TestADamagedBlobCostsOnlyItsFactAndTheNextSnapshotCanMendIt(t *testing.T) {
	s, source := newSite(t)
	seqs := s.fill(3, 2000, "ada")
	taken := s.snapshot()
	segment := must(filepath.Glob(source.Store + "/data/*/000*"))[0]
	content := must(os.ReadFile(segment))
	content[len(content)/2] ^= 1
	check(os.WriteFile(segment, content, 0o600))

	into := ledgertest.Options(t)
	if _, err := source.Restore(ctx, into, restore.Options{}); !errors.Is(err, snapstore.ErrDamaged) || len(filesUnder(filepath.Dir(into.Dir))) > 0 {
		t.Fatalf("a refused restore: %v", err)
	}
	must(source.Restore(ctx, into, restore.Options{AllowDamage: true, Drill: true}))
	r := openSite(t, into, snapshot.Options{})
	if all := ledgertest.Findings(t, must(r.Source())); len(all) != 1 || all[0].Seq != seqs[1] {
		t.Errorf("found %v", all)
	}
	r.erase(facts(seqs[1]))

	check(os.Remove(segment))
	if len(findings(source, false)) == 0 {
		t.Error("a missing segment goes unseen")
	}
	s.snapshot()
	verify(t, source)
	restoresAs(t, source, taken.ID, s)
}

func TestADataHalfAloneVerifiesButOpensNothing(t *testing.T) {
	s, source := newSite(t)
	s.fill(4, 10, "ada", "bob")
	s.erase(subject("ada"))
	s.snapshot()
	source.Store = copyDir(t, source.Store)
	check(os.RemoveAll(source.Store + "/keys"))
	if all := findings(source, false); len(all) > 0 {
		t.Error(all)
	}
	if _, err := source.Restore(ctx, ledgertest.Options(t), restore.Options{}); err == nil || !strings.Contains(err.Error(), "--keys") {
		t.Errorf("got %v", err)
	}
}

// faults are the ways in which the nth change to a disk goes wrong. After each the power fails.
var faults = []faultdisk.Fault{{Stop: true}, {Err: syscall.EIO}, {Err: syscall.ENOSPC, Landed: true}}

// failAt makes one change fail, and returns whether it has been reached.
func failAt(disk *faultdisk.Disk, n int, fault faultdisk.Fault) (reached func() bool) {
	disk.Decide(func(durable.Op) faultdisk.Fault {
		if n--; n == 0 {
			return fault
		}
		return faultdisk.Fault{}
	})
	return func() bool { disk.Decide(nil); return n <= 0 }
}

func TestAFailureAtAnyStepOfASnapshotOrAScrubLosesNothing(t *testing.T) {
	t.Parallel()
	for n, reached := 1, true; reached; n++ {
		root, random := t.TempDir(), rand.New(rand.NewPCG(1, uint64(n)))
		disk, source := faultdisk.New(root), restore.Source{Store: root + "/store"}
		s := openSite(t, ledgertest.Options(t), snapshot.Options{Store: source.Store, Access: bucket.Access{Disk: disk.Disk()}})
		s.fill(2, 10, "bob")
		secrets := s.secrets(append(s.fill(2, 10, "ada"), s.cite(s.upload(false, 0, noise(1, 20_000)), "ada"))...)

		wasReached := failAt(disk, n, faults[n%len(faults)])
		_, snapshotErr := s.Create(ctx, tester, nil)
		e := s.order(subject("ada"))
		s.eraser.Close()
		_, complete := s.CompletionOf(chain.Seq(e.GetSeq()))
		reached = wasReached()
		check(disk.PowerCut(random))

		if complete && found(filesUnder(root), secrets) > 0 {
			t.Errorf("change %d: a secret outlives a complete erasure", n)
		} else if snapshotErr == nil {
			verify(t, source)
		}
		if s.snapshot(); found(filesUnder(root), secrets) > 0 {
			t.Errorf("change %d: a secret outlives the next snapshot", n)
		}
		verify(t, source)
		s.close()
	}
}

func TestARestoreThatIsCutOffNeverOpensAndCanBeRunAgain(t *testing.T) {
	t.Parallel()
	s, source := newSite(t)
	s.fill(4, 10, "ada", "bob")
	s.cite(s.upload(false, 0, noise(1, 20_000)))
	size := s.snapshot().Size
	s.erase(subject("ada"))
	want := s.contents(size)
	for n, reached := 1, true; reached; n += 2 {
		root := t.TempDir()
		disk := faultdisk.New(root)
		into := ledger.Options{Dir: root + "/data", KeysDir: root + "/keys", Tenant: "test", Disk: disk.Disk()}
		wasReached := failAt(disk, n, faults[n%len(faults)])
		_, err := source.Restore(ctx, into, restore.Options{Drill: true})
		reached = wasReached()
		check(disk.PowerCut(rand.New(rand.NewPCG(2, uint64(n)))))

		if ledger.IsRestoring(into.Dir) {
			if _, openErr := ledger.Open(into); err == nil || openErr == nil {
				t.Fatalf("change %d: the restore gave %v, and opening it %v", n, err, openErr)
			}
		}
		if err != nil && (ledger.IsRestoring(into.Dir) || !ledger.Exists(into.Dir)) {
			if _, err := source.Restore(ctx, into, restore.Options{Drill: true}); err != nil {
				t.Fatalf("change %d: %v", n, err)
			}
		}
		r := openSite(t, into, snapshot.Options{})
		same(t, r.contents(size), want)
		r.close()
	}
}

func TestAnErasureThatIsOnlyOrderedWhenAStoreLearnsOfItLeavesNoSecret(t *testing.T) {
	s, source := newSite(t)
	s.snapshot()
	seq := ledgertest.Append(t, s.Ledger, ledgertest.Fact("s", "content"))[0]
	secrets := s.secrets(seq)
	erased := &entryv1.Erased{Seq: uint64(seq), Blobs: []*entryv1.BlobId{must(s.Entry(seq)).Fact.Payload.BlobID.Proto()}}
	order := must(s.Order(ctx, tester, records.Order{
		Basis: s.Past(), Erasure: &entryv1.Erasure{Target: entryv1.Target_TARGET_FACTS, DecidedBy: tester.Proto(), Entries: []*entryv1.Erased{erased}},
	}))
	check(s.Follow(ctx))
	s.snapshot()
	check(s.Shred(ctx, order))
	if _, _, err := s.Scrub(ctx, order); err != nil || found(filesUnder(source.Store), secrets) > 0 {
		t.Errorf("the snapshot brought the secret back: %v", err)
	}
}
