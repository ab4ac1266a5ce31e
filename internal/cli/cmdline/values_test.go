package cmdline

import "testing"

func TestTimeFlag(t *testing.T) {
	for text, want := range map[string]string{
		"2026-03-01":                          "2026-03-01T00:00:00Z",
		"2026-03-01T09:30:00.000000001+01:00": "2026-03-01T08:30:00.000000001Z",
		"2026-03-01 09:30:00z":                "2026-03-01T09:30:00Z",
		"2026-03-01T09:30:00":                 "",
		"2026-02-30":                          "",
		"01/03/2026":                          "",
		"":                                    "",
	} {
		var f TimeFlag
		if err := f.Set(text); f.String() != want || (err == nil) != (want != "") {
			t.Errorf("%q gives %q, %v", text, &f, err)
		}
	}
}
