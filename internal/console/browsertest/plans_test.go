//go:build outside

package browsertest

import (
	"regexp"
	"testing"

	"github.com/chromedp/chromedp"
)

func (b *tab) plan(name string) {
	b.t.Helper()
	b.search(name)
	b.press("Plan an erasure…")
}

func TestAPlanSaysWhoseFactsGo(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	d.patient("Ada Byron", 30)
	d.fact("call.made", "calls", "Ada Byron", "--subject", "Bob Ross")
	b := d.officer()
	b.plan("Ada Byron")
	b.saysIn("#others", "1 fact would go whole", "#31 call.made calls Ada Byron, Bob Ross")
	b.press("Erase them too")
	b.saysIn("#by-person", "Ada Byron 31 Bob Ross 1")
	b.saysIn("#by-type", "Encounter 10", "call.made 1")
	b.unfold("The 31 entries, one by one")
	b.saysIn(".rows tbody tr", "Encounter records Ada Byron")
	b.press("Leave them")
	b.saysIn("#by-person", "Ada Byron 30")
	b.confirm("case 7", "Erase 30 facts")
	b.says("Not everything was removed", "left by choice, as also or only about someone else")
}

func TestAPlanLeadsToItsHoldAndItsRule(t *testing.T) {
	t.Parallel()
	d := startClocked(t)
	d.fact("invoice.sent", "account/1", "Ada Byron")
	d.fact("call.made", "account/1", "Ada Byron")
	d.run("hold", "place", "--subject", "Ada Byron", "--reason", "court case 31-1207")
	d.run("retention", "set", "tax", "--type", "invoice.sent", "--keep-for", "365d", "--reason", "the tax code")
	b := d.officer()
	b.plan("Ada Byron")
	b.press("Retention rule #4")
	b.says("In force", "the tax code", "Keeps 1 fact now", "Kept until 2 Mar 2027")
	b.lacks("<pre")
	b.backTo("cannot go ahead")
	b.press("Hold #3")
	b.says("In force", "court case 31-1207", "Covers 2 facts now", "Kept until Somebody releases the hold")
	b.enter("release_reason", "the case is closed")
	b.says("Released", "court case 31-1207", "the case is closed")
	b.press("Holds")
	b.press("Released")
	b.says("Ada Byron", "court case 31-1207", "the case is closed")
	b.open("entries/6")
	b.says("Hold 3 was released", "the case is closed")
	b.lacks("<pre")
	b.open("entries/1")
	b.says("Kept until 2 Mar 2027")
}

func TestTheReasonStaysAndBackLeadsToPages(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	d.fact("loan.approved", "loan/1", "Ada Byron")
	d.fact("score.made", "score/1", "Ada Byron", "--derived-from", "1")
	b := d.officer()
	b.open("entries/1")
	b.press("Plan an erasure…")
	b.fill("reason", "case 7")
	b.fill("policy", "ada@example.org")
	b.press("Include them in the plan")
	if typed := b.value("reason") + " " + b.value("policy"); typed != "case 7 ada@example.org" {
		t.Fatalf("the form now has %q", typed)
	}
	b.tick("understood")
	b.press("Erase 2 facts")
	b.says("e-mail address")
	b.fill("policy", "gdpr-17")
	b.tick("understood")
	b.press("Erase 2 facts")
	b.says("Certificate of erasure", "case 7")
	b.backTo("This plan was carried out")
	b.backTo("This plan was carried out")
	b.backTo("No longer kept")
	b.press("See erasure #4")
	b.says("Certificate of erasure")
}

func TestWhoeverLosesARaceIsToldWhoWon(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	d.fact("loan.approved", "loan/1", "Ada Byron")
	d.fact("loan.approved", "loan/2", "Bob Ross")
	b := d.officer()
	b.plan("Ada Byron")
	d.run("erase", "--subject", "Ada Byron", "--reason", "case 6", "--yes")
	b.confirm("case 7", "Erase 1 fact")
	b.says("Nothing was erased", "Facts of this plan were erased on", "by first-admin")
	b.press("See erasure #4")
	b.says("case 6")

	b.plan("Bob Ross")
	d.run("hold", "place", "--subject", "Bob Ross", "--reason", "court case 8")
	b.confirm("case 9", "Erase 1 fact")
	b.says("Nothing was erased", "A hold has been placed")
	b.press("See hold #6")
	b.says("court case 8")
}

