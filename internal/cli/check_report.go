package cli

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

type checkReport struct {
	OK         bool       `json:"ok"`
	Seq        chain.Seq  `json:"seq"`
	Kind       chain.Kind `json:"kind"`
	Hash       hexBytes   `json:"hash"`
	RecordedAt time.Time  `json:"recorded_at"`

	ID           string            `json:"id,omitempty"`
	Stream       string            `json:"stream,omitempty"`
	Revision     uint64            `json:"revision,omitzero"`
	Type         string            `json:"type,omitempty"`
	Labels       map[string]string `json:"labels,omitempty"`
	EngineCommit string            `json:"engine_commit,omitempty"`
	Parts        []checkedPart     `json:"parts,omitempty"`
	Signer       hexBytes          `json:"signer,omitempty"`
	// Erasure is set if the file also proves the erasure that lists the entry.
	Erasure     chain.Seq          `json:"erasure,omitzero"`
	Record      *entryv1.Record    `json:"record,omitzero"`
	Certificate *certificateReport `json:"certificate,omitzero"`

	Origin       string              `json:"origin"`
	Size         chain.Seq           `json:"size"`
	Key          string              `json:"key"`
	Cosignatures []chain.Cosignature `json:"cosignatures"`
	explanation

	entry  *chain.Entry
	others []*chain.Entry
}

// An explanation says in plain words what a file proves, and what it does not.
type explanation struct {
	Proved    []string `json:"proved"`
	NotProved []string `json:"not_proved"`
}

type checkedPart struct {
	Name       string   `json:"name"`
	Claim      hexBytes `json:"claim"`
	DigestOnly bool     `json:"digest_only"`
	Disclosed  bool     `json:"disclosed"`
	// Matches is the original that was found to be this part, and File where it was unpacked.
	Matches string `json:"matches,omitempty"`
	File    string `json:"file,omitempty"`

	ref      chain.BlobRef
	opened   *chain.Opened
	byDigest bool // Matches is a digest, not a file
}

func newCheckReport(proof *chain.Proof, proved *chain.Proved) *checkReport {
	e, hash := proved.Entries[0], chain.HashEntry(proof.Entries[0].Entry)
	f := &e.Fact
	r := &checkReport{
		OK: true, Seq: e.Seq, Kind: e.Kind(), Hash: hash[:], RecordedAt: e.Time(),
		ID: f.ID, Stream: f.Stream, Revision: f.Revision, Type: f.Type, EngineCommit: f.EngineCommit, Labels: map[string]string{},
		Origin: proved.Origin, Size: proved.Size, Key: proved.Key, Cosignatures: proved.Cosignatures,
		entry: e, others: proved.Entries[1:],
	}
	if !proof.Certificate {
		r.Record = e.Record
	}
	for _, label := range f.Labels {
		r.Labels[label.Key] = label.Value
	}
	for _, p := range proof.Disclosure.Parts(f) {
		r.Parts = append(r.Parts, checkedPart{
			Name: p.Name, Claim: p.Ref.Claim[:], DigestOnly: p.Ref.DigestOnly,
			Disclosed: p.Opened != nil && len(p.Opened.Digest) == 0, ref: p.Ref, opened: p.Opened,
		})
	}
	return r
}

func (r *checkReport) part(name string) *checkedPart {
	if i := slices.IndexFunc(r.Parts, func(p checkedPart) bool { return p.Name == name }); i >= 0 {
		return &r.Parts[i]
	}
	return nil
}

// explain says in plain words what is proved and what is not.
func (r *checkReport) explain() {
	if r.Certificate != nil {
		r.proves("The holder of the key signed a chain of %d entries that has the whole erasure and its completion.", r.Size)
		r.leavesOpen("That the secrets were destroyed as the entries say. `lacuna verify --deep` checks that for one store.")
	} else {
		r.proves("The holder of the key signed a chain of %d entries that has this one as entry %d.", r.Size, r.Seq)
	}
	r.explainWitnesses("entry", r.Cosignatures)
	r.explainOthers()
	for _, p := range r.Parts {
		r.explainPart(p)
	}
	if len(r.Signer) > 0 {
		r.proves("The holder of the key ed25519:%x signed this fact together with its content.", []byte(r.Signer))
		r.leavesOpen("Who holds that key. Compare it with the one that you know to be the actor's.")
	} else if r.part("signature") != nil {
		r.leavesOpen("That the actor's signature is valid. That takes a disclosure of it and of all that it covers.")
	}
	if r.entry.IsFact() {
		r.leavesOpen("That what the submitter recorded is true, or that no later fact corrects it.")
	}
	r.leavesOpen("That the rest of the chain obeys the rules, or is the one that others were shown. `lacuna verify --trust` checks that.")
}

func (r *explanation) proves(format string, args ...any) {
	r.Proved = append(r.Proved, fmt.Sprintf(format, args...))
}

func (r *explanation) leavesOpen(format string, args ...any) {
	r.NotProved = append(r.NotProved, fmt.Sprintf(format, args...))
}

