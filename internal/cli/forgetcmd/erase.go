// Package forgetcmd has the commands for erasures, holds, retention rules and the deletion ledger.
package forgetcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
	"github.com/lacuna-ledger/lacuna/internal/cli/connect"
	"github.com/lacuna-ledger/lacuna/internal/cli/present"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// eraseFlags are those of `erase`, and in part of `retention run`.
type eraseFlags struct {
	request lacunav1.ErasureRequest
	targetFlags
	blob, token string
	dryRun, yes bool
}

func EraseCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	f := new(eraseFlags)
	cmd := &cobra.Command{
		Use:   "erase (--fact SEQ… | --stream S… | --subject NAME… | --containing TEXT | --blob CLAIM | --rest SEQ) --reason TEXT",
		Short: "Destroy the content of facts, and record that",
		Long: `Shows what would go, asks, and then destroys it for good. The entries stay, with a marker
in place of their content, so every proof stays valid. Erasing what is erased succeeds.

A subject loses her personal fields where she has any, and the rest of those facts stays. Her
erasure is refused while one of its two questions is open: --spellings and --others. What is
withheld, or left by an answer, is owed: "lacuna erasures --owed" lists it, and --rest takes it.

The reason is sealed, and must not name the subject: give a case number. --policy and
--decided-by are permanent.

If damage keeps part of the ledger from being searched, the rest is erased and the status is 1.`,
		Example: `  lacuna erase --subject "Ada Byron" --dry-run
  lacuna erase --subject "Ada Byron" --reason "request 2031-044" --policy gdpr-17
  lacuna erase --subject "Ada Byron" --spellings take --others leave --reason "request 2031-044" --yes
  lacuna erase --rest 42
  lacuna erase --fact 12 13 --cascade --reason "card number pasted by mistake" --yes`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := f.complete(cmd, args); err != nil {
				return err
			}
			return erase(cmd.Context(), out, conn, f)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Var(&f.facts, "fact", "these facts; of an erasure or a hold, its reason")
	flags.StringArrayVar(&f.streams, "stream", nil, "every fact of the stream `S`; may be repeated")
	flags.StringArrayVar(&f.subjects, "subject", nil, "the personal fields of `NAME`, her other facts and the name; repeat it for each of her names")
	flags.StringVar(&f.request.Containing, "containing", "", "every fact that holds `TEXT` as whole words; an actor loses only her name")
	flags.StringVar(&f.blob, "blob", "", "the content with this `CLAIM`, in every fact that cites it")
	flags.Uint64Var(&f.request.Rest, "rest", 0, "what the erasure `SEQ` left owed")
	flags.StringVar(&f.request.Reason, "reason", "", "why, as `TEXT`")
	flags.StringVar(&f.request.Policy, "policy", "", "the rule `P` that the erasure is made under")
	flags.StringVar(&f.request.DecidedBy, "decided-by", "", "`WHO` decided, if not you; recorded as merely stated")
	flags.BoolVar(&f.request.Cascade, "cascade", false, "also whatever derives from the facts or supersedes them")
	flags.BoolVar(&f.request.SkipHeld, "skip-held", false, "leave what a hold or retention rule keeps, and erase the rest")
	flags.Var(cmdline.AnswerFlag{Answer: &f.request.Spellings}, "spellings", "the names that differ from the subject's only in letter case")
	flags.Var(cmdline.AnswerFlag{Answer: &f.request.Others}, "others",
		"the facts that would go whole though they are also, or only, about someone else")
	flags.BoolVar(&f.request.Whole, "whole", false, "whole facts, where only the subject's personal fields would go")
	flags.BoolVar(&f.request.StreamNames, "stream-names", false, "the name of every matching stream that is not held, even if its facts stay")
	flags.BoolVar(&f.request.Substring, "substring", false, "let --containing match inside a longer word")
	cmdline.RegisterSeqOrigin(cmd, &f.request.Origin)
	f.registerConsent(cmd)
	cmdline.RefuseBlank(cmd, "stream", "subject", "containing", "blob")
	targets := []string{"fact", "stream", "subject", "containing", "blob", "rest"}
	cmd.MarkFlagsOneRequired(targets...)
	cmd.MarkFlagsMutuallyExclusive(targets...)
	return cmd
}

func (f *eraseFlags) registerConsent(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "show the plan, and change nothing")
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, "do not ask")
	cmd.Flags().StringVar(&f.token, "plan", "", "erase exactly what the dry run with this `TOKEN` showed, or nothing")
	cmd.MarkFlagsMutuallyExclusive("plan", "dry-run")
	cmdline.RefuseBlank(cmd, "plan")
}

