package writecmd

import (
	"slices"

	"github.com/lacuna-ledger/lacuna/client"
	"github.com/lacuna-ledger/lacuna/internal/cli/cmdline"
)

// parsePersonal reads NAME=POINTER. Both may hold "=", but a pointer begins with "/" or is empty.
// Where that leaves several readings, the one whose name is among the subjects counts.
func parsePersonal(text string, subjects []string) (*client.PersonalField, error) {
	var readings []*client.PersonalField
	for i := range len(text) {
		if text[i] == '=' && (i == len(text)-1 || text[i+1] == '/') {
			readings = append(readings, &client.PersonalField{Subject: text[:i], Pointer: text[i+1:]})
		}
	}
	if len(readings) == 0 {
		return nil, cmdline.Usagef(`--personal %q is not NAME=POINTER: a JSON Pointer begins with "/", as in "Ada Byron=/guarantor/name"`, text)
	}
	if len(readings) == 1 {
		if readings[0].GetSubject() == "" {
			return nil, cmdline.Usagef("--personal %q has no NAME before its pointer", text)
		}
		return readings[0], nil
	}
	named := slices.DeleteFunc(slices.Clone(readings), func(r *client.PersonalField) bool { return !slices.Contains(subjects, r.GetSubject()) })
	if len(named) != 1 {
		return nil, cmdline.Usagef("--personal %q is ambiguous: the name could be %q or %q; give that one, and not the other, with --subject",
			text, readings[0].GetSubject(), readings[1].GetSubject())
	}
	return named[0], nil
}
