//go:build outside

package browsertest

import (
	"testing"
	"time"
)

const day = 24 * time.Hour

// after lets time pass, which ends the session, and signs in again on the way to a page.
func (b *tab) after(passed time.Duration, token, path string) {
	b.t.Helper()
	b.wait(passed)
	b.open(path)
	b.says("Your session has ended")
	b.enter("token", token)
}

func TestOneRuleOfWholeDaysFallsDue(t *testing.T) {
	t.Parallel()
	d := startClocked(t)
	d.fact("login.recorded", "s", "Ada Byron")
	d.fact("page.viewed", "s", "Ada Byron")
	token := d.token("compliance")
	b := d.openTab()
	b.signIn(token)
	for _, factType := range []string{"login.recorded", "page.viewed"} {
		b.open("retention")
		b.fill("policy", "sessions")
		b.fill("type", factType)
		b.fill("rule", "Is due")
		b.enter("days", "30")
	}
	b.after(30*day-time.Minute, token, "retention/4")
	b.says("Due now 0 facts", "Next due 1 Apr 2026, 09:00:00")
	b.press("See what is due…")
	b.says("No fact is due yet")

	b.wait(time.Minute)
	b.press("Retention")
	b.press("See what is due…")
	b.says("login.recorded facts that are due", "The content of 1 fact", "The policy has 1 more rule")
	b.lacks("page.viewed")
	b.press("Plan the whole policy")
	b.saysIn("#by-type", "login.recorded 1 page.viewed 1")
	b.backTo("The policy has 1 more rule")
	b.confirm("due", "Erase 1 fact")
	b.says("Facts past their retention period", "Facts removed No. 1 ")
	b.open("entries/2")
	b.says("private payload")
}

func TestARuleThatIsLengthenedUnderAPlanIsNamed(t *testing.T) {
	t.Parallel()
	d := startClocked(t)
	d.fact("login.recorded", "s", "Ada Byron")
	d.run("retention", "set", "sessions", "--type", "login.recorded", "--erase-after", "1d")
	d.wait(day)
	b := d.officer()
	b.open("retention")
	b.press("See what is due…")
	d.run("retention", "set", "sessions", "--type", "login.recorded", "--erase-after", "90d", "--reason", "a new law")
	b.confirm("due", "Erase 1 fact")
	b.says("Nothing was erased", "The rule was changed on 3 Mar 2026", "to: Erase login.recorded after 90 days")
	b.focus(`e.textContent.startsWith("See rule #")`)
	b.follow()
	b.says("a new law", "Due now 0 facts")
}

func TestASessionEndsWhenIdleOrOld(t *testing.T) {
	t.Parallel()
	d := startClocked(t)
	b := d.openTab()
	b.signIn(d.adminToken())
	d.wait(30*time.Minute - time.Second)
	b.press("Holds")
	b.says("No hold is in force")
	b.after(30*time.Minute, d.adminToken(), "retention")
	b.says("No rules yet")

	for range 24 {
		d.wait(29 * time.Minute)
		b.open("verification")
	}
	b.says("Check it yourself")
	b.after(24*time.Minute, d.adminToken(), "holds")
	b.says("No hold is in force")
}

func TestATimelineAsKnownOnADay(t *testing.T) {
	t.Parallel()
	d := startClocked(t)
	d.fact("income.stated", "loan/1", "Ada Byron", "--valid-from", "2026-01-10T14:00:00Z", "--valid-to", "2026-02-01T00:00:00Z")
	d.wait(2*day + 14*time.Hour)
	d.fact("income.mended", "loan/1", "Ada Byron", "--supersedes", "1", "--valid-from", "2026-01-10T14:00:00Z")
	b := d.officer()
	b.open("entries/1/stream")
	b.enter("known", "2026-03-01")
	b.says("No fact fits")
	for _, known := range []string{"2026-03-02", "3 Mar 2026", "2026-03-04 22:59"} {
		b.enter("known", known)
		b.says("income.stated", "as known on")
		b.lacks("income.mended")
	}
	b.enter("known", "2026-03-04")
	b.says("income.mended", "as known on 4 Mar 2026, 23:59:59")
	b.lacks("income.stated")

	b.press("Show everything")
	b.enter("valid", "2026-01-10")
	b.says("income.mended")
	b.lacks("income.stated")
	b.enter("valid", "2026-01-09")
	b.says("No fact fits")
	b.enter("valid", "01/02/2026")
	b.says("Write a day like 2026-03-31")
}
