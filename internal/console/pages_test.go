package console_test

import (
	"fmt"
	"html"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/server"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func TestErasureFromSearchToCertificate(t *testing.T) {
	d := servertest.Start(t)
	score := loan("score/1", "bob")
	score.DerivedFrom = []uint64{1}
	record(t, d, loan("loan/1", "ada"), loan("loan/1", "ada"), score, loan("loan/2", "bob"))
	b := signInAs(t, d, compliance)
	b.get("/console/entries/1").says(`"rate": 1.50`, "private projection", "9f2c1ab", "private clerk")
	found := b.post("/console/search", "kind", "subject", "text", " ada ").says("2 facts in all", "#1", "#2")

	b.plan("subject", "ada").says("The content of 2 facts", "1 fact was derived from these")
	plan := b.plan("subject", "ada", "cascade", "on", "others", "take").says("The content of 3 facts", "derived from #1")
	b.confirm(plan, "understood", "").says("Nothing was erased")
	b.confirm(plan, "plan", "").says("Nothing was erased")
	b.confirm(plan, "reason", "ada asked", "policy", "gdpr-17").says("contains the subject's name", "ada asked")
	done := b.confirm(plan, "policy", "gdpr-17", "decided_by", "the board").at("/console/erasures/6")
	done.says("The erasure is complete", "The content of 3 facts was removed from this store", "1–3", "gdpr-17", "the board (as stated")

	proof, err := chain.ParseProof([]byte(b.get("/console/certificates/6").body))
	if err != nil || !proof.Certificate {
		t.Errorf("the download is no certificate: %v", err)
	}
	b.get("/console/entries/1").says("This fact was erased", "gdpr-17").lacks("private", "<iframe")
	b.get("/console/entries/1/stream").says("Erased")
	for _, path := range []string{"/console/entries/1/view", "/console/entries/1/file/payload"} {
		b.get(path).is(http.StatusNotFound).lacks("private", ">ada<")
	}
	b.get(found.path).says("No longer kept", "See erasure #6").lacks("ada<")
	b.confirm(plan).says("This plan was carried out", "See erasure #6").lacks("ada<")
	b.plan("facts", "#1, #2").says("erased already").lacks(`name="plan"`)
	b.get("/console/entries/4").says("private payload")
	b.post("/console/erasures", "kind", "text", "text", "CASE 7").says("3 facts")
	b.post("/console/erasures", "kind", "text", "text", "case 8").says("No erasure matches")
}

func TestErasedFactHidesAViewThatOthersShare(t *testing.T) {
	d := servertest.Start(t)
	fact := &lacunav1.NewFact{Stream: "s", Type: "t", ViewRef: upload(t, d, true, []byte("<p>shared terms"))}
	record(t, d, fact, fact)
	b := signIn(t, d, d.AdminToken)
	b.confirm(b.plan("facts", "2"))
	b.get("/console/entries/2/view").is(http.StatusNotFound).lacks("shared terms")
	b.get("/console/entries/3/view").says("shared terms")
}

func TestStalePlanIsRefused(t *testing.T) {
	d := servertest.Start(t)
	record(t, d, loan("loan/1", "ada"))
	b := signIn(t, d, d.AdminToken)
	plan := b.plan("subject", "ada")
	record(t, d, loan("loan/2", "ada"))
	b.confirm(plan, "understood", "").is(http.StatusConflict).says("The ledger has changed")
	again := b.confirm(plan).is(http.StatusConflict).says("Nothing was erased. The ledger has changed", "2 facts", "case 7")
	b.get("/console/entries/1").says("private payload")
	b.confirm(again).says("The content of 2 facts was removed")
}

func TestHoldKeepsFactsUntilReleased(t *testing.T) {
	d := servertest.Start(t)
	record(t, d, loan("loan/1", "ada"), loan("loan/2", "ada"))
	b := signIn(t, d, d.AdminToken)
	b.get("/console/holds").says("No hold is in force")
	b.post("/console/holds", "kind", "stream", "text", "loan/1", "reason", "dispute").says("Hold 3 is in place. It covers 1 fact", "dispute")
	b.plan("subject", "ada").says("cannot go ahead", "Hold #3 keeps 1 fact").lacks(`name="plan"`)
	b.confirm(b.plan("subject", "ada", "skip_held", "on").says("The person's name stays")).says("1 fact (1) and 1 name of a person: kept by a hold")
	b.post("/console/holds/3/release", "release_reason", "").says("Reason", "required")
	b.post("/console/holds/3/release", "release_reason", "settled").says("Erasure 4 left 1 fact", "dispute", "settled")
	b.get("/console/holds").says("No hold is in force")
	b.get("/console/").says("2 facts or names are owed", "2 can go now")
	b.confirm(b.plan("rest", "4").says("What erasure #4 still owes", "1 fact"), "reason", "").says("The erasure is complete", "What an earlier erasure owed")
	b.get("/console/erasures/4").says("has been erased since").lacks("Still open")
	b.get("/console/erasures?only=owed").says("None")
}

