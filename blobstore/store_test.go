package blobstore

import (
	"bytes"
	"errors"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/durable/faultdisk"
	"github.com/lacuna-ledger/lacuna/internal/keyring"
)

func TestRoundTripsAtEveryBoundary(t *testing.T) {
	r := newRig(t)
	for size := range 3 * minPadding {
		r.seal(noise(size, size), chain.Own)
		r.seal(make([]byte, size), chain.Own)
	}
	// A stream of noise is longer than its content by a header and a few bytes a block.
	for _, edge := range []int{maxPackedUpload, chunkSize - 18, chunkSize, 2*chunkSize - 26, MaxSealSize} {
		for size := edge - 1; size <= edge+1; size++ {
			for _, content := range [][]byte{noise(size, size), make([]byte, size)} {
				if r.write(content, chain.Own); size <= MaxSealSize {
					r.seal(content, chain.Own)
				}
			}
		}
	}
	if _, _, err := r.Seal(nil, make([]byte, MaxSealSize+1), chain.Digest{}, chain.Own); err == nil {
		t.Error("Seal took more than its limit")
	}
	r.verify()
	check(r.Flush())
	r.reopen()
	r.verify()
}

func TestTheDiskShowsNeitherContentNorItsSize(t *testing.T) {
	r := newRig(t)
	mark := noise(1, 40)
	first, second := r.seal(mark, chain.Own), r.seal(mark, chain.Own)
	r.write(slices.Concat(mark, noise(2, 100_000)), chain.Own)
	check(r.Flush())
	if digest := chain.DigestOf(mark); first.Claim == second.Claim || r.onDisk(mark) || r.onDisk(digest[:]) {
		t.Error("equal content is recognisable")
	}
	lengths := map[int]bool{}
	for size := 1000; size < 2000; size++ {
		lengths[len(appendEnvelope(nil, 1, keyring.Secret{1}, 0, noise(size, size)))] = true
	}
	if len(lengths) > 1000/minPadding+2 {
		t.Errorf("1,000 sizes give %d lengths", len(lengths))
	}
}

func TestEveryFlippedByteIsDamage(t *testing.T) {
	r := newRig(t)
	small, large := r.seal([]byte(strings.Repeat("text ", 40)), chain.Own), r.write(bytes.Repeat(noise(1, 300), 100), chain.Own)
	long := r.write(noise(2, 2*chunkSize), chain.Own)
	check(r.Flush())
	try := func(ref chain.BlobRef, path string, from, to, step int64) {
		for offset := from; offset < to; offset += step {
			flip(path, offset)
			if _, err := r.read(ref); !IsLoss(err) || !IsLoss(r.Check(ref)) {
				t.Errorf("byte %d of %s: %v", offset, filepath.Base(path), err)
			}
			flip(path, offset)
		}
	}
	for _, ref := range []chain.BlobRef{small, large} {
		at, _ := r.packs.locate(ref.Number)
		try(ref, r.packs.path(at.pack), int64(at.offset), int64(at.offset+at.length), 1)
	}
	try(small, r.keyringPath(), 32, 64, 1)
	try(small, r.packs.locations.Path(0), locationSize, 2*locationSize, 1)
	try(large, r.large.path(large.Number), 0, must(os.Stat(r.large.path(large.Number))).Size(), 1)
	path := r.large.path(long.Number)
	whole := must(os.ReadFile(path))
	try(long, path, int64(len(whole))%20_011-1, int64(len(whole)), 20_011)

	const chunk = chunkSize + tagSize
	for name, content := range map[string][]byte{
		"empty": nil, "without its last chunk": whole[:2*chunk], "longer": append(slices.Clip(whole), 0),
		"out of order": slices.Concat(whole[chunk:2*chunk], whole[:chunk], whole[2*chunk:]),
	} {
		if check(os.WriteFile(path, content, 0o600)); !errors.Is(r.Check(long), ErrDamaged) {
			t.Errorf("a file that is %s: %v", name, r.Check(long))
		}
	}
	check(os.WriteFile(path, whole, 0o600))
	r.verify()
}

