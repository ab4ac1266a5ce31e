package console_test

import (
	"html"
	"net/url"
	"regexp"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
)

func TestPagesAndFormsCarryTheOrigin(t *testing.T) {
	d := servertest.Start(t)
	for range 30 {
		record(t, d, loan("loan/1", "ada"))
	}
	b := signIn(t, d, d.AdminToken)
	b.confirm(b.plan("facts", "30")).at("/console/erasures/31")
	b.post("/console/holds", "kind", "facts", "text", "1", "reason", "dispute").says("Hold 33")
	origin := b.get("/console/holds").field("origin")
	next := regexp.MustCompile(`rel="next" href="\?([^"]*)"`).FindStringSubmatch(b.get("/console/entries").body)
	query, err := url.ParseQuery(html.UnescapeString(next[1]))
	if err != nil || origin == "" || query.Get("origin") != origin {
		t.Errorf("the next page is at %s, and the origin is %q: %v", next[1], origin, err)
	}

	// An origin that the ledger never had shares no seq with it.
	const lost = "?from=5&origin=elsewhere"
	for _, page := range []response{
		b.get("/console/entries" + lost), b.get("/console/entries/1" + lost), b.get("/console/entries/1/stream" + lost),
		b.get("/console/entries/1/proof" + lost), b.get("/console/entries/1/file/payload" + lost),
		b.get(b.post("/console/search", "kind", "text", "text", "payload").path + lost),
		b.get("/console/erasures" + lost), b.get("/console/erasures/31" + lost), b.get("/console/certificates/31" + lost),
		b.get("/console/holds" + lost), b.get("/console/retention" + lost),
		b.plan("facts", "2", "origin", "elsewhere"),
		b.post("/console/holds", "kind", "facts", "text", "2", "reason", "dispute", "origin", "elsewhere"),
		b.post("/console/holds/33/release", "release_reason", "settled", "origin", "elsewhere"),
		b.post("/console/entries/1/disclosure", "origin", "elsewhere"),
	} {
		page.says("was restored")
	}
}
