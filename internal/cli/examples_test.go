//go:build outside

package cli

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/lacuna-ledger/lacuna/internal/server/nginxtest"
)

// Each service in docs/examples goes through the same scenario, behind nginx at its defaults.
//
// It needs bash, nginx, node, npm, openssl, and the packages in docs/examples/python/debian-packages.txt.
func TestTheExampleServicesLendAndForget(t *testing.T) {
	// A cached result is dropped only for a change in the files that the test itself has looked at.
	err := filepath.Walk(filepath.Join(repository, "docs", "examples"), func(_ string, _ fs.FileInfo, err error) error { return err })
	if err != nil {
		t.Fatal(err)
	}
	for language, example := range map[string]struct{ install, program string }{
		"go":     {`go build -C "$SOURCE" -o "$PWD/loans" ./docs/examples/go/loans`, "./loans"},
		"python": {`cp "$SOURCE"/docs/examples/python/* . && ./stubs.sh "$SOURCE/proto"`, "/usr/bin/python3 loans.py"},
		"node":   {`cp -r "$SOURCE"/docs/examples/node/* "$SOURCE/proto" . && npm ci --silent`, "node loans.mjs"},
	} {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			s := newLoanScenario(t, example.install, example.program)
			s.lendDespiteAConflict()
			s.eraseAGuarantorWhileTheServiceIsDown()
			s.eraseNamesAndAWholeFact()
			s.restore()
			s.putBackAnOldFile()
			s.deliverEverythingAgain()
			s.lacuna("verify", "--deep")
		})
	}
}

// A loanScenario is one example service, with a daemon of its own.
type loanScenario struct {
	t       *testing.T
	ctx     context.Context
	dir     string
	program []string
	env     []string
	daemon  *daemonProcess
	// stopFollower kills the service's `follow`.
	stopFollower func()
	// bobsLoan is the seq of a loan whose guarantor is not erased until late.
	bobsLoan string
	// oldFile is the read model from just before the restore.
	oldFile []byte
}

const loansFile = "model/loans.json"

func (s *loanScenario) lendDespiteAConflict() {
	s.follow()
	slow := s.service("lend", "account-17", "120", "Zoe Hart")
	answers, err := slow.StdinPipe()
	s.check(err)
	output, err := slow.StdoutPipe()
	s.check(err)
	s.check(slow.Start())
	lines := bufio.NewScanner(output)
	expect := func(want string) {
		if !lines.Scan() || !strings.HasPrefix(lines.Text(), want) {
			s.t.Fatalf("the officer is shown %q, want %q", lines.Text(), want)
		}
	}
	expect("The account owes 0. Lend 120 more?")
	s.bobsLoan = s.lend("account-17", "30", "Bob Stöne")
	fmt.Fprintln(answers, "yes")
	expect("The account owes 30. Lend 120 more?")
	fmt.Fprintln(answers, "yes")
	expect("Lent, in fact ")
	s.check(slow.Wait())
	s.awaitLoans(`account-17 30 Bob Stöne officer-4`, `account-17 120 Zoe Hart officer-4`)
}

func (s *loanScenario) eraseAGuarantorWhileTheServiceIsDown() {
	s.stopFollower()
	erasure := s.erase("--subject", "Zoe Hart")

	// A service that cannot save must not confirm.
	draft := filepath.Join(s.dir, loansFile+".new")
	s.check(os.RemoveAll(draft))
	s.check(os.Mkdir(draft, 0o700))
	failing := s.service("follow", loansFile)
	failing.Stderr = nil
	complaint, _ := failing.CombinedOutput()
	if !strings.Contains(string(complaint), "loans.json.new") || s.confirmed(erasure) {
		s.t.Fatalf("the service could not save, said %q, and the erasure's confirmation is %v", complaint, s.confirmed(erasure))
	}
	// A kill in the middle of a save leaves a draft with her name.
	s.check(os.Remove(draft))
	s.check(os.WriteFile(draft, s.model(), 0o600))

	s.follow()
	s.awaitForgotten(erasure, "Zoe")
	s.awaitLoans(`account-17 30 Bob Stöne officer-4`, `account-17 120  officer-4`)
	if shown := s.output(s.answeringYes("lend", "account-17", "1", "Bob Stöne")); !strings.HasPrefix(shown, "The account owes 150.") {
		s.t.Errorf("after her erasure the officer is shown %q", shown)
	}

	disclosure := filepath.Join(s.dir, "disclosure")
	s.check(os.WriteFile(disclosure, []byte(s.lacuna("prove", s.bobsLoan, "--disclose")), 0o600))
	key := gjson.Get(s.lacuna("status", "--json"), "key").String()
	if verdict := s.lacuna("check", disclosure, "--key", key); !strings.Contains(verdict, "signed this fact") {
		s.t.Errorf("the disclosure shows no signature:\n%s", verdict)
	}
}

