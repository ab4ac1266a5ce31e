package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lacuna-ledger/lacuna/chain"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// eraseFlags are those of `erase`, and in part of `retention run`.
type eraseFlags struct {
	request           lacunav1.ErasureRequest
	facts             seqsFlag
	subjects, streams []string
	blob, token       string
	dryRun, yes       bool
}

func (a *app) eraseCommand() *cobra.Command {
	f := new(eraseFlags)
	cmd := &cobra.Command{
		Use:   "erase (--fact SEQ… | --stream S… | --subject NAME… | --containing TEXT | --blob CLAIM) --reason TEXT",
		Short: "Destroy the content of facts, and record that",
		Long: `Shows what would go, asks, and then destroys it for good. The entries stay, with a marker
in place of their content, so every proof stays valid. Erasing what is erased succeeds.

The reason is sealed, and must not name the subject: give a case number. --policy and
--decided-by are permanent.

If damage keeps part of the ledger from being searched, the rest is erased and the status is 1.`,
		Example: `  lacuna erase --subject "Ada Byron" --dry-run
  lacuna erase --subject "Ada Byron" --reason "request 2031-044" --policy gdpr-17
  lacuna erase --fact 12 13 --cascade --reason "card number pasted by mistake" --yes`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := f.settle(cmd, args); err != nil {
				return err
			}
			return a.erase(cmd.Context(), f)
		},
	}
	flags, r := cmd.Flags(), &f.request
	flags.SortFlags = false
	flags.Var(&f.facts, "fact", "these facts; of an erasure or a hold, its reason")
	flags.StringArrayVar(&f.streams, "stream", nil, "every fact of the stream `S`; may be repeated")
	flags.StringArrayVar(&f.subjects, "subject", nil, "every fact about `NAME`, and the name itself; repeat it for each name of the person")
	flags.StringVar(&r.Containing, "containing", "", "every fact that `TEXT` is found in, as by find")
	flags.StringVar(&f.blob, "blob", "", "the content with this `CLAIM`, in every fact that cites it")
	flags.StringVar(&r.Reason, "reason", "", "why, as `TEXT`")
	flags.StringVar(&r.Policy, "policy", "", "the rule `P` that the erasure is made under")
	flags.StringVar(&r.DecidedBy, "decided-by", "", "`WHO` decided, if not you; recorded as merely stated")
	flags.BoolVar(&r.Cascade, "cascade", false, "also whatever derives from the facts or supersedes them")
	flags.BoolVar(&r.SkipHeld, "skip-held", false, "leave what a hold or retention rule keeps, and erase the rest")
	registerSeqOrigin(cmd, &r.Origin)
	f.registerConsent(cmd)
	targets := []string{"fact", "stream", "subject", "containing", "blob"}
	cmd.MarkFlagsOneRequired(targets...)
	cmd.MarkFlagsMutuallyExclusive(targets...)
	return cmd
}

func (f *eraseFlags) registerConsent(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.dryRun, "dry-run", false, "show the plan, and change nothing")
	cmd.Flags().BoolVarP(&f.yes, "yes", "y", false, "do not ask")
	cmd.Flags().StringVar(&f.token, "plan", "", "erase exactly what the dry run with this `TOKEN` showed, or nothing")
	cmd.MarkFlagsMutuallyExclusive("plan", "dry-run")
}

func (f *eraseFlags) settle(cmd *cobra.Command, args []string) error {
	if err := refuseBlank(cmd, "stream", "subject", "containing", "blob", "plan"); err != nil {
		return err
	}
	if err := f.facts.takeArgs(args); err != nil {
		return err
	}
	if err := checkFactOrigin(cmd); err != nil {
		return err
	}
	f.request.Facts = f.facts
	f.request.Subject, f.request.Subjects = oneOrMany(f.subjects)
	f.request.Stream, f.request.Streams = oneOrMany(f.streams)
	if !f.dryRun && strings.TrimSpace(f.request.GetReason()) == "" {
		return usagef("--reason is required, but for a --dry-run")
	}
	if f.blob != "" {
		claim, err := chain.ParseClaim(strings.TrimPrefix(f.blob, lacunav1.ClaimPrefix))
		if err != nil {
			return usagef("--blob: %w", err)
		}
		f.request.Blob = claim[:]
	}
	return nil
}

// takeArgs lets --fact be followed by more seqs.
func (f *seqsFlag) takeArgs(args []string) error {
	if len(args) > 0 && len(*f) == 0 {
		return usagef("only --fact takes several values at once; repeat --subject or --stream for each, and put quotes around a value that has spaces")
	}
	for _, arg := range args {
		if err := f.Set(arg); err != nil {
			return err
		}
	}
	return nil
}

func (a *app) compliance(ctx context.Context) (lacunav1.ComplianceServiceClient, error) {
	c, err := a.connect(ctx)
	if err != nil {
		return nil, err
	}
	return lacunav1.NewComplianceServiceClient(c.Conn()), nil
}

