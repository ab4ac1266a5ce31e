package console_test

import (
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/server"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
)

// twoOfficers signs both in to a tenant that requires approval, whose entry 1 is a fact about Ada.
func twoOfficers(t *testing.T) (d *servertest.Daemon, asker, approver *browser) {
	d = servertest.Start(t, func(o *server.Options) {
		o.Config.Tenants = map[string]config.Tenant{"default": {RequireApproval: true}}
	})
	record(t, d, loan("s", "Ada"))
	return d, signInAs(t, d, compliance), signInAs(t, d, compliance)
}

func TestAnErasureWaitsForASecondOfficer(t *testing.T) {
	_, asker, approver := twoOfficers(t)
	request := asker.confirm(asker.plan("subject", "Ada").says("Ask to erase 1 fact")).at("/console/approvals/4")
	request.says("Nothing was erased yet", "somebody else must approve it").lacks("/approve\"")
	asker.post(request.path+"/approve", "understood", "on").says("is your own")
	approver.get("/console/").says("1 request waits")
	approver.get("/console/approvals").says("Erase: Everything about Ada", "case 7", "token-1")
	approver.post("/console/search", "kind", "subject", "text", "CASE 7").says("Request #4")
	person := approver.post("/console/search", "kind", "subject", "text", "Ada")
	approver.crawl()

	approver.get(request.path).says("What would be erased", "The content of 1 fact").lacks(`name="choose"`)
	approver.post(request.path + "/approve").says("tick the box")
	approver.post(request.path+"/approve", "understood", "on").says("Certificate of erasure", "Approved bytoken-2")
	asker.get(request.path).says("Approved on", "erasure #5").lacks("Ada")
	approver.get(person.path).lacks("Ada")
	approver.crawl()
}

func TestARequestThatTheLedgerHasOvertakenCanOnlyBeRejected(t *testing.T) {
	d, asker, approver := twoOfficers(t)
	request := asker.confirm(asker.plan("subject", "Ada")).path
	record(t, d, loan("s", "Ada"))
	approver.get(request).says("cannot be approved").lacks("/approve\"")
	approver.post(request+"/reject", "reason", "Ada has more").says("give a case number")
	approver.post(request+"/reject", "reason", "there is more now").says("Closed on", "there is more now")
	approver.get("/console/entries/1").says("private payload")
}

func TestReleasesAndWeakerRulesWaitToo(t *testing.T) {
	_, asker, approver := twoOfficers(t)
	hold := asker.post("/console/holds", "kind", "subject", "text", "Ada", "reason", "a case").at("/console/holds/4")
	asker.post(hold.path+"/release", "release_reason", "closed").says("The hold is not released yet", "In force")
	approver.get("/console/approvals/5").says("Everything about Ada", "It covers 1 fact", "a case", "closed")
	approver.post("/console/approvals/5/approve", "understood", "on").says("Hold 4 is released", "approved by token-2", "closed")

	rule := []string{"policy", "tax", "type", "loan.approved", "rule", "keep", "days"}
	asker.post("/console/retention", append(rule, "10")...).says("Rule 9 is set")
	effect := asker.post("/console/retention", append(rule, "5")...).field("effect")
	asker.post("/console/retention", append(rule, "5", "effect", effect, "understood", "on", "reason", "a new law")...).says("The rule is not set yet")
	approver.get("/console/approvals/10").says("Keep loan.approved for 10 days", "Keep loan.approved for 5 days")
	approver.post("/console/approvals/10/approve", "understood", "on").says("Rule 11 is set")
	asker.post("/console/retention/11/remove", "reason", "moved", "understood", "on").says("The rule is not removed yet")
	approver.get("/console/approvals/14").says("1 fact would lose its protection")
	approver.post("/console/approvals/14/approve", "understood", "on").says("Rule 11 is removed")
	approver.crawl()
}
