package importer

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// A header names the columns of a CSV file.
type header struct {
	line       int
	belowTitle bool
	names      []string
	// keys holds `"name":` for each column. It is nil for one with no name, which must stay empty.
	keys [][]byte
}

func readCSV(text *bufio.Reader, head []byte, o Options, wanted []string, out *chunker) error {
	if !bytes.Contains(head, newline) && bytes.ContainsRune(head, '\r') {
		head = bytes.ReplaceAll(head, []byte("\r"), newline)
		text = bufio.NewReader(returnsAsNewlines{text})
	}
	d, err := findDialect(head, o, wanted)
	if err != nil {
		return err
	}
	t, err := openTable(text, d)
	if err != nil {
		return ignoreEOF(err)
	}
	out.header = t.header
	var payload []byte
	var totals totalsWatch
	for {
		cells, err := t.next()
		if errors.Is(err, io.EOF) && o.HeaderLine == 0 {
			return totals.verdict()
		}
		if err != nil {
			return ignoreEOF(err)
		}
		if t.header.repeatedBy(cells) {
			continue
		}
		totals.see(t.line, cells)
		payload, err = t.header.appendObject(payload[:0], cells)
		if err != nil {
			return &lineError{t.line, err}
		}
		// A spreadsheet can pad each row with thousands of empty cells, which a chunk must not hold.
		if len(cells) > len(t.header.names) {
			cells = slices.Clone(cells[:len(t.header.names)])
		}
		if err := out.add(t.line, payload, cells); err != nil {
			return err
		}
	}
}

func ignoreEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

type returnsAsNewlines struct{ r io.Reader }

func (r returnsAsNewlines) Read(p []byte) (int, error) {
	n, err := r.r.Read(p)
	copy(p, bytes.ReplaceAll(p[:n], []byte("\r"), newline))
	return n, err
}

type table struct {
	reader  *csv.Reader
	header  *header
	skipped int // lines above the header
	line    int // of the last row
}

func openTable(text *bufio.Reader, d dialect) (*table, error) {
	t := &table{reader: d.reader(text), skipped: d.headerLine - 1}
	for range t.skipped {
		if _, err := text.ReadBytes('\n'); err != nil {
			return nil, err
		}
	}
	names, err := t.next()
	if err != nil {
		return nil, err
	}
	t.header, err = newHeader(names)
	if err != nil {
		return nil, &lineError{t.line, err}
	}
	t.header.line = t.line
	t.header.belowTitle = d.belowTitle
	return t, nil
}

// next returns the next row that holds anything.
func (t *table) next() ([]string, error) {
	for {
		cells, err := t.reader.Read()
		if err != nil {
			return nil, t.explain(err)
		}
		line, _ := t.reader.FieldPos(0)
		t.line = t.skipped + line
		if slices.ContainsFunc(cells, isFilled) {
			return cells, nil
		}
	}
}

func (t *table) explain(err error) error {
	if parse, ok := errors.AsType[*csv.ParseError](err); ok {
		return linef(t.skipped+parse.StartLine, "not valid CSV: a quote is stray or never closed. A value that holds "+
			`a quote is put in quotes, with its own doubled (""). If the file is JSON, add --format json`)
	}
	if errors.Is(err, errRowTooLarge) {
		return &lineError{t.line + 1, err}
	}
	return err
}

func isFilled(cell string) bool { return strings.TrimSpace(cell) != "" }

func newHeader(names []string) (*header, error) {
	for !isFilled(names[len(names)-1]) {
		names = names[:len(names)-1]
	}
	h := &header{names: names, keys: make([][]byte, len(names))}
	columns := make(map[string]int, len(names))
	for i := range names {
		names[i] = strings.TrimSpace(names[i])
		// Data frames leave their index, the first column, without a name.
		if names[i] == "" && i > 0 {
			continue
		}
		if earlier, taken := columns[names[i]]; taken {
			return nil, fmt.Errorf("columns %d and %d of the header have the same name; rename one, or if this line "+
				"is not the header, give --header-line", earlier+1, i+1)
		}
		columns[names[i]] = i
		key, err := jsontext.AppendQuote(nil, names[i])
		if err != nil || strings.ContainsRune(names[i], 0) {
			return nil, errNotUTF8
		}
		h.keys[i] = append(key, ':')
	}
	return h, nil
}

// repeatedBy spots the later headers of files that were joined end to end.
func (h *header) repeatedBy(cells []string) bool {
	n := len(h.names)
	return n > 1 && len(cells) >= n && slices.EqualFunc(cells[:n], h.names, func(cell, name string) bool {
		return strings.TrimSpace(strings.TrimPrefix(cell, "\ufeff")) == name
	})
}

func (h *header) appendObject(dst []byte, cells []string) (_ []byte, err error) {
	if len(cells) < len(h.keys) {
		return nil, fmt.Errorf("the row ends after value %d, and the header on line %d has %d columns; "+
			"if the header or separator is another, give --header-line or --separator", len(cells), h.line, len(h.keys))
	}
	opening := byte('{')
	for i, cell := range cells {
		if i >= len(h.keys) || h.keys[i] == nil {
			if isFilled(cell) {
				return nil, fmt.Errorf("value %d has no column name in the header on line %d. A value that holds the separator "+
					"needs quotes; if the header or separator is another, give --header-line or --separator", i+1, h.line)
			}
			continue
		}
		dst = append(append(dst, opening), h.keys[i]...)
		dst, err = jsontext.AppendQuote(dst, cell)
		if err != nil {
			return nil, errNotUTF8
		}
		opening = ','
	}
	return append(dst, '}'), nil
}

// A totalsWatch spots the sum that a spreadsheet puts under its rows, which is no fact.
type totalsWatch struct{ line, count int }

func (w *totalsWatch) see(line int, cells []string) {
	w.line = 0
	label := strings.TrimRight(strings.TrimSpace(cells[0]), ":")
	for _, word := range [...]string{"total", "totals", "grand total", "sum"} {
		if len(cells) > 1 && strings.EqualFold(label, word) {
			w.line = line
			w.count++
		}
	}
}

func (w *totalsWatch) verdict() error {
	if w.line == 0 || w.count > 1 {
		return nil
	}
	return linef(w.line, "the last row looks like a total; remove it, or give --header-line to import every row below the header")
}
