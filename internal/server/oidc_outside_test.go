//go:build outside

package server_test

import (
	"net/http"
	"testing"

	"github.com/hashicorp/vault/api"

	"github.com/lacuna-ledger/lacuna/internal/config"
	"github.com/lacuna-ledger/lacuna/internal/rootkey/vault/vaulttest"
	"github.com/lacuna-ledger/lacuna/internal/server"
	"github.com/lacuna-ledger/lacuna/internal/server/servertest"
)

func TestVaultsIdentityTokensWithDotsInTheirClaims(t *testing.T) {
	vault := vaulttest.Start(t)
	vault.Write(t, "identity/oidc/config", map[string]any{"issuer": vault.Addr})
	vault.Write(t, "identity/oidc/key/signing", map[string]any{"allowed_client_ids": "*"})
	vault.Write(t, "sys/policies/acl/tokens", map[string]any{"policy": `path "identity/oidc/token/*" { capabilities = ["read"] }`})
	vault.Write(t, "auth/token/roles/people", map[string]any{"allowed_entity_aliases": "clerk", "allowed_policies": "tokens"})
	login := sure(vault.Admin.Auth().Token().CreateWithRole(&api.TokenCreateRequest{EntityAlias: "clerk"}, "people"))
	clerk := sure(vault.Admin.Clone())
	clerk.SetToken(login.Auth.ClientToken)
	tokenWith := func(claims string) string {
		vault.Write(t, "identity/oidc/role/ledger", map[string]any{"key": "signing", "client_id": "lacuna", "template": claims})
		return sure(clerk.Logical().Read("identity/oidc/token/ledger")).Data["token"].(string)
	}
	d := servertest.Start(t, func(o *server.Options) {
		o.Config.OIDC = []config.OIDC{{
			Issuer: vault.Addr + "/v1/identity/oidc", Audience: "lacuna", CA: vault.CACert, Tenant: "default",
			RolesClaim: "resource_access.ledger.example.roles", Roles: map[string][]config.Role{"clerks": {{Role: readerRole}}},
		}}
	})

	granting := tokenWith(`{"resource_access": {"ledger.example": {"roles": ["clerks"] } } }`)
	wantText(t, httpAs(t, d, granting).want(http.StatusOK, "GET", "status", "").body, login.Auth.EntityID)
	lacking := tokenWith(`{"resource_access": {"another.example": {"roles": ["clerks"] } } }`)
	wantText(t, httpAs(t, d, lacking).want(http.StatusForbidden, "GET", "status", "").body, "roles_claim")
}
