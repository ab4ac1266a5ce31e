package blobstore

import (
	"bytes"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
)

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func noise(seed, size int) []byte {
	return must(io.ReadAll(io.LimitReader(rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}), int64(size))))
}

// A rig is a store with the part of its owner: it knows what it has stored.
type rig struct {
	*Store
	t       testing.TB
	options Options
	stored  map[chain.BlobRef][]byte
}

func newRig(t testing.TB) *rig {
	return newRigIn(t, Options{}, t.TempDir())
}

func newRigIn(t testing.TB, o Options, root string) *rig {
	r := &rig{t: t, stored: map[chain.BlobRef][]byte{}}
	o.Dir, o.KeysDir, o.Ledger, o.Position = filepath.Join(root, "data"), filepath.Join(root, "keys"), chain.LedgerID{1}, func() uint64 { return 0 }
	r.options = o
	check(Create(o))
	r.open()
	t.Cleanup(r.close)
	return r
}

func (r *rig) open() {
	r.Store = must(Open(r.options))
	check(r.Sweep(func(yield func(chain.BlobNumber, error) bool) {
		for ref := range r.stored {
			if !yield(ref.Number, nil) {
				return
			}
		}
	}))
	r.LoadShared()
}

func (r *rig) close() {
	if r.Store != nil {
		check(r.Close())
		r.Store = nil
	}
}

func (r *rig) reopen() { r.close(); r.open() }

func (r *rig) seal(content []byte, sharing chain.Sharing) chain.BlobRef {
	envelope, sealed, err := r.Seal(nil, content, chain.DigestOf(content), sharing)
	check(err)
	return r.stage(envelope, sealed, content)
}

func (r *rig) write(content []byte, sharing chain.Sharing) chain.BlobRef {
	w := r.NewWriter(sharing)
	must(io.CopyBuffer(w, struct{ io.Reader }{bytes.NewReader(content)}, make([]byte, 10_000)))
	envelope, sealed, err := w.Finish()
	check(err)
	return r.stage(envelope, sealed, content)
}

func (r *rig) stage(envelope []byte, sealed Sealed, content []byte) chain.BlobRef {
	check(r.Stage(envelope))
	if r.stored[sealed.Ref] = content; sealed.Ref.Sharing != chain.Own {
		r.Share(sealed.Ref.Number)
	}
	return sealed.Ref
}

// fill stores blobs of 1,000 bytes in the packs.
func (r *rig) fill(count int) (refs []chain.BlobRef) {
	for range count {
		refs = append(refs, r.seal(noise(len(r.stored), 1000), chain.Own))
	}
	check(r.Flush())
	return refs
}

func (r *rig) shred(refs ...chain.BlobRef) {
	var ids []chain.BlobID
	for _, ref := range refs {
		ids = append(ids, ref.BlobID)
		delete(r.stored, ref)
	}
	check(r.Shred(ids))
}

func (r *rig) read(ref chain.BlobRef) ([]byte, error) {
	b, err := r.Get(ref)
	if err != nil {
		return nil, err
	}
	reader, err := r.Reader(b)
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	return io.ReadAll(reader)
}

// verify reads everything that has been stored and not shredded.
func (r *rig) verify() {
	r.t.Helper()
	for ref, want := range r.stored {
		if got, err := r.read(ref); err != nil || !bytes.Equal(got, want) || r.Check(ref) != nil {
			r.t.Fatalf("blob %d of %d bytes reads as %d: %v", ref.Number, len(want), len(got), err)
		}
	}
}

func (r *rig) path(name string) string { return filepath.Join(r.options.Dir, name) }

func (r *rig) keyringPath() string { return filepath.Join(r.options.KeysDir, "keyring.000000") }

func filesUnder(dirs ...string) map[string]string {
	all := map[string]string{}
	for _, dir := range dirs {
		check(filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				all[path] = string(must(os.ReadFile(path)))
			}
			return err
		}))
	}
	return all
}

func (r *rig) onDisk(needle []byte) bool {
	for _, content := range filesUnder(r.options.Dir, r.options.KeysDir) {
		if bytes.Contains([]byte(content), needle) {
			return true
		}
	}
	return false
}

func (r *rig) bytesIn(pattern string) (size int64) {
	for _, path := range must(filepath.Glob(r.path(pattern))) {
		size += must(os.Stat(path)).Size()
	}
	return size
}

func flip(path string, offset int64) {
	f := must(os.OpenFile(path, os.O_RDWR, 0))
	defer f.Close()
	b := make([]byte, 1)
	must(f.ReadAt(b, offset))
	b[0] ^= 0x10
	must(f.WriteAt(b, offset))
}
