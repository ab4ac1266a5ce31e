package console_test

import (
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A browser keeps cookies and follows redirects, and runs nothing.
type browser struct {
	t       testing.TB
	base    string
	client  *http.Client
	header  http.Header
	formKey string
	// visited has every URL that was asked for.
	visited []string
}

type response struct {
	t      testing.TB
	code   int
	path   string
	header http.Header
	body   string
}

func newBrowser(t testing.TB, d *servertest.Daemon) *browser {
	jar, _ := cookiejar.New(nil)
	b := &browser{t: t, base: "http://" + d.HTTPAddr, header: http.Header{}}
	b.client = &http.Client{Jar: jar, Transport: b}
	return b
}

func (b *browser) RoundTrip(r *http.Request) (*http.Response, error) {
	b.visited = append(b.visited, r.URL.RequestURI())
	return http.DefaultTransport.RoundTrip(r)
}

func signIn(t testing.TB, d *servertest.Daemon, token string) *browser {
	t.Helper()
	b := newBrowser(t, d)
	b.formKey = b.post("/console/sign-in", "token", token).at("/console/").field("form_key")
	return b
}

func signInAs(t testing.TB, d *servertest.Daemon, role lacunav1.Role) *browser {
	t.Helper()
	return signIn(t, d, d.Token(role))
}

func (b *browser) do(method, path, body string) response {
	b.t.Helper()
	request, err := http.NewRequestWithContext(b.t.Context(), method, b.base+path, strings.NewReader(body))
	if err != nil {
		b.t.Fatal(err)
	}
	request.Header = b.header.Clone()
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	got, err := b.client.Do(request)
	if err != nil {
		b.t.Fatal(err)
	}
	defer got.Body.Close()
	text, err := io.ReadAll(got.Body)
	if err != nil {
		b.t.Fatal(err)
	}
	answer := response{b.t, got.StatusCode, got.Request.URL.Path, got.Header, string(text)}
	// Every page that any test reaches must be in an officer's words.
	if word := jargon.FindString(answer.text()); word != "" && answer.isPage() {
		b.t.Errorf("%s says %q: %s", answer.path, word, answer.text())
	}
	return answer
}

var jargon = regexp.MustCompile(`(?i)\b(seqs?|blobs?|daemons?)\b|` + "`lacuna ")

func (b *browser) get(path string) response {
	b.t.Helper()
	return b.do(http.MethodGet, path, "")
}

// await loads a page until it says a phrase.
func (b *browser) await(path, phrase string) (page response) {
	b.t.Helper()
	servertest.Await(b.t, func() error {
		page = b.get(path)
		if !strings.Contains(page.text(), phrase) {
			return fmt.Errorf("%s does not say %q: %s", path, phrase, page.text())
		}
		return nil
	})
	return page
}

// post takes names and values in turn.
func (b *browser) post(path string, fields ...string) response {
	b.t.Helper()
	form := url.Values{"form_key": {b.formKey}}
	for i := 0; i < len(fields); i += 2 {
		form.Set(fields[i], fields[i+1])
	}
	return b.do(http.MethodPost, path, form.Encode())
}

func (b *browser) plan(kind, text string, fields ...string) response {
	b.t.Helper()
	return b.post("/console/erase", append(fields, "kind", kind, "text", text)...)
}

func (b *browser) confirm(plan response, fields ...string) response {
	b.t.Helper()
	return b.post(plan.path, append([]string{"plan", plan.field("plan"), "understood", "on", "reason", "case 7"}, fields...)...)
}

var links = regexp.MustCompile(`(?:href|src)="([^"#]+)"`)

// crawl returns everything that links lead to from the overview, files and frames included.
func (b *browser) crawl() (all []response) {
	b.t.Helper()
	seen := map[string]bool{"/console/": true}
	for queue := []string{"/console/"}; len(queue) > 0; queue = queue[1:] {
		page := b.get(queue[0])
		if all = append(all, page); page.code != http.StatusOK {
			b.t.Errorf("a link leads to %s, which gives %d", queue[0], page.code)
		}
		if !page.isPage() {
			continue
		}
		for _, link := range links.FindAllStringSubmatch(page.body, -1) {
			to := html.UnescapeString(link[1])
			if strings.HasPrefix(to, "?") {
				to = page.path + to
			}
			if !strings.HasPrefix(to, "/console/") {
				b.t.Fatalf("%s refers to %s, outside the console", page.path, to)
			}
			if !seen[to] {
				seen[to], queue = true, append(queue, to)
			}
		}
	}
	return all
}

func (r response) isPage() bool {
	return strings.HasPrefix(r.header.Get("Content-Type"), "text/html") && !strings.HasSuffix(r.path, "/view")
}

var tags = regexp.MustCompile(`<[^>]*>`)

func (r response) text() string {
	return strings.Join(strings.Fields(html.UnescapeString(tags.ReplaceAllString(r.body, ""))), " ")
}

func (r response) is(code int) response {
	r.t.Helper()
	if r.code != code {
		r.t.Fatalf("%s gives %d, not %d: %s", r.path, r.code, code, r.text())
	}
	return r
}

func (r response) at(path string) response {
	r.t.Helper()
	if r.path != path {
		r.t.Fatalf("the browser is at %s, not %s: %s", r.path, path, r.text())
	}
	return r.is(http.StatusOK)
}

func (r response) says(phrases ...string) response {
	r.t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(r.text(), phrase) {
			r.t.Errorf("%s does not say %q: %s", r.path, phrase, r.text())
		}
	}
	return r
}

