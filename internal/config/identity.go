package config

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"

	"go.yaml.in/yaml/v3"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/datadir"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// TLS covers both ports. Its files are read again when they change.
type TLS struct {
	Cert string `yaml:"cert"`
	Key  string `yaml:"key"`
	// ClientCA holds the authorities whose client certificates are believed.
	ClientCA string   `yaml:"client_ca"`
	Clients  []Client `yaml:"clients"`
	// EndedByProxy states that a proxy in front ends TLS, and so permits plain text beyond loopback.
	EndedByProxy bool `yaml:"ended_by_proxy"`
}

// Client gives a certificate its tenant and roles.
type Client struct {
	// Name is one of the certificate's URIs or DNS names, or its common name.
	Name   string `yaml:"name"`
	Tenant string `yaml:"tenant"`
	Roles  []Role `yaml:"roles"`
}

// OIDC is an issuer whose tokens are believed.
type OIDC struct {
	Issuer   string `yaml:"issuer"`
	Audience string `yaml:"audience"`
	// CA holds the authorities of the issuer's own certificate, if they are not the system's.
	CA string `yaml:"ca"`
	// TokenFile holds a bearer token, for an issuer that gives its configuration and keys only to those who have one.
	TokenFile string `yaml:"token_file"`
	// Tenant is the tenant of all its tokens, or else TenantClaim is the claim that names it.
	Tenant      string `yaml:"tenant"`
	TenantClaim string `yaml:"tenant_claim"`
	// NameClaim becomes the principal; "sub" if it is empty.
	NameClaim string `yaml:"name_claim"`
	// RolesClaim holds the values that Roles maps; "roles" if it is empty.
	RolesClaim string            `yaml:"roles_claim"`
	Roles      map[string][]Role `yaml:"roles"`
	// Refresh is the pause between two fetches of the issuer's keys; a minute if it is 0.
	Refresh Duration `yaml:"refresh"`
	// SignIn, if set, puts the issuer on the console's sign-in page. Audience is then the client's id.
	SignIn *SignIn `yaml:"sign_in"`
}

// SignIn is how the console asks an issuer for a person's ID token.
type SignIn struct {
	// Label is what the button calls the issuer; its host if it is empty.
	Label string `yaml:"label"`
	// Scopes are asked for beside "openid".
	Scopes []string `yaml:"scopes"`
	// ClientSecretFile is empty for a public client.
	ClientSecretFile string `yaml:"client_secret_file"`
}

// Role is a role by its name.
type Role struct{ lacunav1.Role }

// UnmarshalYAML implements yaml.Unmarshaler.
func (r *Role) UnmarshalYAML(node *yaml.Node) (err error) {
	r.Role, err = lacunav1.ParseRole(node.Value)
	return under(fmt.Sprintf("line %d", node.Line), err)
}

// IsLoopback reports whether a host, without its port, can only be this machine.
func IsLoopback(host string) bool {
	addr, _ := netip.ParseAddr(host)
	return host == "localhost" || addr.IsLoopback()
}

// IsProtected reports whether what is sent to a URL is encrypted, or stays on this machine.
func IsProtected(u *url.URL) bool {
	return u.Scheme == "https" || u.Scheme == "http" && IsLoopback(u.Hostname())
}

func (c Config) validateAddress(key, address string) error {
	host, _, err := net.SplitHostPort(address)
	if err == nil && !IsLoopback(host) && c.TLS.Cert == "" && !c.TLS.EndedByProxy {
		err = fmt.Errorf("%s is beyond loopback, where tokens and content would travel in the clear: "+
			"set tls.cert and tls.key, or tls.ended_by_proxy if a proxy in front ends TLS", address)
	}
	return under(key, err)
}

func (t TLS) validate() error {
	errs := []error{
		require((t.Cert == "") == (t.Key == ""), "cert and key go together"),
		require(t.ClientCA == "" || t.Cert != "", "client_ca needs cert and key"),
		require((t.ClientCA == "") == (len(t.Clients) == 0), "client_ca and clients go together"),
	}
	seen := map[string]bool{}
	for i, client := range t.Clients {
		errs = append(errs, under(fmt.Sprintf("clients[%d]", i), errors.Join(
			chain.ValidatePermanent("name", client.Name),
			require(!seen[client.Name], "an earlier client has this name, and a credential belongs to one tenant"),
			datadir.ValidateTenant(client.Tenant),
			require(len(client.Roles) > 0, "roles is required"))))
		seen[client.Name] = true
	}
	return errors.Join(errs...)
}

func (o OIDC) validate() error {
	u, err := url.Parse(o.Issuer)
	errs := []error{
		require(err == nil && IsProtected(u), "issuer must be an https URL"),
		chain.ValidateText("issuer", o.Issuer),
		require(o.Audience != "", "audience is required"),
		require((o.Tenant == "") != (o.TenantClaim == ""), "exactly one of tenant and tenant_claim is required"),
		require(len(o.Roles) > 0, "roles is required: it maps the values of the roles claim to roles"),
	}
	if o.Tenant != "" {
		errs = append(errs, datadir.ValidateTenant(o.Tenant))
	}
	return errors.Join(errs...)
}