// complete moves into the request what flags could not set there directly.
func (f *eraseFlags) complete(cmd *cobra.Command, args []string) error {
	if err := f.takeArgs(cmd, args); err != nil {
		return err
	}
	f.request.Facts = f.facts
	f.request.Subject, f.request.Subjects = cmdline.OneOrMany(f.subjects)
	f.request.Stream, f.request.Streams = cmdline.OneOrMany(f.streams)
	if cmd.Flags().Changed("rest") && f.request.GetRest() == 0 {
		return cmdline.Usagef("--rest needs the seq of an erasure, and 0 is none")
	}
	if f.request.GetSubstring() && f.request.GetContaining() == "" {
		return cmdline.Usagef("--substring goes only with --containing")
	}
	if !f.dryRun && f.request.GetRest() == 0 && strings.TrimSpace(f.request.GetReason()) == "" {
		return cmdline.Usagef("--reason is required, but for a --dry-run")
	}
	if f.blob != "" {
		claim, err := chain.ParseClaim(strings.TrimPrefix(strings.ToLower(f.blob), lacunav1.ClaimPrefix))
		if err != nil {
			return cmdline.Usagef("--blob: %w", err)
		}
		f.request.Blob = claim[:]
	}
	return nil
}

// targetFlags say which facts an erasure or a hold is for.
type targetFlags struct {
	facts             cmdline.SeqsFlag
	subjects, streams []string
}

// takeArgs lets --fact be followed by more seqs, which are the only ones that --origin can be for.
func (f *targetFlags) takeArgs(cmd *cobra.Command, args []string) error {
	if len(args) > 0 && len(f.facts) == 0 {
		return cmdline.Usagef("only --fact takes several values at once; " +
			"repeat --subject or --stream for each, and put quotes around a value that has spaces")
	}
	for _, arg := range args {
		if err := f.facts.Set(arg); err != nil {
			return err
		}
	}
	if cmd.Flags().Changed("origin") && len(f.facts) == 0 && !cmd.Flags().Changed("rest") {
		return cmdline.Usagef("--origin says where the seqs of --fact came from, and goes only with seqs")
	}
	return nil
}

type erasedJSON struct {
	present.ErasureCounts                // a dry run gives the facts that would be erased
	Origin                string         `json:"origin"`
	Withheld              uint64         `json:"withheld"`
	Partly                uint64         `json:"partly"`
	Owed                  uint64         `json:"owed"`
	Unconfirmed           []string       `json:"unconfirmed,omitempty"`
	DryRun                bool           `json:"dry_run,omitzero"`
	Repeated              bool           `json:"repeated,omitzero"`
	Recorded              bool           `json:"recorded"`
	Notices               []string       `json:"notices,omitempty"`
	Plan                  *lacunav1.Plan `json:"plan"`
}

func erase(ctx context.Context, out *terminal.Terminal, conn *connect.Connection, f *eraseFlags) error {
	if f.dryRun || !f.yes {
		if err := consent(ctx, out, conn, f); err != nil || f.dryRun {
			return err
		}
	}
	done := out.CountSeconds("Erasing")
	resp, err := conn.Compliance().ErasePayload(ctx, &lacunav1.ErasePayloadRequest{Tenant: conn.Tenant, Erasure: &f.request, PlanToken: f.token})
	done()
	if ctx.Err() != nil {
		out.Noticef("If the erasure was ordered by then, it finishes by itself; `lacuna erasures` shows it.")
	}
	if err != nil {
		showOpenQuestions(ctx, out, conn, f, err)
		return err
	}
	if resp.GetWaiting() != nil {
		return printErasureWaiting(out, resp, f.yes)
	}
	return printErased(out, resp, f.yes)
}

// showOpenQuestions gives the names that a refusal cannot, since the daemon logs its errors.
func showOpenQuestions(ctx context.Context, out *terminal.Terminal, conn *connect.Connection, f *eraseFlags, refusal error) {
	asks := len(f.subjects) > 0 || f.request.GetRest() != 0
	if !asks || status.Code(refusal) != codes.FailedPrecondition {
		return
	}
	// The refusal stands without them, and says how to see them.
	plan, _ := makePlan(ctx, out, conn, f)
	if firstOpen(plan) != nil {
		out.Noticef("%s", trimEnd(describeQuestions(plan)))
	}
}

func printErased(out *terminal.Terminal, resp *lacunav1.ErasePayloadResponse, planUnseen bool) error {
	e := resp.GetErasure()
	err := out.PrintResult(erasedJSON{
		ErasureCounts: present.ErasureCounts{Erasure: e.GetSeq(), Erased: e.GetFacts(), Complete: resp.GetComplete()},
		Repeated:      resp.GetRepeated(), Recorded: e.GetRecorded(), Notices: resp.GetNotices(), Plan: resp.GetPlan(),
		Origin: resp.GetPlan().GetOrigin(), Withheld: resp.GetPlan().GetWithheld(), Partly: e.GetPartly(), Owed: stillOwed(resp),
		Unconfirmed: e.GetUnconfirmed(),
	}, "%s", describeErased(resp, planUnseen))
	for _, notice := range resp.GetNotices() {
		out.Noticef("%s", terminal.Safe(notice))
	}
	return cmp.Or(err, unreadError(resp.GetPlan()))
}

