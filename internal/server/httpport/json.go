package httpport

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/lacuna-ledger/lacuna/internal/server/admission"
	lacunav1 "github.com/lacuna-ledger/lacuna/proto/lacuna/v1"
)

// apiJSON is protobuf's JSON with the fields' own names, and a decoder of its own.
var apiJSON = strictJSON{&runtime.JSONPb{MarshalOptions: protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}}}

type strictJSON struct{ *runtime.JSONPb }

func (strictJSON) NewDecoder(r io.Reader) runtime.Decoder {
	return runtime.DecoderFunc(func(v any) error {
		message, _ := v.(proto.Message)
		body, isWhole := r.(wholeBody)
		if !isWhole { // it must never pass for an empty request
			return fmt.Errorf("the gateway handed on the body as a %T", r)
		}
		return decodeJSON(body.bytes, message)
	})
}

// decodeJSON may overwrite parts of text, and the message may share its memory. An empty text is an empty request.
func decodeJSON(text []byte, message proto.Message) error {
	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	if len(bytes.TrimSpace(text)) == 0 {
		return nil
	}
	batch, _ := message.(*lacunav1.AppendRequest)
	inlined, err := scanJSON(text, batch != nil)
	if err != nil {
		return err
	}
	if err := protojson.Unmarshal(withoutInlined(text, inlined), message); err != nil {
		// It is decoded again at its full length, so that the error has the caller's line and column.
		for _, content := range inlined {
			content.blank(text)
		}
		return withoutValues(cmp.Or(protojson.Unmarshal(text, message), err))
	}
	for _, content := range inlined {
		content.putInto(batch.GetFacts()[content.fact])
	}
	return nil
}

// inlineJSON is content that was posted as a JSON value, in place of base64.
type inlineJSON struct {
	fact  int
	field string
	value []byte
	// The span of the member, from its name to the end of its value.
	start, end int64
}

var inlineFields = map[string]string{"payload_json": "payload", "view_json": "view", "projection_json": "projection"}

func (c inlineJSON) putInto(fact *lacunav1.NewFact) {
	switch c.field {
	case "view":
		fact.View = c.value
	case "projection":
		fact.Projection = c.value
	default:
		fact.Payload = c.value
		if fact.GetMediaType() == "" {
			fact.MediaType = "application/json"
		}
	}
}

// scanJSON refuses a body that would decode to too much, and finds the inline content of a batch.
func scanJSON(text []byte, batch bool) (inlined []inlineJSON, err error) {
	// Content is bytes, so it is not held to what protojson asks of the rest.
	d := jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	objects := 0
	for tokens := 0; ; tokens++ {
		before := d.InputOffset()
		token, err := d.ReadToken()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, notJSON(err)
		}
		if token.Kind() == '{' {
			objects++
		}
		if objects > admission.MaxPipeItems || tokens > 2*admission.MaxFields {
			return nil, fmt.Errorf("the body passes the limit of %d objects or %d values; a batch holds at most %d facts",
				admission.MaxPipeItems, 2*admission.MaxFields, lacunav1.MaxBatchFacts)
		}
		if field := inlineField(d, token); batch && field != "" {
			_, facts := d.StackIndex(2)
			value, err := d.ReadValue()
			if err != nil {
				return nil, notJSON(err)
			}
			start := before + int64(bytes.IndexByte(text[before:], '"'))
			end := d.InputOffset()
			inlined = append(inlined, inlineJSON{int(facts) - 1, field, text[end-int64(len(value)) : end], start, end})
		}
	}
	return inlined, nil
}

// inlineField returns the field that a token stands for, if it is the name in facts[i].payload_json or the like.
func inlineField(d *jsontext.Decoder, token jsontext.Token) string {
	if d.StackDepth() != 3 || token.Kind() != '"' {
		return ""
	}
	list, _ := d.StackIndex(2)
	if kind, length := d.StackIndex(3); list != '[' || kind != '{' || length%2 == 0 {
		return ""
	}
	field := inlineFields[token.String()]
	if field == "" || !strings.HasPrefix(string(d.StackPointer()), "/facts/") {
		return ""
	}
	return field
}

// withoutInlined returns text with a stand-in in the place of each member.
func withoutInlined(text []byte, inlined []inlineJSON) []byte {
	if len(inlined) == 0 {
		return text
	}
	var short []byte
	var from int64
	for _, content := range inlined {
		short = append(short, text[from:content.start]...)
		short = append(short, content.standIn()...)
		from = content.end
	}
	return append(short, text[from:]...)
}

// standIn is an empty field, so that giving the content twice is refused.
func (c inlineJSON) standIn() string { return `"` + c.field + `":""` }

// blank overwrites the member with its stand-in and white space.
func (c inlineJSON) blank(text []byte) {
	member := text[c.start:c.end]
	for i, b := range member {
		if b != '\n' {
			member[i] = ' '
		}
	}
	copy(member, c.standIn())
}

func notJSON(err error) error {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("the body is not JSON from byte %d on", syntax.ByteOffset)
	}
	return errors.New("the body is not JSON")
}

var (
	errorPlace = regexp.MustCompile(`line \d+:\d+`)
	errorCause = regexp.MustCompile(`^[^"]*?((unknown|duplicate) field "[a-zA-Z_]{1,40}"|` +
		`invalid value for \w+ field \w+|invalid google\.protobuf\.\w+ value|invalid UTF-8)`)
)

// withoutValues keeps the place and the kind of an error of protojson, which quotes the input.
func withoutValues(err error) error {
	cause := "a value of the wrong kind"
	if known := errorCause.FindStringSubmatch(err.Error()); known != nil {
		cause = known[1]
	}
	if strings.Contains(cause, "bytes field") {
		cause += ", which takes base64; JSON content goes in payload_json, view_json or projection_json"
	}
	return fmt.Errorf("%s of the body: %s", errorPlace.FindString(err.Error()), cause)
}
