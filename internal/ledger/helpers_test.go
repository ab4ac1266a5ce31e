package ledger_test

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/query"
	"github.com/lacuna-ledger/lacuna/internal/records"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

var (
	ctx    = context.Background()
	tester = ledgertest.Tester
	fact   = ledgertest.Fact
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func facts(f ...*lacunav1.NewFact) []*lacunav1.NewFact { return f }

func with(f *lacunav1.NewFact, change func(*lacunav1.NewFact)) *lacunav1.NewFact {
	change(f)
	return f
}

// plan lists facts, ascending, with the shared blobs that only they cite. A stream keeps its name.
func plan(l *ledger.Ledger, seqs ...chain.Seq) records.Order {
	past := l.Past()
	erasure := &entryv1.Erasure{Target: entryv1.Target_TARGET_FACTS, DecidedBy: tester.Proto()}
	seen := map[chain.BlobNumber]bool{}
	for _, seq := range seqs {
		e := must(l.Entry(seq))
		erased := &entryv1.Erased{Seq: uint64(seq), Record: !e.IsFact()}
		footprint := e.Footprint()
		for _, id := range footprint.Taken(nil, past.Shredded) {
			erased.Blobs = append(erased.Blobs, id.Proto())
		}
		erasure.Entries = append(erasure.Entries, erased)
		for ref := range e.Blobs() {
			if ref.Sharing == chain.Own || ref.Sharing == chain.SharedStream || seen[ref.Number] || past.Shredded(ref.Number) {
				continue
			}
			seen[ref.Number] = true
			if !slices.ContainsFunc(slices.Collect(past.Citing(ref)), func(citing chain.Seq) bool {
				erased, _ := past.Erased(citing)
				_, listed := slices.BinarySearch(seqs, citing)
				return !erased && !listed
			}) {
				erasure.Uncited = append(erasure.Uncited, ref.Proto())
			}
		}
	}
	return records.Order{Erasure: erasure, Reason: "asked for", Basis: past}
}

func erase(t testing.TB, l *ledger.Ledger, seqs ...chain.Seq) chain.Seq {
	t.Helper()
	seq, err := l.Order(ctx, tester, plan(l, seqs...))
	if err != nil {
		t.Fatal(err)
	}
	complete(t, l, seq)
	return seq
}

func complete(t testing.TB, l *ledger.Ledger, erasure chain.Seq) {
	t.Helper()
	if err := l.Shred(ctx, erasure); err != nil {
		t.Fatal(err)
	}
	completion := &entryv1.Record{Kind: &entryv1.Record_Completion{Completion: &entryv1.Completion{Erasure: uint64(erasure)}}}
	if _, err := l.Record(ctx, tester, records.Draft{Record: completion}); err != nil {
		t.Fatal(err)
	}
}

func read(t testing.TB, l *ledger.Ledger, req *lacunav1.ReadRequest) (entries []*lacunav1.Entry) {
	t.Helper()
	if err := l.Read(ctx, req, func(page *lacunav1.ReadResponse) error {
		entries = append(entries, page.GetEntries()...)
		return nil
	}); err != nil {
		t.Fatal(err)
	}
	return entries
}

func seqsOf(entries []*lacunav1.Entry) (seqs []chain.Seq) {
	for _, e := range entries {
		seqs = append(seqs, chain.Seq(e.GetSeq()))
	}
	return seqs
}

func payload(l *ledger.Ledger, seq chain.Seq) *lacunav1.Content {
	return must(l.Get(seq, query.Include{Payload: true})).GetPayload()
}

// copyOf returns the options of a copy of a ledger's folders. The copy of one
// that is open and quiet is what a kill would leave.
func copyOf(t testing.TB, o ledger.Options) ledger.Options {
	t.Helper()
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(filepath.Dir(o.Dir))); err != nil {
		t.Fatal(err)
	}
	return ledger.Options{Dir: filepath.Join(dir, "data"), KeysDir: filepath.Join(dir, "keys"), Now: o.Now}
}

type clock struct{ nanos atomic.Int64 }

func newClock() *clock {
	c := new(clock)
	c.nanos.Store(time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC).UnixNano())
	return c
}

func (c *clock) now() time.Time       { return time.Unix(0, c.nanos.Load()) }
func (c *clock) step(d time.Duration) { c.nanos.Add(int64(d)) }

func contents(dirs ...string) map[string]string {
	all := map[string]string{}
	for _, dir := range dirs {
		_ = filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error { // a missing folder has no files
			if err == nil && !d.IsDir() {
				all[path] = string(must(os.ReadFile(path)))
			}
			return err
		})
	}
	return all
}

func flush(t testing.TB, l *ledger.Ledger) {
	t.Helper()
	if err := l.Flush(); err != nil {
		t.Fatal(err)
	}
}
