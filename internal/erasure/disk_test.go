package erasure_test

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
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

func TestNothingOnDiskRecoversAnErasedFieldOrAStreamsName(t *testing.T) {
	records := deletionledger.Options{Dir: t.TempDir(), Retention: 1 << 60}
	b := newBench(t, erasure.Options{DeletionLedger: deletionledger.New(records)})
	results := []string{`"negative"`, `"positive"`, `"unclear"`}
	streams := []string{"patient-bob-ross", "patient-ada-byron"}
	payload := func(result string) string { return `{"fee":120,"ada":` + result + `,"bob":"kept"}` }
	seqs := b.add(personal("laboratory", payload(results[1]), "Ada Byron", "/ada", "Bob Ross", "/bob"), fact(streams[1], "x", "Ada Byron"))
	e := must(b.l.Entry(chain.Seq(seqs[0])))
	stream := must(b.l.Entry(chain.Seq(seqs[1]))).Fact.StreamName.Claim
	pieces := must(b.l.Pieces(e))

	// Whoever has the remainder and Bob's part, with their salts, tries all else as her part's salt or secret.
	recoverAll := func(found map[[32]byte]bool) (got []string) {
		for window := range found {
			for _, salt := range [...]chain.Salt{window, saltOf(window)} {
				whole := chain.WholeSalt([]chain.Salt{pieces.Remainder.Salt, salt, pieces.Parts[1].Salt})
				for _, guess := range results {
					digest := chain.DigestOf([]byte(payload(guess)))
					if whole.Claim(digest) == e.Fact.Payload.Claim || salt.Claim(digest) == e.Fact.Payload.Claim || found[digest] {
						got = append(got, guess)
					}
				}
			}
		}
		got = append(got, enumeration{found, results}.recover(e.Fact.Parts[0].Blob.Claim), enumeration{found, streams}.recover(stream))
		return slices.DeleteFunc(got, func(guess string) bool { return guess == "" })
	}
	onDisk := func() map[[32]byte]bool {
		if err := b.l.Flush(); err != nil {
			t.Fatal(err)
		}
		found := windows(b.root)
		maps.Copy(found, windows(records.Dir))
		found[pieces.Remainder.Salt] = true
		found[pieces.Parts[1].Salt] = true
		return found
	}
	if got := recoverAll(onDisk()); !slices.Equal(got, []string{results[1], results[1], streams[1]}) {
		t.Fatalf("while the secrets are there, the enumeration gives %q", got)
	}

	b.erase(&request{Subject: "Ada Byron"})
	b.wantReads(seqs[0], payload("null"))
	if got := recoverAll(onDisk()); len(got) > 0 {
		t.Errorf("recovered %q", got)
	}
	files := filesOf(b.root)
	maps.Copy(files, filesOf(records.Dir))
	for path, content := range files {
		if bytes.Contains(content, []byte(streams[1])) || bytes.Contains(content, []byte("laboratory")) {
			t.Errorf("%s holds a stream's name", path)
		}
	}
	var removals []deletionledger.Removal
	for r, err := range deletionledger.Read(records.Dir) {
		if must(r, err).Line.Event == deletionledger.Removed {
			removals = append(removals, r.Line.Removal)
		}
	}
	want := []deletionledger.Removal{
		{Part: e.Seq}, {Fact: e.Seq + 1}, {Name: e.Fact.Subjects[0].Number}, {Stream: must(b.l.Entry(e.Seq + 1)).Fact.StreamName.Number},
	}
	if !slices.Equal(removals, want) {
		t.Errorf("the deletion ledger has %v, want %v", removals, want)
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
