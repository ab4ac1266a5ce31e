package cli

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/lacuna-ledger/lacuna/client"
	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
	"github.com/lacuna-ledger/lacuna/internal/cli/writecmd"
	"github.com/lacuna-ledger/lacuna/internal/importer"
	"github.com/lacuna-ledger/lacuna/internal/importer/mapping"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A typist runs commands against a daemon of the test's.
type typist struct {
	t      *testing.T
	daemon *servertest.Daemon
}

// runs returns what a command printed, which must end with a status.
func (u typist) runs(status int, stdin, command string, more ...string) string {
	u.t.Helper()
	var output bytes.Buffer
	args := slices.Concat(strings.Fields(command), more, []string{"--data", u.daemon.Dir.Path})
	if got := run(u.t.Context(), args, strings.NewReader(stdin), &output, &output); got != status {
		u.t.Fatalf("%s exits %d, want %d: %.500s", command, got, status, &output)
	}
	return output.String()
}

func (u typist) says(want string, status int, stdin, command string, more ...string) {
	u.t.Helper()
	if got := u.runs(status, stdin, command, more...); !strings.Contains(got, want) {
		u.t.Errorf("%s %v lacks %q: %.500s", command, more, want, got)
	}
}

func (u typist) payloads() (all []string) {
	for line := range strings.Lines(u.runs(0, "", "log --payloads --json")) {
		if payload := gjson.Get(line, "payload"); payload.Exists() {
			all = append(all, payload.String())
		}
	}
	return all
}

// stopAndForgetPorts lets the daemon's next start pick free ports, since any process may take the old ones.
func (u typist) stopAndForgetPorts() {
	u.daemon.Stop()
	u.daemon.Options.Config.Listen = "127.0.0.1:0"
	u.daemon.Options.Config.HTTP = "127.0.0.1:0"
}

// twin writes a file that has the name and modification time of every other.
func (u typist) twin(text string) string {
	path := filepath.Join(u.t.TempDir(), "rows.jsonl")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		u.t.Fatal(err)
	}
	if err := os.Chtimes(path, time.Time{}, time.Unix(1700000000, 0)); err != nil {
		u.t.Fatal(err)
	}
	return path
}

const (
	importPeople = "import --stream s --type t --subject-from who"
	adasRow      = `{"who":"Ada"}` + "\n"
	bobsRow      = `{"who":"Bob"}` + "\n"
	cysRow       = `{"who":"Cy"}` + "\n"
)

func TestANewRowIsNotTakenForAnErasedOne(t *testing.T) {
	t.Parallel()
	u := typist{t, servertest.Start(t)}
	first := u.twin(adasRow)
	u.runs(0, "", importPeople, first)
	u.runs(0, "", "erase --subject Ada --reason asked --yes")
	for _, text := range []string{bobsRow, bobsRow + cysRow} {
		u.says("nothing is left to tell", cmdline.ExitFailure, "", importPeople, u.twin(text))
	}
	u.says(`"imported":0,"skipped":1,"rows":1,"erased":1`, 0, "", importPeople, first, "--skip-erased", "--json")
	u.says("Imported: 2", 0, "", importPeople, u.twin(bobsRow+cysRow), "--source", "second")
	if got := u.payloads(); !slices.Equal(got, strings.Fields(bobsRow+cysRow)) {
		t.Errorf("the ledger holds %q", got)
	}
}

func TestARetainedRowShowsThatAFileIsTheSame(t *testing.T) {
	t.Parallel()
	u := typist{t, servertest.Start(t)}
	erased := strings.Repeat(adasRow, 2500) // more than one batch
	u.runs(0, "", importPeople, u.twin(erased+bobsRow))
	u.runs(0, "", "erase --subject Ada --reason asked --yes")
	u.says(`"imported":1,"skipped":2501,"rows":2502,"erased":2500`, 0, "", importPeople, u.twin(erased+bobsRow+cysRow), "--json")
	u.says("line 2501", cmdline.ExitFailure, "", importPeople, u.twin(erased+cysRow))
}

func TestEachPipeLandsOnce(t *testing.T) {
	t.Parallel()
	u := typist{t, servertest.Start(t)}
	for _, want := range []string{"Imported: 1", "Imported: 0"} {
		for _, row := range []string{adasRow, bobsRow, cysRow} {
			u.says(want, 0, row, importPeople, "-")
		}
	}
	u.runs(0, "", "erase --subject Ada --reason asked --yes")
	u.says("Imported: 0", 0, cysRow, importPeople, "-")
	u.says("nothing is left to tell", cmdline.ExitFailure, adasRow, importPeople, "-")
	u.says("Imported: 0", 0, adasRow, importPeople, "-", "--skip-erased")
	if got := u.payloads(); !slices.Equal(got, strings.Fields(bobsRow+cysRow)) {
		t.Errorf("the ledger holds %q", got)
	}
}

func TestARefusedCommandLeavesNoUpload(t *testing.T) {
	t.Parallel()
	u := typist{t, servertest.Start(t)}
	large := func(id int) string {
		return fmt.Sprintf(`{"id":%d,"text":"%s"}`+"\n", id, strings.Repeat("x", lacunav1.MaxInline))
	}
	u.runs(0, "taken", "append --stream s --type t --id 1")
	u.says("revision", cmdline.ExitFailure, large(0), "append --stream s --type t --subject Lee --expect 7")
	u.says("line 1", cmdline.ExitFailure, `{"id":1}`+"\n"+large(2)+large(3)+large(4), "import - --stream s --type t --id-from id")
	uploads := 0
	for line := range strings.Lines(u.runs(0, "", "log --all --json")) {
		if claim := gjson.Get(line, "record.upload.blob.claim"); claim.Exists() {
			uploads++
			u.runs(cmdline.ExitFailure, "", "blob get", claim.String())
		}
	}
	if uploads != 2 {
		t.Errorf("%d uploads, want one for the fact and one for the refused batch", uploads)
	}
}

