//go:build outside

package browsertest

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

const patience = 2 * time.Minute

// programs is the folder of lacuna and clocked.
var programs string

func TestMain(m *testing.M) {
	var err error
	programs, err = os.MkdirTemp("", "lacuna-browsertest")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(programs)
	build := exec.Command("go", "build", "-C", "../../..", "-ldflags", "-s -w", "-o", programs, "./cmd/lacuna", "./internal/console/testdata/clocked")
	if out, err := build.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("build: %v\n%s", err, out))
	}
	defer startChromium()()
	m.Run()
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A daemon serves ./lacuna-data in a folder of its own, and is deep-verified at the end unless it was damaged.
type daemon struct {
	t    *testing.T
	dir  string
	Key  string `json:"key"`
	HTTP string `json:"http_addr"`
	Size int    `json:"size"`

	stop    func()
	damaged bool
	// wait moves the clock of a daemon that has one.
	wait func(time.Duration)
}

func newDaemon(t *testing.T, settings []string) *daemon {
	d := &daemon{t: t, dir: t.TempDir()}
	d.file("lacuna.yaml", strings.Join(settings, "\n"))
	t.Cleanup(func() {
		d.stop()
		if !d.damaged {
			d.run("verify", "--deep", "lacuna-data")
		}
	})
	return d
}

// startDaemon takes the lines of a configuration file.
func startDaemon(t *testing.T, settings ...string) *daemon {
	d := newDaemon(t, settings)
	d.serve()
	return d
}

func (d *daemon) serve(more ...string) {
	serve := d.command("serve", "--config", "lacuna.yaml", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0")
	check(d.t, serve.Start())
	d.stop = func() {
		_ = serve.Process.Signal(os.Interrupt)
		_ = serve.Wait()
	}
	d.refresh(more...)
}

// startClocked starts a daemon at 09:00 on 2 March 2026, where its clock stands until the test waits.
func startClocked(t *testing.T) *daemon {
	d := newDaemon(t, nil)
	serve := exec.Command(filepath.Join(programs, "clocked"))
	serve.Dir = d.dir
	orders, err := serve.StdinPipe()
	check(t, err)
	output, err := serve.StdoutPipe()
	check(t, err)
	check(t, serve.Start())
	d.stop = func() {
		_ = orders.Close()
		_ = serve.Wait()
	}
	answers := bufio.NewReader(output)
	d.wait = func(by time.Duration) {
		fmt.Fprintln(orders, by)
		_, err := answers.ReadString('\n')
		check(t, err)
	}
	d.refresh()
	return d
}

// refresh waits for the daemon's status.
func (d *daemon) refresh(more ...string) {
	eventually(d.t, "the daemon serves", func() bool {
		status, err := d.command(append([]string{"status", "--json"}, more...)...).Output()
		return err == nil && json.Unmarshal(status, d) == nil
	})
}

// alter stops the daemon, and changes the entry that holds a text.
func (d *daemon) alter(text string) {
	d.stop()
	d.damaged = true
	path := filepath.Join(d.dir, "lacuna-data", "tenants", "default", "chain.db")
	chain, err := os.ReadFile(path)
	check(d.t, err)
	if !bytes.Contains(chain, []byte(text)) {
		d.t.Fatalf("no entry holds %q", text)
	}
	check(d.t, os.WriteFile(path, bytes.ReplaceAll(chain, []byte(text), []byte(strings.ToUpper(text))), 0o600))
}

func (d *daemon) command(args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(programs, "lacuna"), args...)
	cmd.Dir = d.dir
	return cmd
}

func (d *daemon) run(args ...string) string {
	d.t.Helper()
	cmd, stderr := d.command(args...), new(bytes.Buffer)
	cmd.Stderr = stderr
	out, err := cmd.Output()
	if err != nil {
		d.t.Fatalf("lacuna %s: %v\n%s%s", strings.Join(args, " "), err, out, stderr)
	}
	return strings.TrimSpace(string(out))
}

func (d *daemon) file(name, content string) string {
	d.t.Helper()
	check(d.t, os.WriteFile(filepath.Join(d.dir, name), []byte(content), 0o600))
	return name
}

func (d *daemon) read(name string) string {
	d.t.Helper()
	content, err := os.ReadFile(filepath.Join(d.dir, name))
	check(d.t, err)
	return string(content)
}

func (d *daemon) append(stream, subject, view string, more ...string) {
	d.t.Helper()
	d.fact("loan.approved", stream, subject, append([]string{"--actor", "private clerk", "--view", d.file("view", view)}, more...)...)
}

func (d *daemon) fact(factType, stream, subject string, more ...string) {
	d.t.Helper()
	payload := d.file("payload", `{"note":"private payload","guarantor":"Cy Dunn"}`)
	d.run(append([]string{"append", payload, "--stream", stream, "--type", factType, "--subject", subject}, more...)...)
}

// patient imports facts about one person: of three types in turn, and dated a week apart from 1990 on, but not in that order.
func (d *daemon) patient(name string, facts int) {
	var rows bytes.Buffer
	for n := range facts {
		date := time.Date(1990, 1, 1, 0, 0, 0, 0, time.UTC).AddDate(0, 0, 7*(n*7%facts))
		row := map[string]string{"who": name, "kind": []string{"Encounter", "Procedure", "Condition"}[n%3], "on": date.Format(time.RFC3339)}
		check(d.t, json.NewEncoder(&rows).Encode(row))
	}
	d.run("import", d.file("rows.jsonl", rows.String()), "--stream", "records", "--type-from", "kind", "--subject-from", "who", "--time-from", "on")
}

func (d *daemon) token(role string) string { return d.namedToken(role, role) }

func (d *daemon) namedToken(name, role string) string {
	d.t.Helper()
	var made struct{ Token string }
	check(d.t, json.Unmarshal([]byte(d.run("token", "create", "--name", name, "--role", role, "--json")), &made))
	return made.Token
}

func (d *daemon) adminToken() string { return strings.TrimSpace(d.read("lacuna-data/admin.token")) }

// officer returns a tab that is signed in with the compliance role. Its token is an entry.
func (d *daemon) officer() *tab {
	b := d.openTab()
	b.signIn(d.token("compliance"))
	return b
}
