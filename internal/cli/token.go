package cli

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/internal/auth"
	"github.com/lacuna-ledger/lacuna/internal/config"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// administer makes the RunE of a command that calls the admin service.
func (a *app) administer(run func(context.Context, lacunav1.AdminServiceClient, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		c, err := a.connect(cmd.Context())
		if err != nil {
			return err
		}
		return run(cmd.Context(), lacunav1.NewAdminServiceClient(c.Conn()), args)
	}
}

func (a *app) tokenCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "token", Short: "Make, list and revoke a tenant's tokens"}
	cmd.AddCommand(a.tokenCreateCommand(), a.tokenListCommand(), a.tokenRevokeCommand())
	return cmd
}

// A rolesFlag takes roles, repeated or with commas between them.
type rolesFlag []lacunav1.Role

func (f *rolesFlag) Type() string   { return "ROLE" }
func (f *rolesFlag) String() string { return strings.Join(auth.RolesOf(*f...).Names(), ",") }

func (f *rolesFlag) Set(text string) error {
	for name := range strings.SplitSeq(text, ",") {
		role, err := lacunav1.ParseRole(strings.TrimSpace(name))
		if err != nil {
			return err
		}
		*f = append(*f, role)
	}
	return nil
}

func (a *app) tokenCreateCommand() *cobra.Command {
	var name string
	var roles rolesFlag
	var ttl config.Duration
	var expires timeFlag
	cmd := &cobra.Command{
		Use:   "create --name NAME --role ROLE...",
		Short: "Make a token, and print it once",
		Long: "Makes a token of one tenant. Only its hash is kept, so it cannot be shown again. Its name\n" +
			"stays in every entry that it appends, and cannot be erased.",
		Example: `  lacuna token create --name billing --role writer --role reader > billing.token
  lacuna token create --name audit-2027 --role auditor --ttl 30d`,
		Args: cobra.NoArgs,
	}
	cmd.RunE = a.administer(func(ctx context.Context, admin lacunav1.AdminServiceClient, _ []string) error {
		if err := refuseBlank(cmd, "ttl"); err != nil {
			return err
		} else if ttl != 0 {
			expires.stamp = timestamppb.New(time.Now().Add(time.Duration(ttl)))
		}
		made, err := admin.CreateToken(ctx, &lacunav1.CreateTokenRequest{Tenant: a.tenant, Name: name, Roles: roles, ExpiresAt: expires.stamp})
		if err != nil {
			return err
		}
		if a.json {
			return a.printJSON(createdToken{made.GetSecret(), name, auth.RolesOf(roles...).Names(), made.GetToken().GetSeq(), formatTime(expires.stamp)})
		}
		a.printf("%s\n", made.GetSecret())
		a.noticef("Made the token %s in entry %d. It cannot be shown again.", safe(name), made.GetToken().GetSeq())
		return nil
	})
	cmd.Flags().StringVar(&name, "name", "", "a `NAME` for the service or the post that holds it")
	cmd.Flags().Var(&roles, "role", "writer, reader, auditor, compliance or admin; may be repeated")
	cmd.Flags().Var(&ttl, "ttl", "how long it lasts, such as 12h or 90d (default: until it is revoked)")
	cmd.Flags().Var(&expires, "expires", "when it stops working")
	cmd.MarkFlagsMutuallyExclusive("ttl", "expires")
	cobra.CheckErr(cmp.Or(cmd.MarkFlagRequired("name"), cmd.MarkFlagRequired("role"),
		cmd.RegisterFlagCompletionFunc("role", cobra.FixedCompletions(auth.AnyRole.Names(), cobra.ShellCompDirectiveNoFileComp))))
	return cmd
}

type createdToken struct {
	Token     string   `json:"token"`
	Name      string   `json:"name"`
	Roles     []string `json:"roles"`
	Seq       uint64   `json:"seq"`
	ExpiresAt string   `json:"expires_at,omitempty"`
}

func (a *app) tokenListCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Short:   "List the tokens that have not been revoked",
		Example: "  lacuna token list",
		Args:    cobra.NoArgs,
		RunE: a.administer(func(ctx context.Context, admin lacunav1.AdminServiceClient, _ []string) error {
			listed, err := admin.ListTokens(ctx, &lacunav1.ListTokensRequest{Tenant: a.tenant})
			if err != nil {
				return err
			}
			if len(listed.GetTokens()) == 0 && !a.json {
				a.noticef("This tenant has no tokens; `lacuna token create` makes one.")
				return nil
			}
			return printList(a, listed.GetTokens(), []string{"NAME", "ROLES", "MADE", "BY", "EXPIRES"}, tokenRow)
		}),
	}
}

func tokenRow(t *lacunav1.Token) []string {
	expires := "never"
	if at := t.GetExpiresAt(); at != nil {
		if expires = at.AsTime().Format(time.RFC3339); time.Now().After(at.AsTime()) {
			expires += " (expired)"
		}
	}
	roles := rolesFlag(t.GetRoles())
	return []string{t.GetName(), roles.String(), t.GetCreatedAt().AsTime().Format(time.RFC3339), t.GetCreatedBy().GetName(), expires}
}

// printList prints items as a table, or as one JSON object each.
func printList[Item any](a *app, items []Item, header []string, row func(Item) []string) error {
	rows := [][]string{header}
	for _, item := range items {
		if !a.json {
			rows = append(rows, row(item))
		} else if err := a.printJSON(item); err != nil {
			return err
		}
	}
	if !a.json {
		a.printTable(rows)
	}
	return nil
}

func (a *app) tokenRevokeCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "revoke NAME",
		Short:   "Revoke a token, and end its open streams",
		Example: "  lacuna token revoke billing",
		Args:    cobra.ExactArgs(1),
		RunE: a.administer(func(ctx context.Context, admin lacunav1.AdminServiceClient, args []string) error {
			revoked, err := admin.RevokeToken(ctx, &lacunav1.RevokeTokenRequest{Tenant: a.tenant, Name: args[0]})
			if err != nil {
				return err
			}
			if a.json {
				return a.printJSON(revoked)
			}
			a.printf("Revoked the token %s in entry %d.\n", safe(args[0]), revoked.GetSeq())
			return nil
		}),
	}
}
