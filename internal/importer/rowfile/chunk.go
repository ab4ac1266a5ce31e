package importer

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A chunk ends at whichever of these it reaches first. As a batch it then mostly fits in 1 MiB.
const (
	chunkRows  = 2000
	chunkBytes = 832 << 10
)

// headSize is how much of a file's start decides its format, separator and header.
const headSize = 64 << 10

var (
	errRowTooLarge = fmt.Errorf("the row is larger than the limit of %d MiB; store such content with `lacuna append`", MaxRowSize>>20)
	errNotUTF8     = errors.New("the text is not UTF-8; save the file as UTF-8, or convert it with iconv")
)

type row struct {
	line  int
	data  []byte   // a JSON object: the payload
	cells []string // CSV only
	// within is set while a personal value's subject is read: a path through the same list then stays in that element.
	within location
}

// A chunk is a run of rows.
type chunk struct {
	header   *header // nil for JSON
	rows     []row
	data     []byte
	consumed int64 // bytes of input
}

func newChunk() *chunk { return &chunk{data: make([]byte, 0, chunkBytes+headSize)} }

func (c *chunk) isLarge() bool { return cap(c.data) > 2*chunkBytes }

// A chunker gathers rows on the reading goroutine.
type chunker struct {
	ctx      context.Context
	full     chan *chunk
	current  *chunk
	header   *header
	consumed int64
	// sinceRow counts the bytes read since the last row, which a parser has to hold.
	sinceRow int
}

// add copies data.
func (k *chunker) add(line int, data []byte, cells []string) error {
	if len(data) > MaxRowSize {
		return &lineError{line, errRowTooLarge}
	}
	k.sinceRow = 0
	c := k.current
	start := len(c.data)
	c.data = append(c.data, data...)
	c.rows = append(c.rows, row{line: line, data: slices.Clip(c.data[start:]), cells: cells})
	if len(c.rows) < chunkRows && len(c.data) < chunkBytes {
		return nil
	}
	return k.handOn()
}

func (k *chunker) handOn() error {
	c := k.current
	c.header = k.header
	c.consumed = k.consumed
	k.current = newChunk()
	k.consumed = 0
	select {
	case k.full <- c:
		return nil
	case <-k.ctx.Done():
		return k.ctx.Err()
	}
}

// scan runs read beside handle. The rows before a malformed one are still
// handled, so the problem reported is the first in the file.
func scan(ctx context.Context, read func(*chunker) error, handle func(*chunk) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	out := &chunker{ctx: ctx, full: make(chan *chunk, 1), current: newChunk()}
	var readErr error
	// Nobody waits for this goroutine after a failure, since it may be blocked on a pipe.
	go func() {
		defer close(out.full)
		readErr = read(out)
		readErr = cmp.Or(readErr, out.handOn())
	}()
	for {
		select {
		case c, ok := <-out.full:
			if !ok {
				return readErr
			}
			if err := handle(c); err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// decode returns the text of the blocks that next gives.
func decode(out *chunker, next func(buf []byte) ([]byte, error)) io.Reader {
	blocks := &blockReader{next: next, consumed: &out.consumed, buf: make([]byte, blockSize)}
	return transform.NewReader(blocks, unicode.BOMOverride(transform.Nop))
}

// A rowLimiter stops a parser that is gathering a row past MaxRowSize.
type rowLimiter struct {
	r   io.Reader
	out *chunker
}

func (l rowLimiter) Read(p []byte) (int, error) {
	if l.out.sinceRow > MaxRowSize+headSize {
		return 0, errRowTooLarge
	}
	n, err := l.r.Read(p)
	l.out.sinceRow += n
	return n, err
}

func (in *input) readRows(text io.Reader, out *chunker) error {
	r := bufio.NewReaderSize(rowLimiter{text, out}, headSize)
	head, err := r.Peek(headSize)
	switch {
	case ignoreEOF(err) != nil:
		return err
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		return errors.New("this is a gzip file; unpack it first")
	case bytes.HasPrefix(head, []byte("PK\x03\x04")):
		return errors.New("this is a workbook or a zip file; save it as CSV, or unpack it")
	case in.isJSON(head):
		in.rowsAlone, err = readJSON(r, out)
		return err
	}
	err = readCSV(r, head, in.options, in.columns, out)
	in.header = out.header
	return err
}

func (in *input) isJSON(head []byte) bool {
	if in.options.Format != "" {
		return in.options.Format == "json"
	}
	switch strings.ToLower(filepath.Ext(in.path)) {
	case ".json", ".jsonl", ".ndjson":
		return true
	case ".csv", ".tsv":
		return false
	}
	head = bytes.TrimSpace(head)
	return len(head) == 0 || head[0] == '{' || head[0] == '['
}

func checkReadingOptions(paths []string, o Options) error {
	stdin := slices.Index(paths, stdinPath)
	switch {
	case stdin >= 0 && slices.Contains(paths[stdin+1:], stdinPath):
		return usagef("standard input can be read only once")
	case o.Source != "" && o.IDFrom != "":
		return usagef("give --source or --id-from, not both")
	case o.Source != "" && len(paths) > 1:
		return usagef("--source names one input, and there are %d", len(paths))
	case !slices.Contains([]string{"", "json", "csv"}, o.Format):
		return usagef("--format is json or csv")
	case o.HeaderLine < 0:
		return usagef("--header-line counts from 1")
	case o.Separator != "" && (utf8.RuneCountInString(o.separator()) != 1 || strings.ContainsAny(o.Separator, "\"\r\n")):
		return usagef(`--separator is one character other than a quote, or "tab"`)
	}
	return nil
}
