package chain_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/zeebo/blake3"

	"github.com/lacuna-ledger/lacuna/chain"
)

func TestDigestsOfEveryLengthMatchAnotherImplementation(t *testing.T) {
	noise := rand.NewChaCha8([32]byte{})
	random, data := rand.New(noise), make([]byte, 5000)
	_, _ = noise.Read(data)
	for size := range 2200 {
		for _, other := range []int{size, 65, 1024, 1025, random.IntN(2200)} {
			a, b := data[:size], data[len(data)-other:]
			x, y := chain.DigestsOf(a, b)
			swappedY, swappedX := chain.DigestsOf(b, a)
			if x != blake3.Sum256(a) || y != blake3.Sum256(b) || swappedX != x || swappedY != y {
				t.Fatalf("the digests of %d and %d bytes are wrong", size, other)
			}
		}
	}
}

func BenchmarkDigests(b *testing.B) {
	for _, size := range []int{280, 1024, 1500} {
		one, other := make([]byte, size), make([]byte, size)
		b.Run(fmt.Sprint("apart/", size), func(b *testing.B) {
			for b.Loop() {
				chain.DigestOf(one)
				chain.DigestOf(other)
			}
		})
		b.Run(fmt.Sprint("paired/", size), func(b *testing.B) {
			for b.Loop() {
				chain.DigestsOf(one, other)
			}
		})
	}
}
