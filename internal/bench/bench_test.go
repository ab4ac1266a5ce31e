//go:build outside

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/lacuna-ledger/lacuna/internal/bench/report"
	"github.com/lacuna-ledger/lacuna/internal/bench/wide"
)

// scratchDir can be entered by PostgreSQL's user, which that of t.TempDir cannot.
var scratchDir string

func TestMain(m *testing.M) {
	var err error
	if scratchDir, err = makeRoot("/var/tmp"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(scratchDir)
	if output, err := exec.Command("go", "build", "-C", "../..", "-o", scratchDir, "./cmd/lacuna").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v\n%s", err, output))
	}
	m.Run()
}

// tiny gives options for a run that is too short to measure anything, and checks afterwards that it left nothing.
func tiny(t *testing.T, flags ...string) options {
	t.Helper()
	o, err := parseOptions(append([]string{
		"-lacuna", filepath.Join(scratchDir, "lacuna"), "-dir", scratchDir, "-source", "../..",
		"-runs", "1", "-duration", "10ms", "-facts", "1000", "-big-facts", "2000", "-streams", "50",
	}, flags...), t.Output())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if left, _ := filepath.Glob(filepath.Join(scratchDir, "lacuna-bench-*")); len(left) > 0 {
			t.Errorf("left behind: %s", left)
		}
		processes, _ := procfs.AllProcs()
		for _, p := range processes {
			if stat, err := p.Stat(); err == nil && stat.PPID == os.Getpid() {
				t.Errorf("still running: %s", stat.Comm)
			}
		}
	})
	return o
}

func measureJSON(t *testing.T, flags ...string) []report.Result {
	t.Helper()
	var stdout bytes.Buffer
	o := tiny(t, append(flags, "-json")...)
	if err := run(t.Context(), o, &stdout, t.Output()); err != nil {
		t.Fatal(err)
	}
	results, err := report.ReadLines(&stdout)
	if err != nil || !slices.EqualFunc(results, o.rows, func(result report.Result, r *row) bool { return result.Row == r.name }) {
		t.Fatalf("want a line for each of %s, got %+v, %v", namesOf(o.rows), results, err)
	}
	return results
}

func TestEveryRowHasARatio(t *testing.T) {
	chart := filepath.Join(t.TempDir(), "chart.svg")
	for _, r := range measureJSON(t, "-svg", chart) {
		if r.Ratio == nil || *r.Ratio != r.Lacuna / *r.Peer || r.Must != nil && r.Must.Met == nil {
			t.Errorf("%s is not judged: %+v", r.Row, r)
		}
	}
	if drawn, err := os.ReadFile(chart); !bytes.Contains(drawn, []byte("batch-1000")) {
		t.Errorf("chart: %v\n%s", err, drawn)
	}
}

func TestLargeRandomPayloadsOverTLS(t *testing.T) {
	results := measureJSON(t, "-rows", "batch-1000,import", "-size", "65536", "-facts", "20", "-incompressible", "-hot", "-random-ids", "-tls")
	if batches, imported := results[0], results[1]; batches.Ratio == nil || batches.Note == "" || imported.Ratio != nil || imported.Note == "" {
		t.Errorf("want batches without Tessera and no import, got %+v", results)
	}
}

func TestCorpusAloneWithProfiles(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "a.jsonl"), []byte("{\"a\": 1}\n[2]\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if r := measureJSON(t, "-rows", "import", "-corpus", dir, "-only-lacuna", "-profile", dir)[0]; r.Lacuna <= 0 || r.Peer != nil {
		t.Errorf("want Lacuna's figure alone, got %+v", r)
	}
	if profiles, _ := filepath.Glob(filepath.Join(dir, "import.*.prof")); len(profiles) != 2 {
		t.Errorf("want two profiles, got %s", profiles)
	}
}

func TestWideNamesWhatItDoesNotTime(t *testing.T) {
	err := wide.CheckCoverage(t.Context(), filepath.Join(scratchDir, "lacuna"), "../..", wide.OnBig(1, 1))
	for _, onlyOnTheCopy := range []string{"lacuna snapshot retire", "POST /api/v1/tenants/{tenant}/find", "POST /console/verification"} {
		if err == nil || !strings.Contains(err.Error(), onlyOnTheCopy) || strings.Contains(err.Error(), "lacuna status") {
			t.Errorf("want %s named, got %v", onlyOnTheCopy, err)
		}
	}
}

func TestEveryCallOfWideWorksThroughAFollower(t *testing.T) {
	if r := measureJSON(t, "-rows", "wide", "-follower")[0]; len(r.Parts) == 0 || r.Ratio == nil {
		t.Errorf("want each call judged, got %+v", r)
	}
}

// onFirstRound calls its function when the progress log shows that all contestants are up.
type onFirstRound func()

func (f onFirstRound) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte("facts/s")) {
		f()
	}
	return len(line), nil
}

func TestAnInterruptLeavesNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	err := run(ctx, tiny(t, "-rows", "append-64,cycle", "-runs", "1000"), io.Discard, onFirstRound(cancel))
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

// removePacks reports whether there was any.
func removePacks() (removed bool) {
	_ = filepath.WalkDir(scratchDir, func(path string, _ fs.DirEntry, _ error) error {
		if strings.HasSuffix(path, ".pack") && os.Remove(path) == nil {
			removed = true
		}
		return nil
	})
	return removed
}

func TestADamagedLedgerFailsItsRow(t *testing.T) {
	damage := func() {
		// So short a run may end with every fact still in the journal.
		for deadline := time.Now().Add(time.Minute); !removePacks() && time.Now().Before(deadline); {
			time.Sleep(10 * time.Millisecond)
		}
	}
	var stdout bytes.Buffer
	err := run(t.Context(), tiny(t, "-rows", "batch-1000", "-only-lacuna"), &stdout, onFirstRound(damage))
	if err == nil || !strings.Contains(err.Error(), "--deep") || stdout.Len() > 0 {
		t.Errorf("got %v, and printed %q", err, &stdout)
	}
}
