package forgetcmd

import (
	"cmp"
	"context"
	"fmt"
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

type listedErasureJSON struct {
	Seq     uint64      `json:"seq"`
	Origin  string      `json:"origin"`
	Repeats *repeatJSON `json:"repeats,omitzero"`
	present.ErasureCounts
	reasonJSON
	OrderedAt   time.Time             `json:"ordered_at"`
	CompletedAt string                `json:"completed_at,omitempty"`
	Trouble     string                `json:"trouble,omitempty"`
	OrderedBy   present.PrincipalJSON `json:"ordered_by"`
	DecidedBy   present.PrincipalJSON `json:"decided_by"`
	Target      string                `json:"target"`
	Cascade     bool                  `json:"cascade"`
	Policy      string                `json:"policy"`
	Withheld    []*entryv1.Withheld   `json:"withheld"`
	Partly      uint64                `json:"partly"`
	Owed        uint64                `json:"owed"`
	OwedFree    uint64                `json:"owed_free"`
	OwedLater   uint64                `json:"owed_later,omitzero"`
	RestOf      uint64                `json:"rest_of,omitzero"`
	Request     uint64                `json:"request,omitzero"`
	ApprovedBy  present.PrincipalJSON `json:"approved_by,omitzero"`
	Stores      []string              `json:"stores"`
	Retired     []string              `json:"retired_stores,omitempty"`
	Recorded    bool                  `json:"recorded"`
	// These are the names of consumers.
	Unconfirmed        []string `json:"unconfirmed"`
	Confirmed          []string `json:"confirmed"`
	RemovedUnconfirmed []string `json:"removed_unconfirmed,omitempty"`
}

type reasonJSON struct {
	Reason         string `json:"reason"`
	ReasonErasedBy uint64 `json:"reason_erased_by,omitzero"`
	ReasonDamaged  bool   `json:"reason_damaged,omitzero"`
}

func newReasonJSON(r *lacunav1.Reason) reasonJSON {
	return reasonJSON{r.GetText(), r.GetErased().GetErasure(), r.GetDamaged()}
}

func ErasuresCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	req := new(lacunav1.ListErasuresRequest)
	cmd := &cobra.Command{
		Use:   "erasures",
		Short: "List erasures, newest first",
		Long:  "Lists erasures, newest first. An auditor gets them without their reasons, and cannot give --find.",
		Example: `  lacuna erasures --find 2031-044     # from a case number to its erasure
  lacuna erasures --owed              # those that left something, for "erase --rest"
  lacuna erasures --incomplete`,
	}
	cmd.Flags().StringVar(&req.Find, "find", "", "only those whose reason, policy or decider holds `TEXT`")
	cmd.Flags().BoolVar(&req.Incomplete, "incomplete", false, "only those that are not complete")
	cmd.Flags().BoolVar(&req.Owed, "owed", false, "only those that still owe something")
	cmd.Flags().BoolVar(&req.Unconfirmed, "unconfirmed", false, "only those that a consumer has yet to confirm")
	cmdline.RefuseBlank(cmd, "find")
	return cmdline.WithNoArgs(cmd, func(ctx context.Context) error {
		req.Tenant = conn.Tenant
		req.Limit = lacunav1.MaxListed
		outlines, err := conn.SeesOutlines(ctx, lacunav1.Role_ROLE_COMPLIANCE)
		if err != nil {
			return err
		}
		// --find searches reasons, so an auditor who gives it is told which role that needs.
		outlines = outlines && req.GetFind() == ""
		var unsearched []uint64
		fetch := func(before uint64, origin string) ([]*lacunav1.Erasure, terminal.Page, error) {
			req.Before = before
			req.Origin = origin
			resp, err := listErasures(ctx, conn, req, outlines)
			for _, e := range resp.GetErasures() {
				if req.GetFind() != "" && e.GetReason().GetDamaged() {
					unsearched = append(unsearched, e.GetSeq())
				}
			}
			return resp.GetErasures(), resp, err
		}
		heading := []string{"SEQ", "ORDERED", "FACTS", "STATE", "TARGET", "POLICY", "DECIDED BY", "REASON"}
		if err := terminal.PrintPages(out, "No erasures.", heading, fetch, showErasure); err != nil {
			return err
		}
		if len(unsearched) > 0 {
			return fmt.Errorf("the reason of %s is damaged, and could not be searched (%s)",
				present.Counted(len(unsearched), "erasure"), present.FirstSeqs(unsearched))
		}
		return nil
	})
}

func listErasures(ctx context.Context, conn *connect.Connection, req *lacunav1.ListErasuresRequest, outlines bool) (*lacunav1.ListErasuresResponse, error) {
	if !outlines {
		return conn.Compliance().ListErasures(ctx, req)
	}
	resp, err := lacunav1.NewConsoleServiceClient(conn).ListErasureOutlines(ctx, &lacunav1.ListErasureOutlinesRequest{
		Tenant: req.GetTenant(), Before: req.GetBefore(), Limit: req.GetLimit(), Origin: req.GetOrigin(),
		Incomplete: req.GetIncomplete(), Owed: req.GetOwed(), Unconfirmed: req.GetUnconfirmed(),
	})
	return resp.GetPage(), err
}

// reasonNotShown stands in an outline.
var reasonNotShown = &lacunav1.Reason{Text: "[not shown]"}

