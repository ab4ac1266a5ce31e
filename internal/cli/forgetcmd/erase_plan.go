package forgetcmd

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/cli/present"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// planRows is how many items of a plan's list are printed for people.
const planRows = 10

func describeRemoved(p *lacunav1.Plan) string {
	var parts []string
	add := func(n uint64, noun, more string) {
		if n > 0 {
			parts = append(parts, present.Counted(n, noun)+more)
		}
	}
	var details []string
	if p.GetPartly() > 0 {
		details = append(details, fmt.Sprintf("%d only partly", p.GetPartly()))
	}
	if p.GetCascaded() > 0 {
		details = append(details, fmt.Sprintf("%d by cascade", p.GetCascaded()))
	}
	more := ""
	if len(details) > 0 {
		more = " (" + strings.Join(details, ", ") + ")"
	}
	add(p.GetFacts(), "fact", more)
	add(p.GetReasons(), "reason", "")
	add(p.GetNames(), "name", "")
	add(p.GetStreamNames(), "stream name", "")
	add(p.GetBlobs(), "other blob", "")
	add(p.GetRequests(), "request", " for approval")
	return cmp.Or(strings.Join(parts, ", "), "nothing")
}

// section gives a heading and the first few of total items, or nothing if there are none.
func section[T any](heading string, total uint64, items []T, describe func(T) string) string {
	if total == 0 {
		return ""
	}
	lines := []string{heading}
	items = items[:min(len(items), planRows)]
	for _, item := range items {
		lines = append(lines, terminal.Safe(describe(item)))
	}
	if more := total - uint64(len(items)); more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(lines, "\n  ") + "\n"
}

// DescribePlan returns a plan as people read it, in lines that are safe for a terminal.
func DescribePlan(p *lacunav1.Plan) string {
	heading := "This erases " + describeRemoved(p)
	text := cmp.Or(section(heading+":", p.GetFacts()+p.GetReasons(), p.GetEntries(), describePlanned), heading+".\n")
	text += section("By type:", uint64(len(p.GetTypes())), p.GetTypes(), describeType)
	text += section("By person:", uint64(len(p.GetPeople())), p.GetPeople(), describePerson)
	if p.GetAlreadyErased() > 0 {
		text += fmt.Sprintf("Erased already: %d, the first by erasure %d.\n", p.GetAlreadyErased(), p.GetFirstErasure())
	}
	if p.GetMore() {
		text += "More facts are due than one erasure takes, so these are the oldest.\n"
	}
	return text + describeChoices(p) + describeRemains(p)
}

func trimEnd(lines string) string { return strings.TrimSuffix(lines, "\n") }

func describeType(t *lacunav1.Total) string { return t.GetName() + ": " + describeTotal(t) }

// describePerson quotes the name, since two may differ only in their white space.
func describePerson(t *lacunav1.Total) string {
	who := `"` + t.GetName() + `"`
	if t.GetNumber() == 0 {
		who = "nobody"
	} else if t.GetName() == "" {
		who = fmt.Sprint("name ", t.GetNumber())
	}
	if t.GetSubject() {
		who += " (the subject)"
	}
	return who + ": " + describeTotal(t)
}

func describeTotal(t *lacunav1.Total) string {
	text := present.Counted(t.GetFacts(), "fact")
	if t.GetPartly() > 0 {
		text += fmt.Sprintf(", %d only partly", t.GetPartly())
	}
	return text
}

// describeChoices tells why a plan takes more or less than its officer may expect.
func describeChoices(p *lacunav1.Plan) string {
	return section("Whole, and not only personal fields:", p.GetWhole(), p.GetWholeEntries(), describeWhole) + describeQuestions(p) +
		section("The names of streams that match:", p.GetMatchingStreams(), p.GetStreams(), describeStream)
}

