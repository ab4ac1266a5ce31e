package forgetcmd

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
	"github.com/lacuna-ledger/lacuna/internal/cli/connect"
	"github.com/lacuna-ledger/lacuna/internal/cli/present"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	"github.com/lacuna-ledger/lacuna/internal/config"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func RetentionCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	return cmdline.Parent("retention", "Set, list and run retention rules",
		retentionSetCommand(out, conn), retentionListCommand(out, conn), retentionRunCommand(out, conn))
}

type ruleJSON struct {
	Seq               uint64                `json:"seq"`
	Origin            string                `json:"origin"`
	SetAt             time.Time             `json:"set_at"`
	SetBy             present.PrincipalJSON `json:"set_by"`
	Policy            string                `json:"policy"`
	Type              string                `json:"type"`
	KeepForSeconds    uint64                `json:"keep_for_seconds,omitzero"`
	EraseAfterSeconds uint64                `json:"erase_after_seconds,omitzero"`
	Replaced          uint64                `json:"replaced,omitzero"`
}

func showRule(r *lacunav1.RetentionRule, origin string) (ruleJSON, []string) {
	rule := r.GetRule()
	j := ruleJSON{
		Seq: r.GetSeq(), Origin: origin, SetAt: r.GetSetAt().AsTime(), SetBy: present.NewPrincipalJSON(r.GetSetBy()),
		Policy: rule.GetPolicy(), Type: rule.GetType(),
		KeepForSeconds: rule.GetKeepForSeconds(), EraseAfterSeconds: rule.GetEraseAfterSeconds(),
	}
	return j, []string{fmt.Sprint(j.Seq), j.Policy, j.Type, j.describe(), j.SetAt.Format(time.RFC3339), j.SetBy.Name}
}

func (r ruleJSON) describe() string {
	if r.KeepForSeconds > 0 {
		return "keep for " + config.Duration(time.Duration(r.KeepForSeconds)*time.Second).String()
	}
	return "erase after " + config.Duration(time.Duration(r.EraseAfterSeconds)*time.Second).String()
}

func retentionSetCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	var keepFor, eraseAfter config.Duration
	rule := new(entryv1.Retention)
	cmd := &cobra.Command{
		Use:   "set POLICY --type T (--erase-after D | --keep-for D)",
		Short: "Set a policy's rule for the facts of one type",
		Long: `A period counts from a fact's recorded time. --keep-for forbids erasure as a hold does.
--erase-after acts only through ` + "`lacuna retention run`" + `. A rule replaces the policy's
earlier rule for that type.`,
		Example: `  lacuna retention set tax --type invoice.sent --keep-for 3650d
  lacuna retention set sessions --type login.recorded --erase-after 90d`,
	}
	cmd.Flags().StringVar(&rule.Type, "type", "", "the type `T` of the facts")
	cmd.Flags().Var(&keepFor, "keep-for", "forbid erasure for this long, as in 3650d")
	cmd.Flags().Var(&eraseAfter, "erase-after", "make them due for erasure after this long, as in 90d")
	cmd.MarkFlagsOneRequired("type")
	cmd.MarkFlagsOneRequired("keep-for", "erase-after")
	cmd.MarkFlagsMutuallyExclusive("keep-for", "erase-after")
	return cmdline.WithOneArg(cmd, func(ctx context.Context, policy string) error {
		if period := time.Duration(keepFor + eraseAfter); period < time.Second || period%time.Second != 0 {
			return cmdline.Usagef("a period is a whole number of seconds, and at least 1s")
		}
		rule.Policy = policy
		rule.KeepForSeconds = uint64(time.Duration(keepFor) / time.Second)
		rule.EraseAfterSeconds = uint64(time.Duration(eraseAfter) / time.Second)
		current, err := conn.Status(ctx) // the response below names no origin
		if err != nil {
			return err
		}
		resp, err := conn.Compliance().SetRetention(ctx, &lacunav1.SetRetentionRequest{Tenant: conn.Tenant, Rule: rule})
		if err != nil {
			return err
		}
		j, _ := showRule(resp.GetRule(), current.GetOrigin())
		j.Replaced = resp.GetReplaced()
		if out.JSON {
			return out.PrintJSON(j)
		}
		out.Printf("Rule %d, of the policy %s, for the type %s: %s.\n", j.Seq, terminal.Safe(j.Policy), terminal.Safe(j.Type), j.describe())
		if j.Replaced != 0 {
			out.Printf("It replaces rule %d.\n", j.Replaced)
		}
		if j.EraseAfterSeconds > 0 {
			out.Noticef("Nothing is erased by itself: `lacuna retention run` erases what is due.")
		}
		return nil
	})
}

func retentionRunCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	f := new(eraseFlags)
	cmd := &cobra.Command{
		Use:   "run POLICY",
		Short: "Erase the facts that are due under a policy",
		Long: `Erases, in one erasure under the policy's name, the facts whose --erase-after period has ended.
Those that a hold or a --keep-for rule covers are withheld, and a later run takes them.`,
		Example: `  lacuna retention run sessions --dry-run
  lacuna retention run sessions --yes`,
	}
	f.registerConsent(cmd)
	return cmdline.WithOneArg(cmd, func(ctx context.Context, policy string) error {
		f.request.RetentionPolicy = policy
		return erase(ctx, out, conn, f)
	})
}

func retentionListCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	return cmdline.Bare("retention list", "List the rules in force", func(ctx context.Context) error {
		heading := []string{"SEQ", "POLICY", "TYPE", "RULE", "SET", "BY"}
		fetch := func(after uint64, origin string) ([]*lacunav1.RetentionRule, terminal.Page, error) {
			resp, err := conn.Compliance().ListRetentions(ctx, &lacunav1.ListRetentionsRequest{Tenant: conn.Tenant, After: after, Origin: origin})
			return resp.GetRules(), resp, err
		}
		return terminal.PrintPages(out, "No retention rule is in force.", heading, fetch, showRule)
	})
}
