package console_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/server"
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

	b.post("/console/search", "kind", "subject", "text", "Eve Hart").says("other capital letters: EVE HART")
	b.plan("subject", "Eve Hart").says("Is this the same person?", "EVE HART (1)", "about Cy Young (1)").lacks(`id="confirm"`)
	half := b.plan("subject", "Eve Hart", "spellings", "take").lacks(`id="confirm"`)
	if half.field("spellings") == "" || !strings.Contains(half.body, `type="hidden" name="spellings" value="take"`) {
		t.Error("answering the second question would drop the first answer")
	}
	plan := b.plan("subject", "Eve Hart", "spellings", "take", "others", "leave")
	plan.says("1 loses only the person's own fields", "The name of 1 stream", "recorded as owed")
	b.confirm(plan).says("recorded as owed", "1 lost only part", "NOT EVERYTHING WAS REMOVED")
	b.get("/console/erasures").says("still owed")

	b.get(fmt.Sprint("/console/entries/", guaranteed)).says("Part of this fact was erased", `"amount": 900`, `"guarantor": null`).lacks("Eve")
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
}

func TestWhatWaitsForApprovalIsNotShownAsDone(t *testing.T) {
	d := servertest.Start(t, func(o *server.Options) {
		o.Config.Tenants = map[string]config.Tenant{"default": {RequireApproval: true}}
	})
	record(t, d, loan("s", "Ada"))
	b := signInAs(t, d, lacunav1.Role_ROLE_COMPLIANCE)
	b.confirm(b.plan("subject", "Ada")).says("Nothing was erased yet", "second person's approval")
	b.post("/console/holds", "kind", "subject", "text", "Ada", "reason", "a case")
	release := regexp.MustCompile(`/console/holds/\d+/release`).FindString(b.get("/console/holds").body)
	b.post(release, "release_reason", "closed").says("The hold is not released yet", "Everything about Ada")
	b.crawl()
}
