package forgetcmd

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
	"github.com/lacuna-ledger/lacuna/internal/cli/connect"
	"github.com/lacuna-ledger/lacuna/internal/cli/present"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

type requestJSON struct {
	Seq       uint64                   `json:"seq"`
	Origin    string                   `json:"origin"`
	Kind      string                   `json:"kind"`
	AskedAt   time.Time                `json:"asked_at"`
	AskedBy   present.PrincipalJSON    `json:"asked_by"`
	ExpiresAt time.Time                `json:"expires_at"`
	Erasure   *lacunav1.ErasureRequest `json:"erasure,omitzero"`
	PlanToken string                   `json:"plan_token,omitempty"`
	Hold      uint64                   `json:"hold,omitzero"`
	Rule      *entryv1.Retention       `json:"rule,omitzero"`
	Removes   uint64                   `json:"removes,omitzero"`
	reasonJSON
}

func showRequest(w *lacunav1.WaitingRequest, origin string) (requestJSON, []string) {
	j := requestJSON{
		Seq: w.GetSeq(), Origin: origin, Kind: w.GetKind(), AskedAt: w.GetAskedAt().AsTime(), AskedBy: present.NewPrincipalJSON(w.GetAskedBy()),
		ExpiresAt: w.GetExpiresAt().AsTime(), Erasure: w.GetErasure(), PlanToken: w.GetPlanToken(),
		Hold: w.GetHold(), Rule: w.GetRule(), Removes: w.GetRemoves(), reasonJSON: newReasonJSON(w.GetReason()),
	}
	return j, []string{
		fmt.Sprint(j.Seq), present.Time(w.GetAskedAt()), j.AskedBy.Name, present.Time(w.GetExpiresAt()),
		describeAsked(w), describeReason(w.GetReason(), nil),
	}
}

func describeAsked(w *lacunav1.WaitingRequest) string {
	switch {
	case w.GetHold() != 0:
		return fmt.Sprint("release hold ", w.GetHold())
	case w.GetRemoves() != 0:
		return fmt.Sprint("remove rule ", w.GetRemoves())
	case w.GetRule() != nil:
		return "set a rule " + describeRule(w.GetRule())
	}
	return "erase " + strings.Join(flagsOf(w.GetErasure()), " ")
}

// flagsOf words an erasure's target and choices as `erase` takes them.
func flagsOf(e *lacunav1.ErasureRequest) (flags []string) {
	add := func(given bool, format string, args ...any) {
		if given {
			flags = append(flags, fmt.Sprintf(format, args...))
		}
	}
	add(len(e.GetFacts()) > 0, "--fact %s", present.Runs(slices.Compact(slices.Sorted(slices.Values(e.GetFacts())))))
	for _, subject := range lacunav1.OneAndMore(e.GetSubject(), e.GetSubjects()) {
		add(true, "--subject %q", subject)
	}
	for _, stream := range lacunav1.OneAndMore(e.GetStream(), e.GetStreams()) {
		add(true, "--stream %q", stream)
	}
	add(e.GetContaining() != "", "--containing %q", e.GetContaining())
	add(len(e.GetBlob()) > 0, "--blob %x", e.GetBlob())
	add(e.GetRest() != 0, "--rest %d", e.GetRest())
	add(e.GetRetentionPolicy() != "", "what is due under the policy %s", e.GetRetentionPolicy())
	add(e.GetRetentionType() != "", "--type %q", e.GetRetentionType())
	add(e.GetCascade(), "--cascade")
	add(e.GetSkipHeld(), "--skip-held")
	add(e.GetWhole(), "--whole")
	add(e.GetStreamNames(), "--stream-names")
	add(e.GetSubstring(), "--substring")
	add(e.GetSpellings() != 0, "--spellings %s", terminal.EnumName(e.GetSpellings().Descriptor(), e.GetSpellings().Number()))
	add(e.GetOthers() != 0, "--others %s", terminal.EnumName(e.GetOthers().Descriptor(), e.GetOthers().Number()))
	add(e.GetPolicy() != "", "--policy %q", e.GetPolicy())
	add(e.GetDecidedBy() != "", "--decided-by %q", e.GetDecidedBy())
	return flags
}

func ApprovalsCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	return cmdline.Bare("approvals", "List the requests that wait for a second principal", func(ctx context.Context) error {
		fetch := func(after uint64, origin string) ([]*lacunav1.WaitingRequest, terminal.Page, error) {
			resp, err := conn.Approvals().ListApprovals(ctx, &lacunav1.ListApprovalsRequest{Tenant: conn.Tenant, After: after, Origin: origin})
			return resp.GetRequests(), resp, err
		}
		return terminal.PrintPages(out, "No request waits.", []string{"SEQ", "ASKED", "BY", "EXPIRES", "TO", "REASON"}, fetch, showRequest)
	})
}

func ApproveCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	var dryRun, yes bool
	cmd := &cobra.Command{
		Use:   "approve SEQ",
		Short: "Approve another principal's erasure, release or weaker keep rule",
		Long: `Shows the plan that the request was made with, asks if there is a terminal, and does exactly that.
If the ledger has changed so that it would now do something else, nothing is done.`,
		Example: `  lacuna approve 44 --dry-run
  lacuna approve 44`,
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "show the request and its plan, and change nothing")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return cmdline.WithSeq(cmd, func(ctx context.Context, seq uint64, origin string) error {
		done := out.CountSeconds("Planning")
		shown, err := conn.Approvals().GetApproval(ctx, &lacunav1.GetApprovalRequest{Tenant: conn.Tenant, Request: seq, Origin: origin})
		done()
		if err != nil {
			return err
		}
		if dryRun {
			return printApproval(out, shown)
		}
		if out.JSON {
			out.Noticef("%s", strings.TrimSpace(describeApproval(shown))) // stdout is for the one line of the result
		} else {
			out.Printf("%s", describeApproval(shown))
		}
		// The request is bound to its plan, so a script that names it has said yes to that.
		if err := out.Confirm(ctx, yes || !out.CanAsk(), "Approve?"); err != nil {
			return err
		}
		return approve(ctx, out, conn, shown)
	})
}

func printApproval(out *terminal.Terminal, shown *lacunav1.GetApprovalResponse) error {
	j := struct {
		requestJSON
		DryRun bool           `json:"dry_run"`
		Plan   *lacunav1.Plan `json:"plan,omitzero"`
		Held   *holdJSON      `json:"held,omitzero"`
		Effect *effectJSON    `json:"effect,omitzero"`
	}{DryRun: true, Plan: shown.GetPlan()}
	j.requestJSON, _ = showRequest(shown.GetRequest(), shown.GetOrigin())
	if shown.GetHold() != nil {
		held, _ := showHold(shown.GetHold(), shown.GetOrigin())
		held.Covers = new(shown.GetCovers())
		j.Held = &held
	}
	if shown.GetEffect() != nil {
		j.Effect = new(newEffectJSON(shown.GetEffect()))
	}
	return out.PrintResult(j, "%s", describeApproval(shown))
}

func describeApproval(shown *lacunav1.GetApprovalResponse) string {
	w := shown.GetRequest()
	text := fmt.Sprintf("In request %d, %s asks to %s\nThe reason: %s\n",
		w.GetSeq(), terminal.Safe(w.GetAskedBy().GetName()), terminal.Safe(describeAsked(w)), terminal.Safe(w.GetReason().GetText()))
	switch hold := shown.GetHold(); {
	case shown.GetPlan() != nil:
		return text + DescribePlan(shown.GetPlan())
	case hold != nil:
		return text + fmt.Sprintf("The hold is on %s, and covers %s. %s placed it, for this reason: %s\n",
			terminal.Safe(describeHeld(hold)), present.Counted(shown.GetCovers(), "retained fact"),
			terminal.Safe(hold.GetPlacedBy().GetName()), terminal.Safe(describeReason(hold.GetReason(), nil)))
	}
	text += fmt.Sprintf("In force is rule %d, %s.\n",
		shown.GetEffect().GetReplaces().GetSeq(), terminal.Safe(describeRule(shown.GetEffect().GetReplaces().GetRule())))
	return text + describeEffect(shown.GetEffect(), w.GetRule())
}

func approve(ctx context.Context, out *terminal.Terminal, conn *connect.Connection, shown *lacunav1.GetApprovalResponse) error {
	req := &lacunav1.ApproveRequest{Tenant: conn.Tenant, Request: shown.GetRequest().GetSeq(), Origin: shown.GetOrigin()}
	done := out.CountSeconds("Approving")
	resp, err := conn.Approvals().Approve(ctx, req)
	done()
	switch {
	case err != nil:
		return err
	case resp.GetErased() != nil:
		return printErased(out, resp.GetErased(), false)
	case resp.GetReleased() != nil:
		return printReleased(ctx, out, conn, shown.GetRequest().GetHold(), resp.GetReleased(), resp.GetOrigin())
	case resp.GetSet() != nil:
		return printSet(out, resp.GetSet(), resp.GetOrigin())
	}
	return printRemoved(out, resp.GetRemoved(), resp.GetOrigin())
}

func RejectCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	var reason string
	cmd := &cobra.Command{
		Use:     "reject SEQ --reason TEXT",
		Short:   "Turn a request down, or withdraw your own",
		Long:    "Closes the request, and shreds its sealed words. The reason must not name the subject: give a case number.",
		Example: `  lacuna reject 44 --reason "request 2031-044 came from someone else"`,
	}
	cmd.Flags().StringVar(&reason, "reason", "", "why, as `TEXT`")
	cmd.MarkFlagsOneRequired("reason")
	cmdline.RefuseBlank(cmd, "reason")
	return cmdline.WithSeq(cmd, func(ctx context.Context, seq uint64, origin string) error {
		resp, err := conn.Approvals().Reject(ctx, &lacunav1.RejectRequest{Tenant: conn.Tenant, Request: seq, Origin: origin, Reason: reason})
		if err != nil {
			return err
		}
		j := struct {
			Seq     uint64 `json:"seq"`
			Origin  string `json:"origin"`
			Request uint64 `json:"request"`
		}{resp.GetSeq(), resp.GetOrigin(), seq}
		return out.PrintResult(j, "Entry %d rejected request %d, whose words are shredded.\n", resp.GetSeq(), seq)
	})
}