func TestShredTakesItsBlobsAndNoOthers(t *testing.T) {
	r := newRig(t)
	packed, large, name := r.fill(3)[1], r.write(noise(1, 20_000), chain.Own), r.seal([]byte("ada"), chain.SharedName)
	check(r.Flush())
	gone := []chain.BlobRef{packed, large, name, r.seal([]byte("only staged"), chain.Own)}
	var traces [][]byte
	for _, ref := range gone {
		slot := must(os.ReadFile(r.keyringPath()))[32*ref.Number:][:32]
		traces = append(traces, slot, must(r.envelopeInto(nil, ref.Number))[headerSize:])
	}
	if _, ok := r.Lookup(chain.SharedName, chain.DigestOf([]byte("ada"))); !ok {
		t.Error("the name is not found")
	}
	r.Unshare(name.Number)
	for range 2 {
		r.shred(gone...)
		check(r.Flush())
		_, named := r.Lookup(chain.SharedName, chain.DigestOf([]byte("ada")))
		if named || slices.ContainsFunc(traces, r.onDisk) || r.bytesIn("large/*/*") > 0 || !errors.Is(r.Check(packed), ErrNoSecret) {
			t.Error("something is left")
		}
		r.verify()
		r.reopen()
	}
}

func TestShredRefusesAnotherBlobsSecretAndGoesOn(t *testing.T) {
	r := newRig(t)
	refs := r.fill(3)
	flip(r.keyringPath(), 32*int64(refs[2].Number))
	wrong := chain.BlobID{Number: refs[0].Number, KeyCheck: refs[0].KeyCheck + 1}
	if err := r.Shred([]chain.BlobID{wrong, {Number: 1 << 30}, refs[1].BlobID, refs[2].BlobID}); err == nil {
		t.Error("no refusal")
	}
	if r.Check(refs[0]) != nil || r.HasSecret(refs[1].Number) || r.HasSecret(refs[2].Number) {
		t.Error("the wrong secrets went")
	}
}

func TestOnlyOwnedSecretsOutliveARun(t *testing.T) {
	r := newRig(t)
	r.fill(keyring.MinLease + 1)
	_, unstaged, err := r.Seal(nil, nil, chain.DigestOf(nil), chain.Own)
	w := r.NewWriter(chain.Own)
	must(w.Write(noise(1, 600_000)))
	check(errors.Join(err, w.closeFile()))
	last := r.fill(1)[0].Number

	owned := r.keys.Secret(last)
	exported := make([]byte, 4*keyring.MinLease*SecretSize)
	if r.ExportSecrets(exported, unstaged.Ref.Number); !bytes.Equal(bytes.Trim(exported, "\x00"), bytes.Trim(owned[:], "\x00")) {
		t.Error("secrets that no blob owns are exported")
	}
	r.reopen()
	held := 0
	for _, file := range r.keys.Ranges() {
		for number := file.First; number < file.End; number++ {
			if r.HasSecret(number) {
				held++
			}
		}
	}
	if held != len(r.stored) || r.bytesIn("large/*/*") > 0 || r.fill(1)[0].Number <= last {
		t.Errorf("%d secrets are left for %d blobs, or a number is used again", held, len(r.stored)-1)
	}
	r.verify()
}

