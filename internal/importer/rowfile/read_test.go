package importer

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

func utf16(t *testing.T, text string) string {
	t.Helper()
	text, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestJSONRowsKeepTheirBytes(t *testing.T) {
	a, b := `{ "z" : 1.50,  "a":"\u00e9\ud800", "a":[]}`, `{"é":"<\n>"}`
	for name, text := range map[string]string{
		"lines":           a + "\n" + b + "\n",
		"no last newline": a + "\n" + b,
		"windows":         "\ufeff" + a + "\r\n" + b + "\r\n",
		"old mac":         a + "\r" + b + "\r",
		"blank lines":     "\n" + a + " \n \t\n\n " + b + "\n\n",
		"one line":        a + b,
		"array":           "[" + a + "," + b + "]",
		"indented array":  "\ufeff [\r\n  " + a + ",\r\n  " + b + "\r\n]\r\n",
		"pages":           "[" + a + "]\n[]\n[" + b + "]\n",
		"utf-16":          utf16(t, a+"\r\n"+b+"\r\n"),
	} {
		t.Run(name, func(t *testing.T) {
			if got := payloads(factsOf(t, Options{}, text)); !slices.Equal(got, []string{a, b}) {
				t.Errorf("got %q", got)
			}
		})
	}
	indented := "{\n  \"a\": 1\n}"
	if got := payloads(factsOf(t, Options{}, indented+"\n"+b)); !slices.Equal(got, []string{indented, b}) {
		t.Errorf("got %q", got)
	}
}

func TestMalformedJSON(t *testing.T) {
	for _, c := range [][3]string{
		{"{}\n\n{\"a\":MARK}\n{}\n", "line 3", "not valid JSON"},
		{"{}\n{\"MARK\":1\n{}\n", "line 2", "not valid JSON"},
		{"{}\n{\"a\":\"MARK", "line 2", "cut short"},
		{"[\n{\n},\n{}", "line 4", "cut short"},
		{"[\n{},\n{},\n]", "line 4", "not valid JSON"},
		{"{},\n{}\n", "not valid JSON", "comma"},
		{"{}\n]", "line 2", "not valid JSON"},
		{"{}\n\"MARK\"\n", "line 2", "not a JSON object"},
		{"[{},\n[{}]]", "line 2", "not a JSON object"},
		{"{}\n{\"a\":\"MARK\xe9\"}\n", "line 2", "UTF-8"},
		{"{\"a\":" + strings.Repeat("[", 1<<20), "line 1", "not valid JSON"},
		{numbered(5000) + "{MARK}\n", "line 5001", "not valid JSON"},
		{"\x1f\x8b\x08MARK", "rows", "gzip"},
	} {
		refused(t, Options{}, c[0], c[1], c[2])
	}
}

type endless byte

func (e endless) Read(p []byte) (int, error) {
	return copy(p, bytes.Repeat([]byte{byte(e)}, len(p))), nil
}

func TestEndlessRowIsRefused(t *testing.T) {
	stdin := io.MultiReader(strings.NewReader("a,b\n1,2\n"), endless('x'))
	_, err := check(t.Context(), []string{"-"}, withDefaults(Options{Stdin: stdin}))
	mentions(t, err, "line 3", "64 MiB")
}

func TestCSVAsPeopleSaveIt(t *testing.T) {
	const clean = "Case,Step,Note\nA,open,\"x, y; z\"\nB,shut,Zoë\n"
	want := []string{`{"Case":"A","Step":"open","Note":"x, y; z"}`, `{"Case":"B","Step":"shut","Note":"Zoë"}`}
	for name, text := range map[string]string{
		"clean":           clean,
		"windows":         "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"old mac":         strings.ReplaceAll(clean, "\n", "\r"),
		"semicolons":      "Case;Step;Note\nA;open;\"x, y; z\"\nB;shut;Zoë",
		"unicode text":    utf16(t, "Case\tStep\tNote\r\nA\topen\tx, y; z\r\nB\tshut\tZoë\r\n"),
		"bars":            "Case|Step|Note\nA|open|x, y; z\nB|shut|Zoë\n",
		"padded":          "Case , Step , Note\nA, open, \"x, y; z\"\nB, shut, Zoë\n",
		"empty rows":      "\n\nCase,Step,Note\n,,\nA,open,\"x, y; z\"\n  \nB,shut,Zoë\n,,\n\n",
		"empty column":    strings.ReplaceAll(clean, "\n", ",\n"),
		"title":           "The 5\" report\n" + clean,
		"padded title":    "Report,,\n,,\n" + clean,
		"title and comma": "Report, final\n\n" + clean,
		"details":         "Exported:,2024-01-31\nCase:,all\n" + clean,
		"excel's hint":    "sep=,\n" + clean,
		"joined files":    "Case,Step,Note\nA,open,\"x, y; z\"\n\ufeffCase,Step,Note\nB,shut,Zoë\n",
	} {
		t.Run(name, func(t *testing.T) {
			for _, o := range []Options{{}, {StreamFrom: "CASE"}} {
				if got := payloads(factsOf(t, o, text)); !slices.Equal(got, want) {
					t.Errorf("--stream-from %q: got %q", o.StreamFrom, got)
				}
			}
		})
	}
}

func TestCSVShapes(t *testing.T) {
	for _, c := range []struct {
		o    Options
		text string
		want []string
	}{
		{Options{}, "name\nAnn\nBo; Cy\n", []string{`{"name":"Ann"}`, `{"name":"Bo; Cy"}`}},
		{Options{}, ",v\n0,x\n", []string{`{"":"0","v":"x"}`}},
		{Options{}, "a;b\n1,5;2,5\n", []string{`{"a":"1,5","b":"2,5"}`}},
		{Options{}, "a\tb\tc\n\t\t x\n", []string{`{"a":"","b":"","c":" x"}`}},
		{Options{}, "a;b\n\",\n\";\",\nx,\"\n", []string{`{"a":",\n","b":",\nx,"}`}},
		{Options{}, "a,b\n", nil},
		{Options{Format: "csv"}, "", nil},
		{Options{Separator: ":"}, "a:b\n1,2:3\n", []string{`{"a":"1,2","b":"3"}`}},
		{Options{HeaderLine: 2}, "x,y\nk,2024\nTotal,2\n", []string{`{"k":"Total","2024":"2"}`}},
		{Options{StreamFrom: "a"}, "Group,,Other\na,b,c\n1,2,3\n", []string{`{"a":"1","b":"2","c":"3"}`}},
	} {
		if got := payloads(factsOf(t, c.o, c.text)); !slices.Equal(got, c.want) {
			t.Errorf("%q: got %q", c.text, got)
		}
	}
}

func TestEmptyColumnsAreNotHeld(t *testing.T) {
	padding := strings.Repeat(",", 16000) + "\n"
	plan, err := NewPlan([]string{write(t, "rows", "a,b"+padding+"1,2"+padding)}, withDefaults(Options{}))
	if err != nil {
		t.Fatal(err)
	}
	held := 0
	err = scan(t.Context(), plan.inputs[0].firstPass, func(c *chunk) error {
		held += cap(c.rows[0].cells)
		return nil
	})
	if err != nil || held != 2 {
		t.Errorf("room for %d cells, %v", held, err)
	}
}

func TestMalformedCSV(t *testing.T) {
	for _, c := range [][3]string{
		{"a,b\n1,2\n3,4,MARK\n5,6\n", "line 3", "no column name"},
		{"Title\n\na,b,c\n\"1\n1\",2,3\nMARK,4\n", "line 6", "after value 2"},
		{"a,b\n1,\"MARK\n3,4\n", "line 2", "quote"},
		{"a,b\n1,MARK\xe9\n", "line 2", "UTF-8"},
		{"MARK,b,MARK\n1,2,3\n", "line 1", "columns 1 and 3"},
		{"MARK,2024-01-31\nB,2024-02-01\n", "line 1", "--header-line"},
		{"Group,,Other\na,b,c\n1,2,3\n", "line 2", "--header-line"},
		{"a,b\nMARK,1\nTotal,1\n", "line 3", "total"},
		{"// MARK\n{\"a\":1}\n", "line 2", "--format json"},
	} {
		refused(t, Options{}, c[0], c[1], c[2])
	}
	refused(t, Options{StreamFrom: "c"}, "a,b\n1,2\n", "line 1", `--stream-from "c"`, "no such column")
	refused(t, Options{StreamFrom: "ab"}, "Ab,AB\n1,2\n", "line 1", "letter case")
}

func TestCSVValuesSurviveAnySeparator(t *testing.T) {
	names := []string{"key", "one", "two"}
	cell := rapid.StringOf(rapid.SampledFrom([]rune("ab1 ,;|\t\"\n\\é<\x00")))
	rapid.Check(t, func(rt *rapid.T) {
		var text strings.Builder
		w := csv.NewWriter(&text)
		w.Comma, w.UseCRLF = rapid.SampledFrom([]rune(",;\t|")).Draw(rt, "separator"), rapid.Bool().Draw(rt, "crlf")
		records := [][]string{names}
		for range rapid.IntRange(1, 5).Draw(rt, "rows") {
			records = append(records, []string{"k", cell.Draw(rt, "one"), cell.Draw(rt, "two")})
		}
		if err := w.WriteAll(records); err != nil {
			rt.Fatal(err)
		}
		var l memoryLedger
		o := Options{Stdin: strings.NewReader(text.String()), StreamFrom: rapid.SampledFrom([]string{"", "key"}).Draw(rt, "from")}
		if _, err := l.load(t, o, "-"); err != nil || len(l.facts) != len(records)-1 {
			rt.Fatalf("%d facts, %v", len(l.facts), err)
		}
		for i, r := range records[1:] {
			var got map[string]string
			err := json.Unmarshal(l.facts[i].Payload, &got)
			if err != nil || !maps.Equal(got, map[string]string{"key": r[0], "one": r[1], "two": r[2]}) {
				rt.Fatalf("row %q became %s (%v)", r, l.facts[i].Payload, err)
			}
		}
	})
}