func showErasure(e *lacunav1.Erasure, origin string) (listedErasureJSON, []string) {
	j := listedErasureJSON{
		Seq: e.GetSeq(), Origin: origin, Repeats: newRepeatJSON(e.GetRepeats()),
		ErasureCounts: present.ErasureCounts{Erasure: e.GetSeq(), Erased: e.GetFacts(), Complete: e.GetComplete()},
		OrderedAt:     e.GetOrderedAt().AsTime(), CompletedAt: terminal.FormatTime(e.GetCompletedAt()), Trouble: e.GetTrouble(),
		OrderedBy: present.NewPrincipalJSON(e.GetOrderedBy()), DecidedBy: present.NewPrincipalJSON(e.GetDecidedBy()),
		Target: terminal.EnumName(e.GetTarget().Descriptor(), e.GetTarget().Number()), Cascade: e.GetCascade(), Policy: e.GetPolicy(),
		reasonJSON: newReasonJSON(e.GetReason()), Withheld: e.GetWithheld(),
		Stores: e.GetStores(), Retired: e.GetRetired(), Recorded: e.GetRecorded(),
		Partly: e.GetPartly(), Owed: e.GetOwed(), OwedFree: e.GetOwedFree(), OwedLater: e.GetOwedLater(), RestOf: e.GetRestOf(),
		Request: e.GetRequest(), ApprovedBy: present.NewPrincipalJSON(e.GetApprovedBy()),
		Unconfirmed: append([]string{}, e.GetUnconfirmed()...), Confirmed: append([]string{}, e.GetConfirmed()...),
		RemovedUnconfirmed: e.GetRemovedUnconfirmed(),
	}
	facts := fmt.Sprint(j.Erased)
	if j.Partly > 0 {
		facts += fmt.Sprintf(" (%d partly)", j.Partly)
	}
	target := j.Target
	if j.RestOf != 0 {
		target += fmt.Sprint(" of ", j.RestOf)
	}
	decider := j.DecidedBy.Name
	if e.GetApprovedBy() != nil {
		decider += ", approved by " + j.ApprovedBy.Name
	}
	return j, []string{
		fmt.Sprint(j.Seq), j.OrderedAt.Format(time.RFC3339), facts, describeState(e) + describeOwed(e) + describeConsumers(e),
		target, j.Policy, decider, describeReason(cmp.Or(e.GetReason(), reasonNotShown), e.GetRepeats()),
	}
}

func describeState(e *lacunav1.Erasure) string {
	switch {
	case e.GetTrouble() != "":
		return "INCOMPLETE: " + e.GetTrouble()
	case !e.GetComplete():
		return "INCOMPLETE"
	}
	return "complete"
}

func describeOwed(e *lacunav1.Erasure) string {
	switch {
	case e.GetOwedFree() > 0:
		return fmt.Sprintf(", but %d OWED (%d free to go)", e.GetOwed(), e.GetOwedFree())
	case e.GetOwed() > 0:
		return fmt.Sprintf(", but %d OWED", e.GetOwed())
	case e.GetOwedLater() > 0:
		return fmt.Sprintf(", but %d owed under a later erasure", e.GetOwedLater())
	case len(e.GetWithheld()) > 0:
		return ", some withheld at the time"
	}
	return ""
}

func describeConsumers(e *lacunav1.Erasure) (text string) {
	add := func(label string, names []string) {
		if len(names) > 0 {
			text += "; " + label + " " + strings.Join(names, ", ")
		}
	}
	add("UNCONFIRMED by", e.GetUnconfirmed())
	add("NEVER CONFIRMED by the removed", e.GetRemovedUnconfirmed())
	add("confirmed by", e.GetConfirmed())
	return text
}

// describeReason ends a table's row, with a note if a restore repeated the record.
func describeReason(r *lacunav1.Reason, first *entryv1.Repeat) string {
	text := r.GetText()
	if r.GetErased() != nil {
		text = fmt.Sprintf("[erased by erasure %d]", r.GetErased().GetErasure())
	} else if r.GetDamaged() {
		text = "[DAMAGED]"
	}
	if first != nil {
		text += fmt.Sprintf("  [a restore repeated entry %d of %s]", first.GetSeq(), first.GetOrigin())
	}
	return text
}

// repeatJSON is where a hold or an erasure stood before a restore repeated it.
type repeatJSON struct {
	Origin     string    `json:"origin"`
	Seq        uint64    `json:"seq"`
	RecordedAt time.Time `json:"recorded_at"`
}

func newRepeatJSON(first *entryv1.Repeat) *repeatJSON {
	if first == nil {
		return nil
	}
	return &repeatJSON{first.GetOrigin(), first.GetSeq(), time.Unix(0, first.GetRecordedAt()).UTC()}
}

func CertificateCommand(out *terminal.Terminal, conn *connect.Connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "certificate SEQ",
		Short: "Write the certificate of a complete erasure",
		Long: `Writes a file that proves an erasure and its completion to anyone who has the ledger's key.
It holds no content, no subject's name and no reason.`,
		Example: `  lacuna certificate 42 > erasure-42.json
  lacuna check erasure-42.json --key "$(lacuna status --json | jq -r .key)"`,
	}
	return cmdline.WithSeq(cmd, func(ctx context.Context, seq uint64, origin string) error {
		req := &lacunav1.GetCertificateRequest{Tenant: conn.Tenant, Seq: seq, Origin: origin}
		return terminal.WriteParts(out, lacunav1.Responses(ctx, conn.Compliance().GetCertificate, req))
	})
}
