package auth

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"os"
	"slices"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/config"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// IdentifyCertificate returns the first of clients that a certificate names.
// The caller has verified its chain.
func IdentifyCertificate(clients []config.Client, cert *x509.Certificate) (*Identity, error) {
	names := append([]string{cert.Subject.CommonName}, cert.DNSNames...)
	for _, uri := range cert.URIs {
		names = append(names, uri.String())
	}
	i := slices.IndexFunc(clients, func(c config.Client) bool { return slices.Contains(names, c.Name) })
	if i < 0 {
		return nil, unauthenticated("tls.clients lists no name of the client certificate")
	}
	issuer := cmp.Or(cert.Issuer.CommonName, cert.Issuer.String())
	who := chain.Principal{Name: clients[i].Name, Source: entryv1.Source_SOURCE_CERTIFICATE, Issuer: issuer}
	if err := who.Validate(); err != nil {
		return nil, unauthenticated("the certificate's issuer cannot stand in an entry: " + err.Error())
	}
	return &Identity{Principal: who, Tenant: clients[i].Tenant, Roles: configured(clients[i].Roles), expires: cert.NotAfter}, nil
}

func configured(roles []config.Role) (set Roles) {
	for _, role := range roles {
		set |= RolesOf(role.Role)
	}
	return set
}

// LoadAuthorities reads a file of PEM certificates.
func LoadAuthorities(path string) (*x509.CertPool, error) {
	pem, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s holds no PEM certificate", path)
	}
	return pool, nil
}
