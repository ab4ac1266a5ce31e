package keyring_test

import (
	"bytes"
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/keyring"
	"github.com/lacuna-ledger/lacuna/internal/keyring/keyringtest"
	"github.com/lacuna-ledger/lacuna/internal/rootkey"
	"github.com/lacuna-ledger/lacuna/internal/rootkey/rootkeytest"
	"github.com/lacuna-ledger/lacuna/internal/slots"
)

func TestARotationKillsEarlierCopies(t *testing.T) {
	for name, restart := range map[string]bool{"in the same run": false, "after a restart": true} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, new(rootkeytest.Fake))
			copies := []string{r.copy()}
			for round := range chain.BlobNumber(4) { // so that pages go there and back, and new ones come from each seed
				check(r.take(700))
				copies = append(copies, r.copy())
				erased := []chain.BlobNumber{5 + round, 300 + round, slices.Max(slices.Collect(maps.Keys(r.live)))}
				check(r.erase(erased...))
				if restart {
					r.reopen()
				}
				if got := r.recoverable(copies...); !slices.Equal(got, erased) {
					t.Fatalf("before rotation %d, the copies give %v, want %v", round, got, erased)
				}
				if rotated := r.rotate(); rotated.Pages != 3 {
					t.Errorf("rotation %d gave new keys to %d pages, and 3 lost a secret", round, rotated.Pages)
				}
				if got := r.recoverable(copies...); got != nil {
					t.Fatalf("after rotation %d, the copies give %v", round, got)
				}
				check(errors.Join(r.verify(), r.checkTidy()))
			}
			r.reopen()
			check(r.verify())
		})
	}
}

func TestACopyThatHoldsTheRootDoesNotDie(t *testing.T) {
	r := newRig(t, nil)
	check(r.take(10))
	whole := r.copy()
	withoutRoot := r.copy()
	check(os.Remove(must(filepath.Glob(filepath.Join(withoutRoot, "root-*")))[0]))
	check(r.erase(3))
	if r.rotate().Status.Outside || r.recoverable(whole) == nil || r.recoverable(withoutRoot) != nil {
		t.Error("a rotation must kill exactly the copies that lack the root, and claim nothing")
	}
}

// Before each change of a rotation that leaves the keyring free, a secret of a page on the move is erased and others are leased.
func TestErasuresAndLeasesDuringARotation(t *testing.T) {
	var during func(durable.Op)
	disk := durable.Disk{Intercept: func(op durable.Op, do func() error) error {
		name := filepath.Base(op.Path)
		if during != nil && (strings.HasPrefix(name, "table.") || strings.HasPrefix(name, "rotation")) {
			during(op)
		}
		return do()
	}}
	r := newRigIn(t, t.TempDir(), disk, new(rootkeytest.Fake))
	check(r.take(300))
	check(r.erase(1))
	var copies []string
	next := chain.BlobNumber(2)
	during = func(op durable.Op) {
		copies = append(copies, r.copy())
		check(r.erase(next))
		check(r.take(40))
		next++
		if got := r.recoverable(); got != nil {
			t.Errorf("at the %s of %s, the folder itself gives %v", op.Action, op.Path, got)
		}
	}
	r.rotate()
	during = nil
	check(errors.Join(r.verify(), r.checkTidy()))
	if r.recoverable(copies...) == nil {
		t.Fatal("no erasure came after its page was copied")
	}
	r.reopen()
	if r.rotate().Pages != 1 || r.recoverable(copies...) != nil {
		t.Error("the erasures during a rotation did not stay due")
	}
	check(r.verify())
}

func TestReadersLeasesErasuresAndRotationsAtOnce(t *testing.T) {
	r := newRig(t, new(rootkeytest.Fake))
	check(r.take(2000))
	kept := maps.Clone(r.live)
	maps.DeleteFunc(kept, func(number chain.BlobNumber, _ keyring.Secret) bool { return number%2 == 1 })
	done := make(chan struct{})
	var workers sync.WaitGroup
	repeat := func(work func()) {
		workers.Go(func() {
			for {
				select {
				case <-done:
					return
				default:
					work()
				}
			}
		})
	}
	repeat(func() {
		for number, want := range kept {
			if r.Secret(number) != want {
				t.Errorf("the secret of blob %d read wrongly", number)
			}
		}
	})
	repeat(func() { r.rotate() })
	for _, i := range rand.New(rand.NewPCG(1, 2)).Perm(1000)[:100] {
		check(r.erase(chain.BlobNumber(2*i + 1)))
		check(r.take(500))
	}
	close(done)
	workers.Wait()
	r.reopen()
	check(errors.Join(r.verify(), r.checkTidy()))
}

