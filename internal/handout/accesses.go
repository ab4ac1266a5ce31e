package handout

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/lacuna-ledger/lacuna/internal/cli/present"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// callsInWords completes "Who ...". Any other call that gives facts is a read.
var callsInWords = map[string]string{
	"Subscribe":    "was sent %s automatically",
	"ReadConsumer": "was sent %s automatically",
	"Download":     "downloaded the content of %s",
	"Find":         "found %s in a search",
	"ExportFacts":  "made a copy of %s",
	"Disclose":     "made a proof that shows %s",
}

// BeginAccesses comes after the last fact. Call AddAccess for each line, and then EndAccesses.
func (p *Page) BeginAccesses() {
	p.err = cmp.Or(p.err, p.templates.ExecuteTemplate(p.w, "accesses", nil))
}

// Did says what the principal of a line of the access log did. Noun is what to call a fact.
func Did(a *lacunav1.Access, noun string) string {
	if a.GetFacts() == 0 {
		return "saw the name, and none of the " + noun + "s"
	}
	return fmt.Sprintf(cmp.Or(callsInWords[a.GetCall()], "looked at %s"), present.Counted(a.GetFacts(), noun))
}

// AddAccess writes a line of the access log.
func (p *Page) AddAccess(a *lacunav1.Access) {
	when := plainTime(a.GetTime())
	if last := plainTime(a.GetLast()); last != when {
		when += " to " + last
	}
	references := present.Runs(a.GetSeqs())
	if a.GetFacts() > uint64(len(a.GetSeqs())) {
		references += " and more"
	}
	line := struct{ When, Who, What, References, Purpose string }{
		when, terminal.Safe(a.GetPrincipal().GetName()), Did(a, "item"), strings.TrimSpace(references), a.GetPurpose(),
	}
	p.err = cmp.Or(p.err, p.templates.ExecuteTemplate(p.w, "access", line))
}

// EndAccesses names the periods that the list cannot speak for.
func (p *Page) EndAccesses(gaps []*lacunav1.AccessGap) {
	var notes []string
	for _, gap := range gaps {
		notes = append(notes, fmt.Sprintf("This list may not be complete from %s to %s, since %s.",
			plainTime(gap.GetFrom()), plainTime(gap.GetTo()), present.GapCause(gap)))
	}
	p.err = cmp.Or(p.err, p.templates.ExecuteTemplate(p.w, "end accesses", notes))
}