func (r response) lacks(phrases ...string) response {
	r.t.Helper()
	for _, phrase := range phrases {
		if strings.Contains(r.body, phrase) {
			r.t.Errorf("%s holds %q", r.path, phrase)
		}
	}
	return r
}

func (r response) field(name string) string {
	r.t.Helper()
	found := regexp.MustCompile(`name="` + name + `" value="([^"]*)"`).FindStringSubmatch(r.body)
	if found == nil {
		r.t.Fatalf("%s has no field %s: %s", r.path, name, r.text())
	}
	return html.UnescapeString(found[1])
}

func record(t testing.TB, d *servertest.Daemon, facts ...*lacunav1.NewFact) (last uint64) {
	t.Helper()
	ledger := d.Ledger()
	for _, fact := range facts {
		appended, err := ledger.Append(t.Context(), &lacunav1.AppendRequest{Facts: []*lacunav1.NewFact{fact}})
		if err != nil {
			t.Fatal(err)
		}
		last = appended.GetReceipts()[0].GetSeq()
	}
	return last
}

// loan is a fact whose every erasable part holds the word "private".
func loan(stream, subject string) *lacunav1.NewFact {
	return &lacunav1.NewFact{
		Stream: stream, Type: "loan.approved", Subjects: []string{subject}, Actor: "private clerk", EngineCommit: "9f2c1ab",
		Payload: []byte(`{"note":"private payload","rate":1.50}`), View: []byte("<h1>private view</h1>"), Projection: []byte("private projection"),
	}
}

// upload returns the reference by which a fact cites some content.
func upload(t testing.TB, d *servertest.Daemon, shared bool, data []byte) string {
	t.Helper()
	stream, err := d.Ledger().Upload(t.Context())
	if err == nil {
		err = stream.Send(&lacunav1.UploadRequest{Shared: shared, Data: data})
	}
	if err != nil {
		t.Fatal(err)
	}
	blob, err := stream.CloseAndRecv()
	if err != nil {
		t.Fatal(err)
	}
	return blob.GetRef()
}

func (r response) holds(markup string) response {
	r.t.Helper()
	if !strings.Contains(r.body, markup) {
		r.t.Errorf("%s does not hold %q: %s", r.path, markup, r.body)
	}
	return r
}
