package forgetcmd

import (
	"context"
	"errors"
	"fmt"
	"strings"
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

// changeFlags are those that `retention set` and `retention remove` share.
type changeFlags struct {
	factType, reason string
	dryRun, yes      bool
}

func (f *changeFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.factType, "type", "", "the type `T` of the facts")
	cmd.Flags().StringVar(&f.reason, "reason", "", "why, as `TEXT`")
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "show the effect, and change nothing")
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, "do not ask before protection is weakened")
	cmd.MarkFlagsOneRequired("type")
	cmdline.RefuseBlank(cmd, "reason")
}

// effectJSON is part of each line that `retention set` and `retention remove` print.
type effectJSON struct {
	Matches     uint64 `json:"matches"`
	Kept        uint64 `json:"kept"`
	Due         uint64 `json:"due"`
	NotBegun    uint64 `json:"not_begun"`
	Weaker      bool   `json:"weaker"`
	Released    uint64 `json:"released"`
	Unprotected uint64 `json:"unprotected"`
	Damaged     uint64 `json:"damaged,omitzero"`
}

func newEffectJSON(e *lacunav1.RetentionEffect) effectJSON {
	return effectJSON{e.GetMatches(), e.GetKept(), e.GetDue(), e.GetNotBegun(), e.GetWeaker(), e.GetReleased(), e.GetUnprotected(), e.GetDamaged()}
}

// describeEffect says what a rule does to the facts, or with no rule what a removal does.
func describeEffect(e *lacunav1.RetentionEffect, rule *entryv1.Retention) string {
	text := "It matches " + present.Counted(e.GetMatches(), "retained fact")
	if rule.GetKeepForSeconds() > 0 {
		text += fmt.Sprintf(", and keeps %d now", e.GetKept())
	} else if rule != nil {
		text += fmt.Sprintf(", with %d due now", e.GetDue())
	}
	text += ".\n"
	if e.GetNotBegun() > 0 {
		text += fmt.Sprintf("For %d the period has not begun, for want of a %s in the stream.\n", e.GetNotBegun(), terminal.Safe(rule.GetFromType()))
	}
	if old := e.GetReplaces(); e.GetWeaker() {
		text += fmt.Sprintf("This takes the protection of rule %d (%s) from %s now.\n",
			old.GetSeq(), terminal.Safe(describePeriod(old.GetRule())), present.Counted(e.GetReleased(), "fact"))
		if e.GetReleased() > 0 {
			text += fmt.Sprintf("Of those, %d will have no other protection.\n", e.GetUnprotected())
		}
		text += "Other facts, also later ones, may lose it sooner than they would have.\n"
	}
	if e.GetDamaged() > 0 {
		text += fmt.Sprintf("Facts that damage keeps out of these counts: %d. The rule applies to them too.\n", e.GetDamaged())
	}
	return text
}

// consent shows the effect of a dry run, or of a change that weakens protection, and asks about the latter.
func (f *changeFlags) consent(ctx context.Context, out *terminal.Terminal, e *lacunav1.RetentionEffect, rule *entryv1.Retention) error {
	if f.dryRun {
		j := struct {
			DryRun bool `json:"dry_run"`
			effectJSON
		}{true, newEffectJSON(e)}
		return out.PrintResult(j, "%sNothing was changed.\n", describeEffect(e, rule))
	}
	if !e.GetWeaker() || f.yes && f.reason != "" {
		return nil
	}
	out.Noticef("%s", strings.TrimSpace(describeEffect(e, rule)))
	if f.reason == "" {
		return errors.New("nothing was done: a weaker rule needs a --reason")
	}
	return out.Confirm(ctx, false, "Weaken the protection?")
}

func retentionSetCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	var keepFor, eraseAfter config.Duration
	var from string
	f := new(changeFlags)
	rule := new(entryv1.Retention)
	cmd := &cobra.Command{
		Use:   "set POLICY --type T (--erase-after D | --keep-for D) [--from valid-from] [--from-type T]",
		Short: "Set a policy's rule for the facts of one type",
		Long: `A period counts from a fact's recorded time, unless --from or --from-type says otherwise.
--keep-for forbids erasure as a hold does. --erase-after acts only through ` + "`lacuna retention run`" + `.

A rule replaces the policy's earlier rule for that type. If it may keep any fact for less long
than that one, it shows how many lose their protection, and needs a --reason and a yes.`,
		Example: `  lacuna retention set tax --type invoice.sent --keep-for 3650d
  lacuna retention set loans --type payment.made --keep-for 1825d --from-type loan.closed
  lacuna retention set sessions --type login.recorded --erase-after 90d --from valid-from`,
	}
	cmd.Flags().SortFlags = false
	cmd.Flags().Var(&keepFor, "keep-for", "forbid erasure for this long, as in 3650d")
	cmd.Flags().Var(&eraseAfter, "erase-after", "make them due for erasure after this long, as in 90d")
	cmd.Flags().StringVar(&from, "from", "", "count from `valid-from`, where a fact has that time")
	cmd.Flags().StringVar(&rule.FromType, "from-type", "", "count from the last fact of the type `T` in the same stream")
	f.register(cmd)
	cmd.MarkFlagsOneRequired("keep-for", "erase-after")
	cmd.MarkFlagsMutuallyExclusive("keep-for", "erase-after")
	cmdline.RefuseBlank(cmd, "from", "from-type")
	return cmdline.WithOneArg(cmd, func(ctx context.Context, policy string) error {
		if period := time.Duration(keepFor + eraseAfter); period < time.Second || period%time.Second != 0 {
			return cmdline.Usagef("a period is a whole number of seconds, and at least 1s")
		}
		if from != "" && from != "valid-from" {
			return cmdline.Usagef("--from takes only valid-from; --from-type counts from a fact of some type")
		}
		rule.Policy = policy
		rule.Type = f.factType
		rule.KeepForSeconds = uint64(time.Duration(keepFor) / time.Second)
		rule.EraseAfterSeconds = uint64(time.Duration(eraseAfter) / time.Second)
		rule.FromValidFrom = from != ""
		return setRule(ctx, out, conn, f, rule)
	})
}

