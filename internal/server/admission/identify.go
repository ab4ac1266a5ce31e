package admission

import (
	"context"
	"crypto/x509"
	"fmt"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/lacuna-ledger/lacuna/internal/auth"
	"github.com/lacuna-ledger/lacuna/internal/server/refusal"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const (
	// AuthorizationKey carries a token.
	AuthorizationKey = "authorization"
	// CertificateKey carries the certificate that the HTTP port, or another member,
	// verified. It is not read on a client's connection, and no header maps to it.
	CertificateKey = "lacuna-verified-certificate-bin"
)

var (
	errNoCredential = fmt.Errorf(`%w: send a token as "authorization: Bearer TOKEN"`, auth.ErrUnauthenticated)
	errNotBearer    = fmt.Errorf(`%w: authorization must be given once, as "Bearer TOKEN"`, auth.ErrUnauthenticated)
	errMayBeClosed  = refusal.New(codes.Unauthenticated, lacunav1.ReasonTenantClosed,
		"not authenticated: the token is unknown or revoked, or is of a tenant that did not open, as one here has not")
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
	values := metadata.ValueFromIncomingContext(c.ctx, AuthorizationKey)
	switch {
	case len(values) > 0:
		c.Caller, err = c.gate.identifyBearer(c.ctx, values)
	case c.conn.source == FromClients:
		c.Caller, err = c.gate.identifyPeer(c.conn, from)
	case c.conn.source == FromMembers && len(metadata.ValueFromIncomingContext(c.ctx, firstAdminKey)) > 0:
		c.Caller = auth.NewFirstAdmin()
	default:
		c.Caller, err = c.gate.identifyForwarded(c.ctx)
	}
	return err
}

func bearerToken(values []string) (string, error) {
	if len(values) != 1 {
		return "", errNotBearer
	}
	scheme, token, _ := strings.Cut(values[0], " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return "", errNotBearer
	}
	return strings.TrimSpace(token), nil
}

func (g *Gate) identifyBearer(ctx context.Context, values []string) (*auth.Identity, error) {
	token, err := bearerToken(values)
	if err != nil {
		return nil, err
	}
	if auth.IsToken(token) {
		return g.identifyToken(ctx, token)
	}
	return g.Issuers.Identify(ctx, token)
}

// identifyToken does not call a token wrong while it may be of a tenant whose tokens could not be read,
// or newer than what this member has been given.
func (g *Gate) identifyToken(ctx context.Context, token string) (*auth.Identity, error) {
	id, err := g.Tokens.Identify(token)
	if err != nil && g.Cluster != nil {
		if err := g.Cluster.CatchUp(ctx); err != nil {
			return nil, err
		}
		id, err = g.Tokens.Identify(token)
	}
	if err != nil && g.Tenants.AnyClosed() {
		return nil, errMayBeClosed
	}
	if err != nil && g.Cluster != nil {
		return nil, fmt.Errorf("%w; a first admin token works only through its own member, and this is %s", err, g.Here.Name)
	}
	return id, err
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
