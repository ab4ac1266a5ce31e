//go:build outside

package browsertest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
)

func TestErasureRequest(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	d.append("loan/1", "private ada", "<h1>private view</h1>")
	d.append("score/1", "private bob", "<h1>private view</h1>", "--derived-from", "1")
	d.append("loan/2", "private bob", "<h1>private view</h1>")
	link := d.run("console", "--token-file", d.file("token", d.token("compliance")))

	b := d.openTab()
	b.keyboard = true
	b.do(chromedp.Navigate(link))
	b.press("Continue")
	if cookie := ask(b, chromedp.Evaluate[string]("document.cookie")); cookie != "" {
		t.Errorf("a script can read %q", cookie)
	}
	b.press("Search")
	b.enter("text", "private ada")
	b.press("#1")
	b.says("private payload", "What the person saw")
	b.backTo("1 fact in all")
	b.press("Plan an erasure…")
	b.says("The content of 1 fact", "1 fact was derived")
	b.press("Include them in the plan")
	b.press("Erase them too")
	b.fill("reason", "case 2026-114")
	b.fill("policy", "gdpr-17")
	b.tick("understood")

	d.append("loan/3", "private ada", "<h1>private view</h1>")
	b.press("Erase 2 facts")
	b.says("Nothing was erased")
	b.tick("understood")
	b.press("Erase 3 facts")
	b.says("Certificate of erasure", "The content of 3 facts", "gdpr-17", "case 2026-114")
	b.lacks("private")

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
	t.Parallel()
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
	t.Parallel()
	d := startDaemon(t)
	d.append("loan/1", "private ada", "<h1>private view</h1>")
	d.append("loan/2", "private bob", "<h1>private view</h1>")
	d.run("erase", "--subject", "private bob", "--reason", "private request", "--yes")

	b := d.openTab()
	b.keyboard = true
	b.signIn(d.token("auditor"))
	b.save("Download checkpoint", "checkpoint-6.txt")
	b.press("Verify now")
	b.await("Everything is intact")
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

func TestASecondOfficerApprovesAndTheRestIsErasedLater(t *testing.T) {
	t.Parallel()
	d := startDaemon(t, "tenants: {default: {require_approval: true}}")
	d.fact("loan.approved", "loan/1", "Ada Byron")
	d.fact("loan.granted", "loan/2", "Bob Ross", "--personal", "Ada Byron=/guarantor")
	d.run("hold", "place", "--fact", "1", "--reason", "court case 31")
	d.run("consumer", "create", "billing")
	maria, omar := d.openTab(), d.openTab()
	maria.signIn(d.namedToken("maria", "compliance"))
	omar.signIn(d.namedToken("omar", "compliance"))
	approve := func() {
		omar.open("approvals")
		omar.focus(`e.matches("td.no a")`)
		omar.follow()
		omar.tick("understood")
		omar.press("Approve")
	}

	maria.search("Ada Byron")
	maria.press("Plan an erasure…")
	maria.press("Plan it without what must be kept")
	maria.confirm("case 44", "Ask to erase 1 fact")
	maria.says("Nothing was erased yet", "somebody else must approve it")
	approve()
	omar.says("Approved by omar", "still owed", "billing has yet to confirm")
	certificate := ask(omar, chromedp.Location())
	omar.open("entries/2")
	omar.saysIn("pre", `"note": "private payload", "guarantor": erased`)

	maria.open("holds/3")
	maria.enter("release_reason", "case closed")
	approve()
	omar.says("Hold 3 is released")
	maria.do(chromedp.Navigate(certificate))
	maria.says("can go now")
	maria.press("Erase what is owed…")
	maria.confirm("case 44, the rest", "Ask to erase 1 fact")
	approve()
	omar.says("The erasure is complete", "What an earlier erasure owed")

	omar.press("System")
	omar.says("2 not confirmed", "Kept with the files")
	d.run("consumer", "read", "billing")
	d.refresh()
	d.run("consumer", "ack", "billing", fmt.Sprint(d.Size-1))
	omar.press("System")
	omar.says("All confirmed")
	omar.do(chromedp.Navigate(certificate))
	omar.says("has been erased since", "billing said on")
}
