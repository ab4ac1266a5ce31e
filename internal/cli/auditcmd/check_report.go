package auditcmd

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/cli/present"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	entryv1 "github.com/lacuna-ledger/lacuna/proto/lacuna/entry/v1"
)

type checkReport struct {
	OK         bool              `json:"ok"`
	Seq        chain.Seq         `json:"seq"`
	Kind       chain.Kind        `json:"kind"`
	Hash       terminal.HexBytes `json:"hash"`
	RecordedAt time.Time         `json:"recorded_at"`

	ID           string            `json:"id,omitempty"`
	Stream       string            `json:"stream,omitempty"`
	Revision     uint64            `json:"revision,omitzero"`
	Type         string            `json:"type,omitempty"`
	Labels       map[string]string `json:"labels,omitempty"`
	EngineCommit string            `json:"engine_commit,omitempty"`
	Parts        []checkedPart     `json:"parts,omitempty"`
	Signer       terminal.HexBytes `json:"signer,omitempty"`
	// Remainder is the payload with null for each value that is not disclosed, if the whole is not.
	Remainder string `json:"remainder,omitempty"`
	// Each of these is set if the file also proves an erasure that took the whole entry, parts of it, or its stream's name.
	Erasure        chain.Seq          `json:"erasure,omitzero"`
	PartlyErasedBy []chain.Seq        `json:"partly_erased_by,omitempty"`
	StreamErasure  chain.Seq          `json:"stream_erasure,omitzero"`
	Record         *entryv1.Record    `json:"record,omitzero"`
	Certificate    *certificateReport `json:"certificate,omitzero"`

	Origin       string              `json:"origin"`
	Size         chain.Seq           `json:"size"`
	Key          string              `json:"key"`
	Cosignatures []chain.Cosignature `json:"cosignatures"`
	explanation

	entry        *chain.Entry
	others       []*chain.Entry
	gaps         []chain.Gap // in Remainder
	streamUnread bool
}

// An explanation says in plain words what a file proves, and what it does not.
type explanation struct {
	Proved    []string `json:"proved"`
	NotProved []string `json:"not_proved"`
}

type checkedPart struct {
	Name       string            `json:"name"`
	Claim      terminal.HexBytes `json:"claim"`
	DigestOnly bool              `json:"digest_only"`
	Disclosed  bool              `json:"disclosed"`
	// Matches is the original that was found to be this part, and File where it was unpacked.
	Matches string `json:"matches,omitempty"`
	File    string `json:"file,omitempty"`
	// Erasure is set if the file proves an erasure that took this and left the fact's remainder.
	Erasure chain.Seq `json:"erasure,omitzero"`

	ref      chain.BlobRef
	opened   *chain.Opened
	byDigest bool // Matches is a digest, not a file
}

