package console

import (
	"crypto/rand"
	"net"
	"net/http"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

var (
	errToken = badInput("that token is not accepted: it may be mistyped, expired or revoked")
	errLink  = badInput("that link has been used or has expired. Ask for a new one, or sign in with a token")
)

// NewLink returns the path of a link that signs one browser in with a token,
// which the caller has checked.
func (c *Console) NewLink(token, tenant string) (path string, expires time.Time, _ error) {
	now := c.now()
	code, err := c.links.put(digestOf(token), credential{token, tenant}, now)
	return Path + "link/" + code, now.Add(linkLife), err
}

func (r *pageRequest) signInForm() error { return render(r, "signin", struct{}{}) }

func (r *pageRequest) signIn() error {
	who := credential{strings.Clone(r.Field("token")), strings.Clone(r.Field("tenant"))}
	return r.orForm(r.begin(who), r.signInForm)
}

// linkForm spends nothing, so the preview that a chat or mail program fetches cannot use a link up.
func (r *pageRequest) linkForm() error {
	who, ok := r.links.get(r.request.PathValue("code"), r.now())
	if !ok {
		return r.orForm(errLink, r.signInForm)
	}
	known, err := r.identify(who)
	if err != nil {
		return r.orForm(err, r.signInForm)
	}
	return render(r, "link", known)
}

func (r *pageRequest) useLink() error {
	who, ok := r.links.take(r.request.PathValue("code"), r.now())
	if !ok {
		return r.orForm(errLink, r.signInForm)
	}
	return r.orForm(r.begin(who), r.signInForm)
}

func (r *pageRequest) identify(who credential) (*lacunav1.GetStatusResponse, error) {
	if who.token == "" || strings.ContainsFunc(who.token, func(c rune) bool { return c <= ' ' || c > '~' }) {
		return nil, errToken
	}
	known, err := r.admin.GetStatus(who.attach(r.request.Context()), &lacunav1.GetStatusRequest{Tenant: who.tenant})
	switch status.Code(err) {
	case codes.Unauthenticated:
		return nil, errToken
	case codes.PermissionDenied:
		return nil, badInput("that token is not for this tenant; leave the tenant empty to use the token's own")
	default:
		return known, err
	}
}

func (r *pageRequest) begin(who credential) error {
	known, err := r.identify(who)
	if err != nil {
		return err
	}
	if as := (pageRequest{Status: known}); !as.Reads() && !as.Audits() {
		return badInput("that token can only append. The console needs the reader, auditor, compliance or admin role")
	}
	r.sessions.take(r.sessionID(), r.now())
	id, err := r.sessions.put(digestOf(who.token), &session{credential: who, FormKey: rand.Text()}, r.now())
	if err != nil {
		return status.Error(codes.ResourceExhausted, err.Error())
	}
	r.setCookie(id, 0)
	return r.goTo("")
}

func (r *pageRequest) signOut() error {
	r.end()
	return r.goTo("sign-in")
}

// turnAway answers a request that has no session, or whose token is no longer good.
func (r *pageRequest) turnAway() {
	to := "sign-in"
	if r.sessionID() != "" {
		r.end()
		to += "?ended=1"
	}
	_ = r.goTo("%s", to)
}

func (r *pageRequest) end() {
	r.sessions.take(r.sessionID(), r.now())
	r.setCookie("", -1)
}

// cookieName holds the port, because a browser shares a host's cookies between all its ports.
func (r *pageRequest) cookieName() string {
	_, port, _ := net.SplitHostPort(r.request.Host)
	return "lacuna_session" + port
}

func (r *pageRequest) sessionID() string {
	cookie, err := r.request.Cookie(r.cookieName())
	if err != nil {
		return ""
	}
	return cookie.Value
}

func (r *pageRequest) setCookie(id string, maxAge int) {
	http.SetCookie(r.writer, &http.Cookie{
		Name: r.cookieName(), Value: id, Path: Path, MaxAge: maxAge, HttpOnly: true, SameSite: http.SameSiteStrictMode,
		// The origin tells of TLS that a proxy ends.
		Secure: r.request.TLS != nil || strings.HasPrefix(r.request.Header.Get("Origin"), "https://"),
	})
}
