//go:build outside

package browsertest

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/lacuna-ledger/lacuna/internal/rootkey/vault/vaulttest"
)

type fields = map[string]any

// startFront serves Vault's OIDC provider as another site than the console. Vault's own login page is not in every build, so
// this has one that does what that does: it logs in, asks Vault's authorization endpoint for a code, and returns to the client.
func startFront(t *testing.T, vault *vaulttest.Server) string {
	address, err := url.Parse(vault.Addr)
	check(t, err)
	proxy := httputil.NewSingleHostReverseProxy(address)
	proxy.Transport = vault.Admin.CloneConfig().HttpClient.Transport
	pages := http.NewServeMux()
	pages.Handle("/v1/", proxy)
	pages.HandleFunc("GET /ui/", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `<!doctype html><form method="post">Who are you? <input name="user"></form>`)
	})
	pages.HandleFunc("POST /ui/", func(w http.ResponseWriter, r *http.Request) {
		answer, err := authorize(vault, r.FormValue("user"), r.URL.Query())
		if err != nil {
			http.Error(w, err.Error(), http.StatusForbidden)
			return
		}
		http.Redirect(w, r, r.URL.Query().Get("redirect_uri")+"?"+answer.Encode(), http.StatusSeeOther)
	})
	front := httptest.NewServer(pages)
	t.Cleanup(front.Close)
	return strings.Replace(front.URL, "127.0.0.1", "localhost", 1)
}

func authorize(vault *vaulttest.Server, user string, request url.Values) (url.Values, error) {
	client, err := vault.Admin.Clone()
	if err != nil {
		return nil, err
	}
	login, err := client.Logical().Write("auth/userpass/login/"+user, fields{"password": "the password"})
	if err != nil {
		return nil, err
	}
	client.SetToken(login.Auth.ClientToken)
	response, err := client.Logical().ReadRawWithData("identity/oidc/provider/default/authorize", request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var granted struct{ Code, State string }
	err = response.DecodeJSON(&granted)
	return url.Values{"code": {granted.Code}, "state": {granted.State}}, err
}

// addUser makes somebody whom Vault knows by name, in one group.
func addUser(t *testing.T, vault *vaulttest.Server, name, group string) {
	mounts, err := vault.Admin.Sys().ListAuth()
	check(t, err)
	vault.Write(t, "auth/userpass/users/"+name, fields{"password": "the password"})
	entity := vault.Write(t, "identity/entity", fields{"name": name}).Data["id"]
	vault.Write(t, "identity/entity-alias", fields{"name": name, "canonical_id": entity, "mount_accessor": mounts["userpass/"].Accessor})
	vault.Write(t, "identity/group", fields{"name": group, "member_entity_ids": []any{entity}})
}

func TestSigningInAtVault(t *testing.T) {
	vault := vaulttest.Start(t)
	front := startFront(t, vault)
	vault.Write(t, "sys/auth/userpass", fields{"type": "userpass"})
	addUser(t, vault, "maria", "privacy-office")
	addUser(t, vault, "karl", "kitchen")
	vault.Write(t, "identity/oidc/scope/staff", fields{"template": `{"name": {{identity.entity.name}}, "groups": {{identity.entity.groups.names}}}`})
	vault.Write(t, "identity/oidc/provider/default", fields{"issuer": front, "scopes_supported": "staff", "allowed_client_ids": "*"})

	// Vault refuses a public client that does not use PKCE. A confidential one also has a secret.
	for _, kind := range []string{"public", "confidential"} {
		t.Run(kind, func(t *testing.T) {
			path := "identity/oidc/client/" + kind
			vault.Write(t, path, fields{"client_type": kind, "assignments": "allow_all"})
			client, err := vault.Admin.Logical().Read(path)
			check(t, err)
			secretFile := ""
			if kind == "confidential" {
				secretFile = "secret"
			}
			d := newDaemon(t, []string{fmt.Sprintf(`oidc: [{issuer: "%s/v1/identity/oidc/provider/default", audience: %q, tenant: default,
				name_claim: name, roles_claim: groups, roles: {privacy-office: [compliance]},
				sign_in: {label: Vault, scopes: [staff], client_secret_file: %q}}]`, front, client.Data["client_id"], secretFile)})
			d.file("secret", fmt.Sprintln(client.Data["client_secret"]))
			d.serve()
			vault.Write(t, path, fields{"redirect_uris": "http://" + d.HTTP + "/console/callback/localhost"})
			d.fact("loan.approved", "loan/1", "Ada Byron")

			b := d.openTab()
			b.open("entries/1")
			b.look("sign-in-provider")
			b.press("Sign in with Vault")
			b.enter("user", "karl")
			b.says("have no role here")
			b.press("Sign in with Vault")
			b.fill("user", "maria")
			b.do(chromedp.KeyEvent("\r"))
			b.await("private payload")
			b.says("maria", "compliance · default")

			b.press("Plan an erasure…")
			b.confirm("case 7", "Erase 1 fact")
			b.says("by maria (signed in at " + front)
		})
	}
}
