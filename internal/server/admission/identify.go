package admission

import (
	"context"
	"crypto/x509"
	"fmt"
	"strings"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/lacuna-ledger/lacuna/internal/auth"
)

const (
	// AuthorizationKey carries a token.
	AuthorizationKey = "authorization"
	// CertificateKey carries the certificate that the HTTP port verified. It is
	// read only on the connection inside the process, and no header maps to it.
	CertificateKey = "lacuna-verified-certificate-bin"
)

var (
	errNoCredential = fmt.Errorf(`%w: send a token as "authorization: Bearer TOKEN"`, auth.ErrUnauthenticated)
	errNotBearer    = fmt.Errorf(`%w: authorization must be given once, as "Bearer TOKEN"`, auth.ErrUnauthenticated)
)

// identify finds the call's connection and caller. A token counts before a
// certificate, which may be only a proxy's.
func (c *Call) identify() (err error) {
	from, _ := peer.FromContext(c.ctx)
	address, _ := from.LocalAddr.(connectionAddr)
	c.conn = address.conn
	if c.Method.open {
		return nil
	}
	if values := metadata.ValueFromIncomingContext(c.ctx, AuthorizationKey); len(values) > 0 {
		c.Caller, err = c.gate.identifyBearer(c.ctx, values)
	} else if c.conn.local {
		c.Caller, err = c.gate.identifyForwarded(c.ctx)
	} else {
		c.Caller, err = c.gate.identifyPeer(c.conn, from)
	}
	return err
}

func (g *Gate) identifyBearer(ctx context.Context, values []string) (*auth.Identity, error) {
	scheme, token, _ := strings.Cut(values[0], " ")
	if len(values) > 1 || !strings.EqualFold(scheme, "Bearer") {
		return nil, errNotBearer
	}
	token = strings.TrimSpace(token)
	if auth.IsToken(token) {
		return g.Tokens.Identify(token)
	}
	return g.Issuers.Identify(ctx, token)
}

func (g *Gate) identifyPeer(conn *connection, from *peer.Peer) (*auth.Identity, error) {
	if id := conn.certified.Load(); id != nil {
		return id, nil
	}
	secured, _ := from.AuthInfo.(credentials.TLSInfo)
	if len(secured.State.VerifiedChains) == 0 {
		return nil, errNoCredential
	}
	id, err := auth.IdentifyCertificate(g.Clients, secured.State.VerifiedChains[0][0])
	conn.certified.Store(id)
	return id, err
}

func (g *Gate) identifyForwarded(ctx context.Context) (*auth.Identity, error) {
	values := metadata.ValueFromIncomingContext(ctx, CertificateKey)
	if len(values) != 1 {
		return nil, errNoCredential
	}
	cert, err := x509.ParseCertificate([]byte(values[0]))
	if err != nil {
		return nil, err
	}
	return auth.IdentifyCertificate(g.Clients, cert)
}
