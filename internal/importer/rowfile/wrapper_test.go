package rowfile

import (
	"io"
	"slices"
	"strings"
	"testing"
)

func TestRowsInAWrapperKeepTheirBytes(t *testing.T) {
	a, b := `{ "r": [1.50], "a":"\ud800" }`, "{\n}"
	for _, c := range [][2]string{
		{"Records", `{"Records":[A,B]}`},
		{"r", `{"before":{"r":[{}]},"\u0072":[A,B],"after":[[{}]]}`},
		{"r", "{\"r\":[A]}\n{\"r\":[]}\n{\"r\":null}{\"r\":[B]}\n"},
		{"r", `[{"r":[A]}, {"r":[B]}]`},
		{"r.#", `{"r":[A,B]}`},
		{"hits.hits", `{"hits":{"total":2,"hits":[A,B]}}`},
		{"v1.0.rows", `{"v1.0":{"rows":[A,B]}}`},
		{"entry.#.resource", `{"entry":[{"fullUrl":"u","resource":A},{"resource":B,"request":{}}]}`},
		{"pages.#.rows", `{"pages":[{"rows":[A]},{"rows":[B]}]}`},
		{"pages.1", `{"pages":[[{}],[A,B]]}`},
		{".", `[A,B]`},
	} {
		text := strings.NewReplacer("A", a, "B", b).Replace(c[1])
		if got := payloads(t, File{Options: Options{Rows: c[0]}}, text); !slices.Equal(got, []string{a, b}) {
			t.Errorf("%s: got %q", c[1], got)
		}
	}
}

func TestRowsInAWrapperKnowTheirLines(t *testing.T) {
	const text = "\n{\n\"meta\"\n:\n{\n},\n\"r\":\n[\n{\"x\":{\n}},\n\n{\"x\"\n:{}}\n]\n}\n{\"r\":[{\"x\":{}}]}"
	for path, want := range map[string][]int{"r": {9, 12, 16}, "r.#.x": {9, 13, 16}} {
		rows, err := read(t, &File{Options: Options{Rows: path}}, strings.NewReader(text))
		if err != nil || !slices.EqualFunc(rows, want, func(r Row, line int) bool { return r.Line == line }) {
			t.Errorf("%s: got %v, %v", path, rows, err)
		}
	}
}

func TestNoRowOfAWrapperIsDroppedUnasked(t *testing.T) {
	for _, c := range [][4]string{
		{"r", "{\"r\":[{}]}\n{\"MARK\":[{}]}", "line 2", "is missing"},
		{"r.#.x", "{\"r\":[{\"x\":{}},\n{\"MARK\":{}}]}", "line 2", "is missing"},
		{"a.r", `{"a":null}`, "line 1", "is missing"},
		{"r", "{\"r\":[{}],\n\"r\":[{}]}", "line 2", "twice"},
		{"r", `{"r":{"MARK":[{}]}}`, "line 1", "not lead to a list"},
		{"r", `{"r":"MARK"}`, "line 1", "not lead to a list"},
		{"r", "{\"r\":[{},\n\"MARK\"]}", "line 2", "not a JSON object"},
		{"r", "{\"r\":[{}],\n\"n\":MARK}", "line 2", "not valid JSON"},
		{"r", "{\"r\":[{}}", "line 1", "not valid JSON"},
	} {
		refused(t, Options{Rows: c[0]}, c[1], c[2], c[3])
	}
	const whole = `{"n":1,"r":[{"x":{}},{"x":{}}],"m":[2]}`
	for end := 1; end < len(whole); end++ {
		refused(t, Options{Rows: "r.#.x", RowsOptional: true}, whole[:end], "cut short")
	}
}

func TestAWrapperMayBeLargerThanAnyRow(t *testing.T) {
	row := `{"a":"` + strings.Repeat("x", 1<<20) + `"},`
	parts := []io.Reader{strings.NewReader(`{"r":[`)}
	for range MaxRowSize>>20 + 1 {
		parts = append(parts, strings.NewReader(row))
	}
	text := io.MultiReader(append(parts, strings.NewReader(`{}]}`))...)
	f := File{Options: Options{Rows: "r"}}
	rows := 0
	err := Scan(t.Context(), func(out *Chunker) error { return f.Read(text, out) }, func(c *Chunk) error {
		rows += len(c.Rows)
		return nil
	})
	if err != nil || rows != len(parts) {
		t.Errorf("%d rows, %v", rows, err)
	}
}
