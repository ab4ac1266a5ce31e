package rowfile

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

// readJSON reads a sequence of objects, or of arrays of objects: that covers JSON Lines, one array, and the indented
// output of jq. Each is a row, or with --rows a wrapper. It reports whether each row stood on a line of its own.
func readJSON(r *bufio.Reader, o Options, out *Chunker) (rowsAlone bool, err error) {
	wrapped := o.Rows != "" && o.Rows != WholeObjects
	j := &jsonReader{Options: o, decoder: jsontext.NewDecoder(r, anyJSON...), out: out, line: 1, rowsAlone: !wrapped}
	for err == nil {
		switch kind := j.peek(); {
		case kind == '[' && j.decoder.StackDepth() == 0 || kind == ']':
			j.rowsAlone = false
			_, err = j.token()
		case kind == '{' && wrapped:
			err = j.follow(o.Rows, false)
		default:
			err = j.row()
		}
	}
	return j.rowsAlone && errors.Is(err, io.EOF), ignoreEOF(err)
}

// A jsonReader is a decoder that counts lines.
type jsonReader struct {
	Options
	decoder *jsontext.Decoder
	out     *Chunker
	// line is that of the next token, once peeked is set.
	line        int
	peeked      bool
	lastRowLine int
	rowsAlone   bool
}

func (j *jsonReader) peek() jsontext.Kind {
	kind := j.decoder.PeekKind()
	if !j.peeked {
		j.line += linesBeforeToken(j.decoder.UnreadBuffer())
	}
	j.peeked = true
	return kind
}

func (j *jsonReader) token() (jsontext.Token, error) {
	j.peeked = false
	token, err := j.decoder.ReadToken()
	return token, jsonError(j.line, err)
}

func (j *jsonReader) value() (jsontext.Value, error) {
	j.peeked = false
	value, err := j.decoder.ReadValue()
	if err != nil {
		return nil, jsonError(j.line, err)
	}
	j.line += bytes.Count(value, newline)
	return value, nil
}

func (j *jsonReader) row() error {
	kind := j.peek()
	line := j.line
	value, err := j.value()
	switch {
	case err != nil:
		return err
	case kind != '{':
		return Linef(line, "the row is not a JSON object")
	case !utf8.Valid(value):
		return AtLine(line, errNotUTF8)
	}
	j.rowsAlone = j.rowsAlone && j.line == line && line > j.lastRowLine
	j.lastRowLine = line
	return j.out.add(line, value, nil)
}

func linesBeforeToken(unread []byte) (lines int) {
	for _, c := range unread {
		switch c {
		case '\n':
			lines++
		case ' ', '\t', '\r', ',', ':':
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
		return AtLine(line, errRowTooLarge)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return Linef(line, "the JSON is cut short: the input ends inside a row or an array")
	case errors.As(err, &syntax):
		return Linef(line, "not valid JSON (the fault is near byte %d of the input); look for a missing bracket or quote, "+
			"a comma too many, a comment or a bare word such as NaN. If the file is CSV, add --format csv", syntax.ByteOffset+1)
	}
	return err
}