func (r *explanation) explainWitnesses(what string, cosignatures []chain.Cosignature) {
	witnessed := false
	for _, c := range cosignatures {
		if at := c.Time.Format(time.RFC3339); c.Verified {
			witnessed = true
			r.proves("The witness %s attests that the %s existed at %s.", c.Witness, what, at)
		} else {
			r.leavesOpen("That the witness %s cosigned at %s, as the file says. Give its key with --witness.", c.Witness, at)
		}
	}
	if !witnessed {
		r.leavesOpen("When it was recorded. The time is the operator's clock.")
	}
}

func (r *checkReport) explainOthers() {
	for _, other := range r.others {
		at := other.Time().Format(time.RFC3339)
		if slices.ContainsFunc(other.Record.GetErasure().GetEntries(), func(e *entryv1.Erased) bool { return chain.Seq(e.GetSeq()) == r.Seq }) {
			r.Erasure = other.ErasureSeq()
			r.proves("Erasure %d of %s ordered its content erased. `lacuna certificate %[1]d` proves the completion.", r.Erasure, at)
		}
		if r.entry.IsFact() && chain.Seq(other.Record.GetExport().GetDisclosed()) == r.Seq {
			r.proves("Entry %d records a disclosure of this fact to %s at %s.", other.Seq, other.Principal.Name, at)
		}
	}
	if r.entry.IsFact() && r.Erasure == 0 {
		r.leavesOpen("Whether the ledger still has its content. A proof outlives an erasure.")
	}
}

func (r *checkReport) explainPart(p checkedPart) {
	switch {
	case !slices.Contains(originalNames[:], p.Name):
		if p.Disclosed && p.Name != "signature" {
			r.proves("The %s is %s.", p.Name, p.opened.Content)
		}
	case p.Matches != "" && p.byDigest:
		r.proves("The %s has the digest %s.", p.Name, p.Matches)
	case p.Matches != "" && p.DigestOnly:
		r.proves("The file %s matches the digest that was given in place of the %s.", p.Matches, p.Name)
	case p.Matches != "":
		r.proves("The file %s is the %s, byte for byte.", p.Matches, p.Name)
	case p.DigestOnly:
		if p.Disclosed {
			r.proves("The %s has the digest %s.", p.Name, p.opened.Content)
		}
		r.leavesOpen("What the %s was. It is bound but not reproducible: the ledger was given only its digest. --%[1]s tests a file against it.", p.Name)
	case p.Disclosed:
		r.proves("The %d bytes that the file discloses are the %s.", len(p.opened.Content), p.Name)
	case p.opened != nil:
		r.leavesOpen("What the %s was. It is too large for the file; --%[1]s tests a copy from `lacuna cat`.", p.Name)
	default:
		r.leavesOpen("What the %s was. It is bound by its claim; --receipt with --%[1]s tests a file against that.", p.Name)
	}
}

func (a *app) printCheckReport(r *checkReport) error {
	if r.Certificate != nil {
		a.printf("OK: the certificate is from the ledger %s.\n\n", safe(r.Origin))
		r.Certificate.print(a.stdout)
	} else if err := a.printProvedEntry(r); err != nil {
		return err
	}
	a.printExplanation(r.explanation)
	return nil
}

func (a *app) printExplanation(r explanation) {
	a.printf("\nProved:\n")
	for _, line := range r.Proved {
		a.printf("  - %s\n", safe(line))
	}
	a.printf("Not proved:\n")
	for _, line := range r.NotProved {
		a.printf("  - %s\n", safe(line))
	}
}

func (a *app) printProvedEntry(r *checkReport) error {
	a.printf("OK: entry %d is in the ledger %s.\n\n", r.Seq, safe(r.Origin))
	var rows fields
	f := &r.entry.Fact
	rows.add("kind", string(r.Kind))
	rows.add("recorded", r.RecordedAt.Format(time.RFC3339Nano))
	rows.add("principal", describeIdentity(r.entry.Principal))
	rows.add("hash", hex.EncodeToString(r.Hash))
	if r.Record != nil {
		record, err := marshalJSON(r.Record)
		if err != nil {
			return err
		}
		rows.add("record", string(record))
	} else {
		rows.addProvedFact(f, r)
	}
	a.printTable(rows)
	return nil
}

func (f *fields) addProvedFact(fact *chain.Fact, r *checkReport) {
	f.add("id", fact.ID)
	f.add("stream", fmt.Sprintf("%s, revision %d", fact.Stream, fact.Revision))
	f.add("type", fact.Type)
	f.add("media type", fact.MediaType)
	f.add("labels", describeLabels(r.Labels))
	if fact.ValidFrom != nil {
		f.add("valid from", fact.ValidFrom.Format(time.RFC3339Nano))
	}
	if fact.ValidTo != nil {
		f.add("valid to", fact.ValidTo.Format(time.RFC3339Nano))
	}
	f.add("derived from", strings.Trim(fmt.Sprint(fact.DerivedFrom), "[]"))
	if fact.Supersedes != 0 {
		f.add("supersedes", fmt.Sprint(fact.Supersedes))
	}
	f.add("engine commit", fact.EngineCommit)
	for _, p := range r.Parts {
		if p.File != "" {
			f.add(p.Name, "unpacked to "+p.File)
		} else {
			f.add(p.Name, "claim:"+hex.EncodeToString(p.Claim))
		}
	}
}