func TestARotationWritesWhatWasErasedAndTheFolderStaysBounded(t *testing.T) {
	written := 0
	disk := durable.Disk{Intercept: func(op durable.Op, do func() error) error {
		written += len(op.Data)
		return do()
	}}
	r := newRigIn(t, t.TempDir(), disk, nil)
	check(r.take(100_000))
	r.reopen() // so that no lease is under way
	leased := int(r.Ranges()[0].End)
	for round := range chain.BlobNumber(10) {
		check(r.erase(1+round, 50_000+round, 99_000+round))
		written = 0
		r.rotate()
		if most := 2*3*4096 + 2*(leased/128*34+2048) + 8192; written > most {
			t.Errorf("a rotation of 3 pages wrote %d bytes, and may write %d", written, most)
		}
	}
	size := 0
	for _, content := range r.contents() {
		size += len(content)
	}
	if size > 65*leased {
		t.Errorf("the folder has %d bytes for %d slots", size, leased)
	}
}

func TestErasuresAndLeasesNeedNoRootAndErasuresNoRoom(t *testing.T) {
	full := false
	disk := durable.Disk{Intercept: func(op durable.Op, do func() error) error {
		info, err := os.Stat(op.Path)
		if full && (op.Action == durable.Create || op.Action == durable.Write && (err != nil || op.Offset+int64(len(op.Data)) > info.Size())) {
			return syscall.ENOSPC
		}
		return do()
	}}
	service := new(rootkeytest.Fake)
	r := newRigIn(t, t.TempDir(), disk, service)
	service.Decide(func(rootkeytest.Call) rootkeytest.Fault { return rootkeytest.Lost })
	check(r.take(5000))
	check(r.erase(1))
	if _, err := r.Rotate(t.Context()); !errors.Is(err, rootkey.ErrUnavailable) {
		t.Errorf("a rotation without its root gave %v", err)
	}
	service.Decide(nil)
	r.reopen()
	full = true
	if _, err := r.Rotate(t.Context()); !durable.IsFull(err) {
		t.Errorf("a rotation on a full disk gave %v", err)
	}
	check(r.erase(2, 4000))
	r.reopen()
	check(r.verify())
}

// An erasure's reason needs a lease, which must not have to wait for room for a table.
func TestARotationThatFailedBeforeItsTableLeavesLeasesFreeAfterARestart(t *testing.T) {
	full := false
	disk := durable.Disk{Intercept: func(op durable.Op, do func() error) error {
		if name := filepath.Base(op.Path); full && (strings.HasPrefix(name, "keyring-b.") || strings.HasPrefix(name, "table.")) {
			return syscall.ENOSPC
		}
		return do()
	}}
	r := newRigIn(t, t.TempDir(), disk, nil)
	check(errors.Join(r.take(10), r.erase(1)))
	full = true
	if _, err := r.Rotate(t.Context()); !durable.IsFull(err) {
		t.Fatalf("the rotation gave %v", err)
	}
	r.reopen()
	if err := errors.Join(r.take(10), r.erase(2)); err != nil {
		t.Error(err)
	}
}

func TestNothingStaysOfAPageThatWasTornAtAnyLength(t *testing.T) {
	for length := int64(1); length <= 4096; length += 91 {
		failing := false
		disk := durable.Disk{Intercept: func(op durable.Op, do func() error) error {
			if failing && op.Action == durable.Sync && strings.HasPrefix(filepath.Base(op.Path), "keyring-b.") {
				return syscall.EIO
			}
			return do()
		}}
		r := newRigIn(t, t.TempDir(), disk, nil)
		check(errors.Join(r.take(10), r.erase(1)))
		failing = true
		if _, err := r.Rotate(t.Context()); !errors.Is(err, syscall.EIO) {
			t.Fatalf("the rotation gave %v", err)
		}
		failing = false
		r.close()
		otherSide := r.paths("keyring-b.*")[0]
		check(os.Truncate(otherSide, length))
		r.reopen()
		check(errors.Join(r.Mend(t.Context()), r.verify()))
		if left := bytes.Trim(must(os.ReadFile(otherSide)), "\x00"); len(left) > 0 {
			t.Errorf("of a page that ends after %d bytes, %d stay", length, len(left))
		}
	}
}

