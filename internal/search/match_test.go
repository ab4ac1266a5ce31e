package search_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/search"
)

func TestANameIsFoundHoweverItIsWritten(t *testing.T) {
	for name, contents := range map[string][]string{
		"Ida Fenn": {
			"Ida&nbsp;Fenn", "Ida&#160;Fenn", "Ida&amp;nbsp;Fenn", "Ida\u00a0Fenn", "Ida\u202fFenn", "Ida\u3000Fenn", `Ida\u00a0Fenn`,
			"n=Ida+Fenn", "Ida%20Fenn", "Ida%2BFenn", "Ida%2520Fenn", "Ida%0D%0AFenn", "Ida%C2%A0Fenn",
			"Ida\nFenn", "Ida\r\n\t  Fenn", `"Ida\n    Fenn"`, `"Ida\\n\\tFenn"`, "Ida &nbsp; Fenn",
			"I\u00adda Fe\u200bnn", "Ida Fe&shy;nn", "\u200eIda\u200e \ufeffFenn", "Ｉｄａ Ｆｅｎｎ",
		},
		" Ida\u00a0 Fe\u00adnn\n": {"Ida Fenn"},
		"Seán O'Neil":             {"Seán O’Neil", "Seán O&rsquo;Neil", "Seán O&#39;Neil", `Se\u00e1n O\u2019Neil`, "Se%C3%A1n+O%27Neil"},
		"O’Neil":                  {"O'Neil", "OʼNeil"},
		"Anne-Marie":              {"Anne‐Marie", "Anne‑Marie", "Anne&ndash;Marie", "Anne—Marie"},
		"Anne–Marie":              {"Anne-Marie"},
		"Ann B Quill":             {"Ann\nB\nQuill", "Ann+B+Quill"},
		"tel +49 30":              {"tel +49 30", "tel+%2B49+30"},
	} {
		for _, content := range contents {
			if got := search.Name(name).Match([]byte("(" + content + ")")); got != search.WholeWords {
				t.Errorf("%q in %q: got %v", name, content, got)
			}
		}
	}
}

func TestWholeWordsAreToldFromPieces(t *testing.T) {
	const none, inside, whole = search.NoMatch, search.InsideWord, search.WholeWords
	for _, c := range []struct {
		text, content string
		want          search.Match
	}{
		{"Ida Fenn", "IdaFenn, Ida, Fenn, Ida x Fenn, Ida ", none},
		{"+49", "49", none},
		{"Ann Lee", "Joann Leeds", inside},
		{"Ann Lee", "Joann Lee", inside},
		{"Ann Lee", "Ann Lee\u00adds", inside},
		{"Ann Lee", "Joann Leeds and Ann Lee's", whole},
		{"Ann Lee", `Dear\nAnn Lee`, whole},
		{"Ann Lee", `Jo&#235;ann Lee`, inside},
		{"Ren", `Ren\u00e9e`, inside},
		{"Ren", "Ren%C3%A9e", inside},
		{"Rene", "Rene\u0301", inside},
		{"4711", "loan-47110", inside},
		{"علي", "عليكم", inside},
		{"علي", "قال علي لنا", whole},
		{"דן", "ירדן", inside},
		{"राम", "रामायण", inside},
		{"राम", "श्री राम ने", whole},
		{"山田", "小山田さん", whole},
		{"Ann", "私はAnnです", whole},
		{"สมชาย", "คุณสมชายมา", whole},
	} {
		if got := search.Name(c.text).Match([]byte(c.content)); got != c.want {
			t.Errorf("%q in %q: got %v, want %v", c.text, c.content, got, c.want)
		}
	}
}

func TestSeveralTextsMatchAsTheBestOfThem(t *testing.T) {
	both := search.Any(search.Name("Ann Lee"), search.Name("ann@example.org"))
	if got := both.Match([]byte("Joann Leeds wrote to ann@example.org")); got != search.WholeWords {
		t.Errorf("got %v", got)
	}
}

func TestATextThatNobodySeesIsRefused(t *testing.T) {
	for _, text := range []string{"", " \n", "\u200b", "\u00ad \u00a0"} {
		if _, err := search.NewText("text", text); err == nil {
			t.Errorf("%q is taken", text)
		}
	}
}

// The first window ends at 1 MiB and the overlap, and the second begins at 1 MiB.
func TestTheEdgeOfAWindowIsNoEndOfAWord(t *testing.T) {
	const name = "ann lee"
	text := search.Name(name)
	filler := bytes.Repeat([]byte("."), 1<<20+1<<14)
	for written, want := range map[string]search.Match{
		"Joann Lee": search.InsideWord, "Ann Leeds": search.InsideWord, `Ann Lee\u00e9`: search.InsideWord,
		"éann Lee": search.InsideWord, "Ann Lee": search.WholeWords,
	} {
		for _, edge := range []int{1 << 20, 1<<20 + 64*(len(name)+128)} {
			for at := edge - len(written); at <= edge; at++ {
				got, err := text.InStream(bytes.NewReader(slices.Concat(filler[:at], []byte(written), filler[at:])))
				if got != want || err != nil {
					t.Errorf("%q at %d: got %v, %v", written, at, got, err)
				}
			}
		}
	}
	for _, content := range []string{"Ann Lee" + string(filler), string(filler) + "Ann Lee", "Ann" + strings.Repeat(" \n", 1<<20) + "Lee"} {
		if got, err := text.InStream(strings.NewReader(content)); got != search.WholeWords || err != nil {
			t.Errorf("%.10q: got %v, %v", content, got, err)
		}
	}
}
