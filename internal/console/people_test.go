package console_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func TestAnOfficerAnswersBothQuestionsAndSeesWhatIsLeft(t *testing.T) {
	d := servertest.Start(t)
	guaranteed := record(t, d, &lacunav1.NewFact{
		Stream: "loans", Type: "loan.granted", Subjects: []string{"Bob Ross"}, Payload: []byte(`{"amount":900,"guarantor":"Eve Hart"}`),
		Personal: []*lacunav1.PersonalField{{Subject: "Eve Hart", Pointer: "/guarantor"}},
	})
	own := record(t, d, loan("user-eve-hart", "Eve Hart"))
	record(t, d, loan("other", "EVE HART"), &lacunav1.NewFact{Stream: "calls", Type: "call", Subjects: []string{"Eve Hart", "Cy Young"}})
	b := signInAs(t, d, lacunav1.Role_ROLE_COMPLIANCE)

	b.post("/console/search", "kind", "subject", "text", "Eve Hart").says("Near spellings", "EVE HART")
	asked := b.plan("subject", "Eve Hart").says("Is this the same person?", "EVE HART (1)", "about Cy Young (1)").lacks(`id="confirm"`)
	half := b.post(asked.path+"/change", "choose", "spellings=take").lacks(`id="confirm"`)
	plan := b.post(half.path+"/change", "choose", "others=leave")
	plan.says("1 loses only the person's own fields", "The name of 1 stream", "recorded as owed")
	b.confirm(plan).says("recorded as owed", "1 lost only part", "Not everything was removed")
	b.get("/console/erasures").says("still owed")

	b.get(fmt.Sprint("/console/entries/", guaranteed)).says("Part of this fact was erased", `"amount": 900`, `"guarantor": erased`).lacks("Eve")
	b.get(fmt.Sprint("/console/entries/", own)).says("a stream whose name is erased").lacks("eve-hart")
	b.get(fmt.Sprint("/console/entries/", own, "/stream")).is(http.StatusNotFound)
	b.crawl()
}

func TestAPlanShowsWhatWillStillHoldHerNameOrHerValues(t *testing.T) {
	d := servertest.Start(t)
	record(t, d,
		&lacunav1.NewFact{
			Stream: "s", Type: "t", Payload: []byte(`{"mail":"eve@example.org"}`),
			Personal: []*lacunav1.PersonalField{{Subject: "Eve Hart", Pointer: "/mail"}},
		},
		&lacunav1.NewFact{Stream: "s", Type: "t", Payload: []byte("write to eve@example.org")},
		&lacunav1.NewFact{Stream: "s", Type: "t", Payload: []byte("Eve Hart called")},
	)
	signInAs(t, d, lacunav1.Role_ROLE_COMPLIANCE).plan("subject", "Eve Hart").
		says("1 fact that stays holds a value of the person's fields, such as eve@example.org (1): #2", "without being filed under it: #3")
}

func TestAWeakerRuleNeedsAReasonAndATick(t *testing.T) {
	d := servertest.Start(t)
	record(t, d, loan("s", "Ada"))
	b := signInAs(t, d, lacunav1.Role_ROLE_COMPLIANCE)
	rule := []string{"policy", "tax", "type", "loan.approved", "days", "10", "rule"}
	b.post("/console/retention", append(rule, "keep")...).says("matches 1 fact")
	asked := b.post("/console/retention", append(rule, "erase")...).says("1 fact would lose its protection", "Keep loan.approved")
	b.post("/console/retention", append(rule, "erase", "effect", asked.field("effect"), "understood", "on", "reason", "a new law")...).
		says("Erase loan.approved after 10 days")
	b.get("/console/retention/3").says("Replaced by rule #4", "a new law")
	b.post("/console/retention/3/remove", "reason", "late", "understood", "on").says("Rule 3 is no longer in force")
	b.post("/console/retention", append(rule, "keep", "start", "valid", "from_type", "loan.closed")...)
	b.get("/console/retention/5").says("from when the stream's last loan.closed became true", "For 1 fact the period has not begun")
	b.get("/console/retention/5/remove").says("1 fact would lose its protection")
	b.post("/console/retention/5/remove", "reason", "moved").says("tick the box", "moved")
	b.post("/console/retention/5/remove", "reason", "moved", "understood", "on").says("Rule 5 is removed", "No rules yet")
	b.get("/console/retention/5").says("Removed by entry #6", "moved")
}