func TestAWrongOrMissingRootIsARefusal(t *testing.T) {
	service := new(rootkeytest.Fake)
	r := newRig(t, service)
	check(r.take(10))
	r.close()
	before := r.contents()
	down := new(rootkeytest.Fake)
	down.Decide(func(rootkeytest.Call) rootkeytest.Fault { return rootkeytest.Lost })
	for want, home := range map[error]rootkey.Home{rootkey.ErrMissing: new(rootkeytest.Fake), rootkey.ErrUnavailable: down, rootkey.ErrRefused: nil} {
		o := r.o
		o.Roots.Home = home
		if _, err := keyring.Open(o); !errors.Is(err, want) || errors.Is(err, fault.ErrDamaged) || !maps.Equal(before, r.contents()) {
			t.Errorf("got %v, want %v and no change", err, want)
		}
	}
	r.reopen()
	check(r.verify())
}

func TestTheKeysFindTheirRoot(t *testing.T) {
	folder := rootkey.Folder{Path: filepath.Join(t.TempDir(), "roots")}
	check(os.Mkdir(folder.Path, 0o700))
	r := newRig(t, folder)
	check(r.take(10))
	r.o.Roots.Home = nil
	r.reopen()
	if status := r.Status(); !status.Outside || status.Configured {
		t.Errorf("with no configuration, the status is %+v", status)
	}

	elsewhere := rootkey.Folder{Path: folder.Path + "-mounted-anew"}
	check(os.Rename(folder.Path, elsewhere.Path))
	r.o.Roots.Home = elsewhere
	r.reopen()
	check(r.Mend(t.Context()))
	r.o.Roots.Home = nil
	r.reopen()
	check(r.verify())
}

func TestNoDamagedByteOfTheTableCostsASecret(t *testing.T) {
	r := newRig(t, nil)
	check(r.take(10))
	check(r.erase(3))
	r.rotate()
	tables := r.paths("table.*")
	for _, path := range tables {
		for at := range len(must(os.ReadFile(path))) {
			flip(path, at)
			r.reopen()
			if err := r.verify(); err != nil || !errors.Is(r.CheckTable(), fault.ErrDamaged) {
				t.Fatalf("with byte %d of %s damaged: %v; the check gives %v", at, path, err, r.CheckTable())
			}
			flip(path, at)
		}
	}

	for name, damage := range map[string]func(){
		"one copy is lost":              func() { check(os.Remove(tables[0])) },
		"one copy is cut short":         func() { check(os.Truncate(tables[1], 500)) },
		"each has a different part bad": func() { flip(tables[0], -1); flip(tables[1], 9) },
	} {
		damage()
		r.reopen()
		if r.CheckTable() == nil {
			t.Errorf("nothing was noticed when %s", name)
		}
		check(r.Mend(t.Context()))
		r.reopen()
		check(errors.Join(r.verify(), r.CheckTable()))
	}
}

func TestAKeyringWithoutItsTableIsNotTakenForAPlainOne(t *testing.T) {
	for _, migrated := range []bool{false, true} {
		r := newRig(t, nil)
		if migrated {
			r.becomeFormat1(200)
			r.rotate()
		}
		r.close()
		for _, path := range r.paths("table.*") {
			check(os.Remove(path))
		}
		if _, err := keyring.Open(r.o); !errors.Is(err, fault.ErrDamaged) {
			t.Errorf("migrated %v: got %v", migrated, err)
		}
	}
}

func TestADamagedSlotCostsOneSecretAlsoAcrossARotation(t *testing.T) {
	r := newRig(t, nil)
	check(r.take(100))
	r.close()
	flip(r.paths("keyring.*")[0], 32*7)
	r.reopen()
	damaged := r.Secret(7)
	delete(r.live, 7)
	check(r.erase(8))
	r.rotate()
	check(r.verify())
	if r.Secret(7) != damaged {
		t.Error("what was left of the damaged secret did not last")
	}
}

func TestNoRotationGivesUpTheKeysOfAFileThatIsAway(t *testing.T) {
	r := newRig(t, nil)
	check(r.take(300))
	check(r.erase(1))
	r.rotate()
	r.close()
	path := r.paths("keyring-b.*")[0]
	check(os.Rename(path, path+".away"))
	r.reopen()
	check(r.erase(200))
	if _, err := r.Rotate(t.Context()); !errors.Is(err, fault.ErrDamaged) || r.HasSlot(2) {
		t.Errorf("got %v", err)
	}
	r.close()
	check(os.Rename(path+".away", path))
	r.reopen()
	check(r.verify())
}

