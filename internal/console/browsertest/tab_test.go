//go:build outside

package browsertest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

// chromium is shared by all tests, since it is slow to start. Each tab has cookies of its own.
var chromium context.Context

func startChromium() (stop func()) {
	path, err := exec.LookPath("chromium")
	if err != nil {
		panic(err)
	}
	options := []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(path), chromedp.Headless, chromedp.DisableGPU, chromedp.NoFirstRun, chromedp.WSURLReadTimeout(patience),
		// The tests serve on loopback, and nothing may go further.
		chromedp.Flag("host-resolver-rules", "MAP localhost 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	}
	for _, flag := range []string{
		"disable-quic", "disable-background-networking", "disable-component-update", "disable-sync", "disable-dev-shm-usage", "no-proxy-server", "hide-scrollbars",
		"disable-extensions", "disable-default-apps", "disable-breakpad", "disable-smooth-scrolling",
	} {
		options = append(options, chromedp.Flag(flag, true))
	}
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	allocator, cancel := chromedp.NewExecAllocator(context.Background(), options...)
	chromium, _ = chromedp.NewContext(allocator)
	if err := chromedp.Do(chromium, chromedp.Navigate("about:blank")); err != nil {
		panic(err)
	}
	return cancel
}

// A tab saves files in the daemon's folder.
type tab struct {
	*daemon
	ctx context.Context //nolint:containedctx // chromedp knows a tab by its context
	// keyboard makes it reach everything by pressing Tab, which is slower than taking the focus.
	keyboard bool
}

func (d *daemon) openTab() *tab {
	d.t.Helper()
	ctx, cancel := chromedp.NewContext(chromium, chromedp.WithNewBrowserContext(), chromedp.WithNewWindow(true))
	d.t.Cleanup(cancel)
	check(d.t, chromedp.Do(ctx, chromedp.EmulateViewport(1280, 900)))
	_, err := chromedp.CallBrowser(ctx, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{
		Behavior: "allow", DownloadPath: d.dir, BrowserContextID: chromedp.FromContext(ctx).BrowserContextID,
	})
	check(d.t, err)
	return &tab{daemon: d, ctx: ctx}
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ask(b, chromedp.Steps(steps...))
}

func ask[T any](b *tab, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	answer, err := chromedp.Run(ctx, action)
	check(b.t, err)
	return answer
}

// load takes steps that lead to another page, and waits for it.
func (b *tab) load(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	_, err := chromedp.RunResponse(ctx, steps...)
	check(b.t, err)
}

func (b *tab) open(path string) {
	b.t.Helper()
	b.do(chromedp.Navigate("http://" + b.HTTP + "/console/" + path))
}

func (b *tab) signIn(token string) {
	b.t.Helper()
	b.open("")
	b.enter("token", token)
}

// focus gives the focus to the first element that passes a test, and can be seen.
func (b *tab) focus(test string) {
	b.t.Helper()
	passes := "(e => e != document.body && " + test + ")"
	if !b.keyboard {
		const first = `[...document.querySelectorAll("a, button, input, select, textarea, summary")].filter(e => e.checkVisibility()).find(%s)?.focus()`
		ask(b, chromedp.Evaluate[bool](fmt.Sprintf(first, passes)+", true"))
	}
	for presses := 0; !ask(b, chromedp.Evaluate[bool](passes+"(document.activeElement)")); presses++ {
		if !b.keyboard || presses == 100 {
			b.t.Fatalf("nothing can be reached for which %s, on: %s", test, b.text())
		}
		b.do(chromedp.KeyEvent(kb.Tab))
	}
}

// fill types in place of what a field holds.
func (b *tab) fill(name, text string) {
	b.t.Helper()
	b.focus(fmt.Sprintf("e.name == %q", name))
	const takesText = `(e => e.type != "checkbox" && !!e.select && (e.select(), true))(document.activeElement)`
	if !ask(b, chromedp.Evaluate[bool](takesText)) {
		b.do(chromedp.KeyEvent(text))
		return
	}
	_, err := chromedp.Call(b.ctx, input.InsertText, input.InsertTextParams{Text: text})
	check(b.t, err)
}

func (b *tab) tick(name string) {
	b.t.Helper()
	b.fill(name, " ")
}

// enter fills a field, and sends its form.
func (b *tab) enter(name, text string) {
	b.t.Helper()
	b.fill(name, text)
	b.follow()
}

func (b *tab) value(name string) string {
	b.t.Helper()
	return ask(b, chromedp.Evaluate[string](fmt.Sprintf("document.getElementsByName(%q)[0].value", name)))
}

func (b *tab) search(text string) {
	b.t.Helper()
	b.open("entries")
	b.enter("text", text)
}

func (b *tab) reach(label string) {
	b.t.Helper()
	b.focus(fmt.Sprintf("e.textContent.trim() == %q", label))
}

func (b *tab) press(label string) {
	b.t.Helper()
	b.reach(label)
	b.follow()
}

// follow presses what has the focus, and waits for the page that it leads to.
func (b *tab) follow() {
	b.t.Helper()
	b.load(chromedp.KeyEvent(kb.Enter))
}

// unfold presses what stays on the page.
func (b *tab) unfold(label string) {
	b.t.Helper()
	b.reach(label)
	b.do(chromedp.KeyEvent(kb.Enter))
}

// confirm fills a plan's form in, and presses its button.
func (b *tab) confirm(reason, button string) {
	b.t.Helper()
	b.fill("reason", reason)
	b.tick("understood")
	b.press(button)
}

// await waits for a page that says a phrase, where no single load leads to it.
func (b *tab) await(phrase string) {
	b.t.Helper()
	var text string
	defer func() {
		if !strings.Contains(text, phrase) {
			b.t.Logf("the page says:\n%s", text)
		}
	}()
	eventually(b.t, "the page says "+phrase, func() bool {
		ctx, cancel := context.WithTimeout(b.ctx, patience)
		defer cancel()
		text, _ = chromedp.Run(ctx, chromedp.Evaluate[string]("document.readyState == 'complete' ? document.body.innerText : ''"))
		return strings.Contains(text, phrase)
	})
}

// backTo goes back a page. One that comes from memory sends no load event.
func (b *tab) backTo(phrase string) {
	b.t.Helper()
	before := ask(b, chromedp.Location())
	ask(b, chromedp.Evaluate[int]("setTimeout(() => history.back())"))
	eventually(b.t, "the browser has gone back", func() bool {
		now, err := chromedp.Run(b.ctx, chromedp.Location())
		return err == nil && now != before
	})
	b.await(phrase)
}

// save presses a link or a button, and waits for the file whose name matches a pattern.
func (b *tab) save(label, pattern string) (name string) {
	b.t.Helper()
	b.focus(fmt.Sprintf("e.textContent.trim().startsWith(%q)", label))
	b.do(chromedp.KeyEvent(kb.Enter))
	eventually(b.t, pattern+" is saved", func() bool {
		files, _ := filepath.Glob(filepath.Join(b.dir, pattern))
		if len(files) == 0 {
			return false
		}
		name = filepath.Base(files[0])
		info, err := os.Stat(files[0])
		return err == nil && info.Size() > 0
	})
	return name
}

func (b *tab) text() string {
	b.t.Helper()
	return ask(b, chromedp.Evaluate[string]("document.body.innerText"))
}

// part returns the text of an element, with its white space as single spaces.
func (b *tab) part(selector string) string {
	b.t.Helper()
	return strings.Join(strings.Fields(ask(b, chromedp.Evaluate[string](fmt.Sprintf("document.querySelector(%q)?.innerText ?? ''", selector)))), " ")
}

func (b *tab) count(selector string) int {
	b.t.Helper()
	return ask(b, chromedp.Evaluate[int](fmt.Sprintf("document.querySelectorAll(%q).length", selector)))
}

var jargon = regexp.MustCompile(`(?i)\b(seqs?|blobs?|daemons?)\b`)

func (b *tab) says(phrases ...string) {
	b.t.Helper()
	b.saysIn("body", phrases...)
}

func (b *tab) saysIn(selector string, phrases ...string) {
	b.t.Helper()
	text := b.part(selector)
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			b.t.Fatalf("%s does not say %q:\n%s", selector, phrase, b.text())
		}
	}
	if word := jargon.FindString(text); word != "" {
		b.t.Fatalf("the page says %q:\n%s", word, text)
	}
}

func (b *tab) lacks(phrases ...string) {
	b.t.Helper()
	page := ask(b, chromedp.Evaluate[string]("location.href + document.documentElement.outerHTML"))
	for _, phrase := range phrases {
		if strings.Contains(page, phrase) {
			b.t.Fatalf("the page holds %q:\n%s", phrase, page)
		}
	}
}
