// Package rowfile reads the rows of JSON and CSV files, as people and programs deliver them. Memory depends on
// the largest row. Its messages speak of the flags of `lacuna import`, and never repeat content.
package rowfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	// MaxRowSize is the most bytes in a row, which is held in memory whole.
	MaxRowSize = 64 << 20
	// headSize is how much of a file's start decides its format, separator and header.
	headSize = 64 << 10
	// WholeObjects is the value of --rows which says that no object is a wrapper.
	WholeObjects = "."
)

var errRowTooLarge = fmt.Errorf("the row is larger than the limit of %d MiB; store such content with `lacuna append`, "+
	"or if it is a wrapper, name the list of its rows with --rows", MaxRowSize>>20)

// Options are the flags of the same names.
type Options struct {
	Format string
	// Rows is for JSON. RowsOptional lets a wrapper lack them.
	Rows         string
	RowsOptional bool
	// These are for CSV.
	Separator  string
	HeaderLine int
	Columns    []string
}

// Validate refuses options that are wrong whatever the files hold.
func (o Options) Validate() error {
	switch {
	case !slices.Contains([]string{"", "json", "csv"}, o.Format):
		return errors.New("--format is json or csv")
	case o.HeaderLine < 0:
		return errors.New("--header-line counts from 1")
	case o.Separator != "" && (utf8.RuneCountInString(o.separator()) != 1 || strings.ContainsAny(o.Separator, "\"\r\n")):
		return errors.New(`--separator is one character other than a quote, or "tab"`)
	case o.Rows != "" && (o.Format == "csv" || o.Columns != nil), o.Columns != nil && o.Format == "json":
		return errors.New("--rows is for JSON, and --columns for CSV")
	case o.Columns == nil:
		return nil
	case o.HeaderLine != 0:
		return errors.New("--columns is for a file with no header, so it does not go with --header-line")
	case len(o.Columns) == 0 || count(o.Columns, IsFilled) < len(o.Columns):
		return errors.New("--columns needs a name for every column")
	}
	if _, err := newHeader(slices.Clone(o.Columns)); err != nil {
		return errors.New("--columns needs names that differ, in UTF-8")
	}
	return nil
}

// A File is how one input is read, and what its first reading found.
type File struct {
	Options
	// Name has the extension, which tells the format.
	Name string
	// Wanted are the names of columns by which a CSV header can be recognised.
	Wanted []string

	// Header is nil for JSON.
	Header    *Header
	rowsAlone bool // JSON, with each row on a line of its own
}

// Read hands on the rows in the bytes of the file. Any later call must be given the very bytes that the first was.
func (f *File) Read(stored io.Reader, out *Chunker) error {
	text, err := openText(stored, out)
	if err != nil {
		return err
	}
	if f.rowsAlone {
		return readCheckedLines(text, out)
	}
	err = f.parse(text, out)
	if text.failure != nil {
		return text.failure // which is the cause of whatever the parser made of the rest
	}
	return err
}

func (f *File) parse(text io.Reader, out *Chunker) error {
	r := bufio.NewReaderSize(rowLimiter{text, out}, headSize)
	head, err := r.Peek(headSize)
	if ignoreEOF(err) != nil {
		return err
	}
	if err := refuseOtherKinds(head); err != nil {
		return err
	}
	switch isJSON := f.isJSON(head); {
	case isJSON && f.Columns != nil:
		return errors.New("--columns is for CSV, and the file's name says JSON; if it is CSV, add --format csv")
	case isJSON:
		f.rowsAlone, err = readJSON(r, f.Options, out)
		return err
	case f.Rows != "":
		return errors.New("--rows is for JSON, and the file looks like CSV; if it is JSON, add --format json")
	}
	err = readCSV(r, head, f.Options, f.Wanted, out)
	f.Header = out.header
	return err
}

func (f *File) isJSON(head []byte) bool {
	if f.Format != "" {
		return f.Format == "json"
	}
	switch strings.ToLower(filepath.Ext(UnpackedName(f.Name))) {
	case ".json", ".jsonl", ".ndjson":
		return true
	case ".csv", ".tsv":
		return false
	}
	head = bytes.TrimSpace(head)
	return f.Columns == nil && (len(head) == 0 || head[0] == '{' || head[0] == '[')
}

// A rowLimiter stops a parser that is gathering a row past MaxRowSize.
type rowLimiter struct {
	r   io.Reader
	out *Chunker
}

func (l rowLimiter) Read(p []byte) (int, error) {
	if l.out.sinceRow > MaxRowSize+headSize {
		return 0, errRowTooLarge
	}
	n, err := l.r.Read(p)
	l.out.sinceRow += n
	return n, err
}