// A disk that says yes and stores something else must not cost the old pages, the old table or the old root.
func TestARotationProvesWhatItWrote(t *testing.T) {
	for _, lying := range []string{"keyring-b.", "table.0", "table.1"} {
		lie := false
		disk := durable.Disk{Intercept: func(op durable.Op, do func() error) error {
			if lie && op.Action == durable.Write && strings.HasPrefix(filepath.Base(op.Path), lying) {
				op.Data[len(op.Data)-1] ^= 1
			}
			return do()
		}}
		service := new(rootkeytest.Fake)
		r := newRigIn(t, t.TempDir(), disk, service)
		check(r.take(300))
		check(r.erase(1))
		lie = true
		if _, err := r.Rotate(t.Context()); err == nil {
			t.Errorf("a wrong write to %s went unnoticed", lying)
		}
		lie = false
		for _, versions := range service.Roots() {
			if versions.Oldest != 1 {
				t.Errorf("after a wrong write to %s, the old root is gone", lying)
			}
		}
		r.reopen()
		check(r.verify())
	}
}

// clone returns a second keyring on a copy of the whole disk.
func (r *rig) clone() *rig {
	r.reopen() // so that no lease is under way
	c := &rig{t: r.t, o: r.o, live: maps.Clone(r.live), dead: maps.Clone(r.dead)}
	c.o.Dir = keyringtest.Copy(r.t, r.o.Dir)
	c.o.KeysDir = r.copy()
	c.reopen()
	r.t.Cleanup(c.close)
	return c
}

func TestARotationBySomebodyElseIsFollowedAndNothingIsDestroyed(t *testing.T) {
	service := new(rootkeytest.Fake)
	r := newRig(t, service)
	check(r.take(10))
	other := r.clone()
	for range 2 {
		other.rotate()
		check(r.CheckRoot(t.Context()))
		r.reopen()
		before := service.Roots()
		if _, err := r.Rotate(t.Context()); !errors.Is(err, keyring.ErrRootShared) || !r.Status().Shared || !maps.Equal(before, service.Roots()) {
			t.Fatalf("a rotation of a shared root gave %v", err)
		}
	}
	if moved := must(r.Move(t.Context())); !errors.Is(moved.RootLeft, keyring.ErrRootShared) || moved.Status.Shared {
		t.Errorf("the move gave %+v", moved)
	}
	for _, one := range []*rig{r, other} {
		one.rotate()
		one.reopen()
		check(one.verify())
	}
}

func TestACopyThatDetachesLeavesTheOriginalsRootAlone(t *testing.T) {
	service := new(rootkeytest.Fake)
	r := newRig(t, service)
	check(r.take(10))
	other := r.clone()
	must(other.Detach(t.Context()))
	for _, one := range []*rig{other, r, other, r} {
		one.reopen()
		one.rotate()
		check(one.verify())
	}
	if len(service.Roots()) != 2 {
		t.Errorf("the roots are %v", service.Roots())
	}
}

func TestAMoveSavesARunningKeyringWhoseRootIsLost(t *testing.T) {
	service := new(rootkeytest.Fake)
	r := newRig(t, service)
	check(r.take(10))
	for id := range service.Roots() {
		check(service.Root(id).Destroy(t.Context()))
	}
	if err := r.CheckRoot(t.Context()); !errors.Is(err, rootkey.ErrMissing) {
		t.Errorf("the check gave %v", err)
	}
	must(r.Move(t.Context()))
	r.reopen()
	check(r.verify())
}

// Whatever a copy from before can still open must be below FirstProtected, and all from there on must be safe from it.
func TestWhatAMoveOrAMigrationProtects(t *testing.T) {
	for name, before := range map[string]func(*rig){
		"a move":      func(r *rig) { check(r.take(300)) },
		"a migration": func(r *rig) { r.becomeFormat1(300) },
	} {
		r := newRig(t, nil)
		before(r)
		r.o.Roots.Home = new(rootkeytest.Fake)
		r.reopen()
		copies := []string{r.copy()}
		first := must(r.Move(t.Context())).Status.FirstProtected
		check(r.take(int(first) + 300))
		check(r.checkTidy())
		r.reopen()
		copies = append(copies, r.copy())
		check(r.erase(slices.Collect(maps.Keys(r.live))...))
		r.rotate()
		open := r.recoverable(copies...)
		if len(open) == 0 || slices.Max(open) >= first || r.Status().FirstProtected != first {
			t.Errorf("after %s, blobs from %d on count as protected, and the copies give %v", name, first, open)
		}
	}
}

