package server_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/server"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// A rotatingIssuer publishes the keys that a test gives it, and counts who asks.
type rotatingIssuer struct {
	testIssuer
	document atomic.Value
	fetches  atomic.Int64
}

func newSigningKey() *ecdsa.PrivateKey { return sure(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)) }

func (i *rotatingIssuer) publish(keys ...*ecdsa.PrivateKey) {
	encoded := []string{`{"kty": "of a later standard"}`}
	for _, key := range keys {
		point := sure(key.PublicKey.Bytes())
		encoded = append(encoded, fmt.Sprintf(`{"kty": "EC", "crv": "P-256", "x": %q, "y": %q}`, urlText(point[1:33]), urlText(point[33:])))
	}
	i.document.Store(`{"keys": [` + strings.Join(encoded, ",") + `]}`)
}

func startRotatingIssuer(t *testing.T, refresh time.Duration) (*rotatingIssuer, *servertest.Daemon) {
	i := new(rotatingIssuer)
	i.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case i.down.Load():
			http.Error(w, "an inner detail", http.StatusBadGateway)
		case r.URL.Path == "/keys":
			i.fetches.Add(1)
			fmt.Fprint(w, i.document.Load())
		default:
			fmt.Fprintf(w, `{"issuer": %q, "jwks_uri": %q, "id_token_signing_alg_values_supported": ["ES256"]}`, i.URL, i.URL+"/keys")
		}
	}))
	t.Cleanup(i.Close)
	return i, servertest.Start(t, func(o *server.Options) {
		o.Config.OIDC = []config.OIDC{{
			Issuer: i.URL, Audience: "lacuna", Tenant: "default", RolesClaim: "realm.groups", Refresh: config.Duration(refresh),
			Roles: map[string][]config.Role{"clerks": {{Role: writerRole}, {Role: readerRole}}},
		}}
	})
}

func TestAWithdrawnKeyEndsItsTokensAndTheirStreams(t *testing.T) {
	t.Parallel()
	issuer, d := startRotatingIssuer(t, 20*time.Millisecond)
	old, successor := newSigningKey(), newSigningKey()
	issuer.publish(old, successor)
	token := issuer.sign(old, nil)
	ends := openStreams(t, d, token)

	issuer.publish(successor)
	used := httpAs(t, d, token)
	waitUntil(t, "the token is refused", func() bool { return used.do("GET", "status", "").code == http.StatusUnauthorized })
	ends(codes.Unauthenticated, lacunav1.ReasonUnauthenticated)
	httpAs(t, d, issuer.sign(old, jwtClaims{"sub": "u-18"})).want(http.StatusUnauthorized, "GET", "status", "")
	httpAs(t, d, issuer.sign(successor, nil)).want(http.StatusOK, "GET", "status", "")
}

func TestBadTokensDoNotEachCostAFetch(t *testing.T) {
	t.Parallel()
	issuer, d := startRotatingIssuer(t, time.Hour)
	first, second, unpublished := newSigningKey(), newSigningKey(), newSigningKey()
	issuer.publish(first)
	httpAs(t, d, issuer.sign(first, nil)).want(http.StatusOK, "GET", "status", "")
	issuer.publish(first, second)
	httpAs(t, d, issuer.sign(second, nil)).want(http.StatusOK, "GET", "status", "") // a new key works at once

	for range 200 {
		httpAs(t, d, issuer.sign(unpublished, nil)).want(http.StatusUnauthorized, "GET", "status", "")
	}
	if fetches := issuer.fetches.Load(); fetches > 40 {
		t.Errorf("the keys were fetched %d times", fetches)
	}
}

func TestAStrangerDoesNotSeeWhatAnIssuerAnswered(t *testing.T) {
	t.Parallel()
	issuer, d := startRotatingIssuer(t, time.Hour)
	issuer.down.Store(true)
	answer := httpAs(t, d, issuer.sign(newSigningKey(), nil)).want(http.StatusServiceUnavailable, "GET", "status", "")
	if strings.Contains(answer.body, "inner detail") {
		t.Errorf("the answer is %s", answer.body)
	}
}