func setRule(ctx context.Context, out *terminal.Terminal, conn *connect.Connection, f *changeFlags, rule *entryv1.Retention) error {
	current, err := conn.Status(ctx) // the responses below name no origin
	if err != nil {
		return err
	}
	shown, err := conn.Compliance().SetRetention(ctx, &lacunav1.SetRetentionRequest{Tenant: conn.Tenant, Rule: rule, DryRun: true})
	if err != nil {
		return err
	}
	if err := f.consent(ctx, out, shown.GetEffect(), rule); err != nil || f.dryRun {
		return err
	}
	req := &lacunav1.SetRetentionRequest{Tenant: conn.Tenant, Rule: rule, Reason: f.reason, Token: shown.GetEffect().GetToken()}
	resp, err := conn.Compliance().SetRetention(ctx, req)
	if err != nil {
		return err
	}
	if resp.GetWaiting() != nil {
		return printChangeWaiting(out, resp.GetWaiting(), resp.GetEffect(), rule)
	}
	return printSet(out, resp, current.GetOrigin())
}

func printSet(out *terminal.Terminal, resp *lacunav1.SetRetentionResponse, origin string) error {
	rule := resp.GetRule().GetRule()
	set, _ := showRule(resp.GetRule(), origin)
	set.Replaced = resp.GetReplaced()
	if out.JSON {
		return out.PrintJSON(struct {
			ruleJSON
			effectJSON
		}{set, newEffectJSON(resp.GetEffect())})
	}
	out.Printf("Rule %d, %s.\n", set.Seq, terminal.Safe(describeRule(rule)))
	if set.Replaced != 0 {
		out.Printf("It replaces rule %d.\n", set.Replaced)
	}
	out.Printf("%s", describeEffect(resp.GetEffect(), rule))
	if set.EraseAfterSeconds > 0 {
		out.Noticef("Nothing is erased by itself: `lacuna retention run` erases what is due.")
	}
	return nil
}

func retentionRemoveCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	f := new(changeFlags)
	cmd := &cobra.Command{
		Use:     "remove POLICY --type T --reason TEXT",
		Short:   "Remove a policy's rule for the facts of one type",
		Long:    "Erases nothing. For a --keep-for rule it shows how many facts lose their protection, and needs a yes.",
		Example: `  lacuna retention remove tax --type invoice.sent --reason "invoices moved to the archive"`,
	}
	f.register(cmd)
	cmd.MarkFlagsOneRequired("reason", "dry-run")
	return cmdline.WithOneArg(cmd, func(ctx context.Context, policy string) error {
		current, err := conn.Status(ctx) // the responses below name no origin
		if err != nil {
			return err
		}
		req := &lacunav1.RemoveRetentionRequest{Tenant: conn.Tenant, Policy: policy, Type: f.factType, Reason: f.reason, DryRun: true}
		shown, err := conn.Compliance().RemoveRetention(ctx, req)
		if err != nil {
			return err
		}
		if err := f.consent(ctx, out, shown.GetEffect(), nil); err != nil || f.dryRun {
			return err
		}
		req.DryRun = false
		req.Token = shown.GetEffect().GetToken()
		resp, err := conn.Compliance().RemoveRetention(ctx, req)
		if err != nil {
			return err
		}
		if resp.GetWaiting() != nil {
			return printChangeWaiting(out, resp.GetWaiting(), resp.GetEffect(), nil)
		}
		return printRemoved(out, resp, current.GetOrigin())
	})
}

func printRemoved(out *terminal.Terminal, resp *lacunav1.RemoveRetentionResponse, origin string) error {
	old := resp.GetEffect().GetReplaces()
	j := struct {
		Seq     uint64 `json:"seq"`
		Origin  string `json:"origin"`
		Removed uint64 `json:"removed"`
		effectJSON
	}{resp.GetSeq(), origin, old.GetSeq(), newEffectJSON(resp.GetEffect())}
	return out.PrintResult(j, "Entry %d removed rule %d, %s.\n%s",
		j.Seq, j.Removed, terminal.Safe(describeRule(old.GetRule())), describeEffect(resp.GetEffect(), nil))
}
