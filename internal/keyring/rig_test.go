package keyring_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	"github.com/lacuna-ledger/lacuna/internal/keyring"
	"github.com/lacuna-ledger/lacuna/internal/keyring/keyringtest"
	"github.com/lacuna-ledger/lacuna/internal/rootkey"
)

const signingKey = "PRIVATE+KEY+of+the+test"

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// A rig is a keyring with the part of its owner: it knows which secrets must be there, and which must not.
type rig struct {
	*keyring.Keyring
	t          testing.TB
	o          keyring.Options
	live, dead map[chain.BlobNumber]keyring.Secret
}

func newRig(t testing.TB, home rootkey.Home) *rig {
	return newRigIn(t, t.TempDir(), durable.Disk{}, home)
}

func newRigIn(t testing.TB, root string, disk durable.Disk, home rootkey.Home) *rig {
	r := &rig{t: t, live: map[chain.BlobNumber]keyring.Secret{}, dead: map[chain.BlobNumber]keyring.Secret{}}
	r.o = keyring.Options{
		Dir: filepath.Join(root, "data"), KeysDir: filepath.Join(root, "keys"), Position: func() uint64 { return 0 },
		Disk: disk, Roots: keyring.Roots{Home: home}, SigningKey: signingKey,
	}
	check(errors.Join(disk.MkdirAll(r.o.Dir), disk.MkdirAll(r.o.KeysDir)))
	check(keyring.Create(r.o))
	r.reopen()
	t.Cleanup(r.close)
	return r
}

func (r *rig) close() {
	if r.Keyring != nil {
		check(r.Close())
		r.Keyring = nil
	}
}

func (r *rig) reopen() {
	r.close()
	r.Keyring = must(keyring.Open(r.o))
}

// becomeFormat1 turns a new keyring into one that release 0.1 left: with secrets
// up to a slot in the middle of a page, and after them a lease that was never granted.
func (r *rig) becomeFormat1(end chain.BlobNumber) {
	check(r.SkipTo(end))
	r.close()
	for _, path := range slices.Concat(r.paths("table.*"), r.paths("root-*")) {
		check(r.o.Disk.Remove(path))
	}
	plain := make([]byte, 32*(end+1000))
	rand.Read(plain[32:])
	for number := chain.BlobNumber(1); number < end; number++ {
		r.live[number] = keyring.Secret(plain[32*number:])
	}
	check(r.o.Disk.WriteFile(filepath.Join(r.o.KeysDir, "keyring.000000"), plain))
	check(r.o.Disk.WriteFile(filepath.Join(r.o.KeysDir, "signing.key"), []byte(signingKey+"\n")))
	r.reopen()
}

func (r *rig) paths(pattern string) []string {
	return must(filepath.Glob(filepath.Join(r.o.KeysDir, pattern)))
}

func (r *rig) take(count int) error {
	for range count {
		number, secret, err := r.Take()
		if err != nil {
			return err
		}
		r.Resolve(number)
		r.live[number] = secret
	}
	return nil
}

// erase promises nothing of a secret unless it succeeds.
func (r *rig) erase(numbers ...chain.BlobNumber) error {
	err := r.Destroy(numbers)
	for _, number := range numbers {
		if err == nil {
			r.dead[number] = r.live[number]
		}
		delete(r.live, number)
	}
	return err
}

func (r *rig) rotate() keyring.Rotated { return must(r.Rotate(r.t.Context())) }

func (r *rig) copy() string { return keyringtest.Copy(r.t, r.o.KeysDir) }

func (r *rig) verify() error {
	for number, want := range r.live {
		if r.Secret(number) != want {
			return fmt.Errorf("the secret of blob %d is lost", number)
		}
	}
	for number := range r.dead {
		if r.HasSecret(number) {
			return fmt.Errorf("the secret of blob %d is back", number)
		}
	}
	if r.SigningKey() != signingKey {
		return errors.New("the signing key is lost")
	}
	return nil
}

// recoverable returns the destroyed secrets that the keys folder gives, with these copies and the roots as they are now.
func (r *rig) recoverable(copies ...string) (numbers []chain.BlobNumber) {
	haul := keyringtest.Gather(r.t, r.o.Roots.Home, append(copies, r.o.KeysDir)...)
	for _, number := range slices.Sorted(maps.Keys(r.dead)) {
		if _, found := haul.Secret(chain.BlobID{Number: number, KeyCheck: r.dead[number].KeyCheck()}); found {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// checkTidy wants no secret on two sides, no plain one, and no file that a rotation has left.
func (r *rig) checkTidy() error {
	first := must(os.ReadFile(filepath.Join(r.o.KeysDir, "keyring.000000")))
	second, _ := os.ReadFile(filepath.Join(r.o.KeysDir, "keyring-b.000000"))
	slot := func(file []byte, number chain.BlobNumber) (s keyring.Secret) {
		copy(s[:], file[min(32*int(number), len(file)):])
		return s
	}
	for number, secret := range r.live {
		if slot(first, number) == secret || slot(second, number) == secret {
			return fmt.Errorf("the secret of blob %d is plain", number)
		}
		if !slot(first, number).IsZero() && !slot(second, number).IsZero() {
			return fmt.Errorf("blob %d has a slot on both sides", number)
		}
	}
	for number := range r.dead {
		if !slot(first, number).IsZero() || !slot(second, number).IsZero() {
			return fmt.Errorf("a slot of blob %d was not overwritten", number)
		}
	}
	for _, path := range r.paths("*") {
		if bytes.Contains(must(os.ReadFile(path)), []byte(signingKey)) {
			return fmt.Errorf("%s has the plain signing key", path)
		}
	}
	if roots := r.paths("root-*[0-9]"); len(roots) > 1 || len(roots) == 1 && r.Status().Outside {
		return fmt.Errorf("the folder has the roots %q", roots)
	}
	return r.CheckTable()
}

func (r *rig) contents() map[string]string {
	all := map[string]string{}
	for _, path := range r.paths("*") {
		all[path] = string(must(os.ReadFile(path)))
	}
	return all
}

func flip(path string, at int) {
	content := must(os.ReadFile(path))
	content[(at+len(content))%len(content)] ^= 0x10
	check(os.WriteFile(path, content, 0o600))
}
