//go:build outside

package vault_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/rootkey/rootkeytest"
	"github.com/lacuna-ledger/lacuna/internal/rootkey/vault/vaulttest"
)

func TestTheManualsSetupWorks(t *testing.T) {
	server := vaulttest.Start(t)
	rootkeytest.WantError(t, server.Admin.Sys().Unmount(vaulttest.Mount), nil)
	rootkeytest.WantError(t, server.Admin.Sys().DeletePolicy(vaulttest.Mount), nil)
	page, err := os.ReadFile("../../../docs/vault.md")
	rootkeytest.WantError(t, err, nil)
	dir := t.TempDir()
	rootkeytest.WantError(t, os.CopyFS(filepath.Join(dir, "deploy"), os.DirFS("../../../deploy")), nil)

	setup := exec.Command("bash", "-ec", string(regexp.MustCompile(`(?m)(^    vault .*\n)+`).Find(page)))
	setup.Dir = dir
	setup.Env = append(os.Environ(), "HOME="+dir, "VAULT_TOKEN="+server.Admin.Token())
	output, err := setup.CombinedOutput()
	if err != nil {
		t.Fatalf("%v:\n%s", err, output)
	}

	roleID, err := os.ReadFile(filepath.Join(dir, "role-id"))
	rootkeytest.WantError(t, err, nil)
	t.Setenv("VAULT_TOKEN", "")
	t.Setenv("VAULT_ROLE_ID", string(roleID))
	t.Setenv("VAULT_SECRET_ID_FILE", filepath.Join(dir, "secret-id"))
	rootkeytest.Conformance(t, server.Home(t))
}
