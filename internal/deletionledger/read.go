package deletionledger

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"iter"
	"os"
	"path/filepath"
)

// maxLineSize is several times the longest line that is written.
const maxLineSize = 64 << 10

// Reading is a line as it was found.
type Reading struct {
	Segment string
	// Number counts the segment's lines from 1.
	Number int
	Line   Line
	// Problem says why the line cannot be read, if it cannot.
	Problem string
}

// Read yields every line of a deletion ledger, and changes nothing. It goes by day, and within a day by writer.
func Read(dir string) iter.Seq2[Reading, error] {
	return func(yield func(Reading, error) bool) {
		names, err := segments(dir)
		if err == nil && len(names) == 0 {
			err = fmt.Errorf("%s holds no deletion ledger: it has no file named like 2031-03-09.jsonl", dir)
		}
		if err != nil {
			yield(Reading{}, err)
			return
		}
		for _, name := range names {
			number := 0
			for raw, err := range rawLines(filepath.Join(dir, name)) {
				number++
				r := Reading{Segment: name, Number: number}
				r.Line, r.Problem = parse(raw.text)
				if !yield(r, err) || err != nil {
					return
				}
			}
		}
	}
}

func parse(text []byte) (line Line, problem string) {
	err := json.Unmarshal(text, &line)
	switch {
	case line.Version > Version:
		return Line{}, fmt.Sprintf("unsupported version %d; this build reads version %d", line.Version, Version)
	case err != nil:
		return Line{}, "it is cut short, or is not the JSON of a deletion ledger"
	case line.Version != Version || line.Position < 1 || line.Time.IsZero() || line.Event == "" ||
		line.Event == Removed && line.Removal == Removal{}:
		return Line{}, "it lacks a field that such a line has"
	}
	return line, ""
}

type rawLine struct {
	text []byte // valid until the next line; nil if it is too long, or a hole
	torn bool   // the file ends here, without a line feed
}

// rawLines ends a line at a hole too: the zeros that a power cut leaves of an
// append whose sync had failed. They must not swallow the line that was written next.
func rawLines(path string) iter.Seq2[rawLine, error] {
	return func(yield func(rawLine, error) bool) {
		f, err := os.Open(path)
		if err != nil {
			yield(rawLine{}, err)
			return
		}
		defer f.Close()
		pieces := bufio.NewScanner(f)
		pieces.Buffer(nil, 2*maxLineSize)
		pieces.Split(splitPieces)
		hole, unended := false, false
		for pieces.Scan() {
			text := pieces.Bytes()
			if last := text[len(text)-1]; last != '\n' {
				hole = hole || last == 0
				unended = last != 0
				continue
			}
			if hole && len(text) > 1 && !yield(rawLine{}, nil) {
				return
			}
			if unended {
				text = nil
			}
			hole, unended = false, false
			if !yield(rawLine{text: text}, nil) {
				return
			}
		}
		if hole || unended || pieces.Err() != nil {
			yield(rawLine{torn: true}, pieces.Err())
		}
	}
}

// splitPieces cuts after a line feed, after a run of zeros, and wherever a line is too long.
func splitPieces(data []byte, atEOF bool) (int, []byte, error) {
	end := bytes.IndexAny(data, "\n\x00") + 1
	switch {
	case end > 0 && data[end-1] == 0:
		end = len(data) - len(bytes.TrimLeft(data[end:], "\x00"))
	case end == 0 && (len(data) == 0 || !atEOF && len(data) < maxLineSize):
		return 0, nil, nil
	case end == 0:
		end = len(data)
	}
	return end, data[:end], nil
}