func numberedRows(from, to int) string {
	var text strings.Builder
	for n := from; n <= to; n++ {
		fmt.Fprintf(&text, "{\"n\":%d}\n", n)
	}
	return text.String()
}

// A steeredTarget lets a test act before each batch is sent.
type steeredTarget struct {
	*writecmd.ImportTarget
	// redial keeps the target's client with a daemon that has moved to another port.
	redial func()
	calls  int
	begin  func(call int, begin func() outcome) outcome
}

type outcome = func() ([]*client.Receipt, error)

func (s *steeredTarget) Begin(ctx context.Context, facts []*client.Fact, after string) outcome {
	s.calls++
	return s.begin(s.calls, func() outcome {
		s.redial()
		return s.ImportTarget.Begin(ctx, facts, after)
	})
}

func (u typist) steerImport(idFrom, rows string, begin func(call int, begin func() outcome) outcome) error {
	target := &steeredTarget{ImportTarget: new(writecmd.ImportTarget), begin: begin}
	var dialed string
	target.redial = func() {
		if dialed == u.daemon.Addr {
			return
		}
		dialed = u.daemon.Addr
		c, err := client.Dial(dialed, client.Options{Token: u.daemon.AdminToken})
		if err != nil {
			u.t.Fatal(err)
		}
		u.t.Cleanup(func() { _ = c.Close() })
		target.Client = c
	}
	target.redial()
	plan, err := importer.NewPlan([]string{"-"}, importer.Options{
		Mapping: mapping.Options{Stream: "s", Type: "t", IDFrom: idFrom}, Stdin: strings.NewReader(rows),
	})
	if err != nil {
		return err
	}
	defer plan.Close()
	if err := plan.Check(u.t.Context(), func(int64) {}); err != nil {
		return err
	}
	_, err = plan.Append(u.t.Context(), target, func(int64) {})
	return err
}

// awaited begins a batch, and waits for its outcome.
func awaited(begin func() outcome) outcome {
	receipts, err := begin()()
	return func() ([]*client.Receipt, error) { return receipts, err }
}

func TestAnImportDoesNotGoOnPastRowsThatARestoreLost(t *testing.T) {
	t.Parallel()
	rows := numberedRows(1, 2001)
	for name, lastOfFirstBatchSurvives := range map[string]bool{"all lost": false, "some lost": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := servertest.StartBackedUp(t)
			u := typist{t, d.Daemon}
			const again = "import - --stream s --type t --id-from n"
			if lastOfFirstBatchSurvives {
				u.runs(0, numberedRows(2000, 2000), again)
			}
			d.TakeSnapshot()
			err := u.steerImport("n", rows, func(call int, begin func() outcome) outcome {
				if call == 2 {
					u.stopAndForgetPorts()
					// Any process may take a port that was freed. If this fails, another one has.
					if squatter, err := net.Listen("tcp", d.Addr); err == nil {
						defer squatter.Close()
					}
					d.LoseAndRestore()
				}
				return awaited(begin)
			})
			if err == nil || !strings.Contains(err.Error(), "restored during the import") {
				t.Errorf("got %v", err)
			}
			u.runs(0, rows, again)
			want := rows
			if lastOfFirstBatchSurvives {
				want = numberedRows(2000, 2000) + numberedRows(1, 1999) + numberedRows(2001, 2001)
			}
			if got := u.payloads(); !slices.Equal(got, strings.Fields(want)) {
				t.Errorf("%d rows, of which the first is %s", len(got), got[0])
			}
		})
	}
}

func TestRowsLandInOrderThoughABatchEndsWithAKnownOne(t *testing.T) {
	t.Parallel()
	u := typist{t, servertest.Start(t)}
	known := numberedRows(0, 0)
	u.runs(0, known, "import - --stream s --type t --id-from n")
	// The first batch is as slow as it can be, and the second as quick.
	err := u.steerImport("n", numberedRows(1, 1999)+known+numberedRows(2000, 2000), func(call int, begin func() outcome) outcome {
		if call == 1 {
			return func() ([]*client.Receipt, error) { return begin()() }
		}
		return awaited(begin)
	})
	if got := u.payloads(); err != nil || !slices.Equal(got, strings.Fields(numberedRows(0, 2000))) {
		t.Errorf("%v, and the rows begin with %q", err, got[:2])
	}
}

func TestTwoPipesThatRaceForTheSameIDsBothLandWhole(t *testing.T) {
	t.Parallel()
	u := typist{t, servertest.Start(t)}
	winner, loser := numberedRows(1, 2001), numberedRows(3001, 5001)
	err := u.steerImport("", loser, func(call int, begin func() outcome) outcome {
		if call == 1 {
			u.runs(0, winner, "import - --stream s --type t")
		}
		return begin()
	})
	if got := u.payloads(); err != nil || !slices.Equal(got, strings.Fields(winner+loser)) {
		t.Errorf("%v, and %d rows", err, len(got))
	}
}
