package vault_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/rootkey"
	"github.com/lacuna-ledger/lacuna/internal/rootkey/rootkeytest"
	"github.com/lacuna-ledger/lacuna/internal/rootkey/vault"
	"github.com/lacuna-ledger/lacuna/internal/rootkey/vault/vaulttest"
)

// secretText stands for any credential. No error may hold it.
const secretText = "hush-hush"

func wantError(t *testing.T, err, kind error, cause string) {
	t.Helper()
	rootkeytest.WantError(t, err, kind)
	if !strings.Contains(err.Error(), cause) || strings.Contains(err.Error(), secretText) || strings.ContainsAny(err.Error(), "\n\x1b") {
		t.Errorf("got %q, want one line with %q and no secret", err, cause)
	}
}

// useMock points the environment at a server that gives every request but a renewal to handle.
func useMock(t *testing.T, handle http.HandlerFunc) {
	mock := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/renew-self") {
			fmt.Fprint(w, `{"auth": {"lease_duration": 3600}}`)
			return
		}
		handle(w, r)
	}))
	t.Cleanup(mock.Close)
	vaulttest.ClearEnv(t)
	t.Setenv("VAULT_ADDR", strings.Replace(mock.URL, "//", "//user:"+secretText+"@", 1))
	t.Setenv("VAULT_TOKEN", secretText)
}

func openRoot(t *testing.T) rootkey.Root {
	t.Helper()
	home, err := vault.Open(vaulttest.Setting)
	rootkeytest.WantError(t, err, nil)
	t.Cleanup(func() { home.Close() })
	return home.Root(rootkey.NewID())
}

func TestOpenNamesWhatIsWrong(t *testing.T) {
	for _, c := range []struct{ setting, variables, cause string }{
		{"vault://", "", "vault://MOUNT"},
		{"vault://a/../sys", "", "vault://MOUNT"},
		{"vault://user:" + secretText + "@host:8200/transit", "", "VAULT_ADDR"},
		{"vault://transit", "VAULT_ADDR=", "needs the server's address in VAULT_ADDR"},
		{"vault://transit", "VAULT_ADDR=no-scheme:8200", "must be a URL"},
		{"vault://transit", "VAULT_ADDR=https://:8200", "must be a URL"},
		{"vault://transit", "VAULT_TOKEN=", "no credentials"},
		{"vault://transit", "VAULT_ROLE_ID=r", "VAULT_TOKEN and VAULT_ROLE_ID"},
		{"vault://transit", "VAULT_TOKEN= VAULT_ROLE_ID=r", "VAULT_SECRET_ID_FILE"},
		{"vault://transit", "VAULT_CLIENT_TIMEOUT=soon", "VAULT_CLIENT_TIMEOUT"},
		{"vault://transit", "VAULT_CACERT=no-such.pem", "no-such.pem"},
	} {
		t.Run(c.cause, func(t *testing.T) {
			useMock(t, func(http.ResponseWriter, *http.Request) { t.Error("Open sent a request") })
			for variable := range strings.FieldsSeq(c.variables) {
				name, value, _ := strings.Cut(variable, "=")
				t.Setenv(name, value)
			}
			_, err := vault.Open(c.setting)
			wantError(t, err, rootkey.ErrRefused, c.cause)
		})
	}
}

func TestEachAnswerHasItsKindAndIsNotAskedForTwice(t *testing.T) {
	for _, c := range []struct {
		status int
		body   string
		kind   error
	}{
		{404, `{"errors": []}`, rootkey.ErrMissing},
		{404, `{"message": "a gateway has no such route"}`, rootkey.ErrRefused},
		{404, `<html>` + secretText, rootkey.ErrRefused},
		{400, `{"errors": ["two\nlines \u001b[2J"]}`, rootkey.ErrRefused},
		{403, `{"errors": ["permission denied"]}`, rootkey.ErrRefused},
		{200, `{}`, rootkey.ErrRefused},
		{200, `{"data": {"latest_`, rootkey.ErrUnavailable},
		{308, ``, rootkey.ErrUnavailable},
		{412, `{"errors": []}`, rootkey.ErrUnavailable},
		{429, `{"errors": []}`, rootkey.ErrUnavailable},
		{502, secretText, rootkey.ErrUnavailable},
	} {
		t.Run(fmt.Sprint(c.status), func(t *testing.T) {
			var requests atomic.Int32
			useMock(t, func(w http.ResponseWriter, _ *http.Request) {
				requests.Add(1)
				w.WriteHeader(c.status)
				fmt.Fprint(w, c.body)
			})
			t.Setenv("VAULT_MAX_RETRIES", "3")
			_, err := openRoot(t).Versions(t.Context())
			wantError(t, err, c.kind, vaulttest.Setting)
			if requests.Load() != 1 {
				t.Errorf("got %d requests, want 1", requests.Load())
			}
		})
	}
}

func TestASilentServerIsOutOfReach(t *testing.T) {
	useMock(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	t.Setenv("VAULT_CLIENT_TIMEOUT", "50ms")
	wantError(t, openRoot(t).Create(t.Context()), rootkey.ErrUnavailable, "deadline exceeded")
}

func TestATrimThatDidNothingIsNoSuccess(t *testing.T) {
	useMock(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"data": {"latest_version": 2}}`) })
	wantError(t, openRoot(t).DestroyBefore(t.Context(), 2), rootkey.ErrUnavailable, "version 1 is still there")
}

// The free edition of Vault has no namespaces, so a mock checks the header.
func TestTheNamespaceGoesWithEveryRequest(t *testing.T) {
	useMock(t, func(w http.ResponseWriter, r *http.Request) {
		if got := r.Header.Get("X-Vault-Namespace"); got != "team/ledgers" {
			t.Errorf("%s has the namespace %q", r.URL.Path, got)
		}
		fmt.Fprint(w, `{"auth": {"client_token": "t"}, "data": {"latest_version": 1}}`)
	})
	t.Setenv("VAULT_NAMESPACE", "team/ledgers")
	t.Setenv("VAULT_TOKEN", "")
	t.Setenv("VAULT_ROLE_ID", "role")
	t.Setenv("VAULT_SECRET_ID", secretText)
	rootkeytest.WantVersions(t, openRoot(t), 1, 1)
}
