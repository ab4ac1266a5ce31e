//go:build outside

package browsertest

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

const patience = time.Minute

var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "lacuna-browsertest")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "lacuna")
	if out, err := exec.Command("go", "build", "-C", "../../..", "-o", binary, "./cmd/lacuna").CombinedOutput(); err != nil {
		panic(fmt.Sprintf("build: %v\n%s", err, out))
	}
	m.Run()
}

// A daemon serves ./lacuna-data in a folder of its own, and is deep-verified at the end.
type daemon struct {
	t    *testing.T
	dir  string
	Key  string `json:"key"`
	HTTP string `json:"http_addr"`
}

func startDaemon(t *testing.T) *daemon {
	d := &daemon{t: t, dir: t.TempDir()}
	serve := d.command("serve", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0")
	if err := serve.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = serve.Process.Signal(os.Interrupt)
		_ = serve.Wait()
		d.run("verify", "--deep", "lacuna-data")
	})
	eventually(t, "the daemon serves", func() bool {
		status, err := d.command("status", "--json").Output()
		return err == nil && json.Unmarshal(status, d) == nil
	})
	return d
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (d *daemon) command(args ...string) *exec.Cmd {
	cmd := exec.Command(binary, args...)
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
	if err := os.WriteFile(filepath.Join(d.dir, name), []byte(content), 0o600); err != nil {
		d.t.Fatal(err)
	}
	return name
}

func (d *daemon) append(stream, subject, view string, more ...string) {
	d.t.Helper()
	d.run(append([]string{
		"append", d.file("payload", `{"note":"private payload"}`), "--stream", stream, "--type", "loan.approved",
		"--subject", subject, "--actor", "private clerk", "--view", d.file("view", view),
	}, more...)...)
}

func (d *daemon) token(role string) string {
	d.t.Helper()
	var made struct{ Token string }
	if err := json.Unmarshal([]byte(d.run("token", "create", "--name", role, "--role", role, "--json")), &made); err != nil {
		d.t.Fatal(err)
	}
	return made.Token
}

// A tab is a Chromium of its own, which saves files in the daemon's folder.
type tab struct {
	*daemon
	ctx context.Context //nolint:containedctx // chromedp knows a tab by its context
}

func (d *daemon) openTab() *tab {
	d.t.Helper()
	path, err := exec.LookPath("chromium")
	if err != nil {
		d.t.Fatal(err)
	}
	options := []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(path), chromedp.Headless, chromedp.DisableGPU, chromedp.NoFirstRun, chromedp.WindowSize(1280, 900),
	}
	for _, flag := range []string{"disable-quic", "disable-background-networking", "disable-component-update", "disable-sync", "disable-dev-shm-usage"} {
		options = append(options, chromedp.Flag(flag, true))
	}
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	d.t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	d.t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	d.t.Cleanup(cancel)
	b := &tab{d, ctx}
	b.do(chromedp.Navigate("about:blank"))
	_, err = chromedp.CallBrowser(ctx, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: d.dir})
	if err != nil {
		d.t.Fatal(err)
	}
	return b
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

func ask[T any](b *tab, action chromedp.Action[T]) T {
	b.t.Helper()
	answer, err := chromedp.Run(b.ctx, action)
	if err != nil {
		b.t.Fatal(err)
	}
	return answer
}

// load takes steps that lead to another page, and waits for it.
func (b *tab) load(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if _, err := chromedp.RunResponse(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

func (b *tab) open(path string) {
	b.t.Helper()
	b.do(chromedp.Navigate("http://" + b.HTTP + "/console/" + path))
}

func (b *tab) signIn(token string) {
	b.t.Helper()
	b.open("")
	b.fill("token", token)
	b.load(chromedp.KeyEvent(kb.Enter))
}

// tabTo presses Tab until an element has the focus, so every test also shows that the keyboard is enough.
func (b *tab) tabTo(test string) {
	b.t.Helper()
	for range 100 {
		if ask(b, chromedp.Evaluate[bool]("(e => e != document.body && "+test+")(document.activeElement)")) {
			return
		}
		b.do(chromedp.KeyEvent(kb.Tab))
	}
	b.t.Fatalf("Tab never reaches %s on: %s", test, b.text())
}

func (b *tab) fill(name, text string) {
	b.t.Helper()
	b.tabTo(fmt.Sprintf("e.name == %q", name))
	b.do(chromedp.KeyEvent(text))
}

func (b *tab) reach(label string) {
	b.t.Helper()
	b.tabTo(fmt.Sprintf("e.innerText.trim() == %q", label))
}

func (b *tab) press(label string) {
	b.t.Helper()
	b.reach(label)
	b.load(chromedp.KeyEvent(kb.Enter))
}

// backTo goes back a page. One that comes from memory sends no load event, so it waits for a phrase.
func (b *tab) backTo(phrase string) {
	b.t.Helper()
	ask(b, chromedp.Evaluate[int]("setTimeout(() => history.back())"))
	eventually(b.t, "the page before says "+phrase, func() bool {
		text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.readyState == 'complete' ? document.body.innerText : ''"))
		return err == nil && strings.Contains(text, phrase)
	})
}

// save presses a link, and waits for its file.
func (b *tab) save(label, name string) string {
	b.t.Helper()
	b.reach(label)
	b.do(chromedp.KeyEvent(kb.Enter))
	eventually(b.t, name+" is saved", func() bool {
		info, err := os.Stat(filepath.Join(b.dir, name))
		return err == nil && info.Size() > 0
	})
	return name
}

func (b *tab) text() string {
	b.t.Helper()
	return ask(b, chromedp.Evaluate[string]("document.body.innerText"))
}

func (b *tab) says(phrases ...string) {
	b.t.Helper()
	text := b.text()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			b.t.Fatalf("the page does not say %q:\n%s", phrase, text)
		}
	}
}

func (b *tab) lacks(phrase string) {
	b.t.Helper()
	if page := ask(b, chromedp.Evaluate[string]("location.href + document.documentElement.outerHTML")); strings.Contains(page, phrase) {
		b.t.Fatalf("the page holds %q:\n%s", phrase, page)
	}
}
