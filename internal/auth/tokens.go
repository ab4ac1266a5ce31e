package auth

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"sync"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/datadir"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const (
	// FirstAdmin is the principal of the first admin token. No other token may have the name.
	FirstAdmin = "first-admin"

	// The prefix lets scanners of source code and logs recognise a token.
	tokenPrefix = "lacuna_"
	secretSize  = 32
	tokenSize   = len(tokenPrefix) + 2*secretSize
)

// TokenHash is what is stored of a token. A token is random, so a fast hash is enough.
type TokenHash = [sha256.Size]byte

// NewToken returns a token and its hash.
func NewToken() (string, TokenHash) {
	var secret [secretSize]byte
	_, _ = rand.Read(secret[:]) // it never fails
	token := tokenPrefix + hex.EncodeToString(secret[:])
	return token, hashToken(token)
}

// IsToken reports whether text has the form of a token.
func IsToken(text string) bool { return len(text) == tokenSize && strings.HasPrefix(text, tokenPrefix) }

func hashToken(token string) TokenHash { return sha256.Sum256([]byte(token)) }

// Tokens holds every tenant's tokens that are in force. It is safe for concurrent use.
type Tokens struct {
	mu     sync.RWMutex
	byHash map[TokenHash]*Identity
}

// NewTokens returns a table that holds only the first admin token.
func NewTokens(firstAdmin string) *Tokens {
	return &Tokens{byHash: map[TokenHash]*Identity{hashToken(firstAdmin): NewFirstAdmin()}}
}

// NewFirstAdmin returns the identity of a first admin token. Each member of a cluster has a token of its own.
func NewFirstAdmin() *Identity {
	return &Identity{
		Principal:    chain.Principal{Name: FirstAdmin, Source: entryv1.Source_SOURCE_TOKEN},
		Tenant:       datadir.DefaultTenant,
		Roles:        RolesOf(lacunav1.Role_ROLE_ADMIN),
		SpansTenants: true,
	}
}

// Identify returns whose a token is. It may have expired: see [Identity.Check].
func (t *Tokens) Identify(token string) (*Identity, error) {
	hash := hashToken(token)
	t.mu.RLock()
	id := t.byHash[hash]
	t.mu.RUnlock()
	if id == nil {
		return nil, unauthenticated("the token is unknown or revoked")
	}
	return id, nil
}

// Set makes these credential entries a tenant's tokens, and revokes its others.
func (t *Tokens) Set(tenant string, credentials []*chain.Entry) {
	wanted := make(map[TokenHash]*entryv1.Credential, len(credentials))
	for _, e := range credentials {
		credential := e.Record.GetCredential()
		wanted[TokenHash(credential.GetTokenHash())] = credential
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for hash, id := range t.byHash {
		if id.Tenant == tenant && !id.SpansTenants && wanted[hash] == nil {
			id.revoked.Store(true)
			delete(t.byHash, hash)
		}
	}
	for hash, credential := range wanted {
		if t.byHash[hash] == nil {
			t.byHash[hash] = tokenIdentity(tenant, credential)
		}
	}
}

func tokenIdentity(tenant string, credential *entryv1.Credential) *Identity {
	id := &Identity{
		Principal: chain.Principal{Name: credential.GetName(), Source: entryv1.Source_SOURCE_TOKEN},
		Tenant:    tenant,
		Roles:     CredentialRoles(credential),
	}
	if expires := credential.GetExpiresAt(); expires != nil {
		id.expires = expires.AsTime()
	}
	return id
}

// CredentialRoles returns the roles that a credential entry grants.
func CredentialRoles(credential *entryv1.Credential) (roles Roles) {
	for _, name := range credential.GetRoles() {
		role, _ := lacunav1.ParseRole(name) // one that is unknown grants nothing
		roles |= RolesOf(role)
	}
	return roles
}
