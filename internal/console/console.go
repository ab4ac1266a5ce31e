// Package console serves the web pages for compliance staff and auditors.
//
// It is a gRPC client like any other. Each page is made of calls that carry the
// signed-in person's own token, so roles and revocation are decided by the
// services, and nothing of a ledger is cached here. The browser holds only a
// session id. Names and search text arrive in POST bodies, and the session
// keeps them under a random id, which is all that a URL shows.
package console

import (
	"context"
	"embed"
	"html/template"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"google.golang.org/grpc"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Path is where the console is mounted.
const Path = "/console/"

const pagePolicy = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; " +
	"frame-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

//go:embed assets
var assets embed.FS

// Console is the handler of everything under [Path].
type Console struct {
	admin      lacunav1.AdminServiceClient
	ledger     lacunav1.LedgerServiceClient
	audit      lacunav1.AuditServiceClient
	compliance lacunav1.ComplianceServiceClient
	outlines   lacunav1.ConsoleServiceClient

	log       *slog.Logger
	now       func() time.Time
	handler   http.Handler
	templates func() map[string]*template.Template

	links         *vault[credential]
	sessions      *vault[*session]
	verifications verifications
	life          context.Context //nolint:containedctx // a verification outlasts the request that starts it
}

// New returns a console that calls the services on conn, which must add no
// credential of its own. What it runs in the background ends with life.
func New(life context.Context, conn grpc.ClientConnInterface, log *slog.Logger, now func() time.Time) *Console {
	c := &Console{
		admin: lacunav1.NewAdminServiceClient(conn), ledger: lacunav1.NewLedgerServiceClient(conn),
		audit: lacunav1.NewAuditServiceClient(conn), compliance: lacunav1.NewComplianceServiceClient(conn),
		outlines: lacunav1.NewConsoleServiceClient(conn),
		log:      log, now: now, life: life, templates: sync.OnceValue(parseTemplates),
		links:         newVault[credential](linkLife, linkLife),
		verifications: verifications{latest: map[string]verification{}},
		sessions:      newVault[*session](sessionIdle, sessionLife),
	}
	c.handler = http.NewCrossOriginProtection().Handler(c.routes())
	return c
}

func (c *Console) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /console/assets/{file}", func(w http.ResponseWriter, r *http.Request) {
		http.ServeFileFS(w, r, assets, "assets/"+r.PathValue("file"))
	})
	mux.Handle("GET /console/sign-in", c.open((*pageRequest).signInForm))
	mux.Handle("POST /console/sign-in", c.open((*pageRequest).signIn))
	mux.Handle("GET /console/link/{code}", c.open((*pageRequest).linkForm))
	mux.Handle("POST /console/link/{code}", c.open((*pageRequest).useLink))

	for pattern, serve := range map[string]page{
		"GET /console/":          (*pageRequest).unknownPage,
		"GET /console/{$}":       (*pageRequest).overview,
		"POST /console/sign-out": (*pageRequest).signOut,

		"GET /console/verification":  (*pageRequest).verification,
		"POST /console/verification": (*pageRequest).verify,
		"GET /console/checkpoint":    (*pageRequest).downloadCheckpoint,

		"GET /console/entries":                   (*pageRequest).entries,
		"POST /console/search":                   (*pageRequest).search,
		"GET /console/search/{target}":           (*pageRequest).results,
		"GET /console/entries/{seq}":             (*pageRequest).entry,
		"GET /console/entries/{seq}/stream":      (*pageRequest).timeline,
		"GET /console/entries/{seq}/derived":     (*pageRequest).derived,
		"GET /console/entries/{seq}/view":        (*pageRequest).view,
		"GET /console/entries/{seq}/file/{part}": (*pageRequest).downloadContent,
		"GET /console/entries/{seq}/proof":       (*pageRequest).downloadProof,
		"POST /console/entries/{seq}/disclosure": (*pageRequest).downloadDisclosure,

		"GET /console/erase":                   (*pageRequest).targetForm,
		"POST /console/erase":                  (*pageRequest).chooseTarget,
		"GET /console/erase/{target}":          (*pageRequest).plan,
		"POST /console/erase/{target}":         (*pageRequest).erase,
		"GET /console/erasures":                (*pageRequest).erasures,
		"POST /console/erasures":               (*pageRequest).findErasures,
		"GET /console/erasures/found/{target}": (*pageRequest).erasures,
		"GET /console/erasures/{seq}":          (*pageRequest).erasure,
		"GET /console/certificates/{seq}":      (*pageRequest).downloadCertificate,
		"GET /console/holds":                   (*pageRequest).holds,
		"POST /console/holds":                  (*pageRequest).placeHold,
		"POST /console/holds/{seq}/release":    (*pageRequest).releaseHold,
		"GET /console/retention":               (*pageRequest).retention,
		"POST /console/retention":              (*pageRequest).setRetention,
	} {
		mux.Handle(pattern, c.signedIn(serve))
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
