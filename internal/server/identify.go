package server

import (
	"context"
	"crypto/x509"
	"fmt"
	"net/http"
	"strings"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/lacuna-ledger/lacuna/internal/auth"
)

const (
	authorizationKey = "authorization"
	// certificateKey carries the certificate that the HTTP port verified. It is
	// read only on the connection inside the process, and no header maps to it.
	certificateKey = "lacuna-verified-certificate-bin"
)

var (
	errNoCredential = fmt.Errorf(`%w: send a token as "authorization: Bearer TOKEN"`, auth.ErrUnauthenticated)
	errNotBearer    = fmt.Errorf(`%w: authorization must be given once, as "Bearer TOKEN"`, auth.ErrUnauthenticated)
)

// identify finds the call's connection and caller. A token counts before a
// certificate, which may be only a proxy's.
func (c *call) identify() (err error) {
	from, _ := peer.FromContext(c.ctx)
	address, _ := from.LocalAddr.(connectionAddr)
	c.conn = address.conn
	if c.method.open {
		return nil
	}
	if values := metadata.ValueFromIncomingContext(c.ctx, authorizationKey); len(values) > 0 {
		c.Identity, err = c.s.identifyBearer(c.ctx, values)
	} else if c.conn.local {
		c.Identity, err = c.s.identifyForwarded(c.ctx)
	} else {
		c.Identity, err = c.s.identifyPeer(c.conn, from)
	}
	return err
}

func (s *Server) identifyBearer(ctx context.Context, values []string) (*auth.Identity, error) {
	scheme, token, _ := strings.Cut(values[0], " ")
	if len(values) > 1 || !strings.EqualFold(scheme, "Bearer") {
		return nil, errNotBearer
	}
	if token = strings.TrimSpace(token); auth.IsToken(token) {
		return s.tokens.Identify(token)
	}
	return s.issuers.Identify(ctx, token)
}

func (s *Server) identifyPeer(conn *connection, from *peer.Peer) (*auth.Identity, error) {
	if id := conn.certified.Load(); id != nil {
		return id, nil
	}
	secured, _ := from.AuthInfo.(credentials.TLSInfo)
	if len(secured.State.VerifiedChains) == 0 {
		return nil, errNoCredential
	}
	id, err := auth.IdentifyCertificate(s.config.TLS.Clients, secured.State.VerifiedChains[0][0])
	conn.certified.Store(id)
	return id, err
}

func (s *Server) identifyForwarded(ctx context.Context) (*auth.Identity, error) {
	values := metadata.ValueFromIncomingContext(ctx, certificateKey)
	if len(values) != 1 {
		return nil, errNoCredential
	}
	cert, err := x509.ParseCertificate([]byte(values[0]))
	if err != nil {
		return nil, err
	}
	return auth.IdentifyCertificate(s.config.TLS.Clients, cert)
}

// forward returns the context in which to call [Server.local] for an HTTP
// request: it carries the request's credential, and nothing else of it.
func forward(r *http.Request) context.Context {
	return metadata.NewOutgoingContext(r.Context(), credentialOf(r))
}

func credentialOf(r *http.Request) metadata.MD {
	md := metadata.MD{}
	for _, value := range r.Header.Values("Authorization") {
		if strings.ContainsFunc(value, func(c rune) bool { return c < ' ' || c > '~' }) {
			value = "malformed" // gRPC would fail the call as its own fault
		}
		md.Append(authorizationKey, value)
	}
	if r.TLS != nil && len(r.TLS.VerifiedChains) > 0 {
		md.Set(certificateKey, string(r.TLS.VerifiedChains[0][0].Raw))
	}
	return md
}
