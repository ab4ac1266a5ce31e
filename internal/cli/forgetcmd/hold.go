package forgetcmd

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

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
	// Stream and Subject are the first of these, which leave out the names that are damaged.
	Streams      []string `json:"streams,omitempty"`
	Subjects     []string `json:"subjects,omitempty"`
	DamagedNames int      `json:"damaged_names,omitzero"`
	Covers       *uint64  `json:"covers,omitzero"`
	Unmatched    []string `json:"unmatched,omitempty"`
	reasonJSON
}

func showHold(h *lacunav1.Hold, origin string) (holdJSON, []string) {
	j := holdJSON{
		Seq: h.GetSeq(), PlacedAt: h.GetPlacedAt().AsTime(), PlacedBy: present.NewPrincipalJSON(h.GetPlacedBy()),
		Facts: h.GetFacts(), Stream: h.GetStream(), Subject: h.GetSubject().GetName(), reasonJSON: newReasonJSON(h.GetReason()),
		SubjectDamaged: h.GetSubject().GetDamaged(), Origin: origin, Repeats: newRepeatJSON(h.GetRepeats()),
	}
	j.Subjects = textsOf(h.GetSubjects())
	j.Streams = textsOf(h.GetStreams())
	j.DamagedNames = len(h.GetSubjects()) - len(j.Subjects) + len(h.GetStreams()) - len(j.Streams)
	reason := describeReason(h.GetReason(), h.GetRepeats())
	return j, []string{fmt.Sprint(j.Seq), j.PlacedAt.Format(time.RFC3339), j.PlacedBy.Name, describeHeld(h), reason}
}

func textsOf(names []*lacunav1.Name) (texts []string) {
	for _, name := range names {
		if !name.GetDamaged() {
			texts = append(texts, name.GetName())
		}
	}
	return texts
}

// describeHeld says what a hold is on.
func describeHeld(h *lacunav1.Hold) string {
	switch {
	case len(h.GetStreams()) > 0:
		return "stream " + present.Names(h.GetStreams()...)
	case len(h.GetSubjects()) > 0:
		return "subject " + present.Names(h.GetSubjects()...)
	}
	return "facts " + present.Runs(h.GetFacts())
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
		Long: `Places one hold, on all the names or streams given. A subject is held in every spelling and letter case,
also those that come later. To release people one by one, place a hold for each.`,
		Example: `  lacuna hold place --subject "Ada Byron" --subject "Ada Lovelace" --reason "court case 31-1207"
  lacuna hold place --fact 12 13 --reason "tax audit"`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := f.takeArgs(cmd, args); err != nil {
				return err
			}
			return placeHold(cmd.Context(), out, conn, f)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.Var(&f.facts, "fact", "these facts")
	flags.StringArrayVar(&f.streams, "stream", nil, "every fact of the stream `S`; may be repeated")
	flags.StringArrayVar(&f.subjects, "subject", nil, "every fact about `NAME`, and the name itself; repeat it for each name of the person")
	flags.StringVar(&f.reason, "reason", "", "why, as `TEXT`")
	cmdline.RegisterSeqOrigin(cmd, &f.origin)
	cmd.MarkFlagsOneRequired("fact", "stream", "subject")
	cmd.MarkFlagsMutuallyExclusive("fact", "stream", "subject")
	cmd.MarkFlagsOneRequired("reason")
	cmdline.RefuseBlank(cmd, "stream", "subject", "reason")
	return cmd
}