func (s *loanScenario) eraseNamesAndAWholeFact() {
	stopFirst := s.stopFollower
	s.follow() // it waits its turn, while the file changes
	// Only the first loan is about her, so the second loses the stream's name without being listed.
	s.lend("account-eve-marsh", "40", "Eve Marsh")
	s.lend("account-eve-marsh", "50", "Cy Dunn")
	s.awaitLoans(`account-17 30 Bob Stöne officer-4`, `account-17 120  officer-4`, `account-17 1 Bob Stöne officer-4`,
		`account-eve-marsh 40 Eve Marsh officer-4`, `account-eve-marsh 50 Cy Dunn officer-4`)
	s.awaitForgotten(s.erase("--subject", "Eve Marsh", "--stream-names"), "marsh")
	stopFirst()
	s.awaitForgotten(s.erase("--subject", "officer-4"), "officer-4")
	s.awaitForgotten(s.erase("--stream", "account-17"), "Bob")
	s.awaitLoans(` 40  `, ` 50 Cy Dunn `)
}

// The service lives through the restore. It holds two loans that are lost, and their seqs are not all used for loans again.
func (s *loanScenario) restore() {
	s.lacuna("snapshot", "create")
	s.lend("account-18", "60", "Lost One")
	s.lend("account-18", "70", "Lost Two")
	s.awaitLoans(` 40  `, ` 50 Cy Dunn `, `account-18 60 Lost One officer-4`, `account-18 70 Lost Two officer-4`)
	s.oldFile = s.model()
	_ = s.daemon.end(syscall.SIGKILL)
	s.check(os.RemoveAll(filepath.Join(s.dir, "lacuna-data")))
	s.lacuna("restore", "--from", "backup", "--data", "lacuna-data")
	s.startDaemon()
	s.lend("account-18", "80", "Di Vale")
	s.awaitLoans(` 40  `, ` 50 Cy Dunn `, `account-18 80 Di Vale officer-4`)
	// His loan was stored under the origin before the restore.
	s.awaitForgotten(s.erase("--subject", "Cy Dunn"), "Dunn")
	s.awaitLoans(` 40  `, ` 50  `, `account-18 80 Di Vale officer-4`)
}

// The file has loans that the restore lost, lacks a later one, and holds a guarantor whose erasure is confirmed.
func (s *loanScenario) putBackAnOldFile() {
	s.stopFollower()
	s.check(os.WriteFile(filepath.Join(s.dir, loansFile), s.oldFile, 0o600))
	s.follow()
	s.awaitLoans(` 40  `, ` 50  `, `account-18 80 Di Vale officer-4`)
}

// A new consumer is sent every fact and erasure, which the file has all had before.
func (s *loanScenario) deliverEverythingAgain() {
	s.stopFollower()
	name := gjson.GetBytes(s.model(), "consumer").String()
	s.check(os.WriteFile(filepath.Join(s.dir, loansFile), bytes.Replace(s.model(), []byte(name), []byte("again"), 1), 0o600))
	s.lend("account-18", "90", "Di Vale")
	s.follow()
	s.awaitLoans(` 40  `, ` 50  `, `account-18 80 Di Vale officer-4`, `account-18 90 Di Vale officer-4`)
}

func newLoanScenario(t *testing.T, install, program string) *loanScenario {
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	t.Cleanup(cancel)
	s := &loanScenario{t: t, ctx: ctx, dir: t.TempDir(), program: strings.Fields(program)}
	source, err := filepath.Abs(repository)
	s.check(err)
	s.env = append(os.Environ(), "SOURCE="+source, "no_grpc_proxy=127.0.0.1")
	s.output(s.command("bash", "-euc", install+" && mkdir model && openssl genpkey -algorithm ed25519 -out officer.pem"))
	s.check(os.WriteFile(filepath.Join(s.dir, "lacuna.yaml"), []byte("tenants: {default: {snapshots: {store: backup}}}"), 0o600))
	s.startDaemon()
	token := gjson.Get(s.lacuna("token", "create", "--name", "loans", "--role", "writer", "--role", "reader", "--json"), "token").String()
	s.env = append(s.env, "LOANS_ADDR="+nginxtest.GRPC(t, s.daemon.addr), "LOANS_TOKEN="+token, "LOANS_OFFICER=officer-4", "LOANS_KEY=officer.pem")
	return s
}

