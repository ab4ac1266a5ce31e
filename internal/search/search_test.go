package search_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"html"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf16"

	"pgregory.net/rapid"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/ledger"
	"github.com/lacuna-ledger/lacuna/internal/ledger/ledgertest"
	"github.com/lacuna-ledger/lacuna/internal/search"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func init() {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.nofailfile", "true")
}

func TestSpellings(t *testing.T) {
	for _, c := range []struct {
		text, content string
		in, word      bool
	}{
		{"ada byron", "@[`{ Dear ADA BYRON, at length", true, true},
		{"`{", "@[@[@[@[@[@[@[@[", false, false},
		{"Müller", `"M\u00DCLLER"`, true, true},
		{"Müller", "Mu\u0308ller", true, true},
		{"Müller", "M&uuml;ller", true, true},
		{"Müller", "Muller", false, false},
		{"Straße", "STRASSE", true, true},
		{"Οδυσσεύς", "ΟΔΥΣΣΕΎΣ", true, true},
		{"Patient/12", `Patient\/123`, true, false},
		{"al", "legal", true, false},
		{"al", "legal, says Al2", true, true},
		{"山田", "山田さんの依頼", true, true},
		{`a\nb`, `a\nb`, true, true},
		{"ada", "\xff\\u12\xfe%4ADA%", true, true},
	} {
		text := search.Name(c.text)
		if in, word := text.In([]byte(c.content)), text.WordIn([]byte(c.content)); in != c.in || word != c.word {
			t.Errorf("%q in %q: got %v, and as a word %v", c.text, c.content, in, word)
		}
	}
}

func TestWhatEncodersWriteIsFound(t *testing.T) {
	quote := func(s string) string {
		quoted, _ := json.Marshal(s)
		return string(quoted)
	}
	ascii := func(s string) (escaped string) {
		for _, unit := range utf16.Encode([]rune(s)) {
			escaped += fmt.Sprintf(`\u%04X`, unit)
		}
		return escaped
	}
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringOfN(rapid.RuneFrom([]rune("aZ9 /\\\"'<&%;\n@éЖ山😀")), 1, 12, -1).Draw(t, "text")
		for _, content := range []string{
			strings.ToUpper(text), quote(text), quote(quote(text)), ascii(text), quote(ascii(text)),
			quote(html.EscapeString(text)), quote(url.PathEscape(text)),
		} {
			if !search.Name(text).In([]byte("before " + content + " after")) {
				t.Fatalf("%q is not found in %s", text, content)
			}
		}
	})
}

func TestATextIsFoundAcrossWindows(t *testing.T) {
	const spelt = `\u0041\u0064\u0061`
	text, content := search.Name("ada"), bytes.Repeat([]byte("."), 1<<20+1<<14)
	for _, edge := range []int{1 << 20, 1<<20 + 131*64, len(content)} {
		for _, at := range []int{edge - len(spelt), edge - len(spelt) + 1, edge - 1} {
			marked := slices.Concat(content[:at], []byte(spelt), content[min(at+len(spelt), len(content)):])
			if found, err := text.InStream(iotest.HalfReader(bytes.NewReader(marked))); found != search.WholeWords {
				t.Errorf("not found at %d: %v", at, err)
			}
		}
	}
	if _, err := text.InStream(io.MultiReader(bytes.NewReader(content), iotest.ErrReader(io.ErrUnexpectedEOF))); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("content that is cut off passes as searched: %v", err)
	}
}

func find(t testing.TB, l *ledger.Ledger, text string) (all search.Stretch) {
	for s, err := range search.Facts(t.Context(), l.State, search.Name(text), 0, l.Size()) {
		if err != nil {
			t.Fatal(err)
		}
		all.Add(s)
	}
	return all
}

func TestEveryPartOfAFactIsSearched(t *testing.T) {
	options := ledgertest.Options(t)
	l := ledgertest.Open(t, options)
	upload := func(shared bool, content []byte) string {
		blob, err := l.Upload(context.Background(), ledgertest.Tester, shared, 0, func(w io.Writer) error {
			_, err := w.Write(content)
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
		return lacunav1.ClaimPrefix + chain.Claim(blob.GetClaim()).String()
	}
	large := make([]byte, 1<<20+1<<18)
	_, _ = rand.Read(large)
	form := upload(true, []byte("<b>needle</b>"))
	var want []chain.Seq
	for _, f := range []*lacunav1.NewFact{
		{Payload: []byte("a needle")}, {View: []byte("NEEDLE")}, {Projection: []byte(`"n\u0065edle"`)}, {ViewRef: form}, {ViewRef: form},
		{Subjects: []string{"x", "Mr Needle"}}, {Actor: "Mr Needle"}, {PayloadRef: upload(false, append(large, "needle"...))},
	} {
		f.Stream, f.Type = "s", "noted"
		facts := []*lacunav1.NewFact{f}
		for range 100 {
			facts = append(facts, ledgertest.Fact("needle", "hay", "x"))
		}
		want = append(want, ledgertest.Append(t, l, facts...)[0])
	}
	if got := find(t, l, "needle"); !slices.Equal(got.Facts(), want) || got.Damaged != nil {
		t.Errorf("got %v, want %v", got, want)
	}

	for path, original := range largeFiles(t, options.Dir, len(large)) {
		if err := os.WriteFile(path, original[:len(original)/2], 0o600); err != nil {
			t.Fatal(err)
		}
		defer os.WriteFile(path, original, 0o600) //nolint:errcheck // the verification at the end would tell
	}
	if got := find(t, l, "needle"); !slices.Equal(got.Facts(), want[:7]) || !slices.Equal(got.Damaged, want[7:]) {
		t.Errorf("with the large blob cut short: got %v", got)
	}
}

// largeFiles returns the files of blobs that have one of their own, and are about this size.
func largeFiles(t *testing.T, dir string, size int) map[string][]byte {
	files := map[string][]byte{}
	err := filepath.WalkDir(dir, func(path string, entry os.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.Contains(path[len(dir):], "large") {
			if files[path], err = os.ReadFile(path); len(files[path]) < size {
				delete(files, path)
			}
		}
		return err
	})
	if err != nil || len(files) != 1 {
		t.Fatal(len(files), err)
	}
	return files
}
