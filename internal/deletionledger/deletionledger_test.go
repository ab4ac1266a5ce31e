package deletionledger_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/deletionledger"
	"github.com/lacuna-ledger/lacuna/internal/durable"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

const day = 24 * time.Hour

var officer = chain.Principal{Name: "dpo", Source: entryv1.Source_SOURCE_STATED}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func options(t *testing.T, now *time.Time) deletionledger.Options {
	*now = time.Date(2030, 1, 2, 1, 30, 0, 0, time.FixedZone("east", 2*3600)) // 1 January in UTC
	return deletionledger.Options{Tenant: "acme", Dir: filepath.Join(t.TempDir(), "new"), Retention: 2 * day, Now: func() time.Time { return *now }}
}

// outline gives "DAY:POSITION EVENT" for each line.
func outline(t *testing.T, dir string) (lines []string) {
	for r, err := range deletionledger.Read(dir) {
		check(t, err)
		if r.Problem == "" && r.Line.Position != r.Number {
			t.Errorf("line %d says that it is line %d", r.Number, r.Line.Position)
		}
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("%s:%d %s %s", r.Segment[8:10], r.Number, r.Line.Event, r.Line.Dropped)))
	}
	return lines
}

func want(t *testing.T, dir string, lines ...string) {
	t.Helper()
	if got := outline(t, dir); !slices.Equal(got, lines) {
		t.Errorf("got %q, want %q", got, lines)
	}
}

func TestTheFormat(t *testing.T) {
	var now time.Time
	var log bytes.Buffer
	o := options(t, &now)
	o.Storage, o.Log = &deletionledger.Storage{RefusesChanges: true, Period: 30 * day}, slog.New(slog.NewTextHandler(&log, nil))
	check(t, deletionledger.New(o).Record(officer, []deletionledger.Removal{{Fact: 7}, {Name: 9}}))
	got, err := os.ReadFile(filepath.Join(o.Dir, "2030-01-01.jsonl"))
	check(t, err)
	if string(got) != `{"version":1,"position":1,"event":"segment","time":"2030-01-01T23:30:00Z","tenant":"acme","retention":"2d",`+
		`"statement":"the configuration says that this storage refuses changes for 30d; the daemon did not check"}
{"version":1,"position":2,"event":"began","time":"2030-01-01T23:30:00Z","statement":"this deletion ledger began at this time, and earlier removals are not in it"}
{"version":1,"position":3,"event":"removed","time":"2030-01-01T23:30:00Z","fact":7,"decided_by":"dpo","source":"merely stated by the caller","statement":"removed from this store"}
{"version":1,"position":4,"event":"removed","time":"2030-01-01T23:30:00Z","name":9,"decided_by":"dpo","source":"merely stated by the caller","statement":"removed from this store"}
` {
		t.Errorf("got %s", got)
	}
	if !strings.Contains(log.String(), "retention=2d storage_period=30d") {
		t.Errorf("the log is %q", &log)
	}
}

func TestWholeSegmentsExpire(t *testing.T) {
	var now time.Time
	o, refusing := options(t, &now), true
	o.Disk.Intercept = func(op durable.Op, do func() error) error {
		if op.Action == durable.Remove && refusing {
			return syscall.EPERM
		}
		return do()
	}
	check(t, deletionledger.New(o).Expire())
	now = now.Add(time.Hour)
	check(t, deletionledger.New(o).Record(officer, []deletionledger.Removal{{Fact: 1}}))
	kept := []string{"01:1 segment", "01:2 began", "02:1 segment", "02:2 removed", "03:1 segment"}

	now = time.Date(2030, 1, 3, 23, 59, 59, 0, time.UTC)
	check(t, deletionledger.New(o).Expire())
	want(t, o.Dir, kept...)
	now = now.Add(time.Second)
	if err := deletionledger.New(o).Expire(); err == nil || !strings.Contains(err.Error(), "2030-01-01.jsonl") {
		t.Errorf("storage that refuses gave %v", err)
	}
	want(t, o.Dir, append(kept, "04:1 segment")...)

	refusing = false
	check(t, deletionledger.New(o).Expire())
	want(t, o.Dir, "02:1 segment", "02:2 removed", "03:1 segment", "04:1 segment", "04:2 expired 2030-01-01.jsonl")
	for range 20 {
		now = now.Add(day)
		check(t, deletionledger.New(o).Expire())
	}
	want(t, o.Dir, "22:1 segment", "22:2 expired 2030-01-19.jsonl", "23:1 segment", "23:2 expired 2030-01-20.jsonl",
		"24:1 segment", "24:2 expired 2030-01-21.jsonl")
}

