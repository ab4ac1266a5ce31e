package auditcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
	"github.com/lacuna-ledger/lacuna/internal/cli/connect"
	"github.com/lacuna-ledger/lacuna/internal/cli/present"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

var errLogDamaged = errors.New("NOT COMPLETE: part of the access log is damaged or missing; `lacuna verify --deep` says which")

// accessJSON is a line of the log, or a gap in it. A gap has the same keys, with no principal and no facts.
type accessJSON struct {
	Principal present.PrincipalJSON `json:"principal"`
	Time      time.Time             `json:"time"`
	Last      time.Time             `json:"last"`
	Call      string                `json:"call"`
	Facts     uint64                `json:"facts"`
	Seqs      []uint64              `json:"seqs,omitempty"`
	Origin    string                `json:"origin,omitempty"`
	Purpose   string                `json:"purpose,omitempty"`
	Names     uint64                `json:"names,omitzero"`
	Blobs     uint64                `json:"blobs,omitzero"`
	Reasons   uint64                `json:"reasons,omitzero"`
	Refusal   string                `json:"refusal,omitempty"`
	Refused   uint64                `json:"refused,omitzero"`
	Gap       string                `json:"gap,omitempty"`
	Member    string                `json:"member,omitempty"`
}

func newAccessJSON(a *lacunav1.Access) accessJSON {
	line := accessJSON{
		Time: a.GetTime().AsTime(), Last: a.GetLast().AsTime(), Call: a.GetCall(), Purpose: a.GetPurpose(),
		Facts: a.GetFacts(), Seqs: a.GetSeqs(), Origin: a.GetOrigin(), Names: a.GetNames(), Blobs: a.GetBlobs(), Reasons: a.GetReasons(),
		Refusal: a.GetRefusal(), Refused: a.GetRefused(), Member: a.GetMember(),
	}
	if a.GetPrincipal() != nil {
		line.Principal = present.NewPrincipalJSON(a.GetPrincipal())
	}
	return line
}

func newGapJSON(gap *lacunav1.AccessGap) accessJSON {
	return accessJSON{Time: gap.GetFrom().AsTime(), Last: gap.GetTo().AsTime(), Gap: gap.GetCause(), Member: gap.GetMember()}
}

func AccessesCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	req := new(lacunav1.ListAccessesRequest)
	var since, until cmdline.TimeFlag
	cmd := &cobra.Command{
		Use:   "accesses (--subject NAME… | --fact SEQ | --erasure SEQ | --principal P | --refused)",
		Short: "List who was given the content or names of facts, and who was refused",
		Long: `Each line is what one principal was given by one call and for one purpose, within one hour.
It needs the compliance role. Every period that the log cannot speak for is named after the lines.
If part of the log is damaged or missing, the status is 1.`,
		Example: `  lacuna accesses --subject "Ada Example"
  lacuna accesses --erasure 12                      # who had read what it erased
  lacuna accesses --principal billing --since 2026-03-01`,
	}
	flags := cmd.Flags()
	flags.StringArrayVar(&req.Subjects, "subject", nil, "the facts about `NAME`, and that name; repeat it for each name of the person")
	flags.Var(cmdline.AnswerFlag{Answer: &req.Spellings}, "spellings", "the names that differ from NAME only in letter case")
	flags.Uint64Var(&req.Fact, "fact", 0, "the fact at `SEQ`")
	flags.Uint64Var(&req.Erasure, "erasure", 0, "the facts that the erasure at `SEQ` erased")
	flags.StringVar(&req.Principal, "principal", "", "all that the principal named `P` was given or refused")
	flags.BoolVar(&req.Refused, "refused", false, "every refusal, also of bad credentials")
	flags.Var(&since, "since", "only from this `TIME` on")
	flags.Var(&until, "until", "only before this `TIME`")
	cmdline.RegisterSeqOrigin(cmd, &req.Origin)
	cmd.MarkFlagsOneRequired("subject", "fact", "erasure", "principal", "refused")
	cmd.MarkFlagsMutuallyExclusive("subject", "fact", "erasure", "principal", "refused")
	cmdline.RefuseBlank(cmd, "subject", "principal")
	return cmdline.WithNoArgs(cmd, func(ctx context.Context) error {
		if cmd.Flags().Changed("spellings") && len(req.GetSubjects()) == 0 {
			return cmdline.Usagef("--spellings goes only with --subject")
		}
		req.Tenant = conn.Tenant
		req.Since = since.Stamp
		req.Until = until.Stamp
		return listAccesses(ctx, out, conn, req)
	})
}