func TestOnlyErasedValuesAreMarkedAsGaps(t *testing.T) {
	d := servertest.Start(t)
	record(t, d, &lacunav1.NewFact{
		Stream: "s", Type: "t", Payload: []byte(`{"a":null,"b":"null", "c" : "Eve Hart","d":[null,{"e":[1]}],"f":null}`),
		Personal: []*lacunav1.PersonalField{{Subject: "Eve Hart", Pointer: "/c"}, {Subject: "Eve Hart", Pointer: "/d/1"}},
	})
	b := signIn(t, d, d.AdminToken)
	b.confirm(b.plan("subject", "Eve Hart"))
	b.get("/console/entries/1").says(`{ "a": null, "b": "null", "c": erased, "d": [ null, erased ], "f": null }`)
	if left := b.get("/console/entries/1/file/remainder").body; left != `{"a":null,"b":"null", "c" : null,"d":[null,null],"f":null}` {
		t.Errorf("what is left is downloaded as %s", left)
	}
}

func TestAllOfAPersonsNamesAreCopiedHeldAndErasedTogether(t *testing.T) {
	d := servertest.Start(t)
	large := loan("loan/4", "customer 17")
	large.Payload, large.View, large.Projection = nil, nil, nil
	large.PayloadRef = upload(t, d, false, bytes.Repeat([]byte("large "), 200_000))
	joint := loan("loan/3", "Zoë Müller")
	joint.Subjects = append(joint.Subjects, "Bob Ross")
	record(t, d, loan("loan/1", "Zoë Müller"), loan("loan/2", "Muller, Zoe"), joint, large, loan("loan/5", "Bob Ross"))
	signInAs(t, d, reader).get("/console/entries/2")
	b := signInAs(t, d, compliance)

	page := b.post("/console/search", "kind", "subject", "text", "Zoë Müller").says("2 facts in all", "Near spellings", "Muller, Zoe", "token-1")
	page = b.post(page.path, "exact", "Muller, Zoe").says("3 facts in all").lacks("Near spellings")
	page = b.post(b.post(page.path, "text", "customer 71").path, "text", "customer 17").says("4 facts in all", "customer 710 facts")
	b.get(page.path+"?shared=on").says("1 fact also about someone else", "Bob Ross")
	b.get(page.path + "/readers").says("token-1 (by token) looked at 1 fact#2")
	id := strings.TrimPrefix(page.path, "/console/people/")

	b.get("/console/copy/" + id).says("1 fact is also about someone else")
	b.post("/console/copy/"+id, "file", "page", "readers", "on").says("private payload", "cannot be separated", "Who has seen", "token-1").lacks("Bob")
	lines := b.post("/console/copy/"+id, "file", "data").lacks("Bob").body
	if strings.Count(lines, "\n") != 4 || !strings.Contains(lines, base64.StdEncoding.EncodeToString(bytes.Repeat([]byte("large "), 200_000))) {
		t.Errorf("the data has %d lines in %d bytes", strings.Count(lines, "\n"), len(lines))
	}

	page = b.post(page.path, "exact", "customer 71", "drop", "on").lacks("customer 71")
	id = strings.TrimPrefix(page.path, "/console/people/")
	b.get("/console/hold/" + id).says("It covers 4 facts")
	hold := b.post("/console/hold/"+id, "reason", "dispute").says("It covers 4 facts now")
	b.get(page.path).says("keeps 4 facts")
	b.post(hold.path+"/release", "release_reason", "settled")
	plan := b.post("/console/erase/"+id+"/change", "choose", "others=take").says("Content was handed out")
	done := b.confirm(plan).says("The content of 4 facts")
	b.get(done.path + "/readers").says("token-1")
	for _, path := range []string{page.path, "/console/copy/" + id, hold.path, "/console/holds/released"} {
		b.get(path).lacks("Zo", "customer")
	}
}

func TestEveryDecisionAboutAPersonNamesTheSpellingsThatItLeavesOut(t *testing.T) {
	d := servertest.Start(t)
	record(t, d, loan("1", "Zoë Müller"), loan("2", "Muller, Zoe"), loan("3", "ZOË MÜLLER"), loan("4", "Bob Ross"))
	b := signInAs(t, d, compliance)
	id := strings.TrimPrefix(b.post("/console/search", "kind", "subject", "text", "Zoë Müller").path, "/console/people/")
	b.get("/console/copy/" + id).says("not included: Muller, Zoe (1 fact); ZOË MÜLLER (1 fact).")
	// A hold covers the other letter case, and a plan asks about it.
	for _, page := range []response{b.get("/console/hold/" + id), b.get("/console/erase/" + id), b.plan("subject", "Zoë Müller")} {
		page.says("not included: Muller, Zoe (1 fact). If they are the same person")
	}
	b.plan("subject", "Bob Ross").lacks("not included")
	misspelt := b.plan("subject", "Bob Ros").says("There is nothing to erase", "not included: Bob Ross (1 fact)")
	b.get(strings.Replace(misspelt.path, "erase", "search", 1)).says("People with such a name", "Bob Ross")

	b.get("/console/hold/" + id).lacks("Already in force")
	b.post("/console/hold/"+id, "reason", "dispute")
	b.get("/console/hold/" + id).says("Already in force for this person: Hold #6")
}
