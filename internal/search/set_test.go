package search_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/search"
)

func TestASetFindsWhatEachOfItsTextsFindsAlone(t *testing.T) {
	words := []string{"Ann", "JOANN", "Lee", "Zoë", "Zoe\u0308", "Straße", "strasse", "47", "4711", "王", "小明", "o’neil", "a1"}
	gaps := []string{"", " ", "\n ", "-", "+", "@", "\u00a0", "\u00ad"}
	random := rand.New(rand.NewPCG(1, 2))
	compose := func(most int) string {
		text := words[random.IntN(len(words))]
		for range random.IntN(most) {
			text += gaps[random.IntN(len(gaps))] + words[random.IntN(len(words))]
		}
		return text
	}
	texts := make([]string, 200)
	for i := range texts {
		texts[i] = compose(2)
	}
	set := search.NewSet(texts)
	for range 200 {
		content := compose(12)
		var want []int
		for place, text := range texts {
			if search.Name(text).WordIn([]byte(content)) {
				want = append(want, place)
			}
		}
		streamed, err := set.WhichInStream(strings.NewReader(content))
		got := set.Which([]byte(content))
		if err != nil || !slices.Equal(got, want) || !slices.Equal(streamed, want) || set.WordIn([]byte(content)) != (len(want) > 0) {
			t.Fatalf("in %q: got %v and %v (%v), want %v", content, got, streamed, err, want)
		}
	}
}
