package server_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/server"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// issueCertificate makes an authority if it is given none.
func issueCertificate(by *tls.Certificate, name string, changes ...func(*x509.Certificate)) tls.Certificate {
	key := sure(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: by == nil, BasicConstraintsValid: true,
	}
	for _, change := range changes {
		change(template)
	}
	if by == nil {
		by = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der := sure(x509.CreateCertificate(rand.Reader, template, by.Leaf, key.Public(), by.PrivateKey))
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: sure(x509.ParseCertificate(der))}
}

func writePEM(t *testing.T, path, kind string, der []byte) {
	succeed(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
}

type securedDaemon struct {
	*servertest.Daemon
	t         *testing.T
	authority tls.Certificate
	files     config.TLS
}

// newSecured makes the files, and starts no daemon.
func newSecured(t *testing.T) securedDaemon {
	dir := t.TempDir()
	s := securedDaemon{t: t, authority: issueCertificate(nil, "Test CA"), files: config.TLS{
		Cert: filepath.Join(dir, "cert.pem"), Key: filepath.Join(dir, "key.pem"), ClientCA: filepath.Join(dir, "ca.pem"),
		Clients: []config.Client{
			{Name: "billing", Tenant: "default", Roles: []config.Role{{Role: writerRole}}},
			{Name: "spiffe://example.org/reports", Tenant: "default", Roles: []config.Role{{Role: readerRole}}},
		},
	}}
	writePEM(t, s.files.ClientCA, "CERTIFICATE", s.authority.Leaf.Raw)
	own := issueCertificate(&s.authority, "first")
	writePEM(t, s.files.Cert, "CERTIFICATE", own.Leaf.Raw)
	writePEM(t, s.files.Key, "PRIVATE KEY", sure(x509.MarshalPKCS8PrivateKey(own.PrivateKey)))
	return s
}

func startSecured(t *testing.T) securedDaemon {
	s := newSecured(t)
	s.Daemon = servertest.Start(t, func(o *server.Options) { o.Config.TLS = s.files })
	s.Transport = credentials.NewTLS(s.presenting(tls.Certificate{}))
	return s
}

func (s securedDaemon) presenting(cert tls.Certificate) *tls.Config {
	roots := x509.NewCertPool()
	roots.AddCert(s.authority.Leaf)
	return &tls.Config{RootCAs: roots, GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &cert, nil }}
}

func (s securedDaemon) as(cert tls.Certificate) (lacunav1.LedgerServiceClient, httpCaller) {
	conn := s.Conn("", grpc.WithTransportCredentials(credentials.NewTLS(s.presenting(cert))))
	transport := &http.Transport{DisableKeepAlives: true, TLSClientConfig: s.presenting(cert)}
	return lacunav1.NewLedgerServiceClient(conn), httpCaller{s.t, &http.Client{Transport: transport}, "https://" + s.HTTPAddr, ""}
}

func TestAClientCertificateIsAnIdentityOnBothPorts(t *testing.T) {
	s := startSecured(t)
	billing, billingHTTP := s.as(issueCertificate(&s.authority, "billing"))
	sure(billing.Append(t.Context(), batchOf(ledgertest.Fact("s", "x"))))
	billingHTTP.want(http.StatusOK, "POST", "facts/raw?stream=s&type=t", "x")
	_, err := billing.Get(t.Context(), new(lacunav1.GetRequest))
	wantRefusal(t, err, codes.PermissionDenied, lacunav1.ReasonRole)
	billingHTTP.want(http.StatusForbidden, "GET", "entries/1", "")
	billingHTTP.want(http.StatusForbidden, "GET", "/api/v1/tenants/other/status", "")
	billingHTTP.want(http.StatusUnauthorized, "GET", "status", "", "Authorization", "Bearer wrong")

	reports, _ := s.as(issueCertificate(&s.authority, "", func(c *x509.Certificate) { c.URIs = []*url.URL{sure(url.Parse("spiffe://example.org/reports"))} }))
	for seq := range uint64(2) {
		who := sure(reports.Get(t.Context(), &lacunav1.GetRequest{Seq: seq + 1})).GetEntry().GetPrincipal()
		if who.GetName() != "billing" || who.GetSource() != entryv1.Source_SOURCE_CERTIFICATE || who.GetIssuer() != "Test CA" {
			t.Errorf("fact %d is by %v", seq+1, who)
		}
	}
	sure(s.Ledger().Get(t.Context(), new(lacunav1.GetRequest))) // a token needs no certificate
}

