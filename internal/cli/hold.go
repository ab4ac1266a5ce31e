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
	Seq            uint64        `json:"seq"`
	Origin         string        `json:"origin"`
	Repeats        *repeatJSON   `json:"repeats,omitzero"`
	PlacedAt       time.Time     `json:"placed_at"`
	PlacedBy       principalJSON `json:"placed_by"`
	Facts          []uint64      `json:"facts,omitempty"`
	Stream         string        `json:"stream,omitempty"`
	Subject        string        `json:"subject,omitempty"`
	SubjectDamaged bool          `json:"subject_damaged,omitzero"`
	Covers         *uint64       `json:"covers,omitzero"`
	reasonJSON
}

func showHold(h *lacunav1.Hold, origin string) (holdJSON, []string) {
	j := holdJSON{
		Seq: h.GetSeq(), PlacedAt: h.GetPlacedAt().AsTime(), PlacedBy: newPrincipalJSON(h.GetPlacedBy()),
		Facts: h.GetFacts(), Stream: h.GetStream(), Subject: h.GetSubject().GetName(), reasonJSON: newReasonJSON(h.GetReason()),
		SubjectDamaged: h.GetSubject().GetDamaged(), Origin: origin, Repeats: newRepeatJSON(h.GetRepeats()),
	}
	on := "facts " + describeRuns(j.Facts)
	if j.Stream != "" {
		on = "stream " + j.Stream
	} else if h.GetSubject() != nil {
		on = "subject " + describeNames(h.GetSubject())
	}
	return j, []string{fmt.Sprint(j.Seq), j.PlacedAt.Format(time.RFC3339), j.PlacedBy.Name, on, describeReason(h.GetReason()) + noteRepeat(h.GetRepeats())}
}

type holdFlags struct {
	facts             seqsFlag
	subjects, streams []string
	reason, origin    string
}

func (a *app) holdPlaceCommand() *cobra.Command {
	f := new(holdFlags)
	cmd := &cobra.Command{
		Use:   "place (--fact SEQ… | --stream S… | --subject NAME…) --reason TEXT",
		Short: "Forbid the erasure of facts, or of a stream or subject with its later facts",
		Long:  "Each --stream or --subject gets a hold of its own. If one fails, the others are still placed.",
		Example: `  lacuna hold place --subject "Ada Byron" --subject "Bob Ross" --reason "court case 31-1207"
  lacuna hold place --fact 12 13 --reason "tax audit"`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := refuseBlank(cmd, "stream", "subject", "reason"); err != nil {
				return err
			}
			if err := f.facts.takeArgs(args); err != nil {
				return err
			}
			if err := checkFactOrigin(cmd); err != nil {
				return err
			}
			return a.placeHolds(cmd.Context(), f.requests(a.tenant))
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Var(&f.facts, "fact", "these facts")
	flags.StringArrayVar(&f.streams, "stream", nil, "every fact of the stream `S`; may be repeated")
	flags.StringArrayVar(&f.subjects, "subject", nil, "every fact about `NAME`, and the name itself; may be repeated")
	flags.StringVar(&f.reason, "reason", "", "why, as `TEXT`")
	registerSeqOrigin(cmd, &f.origin)
	cmd.MarkFlagsOneRequired("fact", "stream", "subject")
	cmd.MarkFlagsMutuallyExclusive("fact", "stream", "subject")
	cmd.MarkFlagsOneRequired("reason")
	return cmd
}

func (f *holdFlags) requests(tenant string) []*lacunav1.PlaceHoldRequest {
	var all []*lacunav1.PlaceHoldRequest
	if len(f.facts) > 0 {
		all = append(all, &lacunav1.PlaceHoldRequest{Tenant: tenant, Facts: f.facts, Origin: f.origin, Reason: f.reason})
	}
	for _, stream := range distinct(f.streams) {
		all = append(all, &lacunav1.PlaceHoldRequest{Tenant: tenant, Stream: stream, Reason: f.reason})
	}
	for _, subject := range distinct(f.subjects) {
		all = append(all, &lacunav1.PlaceHoldRequest{Tenant: tenant, Subject: subject, Reason: f.reason})
	}
	return all
}

// placeHolds goes on after a failure, since each hold that stands protects somebody.
func (a *app) placeHolds(ctx context.Context, requests []*lacunav1.PlaceHoldRequest) error {
	service, err := a.compliance(ctx)
	if err != nil {
		return err
	}
	if len(requests) == 1 {
		return a.placeHold(ctx, service, requests[0], "")
	}
	placed := 0
	for _, req := range requests {
		on := "subject " + safe(req.GetSubject())
		if req.GetStream() != "" {
			on = "stream " + safe(req.GetStream())
		}
		if err := a.placeHold(ctx, service, req, " of "+on); err != nil {
			a.noticef("NOT held: %s: %s", on, safe(a.explain(err)))
		} else {
			placed++
		}
	}
	if placed < len(requests) {
		return fmt.Errorf("%d of %d holds were placed, and stay in force; place the others again", placed, len(requests))
	}
	return nil
}

// placeHold prints `which` after the count of facts, to tell several holds apart.
func (a *app) placeHold(ctx context.Context, service lacunav1.ComplianceServiceClient, req *lacunav1.PlaceHoldRequest, which string) error {
	resp, err := service.PlaceHold(ctx, req)
	if err != nil {
		return err
	}
	j, _ := showHold(resp.GetHold(), resp.GetOrigin())
	if a.json {
		j.Covers = new(resp.GetCovers())
		err = a.printJSON(j)
	} else {
		a.printf("Hold %d covers %s%s.\n", j.Seq, counted(resp.GetCovers(), "retained fact"), which)
	}
	if resp.GetCovers() == 0 {
		a.noticef("The hold covers no retained fact%s so far. Names and streams must match exactly, so check the spelling.", which)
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
			if err := refuseBlank(cmd, "reason", "origin"); err != nil {
				return err
			}
			req.Tenant = a.tenant
			return a.releaseHold(cmd.Context(), req)
		},
	}
	cmd.Flags().StringVar(&req.Reason, "reason", "", "why, as `TEXT`")
	registerSeqOrigin(cmd, &req.Origin)
	cmd.MarkFlagsOneRequired("reason")
	return cmd
}

type releaseJSON struct {
	Seq      uint64               `json:"seq"`
	Origin   string               `json:"origin"`
	Deferred []*lacunav1.Deferred `json:"deferred"`
}

func (a *app) releaseHold(ctx context.Context, req *lacunav1.ReleaseHoldRequest) error {
	service, err := a.compliance(ctx)
	if err != nil {
		return err
	}
	origin, err := a.currentOrigin(ctx)
	if err != nil {
		return err
	}
	resp, err := service.ReleaseHold(ctx, req)
	if err != nil {
		return err
	}
	if a.json {
		return a.printJSON(releaseJSON{resp.GetSeq(), origin, resp.GetDeferred()})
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
	fetch := func(after uint64, origin string) (listPage[*lacunav1.Hold], error) {
		resp, err := service.ListHolds(ctx, &lacunav1.ListHoldsRequest{Tenant: a.tenant, After: after, Origin: origin})
		return listPage[*lacunav1.Hold]{resp.GetHolds(), resp.GetNext(), resp.GetOrigin()}, err
	}
	return printPages(a, "No hold is in force.", []string{"SEQ", "PLACED", "BY", "ON", "REASON"}, fetch, showHold)
}
