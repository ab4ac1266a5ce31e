// Package vaulttest starts a real Vault dev server on loopback, for tests with the build tag outside.
package vaulttest

import (
	"crypto/rand"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/vault/api"

	"github.com/lacuna-ledger/lacuna/internal/rootkey/vault"
)

// The transit engine that a [Server] has, and the value of keys.root for it. Its policy has the name of the mount.
const (
	Mount   = "lacuna"
	Setting = vault.Scheme + Mount
)

// Server speaks TLS, keeps its data in memory, and ends with the test.
type Server struct {
	Addr   string
	CACert string      // a file
	Token  string      // has deploy/vault-policy.hcl, and no other policy
	Admin  *api.Client // has the root token

	unsealKey string
}

// Start starts a server, and gives this process the variables of [Server.Env] in place of any VAULT_ variables that it had.
// So a test that calls it cannot be parallel. It fails if vault is not on the PATH.
func Start(t testing.TB) *Server {
	t.Helper()
	ClearEnv(t)
	dir := t.TempDir()
	rootToken := rand.Text()
	address := freeAddress(t)
	s := &Server{Addr: "https://" + address, CACert: filepath.Join(dir, "vault-ca.pem")}

	output, err := os.Create(filepath.Join(dir, "output"))
	check(t, err)
	defer output.Close()
	server := exec.Command("vault", "server", "-dev-tls", "-dev-tls-cert-dir", dir, "-dev-listen-address", address,
		"-dev-root-token-id", rootToken, "-dev-no-store-token", "-log-level", "warn")
	server.Env = []string{"HOME=" + dir, "TMPDIR=" + dir}
	server.Stdout = output
	server.Stderr = output
	check(t, server.Start())
	t.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})
	s.unsealKey = awaitUnsealKey(t, output.Name())

	config := api.DefaultConfig()
	config.Address = s.Addr
	check(t, config.ConfigureTLS(&api.TLSConfig{CACert: s.CACert}))
	s.Admin, err = api.NewClient(config)
	check(t, err)
	s.Admin.SetToken(rootToken)
	check(t, s.Admin.Sys().Mount(Mount, &api.MountInput{Type: "transit"}))
	check(t, s.Admin.Sys().PutPolicy(Mount, Policy(t)))
	s.Token = s.NewToken(t, api.TokenCreateRequest{Policies: []string{Mount}})

	for _, variable := range s.Env() {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	return s
}

// ClearEnv hides the developer's own Vault from a test.
func ClearEnv(t testing.TB) {
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(name, "VAULT_") {
			t.Setenv(name, "")
		}
	}
}

// Env returns the variables with which a daemon uses the server.
func (s *Server) Env() []string {
	return []string{"VAULT_ADDR=" + s.Addr, "VAULT_CACERT=" + s.CACert, "VAULT_TOKEN=" + s.Token}
}

// Home opens the mount with the variables as they are now.
func (s *Server) Home(t testing.TB) *vault.Home {
	t.Helper()
	home, err := vault.Open(Setting)
	check(t, err)
	t.Cleanup(func() { home.Close() })
	return home
}

// NewToken makes a token without Vault's default policy.
func (s *Server) NewToken(t testing.TB, request api.TokenCreateRequest) string {
	t.Helper()
	request.NoDefaultPolicy = true
	secret, err := s.Admin.Auth().Token().Create(&request)
	check(t, err)
	return secret.Auth.ClientToken
}

// Write is `vault write` with the root token.
func (s *Server) Write(t testing.TB, path string, data map[string]any) *api.Secret {
	t.Helper()
	secret, err := s.Admin.Logical().Write(path, data)
	check(t, err)
	return secret
}

// Seal takes the server out of service until Unseal.
func (s *Server) Seal(t testing.TB) {
	t.Helper()
	check(t, s.Admin.Sys().Seal())
}

// Unseal brings the server back, with its keys and tokens.
func (s *Server) Unseal(t testing.TB) {
	t.Helper()
	_, err := s.Admin.Sys().Unseal(s.unsealKey)
	check(t, err)
}

// Policy returns deploy/vault-policy.hcl.
func Policy(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	check(t, err)
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		policy, err := os.ReadFile(filepath.Join(dir, "deploy", "vault-policy.hcl"))
		if err == nil {
			return string(policy)
		}
	}
	t.Fatal("no folder above the working directory has deploy/vault-policy.hcl")
	return ""
}

func freeAddress(t testing.TB) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

// awaitUnsealKey waits for the lines that the server prints once it is ready.
func awaitUnsealKey(t testing.TB, outputPath string) string {
	t.Helper()
	pattern := regexp.MustCompile(`Unseal Key: (\S+)\s`)
	deadline := time.Now().Add(2 * time.Minute)
	for {
		output, err := os.ReadFile(outputPath)
		check(t, err)
		if match := pattern.FindSubmatch(output); match != nil {
			return string(match[1])
		}
		if time.Now().After(deadline) {
			t.Fatalf("vault did not start:\n%s", output)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