func (s *loanScenario) startDaemon() {
	// The port must still be free after a restore, so it is on an address that other tests leave alone.
	listen := "127.0.0.2:0"
	if s.daemon != nil {
		listen = s.daemon.addr
	}
	d, err := startDaemon(s.dir, "lacuna-data", "--config", "lacuna.yaml", "--listen", listen)
	s.check(err)
	s.t.Cleanup(func() { _ = d.end(syscall.SIGKILL) })
	s.daemon = d
}

func (s *loanScenario) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *loanScenario) command(name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(s.ctx, name, args...)
	cmd.Dir = s.dir
	cmd.Env = s.env
	cmd.Stderr = s.t.Output()
	return cmd
}

func (s *loanScenario) output(cmd *exec.Cmd) string {
	s.t.Helper()
	output, err := cmd.Output()
	if err != nil {
		s.t.Fatalf("%v: %v\n%s", cmd.Args, err, output)
	}
	return string(output)
}

func (s *loanScenario) lacuna(args ...string) string {
	s.t.Helper()
	return s.output(s.command("lacuna", args...))
}

func (s *loanScenario) service(args ...string) *exec.Cmd {
	cmd := s.command(s.program[0], s.program[1:]...)
	cmd.Args = append(cmd.Args, args...)
	return cmd
}

func (s *loanScenario) answeringYes(args ...string) *exec.Cmd {
	cmd := s.service(args...)
	cmd.Stdin = strings.NewReader("yes\n")
	return cmd
}

// lend returns the seq of the fact.
func (s *loanScenario) lend(account, amount, guarantor string) string {
	s.t.Helper()
	_, seq, _ := strings.Cut(s.output(s.answeringYes("lend", account, amount, guarantor)), "Lent, in fact ")
	return strings.TrimSuffix(seq, ".\n")
}

func (s *loanScenario) follow() {
	cmd := s.service("follow", loansFile)
	s.check(cmd.Start())
	s.stopFollower = func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	s.t.Cleanup(s.stopFollower)
}

// erase returns the seq of the erasure.
func (s *loanScenario) erase(target ...string) string {
	s.t.Helper()
	s.lacuna(append([]string{"erase", "--reason", "asked", "--yes"}, target...)...)
	var newest uint64
	for _, seq := range gjson.Get(s.lacuna("erasures", "--json"), "..#.seq").Array() {
		newest = max(newest, seq.Uint())
	}
	return fmt.Sprint(newest)
}

func (s *loanScenario) confirmed(erasure string) bool {
	unconfirmed := gjson.Get(s.lacuna("erasures", "--json"), "..#(seq=="+erasure+").unconfirmed")
	return unconfirmed.IsArray() && len(unconfirmed.Array()) == 0
}

func (s *loanScenario) model() []byte {
	text, _ := os.ReadFile(filepath.Join(s.dir, loansFile)) // it is not there at first
	return text
}

// await polls until nothing is wrong.
func (s *loanScenario) await(wrong func() string) {
	s.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		problem := wrong()
		if problem == "" {
			return
		}
		if time.Now().After(deadline) {
			s.t.Fatal(problem)
		}
	}
}

// awaitLoans waits until the read model has just these, each as "ACCOUNT AMOUNT GUARANTOR OFFICER".
func (s *loanScenario) awaitLoans(want ...string) {
	s.t.Helper()
	slices.Sort(want)
	s.await(func() string {
		var got []string
		for _, loan := range gjson.GetBytes(s.model(), "loans").Map() {
			got = append(got, fmt.Sprintf("%s %s %s %s", loan.Get("account"), loan.Get("amount"), loan.Get("guarantor"), loan.Get("officer")))
		}
		slices.Sort(got)
		if slices.Equal(got, want) {
			return ""
		}
		return fmt.Sprintf("the read model has %q, want %q", got, want)
	})
}

// awaitForgotten waits until an erasure is confirmed. From that moment no file of the service may hold the text.
func (s *loanScenario) awaitForgotten(erasure, text string) {
	s.t.Helper()
	s.await(func() string {
		if s.confirmed(erasure) {
			return ""
		}
		return "erasure " + erasure + " is not confirmed"
	})
	paths, err := filepath.Glob(filepath.Join(s.dir, filepath.Dir(loansFile), "*"))
	s.check(err)
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if !errors.Is(err, fs.ErrNotExist) { // a draft may be renamed meanwhile
			s.check(err)
		}
		if bytes.Contains(bytes.ToLower(content), bytes.ToLower([]byte(text))) {
			s.t.Fatalf("erasure %s is confirmed, and %s holds %q: %s", erasure, path, text, content)
		}
	}
}
