package importer

import (
	"bufio"
	"bytes"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// JSON Lines are checked on every core, where the decoder would use one.
//
// Gain: not measured.

const (
	// linesSize is how much text has its lines checked at once.
	linesSize = 1 << 20
	// linesPerTurn is how many of them a goroutine takes at a time.
	linesPerTurn = 16
)

// readSoundLines takes rows for as long as each line is one JSON object or blank,
// which can be checked on every core. It leaves r at the first line that is
// anything else or is very long, and returns how many lines and bytes it took.
func readSoundLines(r *bufio.Reader, out *chunker) (lines int, size int64, _ error) {
	var whole [][]byte
	for {
		text, _ := r.Peek(linesSize) // the next reader meets any error again
		whole = slices.AppendSeq(whole[:0], bytes.Lines(text[:bytes.LastIndexByte(text, '\n')+1]))
		sound := countSound(whole)
		taken := 0
		for _, line := range whole[:sound] {
			lines++
			taken += len(line)
			if row := trimJSON(line); len(row) > 0 {
				if err := out.add(lines, row, nil); err != nil {
					return 0, 0, err
				}
			}
		}
		_, _ = r.Discard(taken) // they are buffered
		size += int64(taken)
		if sound == 0 || sound < len(whole) {
			return lines, size, nil
		}
	}
}

func trimJSON(text []byte) []byte { return bytes.Trim(text, " \t\r\n") }

// countSound returns how many lines come before the first that is neither an object nor blank.
func countSound(lines [][]byte) int {
	sound := make([]bool, len(lines))
	var next atomic.Int64
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for {
				end := int(next.Add(linesPerTurn))
				if end-linesPerTurn >= len(lines) {
					return
				}
				for i := end - linesPerTurn; i < min(end, len(lines)); i++ {
					row := jsontext.Value(trimJSON(lines[i]))
					sound[i] = len(row) == 0 || row[0] == '{' && utf8.Valid(row) && row.IsValid(anyJSON...)
				}
			}
		})
	}
	workers.Wait()
	if i := slices.Index(sound, false); i >= 0 {
		return i
	}
	return len(lines)
}
