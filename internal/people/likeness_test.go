package people

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/lacuna-ledger/lacuna/internal/names"
)

var characters = []rune("abcdefghijklmnopqrstuvwxyzAEZ0123456789   -,ëÜßİıΣςж王明٣７\u0308\u0903")

func randomName(random *rand.Rand) []rune {
	name := make([]rune, 1+random.IntN(16))
	for i := range name {
		name[i] = characters[random.IntN(len(characters))]
	}
	return name
}

// mistyped returns a name as somebody might look for it.
func mistyped(random *rand.Rand, name []rune) string {
	text := slices.Clone(name)
	for range random.IntN(4) {
		at := random.IntN(len(text))
		other := characters[random.IntN(len(characters))]
		switch random.IntN(6) {
		case 0:
			text[at] = other
		case 1:
			text = slices.Insert(text, at, other)
		case 2:
			text = text[at:]
		case 3:
			text = text[:at+1]
		case 4:
			text = []rune(strings.ToUpper(string(text)))
		case 5:
			words := strings.Split(string(text), " ")
			slices.Reverse(words)
			text = []rune(strings.Join(words, " "))
		}
	}
	return string(text)
}

func TestASketchHidesNoNameThatIsAlike(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	met := map[likeness]int{}
	for round := range 50_000 {
		name := randomName(random)
		texts := []string{string(randomName(random)), mistyped(random, name)}
		sought := newSought(texts, round%2 == 0)
		like := sought.likeness(string(name))
		met[like]++
		if like != unlike && !sought.mayBeLike(names.SketchOf(string(name))) {
			t.Fatalf("%q is like one of %q, but its sketch is not", string(name), texts)
		}
	}
	for like := range unlike {
		if met[like] < 1000 {
			t.Errorf("only %d names had likeness %d", met[like], like)
		}
	}
}

func TestASketchSparesMostNames(t *testing.T) {
	const count = 10_000
	random := rand.New(rand.NewPCG(3, 4))
	for _, text := range []string{"Zoë Müller", "customer 4711", "4711", "0b7e41c2-93a5-4d6f-8c10-5f2e9a7d3b64"} {
		sought := newSought([]string{text}, true)
		opened := 0
		for range count {
			if sought.mayBeLike(names.SketchOf(string(randomName(random)))) {
				opened++
			}
		}
		if opened > count/20 {
			t.Errorf("a search for %q opens %d of %d names", text, opened, count)
		}
	}
}
