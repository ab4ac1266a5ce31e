//go:build outside

package browsertest

import (
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

var pdfPage = regexp.MustCompile(`/Type\s*/Page\b`)

func TestErasureRequest(t *testing.T) {
	d := startDaemon(t)
	d.append("loan/1", "private ada", "<h1>private view</h1>")
	d.append("score/1", "private bob", "<h1>private view</h1>", "--derived-from", "1")
	d.append("loan/2", "private bob", "<h1>private view</h1>")
	link := d.run("console", "--token-file", d.file("token", d.token("compliance")))

	b := d.openTab()
	b.do(chromedp.Navigate(link))
	b.press("Continue")
	if cookie := ask(b, chromedp.Evaluate[string]("document.cookie")); cookie != "" {
		t.Errorf("a script can read %q", cookie)
	}
	b.press("Search")
	b.fill("text", "private ada")
	b.load(chromedp.KeyEvent(kb.Enter))
	b.press("#1")
	b.says("private payload", "What the person saw")
	b.backTo("Facts about private ada")
	b.press("Plan an erasure…")
	b.says("The content of 1 fact", "1 fact was derived")
	b.press("Include them in the plan")
	b.fill("reason", "case 2026-114")
	b.fill("policy", "gdpr-17")
	b.fill("understood", " ")

	d.append("loan/3", "private ada", "<h1>private view</h1>")
	b.press("Erase 2 facts")
	b.says("Nothing was erased")
	b.fill("understood", " ")
	b.press("Erase 3 facts")
	b.says("Certificate of erasure", "The content of 3 facts", "gdpr-17", "case 2026-114")
	b.lacks("private")

	for _, paper := range []chromedp.PaperSize{chromedp.PaperA4, chromedp.PaperLetter} {
		if pages := len(pdfPage.FindAll(ask(b, chromedp.PrintToPDF(chromedp.PDFPaper(paper))), -1)); pages != 1 {
			t.Errorf("the certificate takes %d pages of %v", pages, paper)
		}
	}
	d.run("check", b.save("Download certificate file", "certificate-6.json"), "--key", d.Key)
	b.open("entries/1")
	b.says("This fact was erased")
	b.lacks("private")
	if !strings.Contains(d.run("cat", "3"), "private payload") {
		t.Error("a fact outside the plan has gone")
	}
	b.press("Sign out")
	b.do(chromedp.Navigate(link))
	b.says("has been used")
}

func TestBackShowsNothingThatWasErased(t *testing.T) {
	d := startDaemon(t)
	d.append("loan/1", "private ada", "<h1>private view</h1>")
	b := d.openTab()
	b.signIn(d.token("reader"))
	b.open("entries/1")
	b.says("private payload")
	b.press("Overview")
	d.run("erase", "--fact", "1", "--reason", "case 7", "--yes")
	b.backTo("This fact was erased")
	b.lacks("private")
}

func TestAudit(t *testing.T) {
	d := startDaemon(t)
	d.append("loan/1", "private ada", "<h1>private view</h1>")
	d.append("loan/2", "private bob", "<h1>private view</h1>")
	d.run("erase", "--subject", "private bob", "--reason", "private request", "--yes")

	b := d.openTab()
	b.signIn(d.token("auditor"))
	b.save("Download checkpoint", "checkpoint-6.txt")
	b.press("Verify now")
	eventually(t, "the verification ends", func() bool { return strings.Contains(b.text(), "Everything is intact") })
	key := ask(b, chromedp.Text(chromedp.ID("key")))
	for _, step := range [][2]string{{"Search", "Latest entries"}, {"loan/1", "Timeline"}, {"#1", "Auditors do not see content"}} {
		b.press(step[0])
		b.says(step[1])
		b.lacks("private")
	}
	d.run("check", b.save("Download proof", "proof-1.json"), "--key", key)
	for _, step := range [][2]string{{"Erasures", "Complete"}, {"#3", "Certificate of erasure"}} {
		b.press(step[0])
		b.says(step[1])
		b.lacks("private")
	}
	d.run("check", b.save("Download certificate file", "certificate-3.json"), "--key", key)

	d.run("token", "revoke", "auditor")
	b.press("Overview")
	b.says("Your session has ended")
}

func TestPagesFitANarrowWindow(t *testing.T) {
	d := startDaemon(t)
	long := strings.Repeat("W", 200)
	d.append(long, long, "<h1>view</h1>", "--label", "k="+long)
	d.append("other", "bob", "<h1>view</h1>", "--derived-from", "1")
	d.run("erase", "--fact", "2", "--reason", long, "--policy", long, "--yes")
	d.run("hold", "place", "--stream", long, "--reason", long)
	d.run("retention", "set", long, "--type", long, "--erase-after", "1d")
	b := d.openTab()
	b.signIn(d.token("admin"))
	b.do(chromedp.EmulateViewport(360, 700))
	for _, path := range []string{"", "entries", "entries/1", "entries/1/stream", "entries/3", "erase", "erasures", "erasures/3", "holds", "retention", "verification"} {
		b.open(path)
		const overflowing = `[...document.querySelectorAll("body *")].filter(e => e.getBoundingClientRect().right > innerWidth).length`
		if n := ask(b, chromedp.Evaluate[int](overflowing)); n > 0 {
			t.Errorf("%d elements of %q reach past the window", n, path)
		}
	}
}
