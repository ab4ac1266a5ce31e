//go:build outside

package browsertest

import (
	"bufio"
	"flag"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
)

var pictures = flag.String("pictures", "", "save pictures of the pages in this `folder`")

func (b *tab) emulate(media, scheme string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Media: media, Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	check(b.t, err)
}

func (b *tab) picture(name string) {
	b.t.Helper()
	if *pictures != "" {
		check(b.t, os.WriteFile(filepath.Join(*pictures, name+".png"), ask(b, chromedp.FullScreenshot(100)), 0o600))
	}
}

// look checks the page at a desk's width and at a phone's.
func (b *tab) look(name string) {
	b.t.Helper()
	const squeezed = `[...document.querySelectorAll("td.wide")].filter(e => e.checkVisibility() && e.offsetWidth < 200).length`
	if cells := ask(b, chromedp.Evaluate[int](squeezed)); cells > 0 {
		b.t.Errorf("on the page %s, %d rows have too little room for what they are", name, cells)
	}
	if *pictures != "" {
		b.picture(name + "-light")
		b.emulate("", "dark")
		b.picture(name + "-dark")
		b.emulate("", "light")
	}
	b.do(chromedp.EmulateViewport(360, 700))
	const overflowing = `[...document.querySelectorAll("body *:not(.frame *)")].
		filter(e => e.checkVisibility() && e.getBoundingClientRect().right > innerWidth).map(e => e.outerHTML.slice(0, 80))`
	if elements := ask(b, chromedp.Evaluate[[]string](overflowing)); len(elements) > 0 {
		b.t.Errorf("on the page %s, these reach past the window: %q", name, elements)
	}
	b.picture(name + "-phone")
	b.do(chromedp.EmulateViewport(1280, 900))
}

func TestEveryPageFitsAPhone(t *testing.T) {
	t.Parallel()
	d := startDaemon(t, "tenants: {default: {require_approval: true}}")
	long := strings.Repeat("W", 200)
	name := strings.Repeat("M", 200)
	d.append(long, name, wideView+"<script>1</script>", "--label", "k="+long)
	d.fact(long, "other", name, "--derived-from", "1", "--supersedes", "1", "--subject", "Bob Ross", "--valid-from", "2020-01-01")
	d.fact("loan.granted", "other", "Bob Ross", "--personal", "Cy Dunn=/guarantor")
	d.run("hold", "place", "--stream", long, "--reason", long)
	d.run("retention", "set", long, "--type", long, "--keep-for", "1d")
	d.run("consumer", "create", long[:64], "--type", "loan.granted")
	second := d.file("token", d.namedToken(long, "compliance"))
	d.run("erase", "--subject", "Cy Dunn", "--reason", long, "--policy", long, "--yes")
	d.run("approve", "8", "--token-file", second, "--yes")
	d.run("erase", "--subject", name, "--skip-held", "--others", "leave", "--reason", "case 7", "--yes", "--token-file", second)

	b := d.openTab()
	b.open("")
	b.look("sign-in")
	b.signIn(d.adminToken())
	for _, path := range []string{
		"", "entries", "entries/1", "entries/1/full", "entries/1/stream", "entries/1/derived", "entries/1/readers", "entries/3", "entries/9", "entries/99",
		"erase", "erasures", "erasures/9", "approvals", "approvals/8", "approvals/11", "holds", "holds/4", "holds/released",
		"retention", "retention/5", "retention/5/remove", "verification", "system",
	} {
		b.open(path)
		b.look("at-" + strings.ReplaceAll(path, "/", "-"))
	}
	b.search("MMM")
	b.look("found")
	b.press(name)
	b.look("person")
	person := ask(b, chromedp.Location())
	for page, button := range map[string]string{"copy": "Download a copy…", "hold": "Place a hold…", "plan": "Plan an erasure…"} {
		b.do(chromedp.Navigate(person))
		b.press(button)
		b.look(page)
	}
}

func TestAPhonesHeaderIsOneRowWithAMenu(t *testing.T) {
	t.Parallel()
	d := startDaemon(t, "tenants: {default: {require_approval: true}}")
	b := d.officer()
	// The tops of all that the header shows, and whether any of it reaches past the window.
	const rows = `[...document.querySelectorAll(".top a, .top button")].filter(e => e.checkVisibility()).
		map(e => e.getBoundingClientRect()).filter(r => r.top < 0 || r.bottom > 61 || r.right > innerWidth).length`
	for _, width := range []int64{1280, 1100, 800, 320} {
		b.do(chromedp.EmulateViewport(width, 700))
		if outside := ask(b, chromedp.Evaluate[int](rows)); outside > 0 {
			t.Errorf("at %d pixels, %d parts of the header are outside its row", width, outside)
		}
	}
	b.unfold("Menu")
	b.picture("menu-phone")
	b.press("Holds")
	b.says("No hold is in force")
	b.unfold("Menu")
	b.press("Sign out")
	b.says("Sign in")
}

func TestTheTourStopsForALookAtTheConsole(t *testing.T) {
	t.Parallel()
	d := &daemon{t: t, dir: t.TempDir()}
	tour := d.command("demo", "--console")
	keys, err := tour.StdinPipe()
	check(t, err)
	output, err := tour.StdoutPipe()
	check(t, err)
	check(t, tour.Start())
	defer keys.Close()
	lines := bufio.NewReader(output)
	var link string
	for !strings.HasPrefix(link, "http://") {
		link, err = lines.ReadString('\n')
		check(t, err)
	}
	d.HTTP, _, _ = strings.Cut(strings.TrimPrefix(link, "http://"), "/")

	b := d.openTab()
	b.do(chromedp.EmulateViewport(1200, 800), chromedp.Navigate(strings.TrimSpace(link)))
	b.press("Continue")
	b.open("entries/3")
	b.saysIn("pre", `"guarantor": erased`)
	b.open("entries/2")
	b.says("loan.approved", "officer-4")
	if text := b.viewText(); !strings.Contains(text, "Ada Byron asks for 12,000") {
		t.Errorf("the view reads %q", text)
	}
	if *pictures != "" {
		check(t, os.WriteFile(filepath.Join(*pictures, "console.png"), ask(b, chromedp.CaptureScreenshot()), 0o600))
	}

	_, err = io.WriteString(keys, "\n")
	check(t, err)
	rest, _ := io.ReadAll(lines)
	if err := tour.Wait(); err != nil || !strings.Contains(string(rest), "That is Lacuna") {
		t.Errorf("the tour ends with %v:\n%s", err, rest)
	}
}
