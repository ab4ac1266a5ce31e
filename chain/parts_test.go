package chain_test

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/lacuna-ledger/lacuna/chain"
)

func TestJoinUndoesAnyCut(t *testing.T) {
	text := func(least int) *rapid.Generator[[]byte] { return rapid.SliceOfN(rapid.ByteMin(1), least, 5) }
	rapid.Check(t, func(t *rapid.T) {
		erased := rapid.SliceOfN(rapid.Bool(), 1, chain.MaxSubjects).Draw(t, "erased")
		values := make([][][]byte, len(erased))
		var remainder, want []byte
		var wantGaps []chain.Gap
		for _, i := range rapid.SliceOf(rapid.IntRange(0, len(erased)-1)).Draw(t, "owners") {
			before := text(0).Draw(t, "before")
			remainder = append(append(remainder, before...), chain.CutMark, byte(i))
			want = append(want, before...)
			if erased[i] {
				wantGaps = append(wantGaps, chain.Gap{Offset: len(want), Part: i})
				want = append(want, "null"...)
				continue
			}
			value := text(1).Draw(t, "value")
			values[i] = append(values[i], value)
			want = append(want, value...)
		}
		end := text(0).Draw(t, "end")
		parts := make([][]byte, len(values))
		for i := range values {
			if values[i] != nil {
				parts[i] = bytes.Join(values[i], []byte{chain.CutMark})
			}
		}
		got, gaps, err := chain.Join(append(remainder, end...), parts)
		if err != nil || !bytes.Equal(got, append(want, end...)) || !slices.Equal(gaps, wantGaps) {
			t.Fatalf("got %q with the gaps %v, and want %q with %v: %v", got, gaps, want, wantGaps, err)
		}
	})
}

// Every text of up to four of these bytes is tried as the remainder, beside every pair of shorter parts.
func TestJoinUsesEachValueOnceOrFails(t *testing.T) {
	texts := [][]byte{{}}
	for i := 0; len(texts[i]) < 4; i++ {
		for _, b := range []byte{chain.CutMark, 1, 'x'} {
			texts = append(texts, append(slices.Clone(texts[i]), b))
		}
	}
	short := texts[:1+3+9+27]
	for _, remainder := range texts {
		marks, sound := countMarks(remainder)
		for _, first := range short {
			for _, second := range short {
				fits := sound && holds(first, marks[0]) && holds(second, marks[1])
				got, _, err := chain.Join(remainder, [][]byte{first, second})
				if fits != (err == nil) || !fits && !errors.Is(err, chain.ErrPieces) || bytes.IndexByte(got, chain.CutMark) >= 0 {
					t.Fatalf("%q with %q and %q gives %q, %v", remainder, first, second, got, err)
				}
			}
		}
	}
}

func countMarks(remainder []byte) (marks [2]int, sound bool) {
	for i := 0; i < len(remainder); i++ {
		if remainder[i] != chain.CutMark {
			continue
		}
		i++
		if i == len(remainder) || remainder[i] > 1 {
			return marks, false
		}
		marks[remainder[i]]++
	}
	return marks, true
}

func holds(part []byte, count int) bool {
	values := bytes.Split(part, []byte{chain.CutMark})
	return len(values) == count && !slices.ContainsFunc(values, func(value []byte) bool { return len(value) == 0 })
}

func TestTheWholeSaltDependsOnEveryPieceAndItsPlace(t *testing.T) {
	for _, count := range []int{2, 3, 4, 1 + chain.MaxSubjects} {
		salts := make([]chain.Salt, count)
		text := append([]byte("lacuna/2 whole"), make([]byte, 18)...)
		for i := range salts {
			salts[i] = chain.Salt(seed(string(rune(i))))
			text = append(text, salts[i][:]...)
		}
		if chain.WholeSalt(salts) != chain.Salt(chain.DigestOf(text)) {
			t.Errorf("the salt of %d pieces is not as docs/format.md has it", count)
		}
	}
}
