package auditcmd

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/cli/present"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
)

// One early fault can upset every later entry, so only so many findings are kept.
const maxFindings = 1000

// What a run had to go on, beyond the chain itself.
const (
	trustNone     = "self-consistent only"
	trustFirstUse = "first use"
	trustExtended = "extends the trust file"
	trustSince    = "extends the checkpoint"
	trustFailed   = "not established"
)

type verifyReport struct {
	OK    bool   `json:"ok"`
	Trust string `json:"trust"`
	Deep  bool   `json:"deep"`
	// From is the first entry that was read. Rules were replayed only if it is 0.
	From     chain.Seq         `json:"from"`
	Size     chain.Seq         `json:"size"`
	Unsigned chain.Seq         `json:"unsigned"`
	Facts    uint64            `json:"facts"`
	Erased   uint64            `json:"erased"`
	Partly   uint64            `json:"partly_erased"`
	Blobs    uint64            `json:"blobs"`
	Origin   string            `json:"origin"`
	Key      string            `json:"key"`
	Root     terminal.HexBytes `json:"root"`
	// KeyKnown is false if the key was taken from the chain, and compared with none from elsewhere.
	KeyKnown bool `json:"key_known"`
	// NoKeysHalf is set for a snapshot store that has only its data half.
	NoKeysHalf bool `json:"no_keys_half,omitzero"`

	Cosignatures []chain.Cosignature `json:"cosignatures"`
	Incomplete   []chain.Seq         `json:"incomplete_erasures"`
	Restores     []chain.Restore     `json:"restores"`
	FindingCount uint64              `json:"finding_count"`
	Findings     []chain.Finding     `json:"findings"`

	options           verifyOptions
	verifier          chain.Verifier
	byDaemon, ofStore bool
}

func newVerifyReport(o verifyOptions, v chain.Verifier) *verifyReport {
	r := &verifyReport{Deep: o.deep, Trust: trustNone, KeyKnown: v.Key != "" || v.Trust != nil, options: o, verifier: v}
	switch {
	case v.Trust != nil:
		r.Trust = trustExtended
	case o.trust != "":
		r.Trust = trustFirstUse
	case v.Since != nil:
		r.Trust = trustSince
	}
	return r
}

func (r *verifyReport) add(f chain.Finding) {
	r.Trust = trustFailed
	r.FindingCount++
	if len(r.Findings) < maxFindings {
		r.Findings = append(r.Findings, f)
	}
}

func (r *verifyReport) summarize(s chain.Summary) {
	r.From = s.From
	r.Size = s.Size
	r.Facts = s.Facts
	r.Erased = s.Erased
	r.Partly = s.PartlyErased
	r.Key = s.Key
	r.Incomplete = s.Incomplete
	r.Restores = s.Restores
	if c := s.Checkpoint; c.Size > 0 {
		r.Origin = c.Origin
		r.Root = c.Root[:]
		r.Unsigned = s.Size - c.Size
	}
	slices.SortStableFunc(r.Findings, func(a, b chain.Finding) int { return cmp.Compare(a.Seq, b.Seq) })
}

func (r *verifyReport) describeErased() string {
	if r.Partly == 0 {
		return fmt.Sprint(r.Erased, " erased")
	}
	return fmt.Sprintf("%d erased, %d partly erased", r.Erased, r.Partly)
}