func TestKeysAndDataThatAreNoPairAreRefusedUntouched(t *testing.T) {
	r, other := newRig(t), newRig(t)
	r.fill(1)
	r.close()
	other.close()
	oldKeys, oldData := t.TempDir(), t.TempDir()
	check(errors.Join(os.CopyFS(oldKeys, os.DirFS(r.options.KeysDir)), os.CopyFS(oldData, os.DirFS(r.options.Dir))))
	r.open()
	r.fill(1)
	r.close()
	root := filepath.Dir(r.options.Dir)
	before := filesUnder(root, oldKeys, oldData)
	for name, change := range map[string]func(*Options){
		"old keys":       func(o *Options) { o.KeysDir = oldKeys },
		"old data":       func(o *Options) { o.Dir = oldData },
		"no keys":        func(o *Options) { o.KeysDir = t.TempDir() },
		"no folder":      func(o *Options) { o.KeysDir += "/absent" },
		"unused keys":    func(o *Options) { o.KeysDir = other.options.KeysDir },
		"another ledger": func(o *Options) { o.Ledger[1]++ },
	} {
		o := r.options
		change(&o)
		if _, err := Open(o); !errors.Is(err, ErrMismatch) {
			t.Errorf("%s: %v", name, err)
		}
	}
	if err := Create(r.options); !errors.Is(err, ErrMismatch) || !maps.Equal(before, filesUnder(root, oldKeys, oldData)) {
		t.Errorf("something was changed: %v", err)
	}
	r.open()
	if _, err := Open(r.options); !errors.Is(err, durable.ErrLocked) {
		t.Errorf("a second writer: %v", err)
	}
}

func TestATornLocationIsMended(t *testing.T) {
	r := newRig(t)
	refs := r.fill(100)
	slot := slices.Clone(r.packs.locations.Get(refs[99].Number))
	r.shred(refs[:50]...)
	check(r.Reclaim(t.Context()))
	for cut := 1; cut < locationSize; cut++ {
		check(r.packs.locations.Put(refs[99].Number, slices.Concat(slot[:cut], r.packs.locations.Get(refs[99].Number)[cut:])))
		if cut < locationSize-1 { // the last byte of two checks may agree
			if err := r.Check(refs[99]); isTorn(r.packs.locations.Get(refs[99].Number)) && !errors.Is(err, ErrMislaid) {
				t.Errorf("torn after %d bytes: %v", cut, err)
			}
			r.reopen()
			r.verify()
		}
	}
}

func TestReclaimGivesRoomBackUnlessLocationsAreLost(t *testing.T) {
	r := newRig(t)
	refs := r.fill(200)
	full := r.bytesIn("*.pack")
	r.shred(refs[:2]...)
	if check(r.Reclaim(t.Context())); r.bytesIn("00000001.pack") != full {
		t.Error("a pack was rewritten for two blobs")
	}
	r.shred(refs[:100]...)
	if check(r.Reclaim(t.Context())); r.bytesIn("*.pack") != full/2 {
		t.Errorf("%d bytes of %d are left", r.bytesIn("*.pack"), full)
	}
	r.close()
	check(os.Remove(r.path("locations.000000")))
	r.open()
	if err := r.Reclaim(t.Context()); err == nil || must(r.Relocate()) != 100 {
		t.Errorf("without locations: %v", err)
	}
	r.verify()
}

func TestAFailureAtAnyStepOfMovingBlobsLosesNone(t *testing.T) {
	faults := []faultdisk.Fault{{Stop: true}, {Err: syscall.EIO}, {Err: syscall.ENOSPC, Landed: true}}
	for n, left := 1, 0; left <= 0; n++ {
		root, tier := t.TempDir(), new(memoryTier)
		disk := faultdisk.New(root)
		r := newRigIn(t, Options{Disk: disk.Disk()}, root)
		r.write(noise(1, 20_000), chain.Own)
		large, refs := r.write(noise(2, 20_000), chain.Own), r.fill(20)
		r.reopen()
		r.useTier(tier)

		left = n
		disk.Decide(func(durable.Op) faultdisk.Fault {
			if left--; left == 0 {
				return faults[n%len(faults)]
			}
			return faultdisk.Fault{}
		})
		unshared := append(refs[5:], large)
		var ids []chain.BlobID
		for _, ref := range unshared {
			ids = append(ids, ref.BlobID)
		}
		_, _, _ = r.offload(), r.Shred(ids), r.offload() // they may fail, and are repeated below
		disk.Decide(nil)
		r.close()
		check(disk.PowerCut(rand.New(rand.NewPCG(1, uint64(n)))))

		r.open()
		r.useTier(tier)
		r.shred(unshared...)
		r.reopen()
		r.useTier(tier)
		check(errors.Join(r.offload(), r.offload()))
		if r.verify(); int64(tier.size())+r.bytesIn("*.pack") > 28_000 {
			t.Errorf("change %d: the tier has %d bytes, and the disk %d", n, tier.size(), r.bytesIn("*.pack"))
		}
		r.close()
	}
}

