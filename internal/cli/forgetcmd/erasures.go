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
	Stores      []string              `json:"stores"`
	Retired     []string              `json:"retired_stores,omitempty"`
	Recorded    bool                  `json:"recorded"`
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
		Example: `  lacuna erasures --find 2031-044     # from a case number to its erasure
  lacuna erasures --incomplete`,
	}
	cmd.Flags().StringVar(&req.Find, "find", "", "only those whose reason, policy or decider holds `TEXT`")
	cmd.Flags().BoolVar(&req.Incomplete, "incomplete", false, "only those that are not complete")
	cmdline.RefuseBlank(cmd, "find")
	return cmdline.WithNoArgs(cmd, func(ctx context.Context) error {
		req.Tenant = conn.Tenant
		req.Limit = lacunav1.MaxListed
		var unsearched []uint64
		fetch := func(before uint64, origin string) ([]*lacunav1.Erasure, terminal.Page, error) {
			req.Before = before
			req.Origin = origin
			resp, err := conn.Compliance().ListErasures(ctx, req)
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

func showErasure(e *lacunav1.Erasure, origin string) (listedErasureJSON, []string) {
	j := listedErasureJSON{
		Seq: e.GetSeq(), Origin: origin, Repeats: newRepeatJSON(e.GetRepeats()),
		ErasureCounts: present.ErasureCounts{Erasure: e.GetSeq(), Erased: e.GetFacts(), Complete: e.GetComplete()},
		OrderedAt:     e.GetOrderedAt().AsTime(), CompletedAt: terminal.FormatTime(e.GetCompletedAt()), Trouble: e.GetTrouble(),
		OrderedBy: present.NewPrincipalJSON(e.GetOrderedBy()), DecidedBy: present.NewPrincipalJSON(e.GetDecidedBy()),
		Target: terminal.EnumName(e.GetTarget().Descriptor(), e.GetTarget().Number()), Cascade: e.GetCascade(), Policy: e.GetPolicy(),
		reasonJSON: newReasonJSON(e.GetReason()), Withheld: e.GetWithheld(),
		Stores: e.GetStores(), Retired: e.GetRetired(), Recorded: e.GetRecorded(),
	}
	return j, []string{
		fmt.Sprint(j.Seq), j.OrderedAt.Format(time.RFC3339), fmt.Sprint(j.Erased), describeState(e),
		j.Target, j.Policy, j.DecidedBy.Name, describeReason(e.GetReason(), e.GetRepeats()),
	}
}

func describeState(e *lacunav1.Erasure) string {
	switch {
	case e.GetTrouble() != "":
		return "INCOMPLETE: " + e.GetTrouble()
	case !e.GetComplete():
		return "INCOMPLETE"
	case len(e.GetWithheld()) > 0:
		return "complete, some withheld"
	}
	return "complete"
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
