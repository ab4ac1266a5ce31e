package erasure_test

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/zeebo/blake3"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/deletionledger"
	"github.com/lacuna-ledger/lacuna/internal/erasure"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// saltOf derives a salt as docs/format.md says.
func saltOf(secret [32]byte) chain.Salt {
	var block [64]byte
	copy(block[:], "lacuna/1 salt")
	copy(block[32:], secret[:])
	return blake3.Sum256(block[:])
}

// windows returns every run of 32 bytes under a folder that is random enough to be a secret, salt or digest.
func windows(dir string) map[[32]byte]bool {
	all := map[[32]byte]bool{}
	for _, content := range filesOf(dir) {
		for content = bytes.TrimLeft(content, "\x00"); len(content) >= 32; content = content[1:] {
			if bytes.Count(content[:32], []byte{0}) < 8 {
				all[[32]byte(content)] = true
			} else if rest := bytes.TrimLeft(content, "\x00"); len(content)-len(rest) > 16 {
				content = content[len(content)-len(rest)-8:]
			}
		}
	}
	return all
}

// An enumeration has everything on a disk, and knows the template of a content.
type enumeration struct {
	windows map[[32]byte]bool
	guesses []string
}

// recover returns the guess that some digest on the disk, or some salt or secret there, confirms.
func (e enumeration) recover(claim chain.Claim) string {
	digests := make([]chain.Digest, len(e.guesses))
	for i, guess := range e.guesses {
		if digests[i] = chain.DigestOf([]byte(guess)); e.windows[digests[i]] || e.windows[sha256.Sum256([]byte(guess))] {
			return guess
		}
	}
	for window := range e.windows {
		for _, salt := range [...]chain.Salt{window, saltOf(window)} {
			for i, digest := range digests {
				if salt.Claim(digest) == claim {
					return e.guesses[i]
				}
			}
		}
	}
	return ""
}

func TestNothingOnDiskConfirmsAGuess(t *testing.T) {
	records := deletionledger.Options{Dir: t.TempDir(), Retention: 1 << 60}
	b := newBench(t, erasure.Options{DeletionLedger: deletionledger.New(records)})
	results, names := []string{`{"test":"negative"}`, `{"test":"positive"}`, `{"test":"unclear"}`}, []string{"Ada Byron", "Bob Ross"}
	b.add(fact("other", "kept"))
	receipt := must(b.l.Append(ctx, tester, []*lacunav1.NewFact{fact("lab", results[1], names[0])}))[0]
	entry := must(b.l.Entry(chain.Seq(receipt.GetSeq())))
	payload, name := entry.Fact.Payload.Claim, entry.Fact.Subjects[0].Claim
	if err := b.l.Flush(); err != nil {
		t.Fatal(err)
	}

	// Only whole slots are tried before, which keeps the test short.
	slots, secrets := map[[32]byte]bool{}, [][]byte{receipt.GetSalt(), []byte(results[1]), []byte(names[0]), []byte("case 2031-044")}
	for _, content := range filesOf(filepath.Join(b.root, "keys")) {
		for ; len(content) >= 32; content = content[32:] {
			if slots[[32]byte(content)] = true; saltOf([32]byte(content)) == chain.Salt(receipt.GetSalt()) {
				secrets = append(secrets, content[:32])
			}
		}
	}
	if len(secrets) != 5 || (enumeration{slots, results}).recover(payload) != results[1] || (enumeration{slots, names}).recover(name) != names[0] {
		t.Fatal("the enumeration fails even while the secrets are there")
	}

	b.erase(&request{Subject: names[0], Reason: "case 2031-044"})
	if err := b.l.Flush(); err != nil {
		t.Fatal(err)
	}
	for _, dir := range []string{b.root, records.Dir} {
		for path, content := range filesOf(dir) {
			for i, secret := range secrets {
				if bytes.Contains(content, secret) {
					t.Errorf("%s holds secret %d", path, i)
				}
			}
		}
		left := windows(dir)
		if got := (enumeration{left, results}).recover(payload) + (enumeration{left, names}).recover(name); got != "" {
			t.Errorf("recovered %s", got)
		}
	}
	if (enumeration{map[[32]byte]bool{[32]byte(receipt.GetSalt()): true}, results}).recover(payload) != results[1] {
		t.Error("whoever kept the salt must be able to show what was removed")
	}
}

func TestFreedSpaceGoesBack(t *testing.T) {
	b := newBench(t, erasure.Options{})
	const size = 64 << 10
	content := make([]byte, size)
	for i := range 16 {
		_, _ = rand.Read(content)
		b.add(fact(fmt.Sprint("s", i%2), string(content)))
	}
	packed := func() (n int) {
		for path, content := range filesOf(b.root) {
			if filepath.Ext(path) == ".pack" {
				n += len(content)
			}
		}
		return n
	}
	if err := b.l.Flush(); err != nil || packed() < 16*size {
		t.Fatal(packed(), err)
	}
	b.erase(&request{Stream: "s0"})
	eventually(t, "the packs halve", func() bool { return packed() < 10*size })
}