func TestAShredThatIsRepeatedAfterAnyFailureOutlastsAPowerCut(t *testing.T) {
	for n, left := 1, 0; left <= 0; n++ {
		root := t.TempDir()
		disk := faultdisk.New(root)
		r := newRigIn(t, Options{Disk: disk.Disk()}, root)
		gone := r.fill(20)[3]
		left = n
		disk.Decide(func(durable.Op) faultdisk.Fault {
			if left--; left == 0 {
				return faultdisk.Fault{Err: syscall.EIO}
			}
			return faultdisk.Fault{}
		})
		_ = r.Shred([]chain.BlobID{gone.BlobID}) // it may fail, and is repeated below
		disk.Decide(nil)
		r.shred(gone)
		r.close()
		must(disk.Lose(faultdisk.Loss{}))

		r.open()
		if _, located := r.packs.locate(gone.Number); located || r.HasSecret(gone.Number) {
			t.Errorf("after a failure of change %d, the blob's location or secret is back", n)
		}
		r.close()
	}
}

// FuzzPack checks that no bytes in a pack's place give wrong content, or cost a
// blob in another pack anything.
func FuzzPack(f *testing.F) {
	r := newRig(f)
	refs := []chain.BlobRef{r.seal([]byte("one"), chain.Own), r.seal(make([]byte, 500), chain.Own)}
	check(r.Flush())
	r.reopen()
	elsewhere, path := r.fill(1)[0], r.packs.path(1)
	f.Add(must(os.ReadFile(path)))
	f.Add(slices.Concat(must(os.ReadFile(r.packs.path(2))), must(os.ReadFile(path))))
	f.Fuzz(func(t *testing.T, pack []byte) {
		check(os.WriteFile(path, pack, 0o600))
		var walked []byte
		for _, envelope := range walk(1, pack) {
			walked = append(walked, envelope...)
		}
		if _, err := r.Relocate(); err != nil || !bytes.HasPrefix(pack, walked) || r.Check(elsewhere) != nil {
			t.Errorf("the walk went astray: %v", err)
		}
		for _, ref := range refs {
			if got, err := r.read(ref); !IsLoss(err) && (err != nil || !bytes.Equal(got, r.stored[ref])) {
				t.Errorf("blob %d reads %q, %v", ref.Number, got, err)
			}
		}
	})
}

func TestExportedBlobsImportUnderTheirNumbers(t *testing.T) {
	r, to := newRig(t), newRig(t)
	refs := append(r.fill(600), r.write(noise(1, 20_000), chain.SharedContent), r.seal(nil, chain.Own))
	flip(r.packs.path(1), 100_000)
	x, damaged := r.NewExporter(), 0
	copies := make([]Copy, len(refs))
	for i, ref := range refs {
		envelope, large, err := x.Append(nil, ref.Number)
		if copies[i] = (Copy{ref, r.keys.Secret(ref.Number), envelope}); errors.Is(err, ErrDamaged) {
			damaged++
			continue
		}
		check(errors.Join(err, (&Checker{Open: r.ExportChunks}).Check(&copies[i])))
		if to.stored[ref] = r.stored[ref]; large {
			chunks := must(r.ExportChunks(ref.Number))
			check(errors.Join(to.ImportChunks(ref.Number, chunks), chunks.Close()))
		}
	}
	slices.Reverse(copies)
	check(errors.Join(to.Import(copies), to.SkipTo(1<<40)))
	to.reopen()
	if to.verify(); damaged != 1 || to.fill(1)[0].Number != 1<<40 || to.SkipTo(1<<41) == nil {
		t.Errorf("%d were damaged, or the numbers do not go on from where they should", damaged)
	}
}
