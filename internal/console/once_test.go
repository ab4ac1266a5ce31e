package console_test

import (
	"sync"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
)

func TestAFormThatIsSentManyTimesActsOnce(t *testing.T) {
	d := servertest.Start(t)
	record(t, d, loan("loan/1", "ada"), loan("loan/2", "bob"))
	b := signIn(t, d, d.AdminToken)
	plan := b.plan("subject", "ada")
	for _, c := range []struct {
		form    []string
		says    string
		entries uint64
	}{
		{[]string{"/console/holds", "kind", "subject", "text", "bob", "reason", "dispute"}, "Hold 3 is in place", 1},
		{[]string{"/console/holds/3/release", "release_reason", "settled"}, "Hold 3 is released", 1},
		{[]string{"/console/retention", "policy", "p", "type", "t", "rule", "keep", "days", "1"}, "Rule 5 is set", 1},
		{[]string{plan.path, "plan", plan.field("plan"), "understood", "on", "reason", "case 7"}, "The erasure is complete", 2},
	} {
		before := size(t, d)
		var clicks sync.WaitGroup
		for range 4 {
			same := newBrowser(t, d)
			same.client.Jar, same.formKey = b.client.Jar, b.formKey
			clicks.Go(func() { same.post(c.form[0], append([]string{"once", "one form"}, c.form[1:]...)...).says(c.says) })
		}
		clicks.Wait()
		if added := size(t, d) - before; added != c.entries {
			t.Errorf("%s added %d entries", c.form[0], added)
		}
	}
	b.post("/console/holds", "kind", "subject", "text", "bob", "reason", "dispute", "once", "another form").says("Hold 8 is in place")
}

func TestOnlyTheFormThatSpentALinkCanSendItAgain(t *testing.T) {
	d := servertest.Start(t)
	link := newLink(t, d, d.AdminToken, "")
	once := newBrowser(t, d).get(link).field("once")
	otherTab := newBrowser(t, d).get(link).field("once")
	newBrowser(t, d).post(link, "once", once).at("/console/")
	b := newBrowser(t, d)
	b.post(link, "once", otherTab).says("has been used")
	b.post(link).says("has been used")
	b.post(link, "once", once).at("/console/")
	b.post(link, "once", otherTab).says("You are signed in")
}
