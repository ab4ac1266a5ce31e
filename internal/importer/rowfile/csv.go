package rowfile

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
	"golang.org/x/text/unicode/norm"
)

// A Header names the columns of a CSV file.
type Header struct {
	// Line is 0 if the names are those of --columns.
	Line       int
	BelowTitle bool
	Names      []string
	// keys holds `"name":` for each column. It is nil for one with no name, which must stay empty.
	keys [][]byte
}

func readCSV(text *bufio.Reader, head []byte, o Options, wanted []string, out *Chunker) error {
	if !bytes.Contains(head, newline) && bytes.ContainsRune(head, '\r') {
		head = bytes.ReplaceAll(head, []byte("\r"), newline)
		text = bufio.NewReader(returnsAsNewlines{text})
	}
	d, err := findDialect(head, o, wanted)
	if err != nil {
		return err
	}
	t, err := openTable(text, d, o.Columns)
	if err != nil {
		return ignoreEOF(err)
	}
	out.header = t.header
	var payload []byte
	var totals totalsWatch
	for {
		cells, err := t.next()
		if errors.Is(err, io.EOF) && o.HeaderLine == 0 && o.Columns == nil {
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
			return AtLine(t.line, err)
		}
		// A spreadsheet can pad each row with thousands of empty cells, which a chunk must not hold.
		if len(cells) > len(t.header.Names) {
			cells = slices.Clone(cells[:len(t.header.Names)])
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
	header  *Header
	skipped int // lines above the header
	line    int // of the last row
}

func openTable(text *bufio.Reader, d dialect, columns []string) (t *table, err error) {
	t = &table{reader: d.reader(text)}
	if columns != nil {
		t.header, err = newHeader(slices.Clone(columns))
		return t, err
	}
	t.skipped = d.headerLine - 1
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
		return nil, AtLine(t.line, err)
	}
	t.header.Line = t.line
	t.header.BelowTitle = d.belowTitle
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
		if slices.ContainsFunc(cells, IsFilled) {
			return cells, nil
		}
	}
}

func (t *table) explain(err error) error {
	if parse, ok := errors.AsType[*csv.ParseError](err); ok {
		return Linef(t.skipped+parse.StartLine, "not valid CSV: a quote is stray or never closed. A value that holds "+
			`a quote is put in quotes, with its own doubled (""). If the file is JSON, add --format json`)
	}
	if errors.Is(err, errRowTooLarge) {
		return AtLine(t.line+1, err)
	}
	return err
}

// IsFilled reports whether a text is more than white space.
func IsFilled(cell string) bool { return strings.TrimSpace(cell) != "" }

// SameName reports whether two names of columns differ only in letter case, outer spaces or how their accents are encoded.
func SameName(a, b string) bool {
	return strings.EqualFold(norm.NFC.String(strings.TrimSpace(a)), norm.NFC.String(strings.TrimSpace(b)))
}

func newHeader(names []string) (*Header, error) {
	for !IsFilled(names[len(names)-1]) {
		names = names[:len(names)-1]
	}
	h := &Header{Names: names, keys: make([][]byte, len(names))}
	columns := make(map[string]int, len(names))
	for i := range names {
		names[i] = strings.TrimSpace(names[i])
		// Data frames leave their index, the first column, without a name.
		if names[i] == "" && i > 0 {
			continue
		}
		if earlier, taken := columns[names[i]]; taken {
			return nil, fmt.Errorf("columns %d and %d of the header have the same name; rename one, or if this line "+
				"is not the header, give --header-line or --columns", earlier+1, i+1)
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

func (h *Header) String() string {
	if h.Line == 0 {
		return "--columns"
	}
	return fmt.Sprint("the header on line ", h.Line)
}

// Advice says what to do about a header that does not fit.
func (h *Header) Advice() string {
	if h.Line == 0 {
		return "name every column, and if the separator is another, give --separator"
	}
	return "if the header or separator is another, give --header-line or --separator, and if there is no header, --columns"
}

// Column returns the index of a column by its name, in any letter case if none is spelled so, or -1.
func (h *Header) Column(name string) (int, error) {
	if exact := slices.Index(h.Names, name); exact >= 0 {
		return exact, nil
	}
	alike := func(column string) bool { return SameName(column, name) }
	if count(h.Names, alike) > 1 {
		return 0, errors.New("several columns have this name in other letter cases; spell it as the header does")
	}
	return slices.IndexFunc(h.Names, alike), nil
}

// repeatedBy spots the later headers of files that were joined end to end.
func (h *Header) repeatedBy(cells []string) bool {
	n := len(h.Names)
	return n > 1 && len(cells) >= n && slices.EqualFunc(cells[:n], h.Names, func(cell, name string) bool {
		return strings.TrimSpace(strings.TrimPrefix(cell, "\ufeff")) == name
	})
}

func (h *Header) appendObject(dst []byte, cells []string) (_ []byte, err error) {
	if len(cells) < len(h.keys) {
		return nil, fmt.Errorf("the row ends after value %d, and %s has %d columns; %s", len(cells), h, len(h.keys), h.Advice())
	}
	opening := byte('{')
	for i, cell := range cells {
		if i >= len(h.keys) || h.keys[i] == nil {
			if IsFilled(cell) {
				return nil, fmt.Errorf("value %d has no column name in %s. A value that holds the separator needs quotes; %s", i+1, h, h.Advice())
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
	return Linef(w.line, "the last row looks like a total; remove it, or give --header-line to import every row below the header")
}
