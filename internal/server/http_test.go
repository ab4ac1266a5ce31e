package server_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func TestInlineJSONIsKeptByteForByte(t *testing.T) {
	d := servertest.Start(t)
	c := httpAs(t, d, d.AdminToken)
	values := []string{
		`{ "b":1.50,  "a" : [1e3,-0.0] }`, "{\r\n\t\"k\": 1,\n \"k\": 2\n}", `"\u00e9 é \ud800 <&>"`, "\"\xff\"", `1`, `null`, `""`,
		`{"payload_json": {"facts": [{"payload_json": 1}]}}`, "[" + strings.Repeat("{},", 100_000) + "{}]",
	}
	var facts []string
	for _, value := range values {
		facts = append(facts, fmt.Sprintf(`{"view_json":%s,"stream": "payload_json", "labels": {"payload_json": "x"}, "payload_json" :
			%[1]s , "type": "t"}`, value))
	}
	c.want(http.StatusOK, "POST", "facts", "\uFEFF"+`{"facts": [`+strings.Join(facts, ",")+`]}`)
	for i, value := range values {
		for _, part := range []string{"payload", "view"} {
			if got := c.want(http.StatusOK, "GET", fmt.Sprintf("entries/%d/%s", i+1, part), "").body; got != value {
				t.Errorf("the %s %.60q came back as %.60q", part, value, got)
			}
		}
	}
	wantText(t, c.do("GET", "entries/1", "").body, `"media_type"`, `"application/json"`, `"recorded_at"`, `"payload_json"`)
}

func TestRawContentGoesInAndComesOutInert(t *testing.T) {
	d := servertest.Start(t)
	c := httpAs(t, d, d.AdminToken)
	const page = "<script>alert(1)</script>"
	c.want(http.StatusOK, "POST", "facts/raw?stream=Patient%2F1&type=t&labels[k]=v&expected_revision=0", page, "Content-Type", "text/html", "Lacuna-Subject", "Zoë")
	got := c.want(http.StatusOK, "GET", "entries/1/payload", "")
	if got.body != page {
		t.Errorf("got %q", got.body)
	}
	for header, want := range map[string]string{
		"Content-Type": "application/octet-stream", "Content-Disposition": "attachment", "X-Content-Type-Options": "nosniff",
		"Content-Security-Policy": "sandbox", "Cache-Control": "no-store", "Lacuna-Media-Type": "text/html",
	} {
		wantText(t, got.header.Get(header), want)
	}
	wantText(t, c.want(http.StatusOK, "POST", "entries/read", `{"filter": {"subject": "Zoë"}}`).body, "Patient/1")
	c.want(http.StatusNotFound, "GET", "entries/1/view", "")

	large := string(randomBytes(3 << 20))
	ref := c.want(http.StatusOK, "POST", "blobs?ttl=1h", large).field("ref")
	c.want(http.StatusOK, "POST", "facts/raw?stream=s&type=t&payload_ref="+ref, "")
	paths := []string{"entries/3/payload", "blobs/" + strings.TrimPrefix(ref, "claim:")}
	for _, path := range paths {
		if c.want(http.StatusOK, "GET", path, "").body != large {
			t.Errorf("%s differs", path)
		}
	}
	c.want(http.StatusOK, "POST", "erasures", `{"erasure": {"facts": [3], "reason": "asked"}}`)
	for _, path := range paths {
		wantText(t, c.want(http.StatusGone, "GET", path, "").body, "erasure 4")
	}
}

func TestADownloadThatFailsLateIsNotTakenForWhole(t *testing.T) {
	d := servertest.Start(t)
	first := httpAs(t, d, d.AdminToken)
	ref := first.want(http.StatusOK, "POST", "blobs", string(make([]byte, 32<<20))).field("ref")
	reader := httpAs(t, d, d.Token(readerRole))
	response, err := reader.client.Do(reader.request("GET", "blobs/"+strings.TrimPrefix(ref, "claim:"), nil))
	succeed(t, err)
	defer response.Body.Close()
	first.want(http.StatusOK, "POST", "tokens/revoke", `{"name": "token-1"}`)
	if n, err := io.Copy(io.Discard, response.Body); err == nil {
		t.Errorf("%d bytes came with no error", n)
	}
}

