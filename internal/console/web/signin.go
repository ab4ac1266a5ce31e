package web

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"path"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lacuna-ledger/lacuna/internal/console/session"
	"github.com/lacuna-ledger/lacuna/internal/console/words"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A refusal is why somebody is not signed in. The address of the sign-in page carries it, and that page has its words.
type refusal string

func (r refusal) Error() string { return "the sign-in is refused: " + string(r) }

const (
	ended       refusal = "ended"
	badToken    refusal = "token"
	wrongTenant refusal = "tenant"
	noRole      refusal = "role"
	spentLink   refusal = "link"
	closed      refusal = "closed"
	mayBeClosed refusal = "may-be-closed"
	full        refusal = "full"
	lostAttempt refusal = "attempt"
)

// maxReturnSize keeps the address that was asked for within a cookie.
const maxReturnSize = 1024

// ReturnTo is the page that was asked for before the sign-in.
func (r *Request) ReturnTo() string { return ownAddress(r.Query("to")) }

// ownAddress returns the overview in place of an address that is not the console's.
func ownAddress(address string) string {
	to, err := url.Parse(address)
	if err != nil || len(address) > maxReturnSize || !strings.HasPrefix(address, Path) {
		return Path
	}
	// A browser takes a backslash for a slash.
	if strings.Contains(to.Path, `\`) || !strings.HasPrefix(path.Clean(to.Path), Path) {
		return Path
	}
	return to.RequestURI()
}

func signInAddress(why refusal, to string) string {
	address := Path + "sign-in"
	if why != "" {
		address = withParameter(address, "why", string(why))
	}
	if to != Path {
		address = withParameter(address, "to", to)
	}
	return address
}

// SignInForm asks for a token, and offers the providers.
func SignInForm(r *Request) error {
	if why := refusal(r.Query("why")); why != "" && why != ended {
		r.code = http.StatusUnprocessableEntity
	}
	return Render(r, ownTemplates, "signin", struct{}{})
}

// SignIn takes a pasted token.
func SignIn(r *Request) error {
	id, err := r.begin(session.Credential{Token: strings.Clone(r.Field("token")), Tenant: strings.Clone(r.Field("tenant"))})
	return r.enter(id, err)
}

// LinkForm spends nothing, so the preview that a chat or mail program fetches cannot use a link up.
func LinkForm(r *Request) error {
	who, err := r.Sessions.PeekLink(r.HTTP.PathValue("code"))
	if err != nil {
		return r.refuse(err, Path)
	}
	known, err := r.identify(who)
	if err != nil {
		return r.refuse(err, Path)
	}
	return Render(r, ownTemplates, "link", known)
}

// UseLink spends a link.
func UseLink(r *Request) error {
	return r.enter(r.Sessions.UseLink(r.HTTP.PathValue("code"), strings.Clone(r.Field("once")), r.begin))
}

func (r *Request) enter(id string, err error) error {
	if err != nil {
		return r.refuse(err, r.ReturnTo())
	}
	r.replaceSession(id)
	return r.GoTo(r.ReturnTo())
}

// refuse leads to the sign-in page, if that has words for the error.
func (r *Request) refuse(err error, to string) error {
	why, known := errors.AsType[refusal](err)
	_, signedIn := r.Sessions.Get(r.sessionID())
	switch {
	case errors.Is(err, session.ErrSpent) && signedIn:
		// A link that was opened twice has signed this browser in from its other tab.
		return &Stop{Code: http.StatusOK, Notice: session.Notice{
			Title: "You are signed in", Text: "That link has been used or has expired, and this browser goes on with the session that it has.",
		}}
	case errors.Is(err, session.ErrSpent):
		why = spentLink
	case errors.Is(err, session.ErrFull):
		why = full
	case !known:
		return err
	}
	return r.GoTo(signInAddress(why, to))
}

func (r *Request) identify(who session.Credential) (*lacunav1.GetStatusResponse, error) {
	if who.Token == "" || strings.ContainsFunc(who.Token, func(c rune) bool { return c <= ' ' || c > '~' }) {
		return nil, badToken
	}
	known, err := r.Admin.GetStatus(who.Attach(r.HTTP.Context()), &lacunav1.GetStatusRequest{Tenant: who.Tenant})
	switch code, reason := status.Code(err), words.ReasonOf(err); {
	case reason == lacunav1.ReasonTenantClosed && code == codes.Unauthenticated:
		return nil, mayBeClosed
	case reason == lacunav1.ReasonTenantClosed:
		return nil, closed
	case code == codes.Unauthenticated:
		return nil, fmt.Errorf("%w: %s", badToken, status.Convert(err).Message())
	case reason == lacunav1.ReasonRole:
		return nil, noRole
	case code == codes.PermissionDenied || code == codes.NotFound:
		return nil, wrongTenant
	}
	return known, err
}

func (r *Request) begin(who session.Credential) (id string, _ error) {
	known, err := r.identify(who)
	if err != nil {
		return "", err
	}
	if as := (Request{Status: known}); !as.Reads() && !as.Audits() {
		return "", noRole
	}
	// Each sign-in at a provider has a new token, so sessions are counted by the person.
	person := known.GetCaller().GetPrincipal()
	return r.Sessions.Begin(who, fmt.Sprintf("%q %q %q", known.GetTenant(), person.GetIssuer(), person.GetName()))
}

// SignOut ends the session.
func SignOut(r *Request) error {
	r.replaceSession("")
	return r.GoTo(signInAddress("", Path))
}

// turnAway answers a request that has no session, or whose token is no longer good.
func (r *Request) turnAway() {
	var why refusal
	if r.sessionID() != "" {
		r.replaceSession("")
		why = ended
	}
	to := Path
	if r.HTTP.Method == http.MethodGet {
		to = ownAddress(r.HTTP.URL.RequestURI())
	}
	http.Redirect(r.Writer, r.HTTP, signInAddress(why, to), http.StatusSeeOther)
}

// cookieName holds the port, because a browser shares a host's cookies between all its ports.
func (r *Request) cookieName() string {
	_, port, _ := net.SplitHostPort(r.HTTP.Host)
	return "lacuna_session" + port
}

func (r *Request) sessionID() string {
	cookie, err := r.HTTP.Cookie(r.cookieName())
	if err != nil {
		return ""
	}
	return cookie.Value
}

// replaceSession ends the browser's session, and gives it the one with an id, or with "" none.
func (r *Request) replaceSession(id string) {
	if old := r.sessionID(); old != id {
		r.Sessions.End(old)
	}
	cookie := &http.Cookie{Name: r.cookieName(), Value: id, Path: Path, HttpOnly: true, SameSite: http.SameSiteStrictMode, Secure: r.isSecure()}
	if id == "" {
		cookie.MaxAge = -1
	}
	http.SetCookie(r.Writer, cookie)
}

// isSecure reports whether the browser came by TLS, which a proxy may have ended. A form says so itself, in its origin.
func (r *Request) isSecure() bool {
	if origin := r.HTTP.Header.Get("Origin"); origin != "" {
		return r.HTTP.TLS != nil || strings.HasPrefix(origin, "https://")
	}
	return r.HTTPS || r.HTTP.Header.Get("X-Forwarded-Proto") == "https"
}
