//go:build outside

package vault_test

import (
	"errors"
	"regexp"
	"strings"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/rootkey"
	"github.com/lacuna-ledger/lacuna/internal/rootkey/rootkeytest"
	"github.com/lacuna-ledger/lacuna/internal/rootkey/vault/vaulttest"
)

// Each capability and each allowed parameter is taken away in turn.
func TestAllOfThePolicyIsNeeded(t *testing.T) {
	server := vaulttest.Start(t)
	policy := regexp.MustCompile(`(?m)^#.*`).ReplaceAllString(vaulttest.Policy(t), "")
	try := func(policy string) error {
		rootkeytest.WantError(t, server.Admin.Sys().PutPolicy(vaulttest.Mount, policy), nil)
		return wholeLife(t, server)
	}
	rootkeytest.WantError(t, try(policy), nil)

	grants := regexp.MustCompile(`"(\w+)"`).FindAllStringSubmatchIndex(policy, -1)
	if len(grants) == 0 {
		t.Fatal("found no grants in the policy")
	}
	for _, grant := range grants {
		// Something useless takes its place, since an empty list of parameters would allow them all.
		smaller := policy[:grant[2]] + "list" + policy[grant[3]:]
		err := try(smaller)
		if err == nil || !strings.Contains(err.Error(), "permission denied") {
			t.Errorf("got %v with this smaller policy:%s", err, smaller)
		}
	}
}

func wholeLife(t *testing.T, server *vaulttest.Server) error {
	root := server.Home(t).Root(rootkey.NewID())
	if err := root.Create(t.Context()); err != nil {
		return err
	}
	wrapped, err := root.Wrap(t.Context(), rootkeytest.DataKey)
	if err != nil {
		return err
	}
	_, err = root.Unwrap(t.Context(), wrapped)
	return errors.Join(err, root.Begin(t.Context(), 1), root.DestroyBefore(t.Context(), 2), root.Destroy(t.Context()), renew(server, server.Token))
}

// renew makes the request that TestAGivenTokenIsRenewed sees the product make.
func renew(server *vaulttest.Server, token string) error {
	client, err := server.Admin.Clone()
	if err != nil {
		return err
	}
	client.SetToken(token)
	_, err = client.Auth().Token().RenewSelf(0)
	return err
}