func printVerifyReport(out *terminal.Terminal, r *verifyReport) {
	if !r.OK {
		printFindings(out, r)
		return
	}
	var rows terminal.Fields
	if r.From == 0 {
		out.Printf("OK: %s, %s, %s. Every encoding, link and rule holds, and so does the signature%s.\n",
			present.Entries(r.Size), present.Counted(r.Facts, "fact"), r.describeErased(), r.describeReach())
	} else {
		out.Printf("OK: %s since the last run. Encoding, links, time order and the signature hold%s.\n",
			present.Entries(r.Size-r.From), r.describeReach())
		rows.Add("not replayed", fmt.Sprintf("the first %d entries, and the rules on revisions, links between facts, holds and erasures; "+
			"a run without --quick does both", r.From))
	}
	if r.verifier.Since != nil {
		rows.Add("trust", fmt.Sprintf("extends the %s of the checkpoint %s", present.Entries(r.verifier.Since.Size), r.options.since))
	}
	if r.Trust != trustSince {
		rows.Add("trust", r.describeTrust())
	}
	rows.Add("content", r.describeContent())
	if r.NoKeysHalf {
		rows.Add("keys half", "not here, and nothing restores without it; --keys names the store that has it")
	}
	if r.KeyKnown {
		rows.Add("key", r.Key)
	} else {
		rows.Add("key", r.Key+" (taken from the chain itself; --key compares it with one that you know)")
	}
	for _, c := range r.Cosignatures {
		text := fmt.Sprintf("%s attests that the checkpoint existed at %s", c.Witness, c.Time.Format(time.RFC3339))
		if !c.Verified {
			text += " (NOT CHECKED: give its key with --witness)"
		}
		rows.Add("witness", text)
	}
	for _, restore := range r.Restores {
		lost := "; how many entries it lost is not known"
		if restore.Lost > 0 {
			lost = ", which lost at least " + present.Entries(restore.Lost)
		}
		rows.Add("restored", fmt.Sprintf("at entry %d%s; older proofs check with the key %s", restore.Seq, lost, restore.OldKey))
	}
	for _, seq := range r.Incomplete {
		rows.Add("INCOMPLETE", fmt.Sprintf("erasure %d was ordered, and no entry says yet that it is complete", seq))
	}
	if r.Unsigned > 0 {
		rows.Add("unsigned", fmt.Sprintf("%s at the end, as a crash leaves them; anyone who can write to the folder could have added them, "+
			"and the daemon's next start signs them", present.Entries(r.Unsigned)))
	}
	out.PrintTable(rows)
}

func printFindings(out *terminal.Terminal, r *verifyReport) {
	for _, f := range r.Findings {
		out.Printf("%s\n", terminal.Safe(f.String()))
	}
	if more := r.FindingCount - uint64(len(r.Findings)); more > 0 {
		out.Printf("… and %d more\n", more)
	}
	if r.options.trust != "" {
		out.Printf("%s was left as it was.\n", terminal.Safe(r.options.trust))
	}
	for _, f := range r.Findings {
		if f.Damage == chain.DamageRestored {
			out.Printf("Anyone can claim a restore. Once the operator has confirmed it and the new key, add --accept-restore %d.\n", f.Seq)
		}
	}
}

// describeReach keeps the first line from saying that more was checked than was.
func (r *verifyReport) describeReach() string {
	if r.NoKeysHalf {
		return ", but NO keys half was checked"
	}
	if r.Unsigned == 0 {
		return ""
	}
	return ", but NO signature covers the last " + present.Entries(r.Unsigned)
}

func (r *verifyReport) describeTrust() string {
	switch {
	case r.Trust == trustNone:
		return trustNone + ": the key's holder could have rewritten or shortened the chain; --trust FILE catches that from now on"
	case r.Trust == trustFirstUse:
		return trustFirstUse + ": " + r.options.trust + " now holds the key and checkpoint, and later runs must extend them"
	case r.Key != r.verifier.Trust.Key:
		return "carried across the restore that you accepted; " + r.options.trust + " now holds the new key"
	}
	return fmt.Sprintf("consistent with the %d entries in %s, which is now up to date", r.verifier.Trust.Size(), r.options.trust)
}

func (r *verifyReport) describeContent() string {
	if !r.Deep {
		return "not opened; --deep checks every blob"
	}
	text := present.Counted(r.Blobs, "blob") + " opened and matched; no secret outlives a complete erasure"
	if r.ofStore {
		return text + "; blobs that were erased after the snapshot are gone too"
	}
	text += "; the index agrees"
	if r.byDaemon {
		return "the daemon says: " + text
	}
	return text
}
