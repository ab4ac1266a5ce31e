package rowfile

import (
	"flag"
	"io"
	"slices"
	"strings"
	"testing"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	m.Run()
}

func read(t *testing.T, f *File, stored io.Reader) (rows []Row, err error) {
	err = Scan(t.Context(), func(out *Chunker) error { return f.Read(stored, out) }, func(c *Chunk) error {
		rows = append(rows, c.Rows...)
		return nil
	})
	return rows, err
}

// payloads reads a file twice, as an import does.
func payloads(t *testing.T, f File, text string) []string {
	t.Helper()
	var passes [2][]string
	for i := range passes {
		rows, err := read(t, &f, strings.NewReader(text))
		if err != nil {
			t.Fatal(err)
		}
		for _, r := range rows {
			passes[i] = append(passes[i], string(r.Data))
		}
	}
	if !slices.Equal(passes[0], passes[1]) {
		t.Errorf("the passes differ: %q", passes)
	}
	return passes[0]
}

func refused(t *testing.T, o Options, text string, wants ...string) {
	t.Helper()
	_, err := read(t, &File{Options: o}, strings.NewReader(text))
	mentions(t, err, wants...)
}

// mentions also checks that the error lacks the mark that tests put in content.
func mentions(t *testing.T, err error, wants ...string) {
	t.Helper()
	if err == nil || strings.Contains(err.Error(), "MARK") {
		t.Fatalf("got %v, want an error with %q and no content", err, wants)
	}
	for _, want := range wants {
		if !strings.Contains(err.Error(), want) {
			t.Errorf("error %q lacks %q", err, want)
		}
	}
}
