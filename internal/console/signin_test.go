package console_test

import (
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lacuna-ledger/lacuna/internal/server"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const (
	writer     = lacunav1.Role_ROLE_WRITER
	reader     = lacunav1.Role_ROLE_READER
	auditor    = lacunav1.Role_ROLE_AUDITOR
	compliance = lacunav1.Role_ROLE_COMPLIANCE
)

// startWithClock returns a daemon, and what moves its clock on.
func startWithClock(t testing.TB) (*servertest.Daemon, func(time.Duration)) {
	var passed atomic.Int64
	start := time.Date(2026, 3, 2, 9, 0, 0, 0, time.UTC)
	d := servertest.Start(t, func(o *server.Options) {
		o.Now = func() time.Time { return start.Add(time.Duration(passed.Load())) }
	})
	return d, func(by time.Duration) { passed.Add(int64(by)) }
}

func newLink(t *testing.T, d *servertest.Daemon, token, tenant string) string {
	t.Helper()
	made, err := lacunav1.NewConsoleServiceClient(d.Conn(token)).CreateSignInLink(t.Context(), &lacunav1.CreateSignInLinkRequest{Tenant: tenant})
	if err != nil {
		t.Fatal(err)
	}
	if strings.Contains(made.GetUrl(), token) {
		t.Fatal("the link holds the token")
	}
	return strings.TrimPrefix(made.GetUrl(), "http://"+d.HTTPAddr)
}

func TestSignInNeedsAGoodToken(t *testing.T) {
	d := servertest.Start(t)
	d.CreateTenant("other")
	b := newBrowser(t, d)
	b.get("/").at("/console/sign-in")
	for _, token := range []string{"", "wrong", "two words", "é", d.AdminToken + "x"} {
		b.post("/console/sign-in", "token", token).is(http.StatusUnprocessableEntity).says("not accepted").lacks(d.AdminToken)
	}
	b.post("/console/sign-in", "token", d.Token(writer)).says("can only append")
	b.post("/console/sign-in", "token", d.Token(reader), "tenant", "other").says("not for this tenant")
	b.get("/console/entries").at("/console/sign-in")
	b.post("/console/sign-in", "token", " "+d.AdminToken+"\n", "tenant", "other").at("/console/").says("admin · other", "No facts yet")
}

func TestCookieIsHiddenAndHoldsNoToken(t *testing.T) {
	d := servertest.Start(t)
	for origin, secure := range map[string]bool{"http://": false, "https://": true} {
		b := newBrowser(t, d)
		b.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
		b.header.Set("Origin", origin+d.HTTPAddr)
		got := b.post("/console/sign-in", "token", d.AdminToken).is(http.StatusSeeOther)
		cookie, err := http.ParseSetCookie(got.header.Get("Set-Cookie"))
		if err != nil || !cookie.HttpOnly || cookie.SameSite != http.SameSiteStrictMode || cookie.Secure != secure || strings.Contains(cookie.Raw, d.AdminToken) {
			t.Errorf("from %s the cookie is %v (%v)", origin, cookie, err)
		}
	}
}

func TestLinkWorksOnceAndBriefly(t *testing.T) {
	d, wait := startWithClock(t)
	d.CreateTenant("other")
	link, preview, b := newLink(t, d, d.AdminToken, "other"), newBrowser(t, d), newBrowser(t, d)
	preview.get(link).says("signs you in to other")
	preview.get("/console/").at("/console/sign-in")
	b.post(link).at("/console/").says("admin · other")
	preview.post(link).says("has been used")

	link = newLink(t, d, d.Token(auditor), "")
	wait(4 * time.Minute)
	preview.get(link).says("(auditor)")
	wait(time.Minute)
	preview.post(link).says("has expired")
	if _, err := lacunav1.NewConsoleServiceClient(d.Conn("")).CreateSignInLink(t.Context(), new(lacunav1.CreateSignInLinkRequest)); err == nil {
		t.Error("a link was made without a credential")
	}
}

func TestSessionEnds(t *testing.T) {
	d, wait := startWithClock(t)
	for name, end := range map[string]func(*browser){
		"sign out": func(b *browser) { b.post("/console/sign-out") },
		"idle":     func(*browser) { wait(30 * time.Minute) },
		"old": func(b *browser) {
			for range 35 {
				wait(20 * time.Minute)
				b.get("/console/holds").at("/console/holds")
			}
			wait(20 * time.Minute)
		},
		"revoked": func(*browser) {
			list, _ := d.Admin().ListTokens(t.Context(), new(lacunav1.ListTokensRequest))
			for _, token := range list.GetTokens() {
				_, _ = d.Admin().RevokeToken(t.Context(), &lacunav1.RevokeTokenRequest{Name: token.GetName()})
			}
		},
	} {
		b := signInAs(t, d, compliance)
		home, _ := url.Parse(b.base + "/console/")
		copied := newBrowser(t, d)
		copied.client.Jar.SetCookies(home, b.client.Jar.Cookies(home))
		copied.get("/console/").at("/console/")
		end(b)
		if got := copied.get("/console/").says("Your session has ended"); got.path != "/console/sign-in" {
			t.Errorf("%s: the session goes on", name)
		}
	}
}

func TestSigningInOftenEndsOnlyOnesOwnSessions(t *testing.T) {
	d, wait := startWithClock(t)
	other, first := signInAs(t, d, reader), signIn(t, d, d.AdminToken)
	for range 16 {
		wait(time.Second)
		signIn(t, d, d.AdminToken)
	}
	first.get("/console/").at("/console/sign-in")
	other.get("/console/").at("/console/")
}
