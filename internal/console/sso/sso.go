// Package sso gets a browser's ID token from an OIDC provider, by the authorization code flow with PKCE.
// What that token may do is for the services to say, as with any other.
package sso

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"
	"golang.org/x/sync/singleflight"

	"github.com/lacuna-ledger/lacuna/internal/auth"
	"github.com/lacuna-ledger/lacuna/internal/config"
)

const (
	timeout = 10 * time.Second
	// renewBefore is how long before its expiry a token is replaced, where the provider allows that.
	renewBefore = 30 * time.Second
)

// A Provider is an issuer at which people can sign in. It is safe for concurrent use.
type Provider struct {
	// Label is what the sign-in button calls it.
	Label string
	// Host tells one provider's callback from another's, so that none can pass a code off as another's.
	Host string

	issuer string
	client oauth2.Config
	http   *http.Client

	discovering singleflight.Group
	discovered  atomic.Pointer[oidc.Provider]
}

// Providers returns those of the issuers that have a sign-in. It contacts none.
func Providers(issuers []config.OIDC) (providers []*Provider, _ error) {
	for i, issuer := range issuers {
		if issuer.SignIn == nil {
			continue
		}
		p, err := newProvider(issuer)
		if err != nil {
			return nil, fmt.Errorf("oidc[%d].sign_in: %w", i, err)
		}
		providers = append(providers, p)
	}
	return providers, nil
}

func newProvider(c config.OIDC) (*Provider, error) {
	address, err := url.Parse(c.Issuer)
	if err != nil {
		return nil, err
	}
	trust := &tls.Config{MinVersion: tls.VersionTLS12}
	if c.CA != "" {
		trust.RootCAs, err = auth.LoadAuthorities(c.CA)
		if err != nil {
			return nil, err
		}
	}
	p := &Provider{
		Label: cmp.Or(c.SignIn.Label, address.Hostname()), Host: address.Hostname(), issuer: c.Issuer,
		client: oauth2.Config{ClientID: c.Audience, Scopes: append([]string{oidc.ScopeOpenID}, c.SignIn.Scopes...)},
		http:   &http.Client{Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: trust, DisableKeepAlives: true}, Timeout: timeout},
	}
	if c.SignIn.ClientSecretFile != "" {
		secret, err := os.ReadFile(c.SignIn.ClientSecretFile)
		if err != nil {
			return nil, err
		}
		p.client.ClientSecret = strings.TrimSpace(string(secret))
	}
	return p, nil
}

// discover asks the provider for its addresses, once. Callers share one request.
func (p *Provider) discover() (*oidc.Provider, error) {
	if known := p.discovered.Load(); known != nil {
		return known, nil
	}
	_, err, _ := p.discovering.Do("", func() (any, error) {
		found, err := oidc.NewProvider(oidc.ClientContext(context.Background(), p.http), p.issuer)
		p.discovered.CompareAndSwap(nil, found)
		return nil, err
	})
	return p.discovered.Load(), err
}

func (p *Provider) clientAt(found *oidc.Provider, callback string) *oauth2.Config {
	client := p.client
	client.RedirectURL = callback
	client.Endpoint = found.Endpoint()
	if client.ClientSecret == "" {
		client.Endpoint.AuthStyle = oauth2.AuthStyleInParams
	}
	return &client
}

// An Attempt is the secrets of one sign-in, which the browser keeps while it is at the provider.
type Attempt struct{ State, Nonce, Verifier string }

// Begin returns where to send the browser. The provider sends it back to callback.
func (p *Provider) Begin(callback string) (address string, _ Attempt, _ error) {
	found, err := p.discover()
	if err != nil {
		return "", Attempt{}, err
	}
	a := Attempt{State: rand.Text(), Nonce: rand.Text(), Verifier: oauth2.GenerateVerifier()}
	return p.clientAt(found, callback).AuthCodeURL(a.State, oidc.Nonce(a.Nonce), oauth2.S256ChallengeOption(a.Verifier)), a, nil
}

// Finish trades the code that the browser came back with for its tokens.
func (p *Provider) Finish(ctx context.Context, callback, code string, a Attempt) (*Grant, error) {
	found, err := p.discover()
	if err != nil {
		return nil, err
	}
	g := &Grant{http: p.http, client: p.clientAt(found, callback), verifier: found.Verifier(&oidc.Config{ClientID: p.client.ClientID})}
	ctx = oidc.ClientContext(ctx, p.http)
	answer, err := g.client.Exchange(ctx, code, oauth2.VerifierOption(a.Verifier))
	if err != nil {
		return nil, err
	}
	if err := g.take(ctx, answer); err != nil {
		return nil, err
	}
	if a.Nonce == "" || subtle.ConstantTimeCompare([]byte(g.id.Nonce), []byte(a.Nonce)) != 1 {
		return nil, errors.New("the ID token is of another sign-in")
	}
	return g, nil
}

// A Grant is one person's tokens. It is safe for concurrent use.
type Grant struct {
	http     *http.Client
	client   *oauth2.Config
	verifier *oidc.IDTokenVerifier

	mu           sync.Mutex
	id           *oidc.IDToken
	raw, refresh string
}

func (g *Grant) take(ctx context.Context, answer *oauth2.Token) error {
	g.refresh = answer.RefreshToken
	raw, _ := answer.Extra("id_token").(string)
	id, err := g.verifier.Verify(ctx, raw)
	if err != nil {
		return err
	}
	if g.id != nil && g.id.Subject != id.Subject {
		return errors.New("the renewed ID token is somebody else's")
	}
	g.id = id
	g.raw = raw
	return nil
}

// Token returns the ID token, which it renews shortly before it expires if the provider gave a refresh token.
// With an error it returns the last one that it has.
func (g *Grant) Token(ctx context.Context) (string, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.refresh == "" || time.Until(g.id.Expiry) > renewBefore {
		return g.raw, nil
	}
	// A refresh token may work only once, so the answer must not be lost with a page that the browser leaves.
	ctx = oidc.ClientContext(context.WithoutCancel(ctx), g.http)
	answer, err := g.client.TokenSource(ctx, &oauth2.Token{RefreshToken: g.refresh}).Token()
	if err == nil {
		err = g.take(ctx, answer)
	}
	return g.raw, err
}