func TestBadHTTPRequestsNameTheirCauseAndStoreNothing(t *testing.T) {
	const mark = "MARKED CONTENT"
	d := servertest.Start(t)
	c := httpAs(t, d, d.AdminToken)
	fact := func(more string) string { return `{"facts": [{"stream": "s", "type": "t", ` + more + `}]}` }
	for _, bad := range [][4]string{
		{"POST", "facts", fact(`"payload": "` + mark + `"`), "payload_json"},
		{"POST", "facts", fact(`"payload": {"a": "` + mark + `"}`), "base64"},
		{"POST", "facts", fact(`"subjects": "` + mark + `"`), "line 1:"},
		{"POST", "facts", fact(`"valid_to": "` + mark + `"`), "Timestamp"},
		{"POST", "facts", fact(`"` + mark + `": 1`), "line 1:"},
		{"POST", "facts", fact(`"subjcts": []`), `subjcts`},
		{"POST", "facts", fact(`"payload_json": 1, "payload": "AA=="`), "duplicate"},
		{"POST", "facts", fact(`"payload_json": ` + mark), "not JSON"},
		{"POST", "facts", fact(`"payload_json": 1`) + fact(`"payload_json": 2`), "line 1:"},
		{"POST", "facts", `{"facts": [`, "not JSON"},
		{"POST", "facts", `[[{"payload_json": 1}]]`, "line 1:"},
		{"POST", "facts", `{"facts": [` + strings.Repeat("{},", 70_000) + `{}]}`, "10000 facts"},
		{"POST", "facts", "", "facts"},
		{"POST", "facts/raw?stream=s&type=t&subjects=ada", mark, "must not go in a URL"},
		{"POST", "facts/raw?stream=%ff&type=t", mark, "UTF-8"},
		{"POST", "facts/raw?stream=s&type=t", strings.Repeat("x", lacunav1.MaxInline+1), "/blobs"},
		{"POST", "blobs?shard=true", mark, "shard"},
		{"POST", "erasures?dry_run=true", `{"erasure": {"stream": "s", "reason": "r"}}`, "query"},
		{"GET", "entries?filter.subject=ada", "", "must not go in a URL"},
		{"GET", "erasures?find=ada", "", "must not go in a URL"},
		{"GET", "entries?stream=s", "", "not a parameter"},
		{"GET", "entries?limit.more=1", "", "not a parameter"},
		{"GET", "entries?filter.types=a&filter.types=", "", "an empty type"},
		{"GET", "entries?filter.valid.from=2026-02-02T00:00:00Z&filter.valid.to=2026-02-01T00:00:00Z", "", "is reversed"},
		{"GET", "entries?filter.stream=%ff", "", "UTF-8"},
		{"GET", "/api/v1/tenants/%ff/status", "", "UTF-8"},
		{"GET", "entries/x/payload", "", "seq"},
		{"GET", "blobs/xyz", "", "hex"},
	} {
		body := c.want(http.StatusBadRequest, bad[0], bad[1], bad[2]).body
		if wantText(t, body, bad[3]); strings.Contains(body, mark) {
			t.Errorf("the refusal repeats content: %s", body)
		}
	}
	c.want(http.StatusNotFound, "GET", "facts", "")
	for _, name := range []string{"ada, bob", "Zo\xeb"} {
		wantText(t, c.want(http.StatusBadRequest, "POST", "facts/raw?stream=s&type=t", "", "Lacuna-Subject", name).body, "Lacuna-Subject")
	}
	if size := c.do("GET", "status", "").field("size"); size != "1" {
		t.Errorf("the chain has %s entries", size)
	}
}

func TestCrossSiteRequestsChangeNothing(t *testing.T) {
	d := servertest.Start(t)
	c := httpAs(t, d, d.AdminToken)
	for _, rules := range httpRules(t) {
		for _, rule := range rules {
			if path := pathParameter.ReplaceAllString(strings.Replace(rule.Post, "{tenant}", "default", 1), "0"); path != "" {
				wantText(t, c.do("POST", path, "{}", "Sec-Fetch-Site", "cross-site").body, lacunav1.ReasonCrossSite)
				wantText(t, c.do("POST", path, "{}", "Origin", "https://elsewhere.example").body, lacunav1.ReasonCrossSite)
			}
		}
	}
	// That protection leaves GET alone, so no GET may append an entry.
	c.want(http.StatusOK, "POST", "facts/raw?stream=s&type=t", "x", "Origin", c.base)
	for _, rules := range httpRules(t) {
		for _, rule := range rules {
			if rule.Get != "" {
				tryHTTP(c, httpRule{Get: strings.Replace(rule.Get, "{seq}", "1", 1)}, "default")
			}
		}
	}
	if size := c.do("GET", "status", "").field("size"); size != "2" {
		t.Errorf("the chain has %s entries", size)
	}
}
