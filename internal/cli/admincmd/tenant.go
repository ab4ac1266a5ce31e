package admincmd

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
	"github.com/lacuna-ledger/lacuna/internal/cli/connect"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func TenantCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	return cmdline.Parent("tenant", "Make and list tenants, with the first admin token",
		tenantCreateCommand(out, conn), tenantListCommand(out, conn))
}

func tenantCreateCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	var anew bool
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Make a tenant, with a chain, keys and tokens of its own",
		Example: `  lacuna tenant create lending
  lacuna token create --tenant lending --name lending-admin --role admin`,
	}
	cmd.Flags().BoolVar(&anew, "new", false, "begin a ledger although the tenant's configured stores hold another")
	return cmdline.WithOneArg(cmd, func(ctx context.Context, name string) error {
		made, err := conn.Admin().CreateTenant(ctx, &lacunav1.CreateTenantRequest{Tenant: name, New: anew})
		if err != nil {
			return err
		}
		return out.PrintResult(made.GetTenant(), "Made the tenant %s. Other commands reach it with --tenant %[1]s.\n", terminal.Safe(name))
	})
}

func tenantListCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	return cmdline.Bare("tenant list", "List the tenants, and what is wrong with any", func(ctx context.Context) error {
		listed, err := conn.Admin().ListTenants(ctx, new(lacunav1.ListTenantsRequest))
		if err != nil {
			return err
		}
		return terminal.PrintList(out, listed.GetTenants(), []string{"NAME", "ENTRIES", "FACTS", "STATE"}, func(t *lacunav1.Tenant) []string {
			state := cmp.Or(t.GetProblem(), strings.Join(t.GetTroubles(), ", "), "ok")
			return []string{t.GetName(), fmt.Sprint(t.GetSize()), fmt.Sprint(t.GetFacts()), state}
		})
	})
}
