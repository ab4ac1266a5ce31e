// Package console serves the web pages for compliance staff and auditors.
//
// It is a gRPC client like any other. Each page is made of calls that carry the
// signed-in person's own token, so roles and revocation are decided by the
// services, and nothing of a ledger is cached here. The browser holds only a
// session id. Names and search text arrive in POST bodies, and the session
// keeps them under a random id, which is all that a URL shows.
//
//	browse   the pages that only read: overview, search, people, facts, verification
//	forget   the pages that decide: erasures, holds, retention, approvals, consumers
//	web      what every page has: the request, signing in, the layout
//	session  what is kept of a browser       sso    sign-in at an OIDC provider
//	view     makes a stored view safe        words  plain words for an officer
package console

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"google.golang.org/grpc"

	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/console/browse"
	"github.com/lacuna-ledger/lacuna/internal/console/forget"
	"github.com/lacuna-ledger/lacuna/internal/console/session"
	"github.com/lacuna-ledger/lacuna/internal/console/sso"
	"github.com/lacuna-ledger/lacuna/internal/console/web"
)

// Path is where the console is mounted.
const Path = web.Path

const pagePolicy = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; " +
	"frame-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// Options are what a console needs.
type Options struct {
	// Services must add no credential of its own.
	Services grpc.ClientConnInterface
	// Issuers that have a sign-in get a button.
	Issuers []config.OIDC
	// HTTPS says that browsers come by TLS, which a proxy may end.
	HTTPS bool
	Log   *slog.Logger
	Now   func() time.Time
}

// Console is the handler of everything under [Path].
type Console struct {
	site    *web.Site
	handler http.Handler
}

// New returns a console. What it runs in the background ends with life.
func New(life context.Context, o Options) (*Console, error) {
	providers, err := sso.Providers(o.Issuers)
	if err != nil {
		return nil, err
	}
	site := &web.Site{
		Services: web.NewServices(o.Services), Sessions: session.NewStore(o.Now), Providers: providers,
		HTTPS: o.HTTPS, Log: o.Log, Now: o.Now, Life: life,
	}
	return &Console{site, http.NewCrossOriginProtection().Handler(routes(site))}, nil
}

