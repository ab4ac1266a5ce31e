package handout

import (
	"bytes"
	"encoding/base64"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/lacuna-ledger/lacuna/internal/cli/terminal"
)

// maxDepth is how many tables may stand inside each other. What lies deeper is shown as it is written.
const maxDepth = 12

// minEncoded is the length from which a string is tried as base64.
const minEncoded = 64

// A value is a JSON value, with its members in their order.
type value struct {
	kind jsontext.Kind
	// key is set for a member of an object.
	key string
	// text is the value as it is written, or what a string holds. For a null it says why there is no value.
	text    string
	members []value
}

// data writes JSON as tables, and any other text as it is. Gaps is from gapsOf.
func (p *Page) data(data []byte, gaps map[int64]string) {
	lenient := jsontext.AllowDuplicateNames(true)
	v, err := readValue(jsontext.NewDecoder(bytes.NewBuffer(data), lenient), gaps)
	switch {
	case len(data) == 0:
		p.write("<p><i>empty</i></p>")
	case err != nil || !jsontext.Value(data).IsValid(lenient):
		p.text(`<div class="text">`, string(data), "</div>")
	default:
		p.value(v)
	}
	p.write("\n")
}

func readValue(d *jsontext.Decoder, gaps map[int64]string) (value, error) {
	v := value{kind: d.PeekKind()}
	isNested := v.kind == '{' || v.kind == '['
	if isNested && d.StackDepth() == maxDepth {
		written, err := d.ReadValue()
		return value{kind: '"', text: string(written)}, err
	}
	token, err := d.ReadToken()
	if err != nil {
		return v, err
	}
	v.text = token.String()
	if v.kind == 'n' {
		v.text = gaps[d.InputOffset()]
	}
	if !isNested {
		return v, nil
	}
	for d.PeekKind() != '}' && d.PeekKind() != ']' {
		var key value
		if v.kind == '{' {
			key, err = readValue(d, nil)
		}
		if err != nil {
			return v, err
		}
		member, err := readValue(d, gaps)
		if err != nil {
			return v, err
		}
		member.key = key.text
		v.members = append(v.members, member)
	}
	_, err = d.ReadToken()
	return v, err
}

func (p *Page) value(v value) {
	switch {
	case v.kind == '{' && len(v.members) > 0:
		p.write("<table>")
		for _, member := range v.members {
			p.text("<tr><th><bdi>", plainWords(member.key), "</bdi></th><td>")
			p.value(member)
			p.write("</td></tr>\n")
		}
		p.write("</table>")
	case v.kind == '[' && len(v.members) == 1:
		p.value(v.members[0])
	case v.kind == '[' && len(v.members) > 1:
		p.write("<ul>")
		for _, member := range v.members {
			p.write("<li>")
			p.value(member)
			p.write("</li>")
		}
		p.write("</ul>")
	case v.kind == 'n' && v.text != "":
		p.text("<i>", v.text, "</i>")
	case v.kind == '{' || v.kind == '[' || v.text == "":
		p.write("<i>empty</i>")
	case v.kind == 't':
		p.write("yes")
	case v.kind == 'f':
		p.write("no")
	default:
		p.scalar(v.text)
	}
}

// scalar writes a string or a number. Documents are often attached in base64, which nobody can read, so text in it is decoded.
func (p *Page) scalar(text string) {
	if len(text) >= minEncoded {
		decoded, err := base64.StdEncoding.DecodeString(text)
		attached := strings.ReplaceAll(string(decoded), "\r\n", "\n")
		if err == nil && utf8.Valid(decoded) && strings.Contains(attached, " ") && terminal.SafeLines(attached) == attached {
			p.text(`<i>Stored in an encoding. It reads:</i><div class="text">`, strings.TrimSpace(attached), "</div>")
			return
		}
	}
	p.text("<bdi>", text, "</bdi>")
}
