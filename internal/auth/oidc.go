package auth

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/config"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

const (
	issuerTimeout = 10 * time.Second
	// maxVerified is how many tokens are remembered, so that a signature is not checked on every call.
	maxVerified = 8192
	// maxVerifying is how many calls, whose callers are still strangers, may wait for an issuer.
	maxVerifying = 1024
	// bareGoogle is how some of Google's tokens name it. go-oidc makes this one exception too.
	bareGoogle = "accounts.google.com"
)

// ErrIssuerDown reports an OIDC issuer that could not be asked for its configuration or its keys.
var ErrIssuerDown = errors.New("the OIDC issuer does not answer")

// Issuers verifies OIDC bearer tokens. It is safe for concurrent use.
type Issuers struct {
	issuers   []*issuer
	verifying atomic.Int64

	mu       sync.RWMutex
	verified map[TokenHash]*Identity
}

// NewIssuers contacts nobody: an issuer that is down must not keep the daemon from starting.
func NewIssuers(configs []config.OIDC, log *slog.Logger) (*Issuers, error) {
	all := &Issuers{verified: map[TokenHash]*Identity{}}
	for i, c := range configs {
		trust := &tls.Config{MinVersion: tls.VersionTLS12}
		if c.CA != "" {
			var err error
			trust.RootCAs, err = LoadAuthorities(c.CA)
			if err != nil {
				return nil, fmt.Errorf("oidc[%d].ca: %w", i, err)
			}
		}
		transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: trust, DisableKeepAlives: true}
		client := &http.Client{Transport: transport, Timeout: issuerTimeout}
		if c.TokenFile != "" {
			// The token goes only where the configuration or the issuer's own document says.
			client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
		}
		all.issuers = append(all.issuers, &issuer{OIDC: c, client: client, log: log})
	}
	return all, nil
}

// Run keeps the issuers' keys fresh until ctx ends.
func (s *Issuers) Run(ctx context.Context) {
	var workers sync.WaitGroup
	for _, issuer := range s.issuers {
		workers.Go(func() { issuer.keepFresh(ctx, cmp.Or(time.Duration(issuer.Refresh), defaultRefresh)) })
	}
	workers.Wait()
}

// Failure says which issuers did not answer when they were last asked, or is nil.
func (s *Issuers) Failure() error {
	var failures []error
	for _, issuer := range s.issuers {
		if failure := issuer.failure.Load(); failure != nil {
			failures = append(failures, fmt.Errorf("%s: %w", issuer.Issuer, *failure))
		}
	}
	return errors.Join(failures...)
}

// Identify returns whose a token is. It may have expired: see [Identity.Check].
func (s *Issuers) Identify(ctx context.Context, token string) (*Identity, error) {
	hash := hashToken(token)
	s.mu.RLock()
	known := s.verified[hash]
	s.mu.RUnlock()
	if known != nil && known.signer.trusted(time.Now()) {
		return known, nil
	}
	verifying := s.verifying.Add(1)
	defer s.verifying.Add(-1)
	if verifying > maxVerifying {
		return nil, fmt.Errorf("%w: %d calls wait for it already", ErrIssuerDown, maxVerifying)
	}
	stated := statedIssuer(token)
	if stated == "" {
		return nil, unauthenticated("the token is neither Lacuna's nor a signed JWT that names a configured OIDC issuer")
	}
	err := unauthenticated(fmt.Sprintf("the token is from %.200q, and no configured OIDC issuer is spelled exactly so", stated))
	for _, issuer := range s.issuers {
		if issuer.Issuer != stated {
			continue
		}
		var id *Identity
		id, err = issuer.identify(ctx, token)
		if err == nil {
			s.remember(hash, id)
			return id, nil
		}
	}
	return nil, err
}

func (s *Issuers) remember(hash TokenHash, id *Identity) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.verified) == maxVerified {
		clear(s.verified)
	}
	s.verified[hash] = id
}

// statedIssuer reads a token without believing it, to choose who verifies it.
func statedIssuer(token string) string {
	var stated struct {
		Issuer string `json:"iss"`
	}
	_, rest, _ := strings.Cut(token, ".")
	encoded, _, _ := strings.Cut(rest, ".")
	payload, err := base64.RawURLEncoding.DecodeString(encoded)
	if err != nil || json.Unmarshal(payload, &stated) != nil {
		return ""
	}
	if stated.Issuer == bareGoogle {
		return "https://" + bareGoogle
	}
	return stated.Issuer
}

// verify checks a token, and returns the key that signed it.
func (i *issuer) verify(ctx context.Context, raw string) (*oidc.IDToken, *signingKey, error) {
	known := i.current.Load()
	if known != nil {
		token, check, err := i.verifyWith(ctx, known, raw)
		if !check.unknown {
			return token, check.signer, err
		}
	}
	newest, err := i.ask(ctx, known)
	if err != nil {
		return nil, nil, err
	}
	token, check, err := i.verifyWith(ctx, newest, raw)
	return token, check.signer, err
}

func (i *issuer) verifyWith(ctx context.Context, keys *published, raw string) (*oidc.IDToken, *signatureCheck, error) {
	check := &signatureCheck{published: keys}
	verifier := oidc.NewVerifier(i.Issuer, check, &oidc.Config{ClientID: i.Audience, SupportedSigningAlgs: keys.Algorithms})
	token, err := verifier.Verify(ctx, raw)
	if err != nil {
		return nil, check, unauthenticated(err.Error())
	}
	return token, check, nil
}

func (i *issuer) identify(ctx context.Context, raw string) (*Identity, error) {
	token, signer, err := i.verify(ctx, raw)
	if err != nil {
		return nil, err
	}
	var all claims
	if err := token.Claims(&all); err != nil {
		return nil, unauthenticated("the token's claims are not a JSON object")
	}
	nameClaim := cmp.Or(i.NameClaim, "sub")
	id := &Identity{
		Principal: chain.Principal{Name: all.text(nameClaim), Source: entryv1.Source_SOURCE_OIDC, Issuer: i.Issuer},
		Tenant:    cmp.Or(i.Tenant, all.text(i.TenantClaim)),
		expires:   token.Expiry,
		signer:    signer,
	}
	if id.Principal.Name == "" {
		return nil, unauthenticated(fmt.Sprintf("the token has no text in the claim %q; name_claim chooses another", nameClaim))
	}
	if err := chain.ValidatePermanent(nameClaim, id.Principal.Name); err != nil {
		return nil, unauthenticated(fmt.Sprintf("name_claim must choose a claim that can stand in entries for ever: %v", err))
	}
	if id.Tenant == "" {
		return nil, unauthenticated(fmt.Sprintf("the claim %q does not name one tenant", i.TenantClaim))
	}
	rolesClaim := cmp.Or(i.RolesClaim, "roles")
	for _, value := range all.list(rolesClaim) {
		id.Roles |= configured(i.Roles[value])
	}
	if id.Roles == 0 {
		id.whyNoRole = all.whyNoRole(rolesClaim)
	}
	return id, nil
}
