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
	return cmdline.Parent("retention", "Set, remove, list and run retention rules",
		retentionSetCommand(out, conn), retentionRemoveCommand(out, conn), retentionListCommand(out, conn), retentionRunCommand(out, conn))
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
	FromValidFrom     bool                  `json:"from_valid_from,omitzero"`
	FromType          string                `json:"from_type,omitempty"`
	Replaced          uint64                `json:"replaced,omitzero"`
	reasonJSON
}

func showRule(r *lacunav1.RetentionRule, origin string) (ruleJSON, []string) {
	rule := r.GetRule()
	j := ruleJSON{
		Seq: r.GetSeq(), Origin: origin, SetAt: r.GetSetAt().AsTime(), SetBy: present.NewPrincipalJSON(r.GetSetBy()),
		Policy: rule.GetPolicy(), Type: rule.GetType(),
		KeepForSeconds: rule.GetKeepForSeconds(), EraseAfterSeconds: rule.GetEraseAfterSeconds(),
		FromValidFrom: rule.GetFromValidFrom(), FromType: rule.GetFromType(), reasonJSON: newReasonJSON(r.GetReason()),
	}
	return j, []string{
		fmt.Sprint(j.Seq), j.Policy, j.Type, describePeriod(rule), j.SetAt.Format(time.RFC3339), j.SetBy.Name, describeReason(r.GetReason(), nil),
	}
}

func describePeriod(rule *entryv1.Retention) string {
	text := "erase after " + config.Duration(time.Duration(rule.GetEraseAfterSeconds())*time.Second).String()
	if rule.GetKeepForSeconds() > 0 {
		text = "keep for " + config.Duration(time.Duration(rule.GetKeepForSeconds())*time.Second).String()
	}
	switch {
	case rule.GetFromType() != "" && rule.GetFromValidFrom():
		text += " from the valid-from of the stream's last " + rule.GetFromType()
	case rule.GetFromType() != "":
		text += " from the stream's last " + rule.GetFromType()
	case rule.GetFromValidFrom():
		text += " from valid-from"
	}
	return text
}

func describeRule(rule *entryv1.Retention) string {
	return fmt.Sprintf("of the policy %s, for the type %s: %s", rule.GetPolicy(), rule.GetType(), describePeriod(rule))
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
	cmd.Flags().StringVar(&f.request.RetentionType, "type", "", "run only the policy's rule for the type `T`")
	cmdline.RefuseBlank(cmd, "type")
	return cmdline.WithOneArg(cmd, func(ctx context.Context, policy string) error {
		f.request.RetentionPolicy = policy
		return erase(ctx, out, conn, f)
	})
}

func retentionListCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	return cmdline.Bare("retention list", "List the rules in force", func(ctx context.Context) error {
		heading := []string{"SEQ", "POLICY", "TYPE", "RULE", "SET", "BY", "REASON"}
		fetch := func(after uint64, origin string) ([]*lacunav1.RetentionRule, terminal.Page, error) {
			resp, err := conn.Compliance().ListRetentions(ctx, &lacunav1.ListRetentionsRequest{Tenant: conn.Tenant, After: after, Origin: origin})
			return resp.GetRules(), resp, err
		}
		return terminal.PrintPages(out, "No retention rule is in force.", heading, fetch, showRule)
	})
}
