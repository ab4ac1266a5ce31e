package server_test

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const (
	writerRole  = lacunav1.Role_ROLE_WRITER
	readerRole  = lacunav1.Role_ROLE_READER
	auditorRole = lacunav1.Role_ROLE_AUDITOR
	adminRole   = lacunav1.Role_ROLE_ADMIN
)

// sure returns a value whose making is not what the test is about.
func sure[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func batchOf(facts ...*lacunav1.NewFact) *lacunav1.AppendRequest {
	return &lacunav1.AppendRequest{Facts: facts}
}

func detailOf[Detail any](err error) (none Detail) {
	for _, detail := range status.Convert(err).Details() {
		if found, ok := detail.(Detail); ok {
			return found
		}
	}
	return none
}

func wantRefusal(t *testing.T, err error, code codes.Code, reason string) {
	t.Helper()
	if got := detailOf[*errdetails.ErrorInfo](err).GetReason(); status.Code(err) != code || got != reason {
		t.Errorf("got %v with the reason %q, want %v with %q", err, got, code, reason)
	}
}

func waitUntil(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// An httpCaller is curl, with a token unless that is empty.
type httpCaller struct {
	t           *testing.T
	client      *http.Client
	base, token string
}

func httpAs(t *testing.T, d *servertest.Daemon, token string) httpCaller {
	return httpCaller{t, &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}, "http://" + d.HTTPAddr, token}
}

type httpAnswer struct {
	code   int
	header http.Header
	body   string
}

// request takes a path from the root, or else from the default tenant, and headers as names and values in turn.
func (c httpCaller) request(method, path string, body io.Reader, headers ...string) *http.Request {
	if !strings.HasPrefix(path, "/") {
		path = "/api/v1/tenants/default/" + path
	}
	req := sure(http.NewRequestWithContext(c.t.Context(), method, c.base+path, body))
	if c.token != "" {
		req.Header.Set("Authorization", "Bearer "+c.token)
	}
	for i := 0; i < len(headers); i += 2 {
		if req.Header.Add(headers[i], headers[i+1]); headers[i] == "Host" {
			req.Host = headers[i+1]
		}
	}
	return req
}

func (c httpCaller) do(method, path, body string, headers ...string) httpAnswer {
	c.t.Helper()
	response, err := c.client.Do(c.request(method, path, strings.NewReader(body), headers...))
	succeed(c.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	succeed(c.t, err)
	return httpAnswer{response.StatusCode, response.Header, string(text)}
}

// want makes a request whose answer must have a code.
func (c httpCaller) want(code int, method, path, body string, headers ...string) httpAnswer {
	c.t.Helper()
	answer := c.do(method, path, body, headers...)
	if answer.code != code {
		c.t.Errorf("%s %s gave %d, want %d: %.300s", method, path, answer.code, code, answer.body)
	}
	return answer
}

func (a httpAnswer) field(name string) string {
	var fields map[string]json.RawMessage
	_ = json.Unmarshal([]byte(a.body), &fields)
	return strings.Trim(string(fields[name]), `"`)
}

func wantText(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q is not in %.2000q", part, got)
		}
	}
}
