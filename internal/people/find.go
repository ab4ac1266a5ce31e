// Package people finds the subjects whose names are like a text, and adds up the facts about one person. It changes nothing.
package people

import (
	"context"
	"slices"

	"github.com/lacuna-ledger/lacuna/internal/erasure"
	"github.com/lacuna-ledger/lacuna/internal/fault"
	"github.com/lacuna-ledger/lacuna/internal/names"
	"github.com/lacuna-ledger/lacuna/internal/state"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// maxFound is the most names that a search lists.
const maxFound = 50

// Find returns the subjects whose names are closest to some texts.
func Find(ctx context.Context, ledger *state.State, req *lacunav1.FindPeopleRequest) (*lacunav1.FindPeopleResponse, error) {
	if err := checkNames("text", req.GetTexts()); err != nil {
		return nil, err
	}
	found, err := searchNames(ctx, ledger, newSought(req.GetTexts(), req.GetContaining()))
	if err != nil {
		return nil, err
	}
	resp := &lacunav1.FindPeopleResponse{Unread: found.unread, More: found.closest.seen > maxFound}
	listed := map[string]bool{}
	for _, m := range found.closest.sorted() {
		spelling := names.Spelling(m.Text)
		total := totalOf(ledger, spelling, ledger.FindName(spelling))
		// A name that was erased during the search is no longer found.
		if total.GetNumber() != 0 && !listed[spelling] {
			listed[spelling] = true
			total.Subject = m.likeness == sameSpelling
			resp.People = append(resp.People, total)
		}
	}
	return resp, nil
}

func checkNames(field string, texts []string) error {
	if len(texts) == 0 {
		return fault.Invalid(field+"s", "is required")
	}
	return erasure.CheckNames(field, texts)
}

// totalOf counts the retained facts about a name.
func totalOf(ledger *state.State, text string, found state.FoundName) *lacunav1.Total {
	total := &lacunav1.Total{Name: text}
	if len(found.Blobs) == 0 {
		return total
	}
	total.Number = uint64(found.Blobs[0].Number)
	past := ledger.Past()
	for range past.Retained(past.About(found.Numbers()...)) {
		total.Facts++
	}
	return total
}

// first keeps the first few of any number of items in an order, in bounded memory.
type first[T any] struct {
	limit, seen int
	order       func(a, b T) int
	items       []T
}

func newFirst[T any](limit int, order func(a, b T) int) *first[T] {
	return &first[T]{limit: limit, order: order}
}

func (f *first[T]) add(item T) {
	f.seen++
	f.items = append(f.items, item)
	if len(f.items) == 2*f.limit {
		f.items = f.sorted()
	}
}

func (f *first[T]) sorted() []T {
	slices.SortFunc(f.items, f.order)
	return f.items[:min(len(f.items), f.limit)]
}
