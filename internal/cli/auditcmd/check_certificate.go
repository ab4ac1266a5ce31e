package auditcmd

import (
	"fmt"
	"strings"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/certificate"
	"github.com/lacuna-ledger/lacuna/internal/cli/present"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	"github.com/lacuna-ledger/lacuna/internal/deletionledger"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

// certificateReport is a certificate as `check` shows it.
type certificateReport struct {
	present.ErasureCounts
	Completion   chain.Seq              `json:"completion"`
	OrderedAt    time.Time              `json:"ordered_at"`
	CompletedAt  time.Time              `json:"completed_at"`
	OrderedBy    present.PrincipalJSON  `json:"ordered_by"`
	DecidedBy    present.PrincipalJSON  `json:"decided_by"`
	ApprovedBy   *present.PrincipalJSON `json:"approved_by,omitzero"`
	Request      chain.Seq              `json:"request,omitzero"`
	RestOf       chain.Seq              `json:"rest_of,omitzero"`
	Target       string                 `json:"target"`
	Policy       string                 `json:"policy"`
	Facts        []chain.Seq            `json:"facts"`
	PartlyErased int                    `json:"partly_erased"`
	PartsOf      []chain.Seq            `json:"parts_of"`
	Cascaded     []cascadedJSON         `json:"cascaded"`
	Reasons      []chain.Seq            `json:"reasons"`
	Names        []chain.BlobNumber     `json:"names"`
	StreamNames  []chain.BlobNumber     `json:"stream_names"`
	Blobs        []chain.BlobNumber     `json:"blobs"`
	Surviving    []chain.BlobNumber     `json:"surviving"`
	Withheld     []*entryv1.Withheld    `json:"withheld"`
	Owed         int                    `json:"owed"`
	OwedByCause  []debtJSON             `json:"owed_by_cause"`
	Warning      string                 `json:"warning,omitempty"`
	Stores       []string               `json:"stores"`
	Retired      []string               `json:"retired_stores"`
	Recorded     bool                   `json:"recorded"`
	Repeats      string                 `json:"repeats,omitempty"`
	RepeatedAt   time.Time              `json:"repeated_at,omitzero"`
	Copies       certificate.Copies     `json:"earlier_copies"`
	Rotation     chain.Seq              `json:"rotation,omitzero"`
	RotatedAt    time.Time              `json:"rotated_at,omitzero"`
	Unconfirmed  []string               `json:"unconfirmed"`
	Confirmed    []string               `json:"confirmed"`
	Removed      []string               `json:"removed_unconfirmed"`
	Limits       []string               `json:"limits"`

	certificate *certificate.Certificate
}

type debtJSON struct {
	Cause       string             `json:"cause"`
	Facts       []chain.Seq        `json:"facts"`
	PartsOf     []chain.Seq        `json:"parts_of"`
	Names       []chain.BlobNumber `json:"names"`
	StreamNames []chain.BlobNumber `json:"stream_names"`
	Blobs       []chain.BlobNumber `json:"blobs"`
}

// maxOwedRuns is how many runs of numbers a row has room for. The JSON has them all.
const maxOwedRuns = 20

type cascadedJSON struct {
	Seq  uint64 `json:"seq"`
	From uint64 `json:"from"`
}

// checkCertificate fails unless what was proved is one whole erasure and its completion.
func checkCertificate(proved *chain.Proved) (*certificateReport, error) {
	c, err := certificate.Read(proved.Entries)
	if err != nil {
		return nil, err
	}
	r := &certificateReport{
		ErasureCounts: present.ErasureCounts{Erasure: uint64(c.Erasure), Erased: uint64(len(c.Facts)), Complete: true}, certificate: c,
		Completion: c.Completion, OrderedAt: c.OrderedAt, CompletedAt: c.CompletedAt,
		OrderedBy: present.NewPrincipalJSON(c.OrderedBy.Proto()), DecidedBy: present.NewPrincipalJSON(c.DecidedBy.Proto()),
		Target: terminal.EnumName(c.Target.Descriptor(), c.Target.Number()), Policy: c.Policy,
		Facts: c.Facts, Reasons: c.Reasons, Names: c.Names, Blobs: c.Blobs, Surviving: c.Surviving, Withheld: c.Withheld,
		Stores: c.Stores, Retired: c.Retired, Recorded: c.Recorded, Limits: certificate.Limits,
		PartlyErased: len(c.Partly), PartsOf: c.Partly, StreamNames: c.StreamNames,
		Request: c.Request, RestOf: c.RestOf, Owed: c.OwedCount(), Warning: c.Warning(),
		Copies: c.Copies, Rotation: c.Rotation, RotatedAt: c.RotatedAt,
	}
	r.Unconfirmed, r.Confirmed, r.Removed = c.ConsumerNames()
	if c.ApprovedBy != nil {
		r.ApprovedBy = new(present.NewPrincipalJSON(c.ApprovedBy.Proto()))
	}
	for _, d := range c.Owed {
		cause := terminal.EnumName(d.Cause.Descriptor(), d.Cause.Number())
		r.OwedByCause = append(r.OwedByCause, debtJSON{cause, d.Facts, d.PartsOf, d.Names, d.StreamNames, d.Blobs})
	}
	for _, erased := range c.Cascaded {
		r.Cascaded = append(r.Cascaded, cascadedJSON{erased.GetSeq(), erased.GetCascadeFrom()})
	}
	if c.Repeats != nil {
		r.Repeats = fmt.Sprintf("entry %d of %s, at %s, before a restore",
			c.Repeats.GetSeq(), c.Repeats.GetOrigin(), time.Unix(0, c.Repeats.GetRecordedAt()).UTC().Format(time.RFC3339))
		r.RepeatedAt = c.RepeatedAt
	}
	return r, nil
}

func (r certificateReport) rows() (rows terminal.Fields) {
	rows.Add("facts removed", strings.TrimSuffix(fmt.Sprint(r.Erased, ": ", present.Runs(r.Facts)), ": "))
	if r.PartlyErased > 0 {
		rows.Add("facts that lost a part", fmt.Sprint(r.PartlyErased, ": ", present.Runs(r.PartsOf)))
	}
	if len(r.Cascaded) > 0 {
		rows.Add("by cascade", fmt.Sprint(len(r.Cascaded), " of those"))
	}
	rows.Add("reasons removed, by entry", present.Runs(r.Reasons))
	rows.Add("names removed, by number", present.Runs(r.Names))
	rows.Add("stream names removed, by number", present.Runs(r.StreamNames))
	rows.Add("other blobs removed, by number", present.Runs(r.Blobs))
	rows.Add("removed from the stores", strings.Join(r.Stores, ", "))
	rows.Add("NOT removed from retired stores or members", strings.Join(r.Retired, ", "))
	rows.Add("earlier copies of the keys", r.certificate.CopiesInWords())
	for _, consumer := range r.certificate.Consumers {
		rows.Add("consumer", consumer.InWords())
	}
	rows.Add("chosen by", r.Target)
	if r.RestOf != 0 {
		rows.Add("rest of", fmt.Sprintf("erasure %d, which had left this owed", r.RestOf))
	}
	rows.Add("policy", r.Policy)
	r.addOrder(&rows)
	rows.Add("decided by", describeIdentity(r.certificate.DecidedBy))
	if r.Repeats != "" {
		rows.Add("first ordered as", r.Repeats)
		rows.Add("repeated", r.RepeatedAt.Format(time.RFC3339)+", by that restore")
	}
	rows.Add("completed", fmt.Sprintf("%s, in entry %d", r.CompletedAt.Format(time.RFC3339), r.Completion))
	for _, d := range r.certificate.Owed {
		rows.Add("NOT removed, and owed", d.What("-", maxOwedRuns)+": "+d.Why())
	}
	if r.Warning == "" {
		rows.Add("withheld", "nothing")
	}
	for _, w := range r.Withheld {
		rows.Add("withheld", fmt.Sprintf("%s, under the hold or retention rule of entry %d", present.Kept(w.GetFacts()), w.GetBy()))
	}
	rows.Add("shared blobs kept, by number", present.Runs(r.Surviving))
	if r.Recorded {
		rows.Add("deletion ledger", "recorded")
	} else {
		rows.Add("deletion ledger", "not recorded: none was configured")
	}
	return rows
}

func (r certificateReport) addOrder(rows *terminal.Fields) {
	c := r.certificate
	at := r.OrderedAt.Format(time.RFC3339)
	if c.ApprovedBy == nil {
		rows.Add("ordered", at+" by "+describeIdentity(c.OrderedBy))
		return
	}
	asked := describeIdentity(c.OrderedBy)
	if c.Request != 0 {
		asked += fmt.Sprint(", in entry ", c.Request)
	}
	rows.Add("asked for by", asked)
	rows.Add("approved", at+" by "+describeIdentity(*c.ApprovedBy))
}

// describeIdentity says who a principal is, and how the daemon knew.
func describeIdentity(p chain.Principal) string {
	if p.Issuer != "" {
		return fmt.Sprintf("%s (%s: %s)", p.Name, deletionledger.SourceOf(p), p.Issuer)
	}
	return fmt.Sprintf("%s (%s)", p.Name, deletionledger.SourceOf(p))
}
