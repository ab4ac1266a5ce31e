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
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func HoldCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	return cmdline.Parent("hold", "Place, release and list legal holds, which forbid erasure",
		holdPlaceCommand(out, conn), holdReleaseCommand(out, conn), holdListCommand(out, conn))
}

type holdJSON struct {
	Seq            uint64                `json:"seq"`
	Origin         string                `json:"origin"`
	Repeats        *repeatJSON           `json:"repeats,omitzero"`
	PlacedAt       time.Time             `json:"placed_at"`
	PlacedBy       present.PrincipalJSON `json:"placed_by"`
	Facts          []uint64              `json:"facts,omitempty"`
	Stream         string                `json:"stream,omitempty"`
	Subject        string                `json:"subject,omitempty"`
	SubjectDamaged bool                  `json:"subject_damaged,omitzero"`
	Covers         *uint64               `json:"covers,omitzero"`
	reasonJSON
}

func showHold(h *lacunav1.Hold, origin string) (holdJSON, []string) {
	j := holdJSON{
		Seq: h.GetSeq(), PlacedAt: h.GetPlacedAt().AsTime(), PlacedBy: present.NewPrincipalJSON(h.GetPlacedBy()),
		Facts: h.GetFacts(), Stream: h.GetStream(), Subject: h.GetSubject().GetName(), reasonJSON: newReasonJSON(h.GetReason()),
		SubjectDamaged: h.GetSubject().GetDamaged(), Origin: origin, Repeats: newRepeatJSON(h.GetRepeats()),
	}
	on := "facts " + present.Runs(j.Facts)
	if j.Stream != "" {
		on = "stream " + j.Stream
	} else if h.GetSubject() != nil {
		on = "subject " + present.Names(h.GetSubject())
	}
	reason := describeReason(h.GetReason(), h.GetRepeats())
	return j, []string{fmt.Sprint(j.Seq), j.PlacedAt.Format(time.RFC3339), j.PlacedBy.Name, on, reason}
}

type holdFlags struct {
	targetFlags
	reason, origin string
}

func holdPlaceCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	f := new(holdFlags)
	cmd := &cobra.Command{
		Use:   "place (--fact SEQ… | --stream S… | --subject NAME…) --reason TEXT",
		Short: "Forbid the erasure of facts, or of a stream or subject with its later facts",
		Long:  "Each --stream or --subject gets a hold of its own. If one fails, the others are still placed.",
		Example: `  lacuna hold place --subject "Ada Byron" --subject "Bob Ross" --reason "court case 31-1207"
  lacuna hold place --fact 12 13 --reason "tax audit"`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := f.takeArgs(cmd, args); err != nil {
				return err
			}
			return placeHolds(cmd.Context(), out, conn, f.requests(conn.Tenant))
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Var(&f.facts, "fact", "these facts")
	flags.StringArrayVar(&f.streams, "stream", nil, "every fact of the stream `S`; may be repeated")
	flags.StringArrayVar(&f.subjects, "subject", nil, "every fact about `NAME`, and the name itself; may be repeated")
	flags.StringVar(&f.reason, "reason", "", "why, as `TEXT`")
	cmdline.RegisterSeqOrigin(cmd, &f.origin)
	cmd.MarkFlagsOneRequired("fact", "stream", "subject")
	cmd.MarkFlagsMutuallyExclusive("fact", "stream", "subject")
	cmd.MarkFlagsOneRequired("reason")
	cmdline.RefuseBlank(cmd, "stream", "subject", "reason")
	return cmd
}

func (f *holdFlags) requests(tenant string) []*lacunav1.PlaceHoldRequest {
	var all []*lacunav1.PlaceHoldRequest
	if len(f.facts) > 0 {
		all = append(all, &lacunav1.PlaceHoldRequest{Tenant: tenant, Facts: f.facts, Origin: f.origin, Reason: f.reason})
	}
	for _, stream := range cmdline.Distinct(f.streams) {
		all = append(all, &lacunav1.PlaceHoldRequest{Tenant: tenant, Stream: stream, Reason: f.reason})
	}
	for _, subject := range cmdline.Distinct(f.subjects) {
		all = append(all, &lacunav1.PlaceHoldRequest{Tenant: tenant, Subject: subject, Reason: f.reason})
	}
	return all
}