func newCheckReport(proof *chain.Proof, proved *chain.Proved) *checkReport {
	e := proved.Entries[0]
	hash := chain.HashEntry(proof.Entries[0].Entry)
	f := &e.Fact
	r := &checkReport{
		OK: true, Seq: e.Seq, Kind: e.Kind(), Hash: hash[:], RecordedAt: e.Time(),
		ID: f.ID, Stream: proved.Stream, Revision: f.Revision, Type: f.Type, EngineCommit: f.EngineCommit, Labels: map[string]string{},
		Origin: proved.Origin, Size: proved.Size, Key: proved.Key, Cosignatures: proved.Cosignatures,
		entry: e, others: proved.Entries[1:], streamUnread: proof.StreamNameUnread,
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
	r.explainStream()
	for _, p := range r.Parts {
		r.explainPart(p)
	}
	r.explainPieces()
	r.explainSignature()
	if r.entry.IsFact() {
		r.leavesOpen("That what the submitter recorded is true, or that no later fact corrects it.")
	}
	r.leavesOpen("That the rest of the chain obeys the rules, or is the one that others were shown. `lacuna verify --trust` checks that.")
}

func (r *checkReport) explainStream() {
	switch {
	case r.entry.Fact.StreamName.IsZero():
	case r.Stream != "":
		r.proves("The name of its stream is %s.", r.Stream)
	case r.StreamErasure != 0:
		r.leavesOpen("What its stream was called. Erasure %d ordered that name erased.", r.StreamErasure)
	case r.streamUnread:
		r.leavesOpen("What its stream is called. The daemon says that it could not read the name; `lacuna verify --deep` says why.")
	default:
		r.leavesOpen("What its stream is called. The name is bound by its claim, and is not in the file.")
	}
}

func (r *checkReport) explainSignature() {
	signature := r.part("signature")
	switch {
	case signature == nil:
	case len(r.Signer) > 0:
		r.proves("The holder of the key ed25519:%x signed this fact together with its content.", []byte(r.Signer))
		r.leavesOpen("Who holds that key. Compare it with the one that you know to be the actor's.")
	case signature.Disclosed && r.Stream == "":
		r.leavesOpen("That the actor's signature is valid. It cannot be checked without the name of the stream, which it covers.")
	default:
		r.leavesOpen("That the actor's signature is valid. That takes a disclosure of it and of all that it covers.")
	}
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
		at := c.Time.Format(time.RFC3339)
		if c.Verified {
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
		for _, erased := range other.Record.GetErasure().GetEntries() {
			if chain.Seq(erased.GetSeq()) == r.Seq {
				r.explainErasure(other.ErasureSeq(), at, erased)
			}
		}
		for _, ref := range other.ShredsByRef() {
			if chain.BlobNumber(ref.GetNumber()) == r.entry.Fact.StreamName.Number {
				r.StreamErasure = other.ErasureSeq()
			}
		}
		if r.entry.IsFact() && chain.Seq(other.Record.GetExport().GetDisclosed()) == r.Seq {
			r.proves("Entry %d records a disclosure of this fact to %s at %s.", other.Seq, other.Principal.Name, at)
		}
	}
	if r.entry.IsFact() && r.Erasure == 0 {
		r.leavesOpen("Whether the ledger still has its content. A proof outlives an erasure.")
	}
}

func (r *checkReport) explainErasure(erasure chain.Seq, at string, erased *entryv1.Erased) {
	if !erased.GetPartly() {
		r.Erasure = erasure
		r.proves("Erasure %d of %s ordered its content erased. `lacuna certificate %[1]d` proves the completion.", erasure, at)
		return
	}
	r.PartlyErasedBy = append(r.PartlyErasedBy, erasure)
	r.proves("Erasure %d of %s ordered part of its content erased. `lacuna certificate %[1]d` proves the completion.", erasure, at)
	for i, p := range r.Parts {
		isThis := func(id *entryv1.BlobId) bool { return chain.IDFromProto(id) == p.ref.BlobID }
		if slices.ContainsFunc(erased.GetBlobs(), isThis) {
			r.Parts[i].Erasure = erasure
		}
	}
}

func (r *checkReport) explainPart(p checkedPart) {
	switch {
	case !slices.Contains(originalNames[:], p.Name):
		if p.Disclosed && p.ref.Sharing == chain.SharedName {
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
		r.leavesOpen("What the %s was. It is bound but not reproducible: the ledger was given only its digest. "+
			"--%[1]s tests a file against it.", p.Name)
	case p.Disclosed:
		r.proves("The %d bytes that the file discloses are the %s.", len(p.opened.Content), p.Name)
	case p.opened != nil:
		r.leavesOpen("What the %s was. It is too large for the file; --%[1]s tests a copy from `lacuna cat`.", p.Name)
	default:
		r.leavesOpen("What the %s was. It is bound by its claim; --receipt with --%[1]s tests a file against that.", p.Name)
	}
}

func printExplanation(out *terminal.Terminal, r explanation) {
	out.Printf("\nProved:\n")
	for _, line := range r.Proved {
		out.Printf("  - %s\n", terminal.Safe(line))
	}
	out.Printf("Not proved:\n")
	for _, line := range r.NotProved {
		out.Printf("  - %s\n", terminal.Safe(line))
	}
}

func printProvedEntry(out *terminal.Terminal, r *checkReport) error {
	out.Printf("OK: entry %d is in the ledger %s.\n\n", r.Seq, terminal.Safe(r.Origin))
	var rows terminal.Fields
	rows.Add("kind", string(r.Kind))
	rows.Add("recorded", r.RecordedAt.Format(time.RFC3339Nano))
	rows.Add("principal", describeIdentity(r.entry.Principal))
	rows.Add("hash", hex.EncodeToString(r.Hash))
	if r.Record != nil {
		record, err := terminal.MarshalJSON(r.Record)
		if err != nil {
			return err
		}
		rows.Add("record", string(record))
	} else {
		addProvedFact(&rows, r)
	}
	out.PrintTable(rows)
	return nil
}

func addProvedFact(f *terminal.Fields, r *checkReport) {
	fact := &r.entry.Fact
	f.Add("id", fact.ID)
	stream := cmp.Or(r.Stream, fmt.Sprintf("(name %d, which is not in the file)", fact.StreamName.Number))
	f.Add("stream", fmt.Sprintf("%s, revision %d", stream, fact.Revision))
	f.Add("type", fact.Type)
	f.Add("media type", fact.MediaType)
	f.Add("labels", present.Labels(r.Labels))
	if fact.ValidFrom != nil {
		f.Add("valid from", fact.ValidFrom.Format(time.RFC3339Nano))
	}
	if fact.ValidTo != nil {
		f.Add("valid to", fact.ValidTo.Format(time.RFC3339Nano))
	}
	f.Add("derived from", strings.Trim(fmt.Sprint(fact.DerivedFrom), "[]"))
	if fact.Supersedes != 0 {
		f.Add("supersedes", fmt.Sprint(fact.Supersedes))
	}
	f.Add("engine commit", fact.EngineCommit)
	for _, p := range r.Parts {
		if p.File != "" {
			f.Add(p.Name, "unpacked to "+p.File)
		} else {
			f.Add(p.Name, "claim:"+hex.EncodeToString(p.Claim))
		}
	}
	f.Add("what is left", shortened(r.Remainder))
}

// shortened cuts a text down to what suits a row.
func shortened(text string) string {
	const most = 2000
	if len(text) <= most {
		return strings.TrimSpace(text)
	}
	return strings.ToValidUTF8(text[:most], "") + "… (--unpack writes all of it)"
}

type checkpointReport struct {
	OK           bool                `json:"ok"`
	Kind         string              `json:"kind"`
	Origin       string              `json:"origin"`
	Size         chain.Seq           `json:"size"`
	Root         terminal.HexBytes   `json:"root"`
	Key          string              `json:"key"`
	Cosignatures []chain.Cosignature `json:"cosignatures"`
	explanation
}
