package console_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func size(t *testing.T, d *servertest.Daemon) uint64 {
	t.Helper()
	s, err := d.Admin().GetStatus(t.Context(), new(lacunav1.GetStatusRequest))
	if err != nil {
		t.Fatal(err)
	}
	return s.GetSize()
}

func TestMarkupInAnyFieldStaysText(t *testing.T) {
	const markup = `"'></title></textarea></pre><x-mark onclick=1>`
	d := servertest.Start(t)
	fact := func(n string, sources ...uint64) *lacunav1.NewFact {
		return &lacunav1.NewFact{
			Id: n + markup, Stream: markup + n, Type: markup, MediaType: markup, EngineCommit: markup, Labels: map[string]string{markup: markup},
			Subjects: []string{markup + n}, Actor: markup, Payload: []byte(markup), View: []byte(markup), Projection: []byte(markup), DerivedFrom: sources,
		}
	}
	record(t, d, fact("a"), fact("b", 1), fact("c", 2))
	made, err := d.Admin().CreateToken(t.Context(), &lacunav1.CreateTokenRequest{Name: markup, Roles: []lacunav1.Role{compliance}})
	if err != nil {
		t.Fatal(err)
	}
	b := signIn(t, d, made.GetSecret())
	plan := b.plan("stream", markup+"b")
	pages := []response{
		newBrowser(t, d).get(newLink(t, d, made.GetSecret(), "")),
		b.post("/console/holds", "kind", "stream", "text", markup+"z", "reason", markup).says("Is this what you meant"),
		b.post("/console/holds", "kind", "subject", "text", markup+"a", "reason", markup),
		b.post("/console/holds", "kind", "facts", "text", markup, "reason", markup),
		b.post("/console/retention", "policy", markup, "type", markup, "rule", "erase", "days", "1"),
		b.post("/console/search", "kind", "text", "text", markup),
		b.post("/console/search", "kind", "subject", "text", markup+"a"),
		b.post("/console/search", "kind", "subject", "text", markup).says("People with such a name"),
		b.post("/console/copy", "kind", "stream", "exact", markup+"a"),
		b.plan("facts", markup), b.plan("subject", markup+"a"), plan,
		b.confirm(plan, "reason", markup, "policy", markup, "decided_by", markup).says("Certificate of erasure"),
		b.post("/console/erasures", "kind", "text", "text", markup),
	}
	for _, page := range pages {
		if !strings.Contains(page.body, "&lt;x-mark") {
			t.Errorf("%s does not show the text: %s", page.path, page.text())
		}
	}
	for _, page := range append(pages, b.crawl()...) {
		policy := page.header.Get("Content-Security-Policy")
		if page.header.Get("Cache-Control") != "no-store" || !strings.Contains(policy, "default-src 'none'") {
			t.Errorf("%s has the headers %v", page.path, page.header)
		}
		switch {
		case page.isPage():
			page.lacks("<x-mark", made.GetSecret())
		case strings.Contains(page.body, "<x-mark") && !strings.HasPrefix(policy, "sandbox allow-same-origin;") && !strings.HasPrefix(page.header.Get("Content-Disposition"), "attachment"):
			t.Errorf("%s gives content that is neither sandboxed nor a download", page.path)
		}
	}
}

func TestViewIsInert(t *testing.T) {
	d := servertest.Start(t)
	b := signInAs(t, d, reader)
	large := "<p>" + strings.Repeat("x", 1<<20-3)
	for _, c := range []struct{ view, mediaType, shown string }{
		{"\uFEFF\n<section>é</section>", "text/html", "\n<section>é</section>"},
		{"<LINK\trel=preconnect><A href=x><abbr><linked>", "text/html", `<a href="#link-left-out"><abbr><linked>`},
		{large, "text/html", large},
		{"a < b <link >", "text/plain", "a < b <link >"},
		{"\xff\xfe<\x00p\x00>\x00", "text/html", "<p>"},
		{"GIF89a<link >", "image/gif", "GIF89a<link >"},
		{"%PDF-1.7", "text/plain", "This view is not a web page, a picture or text. Download it to see it."},
	} {
		fact := loan("loan/1", "ada")
		fact.View = []byte(c.view)
		if len(c.view) == len(large) {
			fact.Payload, fact.Projection = nil, nil
		}
		path := fmt.Sprint("/console/entries/", record(t, d, fact))
		got := b.get(path + "/view").is(http.StatusOK)
		if got.body != c.shown || !strings.HasPrefix(got.header.Get("Content-Type"), c.mediaType) ||
			!strings.HasPrefix(got.header.Get("Content-Security-Policy"), "sandbox allow-same-origin; default-src 'none';") {
			t.Errorf("%.40q is served as %.40q with %v", c.view, got.body, got.header)
		}
		if b.get(path+"/file/view").body != c.view {
			t.Errorf("%.40q is not downloaded as it came", c.view)
		}
	}
	b.header.Set("Sec-Fetch-Dest", "document")
	if !strings.Contains(b.get("/console/entries/2/view").at("/console/entries/2").body, `<iframe sandbox="allow-same-origin" src=`) {
		t.Error("the frame is not sandboxed")
	}
}