func describeWhole(e *lacunav1.PlannedEntry) string {
	why := map[lacunav1.WholeBecause]string{
		lacunav1.WholeBecause_WHOLE_BECAUSE_ASKED:        "the request is for the whole fact",
		lacunav1.WholeBecause_WHOLE_BECAUSE_NO_PART:      "none of its personal fields is the subject's",
		lacunav1.WholeBecause_WHOLE_BECAUSE_NAME_RECURS:  "the subject's name also stands outside her fields",
		lacunav1.WholeBecause_WHOLE_BECAUSE_VALUE_RECURS: "a value that could identify the subject also stands outside her fields",
		lacunav1.WholeBecause_WHOLE_BECAUSE_DAMAGED:      "a piece of it is damaged, so what would stay cannot be checked",
	}[e.GetWholeBecause()]
	return fmt.Sprintf("fact %d: %s", e.GetSeq(), why)
}

func describeStream(s *lacunav1.MatchingStream) string {
	name := cmp.Or(s.GetName(), fmt.Sprint("stream name ", s.GetNumber()))
	switch s.GetFate() {
	case lacunav1.StreamFate_STREAM_FATE_TAKEN:
		return name + " goes"
	case lacunav1.StreamFate_STREAM_FATE_LEFT:
		return name + " stays (--stream-names takes it)"
	case lacunav1.StreamFate_STREAM_FATE_HOLDS_VALUE:
		return name + " holds a value of her personal fields, and stays (--containing VALUE with --stream-names takes it)"
	case lacunav1.StreamFate_STREAM_FATE_PERMANENT:
		return name + " is permanent, since an entry of format 1 has it"
	case lacunav1.StreamFate_STREAM_FATE_DAMAGED:
		return name + " is damaged, and may match"
	}
	if s.GetKeptBy() != 0 {
		return fmt.Sprintf("%s is owed: the hold or rule of entry %d keeps it", name, s.GetKeptBy())
	}
	return fmt.Sprintf("%s is owed: fact %d stays in it (--stream-names takes it even so)", name, s.GetNeededBy())
}

func describeExport(e *lacunav1.PastExport) string {
	what := "an export by " + e.GetKind()
	if e.GetDisclosed() != 0 {
		what = fmt.Sprint("a disclosure of fact ", e.GetDisclosed())
	}
	return fmt.Sprintf("entry %d: %s, to %s at %s", e.GetSeq(), what, e.GetExportedBy().GetName(), present.Time(e.GetExportedAt()))
}

func describePlanned(e *lacunav1.PlannedEntry) string {
	if e.GetKind() != string(chain.KindFact) {
		return fmt.Sprintf("the reason of %s %d", e.GetKind(), e.GetSeq())
	}
	text := fmt.Sprintf("fact %d  %s  %s", e.GetSeq(), e.GetStream(), e.GetType())
	if e.GetPartly() {
		text += "  her personal fields"
	}
	if e.GetCascadeFrom() != 0 {
		text += fmt.Sprint("  derived from ", e.GetCascadeFrom())
	}
	return text
}

// describeRemains tells of everything that an erasure leaves, and that its officer may think gone.
func describeRemains(p *lacunav1.Plan) string {
	fact := func(seq uint64) string { return fmt.Sprint("fact ", seq) }
	entry := func(seq uint64) string { return fmt.Sprint("entry ", seq) }
	text := ""
	if p.GetCitations() > 0 {
		text = fmt.Sprintf("Kept, with a marker in place of the name or blob: %s.\n", present.Counted(p.GetCitations(), "fact"))
	}
	text += section("Withheld: "+present.Counted(p.GetWithheld(), "fact"), uint64(len(p.GetBlockers())), p.GetBlockers(), describeBlocker) +
		section("Left behind, though derived from the target (--cascade takes them):", p.GetLeftBehind(), p.GetLeftBehindSeqs(), fact) +
		section("Shared, and surviving:", p.GetSurviving(), p.GetSurvivors(), describeSurvivor) +
		section("Still holding the name or text afterwards:", p.GetPermanent(), p.GetPermanentFields(), describePermanent) +
		section("Mentioning the subject, though not filed under her (--containing takes them):", p.GetMentions(), p.GetMentionSeqs(), fact) +
		describeValues(p) +
		section("Not searched for a mention, since they cannot be read:", p.GetUnsearched(), p.GetUnsearchedSeqs(), entry) +
		section("Holding the text only inside a longer word (--substring takes them):", p.GetInsideWords(), p.GetInsideWordSeqs(), fact) +
		section("Handed out before, in copies that no erasure reaches:", p.GetExports(), p.GetPastExports(), describeExport) +
		section("Damaged, and so not searched:", p.GetDamaged(), p.GetDamagedSeqs(), entry)
	if p.GetMentioningUploads() > 0 {
		text += fmt.Sprintf("Holding the subject's name, and waiting for a fact (--containing takes them): %s.\n",
			present.Counted(p.GetMentioningUploads(), "upload"))
	}
	if p.GetUnreadNames() > 0 {
		text += fmt.Sprintf("Damaged, and so not compared: %s, of which any may be the subject's.\n", present.Counted(p.GetUnreadNames(), "name"))
	}
	if p.GetOwed() > 0 {
		text += fmt.Sprintf("Owed afterwards, counting facts, parts and names: %d.\n", p.GetOwed())
	}
	return text
}