var pdfPage = regexp.MustCompile(`/Type\s*/Page\b`)

func TestAPrintedCertificate(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	d.fact("call.made", "calls", "Ada Byron", "--subject", "Bob Ross")
	d.fact("loan.approved", "loan/2", "Bob Ross")
	d.fact("loan.granted", "loan/3", "Bob Ross", "--personal", "Ada Byron=/guarantor")
	d.run("consumer", "create", "billing")
	d.run("erase", "--subject", "Ada Byron", "--others", "take", "--reason", "a private reason", "--policy", "gdpr-17", "--yes")
	b := d.officer()
	b.open("erasures/5")
	b.fill("case", "2031-044")
	b.emulate("print", "light")
	b.says("Case number", "also named other people", "None of them is the name of the person whom this erasure is about")
	if printed := b.part("body"); regexp.MustCompile(`private reason|Not removed|Download|rotation|NOT|payload|\d\dT\d\d`).MatchString(printed) {
		t.Errorf("the print has %s", printed)
	}
	if room := ask(b, chromedp.Evaluate[int](`document.getElementsByName("case")[0].offsetWidth`)); room < 300 || b.value("case") != "2031-044" {
		t.Errorf("the case number has %d pixels", room)
	}
	b.printsOnOnePage()
	b.picture("certificate-print")
}

func TestACertificateWithMuchToSayPrintsOnOnePage(t *testing.T) {
	t.Parallel()
	d := startDaemon(t, "tenants: {default: {require_approval: true}}")
	d.patient("Ada Byron", 300)
	d.fact("call.made", "calls", "Ada Byron", "--subject", "Bob Ross")
	d.fact("loan.granted", "loan/3", "Bob Ross", "--personal", "Ada Byron=/guarantor")
	d.run("retention", "set", "records", "--type", "Procedure", "--keep-for", "365d")
	d.run("consumer", "create", "billing")
	second := d.file("token", d.namedToken("omar", "compliance"))
	d.run("erase", "--subject", "Ada Byron", "--others", "leave", "--skip-held", "--reason", "case 7", "--policy", "gdpr-17", "--yes")
	d.run("approve", "306", "--token-file", second, "--yes")
	b := d.officer()
	b.open("erasures/307")
	b.says("Not everything was removed", "Approved by", "Removed in part", "left by choice", "Other services")
	b.printsOnOnePage()
	b.emulate("print", "light")
	b.picture("certificate-long-print")
}

func (b *tab) printsOnOnePage() {
	b.t.Helper()
	for _, paper := range []chromedp.PaperSize{chromedp.PaperA4, chromedp.PaperLetter} {
		if pages := len(pdfPage.FindAll(ask(b, chromedp.PrintToPDF(chromedp.PDFPaper(paper))), -1)); pages != 1 {
			b.t.Errorf("the certificate takes %d pages of %v", pages, paper)
		}
	}
}

func TestADoubtfulHoldIsAskedAbout(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	d.fact("loan.approved", "loan/1", "Ada Byron")
	b := d.officer()
	hold := func(on, text string) {
		b.open("holds")
		b.fill("kind", on)
		b.fill("text", text)
		b.fill("reason", "court case 31")
		b.press("Place hold")
	}
	hold("A person", "Ada Byorn")
	b.says("Is this what you meant to hold?", "No retained fact is about that name")
	b.saysIn("form .list", "Ada Byron")
	hold("A stream", "Ada Byron")
	b.says("Is this what you meant to hold?", "No stream has that name")
	d.refresh()
	if d.Size != 3 {
		t.Fatalf("the questions left the ledger with %d entries", d.Size)
	}
	b.press("Hold this person")
	b.says("Hold 3 is in place. It covers 1 fact", "Everything about Ada Byron", "court case 31")
	hold("A person", "Not Yet Known")
	b.press("Hold it as typed")
	b.saysIn(".banner.warn", "It covers 0 facts")
	hold("A stream", "loan/1")
	b.saysIn(".banner.good", "It covers 1 fact")
}
