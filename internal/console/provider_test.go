package console_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"golang.org/x/oauth2"

	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/server"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
)

// A provider signs everybody in at once, as "maria". It does what the real one of the browser tests cannot be made to.
type provider struct {
	*httptest.Server
	key *ecdsa.PrivateKey

	mu sync.Mutex
	// asked is the last authorization request.
	asked url.Values
	// claims are put over the usual ones of each ID token.
	claims    map[string]any
	refusal   string
	refreshes int
}

func startProvider(t *testing.T) (*provider, *servertest.Daemon) {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	p := &provider{key: key}
	p.Server = httptest.NewServer(p)
	t.Cleanup(p.Close)
	secret := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(secret, []byte("the-secret\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return p, servertest.Start(t, func(o *server.Options) {
		o.Config.OIDC = []config.OIDC{{
			Issuer: p.URL, Audience: "console", Tenant: "default", Roles: map[string][]config.Role{"privacy": {{Role: compliance}}},
			SignIn: &config.SignIn{Label: "Example ID", ClientSecretFile: secret},
		}}
	})
}

func (p *provider) change(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
}

func (p *provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	switch r.URL.Path {
	case "/keys":
		_ = json.NewEncoder(w).Encode(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: p.key.Public()}}})
	case "/authorize":
		p.asked = r.URL.Query()
		answer := url.Values{"state": {p.asked.Get("state")}, "code": {"the-code"}, "error": {p.refusal}}
		http.Redirect(w, r, p.asked.Get("redirect_uri")+"?"+answer.Encode(), http.StatusFound)
	case "/token":
		p.grant(w, r)
	default:
		fmt.Fprintf(w, `{"issuer": %q, "authorization_endpoint": "%[1]s/authorize", "token_endpoint": "%[1]s/token", "jwks_uri": "%[1]s/keys",
			"id_token_signing_alg_values_supported": ["ES256"]}`, p.URL)
	}
}

func (p *provider) grant(w http.ResponseWriter, r *http.Request) {
	_, secret, _ := r.BasicAuth()
	proves := oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) == p.asked.Get("code_challenge")
	refreshes := r.FormValue("refresh_token") == fmt.Sprint("refresh-", p.refreshes)
	if secret != "the-secret" || !proves && !refreshes {
		http.Error(w, `{"error": "invalid_grant"}`, http.StatusBadRequest)
		return
	}
	if refreshes {
		p.refreshes++
	}
	claims := map[string]any{
		"iss": p.URL, "aud": "console", "sub": "maria", "roles": "privacy", "nonce": p.asked.Get("nonce"), "exp": time.Now().Add(time.Hour).Unix(),
	}
	for name, value := range p.claims {
		claims[name] = value
	}
	payload, _ := json.Marshal(claims)
	signer, _ := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: p.key}, nil)
	signed, _ := signer.Sign(payload)
	token, _ := signed.CompactSerialize()
	fmt.Fprintf(w, `{"access_token": "unused", "token_type": "Bearer", "id_token": %q, "refresh_token": "refresh-%d"}`, token, p.refreshes)
}

func TestASignInReturnsOnlyToAPageOfTheConsole(t *testing.T) {
	_, d := startProvider(t)
	for to, want := range map[string]string{
		"/console/holds?from=3": "/console/holds?from=3", "": "/console/", "//127.0.0.1:1/console/": "/console/",
		"http://127.0.0.1:1/console/": "/console/", "/console/../metrics": "/console/", "/console/%2e%2e/metrics": "/console/", `/console/..\metrics`: "/console/",
	} {
		b := newBrowser(t, d)
		b.get("/console/sign-in/0?to=" + url.QueryEscape(to)).says("You are signed in").holds(`href="` + want + `">Continue`)
		b.get("/console/").says("maria", "compliance")
		b = newBrowser(t, d)
		b.post("/console/sign-in?to="+url.QueryEscape(to), "token", d.AdminToken)
		if arrived := b.visited[len(b.visited)-1]; arrived != want {
			t.Errorf("a token that was asked for %q leads to %q", to, arrived)
		}
	}
}

func TestAFailedSignInSaysWhyAndBeginsNoSession(t *testing.T) {
	p, d := startProvider(t)
	for _, c := range []struct {
		claims        map[string]any
		refusal, says string
	}{
		{refusal: "access_denied", says: "Example ID turned the sign-in down"},
		{claims: map[string]any{"nonce": "of another"}, says: "did not confirm"},
		{claims: map[string]any{"aud": "another client"}, says: "did not confirm"},
		{claims: map[string]any{"roles": "kitchen"}, says: "have no role here"},
		{claims: map[string]any{"sub": "maria@example.org"}, says: "cannot use what it says of you"},
	} {
		p.change(func() { p.claims, p.refusal = c.claims, c.refusal })
		b := newBrowser(t, d)
		b.get("/console/sign-in/0").says(c.says)
		b.get("/console/").at("/console/sign-in")
	}
	if !strings.Contains(d.Log(), "name_claim") {
		t.Error("the log does not tell the operator what to change")
	}
}

func TestOnlyTheBrowserThatBeganASignInCanEndIt(t *testing.T) {
	_, d := startProvider(t)
	b := newBrowser(t, d)
	var callback string
	b.client.CheckRedirect = func(next *http.Request, _ []*http.Request) error {
		if callback == "" && strings.Contains(next.URL.Path, "callback") {
			callback = next.URL.RequestURI()
			return http.ErrUseLastResponse
		}
		return nil
	}
	b.get("/console/sign-in/0")
	newBrowser(t, d).get(callback).says("not begun in this browser")
	b.get(callback).says("You are signed in")
	b.get(callback).says("not begun in this browser")
}

func TestATokenThatIsAboutToExpireIsRenewed(t *testing.T) {
	p, d := startProvider(t)
	p.change(func() { p.claims = map[string]any{"exp": time.Now().Add(29 * time.Second).Unix()} })
	b := newBrowser(t, d)
	b.get("/console/sign-in/0")
	p.change(func() { p.claims = map[string]any{"roles": "kitchen"} })
	b.get("/console/").is(http.StatusForbidden)
}

func TestAProviderThatIsDownLeavesTokensWorking(t *testing.T) {
	p, d := startProvider(t)
	p.Close()
	b := newBrowser(t, d)
	b.get("/console/sign-in/0").says("Example ID does not answer")
	b.post("/console/sign-in", "token", d.AdminToken).at("/console/")
}
