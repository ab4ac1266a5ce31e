package terminal

import (
	"io"
	"slices"
	"testing"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

func TestLaterPagesAreAskedForWithTheFirstOrigin(t *testing.T) {
	pages := []*lacunav1.ListHoldsResponse{{Next: 1, Origin: "first"}, {Next: 2, Origin: "second"}, {Origin: "second"}}
	var asked []string
	fetch := func(at uint64, origin string) ([]int, Page, error) {
		asked = append(asked, origin)
		return nil, pages[at], nil
	}
	out := New(nil, io.Discard, io.Discard)
	err := PrintPages(out, "", nil, fetch, func(item int, _ string) (int, []string) { return item, nil })
	if want := []string{"", "first", "first"}; err != nil || !slices.Equal(asked, want) {
		t.Errorf("asked with %q, want %q: %v", asked, want, err)
	}
}