// describeValues tells of the facts that stay with a value of the subject's personal fields.
func describeValues(p *lacunav1.Plan) string {
	text := section("Staying, though they hold a value of her personal fields (--whole takes her own, and --fact any):",
		p.GetHoldingValues(), p.GetHoldingValueSeqs(), func(seq uint64) string { return fmt.Sprint("fact ", seq) })
	text += section("Those values (--containing takes the facts that hold one):", uint64(len(p.GetValues())), p.GetValues(),
		func(t *lacunav1.Total) string { return `"` + t.GetName() + `": ` + describeTotal(t) })
	if p.GetUnsoughtParts() > 0 {
		text += fmt.Sprintf("Unreadable, or too many to look for elsewhere: the values of %s.\n", present.Counted(p.GetUnsoughtParts(), "part"))
	}
	return text
}

// unreadError is nil unless damage keeps a plan from covering its whole target.
func unreadError(p *lacunav1.Plan) error {
	var unread []string
	if p.GetDamaged() > 0 {
		unread = append(unread, present.Entries(p.GetDamaged()))
	}
	if p.GetUnreadNames() > 0 {
		unread = append(unread, present.Counted(p.GetUnreadNames(), "name"))
	}
	if len(unread) == 0 {
		return nil
	}
	return fmt.Errorf("NOT COMPLETE: %s could not be read, and may belong to the target; `lacuna verify --deep` lists the damage",
		strings.Join(unread, " and "))
}

func describeBlocker(b *lacunav1.Blocker) string {
	what := present.Kept(b.GetFacts())
	if b.GetKind() == string(chain.KindHold) {
		return fmt.Sprintf("hold %d keeps %s", b.GetSeq(), what)
	}
	return fmt.Sprintf("retention rule %d, of the policy %s, keeps %s", b.GetSeq(), b.GetPolicy(), what)
}

func describeSurvivor(s *lacunav1.Survivor) string {
	what := fmt.Sprintf("%s%x", lacunav1.ClaimPrefix, s.GetClaim())
	if s.GetSubject() {
		what = "the subject's name"
	} else if s.GetName() {
		what = fmt.Sprint("name ", s.GetNumber())
	}
	if s.GetCitedBy() == 0 {
		return what + ", which a hold is on"
	}
	return fmt.Sprintf("%s, which fact %d still cites", what, s.GetCitedBy())
}

func describePermanent(f *lacunav1.PermanentField) string {
	if f.GetField() == "reason" {
		return fmt.Sprintf("the reason of entry %d, which `lacuna erase --fact %[1]d` shreds", f.GetSeq())
	}
	if f.GetField() == "policy" || f.GetField() == "decided_by" {
		return fmt.Sprintf("the %s of erasure %d, which is permanent", f.GetField(), f.GetSeq())
	}
	return fmt.Sprintf("the %s of fact %d, which is permanent", f.GetField(), f.GetSeq())
}
