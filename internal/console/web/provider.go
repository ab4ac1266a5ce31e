package web

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/lacuna-ledger/lacuna/internal/console/session"
	"github.com/lacuna-ledger/lacuna/internal/console/sso"
)

const (
	// attemptLife is how long somebody may stay at the provider.
	attemptLife = 10 * time.Minute
	// attemptCookie is followed by the attempt's state, so that two tabs can sign in at once.
	attemptCookie = "lacuna_sign_in_"
	callbackPath  = Path + "callback/"
)

func (r *Request) provider(place string) (*sso.Provider, bool) {
	i, err := strconv.Atoi(place)
	if err != nil || i < 0 || i >= len(r.Providers) {
		return nil, false
	}
	return r.Providers[i], true
}

// callback takes the browser's word for the host, since the provider returns only to addresses that it was told of.
func (r *Request) callback(p *sso.Provider) string {
	address := url.URL{Scheme: "http", Host: r.HTTP.Host, Path: callbackPath + p.Host}
	if r.isSecure() {
		address.Scheme = "https"
	}
	return address.String()
}

// keepAttempt leaves an attempt with the browser, so strangers cost no memory and any member of a cluster can finish it.
func (r *Request) keepAttempt(state string, kept url.Values, seconds int) {
	http.SetCookie(r.Writer, &http.Cookie{
		Name: attemptCookie + state, Value: kept.Encode(), Path: callbackPath, MaxAge: seconds,
		HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: r.isSecure(),
	})
}

// GoToProvider begins a sign-in at a provider.
func GoToProvider(r *Request) error {
	place := r.HTTP.PathValue("provider")
	p, known := r.provider(place)
	if !known {
		return ErrNoPage
	}
	address, attempt, err := p.Begin(r.callback(p))
	if err != nil {
		return r.providerFailed(p, "does not answer", err, r.ReturnTo())
	}
	kept := url.Values{"provider": {place}, "nonce": {attempt.Nonce}, "verifier": {attempt.Verifier}, "to": {r.ReturnTo()}}
	r.keepAttempt(attempt.State, kept, int(attemptLife.Seconds()))
	return r.GoTo(address)
}

// ReturnFromProvider ends a sign-in that this browser began.
func ReturnFromProvider(r *Request) error {
	cookie, err := r.HTTP.Cookie(attemptCookie + r.Query("state"))
	if err != nil {
		return r.refuse(lostAttempt, Path)
	}
	r.keepAttempt(r.Query("state"), nil, -1)
	kept, _ := url.ParseQuery(cookie.Value) // what cannot be read names no provider
	to := ownAddress(kept.Get("to"))
	p, known := r.provider(kept.Get("provider"))
	if !known || p.Host != r.HTTP.PathValue("host") {
		return r.refuse(lostAttempt, to)
	}
	if problem := r.Query("error"); problem != "" {
		return r.providerFailed(p, "turned the sign-in down", errors.New(problem+": "+r.Query("error_description")), to)
	}
	grant, err := p.Finish(r.HTTP.Context(), r.callback(p), r.Query("code"), sso.Attempt{Nonce: kept.Get("nonce"), Verifier: kept.Get("verifier")})
	if err != nil {
		return r.providerFailed(p, "did not confirm the sign-in", err, to)
	}
	renew := r.renewer(p, grant)
	id, err := r.begin(session.Credential{Token: renew(r.HTTP.Context()), Renew: renew})
	if errors.Is(err, badToken) {
		return r.providerFailed(p, "signed you in, but the ledger cannot use what it says of you", err, to)
	}
	if err != nil {
		return r.refuse(err, to)
	}
	r.replaceSession(id)
	// A redirect would still count as coming from the provider's site, and the browser would hold the new cookie back.
	return Render(r, ownTemplates, "arrived", to)
}

func (s *Site) renewer(p *sso.Provider, grant *sso.Grant) func(context.Context) string {
	return func(ctx context.Context) string {
		token, err := grant.Token(ctx)
		if err != nil {
			s.Log.Warn("a session's token was not renewed, so the session ends with it", "provider", p.Host, "error", err)
		}
		return token
	}
}

// providerFailed keeps the cause from strangers, since it may quote the provider's own answer.
func (r *Request) providerFailed(p *sso.Provider, what string, cause error, to string) error {
	r.Log.Warn("a sign-in at an OIDC provider failed", "provider", p.Host, "error", cause)
	return &Stop{Code: http.StatusBadGateway, Notice: session.Notice{
		Title: "You are not signed in", Text: p.Label + " " + what + ". Whoever runs this ledger finds the cause in its log.",
		Links: []session.Link{{Text: "Try again", Address: signInAddress("", to)}},
	}}
}
