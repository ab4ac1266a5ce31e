package importer

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/internal/importer/mapping"
	"github.com/lacuna-ledger/lacuna/internal/importer/rowfile"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func lines(text string) []string { return strings.Fields(text) }

func setTime(t *testing.T, paths ...string) {
	t.Helper()
	for _, path := range paths {
		if err := os.Chtimes(path, time.Time{}, time.Unix(1700000000, 0)); err != nil {
			t.Fatal(err)
		}
	}
}

func TestInterruptedImportResumes(t *testing.T) {
	text := numbered(2*rowfile.ChunkRows + 1)
	path := write(t, "jane-doe.jsonl", text)
	var l memoryLedger
	l.before = func([]*lacunav1.NewFact) error {
		if len(l.facts) > 0 {
			return errors.New("gone")
		}
		return nil
	}
	got, err := l.load(t, Options{}, path)
	if mentions(t, err, "lines 2001 to 4000: gone"); got != (Result{Imported: rowfile.ChunkRows}) {
		t.Errorf("got %+v", got)
	}
	l.before = nil
	l.mustLoad(t, Result{Imported: rowfile.ChunkRows + 1, Skipped: rowfile.ChunkRows}, Options{}, path)
	if !slices.Equal(payloads(l.facts), lines(text)) {
		t.Error("the facts are not the rows in order")
	}
	byID := func(a, b *lacunav1.NewFact) int { return strings.Compare(a.Id, b.Id) }
	if !slices.IsSortedFunc(l.facts, byID) || strings.Contains(l.facts[0].Id, "jane") {
		t.Errorf("ids such as %s do not sort, or show the name", l.facts[0].Id)
	}
}

func TestDefaultIDsIgnoreContentAndFolder(t *testing.T) {
	first, moved, other := write(t, "a", `{"n":1}`), write(t, "a", `{"n":1}`), write(t, "a", "\n{\"n\":2}")
	renamed, touched := write(t, "b", `{"n":1}`), write(t, "a", `{"n":1}`)
	setTime(t, first, moved, other, renamed)
	var l memoryLedger
	_, err := l.load(t, Options{}, first, other)
	mentions(t, err, first, other, "same ids")
	l.mustLoad(t, Result{Imported: 3, Skipped: 1}, Options{}, first, moved, renamed, touched)
	_, err = l.load(t, Options{}, other)
	mentions(t, err, "a: line 2: ", "--source")
}

func TestRepeatedIDs(t *testing.T) {
	// Enough rows that every partition reaches the temporary file.
	const rows = 5 * idPartitions * occurrencesPerBlock / 4
	var text strings.Builder
	for n := range rows {
		fmt.Fprintf(&text, "{\"n\":%d}\n", n)
	}
	first := write(t, "first", text.String())
	o := withDefaults(Options{Mapping: mapping.Options{IDFrom: "n"}})
	plan, err := check(t.Context(), []string{first, write(t, "same", "{\"n\":5}\n{\"n\":5}\n")}, o)
	if err != nil || plan.Rows != rows+2 || plan.scratch.size == 0 {
		t.Fatalf("got %+v, %v", plan, err)
	}
	plan.Close()
	_, err = check(t.Context(), []string{first, write(t, "second", "{\"n\":5}\n{\"n\":9,\"x\":1}\n{\"n\":3,\"x\":1}\n")}, o)
	mentions(t, err, "second: line 2", "line 10 of "+first, "--id-from")
}

func TestPipes(t *testing.T) {
	text := numbered(3000)
	var l memoryLedger
	folder := t.TempDir()
	t.Setenv("TMPDIR", folder)
	plan, err := check(t.Context(), []string{"-"}, withDefaults(Options{Stdin: strings.NewReader(text)}))
	if err != nil {
		t.Fatal(err)
	}
	defer plan.Close()
	onDisk, _ := io.ReadAll(plan.scratch.file)
	if names, _ := os.ReadDir(folder); len(names) > 0 || len(onDisk) < len(text) || bytes.Contains(onDisk, []byte("MARK")) {
		t.Errorf("the spool has a name (%v), is short or is readable", names)
	}
	if _, err := plan.Append(t.Context(), &l, quietly); err != nil || !slices.Equal(payloads(l.facts), lines(text)) {
		t.Fatalf("%d facts, %v", len(l.facts), err)
	}
	l.mustLoad(t, Result{Skipped: 3000}, Options{Stdin: strings.NewReader(text)}, "-")
	const source = "growing"
	l.mustLoad(t, Result{Imported: 3000}, Options{Stdin: strings.NewReader(text), Source: source}, "-")
	l.mustLoad(t, Result{Imported: 1, Skipped: 3000}, Options{Stdin: strings.NewReader(numbered(3001)), Source: source}, "-")
	l.mustLoad(t, Result{Imported: 1}, Options{Stdin: strings.NewReader(`{"other":1}`)}, "-")
}

