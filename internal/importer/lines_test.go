package importer

import (
	"bufio"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// readThrough describes the rows and the outcome of reading JSON through a buffer of that size.
func readThrough(t *rapid.T, text string, size int) (seen []string) {
	var rowsAlone bool
	err := scan(t.Context(), func(out *chunker) (err error) {
		rowsAlone, err = readJSON(bufio.NewReaderSize(strings.NewReader(text), size), out)
		return err
	}, func(c *chunk) error {
		for _, r := range c.rows {
			seen = append(seen, fmt.Sprintf("%d: %q", r.line, r.data))
		}
		return nil
	})
	return append(seen, fmt.Sprint(rowsAlone, err))
}

func TestCheckingLinesTogetherGivesWhatTheDecoderAloneDoes(t *testing.T) {
	// The first line is too long for the smallest buffer, which leaves everything to the decoder.
	const first, smallest = `{"first": "row of the file"}` + "\n", 16
	sound := rapid.SampledFrom([]string{"{}\n", " {\"a\": [1, {}]}\t\r\n", "\n", " \r\n", `{"a":"é\ud800","a":2}` + "\n"})
	odd := rapid.SampledFrom([]string{
		"{} {}\n", "{\n", "}\n", "\"a\": 1\n", "[{}]\n", "[\n", "]\n", "{},\n", ",", "1\n", "{\"a\":\"\xff\"}\n", "{a}\n", "{}", "\f{}\n", "{}\u00a0\n",
	})
	rapid.Check(t, func(t *rapid.T) {
		lines := slices.Concat(rapid.SliceOfN(sound, 0, 60).Draw(t, "sound"), rapid.SliceOfN(rapid.OneOf(sound, odd), 0, 4).Draw(t, "rest"))
		text := first + strings.Join(lines, "")
		want := readThrough(t, text, smallest)
		for _, size := range []int{40, 4096} {
			if got := readThrough(t, text, size); !slices.Equal(got, want) {
				t.Fatalf("with a buffer of %d:\n got %q\nwant %q", size, got, want)
			}
		}
	})
}
