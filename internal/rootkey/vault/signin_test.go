//go:build outside

package vault_test

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/hashicorp/vault/api"

	"github.com/lacuna-ledger/lacuna/internal/rootkey"
	"github.com/lacuna-ledger/lacuna/internal/rootkey/rootkeytest"
	"github.com/lacuna-ledger/lacuna/internal/rootkey/vault/vaulttest"
)

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	rootkeytest.WantError(t, os.WriteFile(path, []byte(content+"\n"), 0o600), nil)
}

// endTokensOf revokes every token that came from one auth mount.
func endTokensOf(t *testing.T, server *vaulttest.Server, mount string) {
	t.Helper()
	rootkeytest.WantError(t, server.Admin.Sys().RevokePrefix("auth/"+mount), nil)
}

func TestAGivenTokenIsRenewed(t *testing.T) {
	server := vaulttest.Start(t)
	token := server.NewToken(t, api.TokenCreateRequest{Policies: []string{vaulttest.Mount}, Period: "6s"})
	t.Setenv("VAULT_TOKEN", token)
	root, _ := rootkeytest.Create(t, server.Home(t))

	// With no call of ours, Vault must see a renewal after the token's first life is over. A lookup fails once it has ended.
	for {
		secret, err := server.Admin.Auth().Token().Lookup(token)
		rootkeytest.WantError(t, err, nil)
		created, _ := secret.Data["creation_time"].(json.Number).Int64()
		renewal, _ := secret.Data["last_renewal_time"].(json.Number)
		renewed, _ := renewal.Int64()
		if renewed >= created+6 {
			break
		}
		time.Sleep(200 * time.Millisecond)
	}
	rootkeytest.Wrap(t, root, 1)
}

func TestATokenFileIsReadAgain(t *testing.T) {
	server := vaulttest.Start(t)
	file := filepath.Join(t.TempDir(), "token")
	t.Setenv("VAULT_TOKEN", "")
	t.Setenv("VAULT_TOKEN_FILE", file)
	root := server.Home(t).Root(rootkey.NewID())
	wantError(t, root.Create(t.Context()), rootkey.ErrRefused, "VAULT_TOKEN_FILE")

	writeFile(t, file, server.Token)
	rootkeytest.WantError(t, root.Create(t.Context()), nil)
	rootkeytest.WantError(t, server.Admin.Auth().Token().RevokeTree(server.Token), nil)
	wantError(t, root.Create(t.Context()), rootkey.ErrRefused, "has ended")
	writeFile(t, file, server.NewToken(t, api.TokenCreateRequest{Policies: []string{vaulttest.Mount}}))
	rootkeytest.Wrap(t, root, 1)
}

func TestAppRole(t *testing.T) {
	server := vaulttest.Start(t)
	rootkeytest.WantError(t, server.Admin.Sys().EnableAuthWithOptions("machines", &api.EnableAuthOptions{Type: "approle"}), nil)
	t.Setenv("VAULT_TOKEN", "")
	t.Setenv("VAULT_AUTH_MOUNT", "machines")
	// useRole returns a secret id that is good for two sign-ins.
	useRole := func(t *testing.T, name string, settings map[string]any) string {
		settings["role_id"] = name
		settings["token_policies"] = vaulttest.Mount
		settings["token_no_default_policy"] = true
		settings["secret_id_num_uses"] = 2
		server.Write(t, "auth/machines/role/"+name, settings)
		t.Setenv("VAULT_ROLE_ID", name)
		return server.Write(t, "auth/machines/role/"+name+"/secret-id", nil).Data["secret_id"].(string)
	}

	t.Run("signs in again only when the token has ended", func(t *testing.T) {
		file := filepath.Join(t.TempDir(), "secret-id")
		writeFile(t, file, useRole(t, "revoked", map[string]any{}))
		t.Setenv("VAULT_SECRET_ID_FILE", file)
		root, _ := rootkeytest.Create(t, server.Home(t))

		onlyRenewal := `path "auth/token/renew-self" { capabilities = ["update"] }`
		rootkeytest.WantError(t, server.Admin.Sys().PutPolicy(vaulttest.Mount, onlyRenewal), nil)
		for range 3 {
			wantError(t, root.Create(t.Context()), rootkey.ErrRefused, "vault-policy.hcl")
		}
		rootkeytest.WantError(t, server.Admin.Sys().PutPolicy(vaulttest.Mount, vaulttest.Policy(t)), nil)

		endTokensOf(t, server, "machines")
		rootkeytest.Wrap(t, root, 1)
		endTokensOf(t, server, "machines")
		wantError(t, root.Create(t.Context()), rootkey.ErrRefused, "auth/machines/login")
		writeFile(t, file, useRole(t, "revoked", map[string]any{}))
		rootkeytest.Wrap(t, root, 1)
	})
	for _, kind := range []string{"service", "batch"} {
		t.Run("outlives a "+kind+" token", func(t *testing.T) {
			t.Setenv("VAULT_SECRET_ID", useRole(t, kind, map[string]any{"token_type": kind, "token_ttl": "3s", "token_max_ttl": "3s"}))
			root, _ := rootkeytest.Create(t, server.Home(t))
			time.Sleep(4 * time.Second)
			rootkeytest.Wrap(t, root, 1)
		})
	}
}

