package cli

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"pgregory.net/rapid"
)

var hostileText = rapid.Custom(func(t *rapid.T) string {
	pieces := []string{"a", "é", "語", "😀", "\x1b[2J", "\r", "\n", "\t", "\x7f", "\u009b", "\u202e", "\u2028", "\ufffd", `"`, `\`, "\xff", "\xe8\xaa"}
	return strings.Join(rapid.SliceOf(rapid.SampledFrom(pieces)).Draw(t, "pieces"), "")
})

func inert(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsAny(text, "\x1b\r\n\t\x7f\u009b\u202e\u2028")
}

func TestUsersTextCannotSteerATerminal(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := hostileText.Draw(t, "text")
		if got := safe(text); !inert(got) || inert(text) && got != text {
			t.Errorf("safe gives %q", got)
		}

		var back string
		line, err := marshalJSON(text)
		if err != nil || !inert(string(line)) || json.Unmarshal(line, &back) != nil || utf8.ValidString(text) && back != text {
			t.Errorf("as JSON it is %q, %v", line, err)
		}

		var screen bytes.Buffer
		a := &app{stdout: bufio.NewWriter(&screen), terminal: true}
		err = a.writeContent(-1, func(w io.Writer) error {
			_, err := io.Copy(w, iotest.OneByteReader(strings.NewReader(text)))
			return err
		})
		a.flush()
		if want := safeLines(strings.ReplaceAll(text, "\r\n", "\n")); err != nil || strings.ReplaceAll(screen.String(), "\r\n", "\n") != want {
			t.Errorf("as content it is %q, %v; want %q", &screen, err, want)
		}
	})
}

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
		var f timeFlag
		if err := f.Set(text); f.String() != want || (err == nil) != (want != "") {
			t.Errorf("%q gives %q, %v", text, &f, err)
		}
	}
}