// currentOrigin is for a call whose response has seqs and no origin.
func (a *app) currentOrigin(ctx context.Context) (string, error) {
	c, err := a.connect(ctx)
	if err != nil {
		return "", err
	}
	status, err := lacunav1.NewAdminServiceClient(c.Conn()).GetStatus(ctx, &lacunav1.GetStatusRequest{Tenant: a.tenant})
	return status.GetOrigin(), err
}

type erasedJSON struct {
	erasureCounts                // a dry run gives the facts that would be erased
	Origin        string         `json:"origin"`
	Withheld      uint64         `json:"withheld"`
	DryRun        bool           `json:"dry_run,omitzero"`
	Repeated      bool           `json:"repeated,omitzero"`
	Recorded      bool           `json:"recorded"`
	Notices       []string       `json:"notices,omitempty"`
	Plan          *lacunav1.Plan `json:"plan"`
}

func (a *app) erase(ctx context.Context, f *eraseFlags) error {
	service, err := a.compliance(ctx)
	if err != nil {
		return err
	}
	if f.dryRun || !f.yes {
		if err := a.consent(ctx, service, f); err != nil || f.dryRun {
			return err
		}
	}
	done := a.countSeconds("Erasing")
	resp, err := service.ErasePayload(ctx, &lacunav1.ErasePayloadRequest{Tenant: a.tenant, Erasure: &f.request, PlanToken: f.token})
	done()
	if ctx.Err() != nil {
		a.noticef("If the erasure was ordered by then, it finishes by itself; `lacuna erasures` shows it.")
	}
	if err != nil {
		return err
	}
	if e := resp.GetErasure(); a.json {
		err = a.printJSON(erasedJSON{
			erasureCounts: erasureCounts{e.GetSeq(), e.GetFacts(), resp.GetComplete()}, Withheld: resp.GetPlan().GetWithheld(),
			Repeated: resp.GetRepeated(), Recorded: e.GetRecorded(), Notices: resp.GetNotices(), Plan: resp.GetPlan(),
			Origin: resp.GetPlan().GetOrigin(),
		})
	} else {
		a.printf("%s", describeErased(resp, f.yes))
	}
	for _, notice := range resp.GetNotices() {
		a.noticef("%s", safe(notice))
	}
	return cmp.Or(err, unreadError(resp.GetPlan()))
}

// countSeconds shows that a call which reports no progress is still running.
func (a *app) countSeconds(title string) (done func()) {
	bar, stop := a.progress(title, -1, false), make(chan struct{})
	go func() {
		for tick := time.Tick(time.Second); ; {
			select {
			case <-tick:
				_ = bar.Add(1)
			case <-stop:
				return
			}
		}
	}()
	return func() {
		stop <- struct{}{}
		_ = bar.Close()
	}
}

// consent shows the plan and, unless this is a dry run, asks. What is then erased is that plan.
func (a *app) consent(ctx context.Context, service lacunav1.ComplianceServiceClient, f *eraseFlags) error {
	done := a.countSeconds("Planning")
	resp, err := service.PlanErasure(ctx, &lacunav1.PlanErasureRequest{Tenant: a.tenant, Erasure: &f.request})
	done()
	if err != nil {
		return err
	}
	plan := resp.GetPlan()
	switch {
	case !a.json:
		a.printf("%s", describePlan(plan))
	case f.dryRun:
		err = a.printJSON(erasedJSON{
			erasureCounts: erasureCounts{Erased: plan.GetFacts()}, Origin: plan.GetOrigin(), Withheld: plan.GetWithheld(), DryRun: true, Plan: plan,
		})
	default:
		a.noticef("%s", strings.TrimSpace(describePlan(plan)))
	}
	switch {
	case plan.GetRefusal() != "":
		return errors.New(plan.GetRefusal())
	case f.dryRun:
		a.noticef("Nothing was changed. To erase exactly this, give --plan %s in place of --dry-run.", safe(plan.GetToken()))
		return cmp.Or(err, unreadError(plan))
	case f.token == "":
		f.token = plan.GetToken()
	}
	return a.confirm(ctx, false, "Erase for good?")
}

func describeErased(resp *lacunav1.ErasePayloadResponse, planUnseen bool) string {
	e, plan := resp.GetErasure(), resp.GetPlan()
	var text string
	switch {
	case e == nil:
		text = "Nothing was erased.\n"
	case resp.GetRepeated() && unreadError(plan) != nil:
		text = fmt.Sprintf("Nothing more was erased. Erasure %d came first, and removed %s.\n", e.GetSeq(), counted(e.GetFacts(), "fact"))
	case resp.GetRepeated():
		text = fmt.Sprintf("Nothing is left to erase: erasure %d came first, and removed %s.\n", e.GetSeq(), counted(e.GetFacts(), "fact"))
	default:
		text = fmt.Sprintf("Erasure %d removed %s from this store.\n", e.GetSeq(), describeRemoved(plan))
	}
	if planUnseen {
		text += describeRemains(plan)
	}
	if e != nil && resp.GetComplete() {
		text += fmt.Sprintf("It is complete, and `lacuna certificate %d` proves it.\n", e.GetSeq())
	}
	return text
}
