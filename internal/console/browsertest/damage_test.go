//go:build outside

package browsertest

import "testing"

func TestAnAlteredEntryIsMarkedWhereverItShows(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	token := d.token("compliance")
	d.fact("loan.approved", "loan/1", "Ada Byron", "--engine-commit", "the-commit")
	d.patient("Ada Byron", 22)
	d.alter("the-commit")
	d.serve()
	b := d.openTab()
	b.signIn(token)
	b.says("Facts retained")
	b.press("Search")
	if marked := b.count("tbody .tag.bad"); marked != 1 || b.count("tbody tr") != 25 {
		t.Fatalf("%d rows are marked:\n%s", marked, b.text())
	}
	b.says("#2 Damaged")
	b.look("damaged-list")
	b.enter("text", "Ada Byron")
	b.says("This page is not complete", "#2 Damaged", "22 facts")

	b.open("verification")
	b.press("Verify now")
	b.await("Altered entry")
	b.look("damaged-verification")
	b.press("#2")
	b.says("The ledger is damaged", "Entry 2 is damaged or was altered")
	b.lacks("tag good", "THE-COMMIT")
	b.look("damaged-entry")
	b.press("Overview")
	b.saysIn("#damaged", "The ledger is damaged")
}

func TestSigningInToALedgerThatDamageKeepsClosed(t *testing.T) {
	t.Parallel()
	d := startDaemon(t)
	d.run("tenant", "create", "other")
	token := d.token("compliance")
	d.fact("loan.approved", "loan/1", "Ada Byron", "--engine-commit", "the-commit")
	d.alter("the-commit")
	d.serve("--tenant", "other")
	b := d.openTab()
	b.signIn(token)
	b.says("A ledger here is damaged")
	b.lacks("not accepted")
	b.enter("token", d.adminToken())
	b.says("The ledger is damaged")
}
