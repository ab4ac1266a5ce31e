package vault

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/hashicorp/vault/api"

	"github.com/lacuna-ledger/lacuna/internal/rootkey"
)

// request is one call of Vault's HTTP API.
type request struct {
	method string
	path   string
	body   *parameters
}

// parameters are all that any request sends. deploy/vault-policy.hcl lists those of each path.
type parameters struct {
	Type                 string          `json:"type,omitempty"`
	Plaintext            []byte          `json:"plaintext,omitempty"`
	Ciphertext           string          `json:"ciphertext,omitempty"`
	KeyVersion           rootkey.Version `json:"key_version,omitempty"`
	MinDecryptionVersion rootkey.Version `json:"min_decryption_version,omitempty"`
	MinEncryptionVersion rootkey.Version `json:"min_encryption_version,omitempty"`
	MinAvailableVersion  rootkey.Version `json:"min_available_version,omitempty"`
	DeletionAllowed      bool            `json:"deletion_allowed,omitempty"`

	RoleID   string `json:"role_id,omitempty"`
	SecretID string `json:"secret_id,omitempty"`
	Role     string `json:"role,omitempty"`
	JWT      string `json:"jwt,omitempty"`
}

// answer is all that is read of any response.
type answer struct {
	Data struct {
		keyState
		Plaintext  []byte `json:"plaintext"`
		Ciphertext string `json:"ciphertext"`
	} `json:"data"`
	Auth struct {
		Token        string `json:"client_token"`
		LeaseSeconds int64  `json:"lease_duration"`
	} `json:"auth"`
}

// errForbidden is Vault's answer both to a token that has ended and to one whose policy falls short.
var errForbidden = errors.New("permission denied")

func post(path string, body parameters) request { return request{http.MethodPost, path, &body} }

// send makes one request. Its error has one of rootkey's kinds.
func (r request) send(ctx context.Context, client *api.Client, token string) (answer, error) {
	ctx, cancel := context.WithTimeout(ctx, client.ClientTimeout())
	defer cancel()
	raw := client.NewRequest(r.method, "/v1/"+r.path)
	raw.ClientToken = token
	raw.WrapTTL = "" // VAULT_WRAP_TTL would turn each answer into a token to fetch it with.
	if r.body != nil {
		if err := raw.SetJSONBody(r.body); err != nil {
			return answer{}, r.explain(err)
		}
	}

	response, err := client.RawRequestWithContext(ctx, raw) //nolint:staticcheck // The other methods take a missing mount for a missing key.
	if response != nil {
		defer response.Body.Close()
	}
	if err != nil {
		return answer{}, r.explain(err)
	}
	var got answer
	switch response.StatusCode {
	case http.StatusNoContent:
	case http.StatusOK:
		if err := response.DecodeJSON(&got); err != nil {
			return answer{}, r.explain(fmt.Errorf("the answer is cut short, or is not Vault's: %w", err))
		}
	default:
		// The library reports no error for a redirect that it does not follow.
		return answer{}, r.explain(fmt.Errorf("status %d", response.StatusCode))
	}
	return got, nil
}

func (r request) String() string { return r.method + " " + r.path }

// explain gives an error its kind, and puts it on one line.
func (r request) explain(err error) error {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return fmt.Errorf("%w: %w (VAULT_CACERT names the authority to trust)", rootkey.ErrRefused, err)
	}
	failure, answered := errors.AsType[*api.ResponseError](err)
	if !answered {
		return fmt.Errorf("%w: %s: %w", rootkey.ErrUnavailable, r, err)
	}

	status := failure.StatusCode
	said := fmt.Sprintf("status %d", status)
	// A body that is not Vault's comes from a proxy, and may repeat the request with its secrets.
	fromVault := !failure.RawError && failure.Errors != nil
	if fromVault {
		said += fmt.Sprintf(", %.300q", strings.Join(strings.Fields(strings.Join(failure.Errors, "; ")), " "))
	}
	switch {
	case status == http.StatusNotFound && r.method == http.MethodGet && fromVault && len(failure.Errors) == 0:
		return rootkey.ErrMissing
	case status == http.StatusForbidden:
		return fmt.Errorf("%w: %s: %w (%s)", rootkey.ErrRefused, r, errForbidden, said)
	case isTemporary(status):
		return fmt.Errorf("%w: %s: %s", rootkey.ErrUnavailable, r, said)
	}
	return fmt.Errorf("%w: %s: %s", rootkey.ErrRefused, r, said)
}

// isTemporary covers a sealed server (503), a rate limit (429), and a standby that has not caught up (412).
func isTemporary(status int) bool {
	return status >= http.StatusInternalServerError ||
		status == http.StatusTooManyRequests || status == http.StatusPreconditionFailed || status == http.StatusRequestTimeout
}
