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

func (v *visit) signInForm() error { return render(v, "signin", struct{}{}) }

func (v *visit) signIn() error {
	who := credential{strings.Clone(v.Field("token")), strings.Clone(v.Field("tenant"))}
	return v.orForm(v.begin(who), (*visit).signInForm)
}

// linkForm spends nothing, so the preview that a chat or mail program fetches cannot use a link up.
func (v *visit) linkForm() error {
	who, ok := v.links.get(v.r.PathValue("code"), v.now())
	if !ok {
		return v.orForm(errLink, (*visit).signInForm)
	}
	known, err := v.identify(who)
	if err != nil {
		return v.orForm(err, (*visit).signInForm)
	}
	return render(v, "link", known)
}

func (v *visit) useLink() error {
	who, ok := v.links.take(v.r.PathValue("code"), v.now())
	if !ok {
		return v.orForm(errLink, (*visit).signInForm)
	}
	return v.orForm(v.begin(who), (*visit).signInForm)
}

func (v *visit) identify(who credential) (*lacunav1.GetStatusResponse, error) {
	if who.token == "" || strings.ContainsFunc(who.token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, errToken
	}
	known, err := v.admin.GetStatus(who.attach(v.r.Context()), &lacunav1.GetStatusRequest{Tenant: who.tenant})
	switch status.Code(err) {
	case codes.Unauthenticated:
		return nil, errToken
	case codes.PermissionDenied:
		return nil, badInput("that token is not for this tenant; leave the tenant empty to use the token's own")
	default:
		return known, err
	}
}

func (v *visit) begin(who credential) error {
	known, err := v.identify(who)
	if err != nil {
		return err
	}
	if as := (visit{Status: known}); !as.Reads() && !as.Audits() {
		return badInput("that token can only append. The console needs the reader, auditor, compliance or admin role")
	}
	v.sessions.take(v.sessionID(), v.now())
	id, err := v.sessions.put(digestOf(who.token), &session{credential: who, formKey: rand.Text()}, v.now())
	if err != nil {
		return status.Error(codes.ResourceExhausted, err.Error())
	}
	v.setCookie(id, 0)
	return v.goTo("")
}

func (v *visit) signOut() error {
	v.end()
	return v.goTo("sign-in")
}

// turnAway answers a request that has no session, or whose token is no longer good.
func (v *visit) turnAway() {
	to := "sign-in"
	if v.sessionID() != "" {
		v.end()
		to += "?ended=1"
	}
	_ = v.goTo("%s", to)
}

func (v *visit) end() {
	v.sessions.take(v.sessionID(), v.now())
	v.setCookie("", -1)
}

// cookieName holds the port, because a browser shares a host's cookies between all its ports.
func (v *visit) cookieName() string {
	_, port, _ := net.SplitHostPort(v.r.Host)
	return "lacuna_session" + port
}

func (v *visit) sessionID() string {
	cookie, err := v.r.Cookie(v.cookieName())
	if err != nil {
		return ""
	}
	return cookie.Value
}

func (v *visit) setCookie(id string, maxAge int) {
	http.SetCookie(v.w, &http.Cookie{
		Name: v.cookieName(), Value: id, Path: Path, MaxAge: maxAge, HttpOnly: true, SameSite: http.SameSiteStrictMode,
		// The origin tells of TLS that a proxy ends.
		Secure: v.r.TLS != nil || strings.HasPrefix(v.r.Header.Get("Origin"), "https://"),
	})
}