func TestCertificatesThatAreNotBelieved(t *testing.T) {
	s := startSecured(t)
	stranger := issueCertificate(nil, "Test CA")
	for name, cert := range map[string]tls.Certificate{
		"none":                 {},
		"not listed":           issueCertificate(&s.authority, "unlisted"),
		"of another authority": issueCertificate(&stranger, "billing"),
		"expired":              issueCertificate(&s.authority, "billing", func(c *x509.Certificate) { c.NotAfter = time.Now().Add(-time.Minute) }),
	} {
		// Anyone may have seen a good certificate, so naming one must count for nothing.
		const key = "lacuna-verified-certificate-bin"
		seen := issueCertificate(&s.authority, "billing").Leaf.Raw
		client, caller := s.as(cert)
		_, err := client.Append(metadata.AppendToOutgoingContext(t.Context(), key, string(seen)), batchOf(ledgertest.Fact("s", "x")))
		if code := status.Code(err); code != codes.Unauthenticated && code != codes.Unavailable {
			t.Errorf("%s: %v", name, err)
		}
		encoded := base64.StdEncoding.EncodeToString(seen)
		if response, err := caller.client.Do(caller.request("GET", "status", nil, key, encoded, "Grpc-Metadata-"+key, encoded)); err == nil {
			if response.Body.Close(); response.StatusCode != http.StatusUnauthorized {
				t.Errorf("%s: %s", name, response.Status)
			}
		}
	}
}

func TestARenewedCertificateIsServedWithoutARestart(t *testing.T) {
	s := startSecured(t)
	wantServed := func(name string) {
		t.Helper()
		for _, addr := range []string{s.Addr, s.HTTPAddr} {
			trust := s.presenting(tls.Certificate{})
			trust.NextProtos = []string{"h2", "http/1.1"}
			conn := sure(tls.Dial("tcp", addr, trust))
			if got := conn.ConnectionState().PeerCertificates[0].Subject.CommonName; got != name {
				t.Errorf("%s serves %q, want %q", addr, got, name)
			}
			conn.Close()
		}
	}
	wantServed("first")
	renewed := issueCertificate(&s.authority, "the renewed one")
	writePEM(t, s.files.Cert, "CERTIFICATE", renewed.Leaf.Raw)
	wantServed("first")
	writePEM(t, s.files.Key, "PRIVATE KEY", sure(x509.MarshalPKCS8PrivateKey(renewed.PrivateKey)))
	wantServed("the renewed one")
}

type testIssuer struct {
	*httptest.Server
	key  *ecdsa.PrivateKey
	down atomic.Bool
}

var urlText = base64.RawURLEncoding.EncodeToString

func startIssuer(t *testing.T) *testIssuer {
	i := &testIssuer{key: sure(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))}
	point := sure(i.key.PublicKey.Bytes())
	i.Server = httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case i.down.Load():
			w.WriteHeader(http.StatusBadGateway)
		case r.URL.Path == "/keys":
			fmt.Fprintf(w, `{"keys": [{"kty": "EC", "crv": "P-256", "alg": "ES256", "x": %q, "y": %q}]}`, urlText(point[1:33]), urlText(point[33:]))
		default:
			fmt.Fprintf(w, `{"issuer": %q, "jwks_uri": %q, "id_token_signing_alg_values_supported": ["ES256"]}`, i.URL, i.URL+"/keys")
		}
	}))
	t.Cleanup(i.Close)
	return i
}

type jwtClaims = map[string]any

func (i *testIssuer) sign(key *ecdsa.PrivateKey, changes jwtClaims) string {
	claims := jwtClaims{
		"iss": i.URL, "aud": "lacuna", "sub": "u-17", "exp": time.Now().Add(time.Hour).Unix(),
		"org": "default", "realm": jwtClaims{"groups": []string{"staff", "clerks"}},
	}
	maps.Copy(claims, changes)
	signed := urlText([]byte(`{"alg":"ES256"}`)) + "." + urlText(sure(json.Marshal(claims)))
	digest := sha256.Sum256([]byte(signed))
	r, s, _ := ecdsa.Sign(rand.Reader, key, digest[:])
	return signed + "." + urlText(append(r.FillBytes(make([]byte, 32)), s.FillBytes(make([]byte, 32))...))
}

