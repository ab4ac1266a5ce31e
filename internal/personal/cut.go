// Package personal cuts the personal values out of a JSON payload. [chain.Join] puts them back.
package personal

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/lacuna-ledger/lacuna/chain"
	"github.com/lacuna-ledger/lacuna/internal/fault"
)

// Field says that the value at a JSON Pointer goes into a part.
type Field struct {
	Pointer string
	Part    int
}

// Cut returns the remainder of a payload, and its parts. Each part up to the highest must have a field.
// A refusal is a [*chain.FieldError], which names pointers and never holds any of the payload.
func Cut(payload []byte, fields []Field) (remainder []byte, parts [][]byte, _ error) {
	root, err := newTree(fields)
	if err != nil {
		return nil, nil, err
	}
	decoder := decoders.Get().(*jsontext.Decoder)
	defer decoders.Put(decoder)
	defer decoder.Reset(new(bytes.Buffer)) // so that the pool keeps no payload
	decoder.Reset(bytes.NewBuffer(payload))

	c := cutter{decoder: decoder, payload: payload, fields: fields, remainder: make([]byte, 0, len(payload)+len(fields))}
	if err := c.value(root); err != nil {
		return nil, nil, notJSON(err)
	}
	if rest := payload[decoder.InputOffset():]; len(bytes.TrimLeft(rest, " \t\r\n")) > 0 {
		return nil, nil, fault.Invalid("payload", fmt.Sprintf("is not JSON, as personal fields need: more follows its end at byte %d", decoder.InputOffset()))
	}
	if missing := root.firstMissing(); missing != nil {
		return nil, nil, invalid(missing.field, fmt.Sprintf("%q points to nothing in the payload", fields[missing.field].Pointer))
	}
	return append(c.remainder, payload[c.copied:]...), c.parts, nil
}

var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// notJSON gives only the place of a mistake, since the library's words quote the payload.
func notJSON(err error) error {
	var offset int64
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		offset = syntax.ByteOffset
	}
	if errors.Is(err, jsontext.ErrDuplicateName) {
		return fault.Invalid("payload", fmt.Sprintf("has a duplicate key at byte %d, so a pointer could mean either value", offset))
	}
	return fault.Invalid("payload", fmt.Sprintf("is not JSON, as personal fields need: the mistake is at byte %d", offset))
}

// A cutter reads a payload once, and goes only into the values that a pointer leads through.
type cutter struct {
	decoder *jsontext.Decoder
	payload []byte
	fields  []Field

	remainder []byte
	copied    int // how much of the payload is in the pieces
	parts     [][]byte
}

// value reads the next value, which the node stands for. Nil stands for one that no pointer reaches.
func (c *cutter) value(n *node) error {
	kind := c.decoder.PeekKind()
	if n != nil && !n.isEnd && (kind == '{' || kind == '[') {
		return c.members(n, kind)
	}
	value, err := c.decoder.ReadValue()
	if err == nil && n != nil && n.isEnd {
		n.found = true
		c.cut(value, c.fields[n.field].Part)
	}
	return err
}

// members reads an object or an array.
func (c *cutter) members(n *node, opening jsontext.Kind) error {
	if _, err := c.decoder.ReadToken(); err != nil {
		return err
	}
	var room [64]byte
	for i := int64(0); c.decoder.PeekKind() != '}' && c.decoder.PeekKind() != ']'; i++ {
		key, err := c.key(room[:0], opening, i)
		if err != nil {
			return err
		}
		if err := c.value(n.children[string(key)]); err != nil {
			return err
		}
	}
	_, err := c.decoder.ReadToken()
	return err
}

// key returns what a pointer calls the next member.
func (c *cutter) key(room []byte, opening jsontext.Kind, index int64) ([]byte, error) {
	if opening == '[' {
		return strconv.AppendInt(room, index, 10), nil
	}
	quoted, err := c.decoder.ReadValue()
	if err != nil {
		return nil, err
	}
	return jsontext.AppendUnquote(room, quoted)
}

// cut moves the value that was just read to a part.
func (c *cutter) cut(value []byte, part int) {
	end := int(c.decoder.InputOffset())
	c.remainder = append(c.remainder, c.payload[c.copied:end-len(value)]...)
	c.remainder = append(c.remainder, chain.CutMark, byte(part))
	c.copied = end
	for len(c.parts) <= part {
		c.parts = append(c.parts, nil)
	}
	if c.parts[part] != nil {
		c.parts[part] = append(c.parts[part], chain.CutMark)
	}
	c.parts[part] = append(c.parts[part], value...)
}
