package importer

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

var (
	newline = []byte("\n")
	// Repeated keys and unpaired \u surrogates are JSON, though the decoder refuses them by default.
	anyJSON = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}
)

// readJSON reads a sequence of objects, or of arrays of objects: that covers
// JSON Lines, one array, and the indented output of jq. It reports whether each
// row stood on a line of its own.
func readJSON(r *bufio.Reader, out *chunker) (rowsAlone bool, err error) {
	d := jsontext.NewDecoder(r, anyJSON...)
	line := 1
	lastRowLine := 0
	rowsAlone = true
	for {
		kind := d.PeekKind()
		line += linesBeforeToken(d.UnreadBuffer())
		if kind == '[' && d.StackDepth() == 0 || kind == ']' {
			rowsAlone = false
			if _, err := d.ReadToken(); err != nil {
				return false, jsonError(line, err)
			}
			continue
		}
		value, err := d.ReadValue()
		switch {
		case errors.Is(err, io.EOF):
			return rowsAlone, nil
		case err != nil:
			return false, jsonError(line, err)
		case kind != '{':
			return false, linef(line, "the row is not a JSON object")
		case !utf8.Valid(value):
			return false, &lineError{line, errNotUTF8}
		}
		if err := out.add(line, value, nil); err != nil {
			return false, err
		}
		inside := bytes.Count(value, newline)
		rowsAlone = rowsAlone && inside == 0 && line > lastRowLine
		lastRowLine = line
		line += inside
	}
}

func linesBeforeToken(unread []byte) (lines int) {
	for _, c := range unread {
		switch c {
		case '\n':
			lines++
		case ' ', '\t', '\r', ',':
		default:
			return lines
		}
	}
	return lines
}

// jsonError drops the decoder's own words, which quote the content.
func jsonError(line int, err error) error {
	var syntax *jsontext.SyntacticError
	switch {
	case errors.Is(err, errRowTooLarge):
		return &lineError{line, errRowTooLarge}
	case errors.Is(err, errChanged):
		return errChanged
	case errors.Is(err, io.ErrUnexpectedEOF):
		return linef(line, "the JSON is cut short: the input ends inside a row or an array")
	case errors.As(err, &syntax):
		return linef(line, "not valid JSON (the fault is near byte %d of the input); look for a missing bracket or quote, "+
			"a comma too many, a comment or a bare word such as NaN. If the file is CSV, add --format csv", syntax.ByteOffset+1)
	}
	return err
}
