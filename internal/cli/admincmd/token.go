// Package admincmd has the commands that manage tokens, tenants, keys, members and the data folder.
package admincmd

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/internal/auth"
	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
	"github.com/lacuna-ledger/lacuna/internal/cli/connect"
	"github.com/lacuna-ledger/lacuna/internal/cli/present"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	"github.com/lacuna-ledger/lacuna/internal/config"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func TokenCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	return cmdline.Parent("token", "Make, list and revoke a tenant's tokens",
		tokenCreateCommand(out, conn), tokenListCommand(out, conn), tokenRevokeCommand(out, conn))
}

func tokenCreateCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	var name string
	var roles cmdline.RolesFlag
	var ttl config.Duration
	var expires cmdline.TimeFlag
	cmd := &cobra.Command{
		Use:   "create --name NAME --role ROLE...",
		Short: "Make a token, and print it once",
		Long: "Makes a token of one tenant. Only its hash is kept, so it cannot be shown again. Its name\n" +
			"stays in every entry that it appends, and cannot be erased.",
		Example: `  lacuna token create --name billing --role writer --role reader > billing.token
  lacuna token create --name audit-2027 --role auditor --ttl 30d`,
	}
	cmd.Flags().StringVar(&name, "name", "", "a `NAME` for the service or the post that holds it")
	cmd.Flags().Var(&roles, "role", "writer, reader, auditor, compliance or admin; may be repeated")
	cmd.Flags().Var(&ttl, "ttl", "how long it lasts, such as 12h or 90d (default: until it is revoked)")
	cmd.Flags().Var(&expires, "expires", "when it stops working")
	cmd.MarkFlagsMutuallyExclusive("ttl", "expires")
	cmdline.RefuseBlank(cmd, "ttl")
	cobra.CheckErr(cmp.Or(cmd.MarkFlagRequired("name"), cmd.MarkFlagRequired("role"),
		cmd.RegisterFlagCompletionFunc("role", cobra.FixedCompletions(auth.AnyRole.Names(), cobra.ShellCompDirectiveNoFileComp))))
	return cmdline.WithNoArgs(cmd, func(ctx context.Context) error {
		if ttl != 0 {
			expires.Stamp = timestamppb.New(time.Now().Add(time.Duration(ttl)))
		}
		req := &lacunav1.CreateTokenRequest{Tenant: conn.Tenant, Name: name, Roles: roles, ExpiresAt: expires.Stamp}
		made, err := conn.Admin().CreateToken(ctx, req)
		if err != nil {
			return err
		}
		if out.JSON {
			names := auth.RolesOf(roles...).Names()
			return out.PrintJSON(createdToken{made.GetSecret(), name, names, made.GetToken().GetSeq(), terminal.FormatTime(expires.Stamp)})
		}
		out.Printf("%s\n", made.GetSecret())
		out.Noticef("Made the token %s in entry %d. It cannot be shown again.", terminal.Safe(name), made.GetToken().GetSeq())
		return nil
	})
}

type createdToken struct {
	Token     string   `json:"token"`
	Name      string   `json:"name"`
	Roles     []string `json:"roles"`
	Seq       uint64   `json:"seq"`
	ExpiresAt string   `json:"expires_at,omitempty"`
}

func tokenListCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	return cmdline.Bare("token list", "List the tokens that have not been revoked", func(ctx context.Context) error {
		listed, err := conn.Admin().ListTokens(ctx, &lacunav1.ListTokensRequest{Tenant: conn.Tenant})
		if err != nil {
			return err
		}
		if len(listed.GetTokens()) == 0 && !out.JSON {
			out.Noticef("This tenant has no tokens; `lacuna token create` makes one.")
			return nil
		}
		return terminal.PrintList(out, listed.GetTokens(), []string{"NAME", "ROLES", "MADE", "BY", "EXPIRES"}, tokenRow)
	})
}

func tokenRow(t *lacunav1.Token) []string {
	expires := "never"
	if at := t.GetExpiresAt(); at != nil {
		expires = present.Time(at)
		if time.Now().After(at.AsTime()) {
			expires += " (expired)"
		}
	}
	roles := cmdline.RolesFlag(t.GetRoles())
	return []string{t.GetName(), roles.String(), present.Time(t.GetCreatedAt()), t.GetCreatedBy().GetName(), expires}
}

func tokenRevokeCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "revoke NAME",
		Short:   "Revoke a token, and end its open streams",
		Example: "  lacuna token revoke billing",
	}
	return cmdline.WithOneArg(cmd, func(ctx context.Context, name string) error {
		revoked, err := conn.Admin().RevokeToken(ctx, &lacunav1.RevokeTokenRequest{Tenant: conn.Tenant, Name: name})
		if err != nil {
			return err
		}
		return out.PrintResult(revoked, "Revoked the token %s in entry %d.\n", terminal.Safe(name), revoked.GetSeq())
	})
}
