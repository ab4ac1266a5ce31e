package ledger_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/query"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A specimen is a stopped ledger with every kind of file, and what it should read.
type specimen struct {
	ledger.Options
	payloads map[chain.Seq][]byte
	erased   chain.Seq
}

func newSpecimen(t *testing.T) specimen {
	s := specimen{Options: ledgertest.Options(t), payloads: map[chain.Seq][]byte{}}
	l := must(ledger.Open(s.Options))
	var batch []*lacunav1.NewFact
	for i := range 150 { // enough for bbolt to need a branch page
		batch = append(batch, fact(fmt.Sprint("stream/", i%7), fmt.Sprint("payload ", i), fmt.Sprint("name ", i%5)))
	}
	for i, seq := range ledgertest.Append(t, l, batch...) {
		s.payloads[seq] = batch[i].GetPayload()
	}
	large := noise(20_000)
	s.payloads[ledgertest.Append(t, l, citing("", upload(l, false, 0, large)))[0]] = large
	s.erased = 9
	erase(t, l, s.erased)
	delete(s.payloads, s.erased)
	ledgertest.Close(t, l)
	return s
}

// noticed reports whether verifying a stopped ledger finds something, or is refused.
func noticed(o ledger.Options) bool {
	files, err := ledger.Inspect(o.Dir, o.KeysDir)
	if err != nil {
		return true
	}
	defer files.Close()
	summary, err := files.Source().VerifyDeep(ctx, chain.Verifier{Report: func(chain.Finding) {}})
	return err != nil || summary.Findings > 0
}

// judge fails unless a damaged copy reads right, or else the damage is noticed and nothing reads wrong.
func (s specimen) judge(t *testing.T, what string, o ledger.Options) {
	t.Helper()
	wasNoticed := noticed(o)
	l, err := ledger.Open(o)
	if err != nil {
		if !wasNoticed && !errors.Is(err, fault.ErrDamaged) && !errors.Is(err, os.ErrNotExist) {
			t.Errorf("%s: it verifies, and is refused with %v", what, err)
		}
		return
	}
	defer l.Close()
	sound := 0
	err = l.Read(ctx, &lacunav1.ReadRequest{Payloads: true}, func(page *lacunav1.ReadResponse) error {
		for _, e := range page.GetEntries() {
			content, seq := e.GetPayload(), chain.Seq(e.GetSeq())
			if content.Data != nil && (seq == s.erased || !bytes.Equal(content.GetData(), s.payloads[seq])) {
				t.Errorf("%s: fact %d reads wrong", what, seq)
			}
			if content.Data != nil && (e.GetSubjects() == nil || e.GetSubjects()[0].GetName() != "") {
				sound++
			}
		}
		return nil
	})
	if !wasNoticed && (err != nil || sound != len(s.payloads)) {
		t.Errorf("%s: it verifies, but only %d of %d facts read: %v", what, sound, len(s.payloads), err)
	}
}

func TestDamageToAnyFileIsNoticedOrHarmless(t *testing.T) {
	s := newSpecimen(t)
	root := filepath.Dir(s.Dir)
	sound := contents(root)
	samples := 12
	if os.Getenv("LACUNA_SOAK") != "" {
		samples = 600
	}
	for _, path := range slices.Sorted(maps.Keys(sound)) {
		name, content := strings.TrimPrefix(path, root), []byte(sound[path])
		t.Run(name, func(t *testing.T) {
			try := func(what string, damaged []byte) {
				o := copyOf(t, s.Options)
				defer os.RemoveAll(filepath.Dir(o.Dir))
				target := filepath.Join(filepath.Dir(o.Dir), name)
				err := os.Remove(target)
				if damaged != nil {
					err = os.WriteFile(target, damaged, 0o600)
				}
				if err != nil {
					t.Fatal(err)
				}
				s.judge(t, what, o)
			}
			try("removed", nil)
			try("emptied", []byte{})
			try("cut in half", content[:len(content)/2])
			try("zeroed", make([]byte, len(content)))
			for _, offset := range offsets(name, content, samples) {
				damaged := slices.Clone(content)
				damaged[offset] ^= 1 << (offset % 3)
				try(fmt.Sprint("byte ", offset), damaged)
			}
		})
	}
}

// offsets spreads samples over the bytes that are not zero, and over the start
// of bbolt's pages, where one bit moves the most.
func offsets(name string, content []byte, samples int) (picked []int) {
	var candidates [2][]int
	for i, b := range content {
		if b != 0 {
			candidates[0] = append(candidates[0], i)
		}
		if page := i - i%(16<<10); filepath.Base(name) == "chain.db" && i-page < 64 && content[page+8] != 0 {
			candidates[1] = append(candidates[1], i)
		}
	}
	for _, all := range candidates {
		for i := 0; i < len(all); i += len(all)/samples + 1 {
			picked = append(picked, all[i])
		}
	}
	return picked
}

