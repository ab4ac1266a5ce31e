package cli

import (
	"bufio"
	"io"
	"slices"
	"testing"
)

func TestLaterPagesAreAskedForWithTheFirstOrigin(t *testing.T) {
	pages := []listPage[int]{{nil, 1, "first"}, {nil, 2, "second"}, {nil, 0, "second"}}
	var asked []string
	fetch := func(at uint64, origin string) (listPage[int], error) {
		asked = append(asked, origin)
		return pages[at], nil
	}
	a := &app{stdout: bufio.NewWriter(io.Discard), stderr: io.Discard}
	err := printPages(a, "", nil, fetch, func(item int, _ string) (int, []string) { return item, nil })
	if want := []string{"", "first", "first"}; err != nil || !slices.Equal(asked, want) {
		t.Errorf("asked with %q, want %q: %v", asked, want, err)
	}
}