func TestAMoveBetweenOutsideRootsDestroysTheFirstAndKeepsTheClaim(t *testing.T) {
	first := rootkey.Folder{Path: t.TempDir()}
	r := newRig(t, first)
	check(r.take(10))
	r.o.Roots.Home = new(rootkeytest.Fake)
	r.reopen()
	moved := must(r.Move(t.Context()))
	r.reopen()
	if moved.RootLeft != nil || len(must(os.ReadDir(first.Path))) > 0 || r.Status().FirstProtected != 0 {
		t.Errorf("the move gave %+v", moved)
	}
	check(r.verify())
}

func TestFormat1OpensForReadingAndErasesUntilItCanBeWrapped(t *testing.T) {
	r := newRig(t, nil)
	r.becomeFormat1(300)
	before := r.contents()
	r.o.ReadOnly = true
	r.reopen()
	if err := errors.Join(r.verify(), r.CheckTable()); err != nil || !maps.Equal(before, r.contents()) {
		t.Fatalf("reading gave %v, or changed a file", err)
	}
	r.o.ReadOnly = false
	r.reopen()
	check(errors.Join(r.erase(5), r.take(400)))
	if !r.HasPlainSecrets() {
		t.Error("plain secrets go unnoticed")
	}
	r.rotate()
	check(r.take(2000))
	if r.HasPlainSecrets() {
		t.Error("plain secrets are left")
	}
	r.reopen()
	check(errors.Join(r.verify(), r.checkTidy()))
}

func TestWhatIsLeasedDuringAMigrationIsWrappedTooAndNoVersionIsDestroyed(t *testing.T) {
	var during func()
	disk := durable.Disk{Intercept: func(op durable.Op, do func() error) error {
		if once := during; once != nil && op.Action == durable.Rename && filepath.Base(op.To) == "rotation" {
			during = nil
			once()
		}
		return do()
	}}
	r := newRigIn(t, t.TempDir(), disk, nil)
	r.becomeFormat1(300)
	service := new(rootkeytest.Fake)
	r.o.Roots.Home = service
	r.reopen()
	during = func() { check(r.take(3000)) }
	check(r.Migrate(t.Context()))
	r.reopen()
	check(errors.Join(r.verify(), r.checkTidy()))
	if versions := slices.Collect(maps.Values(service.Roots())); !slices.Equal(versions, []rootkey.Versions{{Oldest: 1, Newest: 1}}) {
		t.Errorf("the roots have the versions %v", versions)
	}
}

func TestImportsAndLeasesInSeveralFiles(t *testing.T) {
	r := newRig(t, new(rootkeytest.Fake))
	imported := []chain.BlobNumber{1, 2, 700, 3*slots.PerFile + 5, 3*slots.PerFile + 6}
	for _, number := range imported {
		r.live[number] = keyring.Secret{byte(number), 1}
	}
	check(r.Import(imported, func(i int) []byte { return new(r.live[imported[i]])[:] }))
	check(r.SkipTo(1 << 32))
	r.reopen()
	check(r.take(300))
	before := r.copy()
	check(r.erase(2, 3*slots.PerFile+5, 1<<32))
	r.rotate()
	r.reopen()
	check(r.verify())
	if got := r.recoverable(before); got != nil {
		t.Errorf("the copy gives %v", got)
	}
}

func TestSlotsThatWereSkippedCostNoKeys(t *testing.T) {
	for _, taken := range []int{0, 300} {
		r := newRig(t, new(rootkeytest.Fake))
		check(r.SkipTo(1 << 32))
		r.reopen()
		check(r.take(taken))
		r.rotate()
		r.reopen()
		check(r.take(300))
		check(r.verify())
		var size int64
		for _, table := range must(filepath.Glob(filepath.Join(r.o.KeysDir, "table.*"))) {
			size += must(os.Stat(table)).Size()
		}
		if size == 0 || size > 64<<10 {
			t.Errorf("with %d secrets the table's files take %d bytes", taken, size)
		}
	}
}

func BenchmarkSecret(b *testing.B) {
	r := newRig(b, nil)
	check(r.take(1 << 16))
	number := chain.BlobNumber(0)
	b.ReportAllocs()
	for b.Loop() {
		number++
		r.Secret(1 + number%(1<<16))
	}
}
