package rowfile

import (
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"
)

// sampleRows is how many rows decide the separator and the header.
const sampleRows = 100

// A dialect is how one CSV file was saved.
type dialect struct {
	separator  rune
	padded     bool // a space follows the separator
	headerLine int
	belowTitle bool
}

func (d dialect) reader(text io.Reader) *csv.Reader {
	r := csv.NewReader(text)
	r.Comma = d.separator
	r.TrimLeadingSpace = d.padded
	r.FieldsPerRecord = -1
	return r
}

func (o Options) separator() string {
	if o.Separator == "tab" || o.Separator == `\t` {
		return "\t"
	}
	return o.Separator
}

// A sample is the start of a file as one separator splits it, without the empty rows.
type sample struct {
	separator rune
	rows      []sampledRow
	// width is the commonest number of cells, and agreeing how many rows have it.
	width, agreeing int
	// named is the row with the most columns that the flags name, and matches how many it has.
	named, matches int
	// misquoted counts the rows whose quotes make no sense with this separator.
	misquoted int
}

type sampledRow struct {
	line   int
	cells  []string
	filled int
}

func findDialect(head []byte, o Options, wanted []string) (dialect, error) {
	separators := "\t;,|"
	if o.Separator != "" {
		separators = o.separator()
	}
	if o.Columns != nil {
		return findHeaderlessDialect(head, separators, len(o.Columns)), nil
	}
	var best *sample
	for _, separator := range separators {
		if s := takeSample(head, separator, o.HeaderLine, wanted); best == nil || slices.Compare(s.score(), best.score()) > 0 {
			best = s
		}
	}
	d := dialect{separator: best.separator, headerLine: max(o.HeaderLine, 1)}
	if len(best.rows) == 0 {
		return d, nil
	}
	index := 0
	if o.HeaderLine == 0 {
		index = best.findHeader()
	}
	h := best.rows[index]
	if o.HeaderLine == 0 && best.matches == 0 && slices.ContainsFunc(h.cells, dataCell.MatchString) {
		return d, Linef(h.line, "this should be the header, but it holds a number, a date, an id or an address; "+
			"if the file has no header, name its columns with --columns, or else give --header-line to say which line has them")
	}
	d.headerLine = h.line
	d.belowTitle = index > 0
	d.padded = d.separator != '\t' && len(h.cells) > 1 && strings.HasPrefix(h.cells[1], " ")
	return d, nil
}

// dataCell matches a number, a date, a UUID or an e-mail address, which no column is named.
var dataCell = regexp.MustCompile(`^\s*([-+]?\d[\d\s.,:/+TZ-]*|[[:xdigit:]]{8}-[[:xdigit:]-]{27}|[^\s@]+@[\pL\d.-]+\.\pL{2,})\s*$`)

// findHeaderlessDialect takes the separator that gives the most rows the width that --columns says.
func findHeaderlessDialect(head []byte, separators string, width int) (best dialect) {
	var bestScore []int
	for _, separator := range separators {
		s := takeSample(head, separator, 0, nil)
		fitting := 0
		padded := separator != '\t'
		for _, r := range s.rows {
			if len(r.cells) >= width && !slices.ContainsFunc(r.cells[width:], IsFilled) {
				fitting++
			}
			padded = padded && len(r.cells) > 1 && strings.HasPrefix(r.cells[1], " ")
		}
		// Splitting counts before fitting, or a file with more columns than were named would pass as one with a single column.
		score := append([]int{-s.misquoted, min(s.width, 2), fitting}, s.score()...)
		if bestScore == nil || slices.Compare(score, bestScore) > 0 {
			best = dialect{separator: separator, padded: padded}
			bestScore = score
		}
	}
	return best
}

func takeSample(head []byte, separator rune, fromLine int, wanted []string) *sample {
	s := &sample{separator: separator, misquoted: countMisquoted(head, separator)}
	r := dialect{separator: separator}.reader(bytes.NewReader(head))
	r.LazyQuotes = true
	widths := map[int]int{}
	for len(s.rows) < sampleRows {
		cells, err := r.Read()
		if err != nil {
			break
		}
		line, _ := r.FieldPos(0)
		filled := count(cells, IsFilled)
		if filled == 0 || line < fromLine {
			continue
		}
		widths[len(cells)]++
		if widths[len(cells)] > s.agreeing {
			s.width = len(cells)
			s.agreeing = widths[len(cells)]
		}
		matches := count(wanted, func(name string) bool {
			return slices.ContainsFunc(cells, func(cell string) bool { return SameName(cell, name) })
		})
		// "Type,export" above the table has a wanted name too, but fewer cells than the header.
		if matches > s.matches || matches > 0 && matches == s.matches && filled > s.rows[s.named].filled {
			s.named = len(s.rows)
			s.matches = matches
		}
		s.rows = append(s.rows, sampledRow{line, cells, filled})
	}
	return s
}

func countMisquoted(head []byte, separator rune) (n int) {
	r := dialect{separator: separator, padded: separator != '\t'}.reader(bytes.NewReader(head))
	for range sampleRows {
		if _, err := r.Read(); err != nil && !errors.Is(err, io.EOF) {
			n++
		}
	}
	return n
}

func count(texts []string, match func(string) bool) (n int) {
	for _, text := range texts {
		if match(text) {
			n++
		}
	}
	return n
}

// score orders the separators. One that splits nothing beats one that splits only a few rows.
func (s *sample) score() []int {
	return []int{s.matches, -s.misquoted, min(s.width, 2), s.agreeing, s.width}
}

// findHeader passes over only what cannot be a row of the table. A wrong guess
// on the other side is safe: values then lack a column name, which is refused.
func (s *sample) findHeader() int {
	if s.matches > 0 {
		return s.named
	}
	widest := slices.MaxFunc(s.rows, func(a, b sampledRow) int { return a.filled - b.filled }).filled
	header := 0
	for i, r := range s.rows[:len(s.rows)-1] {
		if s.width < 2 || r.filled > 2 || r.filled >= widest || !IsFilled(r.cells[0]) {
			break
		}
		// A pair such as "Exported,2024-01-31" is a title if a colon or an empty line sets it apart.
		if r.filled == 1 || strings.Contains(r.cells[0], ":") || s.rows[i+1].line > r.line+1 {
			header = i + 1
		}
	}
	return header
}