// changes has every form that adds an entry, filled in well. The first is the erasure.
func changes(plan response, hold uint64) [][]string {
	return [][]string{
		{plan.path, "plan", plan.field("plan"), "understood", "on", "reason", "case 7"},
		{"/console/holds", "kind", "stream", "text", "loan/2", "reason", "dispute"},
		{fmt.Sprintf("/console/holds/%d/release", hold), "release_reason", "settled"},
		{"/console/retention", "policy", "tax", "type", "invoice", "rule", "keep", "days", "1"},
		{"/console/entries/2/disclosure"},
	}
}

func TestForeignFormsAreRefused(t *testing.T) {
	d := servertest.Start(t)
	record(t, d, loan("loan/1", "ada"), loan("loan/2", "bob"))
	b, stranger := signInAs(t, d, compliance), signInAs(t, d, compliance)
	b.post("/console/holds", "kind", "stream", "text", "loan/2", "reason", "dispute")
	before := size(t, d)
	forms := changes(b.plan("subject", "ada"), before-1)
	for _, form := range append(forms, []string{"/console/sign-out"}, []string{"/console/verification"}) {
		for _, key := range []string{"", stranger.formKey} {
			b.post(form[0], append(form[1:], "form_key", key)...).is(http.StatusForbidden)
		}
	}
	for _, header := range []http.Header{
		{"Sec-Fetch-Site": {"cross-site"}}, {"Sec-Fetch-Site": {"same-site"}}, {"Origin": {"http://127.0.0.1:1"}}, {"Origin": {"null"}},
	} {
		b.header = header
		for _, form := range append(forms, []string{"/console/sign-in", "token", d.AdminToken}, []string{newLink(t, d, d.AdminToken, "")}) {
			b.post(form[0], form[1:]...).is(http.StatusForbidden)
		}
	}
	if size(t, d) != before {
		t.Fatal("a refused form added an entry")
	}
	b.header = http.Header{}
	for _, form := range forms {
		b.post(form[0], form[1:]...).is(http.StatusOK)
	}
}

func TestRolesApply(t *testing.T) {
	d := servertest.Start(t)
	record(t, d, loan("loan/1", "ada"), loan("loan/2", "bob"))
	officer := signInAs(t, d, compliance)
	officer.post("/console/holds", "kind", "stream", "text", "loan/2", "reason", "dispute")
	hold, plan := size(t, d)-1, officer.plan("subject", "ada")
	for role, paths := range map[lacunav1.Role][]string{
		reader:  {"checkpoint", "entries/1/proof", "erasures", "certificates/1"},
		auditor: {"entries/1/view", "entries/1/file/payload", "entries/1/file/view", "entries/1/file/projection"},
	} {
		b := signInAs(t, d, role)
		before := size(t, d)
		for _, path := range append(paths, "holds", "holds/released", fmt.Sprint("holds/", hold), "retention", "erase", "approvals", "entries/1/readers") {
			b.get("/console/" + path).is(http.StatusForbidden)
		}
		b.post("/console/search", "kind", "text", "text", "private").is(http.StatusForbidden)
		b.post("/console/erasures", "kind", "text", "text", "case").is(http.StatusForbidden)
		forms := changes(plan, hold)
		forms[0][0] = b.plan("subject", "ada").is(http.StatusForbidden).path
		for _, form := range forms {
			b.post(form[0], form[1:]...).is(http.StatusForbidden)
		}
		if b.crawl(); size(t, d) != before {
			t.Errorf("a %s added an entry", role.Name())
		}
	}
}

