package terms

import (
	"math/rand/v2"
	"testing"
)

func TestATermGivesBackItsNumber(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		wantTag, want := Tag(random.IntN(256)), random.Uint64N(1<<56)
		if gotTag, got := Split(Of(wantTag, want)); gotTag != wantTag || got != want {
			t.Fatalf("got %d %d, want %d %d", gotTag, got, wantTag, want)
		}
	}
}
