package auth

import (
	"context"
	"crypto"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/go-jose/go-jose/v4"

	"github.com/lacuna-ledger/lacuna/internal/config"
)

// maxDocumentSize is far above any real discovery document or set of keys.
const maxDocumentSize = 1 << 20

// download repeats the discovery, since an issuer may move its keys.
func (i *issuer) download(ctx context.Context) (*published, error) {
	next := new(published)
	if err := i.get(ctx, strings.TrimSuffix(i.Issuer, "/")+"/.well-known/openid-configuration", next); err != nil {
		return nil, err
	}
	if next.Issuer != i.Issuer {
		return nil, fmt.Errorf("it calls itself %.200q, and issuer must be spelled exactly as it does", next.Issuer)
	}
	var set struct {
		Keys []json.RawMessage `json:"keys"`
	}
	if err := i.get(ctx, next.KeysURL, &set); err != nil {
		return nil, err
	}
	if set.Keys == nil {
		return nil, fmt.Errorf("%s is not a JSON Web Key Set", next.KeysURL)
	}
	next.keys = parseKeys(set.Keys)
	return next, nil
}

// get reads a JSON document. Its errors leave out the body, which may repeat the token.
func (i *issuer) get(ctx context.Context, url string, document any) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	request.Header.Set("Cache-Control", "no-cache")
	if err := i.authorize(request); err != nil {
		return err
	}
	response, err := i.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	status := response.StatusCode
	refused := status == http.StatusUnauthorized || status == http.StatusForbidden
	switch {
	case refused && i.TokenFile == "":
		return fmt.Errorf("%s answers HTTP %d; if it wants a token, as Kubernetes does, set token_file", url, status)
	case refused:
		return fmt.Errorf("%s answers HTTP %d to the token in %s", url, status, i.TokenFile)
	case status != http.StatusOK:
		return fmt.Errorf("%s answers HTTP %d", url, status)
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, maxDocumentSize)).Decode(document); err != nil {
		return fmt.Errorf("%s does not answer with the JSON of an OIDC issuer: %w", url, err)
	}
	return nil
}

// authorize reads the token each time, since Kubernetes replaces it within the hour.
func (i *issuer) authorize(request *http.Request) error {
	if i.TokenFile == "" {
		return nil
	}
	if !config.IsProtected(request.URL) {
		return fmt.Errorf("%s is not https, so the token in token_file is not sent there", request.URL)
	}
	token, err := os.ReadFile(i.TokenFile)
	if err != nil {
		return fmt.Errorf("token_file: %w", err)
	}
	request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(string(token)))
	return nil
}

func parseKeys(set []json.RawMessage) map[string]*signingKey {
	keys := map[string]*signingKey{}
	for _, encoded := range set {
		var key jose.JSONWebKey
		if json.Unmarshal(encoded, &key) != nil || !key.IsPublic() {
			continue // RFC 7517, section 5: a key that is not understood is ignored
		}
		name, err := key.Thumbprint(crypto.SHA256)
		if err == nil {
			keys[string(name)] = &signingKey{verifier: &oidc.StaticKeySet{PublicKeys: []crypto.PublicKey{key.Key}}}
		}
	}
	return keys
}
