package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func (a *app) tenantCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "tenant", Short: "Make and list tenants, with the first admin token"}
	cmd.AddCommand(a.tenantCreateCommand(), a.tenantListCommand())
	return cmd
}

func (a *app) tenantCreateCommand() *cobra.Command {
	var anew bool
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Make a tenant, with a chain, keys and tokens of its own",
		Example: `  lacuna tenant create lending
  lacuna token create --tenant lending --name lending-admin --role admin`,
		Args: cobra.ExactArgs(1),
		RunE: a.administer(func(ctx context.Context, admin lacunav1.AdminServiceClient, args []string) error {
			made, err := admin.CreateTenant(ctx, &lacunav1.CreateTenantRequest{Tenant: args[0], New: anew})
			if err != nil {
				return err
			}
			if a.json {
				return a.printJSON(made.GetTenant())
			}
			a.printf("Made the tenant %s. Other commands reach it with --tenant %[1]s.\n", safe(args[0]))
			return nil
		}),
	}
	cmd.Flags().BoolVar(&anew, "new", false, "begin a ledger although the tenant's configured stores hold another")
	return cmd
}

func (a *app) tenantListCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Short:   "List the tenants, and what is wrong with any",
		Example: "  lacuna tenant list",
		Args:    cobra.NoArgs,
		RunE: a.administer(func(ctx context.Context, admin lacunav1.AdminServiceClient, _ []string) error {
			listed, err := admin.ListTenants(ctx, new(lacunav1.ListTenantsRequest))
			if err != nil {
				return err
			}
			return printList(a, listed.GetTenants(), []string{"NAME", "ENTRIES", "FACTS", "STATE"}, func(t *lacunav1.Tenant) []string {
				return []string{t.GetName(), fmt.Sprint(t.GetSize()), fmt.Sprint(t.GetFacts()), cmp.Or(t.GetProblem(), strings.Join(t.GetTroubles(), ", "), "ok")}
			})
		}),
	}
}