func TestAuditorSeesNoContentOrName(t *testing.T) {
	d := servertest.Start(t)
	derived := loan("loan/2", "private bob")
	derived.DerivedFrom = []uint64{1}
	record(t, d, loan("loan/1", "private ada"), derived, loan("loan/3", "private eve"))
	officer := signInAs(t, d, compliance)
	officer.post("/console/holds", "kind", "subject", "text", "private ada", "reason", "private dispute").says("is in place")
	erasure := officer.confirm(officer.plan("stream", "loan/3"), "reason", "private request").says("private request")

	b := signInAs(t, d, auditor)
	b.get(erasure.path).says("Certificate of erasure")
	b.get("/console/entries/2").says("loan.approved", "name withheld", "Auditors do not see content")
	b.post("/console/search", "kind", "stream", "text", "loan/1").at("/console/entries/1/stream")
	b.post("/console/search", "kind", "subject", "text", "private ada").is(http.StatusForbidden).lacks("loan/1")
	pages := b.crawl()
	if len(pages) < 30 {
		t.Errorf("only %d pages were reached", len(pages))
	}
	for _, page := range pages {
		page.lacks("private")
	}
	for _, read := range []*lacunav1.ReadRequest{{Payloads: true}, {Context: true}, {Filter: &lacunav1.Filter{Subject: "private ada"}}} {
		stream, err := lacunav1.NewConsoleServiceClient(d.Conn(d.Token(auditor))).ReadOutlines(t.Context(), &lacunav1.ReadOutlinesRequest{Read: read})
		if err == nil {
			_, err = stream.Recv()
		}
		if status.Code(err) != codes.InvalidArgument {
			t.Errorf("ReadOutlines(%v): %v", read, err)
		}
	}
}

func TestNamesStayOutOfURLsTitlesAndLogs(t *testing.T) {
	d := servertest.Start(t)
	for range 30 {
		record(t, d, loan("private/1", "private ada"))
	}
	b := signInAs(t, d, compliance)
	pages := append(b.crawl(),
		b.post("/console/search", "kind", "subject", "text", "private ada").says("Next page"),
		b.post("/console/search", "kind", "text", "text", "PRIVATE").says("Next page"),
		b.post("/console/search", "kind", "stream", "text", "private/1"),
		b.confirm(b.plan("subject", "private ada")),
	)
	seen := append(b.visited, d.Log())
	for _, page := range pages {
		if head, _, _ := strings.Cut(page.body, "</title>"); page.isPage() {
			seen = append(append(seen, head), links.FindAllString(page.body, -1)...)
		}
	}
	for _, text := range seen {
		if strings.Contains(strings.ToLower(text), "private") {
			t.Errorf("a name is in %q", text)
		}
	}
}

func TestBadInputNamesItsCause(t *testing.T) {
	d := servertest.Start(t)
	record(t, d, loan("loan/1", "ada"))
	b := signIn(t, d, d.AdminToken)
	for text, cause := range map[string]string{
		"": "is empty", "one": "whole numbers", "#": "whole numbers", "1,234": "thousands separator", "-1": "whole numbers",
		strings.Repeat("1", 5000): "limit of 4,096 bytes", strings.Repeat("1", 300<<10): "limit of 256 KiB", "\xff": "not in UTF-8",
	} {
		for _, path := range []string{"/console/erase", "/console/search", "/console/holds"} {
			if got := b.post(path, "kind", "facts", "text", text, "reason", "why").says(cause); got.code/100 != 4 {
				t.Errorf("%s with %.20q gives %d", path, text, got.code)
			}
		}
	}
	for _, days := range []string{"", "0", "1.5", "213503982334602"} {
		b.post("/console/retention", "policy", "p", "type", "t", "rule", "erase", "days", days).says("whole number of days")
	}
	for _, path := range []string{
		"nothing", "entries/9", "entries/x", "entries/0/stream", "entries/0/view", "entries/1/file/x", "erasures/1",
		"erasures/18446744073709551615", "entries/18446744073709551615", "search/unknown", "assets/x",
		"holds/1", "holds/9", "retention/1", "retention/1/remove", "approvals/1", "people/unknown", "entries/0/full", "sign-in/0",
	} {
		b.get("/console/" + path).is(http.StatusNotFound)
	}
	b.get("/console/entries/1/stream?valid=soon").is(http.StatusUnprocessableEntity).says("Write a day like")
}