func TestCancelWhileAPipeIsSilent(t *testing.T) {
	r, w := io.Pipe()
	defer w.Close()
	ctx, cancel := context.WithCancel(t.Context())
	go func() { _, _ = w.Write([]byte("{}\n")); cancel() }()
	if _, err := check(ctx, []string{"-"}, withDefaults(Options{Stdin: r})); !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
}

func TestOnlyCheckedBytesAreAppended(t *testing.T) {
	jsonl := numbered(3000)
	for name, text := range map[string]string{
		"lines": jsonl,
		"array": "[" + strings.Join(lines(jsonl), ",") + "]",
		"gzip":  gzipped(t, jsonl, gzip.NoCompression),
		"csv":   "a,b\n" + strings.NewReplacer(`"`, "", "{", "").Replace(jsonl),
	} {
		t.Run(name, func(t *testing.T) {
			want := payloads(factsOf(t, Options{}, text))
			path := write(t, "rows", text)
			setTime(t, path)
			plan, err := check(t.Context(), []string{path}, withDefaults(Options{}))
			if err != nil {
				t.Fatal(err)
			}
			defer plan.Close()
			at := strings.LastIndex(text, "MARK")
			if err := os.WriteFile(path, []byte(text[:at]+"EDIT"+text[at+4:]), 0o600); err != nil {
				t.Fatal(err)
			}
			var l memoryLedger
			if _, err := plan.Append(t.Context(), &l, quietly); !errors.Is(err, errChanged) || len(l.facts) > 0 {
				t.Fatalf("a visible change: %d facts, %v", len(l.facts), err)
			}
			setTime(t, path)
			got, err := plan.Append(t.Context(), &l, quietly)
			if !errors.Is(err, errChanged) || got.Imported != int64(len(l.facts)) || !slices.Equal(payloads(l.facts), want[:len(l.facts)]) {
				t.Fatalf("a hidden change: %+v, %v", got, err)
			}
		})
	}
}

func TestBatchesStayWithinTheLimit(t *testing.T) {
	var o Options
	for i := range 32 {
		o.Mapping.LabelFrom = append(o.Mapping.LabelFrom, fmt.Sprintf("%0256d=v", i))
	}
	l := memoryLedger{before: func(facts []*lacunav1.NewFact) error {
		if proto.Size(&lacunav1.AppendRequest{Facts: facts}) > 16<<20 {
			t.Error("a batch is too large")
		}
		return nil
	}}
	l.mustLoad(t, Result{Imported: 1100}, o, write(t, "rows", strings.Repeat(fmt.Sprintf(`{"v":"%0256d"}`, 0), 1100)))
}

type discard struct{ memoryLedger }

func (*discard) Begin(context.Context, []*lacunav1.NewFact, string) func() ([]*lacunav1.Receipt, error) {
	return func() ([]*lacunav1.Receipt, error) { return nil, nil }
}

// BenchmarkPasses times each pass over 1 KiB rows, without a daemon.
func BenchmarkPasses(b *testing.B) {
	const rows = 50_000
	var text strings.Builder
	filler := strings.Repeat(`"some_key":"a value of some length","n":12345.67,`, 19)
	for n := range rows {
		fmt.Fprintf(&text, "{\"id\":\"e%d\",\"stream\":\"s%d\",%s\"subject\":\"p%d\"}\n", n, n%1000, filler, n%999)
	}
	paths := []string{write(b, "rows.jsonl", text.String())}
	o := Options{Mapping: mapping.Options{StreamFrom: "stream", Type: "t", SubjectFrom: []string{"subject"}}}
	var plan *Plan
	run := func(name string, pass func() error) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if err := pass(); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*rows), "ns/row")
		})
	}
	run("check", func() (err error) { plan, err = check(b.Context(), paths, o); return err })
	run("append", func() error { _, err := plan.Append(b.Context(), new(discard), quietly); return err })
}
