// Package auth turns a token or a client certificate into an identity, and
// holds the rule of each method. It decides nothing about a ledger.
package auth

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/lacuna-ledger/lacuna/chain"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

var (
	// ErrUnauthenticated reports a credential that is missing or is not believed.
	ErrUnauthenticated = errors.New("not authenticated")
	// ErrDenied reports a credential that lacks a role.
	ErrDenied = errors.New("permission denied")
)

func unauthenticated(why string) error { return fmt.Errorf("%w: %s", ErrUnauthenticated, why) }

// Roles is a set of roles.
type Roles uint8

// AnyRole holds them all.
const AnyRole Roles = 1<<(lacunav1.Role_ROLE_ADMIN+1) - 1<<lacunav1.Role_ROLE_WRITER

// RolesOf returns a set, without any role that this version does not know.
func RolesOf(roles ...lacunav1.Role) (set Roles) {
	for _, role := range roles {
		set |= 1 << uint32(role)
	}
	return set & AnyRole
}

// List returns the roles in the order of their numbers.
func (r Roles) List() (roles []lacunav1.Role) {
	for role := lacunav1.Role_ROLE_WRITER; role <= lacunav1.Role_ROLE_ADMIN; role++ {
		if r&RolesOf(role) != 0 {
			roles = append(roles, role)
		}
	}
	return roles
}

// Names is List as people and entries spell it.
func (r Roles) Names() (names []string) {
	for _, role := range r.List() {
		names = append(names, role.Name())
	}
	return names
}

// Identity is a caller who was believed. Its fields never change.
type Identity struct {
	Principal chain.Principal
	Tenant    string
	Roles     Roles
	// SpansTenants is set for the first admin token.
	SpansTenants bool

	expires time.Time // zero for never
	revoked atomic.Bool
	signer  *signingKey // of an OIDC token
	// whyNoRole is set for an OIDC token that grants none.
	whyNoRole string
}

// Has reports whether the identity has a role, as an admin has each.
func (id *Identity) Has(role lacunav1.Role) bool {
	return id.Roles&RolesOf(role, lacunav1.Role_ROLE_ADMIN) != 0
}

// Check fails once the credential has expired or been revoked.
func (id *Identity) Check(now time.Time) error {
	if id.revoked.Load() {
		return unauthenticated("the token was revoked")
	}
	if id.signer != nil && !id.signer.trusted(now) {
		return unauthenticated("the issuer no longer vouches for the key that signed the token")
	}
	if !id.expires.IsZero() && !now.Before(id.expires) {
		return unauthenticated("the credential expired at " + id.expires.UTC().Format(time.RFC3339))
	}
	return nil
}

// Rule says who may call a method. The zero value lets nobody.
type Rule struct {
	Roles        Roles
	SpansTenants bool
}

// RuleOf returns the rule that a method's options state.
func RuleOf(method protoreflect.MethodDescriptor) Rule {
	roles, _ := proto.GetExtension(method.Options(), lacunav1.E_Roles).([]lacunav1.Role)
	spans, _ := proto.GetExtension(method.Options(), lacunav1.E_SpansTenants).(bool)
	rule := Rule{Roles: RolesOf(roles...), SpansTenants: spans}
	if rule.Roles != 0 {
		rule.Roles |= RolesOf(lacunav1.Role_ROLE_ADMIN)
	}
	return rule
}

// Permit fails with ErrDenied unless id may call the method.
func (r Rule) Permit(id *Identity) error {
	switch {
	case r.Roles == 0:
		return fmt.Errorf("%w: no role may call this method", ErrDenied)
	case id.whyNoRole != "":
		return fmt.Errorf("%w: the token grants no role, since %s", ErrDenied, id.whyNoRole)
	case r.SpansTenants && !id.SpansTenants:
		return fmt.Errorf("%w: this needs the first admin token, which is admin.token in the data folder", ErrDenied)
	case r.Roles&id.Roles == 0:
		return fmt.Errorf("%w: this needs the role %s", ErrDenied, strings.Join(r.Roles.Names(), " or "))
	}
	return nil
}