func TestASegmentCutAnywhereIsLeftInPlaceAndContinued(t *testing.T) {
	var now time.Time
	o := options(t, &now)
	path := filepath.Join(o.Dir, "2030-01-01.jsonl")
	check(t, deletionledger.New(o).Record(officer, []deletionledger.Removal{{Fact: 1}}))
	whole, err := os.ReadFile(path)
	check(t, err)
	for size := range whole {
		check(t, os.WriteFile(path, whole[:size], 0o600))
		check(t, deletionledger.New(o).Record(officer, []deletionledger.Removal{{Fact: 2}}))
		after, err := os.ReadFile(path)
		check(t, err)
		lines := outline(t, o.Dir)
		if !bytes.HasPrefix(after, whole[:size]) || !strings.HasSuffix(lines[len(lines)-1], "removed") ||
			!strings.Contains(fmt.Sprint(lines), "segment") || !strings.Contains(fmt.Sprint(lines), "began") {
			t.Fatalf("cut at %d: %q", size, lines)
		}
	}
}

func TestAHoleSwallowsNoLaterLine(t *testing.T) {
	for _, lost := range []int{1, 3, 2000} {
		for _, kept := range []int{0, 40} {
			var now time.Time
			o := options(t, &now)
			l, path := deletionledger.New(o), filepath.Join(o.Dir, "2030-01-01.jsonl")
			var ends []int
			var text []byte
			for _, count := range []int{1, lost, 1} {
				check(t, l.Record(officer, slices.Repeat([]deletionledger.Removal{{Fact: chain.Seq(len(ends) + 1)}}, count)))
				text, _ = os.ReadFile(path)
				ends = append(ends, len(text))
			}
			clear(text[ends[0]+kept : ends[1]])
			check(t, os.WriteFile(path, text, 0o600))
			check(t, deletionledger.New(o).Record(officer, []deletionledger.Removal{{Fact: 4}}))
			var got []string
			for r, err := range deletionledger.Read(o.Dir) {
				check(t, err)
				got = append(got, fmt.Sprint(r.Line.Fact, "@", r.Line.Position))
			}
			if want := []string{"1@3", "0@0", fmt.Sprint("3@", 4+lost), fmt.Sprint("4@", 5+lost)}; !slices.Equal(got[2:], want) {
				t.Errorf("got %v, want %v", got, want)
			}
		}
	}
}

func TestUnreadableLinesAreNamed(t *testing.T) {
	dir := t.TempDir()
	good := `{"version":1,"position":5,"event":"removed","time":"2030-01-01T00:00:00Z","fact":3}`
	text := "not json\n" + `{"version":2,"fact":"x"}` + "\n{}\n" + strings.Repeat("x", 1<<18) + "\n" + good + "\r\n"
	check(t, os.WriteFile(filepath.Join(dir, "2030-01-01.jsonl"), []byte(text), 0o600))
	want(t, dir, "01:1", "01:2", "01:3", "01:4", "01:5 removed")
	for r, err := range deletionledger.Read(dir) {
		check(t, err)
		if r.Number == 2 != strings.Contains(r.Problem, "unsupported version") {
			t.Errorf("line %d: %s", r.Number, r.Problem)
		}
	}
}
