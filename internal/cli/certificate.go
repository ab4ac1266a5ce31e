package cli

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/certificate"
	"github.com/lacuna-ledger/lacuna/internal/deletionledger"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// certificateRuns is how many runs of numbers a certificate prints for people.
const certificateRuns = 20

func (a *app) certificateCommand() *cobra.Command {
	var origin string
	cmd := &cobra.Command{
		Use:   "certificate SEQ",
		Short: "Write the certificate of a complete erasure",
		Long: `Writes a file that proves an erasure and its completion to anyone who has the ledger's key.
It holds no content, no subject's name and no reason.`,
		Example: `  lacuna certificate 42 > erasure-42.json
  lacuna check erasure-42.json --key "$(lacuna status --json | jq -r .key)"`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			seq, err := parseSeq(args[0])
			if err != nil {
				return err
			}
			if err := refuseBlank(cmd, "origin"); err != nil {
				return err
			}
			service, err := a.compliance(cmd.Context())
			if err != nil {
				return err
			}
			req := &lacunav1.GetCertificateRequest{Tenant: a.tenant, Seq: seq, Origin: origin}
			for part, err := range lacunav1.Responses(cmd.Context(), service.GetCertificate, req) {
				if err != nil {
					return err
				}
				_, _ = a.stdout.Write(part.GetData())
			}
			return nil
		},
	}
	registerSeqOrigin(cmd, &origin)
	return cmd
}

// certificateReport is a certificate as `check` shows it.
type certificateReport struct {
	erasureCounts
	Completion  chain.Seq           `json:"completion"`
	OrderedAt   time.Time           `json:"ordered_at"`
	CompletedAt time.Time           `json:"completed_at"`
	OrderedBy   principalJSON       `json:"ordered_by"`
	DecidedBy   principalJSON       `json:"decided_by"`
	Target      string              `json:"target"`
	Policy      string              `json:"policy"`
	Facts       []chain.Seq         `json:"facts"`
	Cascaded    []cascadedJSON      `json:"cascaded"`
	Reasons     []chain.Seq         `json:"reasons"`
	Names       []chain.BlobNumber  `json:"names"`
	Blobs       []chain.BlobNumber  `json:"blobs"`
	Surviving   []chain.BlobNumber  `json:"surviving"`
	Withheld    []*entryv1.Withheld `json:"withheld"`
	Stores      []string            `json:"stores"`
	Retired     []string            `json:"retired_stores"`
	Recorded    bool                `json:"recorded"`
	Repeats     string              `json:"repeats,omitempty"`
	RepeatedAt  time.Time           `json:"repeated_at,omitzero"`
	Limits      []string            `json:"limits"`

	certificate *certificate.Certificate
}

type cascadedJSON struct {
	Seq  uint64 `json:"seq"`
	From uint64 `json:"from"`
}

// checkCertificate fails unless what was proved is one whole erasure and its completion.
func checkCertificate(proved *chain.Proved) (certificateReport, error) {
	c, err := certificate.Read(proved.Entries)
	if err != nil {
		return certificateReport{}, err
	}
	r := certificateReport{
		erasureCounts: erasureCounts{uint64(c.Erasure), uint64(len(c.Facts)), true}, certificate: c,
		Completion: c.Completion, OrderedAt: c.OrderedAt, CompletedAt: c.CompletedAt,
		OrderedBy: newPrincipalJSON(c.OrderedBy.Proto()), DecidedBy: newPrincipalJSON(c.DecidedBy.Proto()),
		Target: enumName(c.Target.Descriptor(), c.Target.Number()), Policy: c.Policy,
		Facts: c.Facts, Reasons: c.Reasons, Names: c.Names, Blobs: c.Blobs, Surviving: c.Surviving, Withheld: c.Withheld,
		Stores: c.Stores, Retired: c.Retired, Recorded: c.Recorded, Limits: certificate.Limits,
	}
	for _, erased := range c.Cascaded {
		r.Cascaded = append(r.Cascaded, cascadedJSON{erased.GetSeq(), erased.GetCascadeFrom()})
	}
	if c.Repeats != nil {
		r.Repeats = describeRepeat(c.Repeats)
		r.RepeatedAt = c.RepeatedAt
	}
	return r, nil
}

func (r certificateReport) print(w io.Writer) {
	_, _ = fmt.Fprintf(w, "Certificate of erasure %d\n", r.Erasure)
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range r.rows() {
		_, _ = fmt.Fprintf(table, "  %s\t%s\n", row[0], safe(row[1]))
	}
	_ = table.Flush()
	_, _ = fmt.Fprintf(w, "Where the guarantee ends\n  %s\n", strings.Join(r.Limits, "\n  "))
}

func (r certificateReport) rows() (rows fields) {
	rows.add("facts removed", strings.TrimSuffix(fmt.Sprint(r.Erased, ": ", describeRuns(r.Facts)), ": "))
	if len(r.Cascaded) > 0 {
		rows.add("by cascade", fmt.Sprint(len(r.Cascaded), " of those"))
	}
	rows.add("reasons removed, by entry", describeRuns(r.Reasons))
	rows.add("names removed, by number", describeRuns(r.Names))
	rows.add("other blobs removed, by number", describeRuns(r.Blobs))
	rows.add("removed from the stores", strings.Join(r.Stores, ", "))
	rows.add("NOT removed from retired stores", strings.Join(r.Retired, ", "))
	rows.add("chosen by", r.Target)
	rows.add("policy", r.Policy)
	rows.add("ordered", r.OrderedAt.Format(time.RFC3339)+" by "+describeIdentity(r.certificate.OrderedBy))
	rows.add("decided by", describeIdentity(r.certificate.DecidedBy))
	if r.Repeats != "" {
		rows.add("first ordered as", r.Repeats)
		rows.add("repeated", r.RepeatedAt.Format(time.RFC3339)+", by that restore")
	}
	rows.add("completed", fmt.Sprintf("%s, in entry %d", r.CompletedAt.Format(time.RFC3339), r.Completion))
	if len(r.Withheld) == 0 {
		rows.add("withheld", "nothing")
	}
	for _, w := range r.Withheld {
		rows.add("withheld", fmt.Sprintf("%s, under the hold or retention rule of entry %d", describeKept(w.GetFacts()), w.GetBy()))
	}
	rows.add("shared blobs kept, by number", describeRuns(r.Surviving))
	if r.Recorded {
		rows.add("deletion ledger", "recorded")
	} else {
		rows.add("deletion ledger", "not recorded: none was configured")
	}
	return rows
}

// describeRuns gives "3, 5-9", and only the first few of many runs.
func describeRuns[N ~uint64](numbers []N) string {
	text, left := certificate.Runs(numbers, "-", certificateRuns)
	if left > 0 {
		text += fmt.Sprintf(", and %d more, which --json lists", left)
	}
	return text
}

// describeIdentity says who a principal is, and how the daemon knew.
func describeIdentity(p chain.Principal) string {
	if p.Issuer != "" {
		return fmt.Sprintf("%s (%s: %s)", p.Name, deletionledger.SourceOf(p), p.Issuer)
	}
	return fmt.Sprintf("%s (%s)", p.Name, deletionledger.SourceOf(p))
}
