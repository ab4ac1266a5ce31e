package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// erasureCounts are the keys that every JSON object about an erasure has.
type erasureCounts struct {
	Erasure  uint64 `json:"erasure"`
	Erased   uint64 `json:"erased"`
	Complete bool   `json:"complete"`
}

type listedErasureJSON struct {
	Seq     uint64      `json:"seq"`
	Origin  string      `json:"origin"`
	Repeats *repeatJSON `json:"repeats,omitzero"`
	erasureCounts
	reasonJSON
	OrderedAt   time.Time           `json:"ordered_at"`
	CompletedAt string              `json:"completed_at,omitempty"`
	Trouble     string              `json:"trouble,omitempty"`
	OrderedBy   principalJSON       `json:"ordered_by"`
	DecidedBy   principalJSON       `json:"decided_by"`
	Target      string              `json:"target"`
	Cascade     bool                `json:"cascade"`
	Policy      string              `json:"policy"`
	Withheld    []*entryv1.Withheld `json:"withheld"`
	Stores      []string            `json:"stores"`
	Retired     []string            `json:"retired_stores,omitempty"`
	Recorded    bool                `json:"recorded"`
}

type reasonJSON struct {
	Reason         string `json:"reason"`
	ReasonErasedBy uint64 `json:"reason_erased_by,omitzero"`
	ReasonDamaged  bool   `json:"reason_damaged,omitzero"`
}

func newReasonJSON(r *lacunav1.Reason) reasonJSON {
	return reasonJSON{r.GetText(), r.GetErased().GetErasure(), r.GetDamaged()}
}

func (a *app) erasuresCommand() *cobra.Command {
	req := new(lacunav1.ListErasuresRequest)
	cmd := &cobra.Command{
		Use:   "erasures",
		Short: "List erasures, newest first",
		Example: `  lacuna erasures --find 2031-044     # from a case number to its erasure
  lacuna erasures --incomplete`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := refuseBlank(cmd, "find"); err != nil {
				return err
			}
			return a.erasures(cmd.Context(), req)
		},
	}
	cmd.Flags().StringVar(&req.Find, "find", "", "only those whose reason, policy or decider holds `TEXT`")
	cmd.Flags().BoolVar(&req.Incomplete, "incomplete", false, "only those that are not complete")
	return cmd
}

func (a *app) erasures(ctx context.Context, req *lacunav1.ListErasuresRequest) error {
	service, err := a.compliance(ctx)
	if err != nil {
		return err
	}
	req.Tenant = a.tenant
	req.Limit = lacunav1.MaxListed
	var unsearched []uint64
	fetch := func(before uint64, origin string) (listPage[*lacunav1.Erasure], error) {
		req.Before = before
		req.Origin = origin
		resp, err := service.ListErasures(ctx, req)
		for _, e := range resp.GetErasures() {
			if req.GetFind() != "" && e.GetReason().GetDamaged() {
				unsearched = append(unsearched, e.GetSeq())
			}
		}
		return listPage[*lacunav1.Erasure]{resp.GetErasures(), resp.GetNext(), resp.GetOrigin()}, err
	}
	heading := []string{"SEQ", "ORDERED", "FACTS", "STATE", "TARGET", "POLICY", "DECIDED BY", "REASON"}
	if err := printPages(a, "No erasures.", heading, fetch, showErasure); err != nil {
		return err
	}
	if len(unsearched) > 0 {
		return fmt.Errorf("the reason of %s is damaged, and could not be searched (%s)",
			counted(len(unsearched), "erasure"), joinSeqs(unsearched[:min(len(unsearched), planRows)]))
	}
	return nil
}

func showErasure(e *lacunav1.Erasure, origin string) (listedErasureJSON, []string) {
	j := listedErasureJSON{
		Seq: e.GetSeq(), Origin: origin, Repeats: newRepeatJSON(e.GetRepeats()),
		erasureCounts: erasureCounts{e.GetSeq(), e.GetFacts(), e.GetComplete()},
		OrderedAt:     e.GetOrderedAt().AsTime(), CompletedAt: formatTime(e.GetCompletedAt()), Trouble: e.GetTrouble(),
		OrderedBy: newPrincipalJSON(e.GetOrderedBy()), DecidedBy: newPrincipalJSON(e.GetDecidedBy()),
		Target: enumName(e.GetTarget().Descriptor(), e.GetTarget().Number()), Cascade: e.GetCascade(), Policy: e.GetPolicy(),
		reasonJSON: newReasonJSON(e.GetReason()), Withheld: e.GetWithheld(),
		Stores: e.GetStores(), Retired: e.GetRetired(), Recorded: e.GetRecorded(),
	}
	return j, []string{
		fmt.Sprint(j.Seq), j.OrderedAt.Format(time.RFC3339), fmt.Sprint(j.Erased), describeState(e),
		j.Target, j.Policy, j.DecidedBy.Name, describeReason(e.GetReason()) + noteRepeat(e.GetRepeats()),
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

func describeReason(r *lacunav1.Reason) string {
	if r.GetErased() != nil {
		return fmt.Sprintf("[erased by erasure %d]", r.GetErased().GetErasure())
	} else if r.GetDamaged() {
		return "[DAMAGED]"
	}
	return r.GetText()
}