// placeHolds goes on after a failure, since each hold that stands protects somebody.
func placeHolds(ctx context.Context, out *terminal.Terminal, conn *connect.Connection, requests []*lacunav1.PlaceHoldRequest) error {
	if _, err := conn.Connect(ctx); err != nil {
		return err
	}
	if len(requests) == 1 {
		return placeHold(ctx, out, conn, requests[0], "")
	}
	placed := 0
	for _, req := range requests {
		on := "subject " + terminal.Safe(req.GetSubject())
		if req.GetStream() != "" {
			on = "stream " + terminal.Safe(req.GetStream())
		}
		if err := placeHold(ctx, out, conn, req, " of "+on); err != nil {
			out.Noticef("NOT held: %s: %s", on, terminal.Safe(conn.Explain(err)))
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
func placeHold(ctx context.Context, out *terminal.Terminal, conn *connect.Connection, req *lacunav1.PlaceHoldRequest, which string) error {
	resp, err := conn.Compliance().PlaceHold(ctx, req)
	if err != nil {
		return err
	}
	j, _ := showHold(resp.GetHold(), resp.GetOrigin())
	j.Covers = new(resp.GetCovers())
	err = out.PrintResult(j, "Hold %d covers %s%s.\n", j.Seq, present.Counted(resp.GetCovers(), "retained fact"), which)
	if resp.GetCovers() == 0 {
		out.Noticef("The hold covers no retained fact%s so far. Names and streams must match exactly, so check the spelling.", which)
	}
	return err
}

func holdReleaseCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	var reason string
	cmd := &cobra.Command{
		Use:     "release SEQ --reason TEXT",
		Short:   "End a hold, and list the erasures that it deferred",
		Example: `  lacuna hold release 31 --reason "the case is closed"`,
	}
	cmd.Flags().StringVar(&reason, "reason", "", "why, as `TEXT`")
	cmd.MarkFlagsOneRequired("reason")
	cmdline.RefuseBlank(cmd, "reason")
	return cmdline.WithSeq(cmd, func(ctx context.Context, seq uint64, origin string) error {
		current, err := conn.Status(ctx) // the response below names no origin
		if err != nil {
			return err
		}
		req := &lacunav1.ReleaseHoldRequest{Tenant: conn.Tenant, Hold: seq, Origin: origin, Reason: reason}
		resp, err := conn.Compliance().ReleaseHold(ctx, req)
		if err != nil {
			return err
		}
		if out.JSON {
			return out.PrintJSON(releaseJSON{resp.GetSeq(), current.GetOrigin(), resp.GetDeferred()})
		}
		out.Printf("Entry %d released hold %d.\n", resp.GetSeq(), seq)
		if len(resp.GetDeferred()) > 0 {
			out.Printf("Nothing is erased by itself. Ask again for what the hold deferred:\n")
		}
		for _, d := range resp.GetDeferred() {
			out.Printf("  erasure %d left %s\n", d.GetErasure(), present.Kept(d.GetFacts()))
		}
		return nil
	})
}

type releaseJSON struct {
	Seq      uint64               `json:"seq"`
	Origin   string               `json:"origin"`
	Deferred []*lacunav1.Deferred `json:"deferred"`
}

func holdListCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	return cmdline.Bare("hold list", "List the holds in force, with who placed each and why", func(ctx context.Context) error {
		fetch := func(after uint64, origin string) ([]*lacunav1.Hold, terminal.Page, error) {
			resp, err := conn.Compliance().ListHolds(ctx, &lacunav1.ListHoldsRequest{Tenant: conn.Tenant, After: after, Origin: origin})
			return resp.GetHolds(), resp, err
		}
		return terminal.PrintPages(out, "No hold is in force.", []string{"SEQ", "PLACED", "BY", "ON", "REASON"}, fetch, showHold)
	})
}
