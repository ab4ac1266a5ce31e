package recurrence

import (
	"errors"
	"slices"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/fault"
)

func TestWhatCouldIdentifyAPerson(t *testing.T) {
	for part, want := range map[string][]string{
		`[true,false,null,"true",120,250000,12.5,"2031","10115","DE","EUR","A1","en","home","Married","Mrs.",""]`: nil,
		`["Zoë","Li Na","王伟","zmueller","MÜLLER","z@x"]`:                                                          {"Zoë", "Li Na", "王伟", "zmueller", "MÜLLER", "z@x"},
		`["555-0100","1990-01-02","X99123",47110815,52.520008]`:                                                   {"555-0100", "1990-01-02", "X99123", "47110815", "52.520008"},
		`{"system":"http://loinc.org","use":"Maiden","value":"Byron","given":["Ada"]}`:                            {"Byron", "Ada"},
		`{"extension":[{"url":"http://hl7.org/race"}],"url":"http://ada.example"}`:                                {"http://ada.example"},
		`{"ada@example.org":{"@type":"Person"},"Surname":1}`:                                                      {"ada@example.org"},
		"\"Zo\\u00eb\"\x00123456\x00\"Zoë\"":                                                                      {"Zoë", "123456"},
	} {
		got, err := Identifying([]byte(part))
		slices.Sort(want)
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q: %v", part, got, want, err)
		}
	}
	if _, err := Identifying([]byte(`{"Ada`)); !errors.Is(err, fault.ErrDamaged) {
		t.Errorf("got %v", err)
	}
}

func TestANameThatAnyPayloadMayHoldIsNotLookedFor(t *testing.T) {
	for name, want := range map[string]bool{"7": false, "120": false, "B": false, "4711": true, "Al": true, "c7": true, "王": true} {
		if isDistinct(name) != want {
			t.Errorf("%s: got %v", name, !want)
		}
	}
}