func listAccesses(ctx context.Context, out *terminal.Terminal, conn *connect.Connection, req *lacunav1.ListAccessesRequest) error {
	heading := []string{"FIRST", "LAST", "PRINCIPAL", "CALL", "PURPOSE", "GIVEN"}
	var gaps []*lacunav1.AccessGap
	for page, err := range lacunav1.Responses(ctx, conn.Accesses().ListAccesses, req) {
		if err != nil {
			return errors.Join(printGaps(out, gaps), err)
		}
		for _, spelling := range page.GetOtherSpellings() {
			out.Noticef("Left out, though it differs only in letter case: %q. If that is the same person, add --spellings take.", spelling)
		}
		gaps = append(gaps, page.GetGaps()...)
		if len(page.GetAccesses()) == 0 {
			continue
		}
		if err := printAccesses(out, heading, page.GetAccesses()); err != nil {
			return err
		}
		heading = nil
	}
	switch {
	case heading == nil || out.JSON:
	case req.GetPrincipal() != "":
		out.Noticef("The access log has no line of a principal with exactly that name. `lacuna token list` has the names of tokens.")
	case len(gaps) == 0:
		out.Noticef("The access log has no such access, and has no gap.")
	default:
		out.Noticef("The access log has no such access, but it is not complete.")
	}
	return printGaps(out, gaps)
}

func printAccesses(out *terminal.Terminal, heading []string, accesses []*lacunav1.Access) error {
	var rows [][]string
	if heading != nil {
		rows = append(rows, heading)
	}
	for _, a := range accesses {
		if out.JSON {
			if err := out.PrintJSON(newAccessJSON(a)); err != nil {
				return err
			}
			continue
		}
		who := cmp.Or(a.GetPrincipal().GetName(), "(a bad credential)")
		if issuer := a.GetPrincipal().GetIssuer(); issuer != "" {
			who += " (" + issuer + ")"
		}
		last := a.GetLast().AsTime().Format(time.TimeOnly)
		rows = append(rows, []string{present.Time(a.GetTime()), last, who, a.GetCall(), cmp.Or(a.GetPurpose(), "-"), whatWasGiven(a)})
	}
	if !out.JSON {
		out.PrintTable(rows)
	}
	return nil
}

func whatWasGiven(a *lacunav1.Access) string {
	if a.GetRefusal() != "" {
		return fmt.Sprintf("nothing: %s refused (%s)", present.Counted(a.GetRefused(), "call"), a.GetRefusal())
	}
	var given []string
	add := func(count uint64, noun string) {
		if count > 0 {
			given = append(given, present.Counted(count, noun))
		}
	}
	add(a.GetFacts(), "fact")
	add(a.GetNames(), "name")
	add(a.GetBlobs(), "blob")
	add(a.GetReasons(), "reason")
	return strings.Join(given, ", ")
}

// printGaps fails if one of them is damage.
func printGaps(out *terminal.Terminal, gaps []*lacunav1.AccessGap) error {
	for _, gap := range gaps {
		if out.JSON {
			if err := out.PrintJSON(newGapJSON(gap)); err != nil {
				return err
			}
		}
		out.Noticef("GAP: the log cannot speak for %s to %s, since %s (%s).",
			present.Time(gap.GetFrom()), present.Time(gap.GetTo()), present.GapCause(gap), terminal.Safe(gap.GetCause()))
	}
	if slices.ContainsFunc(gaps, isDamage) {
		return errLogDamaged
	}
	return nil
}

func isDamage(gap *lacunav1.AccessGap) bool {
	return gap.GetCause() == lacunav1.GapDamaged || gap.GetCause() == lacunav1.GapMissing
}
