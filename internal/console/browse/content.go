package browse

import (
	"bytes"
	"encoding/json"
	"slices"
	"unicode/utf8"

	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

const (
	// maxShown is the most bytes of a payload or projection that a page shows.
	maxShown = 64 << 10
	// maxDepth is the deepest JSON that is indented, since every level lengthens every line.
	maxDepth = 24
)

// A part is a payload, view or projection.
type part struct {
	*lacunav1.Content
	Seq  uint64
	Name string
	// Withheld is set for an auditor.
	Withheld bool
	// Text is empty unless the content is text. An erased value stood between each piece and the next. Cut says that there is more.
	Text []string
	Cut  bool
	// Frame is set for a view that can be shown.
	Frame *frame
}

// setText shows data, whose erased values are each a `null` at one of the gaps.
func (p *part) setText(data []byte, gaps []*lacunav1.Gap) {
	if len(data) == 0 || !utf8.Valid(data) || bytes.Contains(data, []byte{0}) {
		return
	}
	text := indented(data)
	p.Cut = len(text) > maxShown
	text = bytes.ToValidUTF8(text[:min(len(text), maxShown)], nil)
	start := 0
	if len(gaps) > 0 {
		// Indenting moves the nulls and keeps their order. One that is at no gap was in the payload all along.
		stored := nulls(data)
		for i, at := range nulls(text) {
			_, isGap := slices.BinarySearchFunc(gaps, stored[i], func(gap *lacunav1.Gap, offset int) int { return int(gap.GetOffset()) - offset })
			if isGap {
				p.Text = append(p.Text, string(text[start:at]))
				start = at + len("null")
			}
		}
	}
	p.Text = append(p.Text, string(text[start:]))
}

// nulls returns where each null of some JSON begins, as far as that can be read.
func nulls(data []byte) (offsets []int) {
	tokens := json.NewDecoder(bytes.NewReader(data))
	tokens.UseNumber()
	for {
		token, err := tokens.Token()
		if err != nil {
			return offsets
		}
		if token == nil {
			offsets = append(offsets, int(tokens.InputOffset())-len("null"))
		}
	}
}

// indented changes only the white space between the values of JSON, and leaves other text alone.
func indented(data []byte) []byte {
	var out bytes.Buffer
	if tooDeep(data) || json.Indent(&out, data, "", "  ") != nil {
		return data
	}
	return out.Bytes()
}

func tooDeep(data []byte) bool {
	tokens := json.NewDecoder(bytes.NewReader(data))
	tokens.UseNumber()
	for depth := 0; depth <= maxDepth; {
		switch token, err := tokens.Token(); {
		case err != nil:
			return false
		case token == json.Delim('{') || token == json.Delim('['):
			depth++
		case token == json.Delim('}') || token == json.Delim(']'):
			depth--
		}
	}
	return true
}
