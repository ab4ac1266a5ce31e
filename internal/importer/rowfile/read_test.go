package rowfile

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
			if got := payloads(t, File{}, text); !slices.Equal(got, []string{a, b}) {
				t.Errorf("got %q", got)
			}
		})
	}
	indented := "{\n  \"a\": 1\n}"
	if got := payloads(t, File{}, indented+"\n"+b); !slices.Equal(got, []string{indented, b}) {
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
		{strings.Repeat("{}\n", 5000) + "{MARK}\n", "line 5001", "not valid JSON"},
		{utf16(t, "{}\n{\"a\":\"MARK") + "\x3d\xd8\"\x00}\x00", "line 2", "surrogate"},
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
	_, err := read(t, new(File), stdin)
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
			for _, wanted := range [][]string{nil, {"CASE"}} {
				if got := payloads(t, File{Wanted: wanted}, text); !slices.Equal(got, want) {
					t.Errorf("with the flags naming %q: got %q", wanted, got)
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
	} {
		if got := payloads(t, File{Options: c.o}, c.text); !slices.Equal(got, c.want) {
			t.Errorf("%q: got %q", c.text, got)
		}
	}
	if got := payloads(t, File{Wanted: []string{"a"}}, "Group,,Other\na,b,c\n1,2,3\n"); !slices.Equal(got, []string{`{"a":"1","b":"2","c":"3"}`}) {
		t.Errorf("got %q", got)
	}
}

func TestEmptyColumnsAreNotHeld(t *testing.T) {
	padding := strings.Repeat(",", 16000) + "\n"
	rows, err := read(t, new(File), strings.NewReader("a,b"+padding+"1,2"+padding))
	if err != nil || cap(rows[0].Cells) != 2 {
		t.Errorf("got %v, %v", rows, err)
	}
}

func TestCSVWithNoHeader(t *testing.T) {
	o := Options{Columns: []string{"who", " note"}}
	want := []string{`{"who":"[Ann]","note":"x, y; z"}`, `{"who":"Total","note":"1,5"}`}
	for name, text := range map[string]string{
		"commas":       "[Ann],\"x, y; z\"\nTotal,\"1,5\"\n",
		"semicolons":   "\ufeff\r\n[Ann];\"x, y; z\"\r\nTotal;1,5",
		"tabs":         "[Ann]\tx, y; z\nTotal\t1,5\n",
		"padded":       "[Ann], \"x, y; z\"\nTotal, \"1,5\"\n",
		"empty column": "[Ann]|x, y; z|\nTotal|1,5|\n",
		"a header":     "who|note\n[Ann]|x, y; z\nTotal|1,5\n",
	} {
		if got := payloads(t, File{Options: o}, text); !slices.Equal(got, want) {
			t.Errorf("%s: got %q", name, got)
		}
	}
	one := Options{Columns: []string{"who"}}
	if got := payloads(t, File{Options: one}, "Ann\nBo; Cy\nDi\n"); len(got) != 3 || got[1] != `{"who":"Bo; Cy"}` {
		t.Errorf("got %q", got)
	}
	refused(t, one, "MARK;1\nBo;2\n", "line 1", "value 2 has no column name in --columns")
	refused(t, o, "a,b\nMARK\n", "line 2", "--columns has 2")
	for _, first := range []string{"17", "2024-01-31", "ada@example.org", "0b1c6a3e-52f4-4c1e-9d55-7a1f0c9e2b41"} {
		refused(t, Options{}, "MARK,"+first+"\nBo,x\n", "line 1", "--columns")
	}
}

func TestWrongOptions(t *testing.T) {
	ab := []string{"a", "b"}
	for _, o := range []Options{
		{Format: "xml"}, {Separator: ";;"}, {HeaderLine: -1}, {Rows: "r", Format: "csv"}, {Rows: "r", Columns: ab}, {Columns: ab, Format: "json"},
		{Columns: ab, HeaderLine: 1}, {Columns: []string{}}, {Columns: []string{"a", " "}}, {Columns: []string{"a", "a "}},
	} {
		if o.Validate() == nil {
			t.Errorf("%+v passes", o)
		}
	}
	refused(t, Options{Rows: "r"}, "a,b\n", "--rows is for JSON")
	_, err := read(t, &File{Options: Options{Columns: ab}, Name: "x.json.gz"}, strings.NewReader("{}"))
	mentions(t, err, "--columns is for CSV")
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
		f := &File{Wanted: rapid.SampledFrom([][]string{nil, {"key"}}).Draw(rt, "wanted")}
		rows, err := read(t, f, strings.NewReader(text.String()))
		if err != nil || len(rows) != len(records)-1 {
			rt.Fatalf("%d rows, %v", len(rows), err)
		}
		for i, r := range records[1:] {
			var got map[string]string
			err := json.Unmarshal(rows[i].Data, &got)
			if err != nil || !maps.Equal(got, map[string]string{"key": r[0], "one": r[1], "two": r[2]}) {
				rt.Fatalf("row %q became %s (%v)", r, rows[i].Data, err)
			}
		}
	})
}
