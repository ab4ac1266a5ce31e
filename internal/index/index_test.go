package index

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/durable"
)

func open(t rapid.TB, dir string, size chain.Seq) *Index {
	x, err := Open(durable.Disk{Intercept: skipSyncs}, dir, chain.LedgerID{1}, size)
	if err != nil {
		t.Fatal(err)
	}
	return x
}

func skipSyncs(op durable.Op, do func() error) error {
	if op.Action == durable.Sync || op.Action == durable.SyncDir {
		return nil
	}
	return do()
}

func check(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func persist(t rapid.TB, x *Index) {
	x.Freeze(true)
	_, err := x.Persist()
	check(t, err)
}

// Terms that share a bucket, a filter word, or nothing.
var terms = rapid.SampledFrom([]Term{0, 1, 2, 1 << 63, 1<<63 + 1, 0x9e3779b97f4a7c15, 1<<64 - 1})

func TestAnswersMatchAListOfPostings(t *testing.T) {
	base := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir, err := os.MkdirTemp(base, "")
		check(t, err)
		x := open(t, dir, 0)
		defer func() { check(t, x.Close()) }()
		var model []Posting
		var size chain.Seq
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				from := len(model)
				for _, entry := range rapid.SliceOfN(rapid.SliceOfN(terms, 0, 4), 1, 30).Draw(t, "entries") {
					for _, term := range entry {
						model = append(model, Posting{term, size})
					}
					size++
				}
				x.Add(model[from:], size)
			},
			"freeze":  func(*rapid.T) { x.Freeze(true) },
			"persist": func(t *rapid.T) { persist(t, x) },
			"merge":   func(t *rapid.T) { check(t, x.Merge(context.Background())) },
			"reopen": func(t *rapid.T) {
				check(t, x.Close())
				x = open(t, dir, size)
				check(t, x.Tidy())
				x.Add(slices.DeleteFunc(slices.Clone(model), func(p Posting) bool { return p.Seq < x.Next() }), size)
			},
			"": func(t *rapid.T) { compare(t, x, model, size) },
		})
	})
}

func compare(t *rapid.T, x *Index, model []Posting, size chain.Seq) {
	seq := rapid.Uint64Range(0, uint64(size)+1)
	term, a, b := terms.Draw(t, "term"), chain.Seq(seq.Draw(t, "a")), chain.Seq(seq.Draw(t, "b"))
	in := Span{min(a, b), max(a, b)}
	var want []chain.Seq
	for _, p := range model {
		if p.Term == term && p.Seq >= in.From && p.Seq < in.To {
			want = append(want, p.Seq)
		}
	}
	if got := x.Count(term, in); got != uint64(len(want)) {
		t.Fatalf("counted %d of %v", got, want)
	}
	want = slices.Compact(want)
	forward, backward := slices.Collect(x.Each(term, in, false)), slices.Collect(x.Each(term, in, true))
	if slices.Reverse(backward); !slices.Equal(forward, want) || !slices.Equal(backward, want) {
		t.Fatalf("want %v, got %v and backwards %v", want, forward, backward)
	}
	audited := 0
	if damaged := x.Audit(func(Posting) { audited++ }); damaged != nil || audited != len(model) {
		t.Fatalf("the audit saw %d of %d postings, and damage in %v", audited, len(model), damaged)
	}
}

func TestMergingKeepsRunsFew(t *testing.T) {
	x := open(t, t.TempDir(), 0)
	for seq := range chain.Seq(256) {
		x.Add([]Posting{{Term(seq) * 0x9e3779b97f4a7c15, seq}}, seq+1)
		persist(t, x)
		check(t, x.Merge(context.Background()))
		if files, _ := os.ReadDir(x.dir); len(x.runs) > 12 || len(files) != len(x.runs) {
			t.Fatalf("%d entries are in %d runs and %d files", seq+1, len(x.runs), len(files))
		}
	}
	check(t, x.Close())
}

func TestAnyChangedByteOfARunIsNoticed(t *testing.T) {
	dir := t.TempDir()
	x := open(t, dir, 0)
	x.Add([]Posting{{7, 0}, {9, 1}}, 2)
	persist(t, x)
	check(t, x.Close())
	path := filepath.Join(dir, "000000000000-000000000002.run")
	sound, err := os.ReadFile(path)
	check(t, err)
	for i := range sound {
		flipped := slices.Clone(sound)
		flipped[i] ^= 0x10
		for _, damaged := range [][]byte{flipped, sound[:i]} {
			check(t, os.WriteFile(path, damaged, 0o600))
			if x := open(t, dir, 2); x.Next() != 0 || len(x.Damaged) != 1 {
				t.Fatalf("damage at byte %d went unnoticed", i)
			}
		}
	}
}