func routes(s *web.Site) http.Handler {
	checks := browse.NewVerifier()
	mux := http.NewServeMux()
	for pattern, handler := range map[string]http.Handler{
		"GET /console/assets/{file}":      http.HandlerFunc(web.Asset),
		"GET /console/sign-in":            s.Open(web.SignInForm),
		"POST /console/sign-in":           s.Open(web.SignIn),
		"GET /console/sign-in/{provider}": s.Open(web.GoToProvider),
		"GET /console/callback/{host}":    s.Open(web.ReturnFromProvider),
		"GET /console/link/{code}":        s.Open(web.LinkForm),
		"POST /console/link/{code}":       s.Open(web.UseLink),
		"POST /console/sign-out":          s.Page(web.SignOut),

		"GET /console/":              s.Page(web.UnknownPage),
		"GET /console/{$}":           s.Page(checks.Overview),
		"GET /console/verification":  s.Page(checks.Verification),
		"POST /console/verification": s.Form(checks.Verify),
		"GET /console/checkpoint":    s.Page(browse.DownloadCheckpoint),
		"GET /console/system":        s.Page(browse.System),

		"GET /console/entries":                 s.Page(browse.Entries),
		"POST /console/search":                 s.Form(browse.Search),
		"GET /console/search/{target}":         s.Page(browse.Results),
		"GET /console/people/{target}":         s.Page(browse.Person),
		"POST /console/people/{target}":        s.Form(browse.ChangeNames),
		"GET /console/people/{target}/readers": s.Page(browse.ReadersOfPerson),
		"POST /console/copy":                   s.Form(browse.ChooseCopy),
		"GET /console/copy/{target}":           s.Page(browse.CopyForm),
		"POST /console/copy/{target}":          s.Page(browse.DownloadCopy),

		"GET /console/entries/{seq}":             s.Page(checks.Entry),
		"GET /console/entries/{seq}/stream":      s.Page(browse.Timeline),
		"GET /console/entries/{seq}/derived":     s.Page(browse.Derived),
		"GET /console/entries/{seq}/readers":     s.Page(browse.ReadersOfFact),
		"GET /console/entries/{seq}/view":        s.Page(browse.View),
		"GET /console/entries/{seq}/full":        s.Page(browse.FullView),
		"GET /console/entries/{seq}/file/{part}": s.Page(browse.DownloadContent),
		"GET /console/entries/{seq}/proof":       s.Page(browse.DownloadProof),
		"POST /console/entries/{seq}/disclosure": s.Page(browse.DownloadDisclosure),

		"GET /console/erase":                  s.Page(forget.TargetForm),
		"POST /console/erase":                 s.Form(forget.ChooseTarget),
		"GET /console/erase/{target}":         s.Page(forget.Plan),
		"POST /console/erase/{target}/change": s.Form(forget.ChangePlan),
		"POST /console/erase/{target}":        s.Form(forget.Erase),
		"GET /console/erasures":               s.Page(forget.Erasures),
		"POST /console/erasures":              s.Form(forget.FindErasures),
		"GET /console/found/{target}":         s.Page(forget.Erasures),
		"GET /console/erasures/{seq}":         s.Page(forget.Erasure),
		"GET /console/erasures/{seq}/readers": s.Page(browse.ReadersOfErasure),
		"GET /console/certificates/{seq}":     s.Page(forget.DownloadCertificate),

		"GET /console/holds":                s.Page(forget.Holds),
		"POST /console/holds":               s.Form(forget.ChooseHold),
		"GET /console/hold/{target}":        s.Page(forget.HoldQuestion),
		"POST /console/hold/{target}":       s.Form(forget.PlaceHold),
		"GET /console/holds/released":       s.Page(forget.ReleasedHolds),
		"GET /console/holds/{seq}":          s.Page(forget.Hold),
		"POST /console/holds/{seq}/release": s.Form(forget.ReleaseHold),

		"GET /console/retention":               s.Page(forget.Rules),
		"POST /console/retention":              s.Form(forget.SetRule),
		"GET /console/retention/weaker":        s.Page(forget.WeakerRule),
		"GET /console/retention/{seq}":         s.Page(forget.Rule),
		"GET /console/retention/{seq}/remove":  s.Page(forget.RemovalForm),
		"POST /console/retention/{seq}/remove": s.Form(forget.RemoveRule),

		"GET /console/approvals":                s.Page(forget.Approvals),
		"GET /console/approvals/{seq}":          s.Page(forget.Approval),
		"POST /console/approvals/{seq}/approve": s.Form(forget.Approve),
		"POST /console/approvals/{seq}/reject":  s.Form(forget.Reject),
		"POST /console/consumers/remove":        s.Form(forget.RemoveConsumer),
	} {
		mux.Handle(pattern, handler)
	}
	return mux
}

func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	h.Set("Cache-Control", "no-store")
	h.Set("Content-Security-Policy", pagePolicy)
	h.Set("Cross-Origin-Opener-Policy", "same-origin")
	// With no-referrer a browser would send "Origin: null", which is refused as cross-site.
	h.Set("Referrer-Policy", "same-origin")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("X-DNS-Prefetch-Control", "off")
	c.handler.ServeHTTP(w, r)
}

// NewLink returns the path of a link that signs one browser in with a token, which the caller has checked.
func (c *Console) NewLink(token, tenant string) (path string, expires time.Time, _ error) {
	code, expires, err := c.site.Sessions.NewLink(session.Credential{Token: token, Tenant: tenant})
	return Path + "link/" + code, expires, err
}

// Sweep drops expired sessions and links until the console's life ends.
func (c *Console) Sweep() { c.site.Sessions.Sweep(c.site.Life) }