func placeHold(ctx context.Context, out *terminal.Terminal, conn *connect.Connection, f *holdFlags) error {
	req := &lacunav1.PlaceHoldRequest{Tenant: conn.Tenant, Facts: f.facts, Origin: f.origin, Reason: f.reason}
	req.Subject, req.Subjects = cmdline.OneOrMany(f.subjects)
	req.Stream, req.Streams = cmdline.OneOrMany(f.streams)
	current, err := conn.Status(ctx)
	if err != nil {
		return err
	}
	resp, err := conn.Compliance().PlaceHold(ctx, req)
	if status.Code(err) == codes.InvalidArgument {
		return fmt.Errorf("no hold was placed: %w", err)
	}
	if err != nil {
		return err
	}
	j, _ := showHold(resp.GetHold(), resp.GetOrigin())
	j.Covers = new(resp.GetCovers())
	given := cmdline.Distinct(slices.Concat(f.subjects, f.streams))
	for i, name := range given {
		if slices.Contains(resp.GetUnmatched(), uint32(i)) {
			j.Unmatched = append(j.Unmatched, name)
		}
	}
	text := fmt.Sprintf("Hold %d covers %s.\n", j.Seq, present.Counted(resp.GetCovers(), "retained fact"))
	if len(j.Subjects)+len(j.Streams) > 1 {
		text += fmt.Sprintf("It is on %s.\n", terminal.Safe(describeHeld(resp.GetHold())))
	}
	err = out.PrintResult(j, "%s", text)
	for _, name := range j.Unmatched {
		out.Noticef("The hold covers no retained fact of %q so far, so check the spelling. It does cover later ones.", name)
	}
	if current.GetUnreadNames() > 0 && len(given) > 0 {
		out.Noticef("Some names cannot be read, so the count may be too low. The hold also keeps the facts that have those.")
	}
	return err
}

func holdReleaseCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	var reason string
	cmd := &cobra.Command{
		Use:     "release SEQ --reason TEXT",
		Short:   "End a hold, and list the erasures that can now go on",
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
		if resp.GetWaiting() != nil {
			return printWaiting(out, resp.GetWaiting(), fmt.Sprintf("Hold %d stays in force.", seq))
		}
		return printReleased(ctx, out, conn, seq, resp, current.GetOrigin())
	})
}

type releaseJSON struct {
	Seq      uint64               `json:"seq"`
	Origin   string               `json:"origin"`
	Deferred []*lacunav1.Deferred `json:"deferred"`
	// Free has the erasures that owe something which nothing keeps any more.
	Free []uint64 `json:"free"`
}

// printReleased also asks what is owed, since a hold may have kept what an erasure left because of an earlier one.
func printReleased(
	ctx context.Context, out *terminal.Terminal, conn *connect.Connection, hold uint64, resp *lacunav1.ReleaseHoldResponse, origin string,
) error {
	j := releaseJSON{Seq: resp.GetSeq(), Origin: origin, Deferred: resp.GetDeferred()}
	var unlisted error
	j.Free, unlisted = freeErasures(ctx, conn, origin)
	text := fmt.Sprintf("Entry %d released hold %d.\n", resp.GetSeq(), hold)
	if len(j.Deferred)+len(j.Free) > 0 {
		text += "Nothing is erased by itself.\n"
	}
	for _, d := range j.Deferred {
		text += fmt.Sprintf("  erasure %d left %s because of this hold\n", d.GetErasure(), present.Kept(d.GetFacts()))
	}
	for _, seq := range j.Free {
		text += fmt.Sprintf("  `lacuna erase --rest %[1]d` erases what erasure %[1]d owes, and nothing keeps any more\n", seq)
	}
	if len(j.Deferred) > 0 && len(j.Free) == 0 && unlisted == nil {
		text += "Nothing that is owed is free to go. Something else keeps it, or the erasure kept no list and must be asked for again.\n"
	}
	if unlisted != nil {
		unlisted = fmt.Errorf("the hold is released, but what is owed could not be listed; try `lacuna erasures --owed`: %w", unlisted)
	}
	return cmp.Or(out.PrintResult(j, "%s", text), unlisted)
}

// freeErasures returns the erasures, oldest first, that owe something which nothing keeps.
func freeErasures(ctx context.Context, conn *connect.Connection, origin string) (free []uint64, _ error) {
	req := &lacunav1.ListErasuresRequest{Tenant: conn.Tenant, Owed: true, Limit: lacunav1.MaxListed, Origin: origin}
	for {
		page, err := conn.Compliance().ListErasures(ctx, req)
		if err != nil {
			return nil, err
		}
		for _, e := range page.GetErasures() {
			if e.GetOwedFree() > 0 {
				free = append(free, e.GetSeq())
			}
		}
		req.Before = page.GetNext()
		if req.GetBefore() == 0 {
			slices.Reverse(free)
			return free, nil
		}
	}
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