func TestOIDC(t *testing.T) {
	t.Parallel()
	issuer, ca := startIssuer(t), filepath.Join(t.TempDir(), "ca.pem")
	writePEM(t, ca, "CERTIFICATE", issuer.Certificate().Raw)
	issuer.down.Store(true)
	d := servertest.Start(t, func(o *server.Options) {
		o.Config.OIDC = []config.OIDC{{
			Issuer: issuer.URL, Audience: "lacuna", CA: ca, TenantClaim: "org", RolesClaim: "realm.groups",
			Roles: map[string][]config.Role{"clerks": {{Role: writerRole}, {Role: readerRole}}},
		}}
	})
	good := issuer.sign(issuer.key, nil)
	clerk := httpAs(t, d, good)
	clerk.want(http.StatusServiceUnavailable, "GET", "status", "")
	issuer.down.Store(false)
	waitUntil(t, "the issuer is asked again", func() bool { return clerk.do("GET", "status", "").code == http.StatusOK })

	client := lacunav1.NewLedgerServiceClient(d.Conn(good))
	sure(client.Append(t.Context(), batchOf(ledgertest.Fact("s", "x"))))
	who := sure(client.Get(t.Context(), &lacunav1.GetRequest{Seq: 1})).GetEntry().GetPrincipal()
	if who.GetName() != "u-17" || who.GetSource() != entryv1.Source_SOURCE_OIDC || who.GetIssuer() != issuer.URL {
		t.Errorf("the fact is by %v", who)
	}
	clerk.want(http.StatusForbidden, "GET", "tokens", "")

	for _, c := range []struct {
		changes jwtClaims
		code    int
		cause   string
	}{
		{jwtClaims{"exp": time.Now().Add(-time.Minute).Unix()}, 401, "expired"},
		{jwtClaims{"exp": nil}, 401, "not authenticated"},
		{jwtClaims{"aud": "another"}, 401, "audience"},
		{jwtClaims{"iss": "https://issuer.invalid"}, 401, "configured"},
		{jwtClaims{"sub": "ada@example.org"}, 401, "name_claim"},
		{jwtClaims{"org": []string{"default"}}, 401, "one tenant"},
		{jwtClaims{"org": "other"}, 403, lacunav1.ReasonTenant},
		{jwtClaims{"realm": jwtClaims{"groups": "admin"}}, 403, lacunav1.ReasonRole},
		{jwtClaims{"realm": jwtClaims{"groups": "former clerks"}}, 403, lacunav1.ReasonRole},
		{jwtClaims{"realm": jwtClaims{"groups": "clerks"}}, 200, "u-17"},
	} {
		wantText(t, httpAs(t, d, issuer.sign(issuer.key, c.changes)).want(c.code, "GET", "status", "").body, c.cause)
	}
	unsigned := urlText([]byte(`{"alg":"none"}`)) + "." + strings.Split(good, ".")[1] + "."
	for _, forged := range []string{issuer.sign(sure(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), nil), unsigned, "a.b.c"} {
		httpAs(t, d, forged).want(http.StatusUnauthorized, "GET", "status", "")
	}

	// Known keys outlast an outage, and an unknown one is then no reason to turn a caller away for good.
	issuer.down.Store(true)
	httpAs(t, d, issuer.sign(issuer.key, jwtClaims{"sub": "u-18"})).want(http.StatusOK, "GET", "status", "")
	httpAs(t, d, issuer.sign(sure(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)), nil)).want(http.StatusServiceUnavailable, "GET", "status", "")

	// A token that was believed, and remembered, still expires.
	brief := issuer.sign(issuer.key, jwtClaims{"exp": time.Now().Add(3 * time.Second).Unix()})
	openStreams(t, d, brief)(codes.Unauthenticated, lacunav1.ReasonUnauthenticated)
	httpAs(t, d, brief).want(http.StatusUnauthorized, "GET", "status", "")
}
