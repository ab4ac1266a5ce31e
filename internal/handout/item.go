package handout

import (
	"cmp"
	"strings"
	"unicode"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/internal/cli/present"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// An item is what the page says of a fact above its content.
type item struct {
	Number              int
	Title               string
	Reference, Corrects uint64
	Details             []detail
	Notes               []string
}

type detail struct{ Label, Text string }

func newItem(f Fact, number int) item {
	it := item{Number: number, Title: plainWords(cmp.Or(f.GetType(), "unreadable")), Reference: f.GetSeq(), Corrects: f.GetSupersedes()}
	for _, d := range []detail{
		{"Stored on", plainTime(f.GetRecordedAt())},
		{"Applies from", plainTime(f.GetValidFrom())},
		{"Applies until", plainTime(f.GetValidTo())},
		{"About", shownNames(f.GetSubjects())},
		{"Done by", f.GetActor().GetName()},
		{"Filed under", f.GetStream()},
		{"Marked", present.Labels(f.GetLabels())},
	} {
		if d.Text != "" {
			it.Details = append(it.Details, detail{d.Label, terminal.Safe(d.Text)})
		}
	}
	it.Notes = notes(f)
	return it
}

// notes says why something of a fact is missing.
func notes(f Fact) (notes []string) {
	const inseparable = "This item is also about someone else, and the two cannot be separated automatically. "
	switch {
	case f.SetApart && f.GetRemainder().GetData() != nil:
		notes = append(notes, inseparable+"Only the details that are marked as yours are shown.")
	case f.SetApart:
		notes = append(notes, inseparable+"Its content is not shown.")
	case f.Shared:
		notes = append(notes, "This item is also about someone else, whose details are left out.")
	}
	if erased := present.EntryMarker(f.Entry); erased != nil && f.GetRemainder() != nil {
		notes = append(notes, "Part of this item was erased on "+plainTime(erased.GetErasedAt())+".")
	} else if erased != nil {
		notes = append(notes, "The content of this item was erased on "+plainTime(erased.GetErasedAt())+".")
	} else if erased := cmp.Or(f.GetView().GetErased(), f.GetProjection().GetErased()); erased != nil {
		notes = append(notes, "What was shown at the time, or the information behind it, was erased on "+plainTime(erased.GetErasedAt())+".")
	}
	if present.IsDamaged(f.Entry) {
		notes = append(notes, "Some or all of this item could not be read, because the stored copy is damaged.")
	}
	return notes
}

func shownNames(names []*lacunav1.Name) string {
	var shown []string
	for _, name := range names {
		if name.GetName() != "" {
			shown = append(shown, name.GetName())
		}
	}
	return strings.Join(shown, ", ")
}

func plainTime(stamp *timestamppb.Timestamp) string {
	if stamp == nil {
		return ""
	}
	return stamp.AsTime().Format("2 January 2006 at 15:04 UTC")
}

// plainWords turns a programmer's name into words, as "birthDate" into "Birth date" and "loan.opened" into "Loan opened".
// A text that is anything but letters and such separators may be data, and stays as it is.
func plainWords(name string) string {
	var words strings.Builder
	var previous rune
	for i, r := range name {
		isSeparator := r == '_' || r == '.' || r == '-'
		switch {
		case !unicode.IsLetter(r) && (!isSeparator || !unicode.IsLetter(previous) || i == len(name)-1):
			return terminal.Safe(name)
		case isSeparator:
			words.WriteByte(' ')
		case i == 0:
			words.WriteRune(unicode.ToUpper(r))
		case unicode.IsLower(previous) && unicode.IsUpper(r) && beginsWord(name[i:]):
			words.WriteString(" " + string(unicode.ToLower(r)))
		case unicode.IsLower(previous) && unicode.IsUpper(r):
			words.WriteString(" " + string(r))
		default:
			words.WriteRune(r)
		}
		previous = r
	}
	return words.String()
}

// beginsWord reports whether a text's first capital begins a word, and not an abbreviation.
func beginsWord(text string) bool { return len(text) > 1 && unicode.IsLower(rune(text[1])) }
