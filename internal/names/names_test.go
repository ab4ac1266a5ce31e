package names_test

import (
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/names"
)

func TestWhichNamesAreOne(t *testing.T) {
	// Each row is one name in several cases, and each case in several forms.
	rows := [][][]string{
		{
			{"Zoë Müller", "Zoe\u0308 Mu\u0308ller", "Zoë\u00a0Müller", " Zoë  Müller ", "Zoë\u202f\u3000Müller"},
			{"ZOË MÜLLER", "ZOE\u0308 MÜLLER "},
		},
		{{"Zoe Muller"}, {"zoe muller", "zoe  muller"}},
		{{"ZoeMuller"}},
		{{"aB3"}, {"Ab3"}},
		{{"Strauß"}, {"STRAUSS"}, {"strauss"}},
		{{"Işık İnan"}, {"IŞIK İNAN"}, {"ışık inan"}},
		{{"Οδυσσεύς"}, {"ΟΔΥΣΣΕΎΣ"}},
	}
	type place struct{ row, letterCase int }
	places := map[string]place{}
	for i, row := range rows {
		for j, forms := range row {
			for _, form := range forms {
				places[form] = place{i, j}
			}
		}
	}
	for a, first := range places {
		for b, second := range places {
			if same := names.Spelling(a) == names.Spelling(b); same != (first == second) {
				t.Errorf("%q and %q have one spelling: %v", a, b, same)
			}
			if same := names.Folded(a) == names.Folded(b); same != (first.row == second.row) {
				t.Errorf("%q and %q fold alike: %v", a, b, same)
			}
		}
	}
}

func TestWhichTextsHoldAName(t *testing.T) {
	for _, c := range []struct {
		name, text     string
		in, inCompound bool
	}{
		{"Eve Hart", "user-eve-hart", true, true},
		{"Eve Hart", "EVE_HART/loans", true, true},
		{"Eve Hart", "user.evehart", true, true},
		{"Eve Hart", "userEveHart", false, true},
		{"Eve Hart", "steve-hart", false, false},
		{"Eve Hart", "eve-hartley", false, false},
		{"Eve Hart", "eve-eve-hart", true, true},
		{"Eve Hart", "eve", false, false},
		{"4711", "loan-4711", true, true},
		{"4711", "loan4711", false, true},
		{"4711", "loan-47110", false, false},
		{"4711", "loan-14711", false, false},
		{"4711", "loan-47-11", false, false},
		{"4711", "2024-07-47/11", false, false},
		{"12-34", "row-1-234", false, false},
		{"12-34", "row/12/34", true, true},
		{"Ann", "a-n-n", false, false},
		{"Ada", "7ada3f", false, true},
		{"Zoë Müller", "user-zoe-muller", true, true},
		{"Zoe\u0308 Strauß", "ZOË STRAUSS", true, true},
		{"ada@example.org", "mail/Ada@Example.org", true, true},
		{"李明", "客户李明的贷款", true, true},
		{"--", "--", false, false},
	} {
		words := names.AppendWords(nil, c.name)
		if words.In(c.text) != c.in || words.InCompound(c.text) != c.inCompound {
			t.Errorf("%q in %q: %v, and in a compound %v", c.name, c.text, words.In(c.text), words.InCompound(c.text))
		}
	}
}

func TestWhichNamesAreShort(t *testing.T) {
	for name, short := range map[string]bool{"Al": true, "A. B.": true, "123": true, "李": true, "": true, "Ada": false, "4711": false, "李明": false} {
		if got := names.AppendWords(nil, name).IsShort(); got != short {
			t.Errorf("%q is short: %v", name, got)
		}
	}
}
