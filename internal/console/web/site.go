// Package web has what every page of the console needs: its request and who made that, forms, lists, downloads and the layout.
package web

import (
	"context"
	"crypto/subtle"
	"embed"
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"google.golang.org/grpc"

	"github.com/lacuna-ledger/lacuna/internal/console/session"
	"github.com/lacuna-ledger/lacuna/internal/console/sso"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Path is where the console is mounted.
const Path = "/console/"

//go:embed assets
var assets embed.FS

// Services are all that the console reaches a ledger by.
type Services struct {
	Admin      lacunav1.AdminServiceClient
	Ledger     lacunav1.LedgerServiceClient
	Audit      lacunav1.AuditServiceClient
	Compliance lacunav1.ComplianceServiceClient
	Approvals  lacunav1.ApprovalServiceClient
	Consumers  lacunav1.ConsumerServiceClient
	Accesses   lacunav1.AccessServiceClient
	Console    lacunav1.ConsoleServiceClient
	Cluster    lacunav1.ClusterServiceClient
}

// NewServices returns the clients on a connection.
func NewServices(conn grpc.ClientConnInterface) Services {
	return Services{
		Admin: lacunav1.NewAdminServiceClient(conn), Ledger: lacunav1.NewLedgerServiceClient(conn),
		Audit: lacunav1.NewAuditServiceClient(conn), Compliance: lacunav1.NewComplianceServiceClient(conn),
		Approvals: lacunav1.NewApprovalServiceClient(conn), Consumers: lacunav1.NewConsumerServiceClient(conn),
		Accesses: lacunav1.NewAccessServiceClient(conn), Console: lacunav1.NewConsoleServiceClient(conn),
		Cluster: lacunav1.NewClusterServiceClient(conn),
	}
}

// Site is what all requests share.
type Site struct {
	Services
	Sessions  *session.Store
	Providers []*sso.Provider
	// HTTPS says that browsers come by TLS.
	HTTPS bool
	Log   *slog.Logger
	Now   func() time.Time
	Life  context.Context //nolint:containedctx // a verification outlasts the request that starts it
}

// A Handler answers one request. If it returns an error it has written nothing.
type Handler func(*Request) error

// Asset serves a style sheet, the script or the icon.
func Asset(w http.ResponseWriter, r *http.Request) {
	http.ServeFileFS(w, r, assets, "assets/"+r.PathValue("file"))
}

// UnknownPage answers an address that no page has.
func UnknownPage(*Request) error { return ErrNoPage }

// Open serves a page to anybody.
func (s *Site) Open(serve Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r := &Request{Site: s, Writer: w, HTTP: request, code: http.StatusOK}
		err := r.checkQuery()
		if err == nil {
			err = r.readForm()
		}
		if err == nil {
			err = serve(r)
		}
		if err != nil {
			r.fail(err)
		} else if r.result.Next != "" {
			http.Redirect(w, request, r.result.Next, http.StatusSeeOther)
		}
	})
}

// Page serves a page or a file to somebody who is signed in. It asks the daemon
// who that is on every request, so a revocation ends the session at once.
func (s *Site) Page(serve Handler) http.Handler {
	return s.Open(func(r *Request) (err error) {
		var ok bool
		r.Session, ok = s.Sessions.Get(r.sessionID())
		if !ok {
			return errSignedOut
		}
		r.Ctx = r.Attach(r.HTTP.Context())
		r.Status, err = s.Admin.GetStatus(r.Ctx, &lacunav1.GetStatusRequest{Tenant: r.Tenant})
		if err != nil {
			return err
		}
		if r.HTTP.Method == http.MethodPost && subtle.ConstantTimeCompare([]byte(r.Field("form_key")), []byte(r.FormKey)) != 1 {
			return errForeignForm
		}
		if text := r.HTTP.PathValue("seq"); text != "" {
			r.Seq, err = strconv.ParseUint(text, 10, 64)
			if err != nil {
				return ErrNoPage
			}
		}
		if r.HTTP.Method != http.MethodPost {
			r.takeResult()
		}
		return serve(r)
	})
}