func TestEveryReleasedHoldCanBeFound(t *testing.T) {
	d := servertest.Start(t)
	record(t, d, loan("loan/1", "ada"))
	b := signIn(t, d, d.AdminToken)
	for n := range 27 {
		hold := b.post("/console/holds", "kind", "facts", "text", "1", "reason", fmt.Sprintf("dispute %02d", n))
		b.post(hold.path+"/release", "release_reason", fmt.Sprintf("verdict %02d", n))
	}
	b.get("/console/holds/released").says("dispute 26", "verdict 02", "Next page").lacks("verdict 01")
	b.get("/console/holds/released?from=6").says("verdict 01", "verdict 00").lacks("verdict 02", "Next page")
	b.post("/console/search", "kind", "subject", "text", "Verdict 00").says("Hold #2 was released").lacks("More may match")
	b.post("/console/search", "kind", "subject", "text", "dispute").says("More may match")
}

func TestRetentionRunsWhenDue(t *testing.T) {
	d, wait := startWithClock(t)
	record(t, d, loan("loan/1", "ada"))
	b := signIn(t, d, d.AdminToken)
	b.get("/console/retention").says("No rules yet")
	b.post("/console/retention", "policy", "short", "type", "loan.approved", "rule", "keep", "days", "9").says("Keep loan.approved for 9 days")
	rule := []string{"policy", "short", "type", "loan.approved", "rule", "erase", "days", "2"}
	effect := b.post("/console/retention", rule...).field("effect")
	b.post("/console/retention", append(rule, "effect", effect, "understood", "on", "reason", "a new law")...).says("replaces rule 2", "Erase loan.approved after 2 days")
	b.plan("policy", "short").says("No fact is due")
	wait(49 * time.Hour)
	b = signIn(t, d, d.AdminToken)
	plan := b.plan("policy", "short")
	b.post("/console/retention/3/remove", "reason", "a mistake")
	b.confirm(plan, "rules", plan.field("rules"), "seen", plan.field("seen")).says("Nothing was erased", "Rule 3 was removed on", "See the removal")
	b.post("/console/retention", rule...)
	b.confirm(b.plan("policy", "short"), "reason", "").says("Facts past their retention period", "The content of 1 fact")
}

func TestTimelineHasBothTimes(t *testing.T) {
	d, wait := startWithClock(t)
	since := func(year int) *timestamppb.Timestamp {
		return timestamppb.New(time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC))
	}
	record(t, d, &lacunav1.NewFact{Stream: "s", Type: "first", ValidFrom: since(1), ValidTo: since(2020)})
	wait(time.Hour)
	record(t, d, &lacunav1.NewFact{Stream: "s", Type: "mended", ValidFrom: since(2010), ValidTo: since(9999), Supersedes: 1})
	b := signInAs(t, d, auditor)
	b.get("/console/entries/2/stream").says("first", "until 1 Jan 2020", "corrects #1", "2 Mar 2026, 10:00:00").lacks(`="-`, "NaN")
	b.get("/console/entries/2/stream?known=2026-03-02T09:30").says("first").lacks("mended")
	b.get("/console/entries/2/stream?valid=2015-01-01T00:00").says("mended").lacks("first")
	b.get("/console/entries/2/stream?valid=2005-01-01").says("No fact fits")
	b.get("/console/entries/1").says("mended #2 · corrects #1")
}

func TestPagingShowsEveryEntryOnceInBothDirections(t *testing.T) {
	d := servertest.Start(t)
	for range 60 {
		record(t, d, loan("loan/1", "ada"))
	}
	b := signIn(t, d, d.AdminToken)
	// turn follows the links of one direction to their end, and returns the pages with the query of the last.
	turn := func(path, query, direction string) (pages []string, last string) {
		for more := true; more; {
			last = query
			page := b.get(path + query).is(http.StatusOK)
			pages = append(pages, strings.Join(rowNumbers.FindAllString(page.body, -1), ""))
			_, query, more = strings.Cut(page.body, `rel="`+direction+`" href="`)
			query, _, _ = strings.Cut(html.UnescapeString(query), `"`)
		}
		return pages, last
	}
	byText := b.post("/console/search", "kind", "text", "text", "payload").path
	for path, want := range map[string]int{
		"/console/entries": 61, "/console/entries/7/stream": 60, b.post("/console/search", "kind", "subject", "text", "ada").path: 60, byText: 60,
	} {
		pages, last := turn(path, "", "next")
		for seq := 61 - want; seq <= 60; seq++ {
			if n := strings.Count(strings.Join(pages, ""), fmt.Sprintf(">#%d<", seq)); n != 1 {
				t.Errorf("%s shows entry %d %d times", path, seq, n)
			}
		}
		back, _ := turn(path, last, "prev")
		slices.Reverse(back)
		if path != byText && !slices.Equal(back, pages) {
			t.Errorf("%s has the pages %v, and backwards %v", path, pages, back)
		}
	}
}

