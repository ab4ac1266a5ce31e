// Package present has the wording and the JSON that several groups of commands share.
package present

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/lacuna-ledger/lacuna/internal/certificate"
	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// Counted gives "1 fact" or "2 facts".
func Counted[N int | uint64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// Entries gives "1 entry" or "2 entries".
func Entries[N ~uint64](n N) string {
	if n == 1 {
		return "1 entry"
	}
	return fmt.Sprint(uint64(n), " entries")
}

// Seqs gives "3, 5, 6".
func Seqs(seqs []uint64) string {
	texts := make([]string, len(seqs))
	for i, seq := range seqs {
		texts[i] = strconv.FormatUint(seq, 10)
	}
	return strings.Join(texts, ", ")
}

// maxRuns is how many runs of numbers are printed for people.
const maxRuns = 20

// Runs gives "3, 5-9", and only the first few of many runs.
func Runs[N ~uint64](numbers []N) string {
	text, left := certificate.Runs(numbers, "-", maxRuns)
	if left > 0 {
		text += fmt.Sprintf(", and %d more, which --json lists", left)
	}
	return text
}

// Kept is what a hold or rule kept back. If that is no fact, it is what the erasure named.
func Kept(facts uint64) string {
	if facts == 0 {
		return "the name or blob"
	}
	return Counted(facts, "fact")
}

// Marker completes "the fact was …".
func Marker(m *lacunav1.Marker) string {
	text := fmt.Sprintf("erased by erasure %d on %s", m.GetErasure(), Time(m.GetErasedAt()))
	if m.GetPolicy() != "" {
		text += " under the policy " + terminal.Safe(m.GetPolicy())
	}
	return text
}

// FirstSeqs gives the first few of what may be many seqs.
func FirstSeqs(seqs []uint64) string { return Seqs(seqs[:min(len(seqs), 10)]) }

// Time gives RFC 3339 in UTC, to the second.
func Time(stamp *timestamppb.Timestamp) string { return stamp.AsTime().Format(time.RFC3339) }

// ErasureCounts are the keys that every JSON object about an erasure has.
type ErasureCounts struct {
	Erasure  uint64 `json:"erasure"`
	Erased   uint64 `json:"erased"`
	Complete bool   `json:"complete"`
}
