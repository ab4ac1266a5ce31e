package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/lacuna-ledger/lacuna/internal/config"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func (a *app) retentionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "retention", Short: "Set, list and run retention rules"}
	cmd.AddCommand(a.retentionSetCommand(), &cobra.Command{
		Use:     "list",
		Short:   "List the rules in force",
		Example: "  lacuna retention list",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.retentions(cmd.Context()) },
	}, a.retentionRunCommand())
	return cmd
}

type ruleJSON struct {
	Seq               uint64        `json:"seq"`
	Origin            string        `json:"origin"`
	SetAt             time.Time     `json:"set_at"`
	SetBy             principalJSON `json:"set_by"`
	Policy            string        `json:"policy"`
	Type              string        `json:"type"`
	KeepForSeconds    uint64        `json:"keep_for_seconds,omitzero"`
	EraseAfterSeconds uint64        `json:"erase_after_seconds,omitzero"`
	Replaced          uint64        `json:"replaced,omitzero"`
}

func showRule(r *lacunav1.RetentionRule, origin string) (ruleJSON, []string) {
	rule := r.GetRule()
	j := ruleJSON{
		Seq: r.GetSeq(), Origin: origin, SetAt: r.GetSetAt().AsTime(), SetBy: newPrincipalJSON(r.GetSetBy()), Policy: rule.GetPolicy(), Type: rule.GetType(),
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

func (a *app) retentionSetCommand() *cobra.Command {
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
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if period := time.Duration(keepFor + eraseAfter); period < time.Second || period%time.Second != 0 {
				return usagef("a period is a whole number of seconds, and at least 1s")
			}
			rule.Policy = args[0]
			rule.KeepForSeconds, rule.EraseAfterSeconds = uint64(time.Duration(keepFor)/time.Second), uint64(time.Duration(eraseAfter)/time.Second)
			return a.setRetention(cmd.Context(), rule)
		},
	}
	cmd.Flags().StringVar(&rule.Type, "type", "", "the type `T` of the facts")
	cmd.Flags().Var(&keepFor, "keep-for", "forbid erasure for this long, as in 3650d")
	cmd.Flags().Var(&eraseAfter, "erase-after", "make them due for erasure after this long, as in 90d")
	cmd.MarkFlagsOneRequired("type")
	cmd.MarkFlagsOneRequired("keep-for", "erase-after")
	cmd.MarkFlagsMutuallyExclusive("keep-for", "erase-after")
	return cmd
}

func (a *app) setRetention(ctx context.Context, rule *entryv1.Retention) error {
	service, err := a.compliance(ctx)
	if err != nil {
		return err
	}
	origin, err := a.currentOrigin(ctx)
	if err != nil {
		return err
	}
	resp, err := service.SetRetention(ctx, &lacunav1.SetRetentionRequest{Tenant: a.tenant, Rule: rule})
	if err != nil {
		return err
	}
	j, _ := showRule(resp.GetRule(), origin)
	if j.Replaced = resp.GetReplaced(); a.json {
		return a.printJSON(j)
	}
	a.printf("Rule %d, of the policy %s, for the type %s: %s.\n", j.Seq, safe(j.Policy), safe(j.Type), j.describe())
	if j.Replaced != 0 {
		a.printf("It replaces rule %d.\n", j.Replaced)
	}
	if j.EraseAfterSeconds > 0 {
		a.noticef("Nothing is erased by itself: `lacuna retention run` erases what is due.")
	}
	return nil
}

func (a *app) retentions(ctx context.Context) error {
	service, err := a.compliance(ctx)
	if err != nil {
		return err
	}
	heading := []string{"SEQ", "POLICY", "TYPE", "RULE", "SET", "BY"}
	fetch := func(after uint64, origin string) (listPage[*lacunav1.RetentionRule], error) {
		resp, err := service.ListRetentions(ctx, &lacunav1.ListRetentionsRequest{Tenant: a.tenant, After: after, Origin: origin})
		return listPage[*lacunav1.RetentionRule]{resp.GetRules(), resp.GetNext(), resp.GetOrigin()}, err
	}
	return printPages(a, "No retention rule is in force.", heading, fetch, showRule)
}

func (a *app) retentionRunCommand() *cobra.Command {
	f := new(eraseFlags)
	cmd := &cobra.Command{
		Use:   "run POLICY",
		Short: "Erase the facts that are due under a policy",
		Long: `Erases, in one erasure under the policy's name, the facts whose --erase-after period has ended.
Those that a hold or a --keep-for rule covers are withheld, and a later run takes them.`,
		Example: `  lacuna retention run sessions --dry-run
  lacuna retention run sessions --yes`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := refuseBlank(cmd, "plan"); err != nil {
				return err
			}
			f.request.RetentionPolicy = args[0]
			return a.erase(cmd.Context(), f)
		},
	}
	f.registerConsent(cmd)
	return cmd
}
