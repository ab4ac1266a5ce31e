package console_test

import (
	"html"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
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

func TestEveryAddressWithASeqCarriesTheOrigin(t *testing.T) {
	d := servertest.Start(t)
	derived := loan("loan/1", "ada")
	derived.DerivedFrom = []uint64{1, 2}
	record(t, d, loan("loan/1", "ada"), loan("loan/2", "bob"), derived)
	admin := signIn(t, d, d.AdminToken)
	admin.confirm(admin.plan("facts", "2")).at("/console/erasures/4")
	admin.post("/console/search", "kind", "facts", "text", "1").at("/console/entries/1")
	admin.post("/console/search", "kind", "stream", "text", "loan/1").at("/console/entries/1/stream")
	origin := admin.get("/console/").field("origin")

	hasSeq := regexp.MustCompile(`^/console/(entries|erasures|certificates)/\d`)
	for _, b := range []*browser{admin, signInAs(t, d, lacunav1.Role_ROLE_READER)} {
		b.crawl()
		checked := 0
		for _, address := range b.visited {
			if !hasSeq.MatchString(address) {
				continue
			}
			checked++
			path, query, _ := strings.Cut(address, "?")
			if query, _ := url.ParseQuery(query); query.Get("origin") != origin {
				t.Errorf("%s does not carry the origin %s", address, origin)
			}
			b.get(path + "?origin=elsewhere").says("was restored")
		}
		if checked < 10 {
			t.Errorf("only %d addresses had a seq", checked)
		}
	}
}
