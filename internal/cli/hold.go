package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func (a *app) holdCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "hold", Short: "Place, release and list legal holds, which forbid erasure"}
	cmd.AddCommand(a.holdPlaceCommand(), a.holdReleaseCommand(), &cobra.Command{
		Use:     "list",
		Short:   "List the holds in force, with who placed each and why",
		Example: "  lacuna hold list",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.holds(cmd.Context()) },
	})
	return cmd
}

type holdJSON struct {
	Seq      uint64        `json:"seq"`
	PlacedAt time.Time     `json:"placed_at"`
	PlacedBy principalJSON `json:"placed_by"`
	Facts    []uint64      `json:"facts,omitempty"`
	Stream   string        `json:"stream,omitempty"`
	Subject  string        `json:"subject,omitempty"`
	Covers   *uint64       `json:"covers,omitzero"`
	reasonJSON
}

func showHold(h *lacunav1.Hold) (holdJSON, []string) {
	j := holdJSON{
		Seq: h.GetSeq(), PlacedAt: h.GetPlacedAt().AsTime(), PlacedBy: newPrincipalJSON(h.GetPlacedBy()),
		Facts: h.GetFacts(), Stream: h.GetStream(), Subject: h.GetSubject().GetName(), reasonJSON: newReasonJSON(h.GetReason()),
	}
	on := "facts " + describeRuns(j.Facts)
	if j.Stream != "" {
		on = "stream " + j.Stream
	} else if h.GetSubject() != nil {
		on = "subject " + describeNames(h.GetSubject())
	}
	return j, []string{fmt.Sprint(j.Seq), j.PlacedAt.Format(time.RFC3339), j.PlacedBy.Name, on, describeReason(h.GetReason())}
}

func (a *app) holdPlaceCommand() *cobra.Command {
	var facts seqsFlag
	req := new(lacunav1.PlaceHoldRequest)
	cmd := &cobra.Command{
		Use:   "place (--fact SEQ… | --stream S | --subject NAME) --reason TEXT",
		Short: "Forbid the erasure of facts, or of a stream or subject with its later facts",
		Example: `  lacuna hold place --subject "Ada Byron" --reason "court case 31-1207"
  lacuna hold place --fact 12 13 --reason "tax audit"`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := refuseBlank(cmd, "stream", "subject", "reason"); err != nil {
				return err
			}
			if err := facts.takeArgs(args); err != nil {
				return err
			}
			req.Tenant, req.Facts = a.tenant, facts
			return a.placeHold(cmd.Context(), req)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Var(&facts, "fact", "these facts")
	flags.StringVar(&req.Stream, "stream", "", "every fact of the stream `S`")
	flags.StringVar(&req.Subject, "subject", "", "every fact about `NAME`, and the name itself")
	flags.StringVar(&req.Reason, "reason", "", "why, as `TEXT`")
	cmd.MarkFlagsOneRequired("fact", "stream", "subject")
	cmd.MarkFlagsMutuallyExclusive("fact", "stream", "subject")
	cmd.MarkFlagsOneRequired("reason")
	return cmd
}

func (a *app) placeHold(ctx context.Context, req *lacunav1.PlaceHoldRequest) error {
	service, err := a.compliance(ctx)
	if err != nil {
		return err
	}
	resp, err := service.PlaceHold(ctx, req)
	if err != nil {
		return err
	}
	if j, _ := showHold(resp.GetHold()); a.json {
		j.Covers = new(resp.GetCovers())
		err = a.printJSON(j)
	} else {
		a.printf("Hold %d covers %s.\n", j.Seq, counted(resp.GetCovers(), "retained fact"))
	}
	if resp.GetCovers() == 0 {
		a.noticef("The hold covers no retained fact so far. Names and streams must match exactly, so check the spelling.")
	}
	return err
}

func (a *app) holdReleaseCommand() *cobra.Command {
	req := new(lacunav1.ReleaseHoldRequest)
	cmd := &cobra.Command{
		Use:     "release SEQ --reason TEXT",
		Short:   "End a hold, and list the erasures that it deferred",
		Example: `  lacuna hold release 31 --reason "the case is closed"`,
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if req.Hold, err = parseSeq(args[0]); err != nil {
				return err
			}
			if err := refuseBlank(cmd, "reason"); err != nil {
				return err
			}
			req.Tenant = a.tenant
			return a.releaseHold(cmd.Context(), req)
		},
	}
	cmd.Flags().StringVar(&req.Reason, "reason", "", "why, as `TEXT`")
	cmd.MarkFlagsOneRequired("reason")
	return cmd
}

func (a *app) releaseHold(ctx context.Context, req *lacunav1.ReleaseHoldRequest) error {
	service, err := a.compliance(ctx)
	if err != nil {
		return err
	}
	resp, err := service.ReleaseHold(ctx, req)
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(resp)
	}
	a.printf("Entry %d released hold %d.\n", resp.GetSeq(), req.GetHold())
	if len(resp.GetDeferred()) > 0 {
		a.printf("Nothing is erased by itself. Ask again for what the hold deferred:\n")
	}
	for _, d := range resp.GetDeferred() {
		a.printf("  erasure %d left %s\n", d.GetErasure(), describeKept(d.GetFacts()))
	}
	return nil
}

func (a *app) holds(ctx context.Context) error {
	service, err := a.compliance(ctx)
	if err != nil {
		return err
	}
	return printPages(a, "No hold is in force.", []string{"SEQ", "PLACED", "BY", "ON", "REASON"}, func(after uint64) ([]*lacunav1.Hold, uint64, error) {
		page, err := service.ListHolds(ctx, &lacunav1.ListHoldsRequest{Tenant: a.tenant, After: after})
		return page.GetHolds(), page.GetNext(), err
	}, showHold)
}
