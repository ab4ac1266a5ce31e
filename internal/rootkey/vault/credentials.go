package vault

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"unicode"

	"github.com/lacuna-ledger/lacuna/internal/rootkey"
)

// serviceAccountToken is where Kubernetes puts a pod's token.
const serviceAccountToken = "/var/run/secrets/kubernetes.io/serviceaccount/token"

// credentials are a token, or what to sign in with.
type credentials struct {
	secret secret
	// signIn makes the request that trades the secret for a token. It is nil if the secret is the token.
	signIn func(secret string) request
}

// secret is the value of a variable, or the content of a file.
type secret struct {
	source string // the variable, for messages
	value  string
	file   string
}

func credentialsFromEnvironment() (credentials, error) {
	var chosen []string
	for _, name := range []string{"VAULT_TOKEN", "VAULT_TOKEN_FILE", "VAULT_ROLE_ID", "VAULT_KUBERNETES_ROLE"} {
		if os.Getenv(name) != "" {
			chosen = append(chosen, name)
		}
	}
	if len(chosen) == 0 {
		return credentials{}, errors.New("no credentials for Vault: set VAULT_TOKEN, VAULT_TOKEN_FILE, VAULT_ROLE_ID or VAULT_KUBERNETES_ROLE")
	}
	if len(chosen) > 1 {
		return credentials{}, fmt.Errorf("%s are set, and each is a way to sign in to Vault: keep one", strings.Join(chosen, " and "))
	}

	name := chosen[0]
	value := os.Getenv(name)
	switch name {
	case "VAULT_TOKEN":
		return credentials{secret: secret{source: name, value: value}}, nil
	case "VAULT_TOKEN_FILE":
		return credentials{secret: secret{source: name, file: value}}, nil
	case "VAULT_ROLE_ID":
		return appRole(value)
	}
	return kubernetes(value), nil
}

func appRole(roleID string) (credentials, error) {
	secretID := secret{source: "VAULT_SECRET_ID", value: os.Getenv("VAULT_SECRET_ID"), file: os.Getenv("VAULT_SECRET_ID_FILE")}
	if (secretID.value == "") == (secretID.file == "") {
		return credentials{}, errors.New("VAULT_ROLE_ID needs exactly one of VAULT_SECRET_ID and VAULT_SECRET_ID_FILE")
	}
	if secretID.file != "" {
		secretID.source = "VAULT_SECRET_ID_FILE"
	}
	path := signInPath("approle")
	return credentials{
		secret: secretID,
		signIn: func(secret string) request { return post(path, parameters{RoleID: roleID, SecretID: secret}) },
	}, nil
}

func kubernetes(role string) credentials {
	const source = "VAULT_KUBERNETES_TOKEN_FILE"
	path := signInPath("kubernetes")
	return credentials{
		secret: secret{source: source, file: cmp.Or(os.Getenv(source), serviceAccountToken)},
		signIn: func(secret string) request { return post(path, parameters{Role: role, JWT: secret}) },
	}
}

func signInPath(defaultMount string) string {
	return "auth/" + cmp.Or(os.Getenv("VAULT_AUTH_MOUNT"), defaultMount) + "/login"
}

// read reads a file anew each time, since Kubernetes and Vault Agent replace theirs.
func (s secret) read() (string, error) {
	value := s.value
	if s.file != "" {
		content, err := os.ReadFile(s.file)
		if err != nil {
			return "", fmt.Errorf("%w: %s: %w", rootkey.ErrRefused, s.source, err)
		}
		value = string(content)
	}
	value = strings.TrimSpace(value)
	if value == "" || strings.ContainsFunc(value, unicode.IsControl) {
		return "", fmt.Errorf("%w: %s must give one line, with the secret alone", rootkey.ErrRefused, s.source)
	}
	return value, nil
}