func TestKubernetes(t *testing.T) {
	server := vaulttest.Start(t)
	var current atomic.Value // the one token that the cluster vouches for
	cluster := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var review struct{ Spec struct{ Token string } }
		err := json.NewDecoder(r.Body).Decode(&review)
		if err != nil || r.URL.Path != "/apis/authentication.k8s.io/v1/tokenreviews" {
			http.NotFound(w, r)
			return
		}
		const user = `{"username": "system:serviceaccount:ledgers:lacuna", "uid": "1"}`
		fmt.Fprintf(w, `{"status": {"authenticated": %t, "audiences": ["vault"], "user": %s}}`, review.Spec.Token == current.Load(), user)
	}))
	defer cluster.Close()
	rootkeytest.WantError(t, server.Admin.Sys().EnableAuthWithOptions("kubernetes", &api.EnableAuthOptions{Type: "kubernetes"}), nil)
	server.Write(t, "auth/kubernetes/config", map[string]any{
		"kubernetes_host":      cluster.URL,
		"kubernetes_ca_cert":   string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cluster.Certificate().Raw})),
		"disable_local_ca_jwt": true,
	})
	server.Write(t, "auth/kubernetes/role/lacuna", map[string]any{
		"bound_service_account_names":      "lacuna",
		"bound_service_account_namespaces": "ledgers",
		"audience":                         "vault",
		"token_policies":                   vaulttest.Mount,
		"token_no_default_policy":          true,
	})

	file := filepath.Join(t.TempDir(), "token")
	t.Setenv("VAULT_TOKEN", "")
	t.Setenv("VAULT_KUBERNETES_ROLE", "lacuna")
	t.Setenv("VAULT_KUBERNETES_TOKEN_FILE", file)
	current.Store(podToken(t))
	writeFile(t, file, current.Load().(string))
	root, _ := rootkeytest.Create(t, server.Home(t))

	current.Store(podToken(t))
	endTokensOf(t, server, "kubernetes")
	wantError(t, root.Create(t.Context()), rootkey.ErrRefused, "auth/kubernetes/login")
	writeFile(t, file, current.Load().(string))
	rootkeytest.Wrap(t, root, 1)
}

// podToken returns a new token, as Kubernetes projects into a pod.
func podToken(t *testing.T) string {
	t.Helper()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	rootkeytest.WantError(t, err, nil)
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: key}, nil)
	rootkeytest.WantError(t, err, nil)
	token, err := jwt.Signed(signer).Claims(map[string]any{
		"aud":           []string{"vault"},
		"sub":           "system:serviceaccount:ledgers:lacuna",
		"iat":           time.Now().Unix(),
		"exp":           time.Now().Add(time.Hour).Unix(),
		"kubernetes.io": map[string]any{"namespace": "ledgers", "serviceaccount": map[string]string{"name": "lacuna", "uid": "1"}},
	}).Serialize()
	rootkeytest.WantError(t, err, nil)
	return token
}