var rowNumbers = regexp.MustCompile(`>#\d+<`)

func TestActivityCountsEachFactOnce(t *testing.T) {
	d, wait := startWithClock(t)
	facts := uint64(0)
	for _, pause := range []time.Duration{0, time.Minute, 28 * time.Minute, 5 * time.Hour, 20 * 24 * time.Hour, 40 * 365 * 24 * time.Hour} {
		wait(pause)
		b := signIn(t, d, d.AdminToken)
		b.confirm(b.plan("facts", fmt.Sprint(record(t, d, loan("a", "ada"), loan("b", "bob")))))
		facts += 2
		activity, err := lacunav1.NewConsoleServiceClient(d.Conn(d.AdminToken)).GetActivity(t.Context(), new(lacunav1.GetActivityRequest))
		if err != nil {
			t.Fatal(err)
		}
		var recorded, erased uint64
		periods := activity.GetPeriods()
		for _, p := range periods {
			recorded, erased = recorded+p.GetFacts(), erased+p.GetErased()
		}
		if recorded != facts || erased != facts/2 || periods[len(periods)-1].GetFacts() != 2 {
			t.Errorf("after %v and %d facts: %v", pause, facts, activity)
		}
	}
}

func verified(b *browser) response {
	page := b.post("/console/verification").at("/console/verification")
	for strings.Contains(page.body, "data-running") {
		time.Sleep(5 * time.Millisecond)
		page = b.get("/console/verification")
	}
	return page
}

func TestVerificationShowsDamage(t *testing.T) {
	d := servertest.Start(t)
	record(t, d, &lacunav1.NewFact{Stream: "s", Type: "t", Payload: []byte("content")})
	b := signInAs(t, d, auditor)
	verified(b).says("Everything is intact", "3 entries checked")
	b.get("/console/").says("Everything is intact")
	signInAs(t, d, reader).post("/console/verification").is(http.StatusForbidden)

	d.Stop()
	packs, _ := filepath.Glob(filepath.Join(d.Dir.TenantDir("default"), "*", "*.pack"))
	for _, pack := range packs {
		if err := os.Remove(pack); err != nil {
			t.Fatal(err)
		}
	}
	d.Damaged = true
	d.Restart()
	b = signIn(t, d, d.AdminToken)
	verified(b).says("found", "Missing content").lacks("intact")
	b.get("/console/").says("See the problems")
	b.get("/console/entries/1").says("Damaged or missing", "Do not rely on this entry", "Missing content")
}

func TestIncompleteErasureHasNoCertificate(t *testing.T) {
	blocked := filepath.Join(t.TempDir(), "deletions")
	if err := os.WriteFile(blocked, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	d := servertest.Start(t, func(o *server.Options) {
		o.Config.Tenants = map[string]config.Tenant{"default": {DeletionLedger: config.DeletionLedger{Path: blocked, Retention: config.Duration(time.Hour)}}}
	})
	record(t, d, loan("loan/1", "ada"))
	b := signIn(t, d, d.AdminToken)
	b.confirm(b.plan("subject", "ada")).says("not complete", "deletion ledger").lacks("Certificate of", "The erasure is complete")
	b.get("/console/").says("1 erasure is not complete: #2").lacks("No deletion ledger")
	b.get("/console/erasures").says("Incomplete")
}

func TestPayloadIsShownWithinBounds(t *testing.T) {
	d := servertest.Start(t)
	b := signIn(t, d, d.AdminToken)
	for payload, shown := range map[string]string{
		"":            "Empty",
		"\x00\xff":    "This is not text",
		"{broken":     "{broken",
		`{"a":1e999}`: `"a": 1e999`,
		strings.Repeat("[", 9000) + strings.Repeat("]", 9000): "[[[[",
		"[" + strings.Repeat(`{"é":1},`, 50_000) + "0]":       `"é": 1`,
	} {
		page := b.get(fmt.Sprint("/console/entries/", record(t, d, &lacunav1.NewFact{Stream: "s", Type: "t", Payload: []byte(payload)})))
		if page.says(shown); len(page.body) > 200<<10 || len(payload) > 64<<10 && !strings.Contains(page.body, "only the beginning") {
			t.Errorf("%.20q makes a page of %d bytes", payload, len(page.body))
		}
	}
}