// stillOwed counts what is left of the target, or else of the erasure that came first.
func stillOwed(resp *lacunav1.ErasePayloadResponse) uint64 {
	return cmp.Or(resp.GetPlan().GetOwed(), resp.GetErasure().GetOwed()+resp.GetErasure().GetOwedLater())
}

func makePlan(ctx context.Context, out *terminal.Terminal, conn *connect.Connection, f *eraseFlags) (*lacunav1.Plan, error) {
	defer out.CountSeconds("Planning")()
	resp, err := conn.Compliance().PlanErasure(ctx, &lacunav1.PlanErasureRequest{Tenant: conn.Tenant, Erasure: &f.request})
	return resp.GetPlan(), err
}

// answeredPlan asks a plan's questions where it can. Each answer changes the plan, and may raise the next question.
func answeredPlan(ctx context.Context, out *terminal.Terminal, conn *connect.Connection, f *eraseFlags) (*lacunav1.Plan, error) {
	for {
		plan, err := makePlan(ctx, out, conn, f)
		question := firstOpen(plan)
		heldUp := len(plan.GetBlockers()) > 0 && !f.request.GetSkipHeld()
		if question == nil || heldUp || f.dryRun || f.token != "" || !out.CanAsk() {
			return plan, err
		}
		if err := answer(ctx, out, question, &f.request); err != nil {
			return nil, err
		}
	}
}

// consent shows the plan and, unless this is a dry run, asks. What is then erased is that plan.
func consent(ctx context.Context, out *terminal.Terminal, conn *connect.Connection, f *eraseFlags) error {
	plan, err := answeredPlan(ctx, out, conn, f)
	if err != nil {
		return err
	}
	if out.JSON && !f.dryRun {
		out.Noticef("%s", trimEnd(DescribePlan(plan))) // stdout is for the one line of the result
	} else {
		err = out.PrintResult(erasedJSON{
			ErasureCounts: present.ErasureCounts{Erased: plan.GetFacts()}, Origin: plan.GetOrigin(),
			Withheld: plan.GetWithheld(), Partly: plan.GetPartly(), Owed: plan.GetOwed(), DryRun: true, Plan: plan,
		}, "%s", DescribePlan(plan))
	}
	switch {
	case err != nil: // nobody can agree to a plan that was not shown
		return err
	case plan.GetRefusal() != "":
		return errors.New(plan.GetRefusal())
	case f.dryRun:
		out.Noticef("Nothing was changed. To erase exactly this, give --plan %s in place of --dry-run.", terminal.Safe(plan.GetToken()))
		return unreadError(plan)
	case f.token == "":
		f.token = plan.GetToken()
	}
	return out.Confirm(ctx, false, "Erase for good?")
}

func describeErased(resp *lacunav1.ErasePayloadResponse, planUnseen bool) string {
	e := resp.GetErasure()
	plan := resp.GetPlan()
	removed := present.Counted(e.GetFacts(), "fact")
	var text string
	switch {
	case e == nil:
		text = "Nothing was erased.\n"
	case resp.GetRepeated() && (unreadError(plan) != nil || stillOwed(resp) > 0):
		text = fmt.Sprintf("Nothing more was erased. Erasure %d came first, and removed %s.\n", e.GetSeq(), removed)
	case resp.GetRepeated():
		text = fmt.Sprintf("Nothing is left to erase: erasure %d came first, and removed %s.\n", e.GetSeq(), removed)
	default:
		text = fmt.Sprintf("Erasure %d removed %s from this store.\n", e.GetSeq(), describeRemoved(plan))
	}
	if planUnseen {
		text += describeChoices(plan) + describeRemains(plan)
	}
	switch {
	case e == nil || !resp.GetComplete():
	case stillOwed(resp) > 0:
		text += fmt.Sprintf("What it took is gone, as `lacuna certificate %d` proves, but not all of the target is.\n", e.GetSeq())
	case len(e.GetUnconfirmed())+len(e.GetRemovedUnconfirmed()) > 0:
		text += fmt.Sprintf("It is complete here, as `lacuna certificate %d` proves, but not every consumer has confirmed it.\n", e.GetSeq())
	default:
		text += fmt.Sprintf("It is complete, and `lacuna certificate %d` proves it.\n", e.GetSeq())
	}
	return text
}
