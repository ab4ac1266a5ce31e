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
	cascaded := ""
	if p.GetCascaded() > 0 {
		cascaded = fmt.Sprintf(" (%d by cascade)", p.GetCascaded())
	}
	add(p.GetFacts(), "fact", cascaded)
	add(p.GetReasons(), "reason", "")
	add(p.GetNames(), "name", "")
	add(p.GetBlobs(), "other blob", "")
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
	if p.GetAlreadyErased() > 0 {
		text += fmt.Sprintf("Erased already: %d, the first by erasure %d.\n", p.GetAlreadyErased(), p.GetFirstErasure())
	}
	if p.GetMore() {
		text += "More facts are due than one erasure takes, so these are the oldest.\n"
	}
	return text + describeRemains(p)
}

func describePlanned(e *lacunav1.PlannedEntry) string {
	if e.GetKind() != string(chain.KindFact) {
		return fmt.Sprintf("the reason of %s %d", e.GetKind(), e.GetSeq())
	}
	text := fmt.Sprintf("fact %d  %s  %s", e.GetSeq(), e.GetStream(), e.GetType())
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
		section("Damaged, and so not searched:", p.GetDamaged(), p.GetDamagedSeqs(), entry)
	if p.GetUnreadNames() > 0 {
		text += fmt.Sprintf("Damaged, and so not compared: %s, of which any may be the subject's.\n", present.Counted(p.GetUnreadNames(), "name"))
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
	return fmt.Sprintf("the %s of fact %d, which is permanent", f.GetField(), f.GetSeq())
}
