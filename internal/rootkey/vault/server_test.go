//go:build outside

package vault_test

import (
	"strings"
	"testing"

	"github.com/hashicorp/vault/api"

	"github.com/lacuna-ledger/lacuna/internal/rootkey"
	"github.com/lacuna-ledger/lacuna/internal/rootkey/rootkeytest"
	"github.com/lacuna-ledger/lacuna/internal/rootkey/vault"
	"github.com/lacuna-ledger/lacuna/internal/rootkey/vault/vaulttest"
)

func keyPath(id rootkey.ID) string { return vaulttest.Mount + "/keys/" + vault.KeyName(id) }

func TestVaultConforms(t *testing.T) {
	server := vaulttest.Start(t)
	t.Run("with the shipped policy", func(t *testing.T) { rootkeytest.Conformance(t, server.Home(t)) })
	t.Run("with a token that may do anything", func(t *testing.T) {
		t.Setenv("VAULT_TOKEN", server.Admin.Token())
		t.Setenv("VAULT_WRAP_TTL", "1m")
		rootkeytest.Conformance(t, server.Home(t))
	})
}

func TestOnlyATrimDestroys(t *testing.T) {
	server := vaulttest.Start(t)
	root, id := rootkeytest.Create(t, server.Home(t))
	old := rootkeytest.Wrap(t, root, 1)
	ciphertext := server.Write(t, vaulttest.Mount+"/encrypt/"+vault.KeyName(id), map[string]any{"plaintext": "AAAA"}).Data["ciphertext"]
	rootkeytest.WantError(t, root.Begin(t.Context(), 1), nil)

	// This is also what a DestroyBefore leaves that ends halfway.
	raise := map[string]any{"min_decryption_version": 2, "min_encryption_version": 2}
	lower := map[string]any{"min_decryption_version": 1, "min_encryption_version": 1}
	server.Write(t, keyPath(id)+"/config", raise)
	rootkeytest.WantVersions(t, root, 1, 2)
	rootkeytest.WantUnwrap(t, root, old, rootkey.ErrRefused)
	server.Write(t, keyPath(id)+"/config", lower)
	rootkeytest.WantUnwrap(t, root, old, nil)

	server.Write(t, keyPath(id)+"/config", raise)
	rootkeytest.WantError(t, root.DestroyBefore(t.Context(), 2), nil)
	if _, err := server.Admin.Logical().Write(keyPath(id)+"/config", lower); err == nil {
		t.Error("the root token lowered the minimums after a trim")
	}
	if _, err := server.Admin.Logical().Write(vaulttest.Mount+"/decrypt/"+vault.KeyName(id), map[string]any{"ciphertext": ciphertext}); err == nil {
		t.Error("the root token decrypted with a trimmed version")
	}
}

func TestUnsafeSettingsOfAKey(t *testing.T) {
	server := vaulttest.Start(t)
	home := server.Home(t)
	for _, setting := range []string{"exportable", "allow_plaintext_backup"} {
		t.Run(setting, func(t *testing.T) {
			root, id := rootkeytest.Create(t, home)
			wrapped := rootkeytest.Wrap(t, root, 1)
			rootkeytest.WantError(t, root.Begin(t.Context(), 1), nil)
			server.Write(t, keyPath(id)+"/config", map[string]any{setting: true})

			_, err := root.Wrap(t.Context(), rootkeytest.DataKey)
			for _, err := range []error{err, root.Create(t.Context()), root.Begin(t.Context(), 2), root.DestroyBefore(t.Context(), 2)} {
				wantError(t, err, rootkey.ErrRefused, "keys move")
			}
			wantError(t, root.Destroy(t.Context()), rootkey.ErrRefused, "a copy may outlive it")
			rootkeytest.WantUnwrap(t, root, wrapped, nil)
		})
	}
	t.Run("auto_rotate_period", func(t *testing.T) {
		root, id := rootkeytest.Create(t, home)
		server.Write(t, keyPath(id)+"/config", map[string]any{"auto_rotate_period": "1h"})
		wantError(t, root.Begin(t.Context(), 1), rootkey.ErrRefused, "auto_rotate_period=0")
		rootkeytest.WantUnwrap(t, root, rootkeytest.Wrap(t, root, 1), nil)
		server.Write(t, keyPath(id)+"/config", map[string]any{"auto_rotate_period": 0})
		rootkeytest.WantError(t, root.Begin(t.Context(), 1), nil)
	})
}

func TestNoFailureIsTakenForAMissingKey(t *testing.T) {
	server := vaulttest.Start(t)
	root, id := rootkeytest.Create(t, server.Home(t))
	wrapped := rootkeytest.Wrap(t, root, 1)

	t.Run("an authority that is not trusted", func(t *testing.T) {
		t.Setenv("VAULT_CACERT", "")
		wantError(t, server.Home(t).Root(id).Destroy(t.Context()), rootkey.ErrRefused, "VAULT_CACERT")
	})
	t.Run("a wrong token", func(t *testing.T) {
		t.Setenv("VAULT_TOKEN", secretText)
		wantError(t, server.Home(t).Root(id).Destroy(t.Context()), rootkey.ErrRefused, "VAULT_TOKEN is wrong or has ended")
	})
	t.Run("sealed", func(t *testing.T) {
		server.Seal(t)
		wantError(t, root.Destroy(t.Context()), rootkey.ErrUnavailable, "sealed")
		server.Unseal(t)
		rootkeytest.WantUnwrap(t, root, wrapped, nil)
	})
	t.Run("no such mount", func(t *testing.T) {
		rootkeytest.WantError(t, server.Admin.Sys().Unmount(vaulttest.Mount), nil)
		wantError(t, root.Destroy(t.Context()), rootkey.ErrRefused, "no handler for route")
	})
	t.Run("another kind of engine", func(t *testing.T) {
		rootkeytest.WantError(t, server.Admin.Sys().Mount(vaulttest.Mount, &api.MountInput{Type: "kv"}), nil)
		t.Setenv("VAULT_TOKEN", server.Admin.Token())
		wantError(t, server.Home(t).Root(id).Create(t.Context()), rootkey.ErrRefused, "not a transit engine")
	})
}

func TestThePolicyLetsNoKeyOut(t *testing.T) {
	server := vaulttest.Start(t)
	_, id := rootkeytest.Create(t, server.Home(t))
	client, err := server.Admin.Clone()
	rootkeytest.WantError(t, err, nil)
	client.SetToken(server.Token)
	for _, setting := range []string{"exportable", "allow_plaintext_backup", "auto_rotate_period"} {
		for _, path := range []string{keyPath(id) + "/config", keyPath(rootkey.NewID())} {
			_, err := client.Logical().Write(path, map[string]any{setting: true})
			if err == nil || !strings.Contains(err.Error(), "permission denied") {
				t.Errorf("setting %s at %s gave %v", setting, path, err)
			}
		}
	}
	_, err = client.Logical().Write(vaulttest.Mount+"/encrypt/missing", map[string]any{"plaintext": "AAAA"})
	if err == nil || !strings.Contains(err.Error(), "permission denied") {
		t.Errorf("encrypting under a missing key gave %v", err)
	}
}
