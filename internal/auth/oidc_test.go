package auth

import (
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	"github.com/lacuna-ledger/lacuna/internal/config"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// A provider is an issuer that takes the place of the transport, so that no name is looked up and nothing is dialed.
type provider struct {
	*Issuers
	name, keysURL string
	key           ed25519.PrivateKey
	// wants is the token that it asks of every request, if any.
	wants string
	// moved redirects the request for its keys.
	moved bool
	asked []string
}

func newProvider(c config.OIDC) *provider {
	c.Audience = "lacuna"
	c.Roles = map[string][]config.Role{"clerks": {{Role: lacunav1.Role_ROLE_READER}}}
	if c.TenantClaim == "" {
		c.Tenant = "default"
	}
	p := &provider{name: c.Issuer, keysURL: "https://keys.test/jwks", key: ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))}
	p.Issuers = must(NewIssuers([]config.OIDC{c}, slog.New(slog.DiscardHandler)))
	p.issuers[0].client.Transport = p
	return p
}

func (p *provider) RoundTrip(r *http.Request) (*http.Response, error) {
	p.asked = append(p.asked, r.URL.String())
	w := httptest.NewRecorder()
	switch given := r.Header.Get("Authorization"); {
	case strings.TrimPrefix(given, "Bearer ") != p.wants:
		http.Error(w, "an inner detail, and "+given, http.StatusUnauthorized)
	case r.URL.String() != p.keysURL:
		fmt.Fprintf(w, `{"issuer": %q, "jwks_uri": %q, "id_token_signing_alg_values_supported": ["EdDSA"]}`, p.name, p.keysURL)
	case p.moved:
		http.Redirect(w, r, "http://keys.test/elsewhere", http.StatusFound)
	default:
		fmt.Fprintf(w, `{"keys": [%s]}`, must(json.Marshal(jose.JSONWebKey{Key: p.key.Public()})))
	}
	return w.Result(), nil
}

// identify signs a token with more claims, given as members of a JSON object, and presents it.
func (p *provider) identify(t *testing.T, issuer, more string) (*Identity, error) {
	payload := fmt.Appendf(nil, `{"iss": %q, "aud": "lacuna", "exp": %d, %s}`, issuer, time.Now().Add(time.Hour).Unix(), more)
	signer := must(jose.NewSigner(jose.SigningKey{Algorithm: jose.EdDSA, Key: p.key}, nil))
	return p.Identify(t.Context(), must(must(signer.Sign(payload)).CompactSerialize()))
}

func says(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "inner detail") {
		t.Errorf("got %v, want %q", err, want)
	}
}

const (
	testIssuer = "https://id.test"
	clerk      = `"sub": "u-17", "roles": ["clerks"]`
)

var readersOnly = Rule{Roles: RolesOf(lacunav1.Role_ROLE_READER)}

func TestAStepOfAClaimsPathMayHoldDots(t *testing.T) {
	for path, claim := range map[string]string{
		"kubernetes.io.serviceaccount.name":        `"kubernetes.io": {"serviceaccount": {"name": "clerks"}}`,
		"resource_access.ledger.example.org.roles": `"resource_access": {"ledger": {"roles": []}, "ledger.example.org": {"roles": "clerks"}}`,
		"https://example.org/claims.v1.0":          `"https://example.org/claims": {"v1.0": "clerks"}`,
		"a.b":                                      `"a": {"b": "others"}, "a.b": "clerks"`,
	} {
		p := newProvider(config.OIDC{Issuer: testIssuer, NameClaim: path, TenantClaim: path, RolesClaim: path})
		id, err := p.identify(t, testIssuer, claim)
		if err != nil || id.Principal.Name != "clerks" || id.Tenant != "clerks" || readersOnly.Permit(id) != nil {
			t.Errorf("%s: got %+v, %v", path, id, err)
		}
	}
}

func TestATokenWithNoRoleIsToldWhy(t *testing.T) {
	p := newProvider(config.OIDC{Issuer: testIssuer, RolesClaim: "groups"})
	for claim, cause := range map[string]string{
		`"_claim_names": {"groups": "src1"}, "_claim_sources": {"src1": {"endpoint": "https://graph.test"}}`: "group overage",
		`"hasgroups": true`: "group overage",
		`"_claim_names": {"other": "s"}, "_claim_sources": {"s": {}}`: `no claim "groups"`,
		`"roles": ["clerks"]`:      `no claim "groups"`,
		`"groups": {"clerks": {}}`: "neither a text nor a list",
		`"groups": ["clerks", 7]`:  "neither a text nor a list",
		`"groups": ["staff"]`:      "listed under roles",
		`"groups": []`:             "listed under roles",
	} {
		err := readersOnly.Permit(must(p.identify(t, testIssuer, `"sub": "u-17", `+claim)))
		says(t, err, cause)
		if !errors.Is(err, ErrDenied) {
			t.Errorf("%s: %v", claim, err)
		}
	}
	if len(p.asked) != 2 {
		t.Errorf("it asked %q", p.asked)
	}
}

func TestANameThatCannotBeReadIsNotMadeUp(t *testing.T) {
	p := newProvider(config.OIDC{Issuer: testIssuer, NameClaim: "name"})
	for _, claim := range []string{`"other": "u"`, `"name": 17`, `"name": "u\ud800"`} {
		_, err := p.identify(t, testIssuer, claim)
		says(t, err, `no text in the claim "name"`)
	}
}

func TestOnlyGoogleMayLeaveOutItsScheme(t *testing.T) {
	const google = "https://" + bareGoogle
	p := newProvider(config.OIDC{Issuer: google})
	for _, stated := range []string{google, bareGoogle} {
		if id, err := p.identify(t, stated, clerk); err != nil || id.Principal.Issuer != google {
			t.Errorf("%s: got %+v, %v", stated, id, err)
		}
	}
	p = newProvider(config.OIDC{Issuer: testIssuer})
	for _, stated := range []string{"id.test", testIssuer + "/"} {
		_, err := p.identify(t, stated, clerk)
		says(t, err, fmt.Sprintf("the token is from %q", stated))
	}
}

func TestDiscoveryWithAToken(t *testing.T) {
	file := filepath.Join(t.TempDir(), "token")
	give := func(token string) {
		if err := os.WriteFile(file, []byte(token+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	p := newProvider(config.OIDC{Issuer: testIssuer, TokenFile: file})
	for _, token := range []string{"first", "its successor"} {
		give(token)
		p.wants = token
		p.issuers[0].fetch(t.Context())
		if _, err := p.identify(t, testIssuer, clerk); err != nil || p.Failure() != nil {
			t.Errorf("%s: %v, %v", token, err, p.Failure())
		}
	}

	for cause, change := range map[string]func(*provider){
		"set token_file":       func(p *provider) { p.issuers[0].TokenFile = "" },
		"401 to the token in":  func(p *provider) { p.wants = "another" },
		"no such file":         func(p *provider) { p.issuers[0].TokenFile += "-gone" },
		"is not https":         func(p *provider) { p.keysURL = "http://keys.test/jwks" },
		"HTTP 302":             func(p *provider) { p.moved = true },
		`calls itself "other"`: func(p *provider) { p.name = "other" },
	} {
		p := newProvider(config.OIDC{Issuer: testIssuer, TokenFile: file})
		p.wants = "its successor"
		change(p)
		_, err := p.identify(t, testIssuer, clerk)
		says(t, err, "the daemon's log has the cause")
		says(t, p.Failure(), cause)
		if strings.Contains(strings.Join(p.asked, " "), "http://") {
			t.Errorf("%s: the token went to %q", cause, p.asked)
		}
	}
}
