package deletionledger

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"time"
)

const (
	// segmentName is a layout for package time.
	segmentName = "2006-01-02.jsonl"
	// maxLineSize is several times the longest line that is written.
	maxLineSize = 64 << 10
)

// segments returns the names of a folder's segments, oldest first.
func segments(dir string) (names []string, _ error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if _, err := time.Parse(segmentName, entry.Name()); err == nil {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// Reading is a line as it was found.
type Reading struct {
	Segment string
	// Number counts the segment's lines from 1.
	Number int
	Line   Line
	// Problem says why the line cannot be read, if it cannot.
	Problem string
}

// Read yields every line of a deletion ledger, oldest first, and changes nothing.
func Read(dir string) iter.Seq2[Reading, error] {
	return func(yield func(Reading, error) bool) {
		names, err := segments(dir)
		if err == nil && len(names) == 0 {
			err = fmt.Errorf("%s holds no deletion ledger: it has no file named like %s", dir, segmentName)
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
	text []byte // valid until the next line; nil if it is too long
	torn bool
}

func rawLines(path string) iter.Seq2[rawLine, error] {
	return func(yield func(rawLine, error) bool) {
		f, err := os.Open(path)
		if err != nil {
			yield(rawLine{}, err)
			return
		}
		defer f.Close()
		for r, long := bufio.NewReaderSize(f, maxLineSize), false; ; {
			text, err := r.ReadSlice('\n')
			if errors.Is(err, bufio.ErrBufferFull) {
				long = true
				continue
			}
			line := rawLine{text, errors.Is(err, io.EOF)}
			if line.torn {
				if err = nil; len(text) == 0 && !long {
					return
				}
			}
			if long {
				line.text, long = nil, false
			}
			if !yield(line, err) || err != nil || line.torn {
				return
			}
		}
	}
}
