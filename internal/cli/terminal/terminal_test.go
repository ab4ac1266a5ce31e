package terminal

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
		if got := Safe(text); !inert(got) || inert(text) && got != text {
			t.Errorf("safe gives %q", got)
		}

		var back string
		line, err := MarshalJSON(text)
		if err != nil || !inert(string(line)) || json.Unmarshal(line, &back) != nil || utf8.ValidString(text) && back != text {
			t.Errorf("as JSON it is %q, %v", line, err)
		}

		var screen bytes.Buffer
		out := &Terminal{Stdout: bufio.NewWriter(&screen), onScreen: true}
		err = out.WriteContent(-1, func(w io.Writer) error {
			_, err := io.Copy(w, iotest.OneByteReader(strings.NewReader(text)))
			return err
		})
		out.Flush()
		if want := SafeLines(strings.ReplaceAll(text, "\r\n", "\n")); err != nil || strings.ReplaceAll(screen.String(), "\r\n", "\n") != want {
			t.Errorf("as content it is %q, %v; want %q", &screen, err, want)
		}
	})
}