func TestADamagedBlobCostsOnlyItsFactWhichCanStillBeErased(t *testing.T) {
	s := newSpecimen(t)
	for _, name := range []string{"keys/keyring.000000", "data/blobs/00000001.pack"} {
		o := copyOf(t, s.Options)
		path := filepath.Join(filepath.Dir(o.Dir), name)
		content := must(os.ReadFile(path))
		content[map[byte]int{'k': 32, '0': 20}[filepath.Base(name)[0]]] ^= 1 // in blob 1
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
		l := ledgertest.Open(t, o)
		findings := ledgertest.Findings(t, must(l.Source()))
		if len(findings) != 1 || findings[0].Seq != 1 || findings[0].Damage != chain.DamageBlob {
			t.Errorf("%s: found %v", name, findings)
		}
		if first := payload(l, 1); !first.GetDamaged() || first.GetErased() != nil || payload(l, 2).GetDamaged() {
			t.Errorf("%s: the fact reads %v", name, first)
		}
		erase(t, l, 1)
	}
}

func TestReindexRebuildsWhatIsDerivedAndNothingElse(t *testing.T) {
	s := newSpecimen(t)
	o, progress := copyOf(t, s.Options), func(_, _ chain.Seq) {}
	runs := must(filepath.Glob(filepath.Join(o.Dir, "index", "*")))
	l := must(ledger.Open(o))
	node := must(l.ReadHashes([]int64{30}))[0] // the root of the first 16 entries
	streams := maps.Collect(l.StreamNames())
	id := must(l.Entry(3)).Fact.ID
	ledgertest.Close(t, l)
	flip := func(path string, find []byte) {
		content, flipped := must(os.ReadFile(path)), slices.Clone(find)
		flipped[0] ^= 1
		if err := os.WriteFile(path, bytes.ReplaceAll(content, find, flipped), 0o600); err != nil || !bytes.Contains(content, find) {
			t.Fatalf("%s was not changed: %v", path, err)
		}
	}
	chainFile := filepath.Join(o.Dir, "chain.db")
	if flip(chainFile, node[:]); !noticed(o) {
		t.Error("a damaged node of the tree went unnoticed")
	}
	if err := errors.Join(os.WriteFile(runs[0], nil, 0o600), os.Remove(filepath.Join(o.Dir, "blobs", "locations.000000"))); err != nil {
		t.Fatal(err)
	}
	// The blobs are the payloads, five names, those of the streams and a reason.
	if done := must(ledger.Reindex(ctx, o, progress)); done.Relocated != len(s.payloads)+5+len(streams)+1 || noticed(o) {
		t.Errorf("reindexing gave %+v, and left damage: %v", done, noticed(o))
	}
	s.judge(t, "reindexed", o)

	flip(chainFile, []byte(id))
	before := contents(o.Dir)
	if _, err := ledger.Reindex(ctx, o, progress); !errors.Is(err, fault.ErrDamaged) || !maps.Equal(before, contents(o.Dir)) {
		t.Errorf("reindexing damaged entries gave %v, or changed a file", err)
	}
}

// No client can decode such an entry, so it would cost every call of a pipe its answer.
func TestTextThatDamageLeftInvalidIsNotSent(t *testing.T) {
	o := ledgertest.Options(t)
	l := must(ledger.Open(o))
	who, texts := chain.Daemon, []string{"the-id", "the-type", "the-media", "the-commit", "the-key", "the-value", "the-name", "the-issuer"}
	who.Name, who.Issuer = texts[6], texts[7]
	seq := must(l.Append(ctx, who, []*lacunav1.NewFact{{
		Id: texts[0], Stream: "s", Type: texts[1], MediaType: texts[2], EngineCommit: texts[3], Labels: map[string]string{texts[4]: texts[5]},
	}}))[0].GetSeq()
	for range 40 { // opening hashes the last entries again
		ledgertest.Append(t, l, ledgertest.Fact("s", "x"))
	}
	ledgertest.Close(t, l)

	path := filepath.Join(o.Dir, "chain.db")
	sound := must(os.ReadFile(path))
	for _, text := range texts {
		if err := os.WriteFile(path, bytes.ReplaceAll(sound, []byte(text), []byte("\xff"+text[1:])), 0o600); err != nil {
			t.Fatal(err)
		}
		damaged := must(ledger.Open(o))
		if e, err := damaged.Get(chain.Seq(seq), query.Include{}); !e.GetDamaged() || e.GetId() != "" {
			t.Errorf("%s: %v, %v", text, e, err)
		}
		if err := damaged.Close(); err != nil {
			t.Fatal(err)
		}
	}
}
